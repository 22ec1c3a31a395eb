"""Runs that an earlier state of the code saved still load and resume."""

import pytest
from run.make_samples import EPISODES, FOLDER, JOBS, SEED, STEPPED

import mcrl
from mcrl.api.job import open_job
from mcrl.learners.prediction.settings import needs_for
from mcrl.options.verbs import PredictOptions
from mcrl.policies.policy import policies_of


@pytest.mark.parametrize("name", JOBS)
def test_a_sample_loads_whole(name):
    loaded, fresh = mcrl.load(FOLDER / f"{name}.run"), JOBS[name](episodes=EPISODES, seed=SEED)
    assert type(loaded) is type(fresh) and loaded.episodes == EPISODES
    assert loaded.settings == fresh.settings
    assert loaded.table.schema == fresh.table.schema
    yardsticks = "random_value", "beats_random", "still_improving"
    for name in ("weights", "lift", "undoing_cost", *yardsticks):  # which format 1 did not keep
        vars(fresh).pop(name, None)
    for field, value in vars(fresh).items():
        assert (getattr(loaded, field) is None) == (value is None), field
    assert "FrozenLake-v1" in repr(loaded)


@pytest.mark.parametrize("name", JOBS)
def test_a_sample_resumes_to_what_one_run_gives(name):
    resumed = JOBS[name](episodes=2000, resume=FOLDER / f"{name}.run")
    whole = JOBS[name](episodes=2000, seed=SEED)
    assert (resumed.episodes, resumed.steps) == (2000, whole.steps)
    # Another processor or SciPy may round the last digit of an interval otherwise.
    for column in ("value", "low", "high"):
        assert getattr(resumed, column) == pytest.approx(getattr(whole, column), rel=1e-9)
    assert resumed.table["value"].to_list() == pytest.approx(
        whole.table["value"].to_list(), rel=1e-9
    )


def test_a_sample_of_control_goes_on_from_its_table_though_exploring_has_changed():
    saved = mcrl.load(path := FOLDER / "stepped-control.run")
    same = STEPPED["stepped-control"](episodes=saved.episodes, resume=path)
    # Its last few episodes, which did not fill a chunk, are played again.
    assert same.table["visits"].to_list() == pytest.approx(saved.table["visits"].to_list(), abs=8)
    longer = STEPPED["stepped-control"](episodes=400, resume=path)
    both = saved.table.join(longer.table, saved.table.columns[:-3])
    assert longer.episodes == 400 and len(both) == len(saved.table)
    assert (both["visits_right"] >= both["visits"]).all() and longer.steps > saved.steps


@pytest.mark.parametrize("name", [name for name in STEPPED if name != "stepped-control"])
def test_a_stepped_sample_resumes(name):
    resumed = STEPPED[name](episodes=400, resume=FOLDER / f"{name}.run")
    whole = STEPPED[name](episodes=400, seed=SEED)
    assert (resumed.episodes, resumed.steps) == (400, whole.steps)
    assert resumed.table["value"].to_list() == pytest.approx(whole.table["value"].to_list())


def test_a_policy_file_that_lacks_its_bins_reads_as_before():
    options = {"bins": [1, 1, 4, 4], "episodes": 10, "seed": 0, "horizon": 100}
    saved = mcrl.load(FOLDER / "stepped-control.run")
    values = [mcrl.predict("CartPole-v1", p, **options).value for p in (FOLDER / "bins.csv", saved)]
    assert values[0] == values[1] > 30  # which random play does not reach


def test_a_sample_is_not_resumed_with_a_policy_that_its_release_would_have_played_wrongly():
    def act(hand):
        return int(hand[0] < 18)

    act.reset = lambda: None
    options = {"visits": "every", "features": max, "resume": FOLDER / "stepped-prediction.run"}
    with pytest.raises(mcrl.McrlError, match=r"0\.1\.0, which never called a policy's reset"):
        mcrl.predict("Blackjack-v1", act, **options)


def test_chunks_under_a_horizon_are_cut_as_in_saved_runs():
    """Release 0.1.0's last whole chunk of this run ends at 298,912, where a resumed run goes on."""
    options = PredictOptions("FrozenLake8x8-v1", "uniform", horizon=200)
    with open_job("predict", options) as (job, options):
        policy = policies_of(options, "policy")["policy"]
        sampler = job.source.sampler(job.task, policy, None, needs_for(options))
    assert list(sampler.schedule.chunks(300_000))[-1].first == 298_912
