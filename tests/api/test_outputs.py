"""An output never replaces an input, nor joins the log that it came from."""

import pytest
from toys import choices_log

import mcrl


@pytest.mark.parametrize("source", ["logs", "logs/*.csv"])
@pytest.mark.parametrize("output", ["table", "policy_out"])
def test_an_output_that_the_log_would_take_in_is_refused(source, output, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "logs").mkdir()
    choices_log().write_csv("logs/day1.csv")
    with pytest.raises(mcrl.McrlError, match="would be read as part of the log"):
        mcrl.control(source, **{output: "logs/values.csv"})
    first = mcrl.control(source, seed=0, save="logs/kept.run", **{output: "values.csv"})
    assert mcrl.control(source, seed=0).value == first.value
