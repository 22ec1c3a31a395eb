"""Prediction and its intervals in plain Python, term by term from their definitions.

An episode is a list of steps. Section numbers are those of Sutton and Barto, 2nd edition.
"""

from collections import defaultdict, namedtuple
from math import prod

from scipy.stats import beta

Step = namedtuple("Step", "state action reward propensity", defaults=[1.0])
# `since` is the first step whose ratio counts: t for V, and t + 1 for Q.
Visit = namedtuple("Visit", "episode t since")


def visits_by_key(episodes, values, visits):
    found = defaultdict(list)
    for episode in episodes:
        keys = [(s.state, s.action) if values == "action" else (s.state,) for s in episode]
        for t, key in enumerate(keys):
            if visits == "every" or key not in keys[:t]:
                found[key].append(Visit(episode, t, t + (values == "action")))
    return found


def starts(episodes):
    return [Visit(episode, 0, 0) for episode in episodes]


def discounted_return(episode, t, gamma):
    return sum(gamma**k * step.reward for k, step in enumerate(episode[t:]))


def average(visits, gamma):
    return sum(discounted_return(episode, t, gamma) for episode, t, _ in visits) / len(visits)


def constant_alpha(episodes, visits, gamma, alpha, value):
    for episode in episodes:
        for t in sorted((visit.t for visit in visits if visit.episode is episode), reverse=True):
            value += alpha * (discounted_return(episode, t, gamma) - value)
    return value


class OffPolicy:
    """Each estimator takes the visits to one key, and gives None where it has no value."""

    def __init__(self, episodes, policy, gamma):
        self.episodes, self.policy, self.gamma = episodes, policy, gamma

    def estimate(self, estimator, visits):
        return getattr(self, estimator.replace("-", "_"))(visits)

    def rho(self, visit, last=None):
        """ρ(since:last), by default to the episode's end."""
        steps = visit.episode[visit.since : None if last is None else last + 1]
        return prod(self.policy[s.state].get(s.action, 0) / s.propensity for s in steps)

    def weighted_returns(self, visits):
        return sum(self.rho(v) * discounted_return(v.episode, v.t, self.gamma) for v in visits)

    def ordinary(self, visits):
        """Equation 5.5."""
        return self.weighted_returns(visits) / len(visits)

    def weighted(self, visits):
        """Equation 5.6."""
        weight = sum(map(self.rho, visits))
        return self.weighted_returns(visits) / weight if weight else None

    def per_decision(self, visits):
        """Equation 5.15."""
        return sum(
            self.gamma ** (k - v.t) * self.rho(v, k) * v.episode[k].reward
            for v in visits
            for k in range(v.t, len(v.episode))
        ) / len(visits)

    def weighted_per_decision(self, visits):
        terms = []
        for lag in range(max(len(v.episode) - v.t for v in visits)):
            weight = sum(self.rho(v, v.t + lag) for v in visits)
            running = [v for v in visits if v.t + lag < len(v.episode)]
            paid = sum(self.rho(v, v.t + lag) * v.episode[v.t + lag].reward for v in running)
            if weight:
                terms.append(self.gamma**lag * paid / weight)
        return sum(terms) if terms else None

    def flat_partial_returns(self, visits):
        """Each with its weight, as in equations 5.9 and 5.10."""
        for visit in visits:
            episode, t, _ = visit
            for h in range(t + 1, len(episode) + 1):
                degree = self.gamma ** (h - t - 1) * (1 - self.gamma if h < len(episode) else 1)
                yield degree * self.rho(visit, h - 1), sum(step.reward for step in episode[t:h])

    def discounting_aware(self, visits):
        return sum(w * flat for w, flat in self.flat_partial_returns(visits)) / len(visits)

    def weighted_discounting_aware(self, visits):
        weight = sum(w for w, _ in self.flat_partial_returns(visits))
        return self.discounting_aware(visits) * len(visits) / weight if weight else None

    def doubly_robust(self, visits):
        """Jiang and Li's estimator, unrolled into a sum."""
        total = 0.0
        for visit in visits:
            episode, t, since = visit
            fitted = self.fitted_without(episode)
            for k in range(t, len(episode)):
                state, action, reward, _ = episode[k]
                term = self.rho(visit, k) * reward
                if k >= since:
                    v_hat = self.fitted_value(fitted, state)
                    q_hat = fitted.get((state, action), v_hat)
                    term += self.rho(visit, k - 1) * v_hat - self.rho(visit, k) * q_hat
                total += self.gamma ** (k - t) * term
        return total / len(visits)

    def fitted_without(self, episode):
        """Every-visit weighted Q from the other episodes, with weights held to [0.001, 1000]."""
        others, fitted = [other for other in self.episodes if other is not episode], {}
        for pair, visits in visits_by_key(others, "action", "every").items():
            weights = [min(max(self.rho(visit), 1e-3), 1e3) for visit in visits]
            returns = [discounted_return(v.episode, v.t, self.gamma) for v in visits]
            fitted[pair] = sum(w * G for w, G in zip(weights, returns, strict=True)) / sum(weights)
        return fitted

    def fitted_value(self, fitted, state):
        known = {a: chance for a, chance in self.policy[state].items() if (state, a) in fitted}
        total = sum(known.values())
        return sum(p * fitted[state, a] for a, p in known.items()) / total if total else 0.0


def lower_bound(x, miss=0.025, largest=None):
    n, M = len(x), max(x) if largest is None else largest
    if max(x) == 0:
        return 0.0
    p = sum(x) / (M * (n + 1))
    v = (sum(each * each for each in x) / (M * M * (n + 1)) - p * p) / (n + 2)
    k = p * (1 - p) / v - 1
    return M * beta.ppf(miss, p * k, (1 - p) * k)


def _share(w, y, max_weight):
    share = lower_bound(w * y) / max(1, w.mean())
    if max_weight is None:
        return share
    c = (w * y).sum() / w.sum()
    x, largest = w * (y - c) + c * max_weight, c * max_weight + (1 - c) * (w * y).max()
    return max(share, min(max(lower_bound(x, largest=largest) - c * (max_weight - 1), 0), c))


def value_interval(w, u, max_weight=None):
    """For arrays of weights, and of returns between 0 and 1."""
    return _share(w, u, max_weight), 1 - _share(w, 1 - u, max_weight)


def difference_interval(w, u):
    return lower_bound(w * u + 1 - u) - 1, 1 - lower_bound(w * (1 - u) + u)
