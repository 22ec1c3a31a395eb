import io
import subprocess
import sys
from dataclasses import replace

import polars as pl
import pytest
from rich.cells import cell_len
from rich.console import Console

import mcrl
from mcrl.core.figures import figure
from mcrl.options.keywords import as_keywords
from mcrl.report import terminal


def printed(result, encoding="utf-8", width=80, is_terminal=True):
    file = io.TextIOWrapper(io.BytesIO(), encoding, newline="\n")
    console = Console(file=file, width=width, force_terminal=is_terminal, color_system=None)
    terminal.show(result, console)
    return file.buffer.getvalue().decode(encoding)


def fact(result, heading):
    (line,) = (line for line in repr(result).splitlines() if line.startswith(heading + " "))
    return line.removeprefix(heading).strip()


def test_the_answer_comes_first_with_its_interval(run):
    result = run("lake")
    value, low, high = (
        figure(each, result.low, result.high) for each in (result.value, result.low, result.high)
    )
    assert repr(result).splitlines()[0] == (
        f"The policy is worth {value} per episode (95% interval {low} to {high})."
    )
    assert fact(result, "Exact") == "0.0123561, inside the interval"
    assert fact(result, "Episodes") == f"5,000 ({result.steps:,} steps)"
    assert fact(result, "Model").startswith("Returns lie from 0 to ")
    assert "horizon=100" in fact(result, "Note")
    assert "the first 8 of 11 rows" in repr(result)


def test_a_miss_is_admitted(run):
    assert fact(replace(run("lake"), exact=0.5), "Exact") == "0.5, outside the interval"
    assert "outside its own interval" in fact(replace(run("lake"), value=0.5), "Estimate")


def test_it_says_which_way_it_ran(run):
    threaded = replace(run("lake"), workers="2 threads", seconds=1.5)
    assert fact(threaded, "Ran") == "compiled, on 2 threads, in 1.50 s, seed 0"
    assert fact(run("stepped"), "Ran").startswith("stepped in Python, in ")
    assert "Assumed    Returns lie from" in repr(run("stepped"))


def test_a_comparison_gives_its_verdict_diagnostics_and_advice(run):
    result = run("logged")
    assert repr(result).splitlines()[0] == result.sentence
    result = replace(result, warnings=["Pass --horizon 5."])
    text = repr(result)
    assert result.advice
    assert all(as_keywords(message) in text for message in result.advice + result.warnings)
    assert fact(result, "Estimator") == "weighted"
    assert f"(ESS) {result.ess:.0f}," in fact(result, "Weights")
    assert fact(result, "Weights").endswith(f"largest {result.largest_weight:.0f}")


def test_control_shows_the_optimum_the_runs_and_what_was_not_learned(run):
    assert fact(run("lake control"), "Optimum").startswith("0.542026")
    assert fact(run("lake control"), "Runs").startswith("3, worth ")
    barely = run("blackjack barely learned")
    assert fact(barely, "Optimum") == f"-0.0431131, a gap of {barely.gap:.3g}"
    assert fact(barely, "Unlearned") == f"{barely.unlearned_states} states learned nothing"
    assert "? nothing learned" in repr(barely)
    assert fact(run("log control"), "Held out") == run("log control").comparison.sentence


def test_a_policy_that_never_ends_has_no_value(run):
    endless = replace(run("lake control"), value=None, low=None, high=None, ends=False)
    assert repr(endless).startswith("The learned policy has no value, because its episodes can")


def test_the_strategy_chart_is_best_play(run):
    lines = printed(run("blackjack")).splitlines()
    first = next(n for n, line in enumerate(lines) if line.startswith("Dealer")) + 1
    rows = {line.split()[0]: "".join(line.split()[1:]) for line in lines[first : first + 6]}
    assert rows == {
        "19-21": "SSSSSSSSSS" + "SSSSSSSSSS",
        "18": "SSSSSSSSSS" + "HSSSSSSSHH",
        "17": "SSSSSSSSSS" + "HHHHHHHHHH",
        "13-16": "HSSSSSHHHH" + "HHHHHHHHHH",
        "12": "HHHSSSHHHH" + "HHHHHHHHHH",
        "4-11": "HHHHHHHHHH",
    }


@pytest.mark.parametrize(("encoding", "arrows"), [("utf-8", "→↓↑"), ("ascii", ">v^")])
def test_arrows_suit_the_terminal(run, encoding, arrows):
    right, down, up = arrows
    assert f"{f'{right} ' * 11}{down}\n{up} {'H ' * 10}G\n" in printed(run("cliff"), encoding)


def test_no_value_is_a_dash(run):
    table = pl.DataFrame({"state": ["a", "b"], "value": [None, 0.0], "visits": [0, 3]})
    rows = repr(replace(run("lake"), table=table)).splitlines()[-2:]
    assert [row.split() for row in rows] == [["a", "-", "0"], ["b", "0.000", "3"]]


def test_a_small_exact_value_does_not_pass_for_zero(run):
    table = pl.DataFrame({"state": [0, 1], "value": [1.0, 3e-8]})
    assert repr(replace(run("taxi"), table=table)).split()[-3:] == ["1.0000", "1", "3.0e-08"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("name", ["awkward", "awkward control", "logged", "lake horizon"])
def test_it_fits_80_columns(run, name, encoding):
    assert max(map(cell_len, printed(run(name), encoding).splitlines())) <= 80


def test_a_state_of_many_parts_gives_way_to_the_numbers(run):
    parts = {f"state_{n}": [n] for n in range(30)}
    table = pl.DataFrame(parts | {"value": [1.5], "visits": [12345]})
    last = printed(replace(run("stepped"), table=table)).splitlines()[-1]
    assert len(last) <= 80 and last.startswith("0, 1, 2") and last.endswith("1.5000  12,345")


def test_a_pipe_gets_whole_sentences(run):
    result = run("logged")
    text = printed(result, is_terminal=False)
    assert all(sentence in text for sentence in [result.sentence, *result.warnings])
    assert result.sentence not in printed(result)


def test_labels_stay_text(run):
    result = replace(run("awkward"), warnings=["[bold]:smile:\x1b[2J\r\u202e"])
    text = printed(result)
    labels = ["<b>", "$x{$", "[/red]", r"\x1b[31mred", r"two\nlines", "状态", "longlong"]
    assert all(label in text for label in [*labels, r"[bold]:smile:\x1b[2J\r\u202e"])
    assert "\x1b" not in text
    assert r"\u72b6\u6001" in printed(result, "ascii")


def test_safe_text_keeps_lines_and_nothing_else():
    text = terminal.safe_text("[/red] \x1b[31m\n  line two")
    assert text.plain == "[/red] \\x1b[31m\n  line two" and not text.spans


def test_a_recording_says_what_it_wrote(tmp_path):
    result = mcrl.record("FrozenLake-v1", "uniform", out=tmp_path / "a.csv", episodes=1, seed=0)
    assert repr(result).startswith(f"Wrote 1 episode ({result.steps} rows) to {tmp_path}")


def test_a_run_and_its_summary_load_neither_matplotlib_nor_jinja():
    script = """
import sys
import mcrl
from mcrl.report.plot import check_plot_path
result = mcrl.predict("FrozenLake-v1", "uniform", episodes=10)
repr(result), check_plot_path("a.png")
print("matplotlib" in sys.modules, "jinja2" in sys.modules)
result._repr_html_()
print("matplotlib" in sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert loaded.split() == ["False"] * 3
