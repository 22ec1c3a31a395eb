"""The jobs of the other benchmarks, beside mcrl 0.1.0. A warm process of each takes turns."""

import os
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import gymnasium
from baselines import stick_on_20
from measuring import heading, race, row, unpack_release
from tasks import Unknown, random_model

import mcrl

LAKE, LEANING = "FrozenLake8x8-v1", [[0.2, 0.3, 0.3, 0.2]] * 64
predict, compare, control = (
    partial(verb, seed=1, workers=1) for verb in (mcrl.predict, mcrl.compare, mcrl.control)
)


def stepped(env_id):
    return Unknown(gymnasium.make(env_id, max_episode_steps=-1))


def off_policy(estimator):
    options = {"behavior": "uniform", "gamma": 0.99, "estimator": estimator}
    return partial(predict, LAKE, LEANING, episodes=1e6, **options)


def on_random_model(states):
    model = cache(partial(random_model, states, 20))
    return lambda: predict(model(), "uniform", episodes=1e6)


JOBS = {
    "Blackjack prediction": partial(predict, "Blackjack-v1", stick_on_20, episodes=1e8),
    "FrozenLake prediction": partial(predict, LAKE, "uniform", gamma=0.99, episodes=1e7),
    "Blackjack off-policy": partial(
        predict, "Blackjack-v1", stick_on_20, behavior="uniform", episodes=1e7
    ),
    **{
        f"FrozenLake off-policy, {name}": off_policy(name)
        for name in ("weighted", "per-decision", "discounting-aware", "doubly-robust")
    },
    "Blackjack comparison": partial(compare, "Blackjack-v1", stick_on_20, "uniform", episodes=1e7),
    "Blackjack control": partial(control, "Blackjack-v1", method="epsilon-soft", episodes=2e7),
    "Taxi control": partial(control, "Taxi-v4", gamma=0.99, episodes=1e6),
    "Racetrack control": partial(control, "mcrl/Racetrack-v0", episodes=1e6),
    "A random model of 10,000 states": on_random_model(10_000),
    "A random model of a million states": on_random_model(1_000_000),
    "Blackjack, stepped": partial(predict, stepped("Blackjack-v1"), stick_on_20, episodes=25_000),
    "FrozenLake, stepped": partial(predict, stepped(LAKE), "uniform", gamma=0.99, episodes=2500),
    "A tiny call: 1,000 episodes": partial(predict, "FrozenLake-v1", "uniform", episodes=1000),
}


def serve():
    for name in sys.stdin:
        JOBS[name.strip()]()
        print(flush=True)


def server(environment):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [sys.executable, __file__, "--serve"], env=os.environ | environment, **pipes
    )


def ask(process, name):
    print(name, file=process.stdin, flush=True)
    assert process.stdout.readline(), f"{name} failed"


if __name__ == "__main__":
    if sys.argv[1:] == ["--serve"]:
        raise SystemExit(serve())
    heading("Beside mcrl 0.1.0", "Job", "Seconds", "Time over 0.1.0", "Target")
    with (
        tempfile.TemporaryDirectory() as folder,
        server(unpack_release(Path(folder))) as released,
        server({}) as current,
    ):
        for name in sys.argv[1:] or JOBS:
            turns = (partial(ask, process, name) for process in (released, current))
            (before, _), (now, _) = race(*turns)
            row(name, f"{now:.3f}", f"{now / before:.2f}", "1.05 at most")
