"""A resumed run equals an uninterrupted one, bit for bit."""

import signal

import gymnasium
import polars as pl
import pytest
from small_logs import ESTIMATORS
from toys import COMPILED_WALK, choices_log, contents, stepped_lake, use_small_parts, walk

import mcrl
from mcrl.core.progress import Progress

SOURCES = {
    "model": ("FrozenLake-v1", (1, 777, 6001, 9000)),
    "stepped": (walk(start_anywhere=True), (1, 13, 47, 90)),
}


def lean(state):
    return {0: 0.2, 1: 0.8}


@pytest.fixture
def check_in_stages(tmp_path):
    def check(function, source, stops, *policies, **options):
        run = tmp_path / "run"
        function(source, *policies, episodes=stops[0], seed=3, save=run, overwrite=True, **options)
        for episodes in [*stops[1:], stops[-1]]:
            resumed = function(
                source, *policies, episodes=episodes, save=run, resume=run, **options
            )
        whole = function(source, *policies, episodes=stops[-1], seed=3, **options)
        assert contents(resumed) == contents(whole) == contents(mcrl.load(run))

    return check


@pytest.fixture
def ctrl_c(monkeypatch):
    """Presses Ctrl-C once, after so many chunks, and gives the result so far."""

    def press(chunks, function, *arguments, **options):
        left = iter(range(chunks - 1, -1, -1))

        def update(*given):
            if next(left) == 0:
                signal.raise_signal(signal.SIGINT)

        with monkeypatch.context() as patch, pytest.raises(mcrl.Interrupted) as stop:
            patch.setattr(Progress, "update", update)
            function(*arguments, **options)
        assert stop.value.result.interrupted
        return stop.value.result

    return press


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"values": "action", "visits": "every", "gamma": 0.9},
        {"step_size": 0.1, "initial": 2},
        {"horizon": 5, "start": 1},
        *({"behavior": "uniform", "gamma": 0.9, "estimator": name} for name in ESTIMATORS),
    ],
    ids=str,
)
@pytest.mark.parametrize("source", SOURCES)
def test_prediction(source, options, check_in_stages):
    check_in_stages(mcrl.predict, *SOURCES[source], lean, **options)


@pytest.mark.parametrize("source", SOURCES)
def test_comparison(source, check_in_stages):
    check_in_stages(mcrl.compare, *SOURCES[source], lean, "uniform")


@pytest.mark.parametrize(
    "options",
    [
        {"method": "exploring-starts"},
        {"method": "exploring-starts", "horizon": 4, "step_size": 0.1},
        {"method": "epsilon-soft", "epsilon_decay": 7},
        {"method": "off-policy"},
        {"behavior": "uniform", "step_size": "average"},
        {"runs": 2},
        {"batch": 20},
    ],
    ids=str,
)
@pytest.mark.parametrize("source", SOURCES)
def test_control(source, options, check_in_stages):
    source, stops = SOURCES[source]
    stops = [stop // 10 + 1 for stop in stops] if stops[-1] > 1000 else stops
    check_in_stages(mcrl.control, source, stops, gamma=0.9, evaluation_episodes=10, **options)


def test_a_compiled_simulator(check_in_stages):
    check_in_stages(mcrl.predict, COMPILED_WALK, (300, 1001), lean)
    check_in_stages(mcrl.control, COMPILED_WALK, (300, 1001), evaluation_episodes=10)


def test_labels_of_every_kind(check_in_stages):
    labels = [None, "a", -1, 2.5, b"x", frozenset({1, 2}), (1, ("b", 0.1)), 2**70]
    options = {"features": lambda state: labels[state % 8], "horizon": 9}
    check_in_stages(mcrl.predict, stepped_lake, (50, 90), "uniform", **options)
    check_in_stages(mcrl.control, stepped_lake, (50, 90), evaluation_episodes=10, **options)


@pytest.mark.parametrize("first", [1, 60])
def test_a_horizon_that_is_found_before_or_after_the_stop(first, check_in_stages):
    class Impatient(gymnasium.Env):
        observation_space = action_space = gymnasium.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.steps = 0
            return 0, {}

        def step(self, action):
            self.steps += 1
            return action, action, self.np_random.random() < 0.7, self.steps == 2, {}

    assert mcrl.predict(Impatient, "uniform", episodes=200, seed=3).horizon == 2
    check_in_stages(mcrl.predict, Impatient, (first, 200), "uniform")


@pytest.mark.parametrize("first", [{"episodes": 1234}, {"precision": 0.02}, {"precision": 0.01}])
def test_stopping_on_precision(first, tmp_path):
    job = mcrl.predict, "Blackjack-v1", "uniform"
    job[0](*job[1:], seed=3, save=tmp_path / "run", **first)
    resumed = job[0](*job[1:], precision=0.01, resume=tmp_path / "run")
    assert contents(resumed) == contents(job[0](*job[1:], precision=0.01, seed=3))


def test_stopping_on_a_verdict(tmp_path):
    job = "Blackjack-v1", lambda seen: int(seen[0] < 17), lambda seen: int(seen[0] < 18)
    decided = mcrl.compare(*job, until_decided=True, seed=3, save=tmp_path / "decided")
    mcrl.compare(*job, episodes=100, seed=3, save=tmp_path / "early")
    for name in ("decided", "early"):
        resumed = mcrl.compare(*job, until_decided=True, resume=tmp_path / name)
        assert contents(resumed) == contents(decided)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    "job", [(mcrl.predict, lean), (mcrl.compare, lean, "uniform"), (mcrl.control,)]
)
def test_after_ctrl_c_a_run_goes_on_to_its_own_goal(job, source, ctrl_c, tmp_path):
    (function, *policies), (source, stops), run = job, SOURCES[source], tmp_path / "run"
    options = {"gamma": 0.9} | ({} if policies else {"evaluation_episodes": 10})
    goal = {"episodes": stops[-1], "seed": 3}
    so_far = ctrl_c(3, function, source, *policies, save=run, **goal, **options)
    assert 0 < so_far.episodes < stops[-1] and contents(mcrl.load(run)) == contents(so_far)
    resumed = function(source, *policies, resume=run, **options)
    assert contents(resumed) == contents(function(source, *policies, **goal, **options))


def test_ctrl_c_in_evaluation_keeps_both_the_policy_and_its_value_so_far(ctrl_c, tmp_path):
    options = {"episodes": 100, "seed": 3, "save": tmp_path / "run", "overwrite": True}
    so_far = ctrl_c(3, mcrl.control, "Blackjack-v1", evaluation_episodes=10**12, **options)
    assert so_far.episodes == 100 and so_far.low < so_far.value < so_far.high
    resumed = mcrl.control("Blackjack-v1", resume=tmp_path / "run")
    assert contents(resumed) == contents(mcrl.control("Blackjack-v1", **options))


def test_ctrl_c_never_leaves_a_chunk_half_merged(tmp_path, monkeypatch):
    merge, job = mcrl.Predictor.merge, ("FrozenLake-v1", "uniform")

    def interrupted_merge(total, other):
        signal.raise_signal(signal.SIGINT)
        merge(total, other)

    with monkeypatch.context() as patch, pytest.raises(mcrl.Interrupted):
        patch.setattr(mcrl.Predictor, "merge", interrupted_merge)
        mcrl.predict(*job, seed=3, save=tmp_path / "run")
    assert contents(mcrl.predict(*job, resume=tmp_path / "run")) == contents(
        mcrl.predict(*job, seed=3)
    )


RULE = {"first": "b", "second": {"a": 0.9, "b": 0.1}}


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (mcrl.predict, {}),
        *((mcrl.predict, {"policy": RULE, "estimator": name}) for name in ESTIMATORS),
        (mcrl.compare, {"policy": RULE}),
        (mcrl.compare, {"policy": RULE, "baseline": "uniform"}),
        (mcrl.control, {"seed": 3}),
    ],
)
@pytest.mark.parametrize("cut", [False, True])
def test_logs(function, options, cut, ctrl_c, tmp_path, monkeypatch):
    use_small_parts(monkeypatch)
    log, run = tmp_path / "log.parquet", tmp_path / "run"
    rows = choices_log().with_columns(truncated=pl.col("state").eq("second") & cut)
    rows.write_parquet(log, row_group_size=50)
    assert 0 < ctrl_c(3, function, log, save=run, **options).episodes < 400
    resumed = function(log, resume=run, save=run, **options)
    assert contents(resumed) == contents(function(log, **options)) == contents(mcrl.load(run))


def test_the_settings_repeat_a_run_that_was_resumed_with_a_looser_precision(tmp_path):
    mcrl.predict("FrozenLake-v1", "uniform", episodes=3072, seed=0, save=tmp_path / "run")
    resumed = mcrl.predict("FrozenLake-v1", "uniform", precision=0.5, resume=tmp_path / "run")
    assert (resumed.episodes, resumed.value) == (3072, mcrl.predict(**resumed.settings).value)
