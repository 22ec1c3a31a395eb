"""The same episodes with other states, or with fewer steps."""

from dataclasses import replace

import numpy as np

from mcrl.core.arrays import Ints
from mcrl.core.episodes import AnyEpisodes, Episodes
from mcrl.core.labels import Index, Observe, Timed, plain
from mcrl.core.numbering import pairs_met
from mcrl.policies.bins import Grid


def with_a_state(episodes: AnyEpisodes) -> AnyEpisodes:
    """Actions that were logged without states are all taken in one."""
    if len(episodes.states) or not len(episodes.actions):
        return episodes
    return without_states(episodes)


def without_states(episodes: AnyEpisodes) -> AnyEpisodes:
    return episodes.but(states=np.zeros_like(episodes.actions), state_labels=[None])


def binned(episodes: Episodes, grid: Grid, observe: Observe) -> Episodes:
    labels = episodes.state_labels
    cells = (
        Timed(label.step, grid(seen)) if isinstance(label, Timed) else grid(seen)
        for label, seen in zip(labels, observe(list(map(plain, labels))), strict=True)
    )
    numbers = (index := Index()).add_all(list(cells)).astype(np.uint32)
    return episodes.but(states=numbers[episodes.states], state_labels=index.labels)


def first_steps(episodes: Episodes, kept: Ints) -> tuple[Episodes, Ints]:
    """So many of each episode's first steps, and which steps those are."""
    lengths = episodes.lengths
    rows = np.flatnonzero(episodes.step_numbers() < np.repeat(kept, lengths))
    starts = np.concatenate([[0], kept[kept > 0].cumsum()]).astype(np.uint32)
    return episodes.of_steps(rows, starts, (episodes.cut & (kept == lengths))[kept > 0]), rows


def timed(episodes: Episodes) -> Episodes:
    """With the step as a part of each state."""
    labels = episodes.state_labels
    states, pairs = pairs_met(episodes.step_numbers(), episodes.states, len(labels))
    timed_labels = [Timed(step, labels[state]) for step, state in pairs]
    return replace(episodes, states=states, state_labels=timed_labels)
