import pytest
from toys import choices_log
from typer.testing import CliRunner

from mcrl.cli.main import app


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "unused")  # so that sys.path is put back
    choices_log().write_csv("log.csv")
    (tmp_path / "rule.csv").write_text("state,action\nfirst,b\nsecond,a\n")
    return tmp_path


@pytest.fixture
def command():
    def run(words, status=0):
        done = CliRunner().invoke(app, words.split(), prog_name="mcrl", catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done

    return run
