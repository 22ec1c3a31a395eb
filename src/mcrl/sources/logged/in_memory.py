"""An `Episodes`, or a list of episodes, as a source."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcrl.core.episode_lists import looks_like_episodes
from mcrl.core.episodes import GIVEN_EPISODES, NO_FLOATS, NO_IDS, Episodes
from mcrl.core.errors import McrlError
from mcrl.core.labels import Label
from mcrl.core.limits import MAX_REWARD, SMALLEST_PROPENSITY
from mcrl.core.numbering import only_met
from mcrl.core.stored import Tree
from mcrl.logs import LoggedEpisodes
from mcrl.options.groups import LogReading, Stepping
from mcrl.options.option import declared
from mcrl.sources.base import About, Source
from mcrl.sources.faults import no_propensities
from mcrl.sources.logged.source import LoggedSource
from mcrl.sources.request import Request

GIVEN = About(GIVEN_EPISODES, "log")
_PART_STEPS = 1 << 20


def open_episodes(given: Any, request: Request) -> Source | None:
    if not (isinstance(given, Episodes) or looks_like_episodes(given)):
        return None
    unused = ("env_args", "envs", "by", *declared(Stepping), *declared(LogReading))
    request.options.refuse("to episodes that are given", *unused)
    return EpisodesSource(given if isinstance(given, Episodes) else Episodes(given))


class EpisodesSource(LoggedSource):
    about = GIVEN

    def __init__(self, episodes: Episodes) -> None:
        check_sound(episodes)
        self._episodes = episodes
        self._seen = dict(zip(episodes.state_labels, episodes.observations, strict=False))

    def has(self, role: str) -> bool:
        return role in ("state", "action")

    def parts(self, roles: set[str], horizon: int | None) -> list["_Part"]:
        episodes = self._episodes
        if "propensity" in roles and not len(episodes.propensities):
            raise no_propensities()
        firsts = np.unique(episodes.starts[:-1] // _PART_STEPS, return_index=True)[1].tolist()
        spans = zip(firsts, [*firsts[1:], len(episodes)], strict=True)
        return [_Part(episodes.between(*span), span[0], roles, self.observe) for span in spans]

    def observe(self, states: Sequence[Label]) -> list[Any]:
        return [self._seen.get(state, state) for state in states]

    def identity(self) -> Tree:
        episodes = self._episodes
        digest = hashlib.sha256(repr((episodes.state_labels, episodes.action_labels)).encode())
        for array in (episodes.starts, episodes.cut, *episodes.columns):
            digest.update(array.tobytes())
        return {"source": digest.hexdigest()}


@dataclass
class _Part:
    episodes: Episodes
    first: int  # the number of its first episode
    roles: set[str]
    observe: Any

    def load(self) -> LoggedEpisodes:
        """Copies, since a user's arrays are read-only, which kernels would be compiled anew for."""
        episodes, roles = self.episodes, self.roles
        states, state_labels = only_met(episodes.states, episodes.state_labels)
        actions, action_labels = only_met(episodes.actions, episodes.action_labels)
        return LoggedEpisodes(
            starts=episodes.starts.copy(),
            rewards=episodes.rewards.copy(),
            states=states if "state" in roles else NO_IDS,
            state_labels=state_labels,
            actions=actions if "action" in roles else NO_IDS,
            action_labels=action_labels,
            propensities=episodes.propensities.copy() if "propensity" in roles else NO_FLOATS,
            cut=episodes.cut.copy(),
            logged_steps=lambda: None,
            observe=self.observe,
            locate=self._locate,
        )

    def _locate(self, row: int, role: str | None) -> str:
        episode = int(np.searchsorted(self.episodes.starts, row, "right")) - 1
        return f"Episode {self.first + episode + 1:,}, step {row - self.episodes.starts[episode]}"


def check_sound(episodes: Episodes) -> None:
    """Kernels check no bounds, and a user can make an `Episodes` from any arrays."""
    if not len(episodes):
        raise McrlError("There are no episodes, so there is nothing to learn from.")
    states, actions, rewards, propensities = episodes.columns
    kinds = (each.dtype.name for each in (episodes.starts, episodes.cut, *episodes.columns))
    if not (
        tuple(kinds) == ("uint32", "bool", "uint32", "uint32", "float64", "float64")
        and episodes.starts[0] == 0
        and (episodes.starts[1:] > episodes.starts[:-1]).all()
        and len(episodes.cut) == len(episodes)
        and len(states) == len(actions) == len(rewards) == episodes.steps
        and len(propensities) in (0, episodes.steps)
        and states.max() < len(episodes.state_labels)
        and actions.max() < len(episodes.action_labels)
        and np.abs(rewards).max() <= MAX_REWARD
        and ((propensities >= SMALLEST_PROPENSITY) & (propensities <= 1)).all()
    ):
        raise McrlError(
            "The arrays of these Episodes do not fit together. Make them from a list of episodes, "
            "as Episodes([...])."
        )
