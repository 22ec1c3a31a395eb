import inspect
import json
import re
import shlex

import polars as pl
import pytest
import typer

import mcrl
from mcrl.cli.main import app

COMMANDS = typer.main.get_command(app).commands
UNIFORM = "predict FrozenLake-v1 --policy uniform"
LAKE = f"{UNIFORM} --episodes 2e3 --seed 0"


def strict(done):
    assert done.stdout.count("\n") == 1
    return json.loads(done.stdout, parse_constant=pytest.fail)


def test_the_summary_gives_the_answer_and_how_it_was_reached(command):
    done = command(f"{LAKE} --gamma 0.99")
    for words in ("95% interval", "0.012", "2,000", "compiled", "--horizon 100"):
        assert words in done.stdout
    assert done.stderr == ""


@pytest.mark.parametrize(
    ("words", "keys"),
    [
        (LAKE, "value low high"),
        (f"{LAKE} --step-size 0.1", "value low high"),
        ("predict log.csv --policy rule.csv", "value low high ess mean_weight"),
        ("compare log.csv --policy rule.csv", "difference low high verdict"),
        ("control Blackjack-v1 --episodes 1,000 --runs 2", "value low high"),
        ("control CliffWalking-v1 --episodes 1", "value low high"),
        ("control log.csv", "value low high verdict"),
        ("solve FrozenLake-v1", "value"),
        ("record FrozenLake-v1 --policy uniform --episodes 9 --out lake.csv", "out"),
    ],
)
def test_json_is_one_strict_object(command, words, keys):
    printed = strict(command(f"{words} --json"))
    assert printed.keys() >= {"episodes", "steps", "warnings", *keys.split()}
    assert isinstance(printed["warnings"], list)


def test_json_is_the_python_result(command):
    result = mcrl.predict("FrozenLake-v1", "uniform", episodes=2000, seed=0)
    for key, value in strict(command(f"{LAKE} --json")).items():
        assert value == json.loads(json.dumps(getattr(result, key))), key


def test_what_a_simulator_prints_stays_out_of_the_json(command, folder):
    (folder / "loud.py").write_text(
        "import mcrl\ngame = mcrl.Simulator(lambda rng: print('hi'), lambda *_: (0, 1, True), 1)"
    )
    done = command("predict loud.py:game --policy uniform --episodes 3 --json")
    assert strict(done)["value"] == 1 and "hi" in done.stderr


def test_a_fresh_seed_is_reported_and_repeats_the_run_on_any_workers(command):
    words = "predict Taxi-v4 --policy uniform --episodes 3000 --json"
    first = strict(command(words))
    for workers in (1, 3):
        assert strict(command(f"{words} --seed {first['seed']} --workers {workers}")) == first


def test_outputs(command, folder):
    words = "control FrozenLake-v1 --gamma 0.9 --episodes 3000 --json --save lake.run"
    learned = strict(command(f"{words} --table q.parquet --policy-out best.csv --plot lake.png"))
    assert pl.read_parquet("q.parquet").equals(mcrl.load("lake.run").table)
    assert (folder / "lake.png").read_bytes().startswith(b"\x89PNG")
    solved = strict(command("solve FrozenLake-v1 --gamma 0.9 --policy best.csv --json"))
    assert solved["value"] == pytest.approx(learned["exact"])
    command("report lake.run --out lake.html")
    assert "FrozenLake-v1" in (folder / "lake.html").read_text()


def test_saving_and_resuming(command):
    words = "predict FrozenLake-v1 --policy uniform --json"
    command(f"{words} --episodes 777 --seed 0 --save lake.run")
    assert strict(command(f"{words} --episodes 2000 --resume lake.run")) == strict(
        command(f"{LAKE} --json")
    )


@pytest.mark.parametrize(
    ("words", "setting", "value"),
    [
        ("solve Blackjack-v1 --start 13,2,1", "start", [13, 2, 1]),
        ("solve FrozenLake-v1 --start 4", "start", 4),
        ("solve FrozenLake-v1 --env-arg is_slippery=False", "env_args", {"is_slippery": False}),
        ("solve FrozenLake-v1 --env-arg map_name=8x8", "env_args", {"map_name": "8x8"}),
        ("predict CartPole-v1 --policy uniform --episodes 2 --bins 1,1,2,2", "bins", [1, 1, 2, 2]),
        (
            "predict log.csv --column state=state --column state=action",
            "columns",
            {"state": ["state", "action"]},
        ),
        (f"{LAKE} --return-range -1 1", "return_range", [-1, 1]),
    ],
)
def test_words_become_python_values(command, words, setting, value):
    assert strict(command(f"{words} --json"))["settings"][setting] == value


FAULTY = """
import mcrl
nan = mcrl.Simulator(lambda rng: 0, lambda *_: (0, float("nan"), True), 1)
def half(state): return [0.1, 0.1, 0.1, 0.2]
def nine(state): return 9
def up(state): return 0
"""


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("predict FrozenPond-v1 --policy uniform", "Cannot make 'FrozenPond-v1'"),
        ("predict Taxi-v3 --policy uniform", "Taxi-v4"),
        ("control Pendulum-v1 --bins 3", "continuous"),
        ("control CartPole-v1 --method epsilon-soft", "--bins"),
        ("predict FrozenLake-v1", "--policy uniform"),
        ("predict FrozenLake-v1 --policy faulty.py:half", "must sum to 1, not 0.5"),
        ("predict FrozenLake-v1 --policy faulty.py:nine", "gives 9 for state 0"),
        ("predict faulty.py:nan --policy uniform", "was nan"),
        ("predict CliffWalking-v1 --policy faulty.py:up", "never ends"),
        ("predict Taxi-v4 --policy uniform --horizon 1e7", "limit"),
        ("predict missing.csv", "missing.csv"),
        ("predict FrozenLake-v1 --policy [/red].csv", "[/red].csv"),
        ("predict log.csv --table log.csv", "is an input"),
        ("predict log.csv --column reward", "ROLE=NAME"),
        ("report log.csv --out page.html", "not a saved run"),
        ("report log.csv --out page.txt", ".html"),
        (f"{LAKE} --gamma 1.5", "between 0 and 1"),
        (f"{LAKE} --gamma nan", "between 0 and 1"),
        (f"{UNIFORM} --episodes many", "must be a whole number"),
        (f"{UNIFORM} --episodes nan", "must be a whole number"),
        (f"{UNIFORM} --episodes 0", "from 1"),
        (f"{LAKE} --policy rule.csv", "--policy is given 2 times"),
        (f"{LAKE} --seed=1", "--seed is given 2 times"),
        (f"{LAKE} --return-range 0 1 --return-range 0 2", "--return-range is given 2 times"),
        (f"{LAKE} --env-arg map_name=4x4 --env-arg map_name=8x8", "only once for each key"),
        (f"{LAKE} --save rule.csv", "add --overwrite"),
        (f"{LAKE} --step-size big", "--step-size"),
        (f"{LAKE} --start 99", "not a state"),
        (f"{LAKE} --env-arg depth=3", "--env-arg"),
        (f"{LAKE} --table no/table.csv", "does not exist"),
        (f"{LAKE} --table table.doc", "table.doc"),
        (f"{LAKE} --table same.csv --save same.csv", "two things"),
        (f"{LAKE} --plot lake.bmp", "lake.bmp"),
        (f"{LAKE} --plot-kind values", "goes with --plot"),
        (f"{LAKE} --resume missing.run", "no saved run"),
    ],
)
def test_bad_input_exits_2_with_the_cause(command, folder, words, message):
    (folder / "faulty.py").write_text(FAULTY)
    done = command(words, status=2)
    assert message in done.stderr and "Traceback" not in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize("name", sorted(COMMANDS.keys() - {"report"}))
def test_every_python_keyword_has_its_option_with_the_same_default(name):
    options = {option.name: option for option in COMMANDS[name].params}
    for keyword in inspect.signature(getattr(mcrl, name)).parameters.values():
        if keyword.name not in ("executor", "outcome_model", "propensity_model"):  # objects
            default = options[keyword.name].default
            assert default is None or keyword.default in (default, keyword.empty), keyword


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_examples_that_parse(command, name):
    assert f"mcrl {name} " in command(f"{name} --help").stdout.partition("Examples:")[2]
    for example in COMMANDS[name].epilog.splitlines()[1:]:
        assert COMMANDS[name].make_context(name, shlex.split(example)[2:]).params


@pytest.mark.parametrize("name", ["predict", "compare", "rank", "control", "record", "solve"])
def test_help_begins_with_a_few_options_that_most_people_need(command, name):
    before, _, rest = command(f"{name} --help").stdout.partition("Most used")
    assert "--gamma" not in before and "--horizon" in rest.partition("╰")[0]
    assert 4 <= len(re.findall(r"^│[ *]+--", rest.partition("╰")[0], re.MULTILINE)) <= 8


@pytest.mark.parametrize("name", ["record", "solve"])
def test_help_offers_neither_a_log_that_is_refused_nor_a_value_for_a_switch(command, name):
    text = command(f"{name} --help").stdout
    assert "column:NAME" not in text and "<bool>" not in text and "--json" in text
