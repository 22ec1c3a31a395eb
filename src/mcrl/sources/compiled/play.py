"""Playing episodes one at a time, in compiled code, between any world and any actor.

A world has `begin(episode, anywhere, bits)` and `advance(inner, action, bits)`. Both give the inner
state and the number of what is observed; `advance` adds the reward and whether the episode ended.
An actor has `choose(state, step, unit)`, which gives an action, or -1, and its probability.

Every episode has a random stream of its own, so two policies can meet the same chance events.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from mcrl.core.arrays import Array, Flags, Floats, Ids, Ints
from mcrl.core.episodes import NO_INTS, Columns
from mcrl.core.jit import compile_method, inline, kernel
from mcrl.core.scratch import scratch
from mcrl.core.seeds import STRIDE, Bits, draw, to_unit
from mcrl.models.model import Model
from mcrl.sources.compiled import alias

for _method in ("begin", "advance", "choose"):
    compile_method(_method)

ENDED, CUT, STUCK = range(3)
_BATCH_STEPS = 1 << 17
_GUIDE_CELLS = 1 << 15  # which stay in the cache


class Stage(Protocol):
    """Whatever can hand a world to a kernel."""

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any: ...


class ModelWorld(NamedTuple):
    """An alias table, with what each of its choices does. To spare a multiplication, an inner
    state is known by its first row, and a negative one ends the episode."""

    thresholds: Array
    rows: Array  # one for each inner state and action; then the start; then any reachable state
    successor: Array
    reward: Floats
    observed: Ids

    def begin(self, episode: int, anywhere: bool, bits: Bits) -> tuple[int, int]:
        at = alias.place(self.thresholds, self.rows[Bits(len(self.rows) - 2 + anywhere)], bits)
        return int(np.int64(self.successor[at])), int(self.observed[at])

    def advance(self, inner: int, action: int, bits: Bits) -> tuple[int, int, float, bool]:
        at = alias.place(self.thresholds, self.rows[Bits(inner + action)], bits)
        inner = int(np.int64(self.successor[at]))
        return inner, int(self.observed[at]), self.reward[at], inner < 0


class ModelStage:
    """With `runs_on`, an episode that the horizon stops is not ended, and so is seen to be cut."""

    def __init__(self, model: Model, reached: Flags, runs_on: bool = False) -> None:
        starts, anywhere = np.flatnonzero(model.start), np.flatnonzero(reached)
        (thresholds, choices), rows = alias.build(
            np.append(model.first, model.first[-1] + np.cumsum([len(starts), len(anywhere)])),
            np.concatenate([model.probability, model.start[starts], np.ones(len(anywhere))]),
        )
        successor = model.successor
        if runs_on and model.stopped is not None:
            successor = np.where(model.stopped, 0, successor)
        successor = np.concatenate([successor, starts, anywhere])[choices]
        self._world = ModelWorld(
            thresholds,
            rows,
            (successor * len(model.actions)).astype(np.int32),
            np.pad(model.reward, (0, len(starts) + len(anywhere)))[choices],
            model.observed[successor],
        )

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(self._world, *arguments)


class FixedActor(NamedTuple):
    probabilities: Floats
    ladder: Floats  # running totals, exactly 1 from the last possible action on
    # For each equal stretch of the draws, its action. If it has several, -2 less the first of them.
    guide: Array

    @staticmethod
    def of(probabilities: Floats) -> "FixedActor":
        (states, width), ladder = probabilities.shape, probabilities.cumsum(axis=1)
        ladder /= np.maximum(ladder[:, -1:], 1e-300)
        stretches = 1 << min(16 * width, max(width, _GUIDE_CELLS // states)).bit_length() - 1
        ends = np.ceil(ladder * stretches).astype(np.int64)
        ends += (stretches + 1) * np.arange(states)[:, None]
        passed = np.bincount(ends.ravel(), minlength=states * (stretches + 1)).reshape(states, -1)
        first = passed[:, :-1].cumsum(axis=1, dtype=np.int32)
        tops = np.take_along_axis(ladder, first.clip(max=width - 1), axis=1)
        guide = np.where(tops * stretches >= np.arange(stretches) + 1, first, -2 - first)
        return FixedActor(probabilities, ladder, np.where(first < width, guide, np.int32(-1)))

    def choose(self, state: int, step: int, unit: float) -> tuple[int, float]:
        row = Bits(state)
        action = np.int64(self.guide[row, Bits(np.int64(unit * self.guide.shape[1]))])
        if action < 0:
            if action == -1:
                return -1, 0.0
            action = -2 - action
            while unit >= self.ladder[row, Bits(action)]:
                action += 1
        return int(action), self.probabilities[row, Bits(action)]


class CertainActor(NamedTuple):
    """A deterministic policy, whose action need not wait for a draw."""

    actions: Array  # or -1

    def choose(self, state: int, step: int, unit: float) -> tuple[int, float]:
        return self.actions[Bits(state)], 1.0


@inline
def open_episode(world: Any, seed: Bits, episode: int, anywhere: bool) -> tuple[Bits, Any, int]:
    """The episode's own random stream, its first inner state, and what is observed there."""
    _, bits = draw(seed + Bits(episode) * STRIDE)
    inner, state = world.begin(episode, anywhere, bits)
    return bits, inner, state


@inline
def take_step(
    world: Any, actor: Any, before: tuple[Bits, Any, int], step: int, columns: Columns, at: Bits
) -> tuple[Bits, Any, int, bool, bool]:
    """Write it into the columns. Returns the stream, the inner state and the observed one after
    it, whether it ended the episode, and whether there was no action to take."""
    stream, inner, state = before
    stream, bits = draw(stream)
    action, propensity = actor.choose(state, step, to_unit(bits))
    _note_choice(columns.states, columns, at, state, action, propensity)
    if action < 0:
        return stream, inner, state, False, True
    stream, bits = draw(stream)
    inner, state, columns.rewards[at], ended = world.advance(inner, action, bits)
    return stream, inner, state, ended, False


@inline
def _note_choice(states: Ids | None, columns: Columns, at: Bits, S: int, A: int, b: float) -> None:
    """Where only rewards are wanted, the other columns are None, and this compiles to nothing."""
    if states is not None:
        states[at], columns.actions[at], columns.propensities[at] = S, A, b


@inline
def play_episode(
    world: Any, actor: Any, opening: tuple[Bits, Any, int], limit: int, columns: Columns, t: int
) -> tuple[int, int]:
    """Write one episode into the columns from `t` on. Returns where it stops, and why."""
    stream, inner, state = opening
    for step in range(limit):
        stream, inner, state, ended, is_stuck = take_step(
            world, actor, (stream, inner, state), step, columns, Bits(t + step)
        )
        if is_stuck:
            return t + step, STUCK
        if ended:
            return t + step + 1, ENDED
    return t + limit, CUT


@kernel
def _play(
    world: Any,
    actor: Any,
    seed: Bits,
    first: int,
    anywhere: bool,
    limit: int,
    limits: Ints,
    columns: Columns,
    starts: Ids,
    endings: Array,
) -> int:
    t = starts[0] = 0
    for count in range(len(endings)):
        opening = open_episode(world, seed, first + count, anywhere)
        most = limits[count] if len(limits) else limit
        t, endings[count] = play_episode(world, actor, opening, most, columns, t)
        starts[count + 1] = t
        if t >= _BATCH_STEPS or endings[count] == STUCK:
            return count + 1
    return len(endings)


def play(
    stage: Stage,
    actor: Any,
    seed: int,
    episodes: range,
    limit: int,
    *,
    anywhere: bool = False,
    limits: Ints = NO_INTS,
) -> tuple[Columns, Ids, Array]:
    """Some of these episodes, from the first: their steps, their starts and their endings.

    `limits` may give each a lower limit. After a STUCK ending, which is the last, the columns hold
    the state at fault.
    """
    most = min(len(episodes), _BATCH_STEPS)
    columns = Columns.with_room(_BATCH_STEPS + limit)
    starts, endings = scratch("starts", most + 1, np.uint32), scratch("endings", most, np.int8)
    count = stage.run(
        _play, actor, Bits(seed), episodes[0], anywhere, limit, limits, columns, starts, endings
    )
    return columns, starts[: count + 1], endings[:count]


@kernel
def list_draws(seed: Bits, first: int, starts: Ids, resets: Floats, steps: Floats) -> None:
    """Those that a model's episodes were given, as `open_episode` and `take_step` made them."""
    for episode in range(len(resets)):
        _, stream = draw(seed + Bits(first + episode) * STRIDE)
        resets[episode] = to_unit(stream)
        for t in range(starts[episode], starts[episode + 1]):
            stream, bits = draw(draw(stream)[0])
            steps[t] = to_unit(bits)
