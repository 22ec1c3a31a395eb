"""Values and differences with covariates, against known effects and plain arithmetic."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression

import mcrl
from mcrl.covariates.fitting import Fitter
from mcrl.logs import limits
from mcrl.sources.logged import case_source

ARMS = "always:call", "always:wait"
QUICK = {"outcome_model": LinearRegression(), "confidence": 0.999}
KNOWN = {"one_step": True, "columns": {"covariate": ["age", "region"]}}
ESTIMATED = (
    KNOWN | QUICK | {"estimate_propensities": True, "propensity_model": LogisticRegression()}
)


def observed(n=1500, seed=0, slope=1.0):
    """A call adds 1. With a slope, the old are called more, and they earn more."""
    rng = np.random.default_rng(seed)
    age, region = rng.integers(20, 80, n), rng.choice(["north", "south", "east"], n)
    chance = 1 / (1 + np.exp(-slope * (age - 50) / 20))
    called = rng.random(n) < chance
    reward = (age / 5 + (region == "east") + called + rng.normal(size=n)).round(3)
    action, propensity = np.where(called, "call", "wait"), np.where(called, chance, 1 - chance)
    names = ["age", "region", "action", "reward", "propensity"]
    return pl.DataFrame([age, region, action, reward, propensity], names)


def width(result):
    return result.high - result.low


def test_covariates_narrow_a_trial_for_every_verb():
    log = observed(slope=0)
    for verb, policies in ((mcrl.compare, ARMS), (mcrl.predict, ARMS[:1]), (mcrl.rank, ())):
        plain, fitted = verb(log, *policies, one_step=True), verb(log, *policies, **KNOWN)
        assert width(fitted) < 0.85 * width(plain) and fitted.estimator == "doubly-robust"
    gap = mcrl.compare(log, *ARMS, estimator="doubly-robust", **KNOWN)
    assert width(gap) == pytest.approx(2 * 1.96 * (4 / 1500) ** 0.5, rel=0.15)
    assert abs(gap.difference - 1) < width(gap) and gap.undoing_odds is None


def test_a_poor_model_gives_the_plain_answer():
    log, poor = observed(slope=0), DummyRegressor(strategy="constant", constant=0)
    plain = mcrl.compare(log, *ARMS, one_step=True)
    fitted = mcrl.compare(log, *ARMS, outcome_model=poor, **KNOWN)
    assert (fitted.low, fitted.high, fitted.estimator) == (plain.low, plain.high, "weighted")


def test_a_declared_range_still_allows_for_a_jackpot():
    result = mcrl.predict(observed(slope=0), ARMS[0], return_range=(0, 1e5), **KNOWN, **QUICK)
    assert result.high > 100


def test_a_covariate_that_was_measured_afterwards_is_not_used():
    log = observed(6000, slope=0).with_columns(late=pl.col("reward") + pl.int_range(6000) % 3)
    result = mcrl.compare(log, *ARMS, one_step=True, columns={"covariate": "late"})
    assert result.estimator == "weighted" and result.low < 1 < result.high
    assert "measured after the decision" in result.warnings[0]


def test_estimated_propensities_undo_the_confounding(tmp_path):
    log = observed().drop("propensity")
    with pytest.raises(mcrl.McrlError, match="estimate_propensities"):
        mcrl.compare(log, *ARMS, **KNOWN)
    outputs = {"save": tmp_path / "run", "report": tmp_path / "page.html"}
    result = mcrl.compare(log, *ARMS, estimate_propensities=True, **KNOWN, **outputs)
    naive = np.subtract(*(log.filter(action=a)["reward"].mean() for a in ("call", "wait")))
    assert naive > 3 and abs(result.difference - 1) < width(result) < 0.4
    assert "no hidden cause" in result.sentence and f"{result.undoing_odds:.3g}" in result.sentence
    age = result.balance.row(0, named=True)
    assert age["covariate"] == "age" and age["before"] > 0.6 and age["after"] < 0.1
    assert result.overlap["took"].sum() == 1500
    page = outputs["report"].read_text()
    assert 'alt="Overlap' in page and 'alt="Balance' in page
    assert mcrl.load(outputs["save"]).balance.equals(result.balance)
    again = mcrl.compare(log, *ARMS, estimate_propensities=True, resume=outputs["save"], **KNOWN)
    assert (again.low, again.high) == (result.low, result.high)


def test_the_estimate_is_the_textbook_formula_on_other_folds(monkeypatch):
    folds, log = np.arange(300) % 5, observed(300)
    monkeypatch.setattr(case_source.Cases, "folds", lambda self, count: folds)
    called, rewards, scores = (log["action"] == "call").to_numpy(), log["reward"].to_numpy(), []
    for row in range(300):
        others = folds != folds[row]
        m, e = rewards[others & called].mean(), called[others].mean()
        scores.append(m + called[row] * (rewards[row] - m) / e)
    models = {"outcome_model": DummyRegressor(), "propensity_model": DummyClassifier()}
    assert mcrl.predict(log, ARMS[0], **ESTIMATED | models).value == pytest.approx(np.mean(scores))


def test_the_undoing_odds_are_about_those_of_a_cause_that_makes_the_whole_effect():
    """Calls do nothing. A hidden coin triples or thirds their odds, and sets the reward."""
    rng = np.random.default_rng(0)
    coin = rng.random(20_000) < 0.5
    action = np.where(rng.random(20_000) < np.where(coin, 0.75, 0.25), "call", "wait")
    log = observed(20_000).with_columns(action=action, reward=coin + rng.normal(0, 0.01, 20_000))
    result = mcrl.compare(log, *ARMS, **ESTIMATED | {"confidence": 0.95})
    assert result.verdict == "better" and 2.6 < result.undoing_odds < 3.1


@pytest.mark.parametrize("gamma", [1, 0.5])
def test_several_steps(gamma):
    """Acting raises the next x by 1. Each step pays x, and a high x makes acting likelier."""
    rng, rows = np.random.default_rng(0), []
    x = rng.normal(size=3000)
    for step in range(3):
        action = 1 * (rng.random(3000) < 1 / (1 + np.exp(-x / 2)))
        columns = {"episode": range(3000), "step": step, "x": x, "action": action}
        rows.append(pl.DataFrame(columns | {"reward": x + rng.normal(size=3000)}))
        x = action + rng.normal(size=3000)
    options = ESTIMATED | {"one_step": False, "columns": {"covariate": "x"}, "gamma": gamma}
    result = mcrl.compare(pl.concat(rows), "always:1", "always:0", **options)
    assert result.low < gamma + gamma**2 < result.high and width(result) < 1.3
    short = mcrl.compare(pl.concat(rows), "always:1", "always:0", horizon=2, **options)
    assert short.low < gamma < short.high and short.steps == 6000 and result.undoing_odds > 1


def test_poor_overlap_is_refused_with_the_cases_described():
    log = observed(3000).filter((pl.col("age") <= 60) | (pl.col("action") == "call"))
    with pytest.raises(mcrl.McrlError, match=r"Poor overlap: .* of 'wait', where age > 6[01]\."):
        mcrl.compare(log, *ARMS, estimate_propensities=True, **KNOWN)
    assert mcrl.predict(log, ARMS[0], **ESTIMATED).low is not None
    with pytest.raises(mcrl.McrlError, match="an action that the log never shows"):
        mcrl.predict(log, "always:write", **ESTIMATED)


def test_functions_see_the_covariates_by_name_and_agree_with_columns_and_tables():
    log = observed().with_columns(state=pl.col("age") // 50)
    log = log.with_columns(old=1.0 * ((pl.col("age") >= 50) == (pl.col("action") == "call")))
    forms = [
        lambda case: "call" if case["age"] >= 50 else "wait",
        lambda case: {"call": case["state"], "wait": 1 - case["state"]},
        mcrl.Policy(lambda cases: np.where(cases["age"] >= 50, "call", "wait"), batched=True),
        {0: "wait", 1: "call"},
        "column:old",
    ]
    first, *others = (mcrl.compare(log, form, **ESTIMATED) for form in forms)
    assert [each.low for each in others] == pytest.approx([first.low] * 4)
    column = mcrl.compare(log, "column:old", **KNOWN, **QUICK)
    assert abs(column.difference - first.difference) < width(first) / 2
    for wrong, message in [
        (lambda state: "call" if state == 1 else "wait", "gets a dict of them"),
        (lambda case: "write", "row 1: the policy takes the action 'write'"),
        (lambda case: np.random.choice(["call", "wait"]), "another answer"),
    ]:
        with pytest.raises(mcrl.McrlError, match=message):
            mcrl.predict(log, wrong, **ESTIMATED)


def test_a_behaviour_that_is_a_function_stands_in_for_the_propensities():
    def behavior(case):
        return {"call": (p := 1 / (1 + np.exp((50 - case["age"]) / 20))), "wait": 1 - p}

    log, options = observed(), KNOWN | QUICK
    given = mcrl.compare(log.drop("propensity"), *ARMS, behavior=behavior, **options)
    assert given.low == pytest.approx(mcrl.compare(log, *ARMS, **options).low)


def test_segments_and_clusters_and_parts(monkeypatch):
    log = observed().with_columns(
        pl.col("reward") + 2 * (pl.col("action") + pl.col("region") == "calleast")
    )
    whole = mcrl.compare(log, *ARMS, by="region", **ESTIMATED)
    for name, low, high in whole.segments.select("segment", "low", "high").rows():
        assert low < 1 + 2 * (name == "east") < high < low + 2

    copies = pl.concat([log.with_row_index("cluster")] * 9)
    seen = []
    monkeypatch.setattr(limits, "PART_ROWS", 4000)
    monkeypatch.setattr(Fitter, "_cross_fit", spying(Fitter._cross_fit, seen))
    repeated = mcrl.compare(copies, *ARMS, by="region", **ESTIMATED)
    assert width(repeated) == pytest.approx(width(whole), rel=0.2)
    assert (seen[0].reshape(9, -1) == seen[0][:1500]).all()


def test_a_decimal_state_and_the_segment_are_known_beforehand_too(tmp_path):
    log = observed().with_columns(
        state=pl.col("age") + pl.int_range(1500) / 7000, old=pl.col("age") // 10
    )
    log.write_csv(path := tmp_path / "log.csv")
    options = ESTIMATED | {"columns": {"covariate": "region"}}
    assert abs(mcrl.compare(path, *ARMS, **options).difference - 1) < 0.2
    assert abs(mcrl.compare(log.drop("state"), *ARMS, by="old", **options).difference - 1) < 0.3


def test_a_segment_without_overlap_gets_no_answer():
    log = observed(4000).with_columns(vip=pl.int_range(4000) % 15 == 0)
    log = log.filter(~pl.col("vip") | (pl.col("action") == "wait"))
    result = mcrl.compare(log, *ARMS, by="vip", estimate_propensities=True, **KNOWN)
    assert result.segments["verdict"].to_list() == ["better", "undecided"]
    assert result.segments["low"][1] is None and "vip is 1" in result.warnings[0]


def spying(method, seen):
    def spy(self, model, matrix, folds, *rest):
        seen.append(folds)
        return method(self, model, matrix, folds, *rest)

    return spy


def test_blanks_and_many_categories_and_every_format_agree(tmp_path):
    row = pl.int_range(pl.len())
    log = observed(600).with_columns(
        pl.when(row % 9 > 0).then(pl.col("age") + 0.5).alias("age"),
        pl.when(row % 7 > 0).then("region"),
        town=pl.format("t{}", row % 41),
        member=row % 2 == 0,
    )
    options = ESTIMATED | {"columns": {"covariate": ["Age", "region", "town", "member"]}}
    expected = mcrl.compare(log, *ARMS, **options)
    assert expected.low < 1 < expected.high
    log.write_parquet(tmp_path / "a.parquet")
    log.write_ndjson(tmp_path / "b.jsonl")
    log.write_excel(tmp_path / "c.xlsx")
    shouted = pl.when(row > 300).then(pl.col("region").str.to_uppercase()).otherwise("region")
    log.with_columns(region=shouted).write_csv(
        tmp_path / "d.csv", separator=";", decimal_comma=True
    )
    log.with_columns(pl.col("region").fill_null("")).write_csv(tmp_path / "e.csv", null_value="NA")
    for source in (log.to_pandas(), *tmp_path.iterdir()):
        assert mcrl.compare(source, *ARMS, **options).low == pytest.approx(expected.low), source


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pl.int_range(pl.len()) + 1000, "looks like an id"),
        (pl.format("c{}", pl.int_range(pl.len())), "looks like an id"),
        (pl.when(pl.col("age") > 20).then(pl.col("reward").round(1)), "is the reward itself"),
        (100 * pl.col("reward"), "is the reward itself"),
        (pl.concat_list("age", "age"), "holds lists or objects"),
        (
            pl.col("age").cast(pl.String).replace("79", "old"),
            r"row \d+, column 'x': 'old' is not a",
        ),
        (pl.col("age") / 0, "not a finite number"),
    ],
)
def test_what_cannot_be_a_covariate_is_refused(column, message):
    log = observed(400).with_columns(x=column)
    with pytest.raises(mcrl.McrlError, match=message):
        mcrl.predict(log, ARMS[0], one_step=True, columns={"covariate": "x"})


def test_bad_options_and_sizes_are_refused(monkeypatch):
    log = observed(400)
    for source, options, message in [
        (log, KNOWN | {"columns": {"covariate": "reward"}}, "is the log's reward"),
        (log, {"one_step": True, "estimate_propensities": True}, "what each case"),
        (log, KNOWN | {"outcome_model": LogisticRegression()}, "must be a scikit-learn regressor"),
        (log, ESTIMATED | {"propensity_model": "forest"}, "must be a scikit-learn classifier"),
        (log, ESTIMATED | {"behavior": "uniform"}, "does not apply with estimate_propensities"),
        (log, KNOWN | {"markov": True}, "does not apply where models are fitted"),
        (log.head(30), KNOWN, "takes 50 episodes"),
        ("FrozenLake-v1", {"estimate_propensities": True}, "does not apply without a log"),
    ]:
        with pytest.raises(mcrl.McrlError, match=message):
            mcrl.predict(source, ARMS[0], **options)
    monkeypatch.setattr(case_source, "MOST_ROWS", 399)
    with pytest.raises(mcrl.McrlError, match=r"400 rows, .* the limit is 399"):
        mcrl.predict(log, ARMS[0], **KNOWN)


def test_only_covariates_need_scikit_learn():
    code = f"""
import sys; sys.modules["sklearn"] = None
import mcrl, polars as pl
log = pl.DataFrame({observed(60).to_dict(as_series=False)})
print(mcrl.compare(log, "always:call", one_step=True).verdict)
mcrl.compare(log, "always:call", **{KNOWN})
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.strip() in ("better", "undecided") and "mcrl[covariates]" in done.stderr


def test_each_part_of_the_state_that_is_like_an_id_is_named():
    ids = {name: pl.format(name + "{}", pl.int_range(pl.len())) for name in ("user", "visit")}
    columns = {"covariate": ["age"], "state": list(ids)}
    log = observed(400).with_columns(**ids)
    warnings = " ".join(mcrl.compare(log, *ARMS, **ESTIMATED | {"columns": columns}).warnings)
    assert "leave out 'user'" in warnings and "leave out 'visit'" in warnings
