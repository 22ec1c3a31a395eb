"""One contestant on one task, kept warm in its own process: `contestant.py WHO TASK CORES SECONDS`.

It prints a line when it is ready, then answers each seed that it reads with episodes a second.
"""

import sys
from importlib import import_module
from time import perf_counter

from machine import pin


def timed(run, episodes, seed):
    began = perf_counter()
    answer = run(episodes, seed)
    return answer, perf_counter() - began


def episodes_to_fill(run, seconds):
    """Every contestant gets the same time, as no one size suits speeds so far apart."""
    episodes = 1000
    run(episodes, 0)  # compiles
    while True:
        answer, took = timed(run, episodes, 0)
        episodes = round(answer.episodes * min(seconds / took, 30))
        # A pause can make a short call look long enough, so ask twice.
        if took > seconds / 2 and timed(run, answer.episodes, 0)[1] > seconds / 2:
            return episodes


def main(who, task, cores, seconds):
    pin(int(cores))
    replies, sys.stdout = sys.stdout, sys.stderr  # libraries print too
    run = getattr(import_module(f"with_{who}"), task)()
    check = getattr(import_module("checks"), task)
    episodes = episodes_to_fill(run, float(seconds))
    print("ready", file=replies, flush=True)
    for seed in sys.stdin:
        answer, took = timed(run, episodes, int(seed))
        check(answer)
        print(answer.episodes / took, file=replies, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
