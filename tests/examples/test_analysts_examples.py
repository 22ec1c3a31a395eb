"""The verdicts that docs/analyst.md describes, against the exact values."""

import math
import runpy
from itertools import product
from pathlib import Path

import mcrl

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_new_rule_is_better(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = runpy.run_path(str(EXAMPLES / "retention" / "make_log.py"), run_name="__main__")
    log = mcrl.read_log("decisions.csv", columns={"episode": "customer", "reward": "revenue"})

    def outcomes(offer, renews):
        staying = [(renews / 2, usage, script["PRICE"][offer]) for usage in script["RENEWS"]]
        return [*staying, (1 - renews, None, 0, True)]

    rates = script["RENEWS"].items()
    model = mcrl.Model({s: {a: outcomes(a, p) for a, p in row.items()} for s, row in rates})
    old = mcrl.solve(model, script["OLD_RULE"], horizon=3).value
    result = mcrl.compare(log, rule := EXAMPLES / "retention" / "new_rule.csv")
    assert (result.verdict, result.warnings) == ("better", [])
    assert result.low < mcrl.solve(model, rule, horizon=3).value - old < result.high


def test_the_trial_is_decided(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = runpy.run_path(str(EXAMPLES / "email" / "make_trial.py"), run_name="__main__")
    result = mcrl.rank("trial.csv", one_step=True, columns={"reward": "revenue"})
    assert (result.may_be_best, result.warnings) == (["voucher"], [])
    for name, low, high in result.table.select("name", "low", "high").rows():
        assert low < script["BUYS"][name] * math.exp(4.3 + 0.8**2 / 2) < high


def test_the_members_effect_and_rule_are_found(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    calls, offers = (
        runpy.run_path(str(EXAMPLES / "members" / name), run_name="__main__")
        for name in ("make_log.py", "make_trial.py")
    )
    options = {"columns": {"reward": "spend", "covariate": ["age", "visits", "plan"]}}
    options |= {"one_step": True}
    gap = mcrl.compare(
        "calls.csv", "always:call", "always:wait", estimate_propensities=True, **options
    )
    assert 0 < gap.low < calls["EFFECT"] < gap.high
    rule = mcrl.control("offers.csv", seed=0, **options).policy
    for age, visits in product((18, 50, 51, 75), (0, 5, 6, 20)):
        effects = {
            each: offers["effect"](each, age, visits) for each in ("class", "discount", "nothing")
        }
        assert rule({"age": age, "visits": visits}) == max(effects, key=effects.get)
