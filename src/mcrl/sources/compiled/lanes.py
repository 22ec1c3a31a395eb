"""The very episodes that `play` gives on a model, but several at a time.

Each step waits on the look-ups of the one before it. Taking a step of each of several episodes in
turn keeps the processor busy. A lane plays a stretch of the episodes, into a part of the columns.
"""

from typing import Any

import numpy as np

from mcrl.core.arrays import Array, Ids, Ints
from mcrl.core.episodes import Columns
from mcrl.core.jit import inline, kernel
from mcrl.core.scratch import scratch
from mcrl.core.seeds import Bits
from mcrl.sources.compiled.play import CUT, ENDED, FixedActor, Stage, open_episode, take_step

_LANES, _LANE_STEPS = 8, 1 << 15
_ROOM = 3 * _LANE_STEPS + 24  # not a power of two, or the lanes would compete for one cache set
_LANE = np.dtype(
    [
        ("stream", np.uint64),
        *((name, np.int64) for name in ("inner", "state", "episode")),
        # Places in the columns: of the next step, and where the episode began and must stop.
        *((name, np.int64) for name in ("at", "began", "stop")),
    ]
)


def play_in_lanes(
    stage: Stage,
    actor: FixedActor,
    seed: int,
    episodes: range,
    limits: Ints,
    length: float,
    only_rewards: bool,
) -> tuple[Columns, Ids, Array] | None:
    """As `play`, or None where they are too long. The actor must cover each state that it reaches.

    Args:
        limits: One for each episode, or one for all.
        length: About that of an episode.
        only_rewards: Whether the other columns may be left unwritten.
    """
    width = min(_LANES, len(episodes))
    if not (each := min(len(episodes) // width, int(_LANE_STEPS / length))):
        return None
    count, columns = each * width, Columns.with_room(_LANES * _ROOM)
    starts, endings = scratch("starts", count + 1, np.uint32), scratch("endings", count, np.int8)
    limits = limits[:count] if len(limits) > 1 else limits.repeat(count)
    written = Columns._make([None, None, columns.rewards, None]) if only_rewards else columns
    lanes = np.empty(width, _LANE)
    given = actor, Bits(seed), episodes[0], limits, written, lanes, starts[1:], endings
    stage.run(_play_lanes, *given)

    done = starts[0] = t = 0
    for number, (began, episode) in enumerate(lanes[["began", "episode"]].tolist()):
        steps = began - number * _ROOM
        for column in [columns.rewards] if only_rewards else columns:
            column[t : t + steps] = column[began - steps : began]
        starts[done + 1 : episode + 1] -= number * _ROOM - t
        done, t = episode, t + steps
        if episode < (number + 1) * each:  # it ran out of room, and the rest are played again
            break
    return (columns, starts[: done + 1], endings[:done]) if done else None


@kernel
def _play_lanes(
    world: Any,
    actor: Any,
    seed: Bits,
    first: int,
    limits: Ints,
    columns: Columns,
    lanes: Array,
    ends: Ids,
    endings: Array,
) -> None:
    each, playing = len(ends) // len(lanes), len(lanes)
    for number in range(len(lanes)):
        lanes[number].at, lanes[number].episode = number * _ROOM, number * each
        _begin(world, seed, first, limits, lanes[number], (number + 1) * _ROOM)
    while playing:
        for number in range(len(lanes)):
            lane = lanes[number]
            at = lane.at
            if at == lane.stop:
                continue
            before = lane.stream, lane.inner, lane.state
            lane.stream, lane.inner, lane.state, ended, _ = take_step(
                world, actor, before, 0, columns, Bits(at)
            )
            at += 1
            lane.at = at
            if ended or at == lane.stop:
                is_over = ended or at - lane.began == limits[lane.episode]
                edge = (number + 1) * _ROOM  # of the lane's part of the columns
                if is_over:
                    ends[lane.episode], endings[lane.episode] = at, ENDED if ended else CUT
                    lane.began, lane.episode = at, lane.episode + 1
                if is_over and lane.episode < (number + 1) * each and at < edge:
                    _begin(world, seed, first, limits, lane, edge)
                else:
                    lane.stop, playing = at, playing - 1


@inline
def _begin(world: Any, seed: Bits, first: int, limits: Ints, lane: Any, edge: int) -> None:
    lane.stream, lane.inner, lane.state = open_episode(world, seed, first + lane.episode, False)
    lane.began, lane.stop = lane.at, min(lane.at + limits[lane.episode], edge)
