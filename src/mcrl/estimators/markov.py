"""The marginalised doubly robust estimate (Kallus and Uehara, 2020), for --markov on a log.

If the state tells all that matters, a step needs only its own ratio ρ, and the ratio ω of the
policy's visits to its state to the log's. A first pass fits V and ω. A second gives each episode

    φ = V(S₀) + Σ ω(S) ρ δ,    where δ = R + γ V(S′) − V(S),

whose mean is the value if either fit is right.
"""

from collections.abc import Callable
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lgmres, splu
from scipy.special import stdtrit

from mcrl.core.arrays import Floats, Ints, sums_by_key
from mcrl.core.chunks import Chunk
from mcrl.core.episodes import Episodes
from mcrl.core.errors import McrlError
from mcrl.core.labels import Index, Label, plain
from mcrl.core.numbering import pairs_met
from mcrl.estimators.scores import Scores
from mcrl.models.linear import SMALL
from mcrl.sources.base import Sampler
from mcrl.stats.intervals import mean_interval
from mcrl.stats.moments import LEAST, MOST, SHIFT, Moments

MOST_STATES = 1_000_000
_FOLDS = 5
_FLOOR = 1e-3  # added to ρ, so that the log's own moves stand in where a state has no weight
_TIMED_SHARE = 0.05  # of episodes that are as long as the longest, past which time ends them
_FEWEST_VISITS = 12  # to a state, on the harmonic mean. With fewer, both fits lean towards the log
_BIAS_ALLOWED = 1.5  # times the jackknife's, which falls short where visits are few
_HISTORY_Z, _SUPPORT_Z, _FEWEST_THAT_DIFFER = 2.24, 3.0, 10
# The first pass's sums for each move. Each policy then has Σu, ΣuR, Σρ, and Σρh for both h.
_VISITS, _STARTS, _OWN, _EACH = 0, 1, 2, 5
# Each policy's rows of the second pass: φ from the other folds, φ from all, and three checks.
_CROSSED, _WHOLE, _LAST_STEP, _ALL_STEPS, _LOST = range(5)


def markov_scores(sampler: Sampler, learn_first: Callable[[Any], None]) -> "MarkovScores":
    if not sampler.has_states:
        raise McrlError(
            "--markov needs the log's states. Name their column with --column state=NAME."
        )
    first = next(each for c in sampler.chunks(None) for each in sampler.batches(0, c))
    if first.sampling.clusters is not None:
        raise McrlError("--markov cannot allow for clusters. Leave out one or the other.")
    ends_by_time = (first.lengths == first.lengths.max()).sum() > 1 + _TIMED_SHARE * len(first)
    learn_first(moves := _Moves(bool(ends_by_time) or sampler.depends_on_step))
    fits = [moves.fit(target, sampler.task.gamma) for target in range(sampler.targets)]
    learn_first(scores := MarkovScores(moves.states, moves.is_timed, fits, sampler.task.gamma))
    return scores


class _Steps:
    """Each step's state, the next one, and its fold. State 0 is the ending."""

    def __init__(self, episodes: Episodes, states: Index, is_timed: bool) -> None:
        codes, labels = episodes.states, list(map(plain, episodes.state_labels))
        if is_timed:
            codes, pairs = pairs_met(episodes.step_numbers(), codes, len(labels))
            labels = [(step, labels[state]) for step, state in pairs]
        self.here = states.add_all(labels)[codes] + 1
        self.next = np.roll(self.here, -1) * ~episodes.last
        self.fold = np.repeat(np.arange(len(episodes)) % _FOLDS, episodes.lengths)
        self.is_first, self._episodes = np.roll(episodes.last, 1), episodes

    def histories(self, ratios: Floats) -> Floats:
        """Two summaries of how far an episode's earlier actions were the policy's: the last one's,
        and their sum. Neither should matter once the state is known."""
        last = np.roll(np.minimum(ratios, 3.0) - 1, 1) * ~self.is_first
        total = last.cumsum()
        return np.array([last, total - np.repeat(total[self.is_first], self._episodes.lengths)])


class _Fit(NamedTuple):
    """By state. V and ω have a row from all folds but each one, and a last row from all."""

    V: Floats
    omega: Floats
    usual_histories: Floats
    bias: float  # of the value, by the jackknife
    sparseness: float  # the mean of 1 / visits, over the states that the policy meets


class _Moves:
    """The first pass: sums for each state, next state and fold."""

    def __init__(self, is_timed: bool) -> None:
        self.is_timed, self.states = is_timed, Index()
        self._keys: Ints = np.empty(0, np.int64)
        self._sums: Floats = np.empty((0, 0))

    def fresh(self, chunk: Chunk) -> "_Moves":
        return _Moves(self.is_timed)

    def update(self, episodes: Episodes) -> None:
        steps = _Steps(episodes, self.states, self.is_timed)
        columns = [np.ones(episodes.steps), steps.is_first]
        for ratios, *_ in episodes.sampling.weighings:
            u = ratios + _FLOOR
            columns += [u, u * episodes.rewards, ratios, *(ratios * steps.histories(ratios))]
        self._add(steps.here, steps.next, steps.fold, np.array(columns).T)

    def trim(self) -> None:
        pass

    def merge(self, other: "_Moves") -> None:
        if len(other._keys):
            ours = np.append(0, self.states.add_all(other.states.labels) + 1)
            here, following, fold = other._moves()
            self._add(ours[here], ours[following], fold, other._sums)

    def fit(self, target: int, gamma: float) -> _Fit:
        (here, following, fold), size = self._moves(), len(self.states) + 1
        own = self._sums[:, _OWN + _EACH * target :][:, :_EACH]
        sums = np.column_stack([self._sums[:, [_VISITS, _STARTS]], own[:, :2]])
        solved = [
            _solve(here[kept], following[kept], sums[kept], size, gamma, self.is_timed)
            for kept in (fold != left_out for left_out in range(_FOLDS + 1))
        ]
        mass, *histories = (np.bincount(here, each, size) for each in own[:, 2:].T)
        V, omega = np.array(solved).transpose(1, 0, 2)
        by_fold = np.bincount(fold * size + here, sums[:, 1], _FOLDS * size).reshape(_FOLDS, size)
        starts = np.vstack([by_fold.sum(axis=0) - by_fold, by_fold.sum(axis=0)])
        *parts, whole = (starts * V).sum(axis=1) / np.maximum(starts.sum(axis=1), 1)
        visits = np.bincount(here, sums[:, 0], size)
        return _Fit(
            V,
            omega,
            np.array(histories) / np.maximum(mass, 1e-300),
            (_FOLDS - 1) * (np.mean(parts) - whole),
            omega[-1] @ (visits > 0) / (omega[-1] @ visits),
        )

    def _add(self, here: Ints, following: Ints, fold: Ints, rows: Floats) -> None:
        if len(self.states) > MOST_STATES:
            raise McrlError(
                f"--markov needs states that recur, and the log has over {MOST_STATES:,}. Use "
                "coarser ones."
            )
        keys = np.append(self._keys, (here * (MOST_STATES + 1) + following) * _FOLDS + fold)
        self._keys, self._sums = sums_by_key(
            keys, np.vstack([self._sums.reshape(-1, rows.shape[1]), rows])
        )

    def _moves(self) -> tuple[Ints, Ints, Ints]:
        moves, fold = np.divmod(self._keys, _FOLDS)
        return *np.divmod(moves, MOST_STATES + 1), fold


def _solve(
    here: Ints, following: Ints, sums: Floats, size: int, gamma: float, is_timed: bool
) -> tuple[Floats, Floats]:
    """V = (I − γP)⁻¹R and ω = (I − γPᵀ)⁻¹starts / N. An unseen state has the mean V, and ω = 1."""
    visits, starts, mass, pay = (np.bincount(here, each, size) for each in sums.T)
    goes_on, is_seen, mass = following > 0, visits > 0, np.maximum(mass, 1e-300)
    chances = min(gamma, 1 - 1e-9) * sums[:, 2] / mass[here]
    moves = sparse.csc_array((chances[goes_on], (here[goes_on], following[goes_on])), (size, size))
    system = sparse.eye_array(size, format="csc") - moves
    if size <= SMALL or is_timed:
        factors = splu(system)
        V, reached = factors.solve(pay / mass), factors.solve(starts, "T")
    else:  # the factors would fill in, and an inexact fit only widens the interval
        V, reached = (
            lgmres(system, pay / mass, rtol=1e-8)[0],
            lgmres(system.T, starts, rtol=1e-8)[0],
        )
    V[~is_seen], V[0] = visits @ V / max(visits.sum(), 1), 0.0
    return V, np.where(is_seen, reached / np.maximum(visits, 1), 1.0)


class MarkovScores:
    """The second pass. A side is a policy's number or, for the logging policy, None."""

    def __init__(self, states: Index, is_timed: bool, fits: list[_Fit], gamma: float) -> None:
        self._states, self.is_timed, self._fits, self._gamma = states, is_timed, fits, gamma
        self._sums: dict[Label, Moments] = {}

    def fresh(self, chunk: Chunk) -> "MarkovScores":
        return MarkovScores(self._states, self.is_timed, self._fits, self._gamma)

    def update(self, episodes: Episodes) -> None:
        steps, firsts = _Steps(episodes, self._states, self.is_timed), episodes.starts[:-1]
        G = Scores(episodes, self._gamma, None).returns[firsts]
        sides: dict[int | None, Floats] = {}
        for target, weighing in enumerate(episodes.sampling.weighings):
            sides[target] = self._rows(self._fits[target], steps, episodes, weighing.ratios)
        scores: dict[Label, Floats] = {(side,): rows for side, rows in sides.items()}
        sides[None] = scores[None,] = np.array([G, G])
        for one, other in combinations(sides, 2):
            scores[one, other] = sides[one][:2] - sides[other][:2]
        for key, rows in scores.items():
            self._add(key, Moments.of(*rows))

    def trim(self) -> None:
        self._states, self._fits = Index(), []

    def merge(self, other: "MarkovScores") -> None:
        for key, sums in other._sums.items():
            self._add(key, sums)

    def estimate(
        self, sides: tuple[int | None, ...], confidence: float
    ) -> tuple[float, float, float]:
        """One side's value, or the first's less the second's, with its interval. That holds two
        others, as either alone has been seen to fail, and allows for the fits' bias."""
        sign, sums = (
            (1, self._sums[sides]) if sides in self._sums else (-1, self._sums[sides[::-1]])
        )
        low, high = (end[_CROSSED] for end in mean_interval(sums, confidence))
        n, mean = sums.count[_WHOLE], sums.weighted_mean()[_WHOLE]
        reach = stdtrit(n - 1, (1 + confidence) / 2) * _standard_errors(sums)[_WHOLE]
        ends = sign * np.minimum(low, mean - reach), sign * np.maximum(high, mean + reach)
        biases = (0.0 if side is None else self._fits[side].bias for side in sides)
        mend = -_BIAS_ALLOWED * sum(way * bias for way, bias in zip((1, -1), biases, strict=False))
        return float(sign * mean), min(ends) + min(mend, 0), max(ends) + max(mend, 0)

    @np.errstate(all="ignore")
    def fault(self) -> str:
        """Why the estimate cannot be trusted, as far as the log shows."""
        if any(fit.sparseness * _FEWEST_VISITS > 1 for fit in self._fits):
            return "the log visits each of the policy's states too seldom"
        returns = self._sums[None,]
        n, total, squares = returns.sums(0)[:, 0]
        for end in returns.rows[0, [LEAST, MOST]] - returns.rows[0, SHIFT]:
            if (
                not (total - n * end) ** 2 / (squares - 2 * end * total + n * end**2)
                >= _FEWEST_THAT_DIFFER
            ):
                return "too few episodes differ from the rest in their returns"
        rounding = 1e-7 * np.abs(returns.rows[0, [LEAST, MOST]]).max() * np.array([1, 1, 1, 1, 0])
        for target in range(len(self._fits)):
            z = self._sums[target,].weighted_mean() / (
                _standard_errors(self._sums[target,]) + rounding
            )
            if (np.abs(z[[_LAST_STEP, _ALL_STEPS]]) > _HISTORY_Z).any():
                return "earlier actions seem to matter in ways that the state does not show"
            if z[_LOST] > _SUPPORT_Z:
                return "the log lacks some of the policy's actions"
        return ""

    def _rows(self, fit: _Fit, steps: _Steps, episodes: Episodes, ratios: Floats) -> Floats:
        def by_episode(terms: Floats) -> Floats:
            return np.add.reduceat(terms, episodes.starts[:-1].astype(np.intp))

        def scored(fold: Any) -> tuple[Floats, Floats]:
            V = fit.V[fold, steps.here]
            delta = episodes.rewards + self._gamma * fit.V[fold, steps.next] - V
            terms = fit.omega[fold, steps.here] * ratios * delta
            return V[steps.is_first] + by_episode(terms), terms

        (crossed, _), (whole, terms) = scored(steps.fold), scored(_FOLDS)
        histories = steps.histories(ratios) - fit.usual_histories[:, steps.here]
        lost = fit.omega[steps.fold, steps.here] * (1 - ratios)
        return np.array([crossed, whole, *map(by_episode, [*(histories * terms), lost])])

    def _add(self, key: Label, sums: Moments) -> None:
        if self._sums.setdefault(key, sums) is not sums:
            self._sums[key].add(sums)


def _standard_errors(sums: Moments) -> Floats:
    n = sums.count
    errors: Floats = np.sqrt(np.maximum(sums.spread(), 0.0) / (n * np.maximum(n - 1, 1)))
    return errors
