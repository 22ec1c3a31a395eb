"""The coverage study's trials, long episodes, clusters, rankings and segments."""

from functools import cache, partial

import numpy as np
import polars as pl
from coverage_settings import QUIETLY, Trial
from scipy.special import stdtrit

import mcrl

# Trials. An arm pays with its own chance, and then a log-normal amount, or 1 if σ is 0.


def trial_log(shares, rates, sigma, episodes, seed):
    rng, shares, rates = np.random.default_rng(seed), np.array(shares), np.array(rates)
    arms = rng.choice(len(shares), episodes, p=shares / shares.sum())
    rewards = (rng.random(episodes) < rates[arms]) * rng.lognormal(0, sigma, episodes)
    propensities = (shares / shares.sum())[arms]
    log = pl.DataFrame({"action": arms, "reward": rewards, "propensity": propensities})
    return log, rates * np.exp(sigma**2 / 2)


def welch(one, other):
    parts = np.array([each.var(ddof=1) / len(each) for each in (one, other)])
    freedom = (
        parts.sum() ** 2 / (parts**2 / [len(one) - 1, len(other) - 1]).sum() if parts.any() else 1
    )
    reach = stdtrit(freedom, 0.975) * parts.sum() ** 0.5
    return one.mean() - other.mean() - reach, one.mean() - other.mean() + reach


def arms_compared(log, truth, **options):
    result = mcrl.compare(log, "always:1", "always:0", one_step=True, **QUIETLY, **options)
    arms = (log.filter(action=arm)["reward"].to_numpy() for arm in (1, 0))
    return Trial(truth, result.low, result.high, usual=welch(*arms), is_difference=True)


def trial(shares, rates, sigma, episodes, seed):
    log, values = trial_log(shares, rates, sigma, episodes, seed)
    return arms_compared(log, values[1] - values[0])


def typed_thirds(episodes, seed):
    """Each customer is a state, and the propensities are typed as 0.33."""
    log, values = trial_log([1, 1, 1], [0.05, 0.07, 0.05], 0, episodes, seed)
    log = log.with_row_index("state").with_columns(propensity=0.33)
    return arms_compared(log, values[1] - values[0])


def clustered(size_of, by_cluster, episodes, seed):
    """Each cluster has its own rate, to which the treatment adds 0.1 in half of them."""
    rng = np.random.default_rng(seed)
    sizes = size_of(rng, episodes)
    cluster = np.repeat(np.arange(len(sizes)), sizes)
    arms = (
        rng.integers(2, size=len(sizes))[cluster]
        if by_cluster
        else rng.integers(2, size=len(cluster))
    )
    base, effect = 0.8 * rng.beta(1, 3, len(sizes)), 0.1 * rng.integers(2, size=len(sizes))
    rewards = 1.0 * (rng.random(len(cluster)) < base[cluster] + arms * effect[cluster])
    log = pl.DataFrame({"cluster": cluster, "action": arms, "reward": rewards, "propensity": 0.5})
    return arms_compared(log, 0.05)


def villages(count):
    return lambda rng, episodes: 1 + rng.poisson(episodes / count * rng.gamma(4, 1 / 4, count))


def users(rng, episodes):
    return rng.geometric(0.2, episodes // 5)


def skewed_clusters(episodes, seed):
    """Thirty of them, whose means are log-normal."""
    rng, cluster = np.random.default_rng(seed), np.arange(episodes) % 30
    rewards = rng.lognormal(0, 1.5, 30)[cluster] + rng.normal(size=episodes)
    log = pl.DataFrame({"cluster": cluster, "reward": rewards})
    result = mcrl.predict(log, one_step=True, **QUIETLY)
    return Trial(np.exp(1.5**2 / 2), result.low, result.high)


def users_on_adaptive_log(episodes, seed):
    """Each user keeps one action, which was drawn with a chance of their own."""
    rng = np.random.default_rng(seed)
    sizes = users(rng, episodes)
    chance, rate = rng.uniform(0.1, 0.9, len(sizes)), rng.beta(1, 3, len(sizes))
    arms, cluster = rng.random(len(sizes)) < chance, np.repeat(np.arange(len(sizes)), sizes)
    columns = {
        "cluster": cluster,
        "action": 1 * arms[cluster],
        "reward": 1.0 * (rng.random(len(cluster)) < rate[cluster]),
        "propensity": np.where(arms, chance, 1 - chance)[cluster],
    }
    result = mcrl.predict(pl.DataFrame(columns), "always:1", one_step=True, **QUIETLY)
    return Trial(0.25, result.low, result.high)


def all_hold(frame, truths, *others):
    """Several intervals as one: it holds 0 if they all hold, and has their median width."""
    low, high = (frame[end].fill_null(strategy="zero").to_numpy() for end in ("low", "high"))
    holds = ((low <= truths) & (truths <= high)).all() and all(others)
    return Trial(0.0 if holds else np.inf, 0.0, np.median(high - low))


def ranked(episodes, seed):
    """Arm 0 is the best by a hair. It must be among those that may be."""
    log, values = trial_log([1] * 6, [0.1001, 0.1, 0.1, 0.1, 0.09, 0.05], 0, episodes, seed)
    table = mcrl.rank(log, one_step=True, **QUIETLY).table.sort("name")
    return all_hold(table, values), Trial(0.0 if table["may_be_best"][0] else np.inf, 0.0, 0.0)


def segmented(episodes, seed):
    log, _ = trial_log([1, 1], [0.1, 0.1], 0, episodes, seed)
    log = log.with_columns(region=pl.int_range(episodes) % 8)
    result = mcrl.compare(log, "always:1", "always:0", one_step=True, by="region", **QUIETLY)
    return all_hold(result.segments, 0.0)


# Logs whose weights have no bound that shows.


def epsilon_greedy(episodes, seed):
    """It explores once in 500 times. The new policy differs in 2 states of 20, for the better."""
    rng = np.random.default_rng(seed)
    state = rng.integers(20, size=episodes)
    explores, rule = rng.random(episodes) < 0.002, np.arange(20) % 2
    action, new = rule[state] ^ explores, rule ^ (np.arange(20) < 2)
    rate = np.where(explores & (state < 2), 0.9, 0.3)
    columns = {"state": state, "action": action, "reward": 1.0 * (rng.random(episodes) < rate)}
    log = pl.DataFrame(columns | {"propensity": np.where(explores, 0.002, 0.998)})
    result = mcrl.predict(log, new, one_step=True, **QUIETLY)
    return Trial(0.36, result.low, result.high)


def adaptive(hidden_rate, episodes, seed, **options):
    """Of ten items, some are shown ever more seldom. The rarest is clicked at `hidden_rate`."""
    rng, rates = np.random.default_rng(seed), np.append(np.linspace(0.02, 0.005, 9), hidden_rate)
    chances = np.exp(-np.outer(np.linspace(0.3, 1, episodes) ** 0.2, np.arange(10)) * 1.3)
    chances /= chances.sum(axis=1, keepdims=True)
    action = (rng.random((episodes, 1)) > chances.cumsum(axis=1)).sum(axis=1).clip(max=9)
    columns = {"action": action, "reward": 1.0 * (rng.random(episodes) < rates[action])}
    log = pl.DataFrame(columns | {"propensity": chances[np.arange(episodes), action]})
    policy = mcrl.Policy("uniform", actions=range(10))
    result = mcrl.predict(log, policy, one_step=True, **QUIETLY, **options)
    return Trial(rates.mean(), result.low, result.high)


# Long episodes.


def as_log(states, actions, rewards):
    """From arrays by episode and step. Actions were chosen by a coin."""
    episode, step = np.indices(states.shape)
    columns = {
        "episode": episode,
        "step": step,
        "state": states,
        "action": actions,
        "reward": rewards,
    }
    return pl.DataFrame(
        {name: each.ravel() for name, each in columns.items()} | {"propensity": 0.5}
    )


def chain_of_steps(steps, episodes, seed):
    actions = np.random.default_rng(seed).integers(2, size=(episodes, steps))
    result = mcrl.predict(as_log(actions * 0, actions, 1.0 * actions), [[0.2, 0.8]], **QUIETLY)
    return Trial(0.8 * steps, result.low, result.high)


def survival(episodes, seed):
    """For up to 30 steps, action 1 pays and seldom ends the episode. The other often ends it."""
    rng = np.random.default_rng(seed)
    actions = rng.integers(2, size=(episodes, 30))
    ends = rng.random(actions.shape) < np.where(actions, 0.02, 0.5)
    log = as_log(actions * 0, actions, 1.0 * actions).filter((ends.cumsum(axis=1) == ends).ravel())
    result = mcrl.predict(log, [[0.1, 0.9]], horizon=30, **QUIETLY)
    return Trial(0.9 * (0.932 ** np.arange(30)).sum(), result.low, result.high)


def levels(chance, episodes, rng, streak=0):
    """For 50 steps, action 1 tends to raise one of five levels, each of which pays more often.
    With a `streak`, that many 1s in a row pay 3 more, which no level shows."""
    level, run, rows = np.zeros(episodes, int), np.zeros(episodes, int), []
    for _ in range(50):
        action = 1 * (rng.random(episodes) < chance)
        run = (run + 1) * action
        reward = (rng.random(episodes) < 0.1 + 0.2 * level) + 3.0 * (run >= (streak or 99))
        rows.append((level, action, reward))
        level = np.clip(level + np.where(rng.random(episodes) < 0.3 + 0.4 * action, 1, -1), 0, 4)
    return [np.array(each).T for each in zip(*rows, strict=True)]


@cache
def value_of_levels(streak):
    """Exactly, by following the chance of each level, and of a long enough run."""
    chances, value, up = np.eye(5)[0], 0.0, 0.3 + 0.4 * 0.8
    for step in range(50):
        value += chances @ (0.1 + 0.2 * np.arange(5)) + 3 * 0.8**streak * (0 < streak <= step + 1)
        moved = np.clip(np.add.outer([1, -1], np.arange(5)), 0, 4)
        chances = np.bincount(moved.ravel(), np.outer([up, 1 - up], chances).ravel())
    return value


def on_levels(episodes, seed, streak=0, binned=False, tags=1, **options):
    """With `tags`, each level is logged as one of so many states, at random."""
    states, actions, rewards = levels(0.5, episodes, rng := np.random.default_rng(seed), streak)
    states = states + 5 * rng.integers(tags, size=states.shape)
    log = as_log(1 * (states > 2) if binned else states, actions, rewards)
    result = mcrl.predict(log, [[0.2, 0.8]] * 5 * tags, **QUIETLY, **options)
    return Trial(
        value_of_levels(streak),
        result.low,
        result.high,
        fell_back=options and result.without_markov is None,
    )


@cache
def near_best(name):
    """A policy, a behaviour that explores more, and the policy's value."""
    model = mcrl.Model.from_gymnasium(name)
    best, width = mcrl.solve(model, gamma=0.99).policy, len(model.actions)
    greedy = np.zeros((len(model.states), width))
    for state, action in best.table.select("state", "action").iter_rows():
        greedy[state, action] = 1
    greedy[greedy.sum(axis=1) == 0] = 1 / width
    policy, behavior = ((1 - epsilon) * greedy + epsilon / width for epsilon in (0.05, 0.3))
    return model, policy, behavior, mcrl.solve(model, policy).value


def on_model(name, episodes, seed, **options):
    model, policy, behavior, truth = near_best(name)
    log = mcrl.sample(model, behavior, episodes=episodes, seed=seed, **QUIETLY)
    result = mcrl.predict(log, policy, **QUIETLY, **options)
    return Trial(
        truth, result.low, result.high, fell_back=options and result.without_markov is None
    )


MARKOV, THOUSANDS = {"markov": True}, (1_000, 10_000)
# Each has its sizes.
TRIALS = {
    "Conversions of 5% and 6%": (partial(trial, [1, 1], [0.05, 0.06], 0), (1_000, 8_000, 64_000)),
    "The same, arms of 90/10": (partial(trial, [9, 1], [0.05, 0.06], 0), THOUSANDS),
    "Conversions of 0.5%, arms of 90/10": (partial(trial, [9, 1], [0.005] * 2, 0), THOUSANDS),
    "Propensities typed as 0.33, states that never repeat": (typed_thirds, (3_000,)),
    "Three arms, 1% buy, σ = 0.8": (
        partial(trial, [1] * 3, [0.006, 0.0125, 0.009], 0.8),
        (64_000,),
    ),
    "5% buy, σ = 1.5": (partial(trial, [1, 1], [0.05, 0.06], 1.5), (64_000,)),
    "All buy, σ = 0.5": (partial(trial, [1, 1], [1, 1], 0.5), (400,)),
    "5% buy, one arm tripled, σ = 1.5": (partial(trial, [1, 1], [0.05, 0.15], 1.5), THOUSANDS),
    "The same, σ = 2": (partial(trial, [1, 1], [0.05, 0.15], 2), THOUSANDS),
    "Users with 5 episodes each": (partial(clustered, users, False), THOUSANDS),
    "Randomised by user": (partial(clustered, users, True), THOUSANDS),
    "Randomised by 20 villages": (partial(clustered, villages(20), True), (2_000,)),
    "Randomised by 100 villages": (partial(clustered, villages(100), True), (10_000,)),
}
OTHER_LOGS = {
    "Six arms ranked: all intervals": (lambda *given: ranked(*given)[0], THOUSANDS),
    "Six arms ranked: the best may be best": (lambda *given: ranked(*given)[1], THOUSANDS),
    "Eight segments: all intervals": (segmented, THOUSANDS),
    "Clusters, with propensities that vary": (users_on_adaptive_log, THOUSANDS),
    "Thirty skewed clusters": (skewed_clusters, (1_000,)),
    "ε-greedy, exploring once in 500": (epsilon_greedy, (100, *THOUSANDS)),
    "Adaptive clicks": (partial(adaptive, 0.04), (10_000,)),
    "Adaptive clicks, `--max-rate` 0.05": (partial(adaptive, 0.04, max_rate=0.05), (10_000,)),
    **{f"Chain of {n} as a log": (partial(chain_of_steps, n), (100, 1_000)) for n in (20, 50)},
    "A policy that outlives the log": (survival, (500,)),
    "Five levels, 50 steps": (on_levels, (1_000,)),
    "Five levels, `--markov`": (partial(on_levels, **MARKOV), (100, 1_000)),
    "Five levels as 50 states, `--markov`": (partial(on_levels, tags=10, **MARKOV), (1_000,)),
    "Taxi": (partial(on_model, "Taxi-v4"), (1_000,)),
    "Taxi, `--markov`": (partial(on_model, "Taxi-v4", **MARKOV), (100, 1_000)),
    "FrozenLake, `--markov`": (partial(on_model, "FrozenLake-v1", **MARKOV), (1_000,)),
}
# What the option asserts is untrue here, so no coverage is promised.
FALSELY_DECLARED = {
    "`--max-rate` 0.05, and a hidden item at 0.5": (
        partial(adaptive, 0.5, max_rate=0.05),
        (10_000,),
    ),
    "`--markov`, with the levels in two bins": (
        partial(on_levels, binned=True, **MARKOV),
        (1_000,),
    ),
    "`--markov`, with a hidden streak of 14": (partial(on_levels, streak=14, **MARKOV), (1_000,)),
}
