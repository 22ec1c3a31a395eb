"""Race the contestants on each simulated task, taking turns so that noise falls on all alike."""

import subprocess
import tempfile
from contextlib import ExitStack, suppress

from environments import MAIN, Unavailable, last_line, say

NAMES = {
    "dict_loop": "Dict loop over Gymnasium",
    "envpool": "EnvPool with NumPy",
    "gymnax": "gymnax, jit and vmap",
    "tuned_gymnax": "gymnax with a custom generator",
    "jax": "Hand-written JAX",
    "mcrl": "mcrl",
}
# Each task's title, and how many times each peer's speed mcrl should reach.
TASKS = {
    "blackjack_prediction": ("Blackjack prediction", {"envpool": 75, "jax": 1}),
    "blackjack_control": ("Blackjack control", {"envpool": 75}),
    "lake_prediction": ("FrozenLake 8x8 prediction", {"gymnax": 15, "tuned_gymnax": 15, "jax": 1}),
}


class Contestant:
    def __init__(self, stack, *arguments):
        self.errors = stack.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
        self.process = subprocess.Popen(
            MAIN.command("contestant.py", *arguments),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.errors,
            bufsize=0,
        )
        stack.enter_context(self.process)
        stack.callback(self.process.kill)
        self._reply()

    def _reply(self):
        if line := self.process.stdout.readline():
            return line
        self.errors.seek(0)
        raise Unavailable(last_line(self.errors.read()))

    def speed(self, seed):
        with suppress(BrokenPipeError):  # the missing reply says why
            self.process.stdin.write(b"%d\n" % seed)
        return float(self._reply())


def race(task, cores, seconds, repeats, missing):
    """Each contestant's best speed, and the reason for each that has none."""
    entrants = ["dict_loop", *TASKS[task][1], "mcrl"]
    failures = {who: missing[who] for who in entrants if who in missing}
    contestants, speeds = {}, {}
    with ExitStack() as stack:
        for seed in range(1, repeats + 1):
            for who in [who for who in entrants if who not in failures]:
                try:
                    if who not in contestants:
                        contestants[who] = Contestant(stack, who, task, cores, seconds)
                    speeds[who] = max(speeds.get(who, 0), contestants[who].speed(seed))
                except Unavailable as reason:
                    failures[who] = str(reason)
                    speeds.pop(who, None)
    return speeds, failures


def measure(report, core_counts, seconds, repeats, missing):
    report.header(
        "Work", "Cores", "Contestant", "Episodes/s", "× dict loop", "mcrl is", "Target", "Met"
    )
    for task, (title, targets) in TASKS.items():
        for cores in core_counts:
            say(f"Timing {title}, cores: {cores}")
            speeds, failures = race(task, cores, seconds, repeats, missing)
            for who, speed in speeds.items():
                cells = [title, cores, NAMES[who], f"{speed:,.0f}"]
                cells.append(f"{speed / speeds['dict_loop']:,.0f}" if "dict_loop" in speeds else "")
                if who in targets and "mcrl" in speeds:
                    cells += report.against(speeds["mcrl"] / speed, targets[who])
                report.row(*cells)
            for who, reason in failures.items():
                report.row(title, cores, NAMES[who], "not measured")
                report.failure(f"{NAMES[who]} was not measured on {title}: {reason}")
