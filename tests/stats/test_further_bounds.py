"""Per-decision bounds, --max-rate, clusters and --markov, against their formulas and the truth."""

import numpy as np
import oracle
import polars as pl
import pytest
from scipy.stats import t as student

import mcrl
from mcrl.logs import limits

POLICY, ONE = [[0.2, 0.8]] * 5, {"one_step": True}


def bound(x):
    return oracle.lower_bound(x, largest=(x * x).sum() / x.sum())


def as_log(states, actions, rewards, kept=None):
    episode, step = np.indices(actions.shape)
    columns = {
        "episode": episode,
        "step": step,
        "state": states,
        "action": actions,
        "reward": rewards,
    }
    log = pl.DataFrame(
        {name: np.ravel(each) for name, each in columns.items()} | {"propensity": 0.5}
    )
    return log if kept is None else log.filter(np.ravel(kept))


@pytest.mark.parametrize("gamma", [1, 0.9])
@pytest.mark.parametrize("some_end_early", [False, True])
def test_per_decision_bounds_follow_their_formulas(gamma, some_end_early, monkeypatch):
    monkeypatch.setattr(limits, "PART_ROWS", 3000)
    rng = np.random.default_rng(1)
    actions, discounts = rng.integers(2, size=(600, 20)), gamma ** np.arange(20)
    alive = np.arange(20) < np.where(rng.random((600, 1)) < 0.3 * some_end_early, 7, 20)
    r, w = actions * alive, np.where(alive, np.where(actions, 1.6, 0.4), 1).cumprod(axis=1)
    mass = w @ discounts / discounts.sum()
    w = w / max(1, mass.mean() - mass.std() / 600**0.5)
    log, whole = as_log(actions * 0, actions, r, alive), discounts.sum()
    value, gap = (verb(log, POLICY, gamma=gamma) for verb in (mcrl.predict, mcrl.compare))
    assert (value.low, value.high) == pytest.approx(
        (bound(w * r @ discounts), whole - bound(w * (1 - r) @ discounts))
    )
    ends = bound((w * r + 1 - r) @ discounts) - whole, whole - bound((w * (1 - r) + r) @ discounts)
    assert (gap.low, gap.high) == pytest.approx(ends)
    assert "Each reward lies from 0 to 1, and no episode has over 20 steps" in repr(value)


def test_a_declared_range_that_speaks_of_unseen_rewards_is_not_undercut():
    actions = np.random.default_rng(0).integers(2, size=(300, 20))
    log = as_log(actions * 0, actions, actions)
    tight, loose = (mcrl.predict(log, POLICY, return_range=(0, high)) for high in (20, 1000))
    assert "Each reward" in repr(tight) and "Each reward" not in repr(loose) and loose.high > 100


def test_max_rate_follows_its_formula(monkeypatch):
    monkeypatch.setattr(limits, "PART_ROWS", 700)
    rng, rate = np.random.default_rng(0), 0.05
    w, G = rng.lognormal(-2, 2, 4000).clip(max=1e4), 1.0 * (rng.random(4000) < 0.01)
    log = pl.DataFrame({"reward": G, "propensity": 1e-4, "target_propensity": 1e-4 * w})
    plain, capped = (mcrl.predict(log, max_rate=each, **ONE) for each in (None, rate))
    cap = np.sort(w)[-40]
    x = np.minimum(w, cap) * (rate - G) + cap * (1 - rate)
    assert capped.high == pytest.approx(
        rate + cap * (1 - rate) - oracle.lower_bound(x, largest=cap)
    )
    assert capped.low == plain.low and capped.high < plain.high / 2 and "above 0.05" in repr(capped)
    assert mcrl.compare(log, max_rate=rate, **ONE).high < rate
    for bad, message in (
        (log.with_columns(reward=2 * pl.col("reward")), "between 0 and 1"),
        (log.with_columns(reward=pl.int_range(4000) % 2), "own rate is 0.5"),
    ):
        with pytest.raises(mcrl.McrlError, match=message):
            mcrl.predict(bad, max_rate=rate, **ONE)


def villages(count=40, size=50, seed=0):
    rng = np.random.default_rng(seed)
    arm, mean = np.arange(count) % 2, rng.normal(size=count)
    columns = {"village": np.arange(count), "action": arm, "reward": mean}
    log = pl.DataFrame({name: np.repeat(each, size) for name, each in columns.items()})
    return log.with_columns(reward=pl.col("reward") + rng.normal(size=count * size), propensity=0.5)


def test_equal_clusters_get_about_the_t_interval_of_their_means(monkeypatch, tmp_path):
    log, asked = villages(), {"policy": "always:1", "baseline": "always:0", **ONE}
    result = mcrl.compare(log, columns={"cluster": "village"}, **asked)
    means = [log.filter(action=a).group_by("village").mean()["reward"] for a in (1, 0)]
    usual = 2 * student.ppf(0.975, 38) * sum(each.var() / 20 for each in means) ** 0.5
    assert usual < result.high - result.low < 1.5 * usual and "within 40 clusters" in repr(result)
    alone = mcrl.compare(log, **asked)
    assert alone.difference == result.difference and alone.high - alone.low < usual / 3

    monkeypatch.setattr(limits, "PART_ROWS", 300)
    mixed = log.sample(fraction=1, shuffle=True, seed=0).rename({"village": "Cluster"})
    mixed.write_csv(path := tmp_path / "log.csv")
    for options in ({"save": tmp_path / "run"}, {"resume": tmp_path / "run"}):
        again = mcrl.compare(path, **asked, **options)
        assert (again.low, again.high) == pytest.approx((result.low, result.high))


def test_a_true_log_with_unequal_arms_of_clusters_is_not_refused():
    log = villages(20, 500).with_columns(action=1 * (pl.col("village") < 13))
    with pytest.raises(mcrl.McrlError, match="Some propensities"):
        mcrl.predict(log, "always:1", **ONE)
    assert mcrl.predict(log, "always:1", columns={"cluster": "village"}, **ONE).warnings == []


def test_what_clusters_cannot_give_is_left_out_and_said():
    few = mcrl.predict(villages(6).rename({"village": "cluster"}), **ONE)
    assert few.low is None and "takes 10 clusters" in few.warnings[0]
    table = mcrl.predict(villages().with_columns(state=0, cluster="village"), **ONE).table
    assert table["low"].is_null().all()
    as_state = mcrl.predict(
        villages(6).rename({"village": "cluster"}), columns={"state": "cluster"}, **ONE
    )
    assert as_state.low is not None
    with pytest.raises(mcrl.McrlError, match=r"row 2, column 'cluster'.*must lie in one cluster"):
        mcrl.predict(pl.DataFrame({"episode": 1, "cluster": [1, 2], "reward": 0}))


def test_control_holds_out_whole_clusters():
    result = mcrl.control(villages().with_columns(state=0, cluster="village"), seed=0, **ONE)
    assert (
        result.evaluation_episodes % 50 == 0
        and result.episodes + result.evaluation_episodes == 2000
    )


def walk(episodes, steps=30, seed=0):
    """Action 1 tends to raise one of five levels, each of which pays its number."""
    rng, level, rows = np.random.default_rng(seed), np.zeros(episodes, int), []
    for _ in range(steps):
        action = rng.integers(2, size=episodes)
        rows.append((level, action, level))
        level = np.clip(level + np.where(rng.random(episodes) < 0.3 + 0.4 * action, 1, -1), 0, 4)
    return as_log(*(np.array(each).T for each in zip(*rows, strict=True)))


def exactly(policy, gamma):
    def outcomes(level, up):
        return [(up, min(level + 1, 4), level), (1 - up, max(level - 1, 0), level)]

    model = mcrl.Model(
        {s: {a: outcomes(s, 0.3 + 0.4 * a) for a in (0, 1)} for s in range(5)}, start=0
    )
    return mcrl.solve(model, policy, gamma=gamma, horizon=30).value


@pytest.mark.parametrize("gamma", [1, 0.9])
def test_markov_is_near_the_truth_and_shows_the_default(gamma, monkeypatch):
    monkeypatch.setattr(limits, "PART_ROWS", 20_000)
    log, other, options = (
        walk(2000, seed=1),
        [[0.7, 0.3]] * 5,
        {"gamma": gamma, "confidence": 0.999},
    )
    result, default = (mcrl.predict(log, POLICY, markov=each, **options) for each in (True, False))
    assert result.low < exactly(POLICY, gamma) < result.high
    assert result.high - result.low < (default.high - default.low) / 4
    assert result.without_markov == {
        "value": default.value,
        "low": default.low,
        "high": default.high,
    }
    assert result.estimator == "markov" and "The state tells all" in repr(result)
    for baseline, behind in ((None, "uniform"), (other, other)):
        gap = mcrl.compare(log, POLICY, baseline, markov=True, **options)
        assert 0 < gap.low < exactly(POLICY, gamma) - exactly(behind, gamma) < gap.high
    assert mcrl.rank(log, {"down": other, "up": POLICY}, markov=True, gamma=gamma).may_be_best == [
        "up"
    ]


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda log: log.with_columns(state=0), "earlier actions seem to matter"),
        (
            lambda log: log.with_columns(reward=1.0 * (pl.col("episode") == 0)),
            "too few episodes differ",
        ),
        (
            lambda log: log.with_columns(
                action=pl.when(pl.col("state") == 4).then(0).otherwise("action"),
                propensity=pl.when(pl.col("state") == 4).then(1.0).otherwise(0.5),
            ),
            "lacks some|earlier actions",
        ),
    ],
)
def test_a_failed_check_gives_the_default_and_says_why(spoil, reason):
    log = spoil(walk(1000))
    result, default = (mcrl.predict(log, POLICY, markov=each) for each in (True, False))
    assert (result.low, result.high, result.without_markov) == (default.low, default.high, None)
    assert pl.Series(result.warnings).str.contains(f"--markov was not used, as .*({reason})").any()


def test_markov_is_refused_where_it_cannot_apply():
    log = walk(20)
    for source, options, message in [
        (log, {}, "does not apply on-policy"),
        (log, {"policy": POLICY, "by": "state"}, "by does not apply with markov"),
        (log.drop("state"), {"policy": "always:1"}, "needs the log's states"),
        (log.with_columns(cluster="episode"), {"policy": POLICY}, "cannot allow for clusters"),
        ("FrozenLake-v1", {"policy": "uniform"}, "does not apply to a simulator"),
    ]:
        with pytest.raises(mcrl.McrlError, match=message):
            mcrl.predict(source, markov=True, **options)


def test_markov_is_not_used_where_states_are_seldom_visited():
    log = walk(500, 10).with_columns(state=pl.col("state") + 5 * (pl.int_range(pl.len()) % 97))
    result = mcrl.predict(log, [[0.2, 0.8]] * 485, markov=True)
    assert result.without_markov is None and "states too seldom" in result.warnings[0]


def test_thirty_skewed_clusters_are_covered():
    rng, cluster, covered = np.random.default_rng(0), np.arange(300) % 30, 0
    for _ in range(200):
        log = pl.DataFrame({"cluster": cluster, "reward": rng.lognormal(0, 1.5, 30)[cluster]})
        result = mcrl.predict(log, **ONE)
        covered += result.low < np.exp(1.5**2 / 2) < result.high
    assert covered > 200 * 0.95 - 3 * (200 * 0.95 * 0.05) ** 0.5


def test_advice_and_the_undoing_cost_count_clusters():
    asked = {"policy": "always:1", "baseline": "always:0", "columns": {"cluster": "village"}, **ONE}
    assert "more clusters would" in mcrl.compare(villages(), **asked).advice[0]
    sure = mcrl.compare(villages().with_columns(pl.col("reward") + 5 * pl.col("action")), **asked)
    assert sure.undoing_cost == pytest.approx(sure.low * 20 / 3)


def test_a_policy_is_refused_on_its_own_log_with_other_clusters():
    log = villages().with_columns(state=0)
    learned = mcrl.control(log, columns={"cluster": "village"}, seed=0, **ONE)
    with pytest.raises(mcrl.McrlError, match="with the same clusters"):
        mcrl.compare(log.with_columns(cluster=pl.int_range(pl.len())), learned, **ONE)


def test_the_returns_of_unlike_episodes_do_not_set_the_range():
    """Action 1 pays and seldom ends the episode, so the policy's episodes outlast the log's."""
    for seed in range(10):
        rng = np.random.default_rng(seed)
        actions = rng.integers(2, size=(500, 30))
        ends = rng.random(actions.shape) < np.where(actions, 0.02, 0.5)
        log = as_log(0 * actions, actions, 1.0 * actions).filter((ends.cumsum(1) == ends).ravel())
        result = mcrl.predict(log, [[0.1, 0.9]], horizon=30)
        assert result.low <= result.value <= result.high
        assert result.high > 0.9 * (0.932 ** np.arange(30)).sum()
