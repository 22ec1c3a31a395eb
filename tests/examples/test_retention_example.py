"""The verdicts that docs/analyst.md describes, against the exact values."""

import runpy
from pathlib import Path

import mcrl

EXAMPLE = Path(__file__).parents[2] / "examples" / "retention"


def test_the_analysts_verdicts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = runpy.run_path(str(EXAMPLE / "make_log.py"), run_name="__main__")
    log = mcrl.read_log("decisions.csv", columns={"episode": "customer", "reward": "revenue"})

    def outcomes(offer, renews):
        staying = [(renews / 2, usage, script["PRICE"][offer]) for usage in script["RENEWS"]]
        return [*staying, (1 - renews, None, 0, True)]

    rates = script["RENEWS"].items()
    model = mcrl.Model({s: {a: outcomes(a, p) for a, p in row.items()} for s, row in rates})
    old = mcrl.solve(model, script["OLD_RULE"], horizon=3).value
    for rule, options, verdict in [
        ("new_rule.csv", {}, "better"),
        ("small_change.csv", {}, "better"),
    ]:
        result = mcrl.compare(log, EXAMPLE / rule, **options)
        assert (result.verdict, result.warnings) == (verdict, [])
        assert result.low < mcrl.solve(model, EXAMPLE / rule, horizon=3).value - old < result.high
