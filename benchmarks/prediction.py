"""The speed and memory of `predict`: the public call, warm, intervals included."""

import tempfile
from functools import partial

import baselines
import gymnasium
from measuring import heading, in_new_process, race, row
from tasks import OFF_POLICY, Unknown, random_model

import mcrl

# Each task's id, policy, the same policy for the dict loop, discount, and episodes.
BLACKJACK = "Blackjack-v1", baselines.stick_on_20, baselines.stick_on_20, 1.0, 100_000_000
LAKE = "FrozenLake8x8-v1", "uniform", baselines.one_of_four, 0.99, 10_000_000


def by_hand(env_id, gamma, episodes):
    if env_id == "Blackjack-v1":
        return partial(baselines.blackjack_prediction, episodes, 1)
    moves = baselines.frozen_lake_moves()
    return partial(baselines.frozen_lake_prediction, episodes, 1, moves, gamma)


def compiled(env_id, policy, plain_policy, gamma, episodes):
    predict = partial(mcrl.predict, env_id, policy, gamma=gamma, episodes=episodes, seed=1)
    few = episodes // 10_000
    (loop, _), (hand, by_itself), (one, result), (two, _) = race(
        partial(baselines.dict_loop, env_id, plain_policy, gamma, few),
        by_hand(env_id, gamma, episodes),
        partial(predict, workers=1),
        partial(predict, workers=2),
    )
    assert abs(by_itself[0] - result.exact) < 2 * (result.high - result.low), (
        "the baseline is wrong"
    )
    loop *= episodes / few
    rates = f"{episodes / one / 1e6:.1f}M episodes, {result.steps / one / 1e6:.0f}M steps"
    row(f"{env_id}: a second, on one thread", rates, "")
    row(f"{env_id}: the hand-tuned loop over the dict loop", f"{loop / hand:,.0f}", "")
    row(f"{env_id}: one thread over the dict loop", f"{loop / one:,.0f}", "")
    row(f"{env_id}: one thread over the hand-tuned loop", f"{hand / one:.2f}", "1.5")
    row(f"{env_id}: two threads over one", f"{one / two:.2f}", "1.7")


def stepped(env_id, policy, plain_policy, gamma, episodes):
    episodes //= 4000
    env = Unknown(gymnasium.make(env_id, max_episode_steps=-1))
    (loop, (_, steps)), (ours, result) = race(
        partial(baselines.dict_loop, env, plain_policy, gamma, episodes),
        partial(mcrl.predict, env, policy, gamma=gamma, episodes=episodes, seed=1, workers=1),
    )
    ratio = result.steps / ours / (steps / loop)
    row(f"{env_id}: stepped over the dict loop", f"{ratio:.2f}", "0.9")


def off_policy(env_id, target, gamma, episodes):
    """Both run the uniform policy's episodes, so the rates are of the same work."""
    predict = partial(mcrl.predict, env_id, gamma=gamma, episodes=episodes, seed=1, workers=1)
    others = [partial(predict, target, behavior="uniform", estimator=name) for name in OFF_POLICY]
    (on, _), *off = race(partial(predict, "uniform"), *others, repeats=3)
    for name, (seconds, _) in zip(OFF_POLICY, off, strict=True):
        row(f"{env_id}: {name} over on-policy", f"{on / seconds:.2f}", "0.5" * (name == "weighted"))


def growth():
    def job(states=1000, length=20, episodes=1_000_000):
        model = random_model(states, length)
        return partial(mcrl.predict, model, "uniform", episodes=episodes, seed=1, workers=1)

    changes = {
        "ten times the episodes": job(episodes=10_000_000),
        "ten times the episode length": job(length=200),
        "ten times the states (10,000)": job(states=10_000),
        "100,000 states": job(states=100_000),
        "a million states": job(states=1_000_000),
    }
    (base, _), *changed = race(job(), *changes.values(), repeats=2)
    row("A random model of 1,000 states, a million episodes of 20 steps", f"{base:.2f} s", "")
    for name, (seconds, _) in zip(changes, changed, strict=True):
        row(f"Its cost with {name}", f"{seconds / base:.1f} times", "")


def whole_command():
    command = ["-m", "mcrl", "predict", "FrozenLake-v1", "--policy", "uniform", "--episodes"]
    with tempfile.TemporaryDirectory() as cache:
        first, *later = (
            in_new_process(*command, "1e4", NUMBA_CACHE_DIR=cache)[0] for _ in range(4)
        )
        few, many = (in_new_process(*command, n, NUMBA_CACHE_DIR=cache)[1] for n in ("1e7", "1e8"))
    row("Peak memory at 10 and 100 million episodes", f"{few:.0f} and {many:.0f} MB", "the same")
    row("A small command, the first time", f"{first:.1f} s", "15 s")
    row("A small command, once compiled", f"{min(later):.1f} s", "about 2 s")
    helps = (in_new_process("-m", "mcrl", "--help")[0] for _ in range(3))
    row("`mcrl --help`", f"{min(helps):.2f} s", "instant")


if __name__ == "__main__":
    heading("Prediction")
    whole_command()  # first, as a child's peak memory starts from its parent's
    for task in (BLACKJACK, LAKE):
        compiled(*task)
        stepped(*task)
    off_policy("Blackjack-v1", baselines.stick_on_20, 1.0, 10_000_000)
    off_policy("FrozenLake8x8-v1", [[0.2, 0.3, 0.3, 0.2]] * 64, 0.99, 1_000_000)
    growth()
