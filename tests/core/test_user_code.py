"""`file.py:name`."""

import pytest
from small_envs import Game

import mcrl

CODE = """
import dataclasses
import gymnasium
import mcrl
from neighbour_of_task import PAY

@dataclasses.dataclass
class Unused:
    field: int

game = mcrl.Simulator(lambda rng: 0, lambda state, action, rng: (0, PAY * action, True), 2)

def make_game(bonus=0):
    return mcrl.Simulator(game.reset, lambda state, action, rng: (0, bonus, True), 2)

def lake(slippery=True):
    return gymnasium.make("FrozenLake-v1", desc=["SG"], is_slippery=slippery)

def always_1(state):
    return 1

right = {0: 2}
if __name__ == "__main__":
    raise SystemExit("not as a script")
"""


@pytest.fixture(autouse=True)
def task(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "unused")  # so that sys.path is put back
    (tmp_path / "neighbour_of_task.py").write_text("PAY = 3")
    (tmp_path / "task.py").write_text(CODE)
    return tmp_path / "task.py"


def test_simulators_factories_and_policies():
    assert mcrl.predict("task.py:game", "task.py:always_1", episodes=2).value == 3
    assert mcrl.predict("task.py:make_game", "uniform", env_args={"bonus": 5}).value == 5
    lake = mcrl.predict("task.py:lake", "task.py:right", gamma=0.5, env_args={"slippery": False})
    assert (lake.value, lake.path, lake.source) == (1, "compiled", "task.py:lake")


def test_an_edit_is_seen(task):
    assert mcrl.predict("task.py:game", "task.py:always_1", episodes=2).value == 3
    task.write_text(CODE.replace("PAY * action", "2 * PAY"))
    assert mcrl.predict("task.py:game", "task.py:always_1", episodes=2).value == 6


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("task.py", "as in task.py:name"),
        ("missing.py:game", "no file missing.py"),
        ("task.py:gam", "defines no 'gam'. It has: .*game"),
        ("task.py:PAY", "3 is not a source"),
        ("task.py:always_1", "(?s)Calling task.py:always_1.*TypeError"),
    ],
)
def test_a_bad_reference_is_explained(source, message):
    with pytest.raises(mcrl.McrlError, match=message):
        mcrl.predict(source, "uniform")


@pytest.mark.parametrize(
    ("code", "message"),
    [("def broken(:", "SyntaxError"), ("1 / 0", "line 1"), ("raise SystemExit(0)", "SystemExit")],
)
def test_a_file_that_fails_to_load_is_blamed(task, code, message):
    task.write_text(code)
    with pytest.raises(mcrl.McrlError, match=f"(?s)task.py could not be loaded.*{message}"):
        mcrl.predict("task.py:game", "uniform")


def test_an_object_whose_class_has_no_module_is_looked_through():
    class Nameless(type):
        def __getattribute__(cls, name):
            if name == "__module__":
                raise AttributeError(name)
            return super().__getattribute__(name)

    game = Game(lambda action: 1.0)
    game.engine = Nameless("SwigPyObject", (), {})()
    assert mcrl.predict(game, "uniform", episodes=3).value == 1
