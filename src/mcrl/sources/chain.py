"""The fastest sampler: a model and a fixed policy, folded into one Markov chain.

An outcome of the chain is a whole step (state, action, reward, next state), so a step costs one
draw. The start is a row like any other, holding every possible first step, and an outcome that
ends the episode leads back to it. Sampling therefore never branches.
"""

from typing import NamedTuple

import numpy as np

from mcrl.core.arrays import Array, Flags, Floats, Ids
from mcrl.core.jit import kernel
from mcrl.core.scratch import scratch
from mcrl.core.seeds import Bits, draw
from mcrl.models.model import END, Model
from mcrl.sources import alias

# Each step waits on the one before it. Walking several chains in turn keeps the processor busy.
_LANES = 8
_LANE_STEPS = 1024 + 16  # not a power of two, or the lanes would compete for one cache set
BATCH_STEPS = 1 << 16


class Walk(NamedTuple):
    """A batch of episodes, as the outcomes that were drawn."""

    stream: Bits
    outcomes: Ids
    starts: Ids
    last: Flags
    longest: int  # exact if it is over the window
    cut: int


class Chain:
    """Each array has one entry for each outcome."""

    def __init__(self, model: Model, policy: Floats, reached: Flags) -> None:
        inner_states, actions = len(model.start), len(model.actions)
        rows = np.repeat(np.arange(inner_states * actions, dtype=np.int32), np.diff(model.first))
        inner, action = np.divmod(rows, actions)
        weights = policy[model.observed[inner], action] * model.probability
        later = np.flatnonzero((weights > 0) & reached[inner])
        opening = later[model.start[inner[later]] > 0]
        kept = np.concatenate([later, opening])

        sizes = np.append(np.bincount(inner[later], minlength=inner_states), len(opening))
        self.table, handles = alias.build(
            np.concatenate([[0], np.cumsum(sizes)]),
            np.concatenate([weights[later], weights[opening] * model.start[inner[opening]]]),
        )
        self.start_row = handles[END]
        self.next_row = handles[model.successor[kept]]
        self.ends: Flags = model.successor[kept] == END
        self.state: Ids = model.observed[inner[kept]]
        self.action: Ids = action[kept].astype(np.uint32)
        self.reward: Floats = model.reward[kept]
        self.stopped = None if model.stopped is None else model.stopped[kept]

    def walk(self, stream: Bits, episodes: int, steps: int, window: int, limit: int) -> Walk:
        """Up to `episodes` whole episodes, stopping early after about `steps` steps.

        An episode is cut at `limit` steps. `longest` notices any that outlasts `window`.
        """
        steps = min(steps, BATCH_STEPS)
        lane_steps = min(_LANE_STEPS, window, steps // _LANES + 1)
        room = steps + lane_steps + limit
        outcomes = scratch("outcomes", room, np.uint32)
        last = scratch("last", room, np.bool_)
        starts = scratch("starts", steps + lane_steps + 2, np.uint32)
        stream, count, longest, cut = _walk(
            *self.table,
            self.next_row,
            self.ends,
            self.start_row,
            stream,
            episodes,
            steps,
            limit,
            scratch("lane rows", _LANES, np.uint64),
            scratch("lanes", _LANES * lane_steps, np.uint32).reshape(_LANES, lane_steps),
            outcomes,
            starts,
            last,
        )
        total = starts[count]
        return Walk(Bits(stream), outcomes[:total], starts[: count + 1], last[:total], longest, cut)


@kernel
def _walk(
    thresholds: Array,
    choices: Ids,
    next_row: Array,
    ends: Flags,
    start_row: Bits,
    stream: Bits,
    episodes: int,
    steps: int,
    limit: int,
    rows: Array,
    lanes: Ids,
    outcomes: Ids,
    starts: Ids,
    last: Flags,
) -> tuple[Bits, int, int, int]:
    table, one = alias.AliasTable(thresholds, choices), Bits(1)
    count = t = Bits(0)
    longest = cut = starts[0] = 0
    while True:
        for lane in range(_LANES):
            rows[lane] = start_row
        for step in range(lanes.shape[1]):
            for lane in range(_LANES):
                stream, bits = draw(stream)
                lanes[lane, step] = outcome = alias.pick(table, rows[lane], bits)
                rows[lane] = next_row[outcome]

        for lane in range(_LANES):
            for step in range(lanes.shape[1]):
                outcomes[t] = outcome = lanes[lane, step]
                last[t] = ended = ends[outcome]
                t += one
                starts[count + one] = t
                count += Bits(ended)
                if count == Bits(episodes):
                    return stream, int(count), longest, cut

            # Every episode that a lane began is finished, or short ones would be favoured.
            row, length = rows[lane], np.int64(t) - np.int64(starts[count])
            if length > 0:
                while row != start_row and length < limit:
                    stream, bits = draw(stream)
                    outcomes[t] = outcome = alias.pick(table, row, bits)
                    last[t] = False
                    row = next_row[outcome]
                    t += one
                    length += 1
                cut += row != start_row
                longest = max(longest, length)
                last[t - one] = True
                count += one
                starts[count] = t
            if count == Bits(episodes) or t >= Bits(steps):
                return stream, int(count), longest, cut


@kernel
def _gather(column: Array, outcomes: Ids, out: Array) -> None:
    for t in range(len(outcomes)):
        out[t] = column[outcomes[t]]


def gather(name: str, column: Array, outcomes: Ids) -> Array:
    """column[outcomes], in working memory and without the GIL."""
    out = scratch(name, len(outcomes), column.dtype)
    _gather(column, outcomes, out)
    return out
