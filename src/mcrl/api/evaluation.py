"""The value of a learned policy, from episodes that it did not learn from."""

from dataclasses import replace
from functools import partial

from mcrl.api import sampling
from mcrl.api.options import Options
from mcrl.api.prediction import estimate
from mcrl.api.session import Session, settle
from mcrl.core.chunks import Chunk
from mcrl.core.seeds import derive
from mcrl.policies.policy import Policy
from mcrl.policies.rules import Rule
from mcrl.results.types import Prediction
from mcrl.sources.base import Wants

_SHARED = (
    *("gamma", "precision", "confidence", "return_range"),
    *("workers", "executor", "scheduler", "progress"),
)
_LONGEST_EPISODE_IN_PYTHON = 100_000
_DEFAULT_STEPS_IN_PYTHON = 400_000
_FEWEST_EPISODES = 30
_PILOT_EPISODES = 5


def evaluate(session: Session, rule: Rule, *purpose: object) -> Prediction:
    """`purpose` names the random stream."""
    given, stepped = session.options, session.source.path == "stepped"
    shared = {name: getattr(given, name) for name in _SHARED}
    options = Options(policy=Policy(rule), episodes=given.evaluation_episodes, **shared)
    # Learning's cut is no part of the task. An episode this long, though, is taken for a loop.
    task = replace(session.task, max_steps=None)
    if stepped and task.tail() is None:
        task = replace(task, max_steps=max(_LONGEST_EPISODE_IN_PYTHON, given.max_steps or 0))
    fresh = Session("predict", options, session.source, task, derive(session.seed, *purpose))
    if stepped and options.episodes is None and options.precision is None:
        options.episodes = _affordable_episodes(fresh)
    return settle(fresh, partial(estimate, title="Evaluating"))


def _affordable_episodes(session: Session) -> int:
    """The usual number, or fewer if they are long. Their length comes from other episodes, since
    stopping on the steps of those that are counted would bias the value."""
    sampler = session.source.sampler(session.task, session.options.policy, None, Wants())
    pilot = sampler.batches(derive(session.seed, "pilot"), Chunk(0, 0, _PILOT_EPISODES))
    affordable = _DEFAULT_STEPS_IN_PYTHON * _PILOT_EPISODES // sum(each.steps for each in pilot)
    return min(max(affordable, _FEWEST_EPISODES), sampling.default_episodes(sampler))
