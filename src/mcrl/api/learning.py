"""The work of `control` on a simulator: learn, then evaluate on fresh episodes."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

from mcrl.api import sampling
from mcrl.api.control_setup import choose_method, set_up, task_to_learn
from mcrl.api.judging import Judge
from mcrl.api.session import Session
from mcrl.core.chunks import Chunk
from mcrl.core.seeds import derive
from mcrl.engine.agent import Agent, Agents
from mcrl.engine.pools import Pool, Workers
from mcrl.engine.run import check_follows_on
from mcrl.engine.training_jobs import PlayJob, TrainingJob
from mcrl.policies.policy import Policy
from mcrl.results.types import Control
from mcrl.sources.base import Sampler, Wants


def learn_by_playing(session: Session) -> Control:
    options = session.options
    options.refuse(
        "to a simulator, where fresh episodes evaluate the policy", "holdout", "max_weight"
    )
    learning = replace(session, task=task_to_learn(session))
    method = choose_method(learning)
    behavior = None if options.behavior is None else Policy(options.behavior)
    setup = set_up(learning, behavior)
    setup.stand_in = None if learning.task == session.task else learning.task
    agents = Agents(
        Agent(method, derive(session.seed, "run", run), setup.legal) for run in range(options.runs)
    )
    episodes, judge = options.episodes or setup.default_episodes, Judge(session, setup)
    job = TrainingJob(setup.trainer, options.batch is not None)
    spreads_batches = job.batched and options.runs == 1
    stepped = session.source.path == "stepped"

    def on_workers(items: list[Any]) -> list[Any]:
        return [result for _, result in pool.map(items)]

    def advance(chunks: Iterator[Chunk]) -> Iterator[tuple[Chunk, list[Agent]]]:
        for chunk in chunks:
            check_follows_on(chunk, agents.episodes)
            if options.episodes is None and agents[0].steps >= setup.default_steps:
                return
            if spreads_batches:
                later = [job((agents[0], chunk), on_workers)]
            else:
                later = on_workers([(agent, chunk) for agent in agents])
            for agent in later:
                judge.mark_curve(agent)
            yield chunk, later

    @cache
    def sample_of_task() -> Sampler:
        """By which a saved run knows the user's code, and workers show that they run the same."""
        short = replace(session.task, gamma=min(options.gamma, 0.9))
        return session.source.sampler(short, behavior or Policy(), None, Wants())

    def identity() -> dict[str, Any]:
        return sampling.identify(session, [sample_of_task()], behavior=behavior)

    spreads = spreads_batches or options.runs > 1
    with Pool(
        PlayJob(setup.trainer) if spreads_batches else job,
        options.where if spreads else Workers(1),
        [sample_of_task()] if spreads and setup.model is None else [],
        threaded=not stepped,
        may_copy=stepped and options.runs > 1 and not session.source.shared,
    ) as pool:
        run = session.run(
            agents,
            lambda status: judge.report(agents, status, pool.description),
            identity,
            episodes,
        )
        chunks = setup.schedule.chunks(episodes, run.next_chunk)
        return run.complete(advance(chunks), session.progress("Learning", episodes))
