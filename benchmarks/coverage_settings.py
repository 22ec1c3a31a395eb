"""The settings of the coverage study. Each runs mcrl once, on a task whose true value is known."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import gymnasium
import numpy as np
import polars as pl
from scipy import stats

import mcrl

QUIETLY = {"workers": 1, "progress": False}
ESTIMATORS = (
    *("weighted", "ordinary", "per-decision", "weighted-per-decision"),
    *("discounting-aware", "weighted-discounting-aware", "doubly-robust"),
)


class Trial(NamedTuple):
    truth: float
    low: float | None
    high: float | None
    terms: np.ndarray | None = None  # what the usual intervals would average
    usual: tuple[float, float] | None = None  # or else Welch's interval
    is_difference: bool = False
    fell_back: bool = False  # from --markov to the default


Setting = Callable[[int, int], Trial]  # of the number of episodes and a seed


def trial_of(result, truth):
    terms = (result.sample["return"] * result.sample["weight"]).to_numpy()
    return Trial(truth, result.low, result.high, terms)


# Simulators. The truth is the exact solver's.


@cache
def lake(name="FrozenLake-v1"):
    return mcrl.Model.from_gymnasium(name)


@cache
def chain(steps):
    """Each step pays its action, 0 or 1."""
    return mcrl.Model(
        {
            step: {action: [(1.0, step + 1, action, step + 1 == steps)] for action in (0, 1)}
            for step in range(steps)
        },
        start=0,
    )


@cache
def hand_of_example_5_4():
    """The task, and the policy that sticks on 20."""
    model = gymnasium.make("mcrl/Blackjack-v0").unwrapped.model
    return model, np.array([int(total < 20) for total, _, _ in model.states])


@cache
def lingering():
    """One state that pays 1 a step, for 10 steps on average."""
    return mcrl.Model({0: {0: [(0.9, 0, 1), (0.1, 0, 1, True)]}})


def simulated(model, policy, episodes, seed, **options):
    result = mcrl.predict(model, policy, episodes=episodes, seed=seed, **QUIETLY, **options)
    return trial_of(result, result.exact)


def rare_rewards(episodes, seed):
    return simulated(lake("FrozenLake8x8-v1"), "uniform", episodes, seed)


def every_visit(episodes, seed):
    result = mcrl.predict(
        lingering(), "uniform", visits="every", episodes=episodes, seed=seed, **QUIETLY
    )
    # An episode of length L has visits with the returns 1, 2, …, L.
    lengths = result.sample["return"].to_numpy().astype(int)
    returns = np.arange(1, lengths.sum() + 1) - np.repeat(lengths.cumsum() - lengths, lengths)
    return Trial(*result.table.select("exact", "low", "high").row(0), returns)


@cache
def coin():
    return mcrl.Model({0: {0: [(0.1, 0, 1, True), (0.9, 0, 0, True)]}})


def stopping_on_precision(episodes, seed):
    """The precision is that which about this many episodes give."""
    return simulated(coin(), "uniform", None, seed, precision=1.96 * 0.3 / episodes**0.5)


def example_5_4(episodes, seed):
    return simulated(*hand_of_example_5_4(), episodes, seed, behavior="uniform", start=(13, 2, 1))


def off_policy_chain(steps, episodes, seed, **options):
    policy = np.tile([0.2, 0.8], (len(chain(steps).states), 1))
    return simulated(chain(steps), policy, episodes, seed, behavior="uniform", **options)


def each_estimator(episodes, seed):
    estimator = ESTIMATORS[seed % len(ESTIMATORS)]
    return off_policy_chain(5, episodes, seed, gamma=0.9, estimator=estimator)


def table_row(episodes, seed, policy="uniform", **options):
    """One row of the table, at random."""
    table = mcrl.predict(lake(), policy, episodes=episodes, seed=seed, **QUIETLY, **options).table
    row = int(np.random.default_rng(seed).integers(table.height))
    return Trial(*table.select("exact", "low", "high").row(row))


def off_policy_table_row(episodes, seed):
    policy = np.tile([0.1, 0.4, 0.4, 0.1], (16, 1))
    return table_row(episodes, seed, policy, behavior="uniform", values="action")


@cache
def two_arms():
    """They are worth 0.5 and 0.49. Listed in opposite orders, they seldom win together."""
    arms = {0: [(0.5, 0, 1, True), (0.5, 0, 0, True)], 1: [(0.51, 0, 0, True), (0.49, 0, 1, True)]}
    return mcrl.Model({0: arms})


def paired(episodes, seed, **options):
    result = mcrl.compare(two_arms(), [0], [1], episodes=episodes, seed=seed, **QUIETLY, **options)
    return trial_of(result, result.exact)._replace(is_difference=True)


@cache
def near_best(name, epsilon):
    best = mcrl.solve(lake(name), gamma=0.99).policy
    count = len(best.actions)
    return (
        np.eye(count)[[best(state) for state in lake(name).states]] * (1 - epsilon)
        + epsilon / count
    )


def with_variates(name, epsilon, episodes, seed, precise=False):
    """A precision is that which the plain average has after so many episodes."""
    options = {"gamma": 0.99, "estimator": "control-variates"}
    if precise:
        episodes, options["precision"] = None, 1.96 * 0.22 / episodes**0.5
    return simulated(lake(name), near_best(name, epsilon), episodes, seed, **options)


@cache
def robot():
    """It never ends, and a rare fall costs much."""
    high = {0: [(0.7, "high", 2), (0.3, "low", 2)], 1: [(1, "high", 0.5)]}
    low = {0: [(0.9, "low", 2), (0.1, "high", -20)], 1: [(1, "high", 0)]}
    return mcrl.Model({"high": high, "low": low}, start="high")


def discounted_difference(episodes, seed, **options):
    options |= {"gamma": 0.9, "episodes": episodes, "seed": seed, **QUIETLY}
    result = mcrl.compare(robot(), "always:0", "uniform", **options)
    return trial_of(result, result.exact)._replace(is_difference=True)


# Logs. The truth is in closed form.

LOGGING = np.array([0.7, 0.2, 0.08, 0.02])
NEW, RIVAL = np.array([0.1, 0.2, 0.3, 0.4]), np.array([0.3, 0.5, 0.1, 0.1])
CLICKS, EVEN_ODDS = np.array([0.01, 0.02, 0.03, 0.05]), np.array([0.4, 0.5, 0.6, 0.7])
DECLARED = {"return_range": (0, 1)}
BOUNDED = DECLARED | {"max_weight": (NEW / LOGGING).max()}


def bandit_log(rates, logging, episodes, seed):
    rng = np.random.default_rng(seed)
    actions = rng.choice(len(logging), episodes, p=logging)
    rewards = 1.0 * (rng.random(episodes) < rates[actions])
    columns = {"state": 0, "action": actions, "reward": rewards, "propensity": logging[actions]}
    return pl.DataFrame(columns), actions, rewards


def bandit(rates, episodes, seed, logging=LOGGING, **options):
    log, _, _ = bandit_log(rates, logging, episodes, seed)
    return trial_of(mcrl.predict(log, [NEW], one_step=True, **QUIETLY, **options), NEW @ rates)


def lacking_an_action(episodes, seed):
    return bandit(EVEN_ODDS, episodes, seed, np.array([0.5, 0.3, 0.2, 0.0]))


def difference(rates, episodes, seed, baseline=None, **options):
    log, actions, rewards = bandit_log(rates, LOGGING, episodes, seed)
    other = None if baseline is None else [baseline]
    result = mcrl.compare(log, [NEW], other, one_step=True, **QUIETLY, **options)
    gap = NEW - (LOGGING if baseline is None else baseline)
    return Trial(
        gap @ rates, result.low, result.high, (gap / LOGGING)[actions] * rewards, is_difference=True
    )


def from_totals(truth, returns, propensity=None, target=None, **options):
    """The start's interval needs only an episode's return and weight, so one row will do."""
    columns = {"reward": 1.0 * returns}
    if propensity is not None:
        columns |= {"propensity": propensity, "target_propensity": target}
    return trial_of(mcrl.predict(pl.DataFrame(columns), one_step=True, **QUIETLY, **options), truth)


def example_5_5(episodes, seed):
    """Under the behaviour a step stays with probability 0.45, wins with 0.05, or loses."""
    rng = np.random.default_rng(seed)
    steps, won = rng.geometric(0.55, episodes), rng.random(episodes) < 0.05 / 0.55
    return from_totals(1.0, won, 0.5**steps, 1.0 * won)


def logged_chain(steps, episodes, seed):
    ones = np.random.default_rng(seed).binomial(steps, 0.5, episodes)
    target = 0.8**ones * 0.2 ** (steps - ones)
    return from_totals(0.8 * steps, ones, np.full(episodes, 0.5**steps), target)


@cache
def mean_spend(sigma):
    return stats.lognorm(sigma).sf(np.arange(1_000_000)).sum()


def skewed(sigma, episodes, seed):
    """Log-normal spending, rounded up."""
    spend = np.ceil(np.random.default_rng(seed).lognormal(0, sigma, episodes))
    return from_totals(mean_spend(sigma), spend)


def jackpot(episodes, seed, **options):
    """A fair coin, but one episode in 1,000 pays 1,000."""
    chances, prizes = [0.4995, 0.4995, 0.001], np.array([0, 1, 1000])
    returns = np.random.default_rng(seed).choice(prizes, episodes, p=chances)
    return from_totals(chances @ prizes, returns, **options)


SETTINGS: dict[str, Setting] = {
    "FrozenLake 8x8, rare rewards": rare_rewards,
    "Every-visit": every_visit,
    "Stopping on `--precision`": stopping_on_precision,
    "Example 5.4": example_5_4,
    "Example 5.5, assumed range": example_5_5,
    "Chain of 5, each estimator in turn": each_estimator,
    **{f"Chain of {steps}": partial(off_policy_chain, steps) for steps in (20, 50)},
    **{f"Chain of {steps}, assumed range": partial(logged_chain, steps) for steps in (20, 50)},
    "Table of V": table_row,
    "Table of Q, off-policy": off_policy_table_row,
    "Clicks, assumed range": partial(bandit, CLICKS),
    "Clicks, declared range": partial(bandit, CLICKS, **DECLARED),
    "Clicks, `--max-weight`": partial(bandit, CLICKS, **BOUNDED),
    "Missing action, assumed range": lacking_an_action,
    "Log-normal (σ = 1), assumed range": partial(skewed, 1),
    "Log-normal (σ = 2), assumed range": partial(skewed, 2),
    "Jackpot, declared range": partial(jackpot, return_range=(0, 1000)),
    "Difference, assumed range": partial(difference, EVEN_ODDS),
    "Difference, `--max-weight`": partial(difference, CLICKS, **BOUNDED),
    "Two policies, declared range": partial(difference, EVEN_ODDS, baseline=RIVAL, **DECLARED),
    "Two policies, `--max-weight`": partial(difference, CLICKS, baseline=RIVAL, **BOUNDED),
    "Paired difference": paired,
    "Paired, `--until-decided`": partial(paired, until_decided=True),
    "Paired, with short tails": discounted_difference,
    "Control variates: paired": partial(discounted_difference, estimator="control-variates"),
    "Control variates: FrozenLake 8x8": partial(with_variates, "FrozenLake8x8-v1", 0.0),
    "Control variates: CliffWalking, ε = 0.1": partial(with_variates, "CliffWalking-v1", 0.1),
    "Control variates: Taxi, ε = 0.1": partial(with_variates, "Taxi-v4", 0.1),
    "Control variates: `--precision`": partial(
        with_variates, "FrozenLake8x8-v1", 0.0, precise=True
    ),
}

# Returns far beyond those seen break the assumption, so no coverage is promised here.
BEYOND_AN_ASSUMED_RANGE: dict[str, Setting] = {
    "Jackpot, assumed range": jackpot,
}
