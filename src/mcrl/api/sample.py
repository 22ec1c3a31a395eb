"""A policy's episodes, in memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mcrl.api.job import Job, open_job, verb
from mcrl.core.chunks import Chunk
from mcrl.core.episodes import Episodes
from mcrl.core.errors import McrlError, NeverEndsError
from mcrl.core.labels import plain
from mcrl.core.numbering import only_met, renumbered
from mcrl.core.progress import Progress
from mcrl.options.verbs import SampleOptions
from mcrl.policies.policy import policies_of
from mcrl.run.pools import Pool
from mcrl.sources.base import Needs, Sampler
from mcrl.sources.stepped.spaces import observation_of

_MOST_STEPS = 200_000_000


@verb(SampleOptions)
def sample(options: SampleOptions) -> Episodes:
    """Play a policy's episodes, and give them whole, with their propensities.

    With the same seed they are the episodes that `predict` draws. They can be iterated over, given
    to a learner's `update`, or be the source of any verb that takes a log.
    """
    with open_job("sample", options) as (job, options), needing_an_end():
        job, sampler, space = player(job, options)
        count, batches, steps = int(options.episodes or sampler.default_episodes), [], 0
        pool = Pool.for_sampler(_Copies(sampler, job.seed), options, sampler, may_copy=False)
        with pool, Progress("Sampling", count, options.progress) as progress:
            for chunk, played in pool.map(sampler.chunks(count)):
                batches += played
                if (steps := steps + sum(each.steps for each in played)) > _MOST_STEPS:
                    raise McrlError(
                        f"These episodes pass the limit of {_MOST_STEPS:,} steps in memory. Pass "
                        "fewer --episodes, or write them to a file with record."
                    )
                progress.update(chunk.first + chunk.size, chunk.first + chunk.size)
    episodes = _joined(batches)
    if space is not None:
        observations = tuple(observation_of(space, label) for label in episodes.state_labels)
        episodes = replace(episodes, observations=observations)
    return episodes.locked()


def player(job: Job, options: SampleOptions) -> tuple[Job, Sampler, Any]:
    """The sampler of whole episodes, and the space of their states if those are observations."""
    policy = policies_of(options, "policy")["policy"]
    job = job.able_to_run(Needs(), {"policy": policy})
    sampler = job.source.player(job.task, policy)
    return job, sampler, policy and job.source.observation_space(policy)


@contextmanager
def needing_an_end() -> Iterator[None]:
    """Where there is no discount to suggest."""
    try:
        yield
    except NeverEndsError as error:
        cause = error.for_command.partition(" Pass ")[0]
        raise NeverEndsError(f"{cause} Pass --horizon to keep the first steps.") from None


@dataclass(frozen=True)
class _Copies:
    sampler: Sampler
    seed: int

    def __call__(self, chunk: Chunk) -> list[Episodes]:
        """A sampler reuses its arrays, and may label many states that were not met."""
        copies = []
        for episodes in self.sampler.batches(self.seed, chunk):
            states, labels = only_met(episodes.states, episodes.state_labels)
            steps = np.arange(episodes.steps)
            copy = episodes.of_steps(steps, episodes.starts.copy(), episodes.cut_or_not.copy())
            copy = replace(copy, states=states, state_labels=list(map(plain, labels)))
            if not self.sampler.actions:
                actions, labels = only_met(copy.actions, copy.action_labels)
                copy = replace(copy, actions=actions, action_labels=labels)
            copies.append(copy)
        return copies


def _joined(batches: list[Episodes]) -> Episodes:
    states, state_labels = renumbered(
        [b.states for b in batches], [b.state_labels for b in batches]
    )
    actions, action_labels = renumbered(
        [b.actions for b in batches], [b.action_labels for b in batches]
    )
    lengths = np.concatenate([[0], *(each.lengths for each in batches)])
    return Episodes(
        starts=lengths.cumsum().astype(np.uint32),
        states=states,
        actions=actions,
        rewards=np.concatenate([each.rewards for each in batches]),
        propensities=np.concatenate([each.propensities for each in batches]),
        cut=np.concatenate([each.cut for each in batches]),
        state_labels=tuple(state_labels),
        action_labels=tuple(action_labels),
    )
