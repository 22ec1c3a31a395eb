"""The fastest sampler: a model and a fixed policy, folded into one Markov chain.

An outcome of the chain is a whole step (state, action, reward, next state), so a step costs one
draw. The start is a row like any other, holding every possible first step, and an outcome that
ends the episode leads back to it. Sampling therefore never branches.
"""

import operator
from typing import NamedTuple

import numpy as np

from mcrl.core.arrays import Array, Flags, Floats, Ids, Ints
from mcrl.core.episodes import Episodes, Sampling
from mcrl.core.intrinsics import flag, list_flagged
from mcrl.core.jit import inline, kernel
from mcrl.core.scratch import scratch
from mcrl.core.seeds import Bits, draw
from mcrl.core.views import Discounts, LookedUp, compile_operator
from mcrl.methods.prediction import discounted_returns
from mcrl.methods.sparse_returns import is_sparse, sparse_returns
from mcrl.models.edges import offsets, spans
from mcrl.models.model import END, Model
from mcrl.sources.compiled import alias

# Each step waits on the one before it. Walking several chains in turn keeps the processor busy.
_LANES = 16
_LANE_STEPS = 2048 + 16  # not a power of two, or the lanes would compete for one cache set
_BATCH_STEPS = 1 << 18
_MOST_PAIRS = 1 << 14  # a larger table of double moves would fall out of the cache
_PRUNING_ROUNDS = 64
_ONE = Bits(1)
_PAYS = np.uint32(1 << 31)  # above any state's number


class Walk(NamedTuple):
    """A batch of episodes, with the outcomes that were drawn."""

    stream: Bits
    outcomes: Ids
    episodes: Episodes
    longest: int  # exact if it is over the window
    cut: int


class Moves(NamedTuple):
    """An alias table whose choices are codes. END's row is the last one, which is the start."""

    table: alias.AliasTable
    next_row: Array  # after each outcome
    start_row: Bits
    shift: Bits  # from a code to its last outcome


def _moves(first: Ints, weights: Floats, codes: Ids, successor: Array, shift: int = 1) -> Moves:
    (thresholds, choices), rows = alias.build(first, weights)
    table = alias.AliasTable(thresholds, codes[choices])
    return Moves(table, rows[successor], rows[END], Bits(shift))


def _double_moves(first: Ints, weights: Floats, codes: Ids, successor: Array) -> Moves:
    """A small chain folded into itself: one draw gives two steps, in the halves of one code."""
    sizes = np.diff(first)
    row = np.repeat(np.arange(len(sizes)), sizes)
    chances, following = weights / np.bincount(row, weights)[row], sizes[successor]
    one, two = np.repeat(np.arange(len(codes)), following), spans(first[:-1][successor], following)
    pairs = (codes[one] | codes[two] << 16).astype(np.uint32)
    return _moves(offsets(following)[first], chances[one] * chances[two], pairs, successor, 17)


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
        first, successor = offsets(sizes), model.successor[kept]
        weights = np.concatenate([weights[later], weights[opening] * model.start[inner[opening]]])
        # A step's code is twice its outcome, plus 1 if it ends the episode, which saves a look-up.
        codes = 2 * np.arange(len(kept), dtype=np.uint32) + (successor == END)
        self._single = self._widest = _moves(first, weights, codes, successor)
        if sizes[successor].sum() <= _MOST_PAIRS:
            self._widest = _double_moves(first, weights, codes, successor)
        self.state: Ids = model.observed[inner[kept]]
        self.action: Ids = action[kept].astype(np.uint32)
        self.reward: Floats = model.reward[kept]
        self._marked_states = self.state + _PAYS * (self.reward != 0)
        self.paid_an_episode = np.inf  # steps, on average, once a pilot has shown that
        self.goes_on = goes_on = successor != END
        self.pays_before_the_end = bool(self.reward[goes_on].any())
        self.revisits = _may_revisit(self.state[goes_on], model.observed[successor[goes_on]])
        self.stopped = None if model.stopped is None else model.stopped[kept]

    def walk(
        self, stream: Bits, episodes: int, steps: int, window: int, limit: int, gamma: float
    ) -> Walk:
        """Up to `episodes` whole episodes, stopping early after about `steps` steps.

        An episode is cut at `limit` steps. `longest` notices any that outlasts `window`.
        """
        steps = min(steps, _BATCH_STEPS)
        moves = self._widest if window > 1 else self._single
        stride = 1 if moves is self._single else 2
        lane_moves = min(_LANE_STEPS, window, steps // _LANES + stride) // stride
        room = steps + stride * lane_moves + limit
        outcomes, last = scratch("outcomes", room, np.uint32), scratch("last", room, np.bool_)
        drawn = scratch("lanes", _LANES * lane_moves, np.uint32).reshape(_LANES, lane_moves)
        lanes = drawn if stride == 1 else drawn.view(np.uint16)
        work = scratch("lane rows", _LANES, np.uint64), drawn, lanes, outcomes, last
        stream, count, total, longest, cut = _walk(
            moves, self._single, stream, episodes, steps, limit, *work
        )

        outcomes, last = outcomes[:total], last[:total]
        states, returns = scratch("states", total, np.uint32), scratch("sampled returns", total)
        starts = scratch("starts", count + 1, np.uint32)
        if is_sparse(total, self.paid_an_episode):
            paid = scratch("paid", total, np.uint32)
            paid = paid[: _states_and_paid(outcomes, self._marked_states, states, paid)]
            list_flagged(last, starts[1:])
            starts[0], starts[1:], returns[:] = 0, starts[1:] + 1, 0.0
            sparse_returns(paid, LookedUp(self.reward, outcomes), gamma, last, returns)
        else:
            episode = np.array([count], np.uint64)
            rewards = _Rewards(outcomes, last, self.reward, self.state, states, starts, episode)
            discounted_returns(rewards, Discounts(gamma, last), returns)
            starts[-1] = total
        sampling = Sampling(last=last, returns=returns, revisits=self.revisits)
        batch = Episodes(starts=starts, states=states, sampling=sampling)
        return Walk(Bits(stream), outcomes, batch, longest, cut)


def _may_revisit(origins: Ids, destinations: Ids) -> bool:
    """Whether these moves may form a cycle. Dead ends are pruned for a bounded number of rounds."""
    if (destinations > origins).all():  # as under a horizon
        return False
    for _ in range(_PRUNING_ROUNDS):
        leads_on = np.isin(destinations, origins, kind="table")
        if leads_on.mean() > 0.99 or not leads_on.any():
            break
        origins, destinations = origins[leads_on], destinations[leads_on]
    return bool(leads_on.any())


@kernel
def _walk(
    moves: Moves,
    single: Moves,
    stream: Bits,
    episodes: int,
    steps: int,
    limit: int,
    rows: Array,
    drawn: Ids,
    lanes: Array,  # what was drawn, seen a step at a time
    outcomes: Ids,
    last: Flags,
) -> tuple[Bits, int, int, int, int]:
    lane_steps, count, t, longest, cut = lanes.shape[1], 0, 0, 0, 0
    while True:
        for lane in range(_LANES):
            rows[lane] = moves.start_row
        for move in range(drawn.shape[1]):
            for lane in range(_LANES):
                stream, bits = draw(stream)
                drawn[lane, move] = code = alias.pick(moves.table, rows[lane], bits)
                rows[lane] = moves.next_row[code >> moves.shift]

        for lane in range(_LANES):
            count += _copy(lanes[lane], outcomes[t:], last[t:])
            begin, t = t, t + lane_steps
            # The lane's last episode is finished too, or short ones would be favoured.
            row, length = single.next_row[outcomes[t - 1]], 0
            while length < lane_steps and not last[t - length - 1]:
                length += 1
            if length > 0 and count < episodes:
                while row != single.start_row and length < limit:
                    stream, bits = draw(stream)
                    outcomes[t], last[t] = alias.pick(single.table, row, bits) >> _ONE, False
                    row = single.next_row[outcomes[t]]
                    t, length = t + 1, length + 1
                last[t - 1] = True
                count, longest, cut = (
                    count + 1,
                    max(longest, length),
                    cut + (row != single.start_row),
                )
            if count >= episodes:
                while t > begin and (count > episodes or not last[t - 1]):
                    t -= 1
                    count -= last[t]
            if count == episodes or t >= steps:
                return stream, count, t, longest, cut


@inline
def _copy(lane: Array, outcomes: Ids, last: Flags) -> int:
    ended = np.uint32(0)
    for step in range(len(lane)):
        outcomes[step], last[step] = lane[step] >> 1, lane[step] & 1
        ended = np.uint32(ended + (lane[step] & 1))
    return int(ended)


@kernel
def _states_and_paid(outcomes: Ids, marked_states: Ids, states: Ids, paid: Ids) -> int:
    """Fills in each step's state, and lists the steps that pay. Returns how many do."""
    count = 0
    for t in range(len(outcomes)):
        marked = marked_states[outcomes[t]]
        states[t] = marked & ~_PAYS
        if marked & _PAYS:
            paid[count], count = t, count + 1
    return count


class _Rewards(NamedTuple):
    """Each step's reward, looked up from its outcome, from the last step to the first. A return
    waits on the one after it, and in that time `states` and `starts` are filled in too."""

    outcomes: Ids
    last: Flags
    reward: Floats
    state: Ids
    states: Ids
    starts: Ids
    episode: Array  # of one number: that of the step's episode

    def __getitem__(self, t: int) -> float:  # type: ignore[override]
        outcome, episode = self.outcomes[Bits(t)], self.episode[0] - Bits(flag(self.last, t))
        self.states[Bits(t)], self.starts[episode], self.episode[0] = (
            self.state[outcome],
            t,
            episode,
        )
        reward: float = self.reward[outcome]
        return reward


compile_operator(operator.getitem, _Rewards, _Rewards.__getitem__)
