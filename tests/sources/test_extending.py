"""A new source or estimator is one file and one line, as the architecture's page says."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from toys import choices_log

import mcrl
from mcrl.estimators.base import Estimator
from mcrl.options.option import declared
from mcrl.options.verbs import CompareOptions
from mcrl.sources import opening
from mcrl.sources.open_playable import open_world
from mcrl.sources.stepped.world import World


class Menu(World):
    """One step, which pays the price of the dish that is chosen."""

    code = None

    def __init__(self, prices):
        self.prices, self.actions, self.native_actions = prices, list(prices), list(prices)

    def reset(self, seed):
        return "hungry", {}

    def stepper(self):
        return lambda dish: ("fed", self.prices[dish], True, False, {})


def open_menu(given, request):
    return open_world(Menu(given), "the menu", given, request) if isinstance(given, dict) else None


def test_a_new_source_serves_every_verb(monkeypatch):
    monkeypatch.setattr(opening, "OPENERS", [*opening.OPENERS, open_menu])
    menu = {"soup": 1.0, "pie": 3.0}
    assert mcrl.predict(menu, {"H": "pie"}, features=lambda state: "H", episodes=5).value == 3
    assert mcrl.compare(menu, lambda _: "pie", lambda _: "soup", episodes=5).difference == 2
    assert mcrl.control(menu, episodes=50).policy("hungry") == "pie"
    with pytest.raises(mcrl.McrlError, match="one_step does not apply"):
        mcrl.predict(menu, "uniform", one_step=True)


class Sure(Estimator):
    def bound(self, sums, *rest):
        return np.full(len(sums.rows), -7.0), np.full(len(sums.rows), 7.0)

    def bound_difference(self, sums, *rest):
        return self.bound(sums[0])


def test_a_new_estimator_gives_every_interval(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcrl.estimators.sure", SimpleNamespace(ESTIMATOR=Sure))
    monkeypatch.setattr(declared(CompareOptions)["estimator"].option.form, "choices", ("sure",))
    for verb in (mcrl.predict, mcrl.compare):
        result = verb(choices_log(), "uniform", estimator="sure")
        assert {result.low, *result.history["low"], result.table["low"][0]} == {-7}
