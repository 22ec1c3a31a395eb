"""Tasks made from a model: its first steps only, or started elsewhere."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mcrl.core import limits
from mcrl.core.arrays import Array, Ints
from mcrl.core.errors import McrlError
from mcrl.core.jit import kernel
from mcrl.core.labels import Label, Timed, show
from mcrl.models.edges import edges_of, offsets, spans
from mcrl.models.model import END, Model, derived
from mcrl.models.occupancy import label_weights


class TimedLabels(Sequence[Label]):
    """`Timed` labels made on demand, as there may be millions."""

    def __init__(self, steps: Ints, positions: Ints, states: Sequence[Label]) -> None:
        self.steps, self.positions, self.untimed = steps, positions, states

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return TimedLabels(self.steps[at], self.positions[at], self.untimed)
        return Timed(int(self.steps[at]), self.untimed[self.positions[at]])

    def __iter__(self) -> Iterator[Label]:
        states = map(self.untimed.__getitem__, self.positions.tolist())
        return map(Timed, self.steps.tolist(), states)


def with_horizon(model: Model, horizon: int) -> Model:
    """The first `horizon` steps as a task, over the pairs of step and state that can occur."""
    if horizon < 1:
        raise McrlError(f"--horizon is {horizon}. It must be at least 1.")
    inner, width, labels = len(model.observed), len(model.actions), len(model.states)
    pairs = _reachable_pairs(model, horizon)
    step, state = np.divmod(pairs, inner)

    rows = (state[:, None] * width + np.arange(width)).reshape(-1)
    counts = np.diff(model.first)[rows]
    first, outcome = offsets(counts), spans(model.first[rows], counts)
    following = model.successor[outcome]
    next_step = np.repeat(step + 1, np.diff(first[::width]))
    successor = np.searchsorted(pairs, next_step * inner + following).astype(np.int32)
    successor[(following == END) | (next_step == min(horizon, len(pairs)))] = END

    seen = step * labels + model.observed[state]
    is_new = np.diff(seen, prepend=-1) != 0
    steps, positions = np.divmod(seen[is_new], labels)
    return derived(
        model,
        states=TimedLabels(steps, positions, model.states),
        observed=(np.cumsum(is_new) - 1).astype(np.uint32),
        start=np.where(step == 0, model.start[state], 0.0),
        first=first,
        probability=model.probability[outcome],
        successor=successor,
        reward=model.reward[outcome],
        legal=model.legal[positions],
        stopped=(successor == END) & (following != END),
    )


def starting_at(model: Model, state_index: int) -> Model:
    """The same model, started in one observed state.

    Inner states behind it keep their proportions at the start, or else those of uniform play.
    """
    if not 0 <= state_index < len(model.states):
        raise McrlError(f"There is no state number {state_index} among {len(model.states):,}.")
    if not model.legal[state_index].any():
        raise McrlError(
            f"State {show(model.states[state_index])} is terminal: it has no action. "
            "Pass another --start."
        )
    weight = label_weights(model, None) if model.hides_state else 1.0
    return derived(model, start=np.where(model.observed == state_index, weight, 0.0))


def _reachable_pairs(model: Model, horizon: int) -> Ints:
    """Each pair that can occur, as step * (number of inner states) + state, in ascending order."""
    inner = len(model.observed)
    most = min(limits.MAX_STATES, limits.MAX_ENTRIES // len(model.actions), int(horizon) * inner)
    starts = np.flatnonzero(model.start)
    pairs = np.empty(most, dtype=np.int64)
    pairs[: len(starts)] = starts
    first, successor, _, _ = edges_of(model, None)
    last_step, last_seen = min(int(horizon) - 1, most), np.zeros(inner, dtype=np.int64)
    count = _unroll(first, successor, last_step, limits.MAX_ENTRIES, len(starts), last_seen, pairs)
    if count < 0:
        raise McrlError(
            f"With --horizon {horizon} every state is counted once per step, which passes the "
            f"limit of {limits.MAX_STATES:,} states, or of {limits.MAX_ENTRIES:,} state-action "
            "pairs or outcomes. Pass a shorter --horizon, or a --gamma below 1 in its place."
        )
    return np.sort(pairs[:count])


@kernel
def _unroll(
    first: Ints,
    successor: Array,
    last_step: int,
    outcomes_left: int,
    count: int,
    last_seen: Ints,
    pairs: Ints,
) -> int:
    """Extend the first `count` pairs by all that follow from them. Gives -1 if they do not fit.

    SciPy's searches would need the graph of every pair, which may be far beyond the limits.
    """
    inner, done = len(last_seen), 0
    while done < count:
        step, state = pairs[done] // inner, pairs[done] % inner
        done += 1
        outcomes_left -= first[state + 1] - first[state]
        if outcomes_left < 0:
            return -1
        for edge in range(first[state], first[state + 1]):
            following = successor[edge]
            if step < last_step and following != END and last_seen[following] <= step:
                if count == len(pairs):
                    return -1
                last_seen[following] = step + 1
                pairs[count] = (step + 1) * inner + following
                count += 1
    return count
