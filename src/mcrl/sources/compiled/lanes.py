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

_LANES, _LANE_STEPS = 8, 1 << 14
_ROOM = 3 * _LANE_STEPS + 24  # not a power of two, or the lanes would compete for one cache set
# A lane's row.
_STREAM, _INNER, _STATE, _AT, _BEGAN, _STOP, _EPISODE = range(7)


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
        only_rewards: Whether the other columns may be left in disorder.
    """
    lanes = min(_LANES, len(episodes))
    if not (each := min(len(episodes) // lanes, int(_LANE_STEPS / length))):
        return None
    count, columns = each * lanes, Columns.with_room(_LANES * _ROOM)
    starts, endings = scratch("starts", count + 1, np.uint32), scratch("endings", count, np.int8)
    limits = limits[:count] if len(limits) > 1 else limits.repeat(count)
    rows = np.empty((lanes, 8), np.int64)
    given = actor, Bits(seed), episodes[0], limits, columns, rows, starts[1:], endings
    stage.run(_play_lanes, *given)

    done = starts[0] = t = 0
    for lane, (began, episode) in enumerate(rows[:, [_BEGAN, _EPISODE]].tolist()):
        steps = began - lane * _ROOM
        for column in [columns.rewards] if only_rewards else columns:
            column[t : t + steps] = column[began - steps : began]
        starts[done + 1 : episode + 1] -= lane * _ROOM - t
        done, t = episode, t + steps
        if episode < (lane + 1) * each:  # it ran out of room, and the rest are played again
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
    rows: Ints,
    ends: Ids,
    endings: Array,
) -> None:
    each, playing = len(ends) // len(rows), len(rows)
    for lane in range(len(rows)):
        rows[lane, _AT], rows[lane, _EPISODE] = lane * _ROOM, lane * each
        _begin(world, seed, first, limits, rows, lane)
    while playing:
        for lane in range(len(rows)):
            at = rows[lane, _AT]
            if at == rows[lane, _STOP]:
                continue
            before = Bits(rows[lane, _STREAM]), rows[lane, _INNER], rows[lane, _STATE]
            stream, inner, state, ended, _ = take_step(world, actor, before, 0, columns, Bits(at))
            rows[lane, _STREAM], rows[lane, _INNER], rows[lane, _STATE] = stream, inner, state
            rows[lane, _AT] = at = at + 1
            if ended or at == rows[lane, _STOP]:
                episode = rows[lane, _EPISODE]
                is_over = ended or at - rows[lane, _BEGAN] == limits[episode]
                if is_over:
                    ends[episode], endings[episode] = at, ENDED if ended else CUT
                    rows[lane, _BEGAN], rows[lane, _EPISODE] = at, episode + 1
                if is_over and episode + 1 < (lane + 1) * each and at < (lane + 1) * _ROOM:
                    _begin(world, seed, first, limits, rows, lane)
                else:
                    rows[lane, _STOP], playing = at, playing - 1


@inline
def _begin(world: Any, seed: Bits, first: int, limits: Ints, rows: Ints, lane: int) -> None:
    at, episode = rows[lane, _AT], rows[lane, _EPISODE]
    stream, inner, state = open_episode(world, seed, first + episode, False)
    rows[lane, _STREAM], rows[lane, _INNER], rows[lane, _STATE] = stream, inner, state
    rows[lane, _BEGAN], rows[lane, _STOP] = at, min(at + limits[episode], (lane + 1) * _ROOM)
