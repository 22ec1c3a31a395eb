"""Every verb and estimator on every kind of source, small and large, from Python and the command.

None of the tasks is one that the sampler was tuned on. A slow corner shows as a low rate beside
its neighbours.

    python benchmarks/corners.py [ratios] [first_runs] [everything]
"""

import shlex
import sys
import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path

import polars as pl
from measuring import heading, in_new_process, race, row
from tasks import OFF_POLICY, epsilon_greedy

import mcrl

TASKS = Path(__file__).with_name("tasks.py")
ONE_THREAD = {"seed": 1, "workers": 1}


def per_step(name, target, base, *others):
    """Each job's steps a second, over those of the first."""
    (seconds, result), *timed = race(base, *others, repeats=3)
    for title, goal, (own_seconds, own) in zip(name, target, timed, strict=True):
        row(title, f"{own.steps / own_seconds / (result.steps / seconds):.2f}", goal)


def ratios():
    heading("Corners: over on-policy `predict`, per step")
    taxi = partial(mcrl.predict, "Taxi-v4", gamma=0.99, episodes=20_000, **ONE_THREAD)
    names, targets = ("weighted-per-decision", "doubly-robust"), (0.1, 0.4)
    for epsilon in (0.1, 0.9):
        policy = epsilon_greedy("Taxi-v4", epsilon)
        jobs = (partial(taxi, policy, behavior="uniform", estimator=name) for name in names)
        titles = [f"`{name}` on Taxi, for ε = {epsilon} from uniform play" for name in names]
        per_step(titles, targets, partial(taxi, "uniform"), *jobs)
    lake = {"gamma": 0.99, "episodes": 2_000_000, **ONE_THREAD}
    leaning = [[0.2, 0.3, 0.3, 0.2]] * 64
    per_step(
        ["`compare` on FrozenLake 8x8", "`predict` there with a horizon of 200"],
        [0.5, 0.6],
        partial(mcrl.predict, "FrozenLake8x8-v1", "uniform", **lake),
        partial(mcrl.compare, "FrozenLake8x8-v1", leaning, "uniform", **lake),
        partial(mcrl.predict, "FrozenLake8x8-v1", "uniform", horizon=200, **lake),
    )
    for name, write in ("log.parquet", "write_parquet"), ("log.csv", "write_csv"):
        record = partial(mcrl.record, "Taxi-v4", "uniform", episodes=5000, out=name, seed=1)
        record(out="frame.parquet")
        frame = pl.read_parquet("frame.parquet").rechunk()
        (theirs, _), (ours, result) = race(partial(getattr(frame, write), name), record, repeats=3)
        rate = f"{result.steps / ours / 1e6:.0f} million steps a second"
        row(f"The time of `record` to {name} over Polars', at {rate}", f"{ours / theirs:.2f}", 1.5)


def first_runs():
    heading(
        "Corners: the first command after installing", "Command", "First, s", "Later, s", "Target"
    )
    for command in (
        "predict FrozenLake-v1 --policy uniform",
        "compare FrozenLake-v1 --policy uniform --baseline always:1",
        "control FrozenLake-v1 --episodes 10000",
    ):
        with tempfile.TemporaryDirectory() as cache:
            first, later = (
                in_new_process("-m", "mcrl", *command.split(), NUMBA_CACHE_DIR=cache)[0]
                for _ in range(2)
            )
        row(f"`{command}`", f"{first:.1f}", f"{later:.1f}", 3)


def jobs_on_simulators():
    """Each is a source, a verb, its options, and the episodes of a large run."""
    both = {"policy": "uniform", "baseline": "always:0"}
    for source, large, can_weigh in [
        ("CliffWalkingSlippery-v1", 20_000, True),
        (f"{TASKS}:compiled_queue", 500_000, True),
        (f"{TASKS}:stepped_queue", 5_000, True),
        (f"{TASKS}:stepped_taxi", 100, True),
        ("Acrobot-v1", 300, False),
    ]:
        task = {"gamma": 0.95} if can_weigh else {"horizon": 100}
        own = task | {"policy": "uniform"}
        yield source, "predict", own, large
        yield source, "predict", own | {"basis": "tiles"}, large // 4
        yield source, "compare", task | both, large // 2
        yield source, "rank", task | {"policies": ["uniform", "always:0", "always:1"]}, large // 3
        yield source, "control", task | {"evaluation_episodes": 10}, large
        yield source, "record", {"policy": "uniform", "horizon": 100, "out": "out.parquet"}, large
        if not can_weigh:
            yield source, "predict", own | {"envs": 64}, large
            continue
        yield source, "predict", own | {"values": "action", "visits": "every"}, large
        yield source, "predict", own | {"step_size": 0.01}, large
        yield source, "predict", own | {"estimator": "control-variates"}, min(large // 4, 5000)
        yield (
            source,
            "control",
            task | {"markov": True, "evaluation_episodes": 10},
            min(large, 5000),
        )
        for name in OFF_POLICY:
            weighed = {"policy": "always:1", "behavior": "uniform", "estimator": name}
            yield source, "predict", task | weighed, large


def jobs_on_logs(episodes):
    for name in (f"queue{episodes}.parquet", f"queue{episodes}.csv"):
        mcrl.record(f"{TASKS}:compiled_queue", "uniform", episodes=episodes, out=name, seed=0)
        yield name, "predict", {}
        yield name, "predict", {"basis": "fourier"}
        yield name, "compare", {"policy": "always:1"}
        yield name, "compare", {"policy": "always:1", "markov": True}
        yield name, "rank", {}
        yield name, "control", {}
        yield name, "control", {"markov": True}
        for estimator in OFF_POLICY if name.endswith(".parquet") else ():
            yield name, "predict", {"policy": "always:1", "estimator": estimator}


def words(options):
    for name, value in options.items():
        flag = "--policy" if name == "policies" else "--" + name.replace("_", "-")
        for each in value if isinstance(value, list) else [value]:
            yield from [flag] if each is True else [flag, str(each)]


def measure(verb, options, small, large):
    """`small` and `large` are each a source, and more options."""
    call = getattr(mcrl, verb)
    ((few, _),) = race(partial(call, small[0], **options, **small[1]), repeats=2)
    ((many, result),) = race(partial(call, large[0], **options, **large[1]), repeats=1)
    command, _ = in_new_process("-m", "mcrl", verb, large[0], *words(options | large[1]))
    shown = {k: v for k, v in options.items() if k not in ("gamma", "evaluation_episodes", "out")}
    title = f"`{verb} {large[0].rpartition(':')[2]} {shlex.join(words(shown))}`"
    rate = f"{result.steps / many / 1e6:.3g}" if result.steps else ""
    row(title, f"{1000 * few:.0f}", f"{many:.2f}", rate, f"{command:.1f}")


def everything():
    columns = "Small, ms", "Large, s", "Million steps a second", "Large by the command, s"
    heading("Corners: every job, on one core", "Job", *columns)
    for source, verb, options, large in jobs_on_simulators():
        sizes = ((source, {"episodes": count, **ONE_THREAD}) for count in (10, large))
        measure(verb, options, *sizes)
    for small, large in zip(jobs_on_logs(100), jobs_on_logs(100_000), strict=True):
        measure(*small[1:], (small[0], {"workers": 1}), (large[0], {"workers": 1}))
    for policy in ({}, {"policy": "uniform"}):
        measure("solve", policy | {"gamma": 0.99}, ("Taxi-v4", {}), ("mcrl/Racetrack-v0", {}))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for part in (ratios, first_runs, everything):
            if part.__name__ in (sys.argv[1:] or [part.__name__]):
                part()
