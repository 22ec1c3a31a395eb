"""Batched policies and trained models, on ids, environments, simulators and logs."""

import json

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from stand_ins import WAIT_SD, Model, Recurrent, Wait
from typer.testing import CliRunner

import mcrl
from mcrl.cli.main import app
from mcrl.core.stacks import stack, unstack
from mcrl.sources.batched import rounds

ZEROS = mcrl.Policy(np.zeros_like, batched=True)
LEAN = mcrl.Policy(lambda seen: seen[:, 2] > 0, batched=True)
BALANCE = mcrl.Policy(
    lambda seen: seen[:, 2] + seen[:, 3] + 0.1 * seen[:, 1] + 0.01 * seen[:, 0] > 0, batched=True
)


def agree(one, other):
    errors = [each.sample["return"].var() / each.episodes for each in (one, other)]
    return abs(one.value - other.value) < 4 * sum(errors) ** 0.5


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"horizon": 40},
        {"gamma": 0.9},
        {"envs": 7},
        {"env_args": {"sutton_barto_reward": True}, "gamma": 0.95},
    ],
)
def test_an_id_uses_its_own_vector_form_for_the_same_task(options):
    together = mcrl.predict("CartPole-v1", LEAN, episodes=600, seed=0, **options)
    options = options | {"envs": None}
    alone = mcrl.predict(
        "CartPole-v1", lambda seen: int(seen[2] > 0), episodes=300, seed=0, **options
    )
    assert "Its own vector form" in together.notes[-1] and agree(together, alone)


def test_its_own_time_limit_is_lifted():
    assert (
        mcrl.predict("CartPole-v1", BALANCE, horizon=600, episodes=20, seed=0).quantiles["0.5"]
        == 600
    )


def test_a_policy_that_never_ends_is_refused_with_the_time_limit(monkeypatch):
    monkeypatch.setattr(rounds, "_LEAST_PATIENCE", 10)
    monkeypatch.setattr(rounds, "_MOST_QUIET_STEPS", 10_000)
    with pytest.raises(mcrl.McrlError, match=r"(?s)2,000 steps without ending.*horizon=200"):
        mcrl.predict("MountainCar-v0", lambda seen: 1, envs=5, seed=0)


def test_an_environment_that_a_function_changed_is_copied_and_not_replaced_by_its_vector_form():
    def heavy():
        env = gymnasium.make("CartPole-v1")
        env.unwrapped.gravity = 100
        return env

    alone = mcrl.predict(heavy, lambda seen: int(seen[2] > 0), episodes=200, seed=0)
    for source in (heavy, heavy()):
        together = mcrl.predict(source, LEAN, episodes=200, seed=0)
        assert "copies" in together.notes[-1] and agree(together, alone)


@given(
    envs=st.integers(1, 9),
    episodes=st.integers(1, 40),
    seed=st.integers(0, 99),
    horizon=st.sampled_from([None, 1, 7]),
)
def test_copies_play_the_very_episodes_that_are_played_one_at_a_time(envs, episodes, seed, horizon):
    options = {"episodes": episodes, "seed": seed, "horizon": horizon}
    alone = mcrl.compare(Wait, lambda seen: seen % 2, lambda seen: 0, **options)
    together = mcrl.compare(
        Wait, lambda seen: seen % 2, np.zeros_like, batched=True, envs=envs, **options
    )
    assert together.sample.equals(alone.sample) and together.steps == alone.steps


def test_a_round_that_grows_too_long_leaves_the_rest_to_the_next(monkeypatch):
    whole = mcrl.predict(Wait, ZEROS, episodes=300, seed=0, envs=4)
    monkeypatch.setattr(rounds, "_USUAL_CELLS", 20)
    monkeypatch.setattr(rounds, "_BATCH_STEPS", 30)
    assert mcrl.predict(Wait, ZEROS, episodes=300, seed=0, envs=4).sample.equals(whole.sample)


def test_a_model_gets_batches_unasked_and_is_deterministic_unless_told():
    model = Model()
    result = mcrl.predict(Wait, model, episodes=400, seed=0)
    assert max(model.rows) >= 64 and len(model.rows) < result.steps / 10
    assert set(result.sample["return"]) == {2, 82}
    assert mcrl.predict(Wait, model.predict, episodes=400, seed=0).value == result.value
    for sampled in (
        mcrl.predict(Wait, model, deterministic=False, episodes=400, seed=0),
        mcrl.predict(Wait, mcrl.Policy(model, deterministic=False), episodes=400, seed=0),
    ):
        assert sampled.value / result.value == pytest.approx(0.75, abs=4 * 0.25 / result.steps**0.5)
    assert mcrl.Policy(model)(3) == 1


def test_a_callable_agent_is_still_called_and_a_classifier_is_a_policy():
    class Agent(Model):
        def __call__(self, seen):
            return 0

    class Classifier:
        def predict(self, X):
            return np.ones(len(X), int)

    for policy, returns in ((Agent(), {1, 41}), (Classifier(), {2, 82})):
        assert set(mcrl.predict(Wait, policy, episodes=50, seed=0).sample["return"]) == returns


def test_precision_and_until_decided_stop_the_run():
    precise = mcrl.predict(Wait, ZEROS, precision=1.0, seed=0)
    assert precise.high - precise.low <= 2 and precise.episodes < 3 * (1.96 * WAIT_SD) ** 2
    decided = mcrl.compare(Wait, Model(), ZEROS, until_decided=True, seed=0)
    assert decided.verdict == "better" and decided.episodes <= 256


def test_on_a_known_model_it_is_asked_once_for_all_states_and_has_an_exact_value():
    table = np.random.default_rng(0).dirichlet(np.ones(4), 16)
    policy, exact = (
        mcrl.Policy(lambda s: table[s], batched=True),
        mcrl.solve("FrozenLake-v1", table),
    )
    assert mcrl.solve("FrozenLake-v1", policy).value == exact.value
    result = mcrl.predict("FrozenLake-v1", policy, envs=8)
    assert result.path == "compiled" and result.exact == pytest.approx(exact.value)


def test_a_recurrent_model_is_stepped_on_a_known_model_and_replayed_on_a_log():
    """Two steps down and then left for ever, which on a lake without slips stays in state 8."""
    lake = {"env_args": {"is_slippery": False}, "horizon": 5, "episodes": 12}
    for episode in mcrl.sample("FrozenLake-v1", Recurrent(), **lake):
        assert [state for state, _, _ in episode] == [0, 4, 8, 8, 8]
    log = [
        [(0, a, 1.0, 0.5), (0, b, 1.0, 0.5), (0, c, a + b - c, 0.5)]
        for a, b, c in np.ndindex(2, 2, 2)
    ]
    assert mcrl.predict(log, Recurrent()).value == 4
    assert mcrl.predict(log, Model()).value == 3
    with pytest.raises(mcrl.McrlError, match="draws its actions does not say how likely"):
        mcrl.predict(log, Model(), deterministic=False)


def test_tuples_come_as_a_tuple_of_stacks_and_actions_may_be_names():
    def step(state, action, rng):
        return (state[0] + 1, "b"), float(action == "go"), state[0] == 2

    simulator = mcrl.Simulator(lambda rng: (0, "a"), step, ["stay", "go"])
    policy = mcrl.Policy(lambda seen: np.where(seen[1] == "b", "go", "stay"), batched=True)
    assert mcrl.predict(simulator, policy, episodes=20).V == {(0, "a"): 2, (1, "b"): 2, (2, "b"): 1}
    assert mcrl.predict(simulator, policy, episodes=20, start=(2, "b")).value == 1
    sticks = mcrl.Policy(lambda hand: hand[0] < 20, batched=True)
    assert mcrl.solve("Blackjack-v1", sticks).value == pytest.approx(-0.34999, abs=0.01)


@given(
    st.lists(
        st.tuples(
            st.integers(-9, 9),
            st.fixed_dictionaries({"a": st.floats(0, 1), "b": st.text(max_size=2)}),
        ),
        min_size=1,
    )
)
def test_a_stack_gives_back_its_rows(rows):
    assert list(unstack(stack(rows), len(rows))) == rows


def test_copies_that_share_one_game_are_noticed():
    game = Wait()

    class Shared(Wait):
        def reset(self, *, seed=None, options=None):
            type(self).taken = 0
            return 0, {}

        def step(self, action):
            type(self).taken += 1
            return self.taken, 1.0, self.taken >= 5, False, {}

    result = mcrl.predict(Shared, Model(), episodes=20)
    assert result.steps == 100 and "one at a time" in " ".join(result.notes)
    for source in (Shared, lambda: game):
        with pytest.raises(mcrl.McrlError, match="envs cannot be used on this environment"):
            mcrl.predict(source, ZEROS, envs=4)


def test_a_function_with_hidden_memory_is_not_interleaved():
    last = [0]

    def follows(seen):
        assert seen in (0, last[0] + 1)
        last[0] = seen
        return 0

    result = mcrl.predict(Wait, follows, envs=8, episodes=40, seed=0)
    assert "keeps something between calls, so episodes were played one at a time" in str(
        result.notes
    )


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda n: np.zeros(n + 1, int), r"one answer for each observation.* shape \(\d+,\)"),
        (lambda n: 0, "one answer for each observation.* gave one int"),
        (lambda n: np.zeros((n, 3)), "neither an action nor one probability for each"),
        (lambda n: np.full(n, np.nan), "gives nan for state 3"),
        (lambda n: np.full((n, 2), np.nan), "must sum to 1"),
        (lambda n: np.full((n, 2), 0.6), "must sum to 1"),
        (lambda n: np.full(n, 2), "gives 2 for state 3"),
        (lambda n: np.full(n, -1), "gives -1 for state 3"),
    ],
)
def test_a_bad_answer_names_the_episode_and_step(answer, message):
    lengths = mcrl.sample(Wait, ZEROS, episodes=8, envs=8, seed=3).lengths
    first = 1 + int(np.argmax(lengths > 3))

    def policy(seen):
        return answer(len(seen)) if seen.max() == 3 else np.zeros_like(seen)

    with pytest.raises(mcrl.McrlError, match=f"Episode {first}, step 3: .*{message}"):
        mcrl.predict(Wait, policy, batched=True, episodes=8, envs=8, seed=3)


def test_one_at_a_time_a_bad_answer_names_them_too():
    with pytest.raises(
        mcrl.McrlError, match=r"Episode \d+, step 3: The policy gives 7 for state 3"
    ):
        mcrl.predict(Wait, lambda seen: 7 * (seen == 3), seed=0)


def test_faults_of_the_users_code_name_their_place():
    class Fails(Wait):
        def step(self, action):
            return (*super().step(action)[:1], 1 / (30 - self.taken), False, False, {})

    class Pays(Wait):
        def step(self, action):
            return 0, np.nan, True, False, {}

    class Endless(Fails):
        def reset(self, *, seed=None, options=None):
            self.taken, self.length = 0, 99
            return 0, {}

    with pytest.raises(mcrl.McrlError, match=r"(?s)failed in episode 1\..*ZeroDivisionError"):
        mcrl.predict(Endless, ZEROS)
    with pytest.raises(mcrl.McrlError, match="Episode 1, step 0: the reward was nan"):
        mcrl.predict(Pays, ZEROS)
    with pytest.raises(mcrl.McrlError, match=r"(?s)failed on a stack of observations.*IndexError"):
        mcrl.predict(Wait, LEAN)


def test_a_recording_has_propensities_only_where_they_are_known(tmp_path):
    path = tmp_path / "log.csv"
    mcrl.record(Wait, Model(), episodes=20, out=path)
    assert "propensity" in path.read_text()
    result = mcrl.record(Wait, Model(), deterministic=False, episodes=20, out=path)
    assert "propensity" not in path.read_text() and "no propensities" in str(result.notes)
    draws = mcrl.Policy(
        lambda seen: np.random.default_rng().integers(2, size=len(seen)), batched=True
    )
    with pytest.raises(mcrl.McrlError, match="two different answers"):
        mcrl.record(Wait, draws, episodes=20, out=path)


def test_options_that_fit_no_policy_are_refused(tmp_path):
    (tmp_path / "ppo.zip").write_bytes(b"PK")
    for policy, options, message in [
        ("uniform", {"batched": True}, "no policy is a function"),
        (abs, {"deterministic": False}, "no policy is a model"),
        (tmp_path / "ppo.zip", {}, "looks like a saved model"),
    ]:
        with pytest.raises(mcrl.McrlError, match=message):
            mcrl.predict(Wait, policy, **options)
    with pytest.raises(mcrl.McrlError, match="envs does not apply"):
        mcrl.predict([[(0, 0, 1.0)]], envs=2)


def test_the_command_takes_the_flags(tmp_path):
    (file := tmp_path / "lean.py").write_text("def lean(seen):\n    return seen[:, 2] > 0\n")
    words = f"predict CartPole-v1 --policy {file}:lean --batched --envs 8 --seed 0 --episodes 50"
    printed = json.loads(CliRunner().invoke(app, [*words.split(), "--json"]).stdout)
    assert printed["value"] == mcrl.predict("CartPole-v1", LEAN, envs=8, seed=0, episodes=50).value
