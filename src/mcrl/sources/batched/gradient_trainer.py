"""Playing a linear policy's episodes for REINFORCE, a batch of them side by side."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from gymnasium import spaces

from mcrl.core.arrays import Array, Flags, Floats
from mcrl.core.chunks import Chunk, Schedule
from mcrl.core.episodes import Episodes, Sampling
from mcrl.core.errors import McrlError
from mcrl.core.generators import Generators
from mcrl.core.labels import Label
from mcrl.core.seeds import derive
from mcrl.policies.linear import Continuous, LinearRule, numbers_of
from mcrl.policies.policy import Policy
from mcrl.policies.rules import ConstantRule
from mcrl.sources.base import About, Sampler, Source
from mcrl.sources.batched.choice import lanes_for
from mcrl.sources.batched.lanes import stack_for
from mcrl.sources.batched.rounds import Played, Round, Tape
from mcrl.sources.batched.sampler import check_rewards
from mcrl.sources.faults import no_legal_action
from mcrl.sources.stepped.stepper import Move
from mcrl.sources.stepped.world import World
from mcrl.sources.task import Cutoff, Task
from mcrl.sources.training import Trainer

_MOST_NUMBERS = 1_000  # in an observation; and the most actions, and states with a feature each
_USUAL_WINDOW = 1_000
_HELD_FOR = 10  # steps. Actions that change at every step cancel out, and would show little
# A batch has at least so many episodes and steps, and this share of all the steps so far.
_FEWEST_EPISODES, _FEWEST_STEPS, _SHARE_OF_STEPS = 4, 64, 1 / 300


class GradientTrainer(Trainer):
    threaded = False
    schedule = Schedule(12, 4096)
    default_episodes, default_steps, piece = 500_000, 500_000, 8

    def __init__(
        self, about: About, task: Task, world: World, move: Move | None, time_limit: int | None
    ) -> None:
        self.about, self.task, self.world = about, task, world
        self.actions, self.action_names = world.actions, world.action_names
        self.choices = _choices_in(world)
        window = task.horizon or task.max_steps or max(time_limit or 0, _USUAL_WINDOW)
        self.cutoff = Cutoff(window, is_horizon=task.horizon is not None)
        (first,) = world.survey(
            1, lambda seen: numbers_of(stack_for(world.observation_space, [seen]))
        )
        self.observation_size, states = first.shape[1], world.states
        if max(self.observation_size, len(self.choices)) > _MOST_NUMBERS:
            raise McrlError(
                f"{about.name} has observations of {self.observation_size:,} numbers and "
                f"{len(self.choices):,} actions, and the limit of each for --method reinforce is "
                f"{_MOST_NUMBERS:,}. Wrap it so that it has fewer, or label its observations with "
                "--features for a table."
            )
        is_short = isinstance(states, range) and len(states) <= _MOST_NUMBERS
        self.listed_states: Sequence[Any] = states if states and is_short else ()
        self.lanes, self._generators = lanes_for(world, task, move), Generators(world.turns)

    def train(self, agent: Any, chunk: Chunk) -> None:
        steps = max(_FEWEST_STEPS, _SHARE_OF_STEPS * agent.steps)
        size = max(_FEWEST_EPISODES, self.lanes.fewest, steps * agent.episodes / (agent.steps or 1))
        batches = max(1, int(chunk.size / size)) if agent.episodes else 1
        ends = (chunk.first + chunk.size * each // batches for each in range(batches + 1))
        for begin, end in pairwise(ends):
            agent.learn_batch(self.play(agent.frozen(), agent.seed, range(begin, end)))

    def play(self, policy: LinearRule | None, seed: int, numbers: range) -> list[Episodes]:
        """Each step has a state of its own, with a row of `observations`. A continuous action is
        labelled as it was drawn: as a preference with noise, before it was scaled or clipped."""
        lanes, batches = self.lanes, []
        while numbers:
            tape, rng = Tape(), np.random.default_rng(derive(seed, numbers[0], "actions"))
            with (
                self.world.running(),
                lanes.running(len(numbers), self.cutoff) as width,
                self._generators.seeded(derive(seed, numbers[0]), {"world": self.world.code}),
            ):
                round = Round(lanes, width, numbers, self.cutoff, lanes.can_refill, must_end=False)
                lanes.begin(seed, numbers[0])
                round.play(_Actor(self, policy, tape, rng).act, tape)
            batches += [self._episodes(played, tape.columns) for played in round.batches()]
            numbers = numbers[len(round) :]
        return batches

    def _episodes(self, played: Played, tape: dict[str, Array]) -> Episodes:
        taken: dict[str, Any] = {name: column[played.cells] for name, column in tape.items()}
        steps, is_listed = np.arange(len(played.cells), dtype=np.uint32), "legal" in taken
        episodes = Episodes(
            starts=played.starts,
            states=steps,
            observations=taken["observations"],
            actions=taken["actions"].astype(np.uint32) if is_listed else steps,
            action_labels=self.actions if is_listed else taken["actions"],
            rewards=taken["rewards"],
            cut=played.truncated | played.stopped,
            sampling=Sampling(legal=taken.get("legal")),
        )
        check_rewards(episodes, played.first)
        return episodes

    def witness(self, source: Source, task: Task, behavior: Policy | None) -> Sampler:
        """No policy is uniform on actions that have no bounds."""
        if isinstance(self.choices, Continuous):
            middle = self.choices.actions(np.zeros(len(self.choices)))[0]
            behavior = Policy(ConstantRule(middle))
        return super().witness(source, task, behavior)


class _Actor:
    """For one round. Without a policy it holds random actions for a while."""

    def __init__(
        self,
        trainer: GradientTrainer,
        policy: LinearRule | None,
        tape: Tape,
        rng: np.random.Generator,
    ) -> None:
        self._world, self._choices = trainer.world, trainer.choices
        self._policy, self._tape, self._rng = policy, tape, rng
        self._held: Floats = np.zeros(1)

    def act(self, round: Round) -> Array:
        seen, choices = numbers_of(round.lanes.stacked(None)), self._choices
        shape, rng = (round.width, len(choices)), self._rng
        self._tape.write("observations", round.turn, seen)
        # The action with the highest sum of preference and Gumbel noise is a draw from the softmax.
        h = rng.normal(size=shape) if isinstance(choices, Continuous) else rng.gumbel(size=shape)
        if self._policy is not None:
            h *= self._policy.sigma if isinstance(choices, Continuous) else 1
            h += self._policy.basis(seen) @ self._policy.theta
        else:
            is_held = (rng.random(round.width) > 1 / _HELD_FOR) & (round.step_of(slice(None)) > 0)
            h = self._held = np.where(is_held[:, None], self._held, 2 * h)
        if isinstance(choices, Continuous):
            self._tape.write("actions", round.turn, h)
            return choices.actions(h)
        self._tape.write("legal", round.turn, legal := self._legal(round, seen), np.bool_)
        actions: Array = np.where(legal, h, -np.inf).argmax(axis=1)
        self._tape.write("actions", round.turn, actions, np.int64)
        return actions

    def _legal(self, round: Round, seen: Floats) -> Flags:
        flags = np.ones((round.width, len(self._choices)), np.bool_)
        for lane, legal in enumerate(round.lanes.legal(round.live) or ()):
            if legal:
                flags[lane] = False
                flags[lane, list(legal)] = True
            elif legal is not None and round.live[lane]:
                raise no_legal_action(tuple(seen[lane].tolist()), self._world.illegal_mend)
        return flags


def _choices_in(world: World) -> Sequence[Label] | Continuous:
    if not world.free:
        return world.actions
    space = world.action_space
    if not isinstance(space, spaces.Box) or space.dtype is None or space.dtype.kind != "f":
        raise McrlError(
            f"Control takes actions that can be listed, or a Box of floats, and not {space}. Wrap "
            "the environment so that it has those."
        )
    return Continuous(space.low.astype(float), space.high.astype(float), space.dtype.name)
