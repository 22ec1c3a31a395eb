import polars as pl
import pytest
from toys import choices_log

import mcrl


def test_it_learns_on_some_episodes_and_is_judged_on_the_others():
    result = mcrl.control(choices_log(2000), holdout=0.25, seed=0)
    assert (result.policy("first"), result.policy("second")) == ("b", "a")
    assert result.episodes + result.evaluation_episodes == 2000
    assert result.evaluation_episodes == pytest.approx(500, abs=4 * (2000 * 3 / 16) ** 0.5)
    assert result.verdict == result.comparison.verdict == "better"
    assert result.low < 1.6 < result.high
    assert result.comparison.low < 0.6 < result.comparison.high


def test_fitting_noise_is_not_taken_for_an_improvement():
    noise = choices_log(3000).with_columns(
        state=pl.col("episode") % 700, reward=pl.col("reward").shuffle(seed=0)
    )
    assert mcrl.control(noise, confidence=0.999, seed=0).verdict == "undecided"


def test_where_nothing_was_learned_it_acts_as_the_log_does(tmp_path):
    # The step after "rare" is never greedy, so learning always leaves the episode before it.
    rare = pl.DataFrame(
        {
            "episode": [1000 + row // 2 for row in range(8)],
            "state": ["rare", "second"] * 4,
            "action": ["a", "b"] * 3 + ["b", "b"],
            "reward": -1.0,
            "propensity": 0.5,
        }
    )
    log = pl.concat([choices_log(), rare])
    result = mcrl.control(log, seed=0)
    assert result.unlearned["state"].to_list() == ["rare"]
    assert result.policy.probabilities("rare") == {"a": 0.75, "b": 0.25}
    result.policy.save(tmp_path / "rule.csv")
    assert mcrl.predict(log, tmp_path / "rule.csv").value == mcrl.predict(log, result).value


def test_a_behaviour_stands_in_for_propensities():
    with_column = mcrl.control(choices_log(), seed=0)
    without = mcrl.control(choices_log().drop("propensity"), behavior="uniform", seed=0)
    assert without.table.equals(with_column.table)
    assert without.difference == with_column.difference


def test_cuts_of_one_length_are_the_horizon():
    result = mcrl.control(choices_log().with_columns(truncated=pl.col("state") == "second"), seed=0)
    assert (result.horizon, result.policy("second", step=1)) == (2, "a")


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (choices_log(), {"method": "epsilon-soft"}, "On a log, use off-policy"),
        (choices_log(), {"episodes": 10}, "episodes does not apply"),
        (choices_log().drop("propensity"), {}, "propensity"),
        (choices_log().drop("state"), {}, "state"),
        (choices_log(1), {}, "too few episodes"),
        (choices_log(1), {"holdout": 0.999}, "too few episodes"),
    ],
)
def test_what_a_log_cannot_do_is_explained(log, options, message):
    with pytest.raises(mcrl.McrlError, match=message):
        mcrl.control(log, seed=0, **options)
