"""From control's options to their defaults, and to the method that an agent follows."""

import math
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from mcrl.core.arrays import Floats
from mcrl.core.by_count import COUNTS, tabulated
from mcrl.core.errors import McrlError
from mcrl.methods.control import Exploration, Updating
from mcrl.options.groups import MethodName, StepSizeName
from mcrl.options.verbs import Improving
from mcrl.policies.q_table import CountLimit, Method

AnyOptions = TypeVar("AnyOptions", bound=Improving)

# The same for every task: each method's c, its first ε, and the returns that divide ε by √2.
# On-policy, states that explored at random would look too bad ever to be visited again.
_FORGETTING = {"exploring-starts": 10.0, "epsilon-soft": 6.0, "off-policy": 12.0}
_FIRST_EPSILON = {"exploring-starts": 1.0, "epsilon-soft": 0.5, "off-policy": 1.0}
_EPSILON_DECAY = {"exploring-starts": math.inf, "epsilon-soft": 400.0, "off-policy": 200.0}
_PLANNING_EPSILON = 0.05


def settled_for_control(
    options: AnyOptions, method: MethodName, step_size: StepSizeName
) -> AnyOptions:
    """With the defaults filled in. What does not apply is refused."""
    if method == "exploring-starts" or options.behavior is not None:
        options.refuse("here, where no ε-soft policy acts", "epsilon", "epsilon_decay")
    if method != "off-policy":
        options.refuse(f"to --method {method}, which follows its own policy", "behavior")
    if callable(options.epsilon):
        options.refuse("where ε is a function, which makes it decay as it likes", "epsilon_decay")
    visits = options.visits or ("every" if method == "off-policy" else "first")
    return replace(options, method=method, visits=visits, step_size=options.step_size or step_size)


def settled_for_planning(options: Improving, gamma: float, on_log: bool) -> Method:
    """The method of --markov. What does not apply is refused."""
    unused = ["method", "epsilon_decay", "visits", "step_size", "initial", "batch"]
    unused += ["behavior"] * (not on_log) + ["epsilon"] * callable(options.epsilon)
    options.refuse("with --markov, which counts steps and explores by optimism", *unused)
    epsilon = options.epsilon if isinstance(options.epsilon, float) else _PLANNING_EPSILON
    updating = Updating(gamma, off_policy=on_log, every_visit=True, alpha=0.0, forgetting=0.0)
    return Method("markov", updating, Exploration(epsilon, 0.0, False), initial=0.0)


def method_for(options: Improving, gamma: float, initial: float | None) -> Method:
    name, size, limits = str(options.method), options.step_size, list[CountLimit]()
    updating = Updating(
        gamma,
        off_policy=name == "off-policy",
        every_visit=options.visits == "every",
        alpha=size if isinstance(size, float) else 0.0,
        forgetting=_FORGETTING[name] if size == "forgetting" else 0.0,
        alpha_by_count=_by_count("step_size", size, 1, limits) if callable(size) else None,
    )
    if callable(options.epsilon):
        by_count = _by_count("epsilon", options.epsilon, 0, limits)
        exploration = Exploration(float(by_count[0]), 0.0, False, by_count)
    else:
        decay = options.epsilon_decay or (math.inf if options.epsilon else _EPSILON_DECAY[name])
        epsilon = options.epsilon or _FIRST_EPSILON[name]
        exploration = Exploration(
            epsilon, 1 / decay / epsilon / epsilon, name == "exploring-starts"
        )
    untried = -math.inf if updating.off_policy else math.inf
    is_default = size == "forgetting" and options.epsilon is None and not updating.every_visit
    return Method(
        name,
        updating,
        exploration,
        untried if initial is None else initial,
        tuple(limits),
        seeks_novelty=name == "epsilon-soft" and is_default,
    )


def _by_count(name: str, function: Any, first: int, limits: list[CountLimit]) -> Floats:
    """Where it fails only at a later count, that is noted in `limits`."""
    table = tabulated(function, first)
    for place in np.flatnonzero(np.isnan(table))[:1].tolist():
        count = int(COUNTS[place])
        try:
            outcome = f"is {function(count)!r}"
        except Exception as error:
            outcome = f"fails with {type(error).__name__}: {error}"
        problem = (
            f"{name}({count}) {outcome}. It must give a number from 0 to 1 for every count from "
            f"{first}."
        )
        if count == first:
            raise McrlError(problem)
        limits.append(CountLimit(int(COUNTS[place - 1]), name == "epsilon", problem))
    return table
