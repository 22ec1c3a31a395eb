import gymnasium
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from models import mdp_oracle
from small_logs import ESTIMATORS, column

import mcrl
from mcrl.tasks.envs import ModelEnv

RUNS, EPISODES = 16, 3000


@settings(max_examples=8)
@given(mdp_oracle.models())
def test_every_estimator_finds_the_start_of_a_random_model(tmp_path, model):
    policy, task = mdp_oracle.random_policy(model, 0), {"gamma": 0.7, "horizon": 3}
    exact, path = mcrl.solve(model, policy, **task).value, tmp_path / "log.parquet"
    mcrl.record(model, "uniform", out=path, episodes=30_000, horizon=3, seed=0)
    largest_return = np.abs(model.reward).max() * (1 + 0.7 + 0.49)
    as_table = {s: dict(zip(model.actions, row, strict=True)) for s, row in enumerate(policy)}
    for estimator in ESTIMATORS:
        options = task | {"estimator": estimator}
        for result in (
            mcrl.predict(model, policy, behavior="uniform", episodes=100_000, seed=1, **options),
            mcrl.predict(path, as_table, **options),
        ):
            standard_error = largest_return / result.ess**0.5
            assert result.value == pytest.approx(exact, abs=4 * standard_error + 1e-9)


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(5)

    def outcomes():
        chances = rng.dirichlet(np.ones(3)) * 0.5
        going_on = [(p, to, rng.normal()) for to, p in enumerate(chances)]
        return [*going_on, (0.5, None, rng.normal(1, 2), True)]

    return mcrl.Model([[outcomes(), outcomes()] for _ in range(3)])


@pytest.fixture(scope="module")
def logs(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("logs") / "log.parquet"
    mcrl.record(model, "uniform", out=path, episodes=RUNS * EPISODES, seed=0)
    return [log for _, log in pl.read_parquet(path).group_by(pl.col("episode") % RUNS)]


@pytest.mark.parametrize("on_log", [False, True])
@pytest.mark.parametrize(("values", "visits"), [("state", "every"), ("action", "first")])
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_every_estimator_finds_the_whole_table(model, logs, estimator, values, visits, on_log):
    policy, task = [[0.8, 0.2], [0.3, 0.7], [0.25, 0.75]], {"gamma": 0.8, "values": values}
    exact = mcrl.solve(model, policy, **task)
    options = task | {"estimator": estimator, "visits": visits, "workers": 1}
    if on_log:
        runs = [mcrl.predict(log, policy, **options) for log in logs]
    else:
        options |= {"behavior": "uniform", "episodes": EPISODES}
        runs = [mcrl.predict(model, policy, seed=seed, **options) for seed in range(RUNS)]
    truth = column(exact)
    errors = np.array(
        [[run.value - exact.value, *(column(run)[k] - truth[k] for k in truth)] for run in runs]
    )
    standard_errors = errors.std(axis=0, ddof=1) / RUNS**0.5
    # With 15 degrees of freedom, t passes 7 four times in a million.
    assert (np.abs(errors.mean(axis=0)) < 7 * standard_errors).all()
    assert standard_errors.max() < 0.04


def test_the_doubly_robust_estimator_has_no_noise_where_its_fit_is_exact():
    arms = mcrl.Model({0: {arm: [(1.0, 0, 10 + arm, True)] for arm in range(2)}})
    options = {"behavior": "uniform", "estimator": "doubly-robust", "episodes": 50, "seed": 0}
    for source in (arms, gymnasium.Wrapper(ModelEnv(arms))):
        assert mcrl.predict(source, [[0.1, 0.9]], **options).value == pytest.approx(10.9)
