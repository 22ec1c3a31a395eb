"""Control's defaults, and the trainer for each kind of source."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mcrl.api.session import Session
from mcrl.core.arrays import Flags
from mcrl.core.chunks import Schedule
from mcrl.core.errors import McrlError, NeverEndsError
from mcrl.core.labels import Label
from mcrl.engine.agent import Method
from mcrl.engine.stepped_training import SteppedTrainer
from mcrl.engine.training import CompiledTrainer
from mcrl.engine.training_jobs import Trainer
from mcrl.methods.control import Exploration, Rule
from mcrl.models.graph import can_end, reachable, steps_to_end
from mcrl.models.model import Model
from mcrl.policies.policy import Policy
from mcrl.sources.base import DEFAULT_MAX_STEPS, Task, Wants
from mcrl.sources.compiled_simulator import CompiledSimulatorSource
from mcrl.sources.faults import not_soft
from mcrl.sources.model_source import ModelSource
from mcrl.sources.play import ModelStage, Stage
from mcrl.sources.rehearsal import rehearse
from mcrl.sources.stepped import SteppedSource
from mcrl.sources.stepping import Cutoff
from mcrl.sources.tabulated import tabulate

# The same for every task: each method's c, its first ε, and the returns that divide ε by √2.
# On-policy, states that explored at random would look too bad ever to be visited again.
_FORGETTING = {"exploring-starts": 10.0, "epsilon-soft": 8.0, "off-policy": 12.0}
_FIRST_EPSILON = {"exploring-starts": 1.0, "epsilon-soft": 0.5, "off-policy": 1.0}
_EPSILON_DECAY = {"exploring-starts": math.inf, "epsilon-soft": 400.0, "off-policy": 200.0}
# Greedy policies loop, so episodes are cut. Dropping those would leave nothing to learn from.
_SHORTEST_WINDOW = 500
_NEGLIGIBLE_FOR_CHOOSING = 1e-3
_LONGEST_TAIL = 20_000
_DEFAULT_BATCH = 256
_LONGEST_HORIZON_BY_STEP = 20
_DEFAULT_STEPS_IN_PYTHON = 1_000_000


def task_to_learn(session: Session) -> Task:
    """A table with a row for every step of a long horizon gets too few returns in each. So the
    policy ignores the step, and a discount whose episodes last as long stands in for the limit."""
    task, options = session.task, session.options
    if task.horizon is None:
        options.refuse("without a --horizon", "by_step")
    if task.horizon is None or task.horizon <= _LONGEST_HORIZON_BY_STEP or options.by_step:
        return task
    return Task(min(task.gamma, 1 - 1 / task.horizon), None, task.horizon, task.start)


def choose_method(session: Session) -> Method:
    """Fills in the options' defaults."""
    options, source = session.options, session.source
    if options.method is None:
        options.method = "exploring-starts" if source.starts_anywhere else "epsilon-soft"
        if options.given("epsilon") or options.given("epsilon_decay"):
            options.method = "epsilon-soft"
        if session.on_log or options.behavior is not None:
            options.method = "off-policy"
    name, off_policy = options.method, options.method == "off-policy"
    if session.on_log and not off_policy:
        raise McrlError(f"--method {name} chooses its own actions. On a log, use off-policy.")
    if name == "exploring-starts" and not source.starts_anywhere:
        raise McrlError(
            f"Exploring starts begin in any state, and {source.name} cannot. Pass --set-state, a "
            "function of (env, state) that sets it (not with bins or features, which lose the "
            "state); give a Simulator `start_anywhere`; or use --method epsilon-soft."
        )
    if name == "exploring-starts" or options.behavior is not None or session.on_log:
        options.refuse("here, where no ε-soft policy acts", "epsilon", "epsilon_decay")
    if not off_policy:
        options.refuse(f"to --method {name}, which follows its own policy", "behavior")

    options.visits = options.visits or ("every" if off_policy else "first")
    options.step_size = options.step_size or ("average" if session.on_log else "forgetting")
    forgetting = _FORGETTING[name] if options.step_size == "forgetting" else 0.0
    rule = Rule(
        session.task.gamma, off_policy, options.visits == "every", options.alpha or 0.0, forgetting
    )
    decay = options.epsilon_decay or (math.inf if options.epsilon else _EPSILON_DECAY[name])
    epsilon = options.epsilon or _FIRST_EPSILON[name]
    exploration = Exploration(epsilon, 1 / decay / epsilon / epsilon, name == "exploring-starts")
    untried = -math.inf if off_policy else math.inf
    return Method(rule, exploration, untried if options.initial is None else options.initial)


@dataclass
class Setup:
    trainer: Trainer
    legal: Flags  # no rows where states are labelled as they turn up
    schedule: Schedule
    default_episodes: int
    states: Sequence[Label] | None = None
    model: Model | None = None
    stand_in: Task | None = None  # what is learned, where that is not the task itself
    needed: Flags | None = None  # the states in which the policy may have to act
    default_steps: float = math.inf  # a run of no stated length also stops after this many


def set_up(session: Session, behavior: Policy | None) -> Setup:
    options, source = session.options, session.source
    if isinstance(source, SteppedSource):
        setup = _stepped(session, source, behavior)
        on_workers = options.workers is not None or options.where.elsewhere
        # A resumed run keeps its batch size, or its lack of one, whatever the workers now are.
        if options.runs == 1 and on_workers and options.resume is None:
            options.batch = options.batch or _DEFAULT_BATCH
    else:
        assert isinstance(source, ModelSource | CompiledSimulatorSource)
        setup = _compiled(session, source, behavior)
    if options.batch is not None:
        setup.schedule = Schedule(options.batch, options.batch)
    return setup


def _cutoff(task: Task, window: int) -> Cutoff:
    """Without a discount the tail is as long as the window, so that every visit to a loop is
    charged for it, however near the cut."""
    if task.horizon is not None:
        return Cutoff(task.horizon, is_horizon=not task.inferred)
    window = task.max_steps or window
    return Cutoff(window, min(task.tail(_NEGLIGIBLE_FOR_CHOOSING) or window, _LONGEST_TAIL))


def _stepped(session: Session, source: SteppedSource, behavior: Policy | None) -> Setup:
    task = session.task
    cutoff = _cutoff(task, max(_SHORTEST_WINDOW, source.time_limit or 0))
    if task.horizon is None and task.max_steps is None:
        # An episode that still meets new states is not looping, however long it is.
        cutoff = replace(cutoff, window=DEFAULT_MAX_STEPS, patience=cutoff.window)
    label, move = source.require_states("control needs a table of states"), source.mover(task)
    acting = None if behavior is None else source.bind(behavior, task, "The behaviour")
    if acting is not None:
        rehearse(source.world, label, move, acting)
    trainer = SteppedTrainer(source.world, label, task.horizon is not None, cutoff, acting, move)
    unknown = np.zeros((0, len(source.actions)), np.bool_)
    return Setup(
        trainer, unknown, Schedule(8, 1024), 10_000, default_steps=_DEFAULT_STEPS_IN_PYTHON
    )


def _compiled(
    session: Session, source: ModelSource | CompiledSimulatorSource, behavior: Policy | None
) -> Setup:
    task, model = session.task, None
    stage: Stage
    needed: Any
    if isinstance(source, ModelSource):
        model = source.model_for(task)
        states, legal, reached = model.states, model.legal, reachable(model) >= 0
        ends = bool(can_end(model)[model.start > 0].all())
        if not ends and task.tail() is None:
            raise NeverEndsError(
                f"No policy ends every episode of {source.name}, so without a discount none has a "
                "value. Pass --horizon to make the first steps the task, or a --gamma below 1."
            )
        stage, window = ModelStage(model, reached), 10 * int(steps_to_end(model)[reached].max())
        needed = legal.any(axis=1)
        if task.start is None:
            needed &= np.bincount(model.observed[reached], minlength=len(states)) > 0
    else:
        (states, legal), stage = source.table_for(task), source.stage(task)
        needed = legal.any(axis=1)
        length = source.sampler(
            replace(task, max_steps=100_000), Policy(), None, Wants()
        ).steps_per_episode
        ends, window = length < 100_000, 4 * int(length) if length < 100_000 else 0

    cutoff = _cutoff(task, max(_SHORTEST_WINDOW, window))
    acting = tabulate(source.bind(behavior or Policy(), task, "The behaviour"), states, legal)
    for state, action in np.argwhere(legal & (acting.matrix == 0) & needed[:, None])[:1]:
        raise (
            not_soft(source.actions[action], states[state])
            if acting.covered[state]
            else acting.fault(state)
        )
    fixed = None if behavior is None else acting.matrix
    trainer = CompiledTrainer(stage, cutoff, fixed, acting.fault)
    # Each chunk copies the tables, so it must be long enough to repay that.
    schedule = Schedule(max(256, len(states) // 8), max(500_000, len(states) // 8))
    return Setup(
        trainer, legal, schedule, 1_000_000 if ends else 100_000, states, model, needed=needed
    )
