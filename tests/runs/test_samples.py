"""Runs that an earlier state of the code saved still load and resume."""

import pytest
from runs.make_samples import EPISODES, FOLDER, JOBS, SEED

import mcrl


@pytest.mark.parametrize("name", JOBS)
def test_a_sample_loads_whole(name):
    loaded, fresh = mcrl.load(FOLDER / f"{name}.run"), JOBS[name](episodes=EPISODES, seed=SEED)
    assert type(loaded) is type(fresh) and loaded.episodes == EPISODES
    assert loaded.settings == fresh.settings
    assert loaded.table.schema == fresh.table.schema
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
