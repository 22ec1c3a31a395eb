"""Where a label stands for several situations, every-visit has a quantity of its own."""

import numpy as np
import pytest
from scipy.stats import t
from small_logs import column, log_of

import mcrl
from mcrl.methods.importance import average_weighted_returns
from mcrl.stats.every_visit import episode_totals, ratio_half_width
from mcrl.stats.moments import Moments

# Ten steps that pay 0 or 2. The first visit to the one label is worth 10, and the average 5.5.
CORRIDOR = mcrl.Simulator(
    lambda rng: 0, lambda at, action, rng: (at + 1, 2.0 * (rng.random() < 0.5), at == 9), 2
)


@pytest.mark.parametrize(
    "options", [{}, {"values": "action"}, {"behavior": "uniform"}, {"workers": 2}], ids=str
)
def test_the_interval_holds_the_every_visit_value(options):
    result = mcrl.predict(
        CORRIDOR, "uniform", features=lambda at: "any", visits="every", seed=0, **options
    )
    for value, low, high in result.table.select("value", "low", "high").rows():
        assert low < 5.5 < high and low < value < high
        assert low > 5  # the returns' spread is about 2, and there are 1,000 episodes


def test_so_it_does_on_a_log():
    lengths = np.arange(1, 30)
    log = log_of(*([("A", 0, 1)] * length for length in lengths))
    first, every = mcrl.predict(log), mcrl.predict(log, visits="every")
    assert column(every)["A"] == pytest.approx((lengths * (lengths + 1) / 2).sum() / lengths.sum())
    assert column(every, "low")["A"] < column(every)["A"] < column(first, "low")["A"]
    assert column(every, "high") == column(first, "high")


def test_a_models_states_keep_the_first_visits_interval():
    tables = [
        mcrl.predict("FrozenLake-v1", "uniform", episodes=999, visits=visits, seed=0).table
        for visits in ("first", "every")
    ]
    assert tables[0].select("low", "high").equals(tables[1].select("low", "high"))


def test_the_standard_error_of_a_ratio_by_hand():
    # Two episodes, of returns (1, 3) and (8): sums 4 and 8 over counts 2 and 1, so the mean is 4.
    clusters, keys = Moments.empty(1, weighted=True), np.zeros(3, np.uint32)
    last, visits = np.array([False, True, True]), np.arange(3, dtype=np.uint32)
    totals = episode_totals(keys, np.array([1.0, 3.0, 8.0]), None, visits, last, 1)
    average_weighted_returns(*totals, clusters.rows)
    size = 3**2 / (2**2 + 1**2)
    error = np.sqrt(((4 - 2 * 4) ** 2 + (8 - 1 * 4) ** 2) * size / (size - 1)) / 3
    assert ratio_half_width(clusters, 0.5)[0] == pytest.approx(t.ppf(0.75, size - 1) * error)
