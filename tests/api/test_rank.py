"""Several policies at once, segments, and the report of either."""

import json

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import mcrl
from mcrl.cli.main import app
from mcrl.logs import limits

ONE = {"one_step": True}
ARMS = mcrl.Model(
    {0: {arm: [(p, 0, 1, True), (1 - p, 0, 0, True)] for arm, p in enumerate([0.3, 0.5, 0.5, 0.1])}}
)


def trial(count=6000, seed=0):
    """Letters raise the chance of spending in the north alone, and calls a little everywhere."""
    rng = np.random.default_rng(seed)
    arms, north = rng.integers(3, size=count), rng.random(count) < 0.5
    spend = 10.0 * (rng.random(count) < 0.2 + 0.3 * (arms == 1) * north + 0.05 * (arms == 2))
    columns = {
        "action": np.array(["none", "letter", "call"])[arms],
        "spend": spend,
        "propensity": 1 / 3,
    }
    frame = pl.DataFrame(columns | {"region": np.where(north, "north", "south")})
    return mcrl.read_log(frame, columns={"reward": "spend"}, **ONE), frame


def test_each_row_is_what_predict_and_compare_give_at_a_shared_level():
    log, _ = trial()
    result = mcrl.rank(log, baseline="always:none")
    assert result.table["name"].to_list() == ["letter", "call", "none"]
    assert (result.best, result.may_be_best) == ("letter", ["letter"])
    assert mcrl.rank(log, baseline="none").table.equals(result.table)
    for row in result.table.to_dicts():
        alone = mcrl.predict(log, "always:" + row["name"], confidence=1 - 0.05 / 3)
        assert (row["value"], row["low"], row["high"]) == pytest.approx(
            (alone.value, alone.low, alone.high)
        )
    gap = mcrl.compare(log, "always:call", "always:none", confidence=1 - 0.05 / 2)
    cells = result.table.select("difference", "difference_low", "difference_high", "verdict")
    assert cells.row(1) == pytest.approx((gap.difference, gap.low, gap.high, "better"))
    assert cells.row(2) == (None, None, None, "baseline")
    assert result.sentence.startswith("letter is the best of 3: it leads call by ")


def test_the_order_in_which_they_are_given_does_not_matter():
    log, names = trial()[0], ["always:none", "always:letter", "always:call"]
    one, other = (mcrl.rank(log, each, "uniform").table for each in (names, names[::-1]))
    assert np.allclose(one.drop("name", "verdict"), other.drop("name", "verdict"))


def test_on_a_simulator_equals_both_may_be_best():
    policies = {name: [arm] for arm, name in enumerate("abcd")}
    result = mcrl.rank(ARMS, policies, baseline="a", episodes=4000, seed=0)
    assert sorted(result.may_be_best) == ["b", "c"] and result.sentence.startswith("2 of the 4")
    table = result.table.sort("name")
    assert (table["low"] < (truth := pl.Series([0.3, 0.5, 0.5, 0.1]))).all() and (
        truth < table["high"]
    ).all()
    assert table["verdict"].to_list() == ["baseline", "better", "better", "worse"]
    gap = mcrl.compare(ARMS, [3], [0], episodes=4000, seed=0, confidence=1 - 0.05 / 3)
    assert (table["difference_low"][3], table["difference_high"][3]) == pytest.approx(
        (gap.low, gap.high)
    )


def test_it_stops_resumes_and_runs_on_workers(tmp_path):
    policies, path = {"a": [0], "b": [1], "d": [3]}, tmp_path / "run"
    decided = mcrl.rank(ARMS, policies, until_decided=True, seed=0)
    assert decided.may_be_best == ["b"] and decided.episodes < 2000
    precise = mcrl.rank(ARMS, policies, precision=0.02, seed=0).table
    assert 0.035 < (precise["high"] - precise["low"]).max() <= 0.04
    saved = mcrl.rank(ARMS, policies, episodes=700, seed=0, save=path)
    assert mcrl.load(path).to_dict() == saved.to_dict()
    resumed = mcrl.rank(ARMS, policies, episodes=3000, resume=path, workers=2)
    assert resumed.table.equals(mcrl.rank(ARMS, policies, episodes=3000, seed=0, workers=1).table)
    with pytest.raises(mcrl.McrlError, match="not the same"):
        mcrl.rank(ARMS, policies | {"b": [2]}, episodes=3000, resume=path)


def test_bad_candidates_are_named():
    for policies, message in [
        (None, "Say which policies"),
        (["uniform"], "from 2 to 100"),
        (["uniform", "uniform"], "Two policies are called 'uniform'"),
        ("uniform", "a dict of policies by name"),
        ({"good": [0], "bad": [9]}, "The policy 'bad' gives 9"),
    ]:
        with pytest.raises(mcrl.McrlError, match=message):
            mcrl.rank(ARMS, policies)


def test_a_segment_is_its_own_log_at_a_shared_level(monkeypatch):
    monkeypatch.setattr(limits, "PART_ROWS", 700)
    log, frame = trial()
    asked = {"policy": "always:letter", "baseline": "always:none"}
    result = mcrl.compare(log, by="Region", **asked)
    assert result.segments.select("segment", "verdict").rows() == [
        ("north", "better"),
        ("south", "undecided"),
    ]
    assert result.difference == pytest.approx(mcrl.compare(log, **asked).difference)
    for row in result.segments.to_dicts():
        own = frame.filter(region=row["segment"]).rename({"spend": "reward"})
        alone = mcrl.compare(own, confidence=0.975, **asked, **ONE)
        assert (row["episodes"], row["low"], row["high"]) == pytest.approx(
            (len(own), alone.low, alone.high)
        )
    ranked = mcrl.rank(log, by="region").segments.filter("may_be_best", segment="north")
    assert ranked["name"].to_list() == ["letter"]


def test_an_episode_is_in_the_segment_of_its_first_row():
    log = pl.DataFrame(
        {"episode": [1, 1, 2, 2, 3], "step": [1, 0, 0, 1, 0], "reward": [1, 2, 4, 8, 16]}
    )
    result = mcrl.predict(log.with_columns(plan=pl.Series(list("abbaa"))), by="plan")
    assert result.segments.select("segment", "episodes", "value").rows() == [
        ("a", 1, 16),
        ("b", 2, 7.5),
    ]


def test_by_is_refused_where_it_cannot_apply():
    log, frame = trial(1200)
    for source, options, message in [
        (log, {"by": "absent"}, "no column 'absent'"),
        (
            frame.with_row_index("id").rename({"spend": "reward"}),
            {"by": "id", **ONE},
            "over 1,000 values",
        ),
        (ARMS, {"by": "region", "policy": "uniform"}, "by does not apply to a simulator"),
    ]:
        with pytest.raises(mcrl.McrlError, match=message):
            mcrl.predict(source, **options)


def test_the_command_ranks_and_writes_a_report_that_a_manager_can_read(tmp_path):
    trial()[1].with_columns(region="<b>" + pl.col("region")).write_csv(
        path := tmp_path / "trial.csv"
    )
    page, run = tmp_path / "page.html", tmp_path / "run"
    words = [
        "rank",
        path,
        "--one-step",
        "--column",
        "reward=spend",
        "--by",
        "region",
        "--save",
        run,
    ]
    words += ["--policy", "always:call", "--policy", "always:letter", "--baseline", "always:none"]
    words += ["--title", "Spring <mailing>", "--report", page, "--json"]
    printed = json.loads(CliRunner().invoke(app, list(map(str, words))).stdout)
    assert [row["name"] for row in printed["table"]] == ["always:letter", "always:call"]
    assert len(printed["segments"]) == 4 and printed == json.loads(
        json.dumps(mcrl.load(run).to_dict())
    )
    text = page.read_text()
    top = text[text.index("<body>") : text.index("Technical details")]
    assert "<h1>Spring &lt;mailing&gt;</h1>" in top and "<b>" not in text
    assert (
        f"+{100 * printed['lift']:.0f}% for always:letter" in top and "in spend per episode" in top
    )
    assert top.count("<img") == 2 and "Estimator" not in top
    assert "--policy always:call --policy always:letter" in text
    CliRunner().invoke(app, ["report", str(run), "--out", str(page), "--title", "Other"])
    assert "<h1>Other</h1>" in page.read_text()


def test_many_arms_with_rare_clicks_share_one_warning_and_may_be_numbers():
    rng = np.random.default_rng(0)
    columns = {"action": rng.integers(40, size=8000), "reward": 1 * (rng.random(8000) < 0.004)}
    log = pl.DataFrame(columns | {"propensity": 1 / 40})
    result = mcrl.rank(log, baseline=0, one_step=True)
    assert result.baseline == "always:0" and "more candidates" in result.warnings[0]
    assert len(result.warnings) == 1 and "overlap" not in repr(result)
    with pytest.raises(mcrl.McrlError, match="may also be a candidate: 'always:0'"):
        mcrl.rank(log, baseline="contrl", one_step=True)
    with pytest.raises(mcrl.McrlError, match="names the log's action"):
        mcrl.rank(log, by="Action", one_step=True)


@pytest.mark.parametrize("order", [1, -1])
def test_the_advice_knows_of_actions_that_either_side_lacks(order):
    rng = np.random.default_rng(0)
    states = rng.integers(2, size=400)
    columns = {"state": states, "action": states * rng.integers(2, size=400)}
    log = pl.DataFrame(columns | {"reward": rng.random(400), "propensity": 1 - states / 2})
    policies = ["always:0", "always:1"][::order]
    for result in (mcrl.rank(log, policies, **ONE), mcrl.compare(log, *policies, **ONE)):
        assert result.advice[0].startswith("Better overlap")
        assert "--max-weight" not in " ".join(result.advice)
