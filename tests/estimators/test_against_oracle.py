import oracle
import polars as pl
import pytest
from small_logs import BEHAVIOR, ESTIMATORS, TARGET, column, log_of, random_episodes

import mcrl

EPISODES = random_episodes(0, 40)
each_table = pytest.mark.parametrize(
    ("values", "visits"), [(v, w) for v in ("state", "action") for w in ("first", "every")]
)


def assert_table(result, episodes, values, visits, estimate):
    found = oracle.visits_by_key(episodes, values, visits)
    found = {key if values == "action" else key[0]: each for key, each in found.items()}
    assert column(result) == pytest.approx({key: estimate(each) for key, each in found.items()})
    assert column(result, "visits") == {key: len(each) for key, each in found.items()}
    assert result.value == pytest.approx(estimate(oracle.starts(episodes)))


@each_table
@pytest.mark.parametrize("gamma", [1, 0.7, 0])
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_off_policy(estimator, gamma, values, visits):
    rules, options = oracle.OffPolicy(EPISODES, TARGET, gamma), {"values": values, "visits": visits}
    result = mcrl.predict(log_of(*EPISODES), TARGET, gamma=gamma, estimator=estimator, **options)
    assert_table(result, EPISODES, values, visits, lambda each: rules.estimate(estimator, each))


@each_table
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_off_policy_where_most_keys_have_little_weight_or_none(estimator, values, visits):
    for seed in range(3):
        episodes = random_episodes(seed, 3)
        rules = oracle.OffPolicy(episodes, TARGET, 0.9)
        options = {"gamma": 0.9, "estimator": estimator, "values": values, "visits": visits}
        result = mcrl.predict(log_of(*episodes), TARGET, **options)
        estimate = getattr(rules, estimator.replace("-", "_"))
        assert_table(result, episodes, values, visits, estimate)


@each_table
@pytest.mark.parametrize("gamma", [1, 0.7])
def test_average(gamma, values, visits):
    result = mcrl.predict(log_of(*EPISODES), gamma=gamma, values=values, visits=visits)
    assert_table(result, EPISODES, values, visits, lambda each: oracle.average(each, gamma))


@each_table
def test_constant_alpha(values, visits):
    options = {"gamma": 0.9, "step_size": 0.2, "initial": 5, "values": values, "visits": visits}
    result = mcrl.predict(log_of(*EPISODES), **options)
    assert_table(
        result, EPISODES, values, visits, lambda v: oracle.constant_alpha(EPISODES, v, 0.9, 0.2, 5)
    )
    assert (result.low, result.high, set(result.table["low"])) == (None, None, {None})


@each_table
@pytest.mark.parametrize("estimator", ESTIMATORS[:-1])
def test_equal_policies_reduce_to_on_policy(estimator, values, visits):
    log, options = log_of(*EPISODES), {"gamma": 0.8, "values": values, "visits": visits}
    on, off = (
        mcrl.predict(log, **options),
        mcrl.predict(log, BEHAVIOR, estimator=estimator, **options),
    )
    assert (off.value, off.low, off.high) == pytest.approx((on.value, on.low, on.high))
    assert column(off) == pytest.approx(column(on))
    assert (off.ess, off.mean_weight, off.largest_weight) == pytest.approx((40, 1, 1))


@pytest.mark.parametrize("estimator", ESTIMATORS[:-1])
def test_equal_policies_reduce_to_on_policy_on_a_simulator(estimator):
    options = {"gamma": 0.9, "episodes": 2000, "seed": 1}
    on = mcrl.predict("mcrl/Blackjack-v0", "uniform", **options)
    off = mcrl.predict(
        "mcrl/Blackjack-v0", "uniform", behavior="uniform", estimator=estimator, **options
    )
    assert (off.value, off.low, off.high) == pytest.approx((on.value, on.low, on.high))


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_known_behaviour_stands_in_for_the_propensities(estimator):
    log = log_of(*EPISODES)
    given = mcrl.predict(log.drop("propensity"), TARGET, behavior=BEHAVIOR, estimator=estimator)
    assert column(given) == pytest.approx(column(mcrl.predict(log, TARGET, estimator=estimator)))


@pytest.mark.parametrize("estimator", ESTIMATORS[:-1])
def test_target_propensities_stand_in_for_the_policy_and_the_states(estimator):
    chances = [TARGET[s.state].get(s.action, 0.0) for episode in EPISODES for s in episode]
    log = (
        log_of(*EPISODES).drop("state", "action").with_columns(target_propensity=pl.Series(chances))
    )
    result = mcrl.predict(log, gamma=0.9, estimator=estimator)
    expected = oracle.OffPolicy(EPISODES, TARGET, 0.9).estimate(estimator, oracle.starts(EPISODES))
    assert (result.value, result.table) == (pytest.approx(expected), None)


def test_the_interval_is_the_same_for_every_estimator():
    results = [mcrl.predict(log_of(*EPISODES), TARGET, estimator=each) for each in ESTIMATORS]
    assert len({(result.low, result.high) for result in results}) == 1
    assert results[0].low < results[0].value < results[0].high
