"""One seed gives one result, wherever the chunks run."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import gymnasium
import pytest
from toys import COMPILED_WALK, choices_log, contents, stepped_lake, use_small_parts

import mcrl
from mcrl.run import pools


@pytest.fixture(scope="module", params=["workers", "threads", "spawn", "dask"])
def place(request):
    if request.param == "workers":
        yield {"workers": 2}
    elif request.param == "dask":
        yield {"scheduler": request.getfixturevalue("cluster").scheduler_address}
    elif request.param == "threads":
        with ThreadPoolExecutor(3) as executor:
            yield {"executor": executor}
    else:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
            yield {"executor": executor}


def lambdas():
    """Made of lambdas alone, which the standard pickle could not send."""
    return mcrl.Simulator(
        lambda rng: 0, lambda s, a, rng: (s + 1, a * rng.random(), rng.random() < 0.3), 2
    )


JOBS = {
    "model": lambda **where: mcrl.predict("Taxi-v4", "uniform", episodes=3000, **where),
    "environment": lambda **where: mcrl.predict(stepped_lake(), "uniform", episodes=30, **where),
    "id and bins": lambda **where: mcrl.predict(
        "CartPole-v1", lambda seen: int(seen[2] > 0), bins=3, episodes=15, **where
    ),
    "precision": lambda **where: mcrl.predict(
        lambdas(), lambda s: 1, precision=1, return_range=(0, 20), **where
    ),
    "off-policy": lambda **where: mcrl.predict(
        lambdas(), lambda s: 1, behavior="uniform", values="action", episodes=30, **where
    ),
    "comparison": lambda **where: mcrl.compare(
        lambdas(), lambda s: 1, "uniform", episodes=30, **where
    ),
    "stepped batches": lambda **where: mcrl.control(
        lambdas(), episodes=70, batch=32, evaluation_episodes=10, **where
    ),
    "compiled batches": lambda **where: mcrl.control(
        "Blackjack-v1", episodes=25_000, batch=10_000, evaluation_episodes=100, **where
    ),
    "runs": lambda **where: mcrl.control(
        lambdas(), episodes=20, runs=3, evaluation_episodes=5, **where
    ),
}


@pytest.mark.parametrize("job", JOBS)
def test_simulated(job, place):
    spread = JOBS[job](seed=5, **place)
    assert spread.workers != "1 thread"
    assert contents(spread) == contents(JOBS[job](seed=5, workers=1))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_log_in_parts_with_episodes_that_straddle_files(suffix, place, tmp_path, monkeypatch):
    use_small_parts(monkeypatch)
    log, rule = choices_log(), {"first": "b", "second": "a"}
    in_time_order = log.with_row_index("step").sort("state", maintain_order=True)
    for number, rows in enumerate(in_time_order.iter_slices(301)):
        getattr(rows, f"write_{suffix}")(tmp_path / f"day{number}.{suffix}")
    files = str(tmp_path / f"day*.{suffix}")
    for function in (mcrl.predict, mcrl.compare):
        spread = function(files, rule, **place)
        assert spread.workers != "1 thread"
        assert contents(spread) == contents(function(files, rule, workers=1))
        assert spread.value == pytest.approx(function(log, rule).value, abs=1e-12)


def test_a_run_saved_in_one_place_resumes_in_another(place, tmp_path):
    source, run = lambdas(), tmp_path / "run"
    mcrl.predict(source, "uniform", episodes=11, seed=5, save=run, workers=1)
    mcrl.predict(source, "uniform", episodes=27, resume=run, save=run, **place)
    resumed = mcrl.predict(source, "uniform", episodes=40, resume=run)
    assert contents(resumed) == contents(mcrl.predict(source, "uniform", episodes=40, seed=5))


@pytest.mark.parametrize("first", [{}, {"workers": 1}])
def test_resumed_control_keeps_its_batches_whatever_the_workers(first, tmp_path):
    source, options = lambdas(), {"evaluation_episodes": 5, "seed": 5}
    mcrl.control(source, episodes=300, save=tmp_path / "run", **options, **first)
    later = {} if first else {"workers": 2}
    resumed = mcrl.control(source, episodes=600, resume=tmp_path / "run", **options, **later)
    assert contents(resumed) == contents(mcrl.control(source, episodes=600, **options, **first))


def test_the_batch_size_is_what_changes_control():
    small, large = (mcrl.control("Blackjack-v1", episodes=999, batch=n, seed=0) for n in (10, 500))
    assert not small.table.equals(large.table)
    assert "batches of 500" in large.notes[-1]


def test_a_compiled_simulator_can_be_sent_to_an_executor():
    with ThreadPoolExecutor(2) as executor:
        sent = mcrl.predict(COMPILED_WALK, "uniform", seed=0, executor=executor)
    assert contents(sent) == contents(mcrl.predict(COMPILED_WALK, "uniform", seed=0))


@pytest.mark.parametrize("copies_agree", [True, False])
def test_a_slow_run_moves_to_processes_only_if_they_agree(copies_agree, monkeypatch):
    monkeypatch.setattr(pools, "_SECONDS_BEFORE_PROCESSES", 0)
    monkeypatch.setattr(pools, "cores", lambda: 2)
    passed = pools.Trial.passed

    def wait_and_see(trial):
        return trial._future is not None and (trial._future.exception(), passed(trial))[1]

    monkeypatch.setattr(pools.Trial, "passed", wait_and_see)
    home = os.getpid()

    def make():
        def reward(given):
            return given + (not copies_agree and os.getpid() != home)

        return gymnasium.wrappers.TransformReward(gymnasium.make("FrozenLake-v1"), reward)

    result = mcrl.predict(make, "uniform", episodes=30, seed=0)
    assert result.workers == ("2 processes" if copies_agree else "1 thread")
    assert contents(result) == contents(
        mcrl.predict(make, "uniform", episodes=30, seed=0, workers=1)
    )
