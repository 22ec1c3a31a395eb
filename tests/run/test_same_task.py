"""Workers run the task that the caller has, and close it afterwards."""

import importlib
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import Client
from small_envs import Game

import mcrl

MODULE = """
import os, pathlib, uuid
import gymnasium
import corner_shop

PAY, RARE_PAY, TABLE = 1, 0, {"bonus": 0}

class Shop(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(1)
    tip = 0

    def __init__(self, folder=None):
        self.mark = folder and pathlib.Path(folder, uuid.uuid4().hex)
        self.mark and self.mark.touch()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        if os.environ.get("SHOP_FAILS") and self.np_random.random() < 0.02:
            raise LookupError
        usual = PAY + TABLE["bonus"] + self.tip + float(os.environ.get("SHOP_PAY", 0))
        rare = RARE_PAY + getattr(corner_shop, "jackpot".upper(), 0)
        return 0, usual + rare * (self.np_random.random() < 0.01), True, False, {}

    def close(self):
        self.mark and self.mark.unlink()
"""
RUN = {"episodes": 400, "seed": 0}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("code")
    (folder / "corner_shop.py").write_text(MODULE)
    sys.path.append(str(folder))
    yield importlib.import_module("corner_shop")
    sys.path.remove(str(folder))
    del sys.modules["corner_shop"]


@pytest.fixture
def on_cluster(cluster, shop):
    with Client(cluster, set_as_default=False) as client:
        client.run(lambda folder: sys.path.append(folder), os.path.dirname(shop.__file__))
    return {"scheduler": cluster.scheduler_address}


CHANGES = {
    "a setting": lambda patch, shop: patch.setattr(shop, "PAY", 5),
    "one that seldom matters": lambda patch, shop: patch.setattr(shop, "RARE_PAY", 500),
    "a new one": lambda patch, shop: patch.setattr(shop, "JACKPOT", 500, raising=False),
    "an item": lambda patch, shop: patch.setitem(shop.TABLE, "bonus", 5),
    "a class's attribute": lambda patch, shop: patch.setattr(shop.Shop, "tip", 5),
    "an environment variable": lambda patch, shop: patch.setenv("SHOP_PAY", "5"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_warm_workers_see_what_the_caller_has_changed(change, shop, monkeypatch):
    assert mcrl.predict(shop.Shop, "uniform", workers=2, **RUN).value == 1
    CHANGES[change](monkeypatch, shop)
    here = mcrl.predict(shop.Shop, "uniform", workers=1, **RUN).value
    assert mcrl.predict(shop.Shop, "uniform", workers=2, **RUN).value == here != 1
    learned = [mcrl.control(shop.Shop, workers=n, evaluation_episodes=9, **RUN) for n in (1, 2)]
    assert learned[0].table.equals(learned[1].table)


def test_a_cluster_gets_settings_but_never_environment_variables(shop, on_cluster, monkeypatch):
    monkeypatch.setattr(shop, "PAY", 5)
    assert mcrl.predict(shop.Shop, "uniform", episodes=9, **on_cluster).value == 5
    monkeypatch.setenv("SHOP_PAY", "5")
    for work in (mcrl.control, lambda *source, **where: mcrl.predict(*source, "uniform", **where)):
        with pytest.raises(mcrl.McrlError, match=r"do not run the same task.*workers=1"):
            work(shop.Shop, **on_cluster)


def test_code_that_never_repeats_is_not_refused():
    env = Game(lambda action: os.urandom(1)[0])
    assert mcrl.predict(env, "uniform", episodes=20, workers=2).episodes == 20


@pytest.mark.parametrize("place", ["processes", "threads", "dask"])
@pytest.mark.parametrize("goal", [RUN, {"precision": 0.5, "return_range": (0, 9)}], ids=str)
def test_every_environment_that_was_made_is_closed(place, goal, shop, tmp_path, request):
    with ThreadPoolExecutor(2) as threads:
        where = {"workers": 2} if place == "processes" else {"executor": threads}
        where = request.getfixturevalue("on_cluster") if place == "dask" else where
        mcrl.predict(shop.Shop, "uniform", env_args={"folder": tmp_path}, **goal, **where)
        assert not list(tmp_path.iterdir())
        mcrl.control(shop.Shop, env_args={"folder": tmp_path}, episodes=30, **where)
        assert not list(tmp_path.iterdir())


def test_they_are_closed_after_an_error_too(shop, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_FAILS", "1")
    with pytest.raises(mcrl.McrlError, match="LookupError"):
        mcrl.predict(shop.Shop, "uniform", env_args={"folder": tmp_path}, workers=2, seed=0)
    assert not list(tmp_path.iterdir())


def test_an_executor_that_is_shut_down():
    with ThreadPoolExecutor(1) as threads:
        pass
    with pytest.raises(mcrl.McrlError, match=r"(?s)executor takes no work.*shut down"):
        mcrl.predict("FrozenLake-v1", "uniform", executor=threads)
