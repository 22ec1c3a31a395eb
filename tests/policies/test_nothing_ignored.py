"""Nothing in a policy's table is ignored or read in another way than it was meant."""

from collections import defaultdict

import numpy as np
import polars as pl
import pytest
from small_logs import log_of
from toys import choices_log, stepped_lake

import mcrl

CART = {"source": "CartPole-v1", "episodes": 30, "seed": 1, "horizon": 200}


@pytest.fixture
def written(tmp_path):
    def write(text):
        (tmp_path / "policy.csv").write_text(text.replace(" / ", "\n"))
        return tmp_path / "policy.csv"

    return write


@pytest.fixture(scope="module")
def balancing():
    return mcrl.control(**CART | {"episodes": 150}, bins=[1, 1, 6, 6], evaluation_episodes=1)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_a_file_carries_its_bins(balancing, suffix, tmp_path):
    balancing.policy.save(file := tmp_path / f"policy.{suffix}")
    expected = mcrl.predict(**CART, policy=balancing).value
    assert mcrl.predict(**CART, policy=file).value == expected
    assert mcrl.predict(**CART, policy=file, bins=[1, 1, 6, 6]).value == expected
    assert mcrl.predict(**CART, policy=balancing.policy.table).value == expected
    assert mcrl.Policy(file)([0, 0, 0.01, 0.1]) == balancing.policy([0, 0, 0.01, 0.1])
    for bins in ([1, 1, 3, 3], [1, 1, 6, [-2, -1, 0, 1, 2]]):
        with pytest.raises(mcrl.McrlError, match=r"was learned with.*Leave bins= out"):
            mcrl.predict(**CART, policy=file, bins=bins)


def test_a_table_without_its_bins_must_fit_those_given(balancing):
    table = balancing.policy.table
    with pytest.raises(mcrl.McrlError, match=r"no cell of bins=\[1,1,3,3\]"):
        mcrl.predict(**CART, policy=table.drop("bins"), bins=[1, 1, 3, 3])
    with pytest.raises(mcrl.McrlError, match=r"no row for the commonest cells of bins=\[1,1,12,12"):
        mcrl.predict(**CART, policy=table.drop("bins"), bins=[1, 1, 12, 12])
    with pytest.raises(mcrl.McrlError, match="'bins' has 0 values"):
        mcrl.predict(**CART, policy=table[1:])


def test_bins_on_a_log_of_cells_or_of_observations(balancing, tmp_path):
    results = []
    for name, bins in (("cells.csv", [1, 1, 6, 6]), ("raw.csv", None)):
        mcrl.record(
            **CART | {"horizon": 4, "episodes": 300},
            policy="uniform",
            out=tmp_path / name,
            bins=bins,
        )
        results.append(mcrl.predict(tmp_path / name, balancing, horizon=4))
    assert results[0].sample.equals(results[1].sample)


def test_a_file_knows_its_features(tmp_path):
    def row(state):
        return state // 4

    options = {"episodes": 50, "gamma": 0.9, "seed": 0}
    file, run = tmp_path / "policy.csv", tmp_path / "run"
    learned = mcrl.control(stepped_lake, features=row, policy_out=file, save=run, **options)
    expected = mcrl.predict(stepped_lake, learned, **options).steps
    for policy in (file, mcrl.load(run).policy):
        found = mcrl.predict(stepped_lake, policy, features=lambda s: int(s / 4), **options)
        assert found.steps == expected
        for source, features in ((stepped_lake, lambda s: s % 4), ("FrozenLake-v1", None)):
            with pytest.raises(mcrl.McrlError, match="pass the same features="):
                mcrl.predict(source, policy, features=features, **options)


def two_steps(first):
    """Action a pays at the first step, and b at the second."""
    episodes = [
        [("s", one, one == "a", 0.5), ("s", two, two == "b", 0.5)] for one in "ab" for two in "ab"
    ]
    return log_of(*episodes).with_columns(pl.col("step") + first)


@pytest.mark.parametrize(
    ("first", "text"),
    [
        (1, "step,state,action / 1,s,a / 2,s,b / (any other),(any other),b"),
        (1, "step,state,action / 1,s,a / 2,s,b"),
        (2024, "step,state,action / 2024,s,a / (any other),(any other),b"),
        (0, "step,state,action / 1,s,b / (any other),(any other),a"),
        (1, "step,state,action / 0,s,a / 1,s,b"),
        (1, "steps_taken,state,action / 1,s,b / (any other),(any other),a"),
    ],
)
def test_steps_are_the_logs_own_unless_they_plainly_count_from_0(written, first, text):
    assert mcrl.predict(two_steps(first), written(text)).value == 2


def test_steps_that_could_be_read_in_two_ways_are_refused(written):
    from_1 = "step,state,action / 1,s,a / 2,s,b / (any other),(any other),b"
    with_gaps = two_steps(0).with_columns(pl.col("step") * 2)
    with pytest.raises(mcrl.McrlError, match=r"row 2.*could mean either"):
        mcrl.predict(with_gaps, written("step,state,action / 0,s,a / 1,s,b / 2,s,a"))
    with pytest.raises(mcrl.McrlError, match=r"no row for step 0.*steps_taken"):
        mcrl.predict(two_steps(1).drop("step"), written(from_1))
    with pytest.raises(mcrl.McrlError, match=r"no row for step 0.*steps_taken"):
        mcrl.predict(two_steps(0), written(from_1))
    model = mcrl.Model({"s": {"a": [(1, "s", 1)], "b": [(1, "s", 0)]}})
    with pytest.raises(mcrl.McrlError, match=r"no row for step 0.*steps_taken"):
        mcrl.predict(model, written(from_1), horizon=2)


def visits(*states):
    return log_of(*([(state, action, action, 0.5)] for state in states for action in (0, 1)))


@pytest.mark.parametrize(
    ("listed", "logged"),
    [("idle", "Idle"), ("in_use", "In use"), ("idel", "idle"), ("7", "007"), ("café", "cafe")],
)
def test_a_catch_all_hides_no_misspelling(written, listed, logged):
    policy = written(f"state,action / {listed},1 / busy,1 / (any other),0")
    model = mcrl.Model({s: {a: [(1, None, a, True)] for a in (0, 1)} for s in (logged, "busy")})
    for source in (visits(logged, "busy"), model):
        with pytest.raises(mcrl.McrlError, match=f"but not '{logged}'.*spell them alike"):
            mcrl.predict(source, policy)


def test_nor_does_it_where_states_turn_up_one_by_one():
    source = mcrl.Simulator(lambda rng: "Idle", lambda s, a, rng: (s, a, True), 2)
    with pytest.raises(mcrl.McrlError, match="lists state 'idle' but not 'Idle'"):
        mcrl.predict(source, defaultdict(int, idle=1))


def test_states_that_only_look_alike_are_taken_as_they_are(written):
    policy = written("state,action / shop1,1 / plan_b,1 / inactive,1 / a,1 / A,0 / (Any other),0")
    assert mcrl.predict(visits("shop2", "plan_d", "active", "a", "A-"), policy).value == 1 / 5


def test_a_table_none_of_whose_rows_fits_is_refused(written):
    for source in (visits("north", "south"), "FrozenLake-v1"):
        with pytest.raises(mcrl.McrlError, match="No row fits"):
            mcrl.predict(source, written("state,action / east,1 / (any other),0"))


def test_the_share_that_falls_to_a_catch_all_is_always_shown(written):
    def share(result):
        (note,) = (note for note in result.notes if "catch-all" in note)
        return note

    policy = written("state,action / 0,1 / (any other),0")
    assert "in 75% of steps (6 of 8)" in share(mcrl.predict(visits(0, 1, 2, 3), policy))
    assert "in 0% of steps" in share(mcrl.compare(visits(0), policy))
    assert "in 15 of 16 states" in share(mcrl.solve("FrozenLake-v1", policy))
    firm = {"env_args": {"is_slippery": False}, "horizon": 4, "episodes": 10}
    for source in ("FrozenLake-v1", stepped_lake):
        assert "75% of steps (30 of 40)" in share(mcrl.predict(source, policy, **firm))
        assert "baseline answered" in share(mcrl.compare(source, "uniform", policy, **firm))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("state,action,prob / Idle,1,0.1", "nothing would read the column 'prob'"),
        ("state,region,action / Idle,north,1", "nothing would read the column 'region'"),
        ("state_0,state_2,action / Idle,x,1", "nothing would read the column 'state_2'"),
        ("step,state,action / 0,Idle,1 / 1,(any other),0", "row 3.*must fill each"),
        ("state,action,rank / Idle,1,1 / Idle,0,2", "a log does not say which were legal"),
    ],
)
def test_what_would_not_be_read_is_refused(written, text, message):
    with pytest.raises(mcrl.McrlError, match=message):
        mcrl.predict(visits("Idle"), written(text))


def test_a_misspelled_action_is_refused():
    with pytest.raises(mcrl.McrlError, match=r"takes action 'A' but never 'a'.*spell them alike"):
        mcrl.compare(choices_log(), {"first": "b", "second": "A"})


def noise(seed, rows=2000):
    """No action is better than another, in any of many states."""
    rng = np.random.default_rng(seed)
    columns = {
        name: rng.integers(size, size=rows) for name, size in (("state", 100), ("action", 2))
    }
    return pl.DataFrame(columns | {"reward": rng.random(rows), "propensity": 0.5})


def test_a_learned_rule_is_judged_only_on_the_episodes_held_out(tmp_path):
    log, rule, run = noise(0), tmp_path / "rule.csv", tmp_path / "run"
    learned = mcrl.control(log, one_step=True, policy_out=rule, save=run, seed=0)
    log.write_csv(tmp_path / "copy.csv")
    for policy in (rule, learned.policy.table, mcrl.load(run), lambda state: learned.policy(state)):
        for source in (log, tmp_path / "copy.csv"):
            again = mcrl.compare(source, policy, one_step=True)
            assert again.episodes == learned.evaluation_episodes < 1100
            assert again.verdict == "undecided"
    assert mcrl.predict(log, rule, one_step=True).episodes == learned.evaluation_episodes
    assert mcrl.compare(log, "uniform", rule, one_step=True).episodes == learned.evaluation_episodes
    assert mcrl.compare(noise(1), rule, one_step=True).episodes == 2000


@pytest.mark.parametrize(
    "change",
    [
        pl.DataFrame.reverse,
        lambda log: log.head(1500),
        lambda log: log[1:],
        lambda log: log.tail(500),
        lambda log: pl.concat([noise(1), log]),
        lambda log: log.filter(pl.col("state") < 30),
        lambda log: log.with_columns(pl.col("reward") * 100),
    ],
)
def test_a_log_that_overlaps_the_one_learned_from_is_refused(change):
    learned = mcrl.control(noise(0), one_step=True, seed=0)
    with pytest.raises(mcrl.McrlError, match="learned from episodes that this log holds"):
        mcrl.compare(change(noise(0)), learned, one_step=True)


@pytest.mark.parametrize("states", [1, 2, 50])
def test_another_log_of_the_same_design_is_not_taken_for_it(states):
    def clicks(seed):
        turn = np.arange(1000)
        rewards = np.random.default_rng(seed).random(1000) < 0.3
        columns = {"state": turn // 2 % states, "action": turn % 2, "reward": rewards}
        return pl.DataFrame(columns | {"propensity": 0.5})

    learned = mcrl.control(clicks(0), one_step=True, seed=0)
    for seed in range(1, 20):
        assert mcrl.predict(clicks(seed), learned, one_step=True).episodes == 1000
    with pytest.raises(mcrl.McrlError, match="learned from episodes that this log holds"):
        mcrl.predict(clicks(0).tail(800), learned, one_step=True)
