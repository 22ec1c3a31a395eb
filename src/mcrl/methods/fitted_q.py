"""The tabular Q̂ of the doubly robust estimator: weighted importance sampling over every visit.

Q̂ only has to be independent of the episode that it corrects. On a log it is fitted on all
episodes, and each one is taken out in its turn, so that no split or order affects the result.
"""

from mcrl.core.arrays import Flags, Floats, Ids
from mcrl.core.jit import inline, kernel
from mcrl.core.wide import load, narrow

VISITS, WEIGHT, TOTAL = range(3)
WIDTH = 3

# The floor lets the behaviour's returns stand in where nothing has weight. With the ceiling, it
# keeps the rounding small when one episode is subtracted from the sums.
_LIGHTEST, _HEAVIEST = 1e-3, 1e3


@inline
def _count(sums: Floats, key: int, returns: Floats, weights: Floats, t: int, sign: float) -> None:
    W = sign * min(max(narrow(load(weights, t)), _LIGHTEST), _HEAVIEST)
    sums[key, VISITS] += sign
    sums[key, WEIGHT] += W
    sums[key, TOTAL] += W * returns[t]


@kernel
def fit(pairs: Ids, returns: Floats, weights: Floats, sums: Floats) -> None:
    for t in range(len(pairs)):
        _count(sums, pairs[t], returns, weights, t, 1.0)


@inline
def _fitted(sums: Floats, row: int, action: int, target: Floats) -> tuple[float, float]:
    """V̂ and Q̂ for the pairs from `row` on. An action without data is taken to be worth V̂."""
    known = total = 0.0
    for other in range(len(target)):
        if sums[row + other, VISITS] > 0.0:
            known += target[other]
            total += target[other] * sums[row + other, TOTAL] / sums[row + other, WEIGHT]
    value = total / known if known > 0.0 else 0.0
    if sums[row + action, VISITS] > 0.0:
        return value, sums[row + action, TOTAL] / sums[row + action, WEIGHT]
    return value, value


@kernel
def look_up(
    states: Ids,
    actions: Ids,
    target: Floats,
    target_rows: Ids,
    sums: Floats,
    fitted_v: Floats,
    fitted_q: Floats,
) -> None:
    """V̂ and Q̂ at every step. The sums of pair (s, a) are in row s × actions + a."""
    for t in range(len(states)):
        row = states[t] * target.shape[1]
        fitted_v[t], fitted_q[t] = _fitted(sums, row, actions[t], target[target_rows[t]])


@kernel
def look_up_leaving_out(
    states: Ids,
    actions: Ids,
    last: Flags,
    returns: Floats,
    weights: Floats,
    target: Floats,
    target_rows: Ids,
    sums: Floats,
    fitted_v: Floats,
    fitted_q: Floats,
) -> None:
    """As `look_up`, for sums that include these very episodes."""
    width, begin = target.shape[1], 0
    for end in range(1, len(states) + 1):
        if not last[end - 1]:
            continue
        for t in range(begin, end):
            _count(sums, states[t] * width + actions[t], returns, weights, t, -1.0)
        for t in range(begin, end):
            fitted_v[t], fitted_q[t] = _fitted(
                sums, states[t] * width, actions[t], target[target_rows[t]]
            )
        for t in range(begin, end):
            _count(sums, states[t] * width + actions[t], returns, weights, t, 1.0)
        begin = end
