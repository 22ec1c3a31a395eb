"""The work of `control` on a log: learn from some episodes, and compare on the others."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mcrl.api import learned, sampling
from mcrl.api.comparison import compare_on_log
from mcrl.api.control_setup import choose_method
from mcrl.api.session import Session
from mcrl.core.chunks import Chunk
from mcrl.core.episodes import Episodes, Trace, pair_keys
from mcrl.core.errors import McrlError
from mcrl.core.labels import Label
from mcrl.engine.agent import Agent, Agents
from mcrl.engine.cuts import Cuts
from mcrl.engine.experience import Experience
from mcrl.engine.run import Status
from mcrl.policies.policy import Policy
from mcrl.policies.rules import Origin, TableRule
from mcrl.results.types import Control
from mcrl.sources.base import Wants
from mcrl.sources.holdout import LogTrace, Share
from mcrl.sources.log_sampler import LogSampler
from mcrl.sources.log_source import LogSource

_COMPARED = (
    *("return_range", "range_origin", "estimator", "ess", "mean_weight", "largest_weight"),
    *("estimates", "sample", "verdict", "difference"),
)


def learn_from_log(session: Session) -> Control:
    options, source = session.options, session.source
    assert isinstance(source, LogSource)
    unused = ("episodes", "precision", "evaluation_episodes", "runs", "batch", "by_step")
    options.refuse("to a log, whose episodes are given", *unused)
    method = choose_method(session)
    behavior = None if options.behavior is None else Policy(options.behavior)
    whole = source.reader(
        session.task, behavior, [], Wants(actions=True, propensities=True, target_rows=True)
    )
    logged = _survey(session, whole)
    options.holdout = options.holdout or 0.5
    whole.share = Share(session.seed, options.holdout, held_out=False)
    trace = LogTrace.of((part.load() for part in whole.parts), session.seed, options.holdout)
    origin = Origin(learned=True, counts_steps=True, log=str(trace))
    agents = Agents([Agent(method, session.seed, np.zeros((0, len(whole.actions)), np.bool_))])

    def advance(chunks: Iterator[Chunk]) -> Iterator[tuple[Chunk, list[Agent]]]:
        for chunk in chunks:
            agent = agents[0].copy()
            for episodes in whole.batches(0, chunk):
                _experience(episodes).teach(agent)
                agent.close_curve_point()
            yield chunk, [agent]

    def report(status: Status) -> Control:
        agent = agents[0]
        states = agent.index.labels if agent.index else []
        best = zip(states, agent.best_tried().tolist(), strict=True)
        greedy = {state: whole.actions[action] for state, action in best if action >= 0}
        fallback = {
            state: {action: count / taken.total() for action, count in taken.items()}
            for state, taken in logged.items()
            if state not in greedy
        }
        result = Control(
            method="off-policy",
            episodes=agent.episodes,
            steps=agent.steps,
            confidence=options.confidence,
            interrupted=status != "finished",
            policy=learned.learned_policy(
                session, TableRule(greedy | fallback, None, origin), whole.actions
            ),
            table=learned.q_frame(
                session, agent, states, whole.actions, agent.values.visits[: agent.size] > 0
            ),
            curve=learned.curve_frame(agents),
            **session.describe("1 thread"),
        )
        if status == "finished":
            _compare(session, result, greedy, behavior)
        learned.add_unlearned(session, result, list(fallback), "acts as the log does")
        result.warnings += sampling.status_warnings(session, status, None, None)
        return result

    identity = partial(sampling.identify, session, [whole], behavior=behavior)
    run = session.run(agents, report, identity, None)
    progress = session.progress("Learning", len(whole.parts))
    return run.complete(advance(whole.chunks(None, run.next_chunk)), progress)


def _survey(session: Session, log: LogSampler) -> dict[Label, Counter[Label]]:
    """How often each state's actions were taken. Also checks the log's cuts."""
    taken: dict[Label, Counter[Label]] = defaultdict(Counter)
    cuts, count = Cuts(), 0
    for episodes in (batch for chunk in log.chunks(None) for batch in log.batches(0, chunk)):
        assert episodes.states is not None and episodes.actions is not None
        states, actions = episodes.state_labels, episodes.action_labels
        keys, codes = pair_keys(episodes.states, episodes.actions, len(states), len(actions))
        times = np.bincount(keys, minlength=len(codes))
        for code, each in zip(codes[times > 0].tolist(), times[times > 0].tolist(), strict=True):
            taken[states[code // len(actions)]][actions[code % len(actions)]] += each
        cuts.add(episodes)
        count += len(episodes)
    cuts.check(session.source.name, count, session.task.horizon)
    return taken


def _experience(episodes: Episodes) -> Experience:
    assert not (
        episodes.states is None or episodes.actions is None or episodes.propensities is None
    )
    met, states = np.unique(episodes.states, return_inverse=True)
    return Experience(
        Trace(states.astype(np.uint32), episodes.actions, episodes.rewards, episodes.propensities),
        episodes.starts,
        np.diff(episodes.starts).astype(np.int64),
        0,
        [episodes.state_labels[state] for state in met.tolist()],
        np.ones((len(met), len(episodes.action_labels)), np.bool_),
    )


def _compare(
    session: Session, result: Control, greedy: dict[Label, Any], behavior: Policy | None
) -> None:
    source, given = session.source, session.options
    assert isinstance(source, LogSource) and given.holdout is not None
    policy = learned.learned_policy(session, TableRule(greedy, None, Origin(True, True)), ())
    held_out = source.reader(session.task, behavior, [policy], Wants(states=False))
    held_out.share = Share(session.seed, given.holdout, held_out=True, else_as_logged=True)
    if not result.episodes or not any(
        True for chunk in held_out.chunks(None) for _ in held_out.batches(0, chunk)
    ):
        raise McrlError(
            f"{source.name} has too few episodes to learn from some and be judged on the others, "
            f"with --holdout {given.holdout:g}."
        )
    options = replace(given, save=None, resume=None, estimator="weighted")
    comparison = compare_on_log(
        replace(session, options=options, checkpoint=None), held_out, [policy], behavior
    )
    assert comparison.table is not None
    _, result.value, result.low, result.high = comparison.table.row(0)
    for name in _COMPARED:
        setattr(result, name, getattr(comparison, name))
    result.comparison, result.evaluation_episodes = comparison, comparison.episodes
    result.warnings = list(dict.fromkeys(result.warnings + comparison.warnings))
