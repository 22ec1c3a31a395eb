import pytest
from logs.make_samples import FOLDER, JOBS, LOG, learn

import mcrl
from mcrl.logs import read_log
from mcrl.results.archive import read_archive
from mcrl.sources.logged.table_source import TableSource


@pytest.mark.parametrize("name", JOBS)
def test_a_run_of_the_first_release_opens_and_resumes(name):
    saved, resumed = mcrl.load(FOLDER / f"{name}.run"), JOBS[name](resume=FOLDER / f"{name}.run")
    assert (resumed.episodes, resumed.value) == (40, pytest.approx(saved.value))
    assert resumed.low == pytest.approx(JOBS[name]().low)


def test_an_old_digest_is_known_though_a_column_has_gained_a_role(write):
    saved = read_archive(FOLDER / "file.run")["resume"]["settings"]["source"]
    log = read_log(LOG)
    assert log.has("terminated") and log.fingerprint() != saved
    assert log.has_fingerprint(saved) and log.has_fingerprint(log.fingerprint())
    assert not read_log(write(LOG.read_text().replace("first", "last"))).has_fingerprint(saved)


def test_the_split_changes_with_the_parts_and_the_options(monkeypatch):
    def split(**options):
        source = TableSource(read_log(LOG, **options))
        source.parts(set(), None)
        source.close()
        return source.identity()["split"]

    tokens = [split(), split(ids_per_file=True)]
    assert tokens[0] == split()
    monkeypatch.setattr("mcrl.logs.limits.PART_ROWS", 10)
    assert len({*tokens, split()}) == 3


def test_a_policy_of_the_first_release_is_not_judged_on_its_own_log(write):
    learned = mcrl.load(FOLDER / "control.run")
    assert learn(resume=FOLDER / "control.run").episodes == learned.episodes
    with pytest.raises(mcrl.McrlError, match="would look too good on it"):
        mcrl.compare(LOG, learned)
    assert mcrl.compare(write("\n".join(LOG.read_text().splitlines()[:21])), learned).episodes


def test_a_log_that_is_read_again_still_refuses_another_function(tmp_path):
    saved = (FOLDER / "file.run").read_bytes()
    (run := tmp_path / "run").write_bytes(saved)
    with pytest.raises(mcrl.McrlError, match="changed settings"):
        mcrl.compare(LOG, lambda state: "a", resume=run, save=run)
    assert run.read_bytes() == saved
