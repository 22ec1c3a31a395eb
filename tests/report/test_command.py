import json
import shlex

import pytest
from typer.testing import CliRunner

import mcrl
from mcrl.cli.main import app
from mcrl.options.verbs import PredictOptions
from mcrl.report.command import python_only, repeating_command


def with_settings(**settings):
    return mcrl.Prediction(source="task", path="compiled", settings={"source": "task", **settings})


def repeated(result):
    done = CliRunner().invoke(app, [*shlex.split(repeating_command(result))[1:], "--json"])
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def test_the_command_repeats_the_run(tmp_path):
    log = tmp_path / "it's a $log.csv"
    log.write_text("a b,c,clicked\n" + "".join(f"{n % 2},x,{n % 3}\n" for n in range(30)))
    columns = {"state": ["a b", "c"], "reward": "clicked"}
    lake = {"desc": ["SF", "HG"], "is_slippery": False}
    results = [
        mcrl.predict(log, columns=columns, one_step=True, return_range=(-1, float("inf"))),
        mcrl.predict("FrozenLake-v1", "uniform", env_args=lake, episodes=100, step_size=0.5),
        mcrl.predict("Blackjack-v1", "uniform", behavior="uniform", start=(13, 2, 1), episodes=99),
        mcrl.predict("CartPole-v1", "uniform", bins=[1, 1, [-0.1, 0.1], [0.0]], episodes=3),
        mcrl.compare("Blackjack-v1", "uniform", "uniform", episodes=100, until_decided=True),
        mcrl.control("FrozenLake-v1", gamma=0.9, episodes=300, runs=2, evaluation_episodes=99),
        mcrl.solve("FrozenLake-v1", horizon=10),
    ]
    for result in results:
        assert repeated(result) == json.loads(json.dumps(result.to_dict()))


@pytest.mark.parametrize(
    "options",
    [
        {"env_args": {"word": word}}
        for word in ("on", "no", "None", " 1", "", "a=b", True, None, 1.0, [1, "2"], {"a": "off"})
    ]
    + [
        {"start": start} for start in ("Leeds, UK", "7", 7, ("a b", 0.5), (1,), True, "(x)", -1e-05)
    ],
    ids=repr,
)
def test_the_command_gives_back_each_value_with_its_type(options, monkeypatch):
    given = []
    monkeypatch.setattr("mcrl.cli.running.check_outputs", lambda got: given.append(got) or 1 / 0)
    wanted = PredictOptions("task", **options)
    CliRunner().invoke(app, shlex.split(repeating_command(with_settings(**wanted.settings())))[1:])
    assert repr(given) == repr([wanted])


@pytest.mark.parametrize("value", [{1: 2}, float("inf")])
def test_an_argument_that_json_would_change_leaves_no_command(value):
    settings = PredictOptions("task", env_args={"prices": value}).settings()
    assert python_only(with_settings(**settings)) == ["env_args"]


def test_text_that_looks_like_json_is_quoted():
    result = with_settings(env_args={"a": "4", "b": "False", "c": "8x8", "d": None})
    assert shlex.split(repeating_command(result))[4::2] == ['a="4"', 'b="False"', "c=8x8", "d=null"]


def test_a_source_that_looks_like_an_option_comes_last():
    assert repeating_command(with_settings(source="-a", seed=1)) == "mcrl predict --seed 1 -- -a"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("policy", "<stick_on_20>"),
        ("policy", {"0": 1}),
        ("source", ["a.csv", "b.csv"]),
        ("source", "two\nlines.csv"),
        ("env_args", "<dict>"),
    ],
)
def test_python_objects_leave_no_command(name, value):
    result = with_settings(**{name: value})
    assert repeating_command(result) is None and python_only(result) == [name]
