"""Users' simulators: compiled beside a loop written by hand, and slow ones on several workers."""

import logging
import time
from functools import partial

import cloudpickle
import numba
import numpy as np
from distributed import LocalCluster
from measuring import heading, race, row
from tasks import PLACES, compiled_queue, reset, step

import mcrl
from mcrl.core.chunks import Chunk
from mcrl.estimators.base import Estimation
from mcrl.estimators.weighted import Weighted
from mcrl.learners.prediction.value_report import ValueReport
from mcrl.options.verbs import PredictOptions
from mcrl.run.feeds import Apart
from mcrl.sources.base import Needs
from mcrl.sources.opening import open_source
from mcrl.sources.task import Task

GAMMA = 0.99


compiled_step = numba.njit(step)


@numba.njit
def by_hand(episodes, policy, rng):
    """The same first-visit prediction, with no interval."""
    totals, counts, first = np.zeros(PLACES), np.zeros(PLACES), np.zeros(PLACES, np.int64)
    seen_in, states, rewards = (
        np.zeros(PLACES, np.int64),
        np.empty(10_000, np.int64),
        np.empty(10_000),
    )
    for episode in range(1, episodes + 1):
        state, steps, ended = 0, 0, False
        while not ended:
            if seen_in[state] != episode:
                seen_in[state], first[state] = episode, steps
            states[steps] = state
            state, rewards[steps], ended = compiled_step(state, policy[state], rng)
            steps += 1
        G = 0.0
        for t in range(steps - 1, -1, -1):
            G = GAMMA * G + rewards[t]
            if first[states[t]] == t:
                totals[states[t]] += G
                counts[states[t]] += 1
    return totals[0] / counts[0]


def compiled(episodes=1_000_000):
    policy = (np.arange(PLACES) > 3).astype(np.int64)
    (hand, expected), (ours, result) = race(
        partial(by_hand, episodes, policy, np.random.default_rng(0)),
        partial(
            mcrl.predict, compiled_queue, policy, gamma=GAMMA, episodes=episodes, seed=1, workers=1
        ),
    )
    assert abs(result.value - expected) < 2 * (result.high - result.low), "the estimates differ"
    row("A compiled Simulator over the same loop by hand", f"{hand / ours:.2f}", "0.9")


def slow_step(place, action, rng):
    """A millisecond of real work, not of sleep."""
    until = time.thread_time() + 0.001
    while time.thread_time() < until:
        pass
    return place + 1, rng.random(), place == 9


def on_workers(address, episodes=1000):
    predict = partial(mcrl.predict, mcrl.Simulator(reset, slow_step, 2), "uniform", seed=1)
    (one, here), (processes, there), (dask, far) = race(
        partial(predict, episodes=episodes, workers=1),
        partial(predict, episodes=episodes, workers=2),
        partial(predict, episodes=episodes, scheduler=address),
        repeats=1,
    )
    assert here.value == there.value == far.value, "the results differ"
    row("1 ms a step, for 10 s: two processes over one", f"{one / processes:.2f}", "1.8")
    row("Two Dask workers over two processes", f"{processes / dask:.2f}", "0.85")


def cost_of_a_chunk(address):
    """What the calling process, which merges every chunk, spends on each."""
    for states in (100, 10_000):
        simulator = mcrl.Simulator(reset, partial(wander, states), 2)
        options = PredictOptions(simulator, workers=1)
        sampler = open_source(options, 0).sampler(Task(), mcrl.Policy(), None, Needs())
        learner = mcrl.Predictor.following(Weighted(Estimation(1.0)), ValueReport(sampler, options))
        ((_, summary),) = Apart(sampler, learner, 0, options).parts(iter([Chunk(0, 10**6, 1024)]))
        size, episodes = len(cloudpickle.dumps(summary)), 60_000
        began = time.process_time()
        mcrl.predict(simulator, "uniform", episodes=episodes, scheduler=address)
        cost = (time.process_time() - began) / len(list(sampler.chunks(episodes)))
        row(f"{states:,} states: a summary's size", f"{size / 1000:,.0f} kB", "")
        row("The caller's and scheduler's time for a chunk", f"{1000 * cost:.1f} ms", "")


def wander(states, state, action, rng):
    return int(rng.random() * states), 1.0, rng.random() < 0.03


if __name__ == "__main__":
    heading("Simulators")
    compiled()
    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}
    with LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster:
        on_workers(cluster.scheduler_address)
        cost_of_a_chunk(cluster.scheduler_address)
