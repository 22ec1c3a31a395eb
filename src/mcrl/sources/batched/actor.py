"""Acting in every lane at once, and writing on the tape what the episodes will need."""

from collections import Counter
from typing import Any

import numpy as np

from mcrl.core.arrays import Array, Floats, Ints
from mcrl.core.jit import kernel
from mcrl.core.labels import Label, to_label
from mcrl.core.seeds import STRIDE, Bits, draw, to_unit
from mcrl.core.user_code import blaming
from mcrl.methods.importance import importance_ratios
from mcrl.policies.binding import Binding
from mcrl.sources.base import Needs
from mcrl.sources.batched.asking import Asker, Turn
from mcrl.sources.batched.rounds import Round, Tape
from mcrl.sources.faults import draws_its_own, never_taken, no_legal_action
from mcrl.sources.stepped.actors import is_same_function
from mcrl.sources.stepped.stepper import Stepper
from mcrl.sources.stepped.world import World

_DOUBLE_CHECKED_TURNS = 3  # in each round, to notice a function that draws at random


class BatchActor:
    """For one round.

    Args:
        labeller: Numbers the states, where observations have labels.
        seed: With an episode's number, it settles the draws for its actions.
    """

    def __init__(
        self,
        world: World,
        bindings: tuple[Binding, Binding | None],
        needs: Needs,
        labeller: Stepper | None,
        tape: Tape,
        seed: int,
    ) -> None:
        (behavior, target), self._world, self._needs = bindings, world, needs
        self._labeller, self._tape, self._seed = labeller, tape, Bits(seed)
        self._is_weighed = not world.free and (needs.propensities or target is not None)
        self._catching = [each for each in bindings if each and each.rule.has_catch_all]
        self._behavior = Asker(behavior, world, copies=self._is_weighed)
        self._target = None
        if target is not None:  # one object in both roles must not hear of each step twice
            is_one = is_same_function(behavior.rule, target.rule)
            self._target = self._behavior if is_one else Asker(target, world, copies=True)
        self._rng: np.random.Generator | None = None
        self.most_ratio = 1.0  # of any action, in the states met
        self.unlisted = Counter[str]()  # the steps at which each policy's catch-all answered
        wanted = {
            "states": labeller is not None,
            "actions": needs.actions,
            "propensities": self._is_weighed,
            "aims": target is not None,
        }
        self.written = ["rewards", *filter(wanted.get, wanted)]  # on the tape, a number a step
        self.free_labels: list[Label] = [] if needs.actions else [None]

    def act(self, round: Round) -> Any:
        turn = self._look(round)
        if self._world.free is not None:
            return self._act_freely(turn)
        choices = self._behavior.choices(turn)
        numbers = choices if choices.ndim == 1 else self._draw(round, choices)
        if turn.legal is not None and round.lanes.steps_idle_lanes:
            for lane in np.flatnonzero(~round.live).tolist():
                numbers[lane] = (turn.legal[lane] or (0,))[0]
        if self._needs.actions:
            self._tape.write("actions", round.turn, numbers, np.uint32)
        if self._is_weighed:
            self._weigh(turn, self._as_chances(choices), numbers)
        return numbers

    def _look(self, round: Round) -> Turn:
        turn, world = Turn(round, self._world), self._world
        if self._labeller is not None:
            self._label(turn, self._labeller)
        turn.legal = round.lanes.legal(round.live)
        for lane in turn.rows.tolist() if turn.legal and () in turn.legal else ():
            if turn.legal_in(lane) == ():
                raise no_legal_action(turn.shown(lane), world.illegal_mend)
        for binding in self._catching:
            seen = turn.observations.items()
            self.unlisted[binding.title] += sum(
                binding.falls_through(turn.state(n), o) for n, o in seen
            )
        return turn

    def _label(self, turn: Turn, labeller: Stepper) -> None:
        round, states = turn.round, np.zeros(turn.round.width, np.uint32)
        with blaming(lambda: "An observation could not be labelled."):
            steps = round.step_of(turn.rows).tolist()
            states[turn.rows] = list(map(labeller.state_of, turn.observations.values(), steps))
        turn.labels = list(map(labeller.labels.__getitem__, states.tolist()))
        self._tape.write("states", round.turn, states, np.uint32)

    def _act_freely(self, turn: Turn) -> Any:
        round, labels = turn.round, self.free_labels
        self._rng = self._rng or np.random.default_rng([int(self._seed), round.first])
        actions = self._behavior.free_actions(turn, self._rng)
        if self._needs.actions:
            numbers = np.cumsum(round.live) + len(labels) - 1
            labels += [to_label(actions[lane]) for lane in turn.rows.tolist()]
            self._tape.write("actions", round.turn, numbers.clip(0), np.uint32)
        return actions

    def _draw(self, round: Round, chances: Floats) -> Ints:
        numbers, steps = np.empty(round.width, np.int64), round.step_of(slice(None))
        _draw_actions(
            np.require(chances, float, ["C", "W"]),
            self._seed,
            round.episode + round.first,
            steps,
            numbers,
        )
        return numbers

    def _as_chances(self, choices: Array) -> Floats:
        every = np.arange(len(self._world.actions))
        return choices if choices.ndim == 2 else np.equal.outer(choices, every).astype(float)

    def _weigh(self, turn: Turn, chances: Floats, numbers: Ints) -> None:
        round, tape, taken = turn.round, self._tape, (np.arange(turn.round.width), numbers)
        tape.write("propensities", round.turn, chances[taken])
        self._check_steady(turn, self._behavior, chances)
        if self._target is None:
            return
        aims = chances
        if self._target is not self._behavior:
            aims = self._as_chances(self._target.choices(turn, may_lack=True))
            self._check_steady(turn, self._target, aims)
        for lane, action in np.argwhere((aims > 0) & (chances == 0) & round.live[:, None]).tolist():
            raise never_taken(self._world.actions[action], turn.shown(lane))
        ratios = importance_ratios(np.nan_to_num(aims), chances)[round.live]
        self.most_ratio = float(ratios.max(initial=self.most_ratio))
        tape.write("aims", round.turn, aims[taken])
        if self._needs.target_rows:
            tape.write("target rows", round.turn, np.nan_to_num(aims))

    def _check_steady(self, turn: Turn, asker: Asker, chances: Floats) -> None:
        binding = asker.binding
        is_due = turn.round.turn < _DOUBLE_CHECKED_TURNS
        if is_due and binding.sees_observations and not binding.has_memory:
            again = self._as_chances(asker.choices(turn, may_lack=True))
            differs = ~np.isclose(again, chances, atol=1e-6, equal_nan=True).all(axis=1)
            for lane in np.flatnonzero(differs & turn.round.live).tolist():
                raise draws_its_own(binding.title, turn.observations[lane])


@kernel
def _draw_actions(chances: Floats, seed: Bits, episodes: Ints, steps: Ints, numbers: Ints) -> None:
    """Each step of each episode has a draw of its own, which two policies can therefore share."""
    for lane in range(len(numbers)):
        _, stream = draw(seed + Bits(episodes[lane]) * STRIDE)
        _, bits = draw(stream + Bits(steps[lane]) * STRIDE)
        left, numbers[lane] = to_unit(bits), 0
        for action in range(chances.shape[1]):
            if (chances[lane, action] > 0) & (left >= 0):
                left, numbers[lane] = left - chances[lane, action], action
