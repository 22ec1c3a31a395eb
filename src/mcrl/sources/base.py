"""What every source of episodes offers."""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from mcrl.core.arrays import Array, Flags, Floats
from mcrl.core.chunks import Chunk, Schedule
from mcrl.core.episodes import Episodes
from mcrl.core.errors import McrlError, NeverEndsError
from mcrl.core.labels import Label
from mcrl.core.layout import Layout
from mcrl.methods.importance import set_aside_uncovered
from mcrl.models.model import Model
from mcrl.policies.binding import Binding
from mcrl.policies.policy import Policy
from mcrl.policies.rules import Rule
from mcrl.sources.faults import unknown_first_step

DEFAULT_MAX_STEPS = 1_000_000
NEGLIGIBLE = 1e-9  # the share of a return that may be left out beyond a cut
_MOST_STATES_CHECKED = 200_000  # at once; more are checked as they are met
_LONGEST_TAIL = 10_000_000


@dataclass(frozen=True)
class Task:
    """How returns are counted, and from where."""

    gamma: float = 1.0
    horizon: int | None = None
    max_steps: int | None = None
    start: Label | None = None
    inferred: bool = False  # the horizon is the source's own, and must hold for every episode

    @property
    def window(self) -> int:
        """Visits from this step on are not counted."""
        return self.horizon or self.max_steps or DEFAULT_MAX_STEPS

    def tail(self, negligible: float = NEGLIGIBLE) -> int | None:
        """The steps after which the rest of a return is negligible, or None if it never is."""
        if self.horizon is not None or self.gamma == 1:
            return None
        steps = math.ceil(math.log(negligible) / math.log(self.gamma)) if self.gamma else 1
        return steps if steps <= _LONGEST_TAIL else None

    def outlasted(self, title: str) -> NeverEndsError:
        return NeverEndsError(
            f"{title} ran an episode for {self.window:,} steps without ending it. Pass --horizon "
            "to make the first steps the task, a lower --gamma to discount the rest, or a larger "
            "--max-steps if episodes are just that long."
        )


@dataclass(frozen=True)
class Wants:
    """What episodes must carry, beside what gives their returns."""

    states: bool = True
    actions: bool = False
    rewards: bool = False
    propensities: bool = False
    target_rows: bool = False
    paired: bool = False  # episode n meets the same chance events under any policy


class Sampler:
    """A source with its policies, ready to give any chunk's episodes. It can be pickled."""

    # The labels of numbered states. None where states are labelled as they turn up.
    states: Sequence[Label] | None = None
    actions: Sequence[Label] = ()
    has_states = True
    compiled = False
    steps_per_episode = 1.0
    schedule = Schedule(1, 1024)
    # Where a model is known: the task as sampled, and the policy whose value is estimated.
    model: Model | None = None
    evaluated: Floats | None = None
    code: Any = None  # whatever of the user's it runs
    runs_users_code = False  # to make its episodes
    holds_environment = False

    def chunks(self, episodes: int | None, begin: int = 0) -> Iterator[Chunk]:
        return self.schedule.chunks(episodes, begin)

    def digest(self) -> str | None:
        """What identifies its policies' probabilities, where no episodes are needed for that."""
        return None

    def behaviour_digest(self) -> str | None:
        """A sign of the user's code, for a saved run. Mending a bug that its few episodes do not
        meet leaves it the same."""

        def content(episodes: Episodes) -> Iterator[bytes]:
            states = [] if episodes.states is None else episodes.states[:100].tolist()
            yield repr([episodes.state_labels[s] for s in states]).encode()
            for array in (episodes.rewards, episodes.actions, episodes.ratios):
                yield b"" if array is None else array.tobytes()

        return self._digest_of(content)

    def copy_digest(self) -> str | None:
        """The like for a worker, where labels may print, and last bits round, in another way."""

        def content(episodes: Episodes) -> Iterator[bytes]:
            for array in (episodes.states, episodes.rewards, episodes.actions, episodes.ratios):
                yield b"" if array is None else repr([f"{x:.6g}" for x in array[:999]]).encode()

        return self._digest_of(content)

    def _digest_of(self, content: Callable[[Episodes], Iterable[bytes]]) -> str | None:
        """Of a few episodes from a fixed seed. None if they fail."""
        hashed, steps = hashlib.sha256(), 0
        try:
            for number in range(200 if self.compiled else 10):
                for episodes in self.batches(0, Chunk(number, number, 1)):
                    hashed.update(b"".join(content(episodes)))
                    steps += episodes.steps
                if steps >= (100_000 if self.compiled else 300):
                    break
        except McrlError:
            return None
        return hashed.hexdigest()

    def close(self) -> None:
        """On a worker, once the run is over."""

    def notes(self) -> list[str]:
        """What the user should know of how the episodes were drawn."""
        return []

    def batches(self, seed: int, chunk: Chunk) -> Iterator[Episodes]:
        """Each batch is valid only until the next is asked for."""
        raise NotImplementedError


class Source:
    name: str
    path: Literal["compiled", "stepped", "log"]
    states: Sequence[Label] | None = None  # where they can be listed
    actions: Sequence[Label] = ()
    action_names: Sequence[str] = ()  # where an action is a dict
    features_digest = ""  # of the function that labels its observations
    state_names: Sequence[str] = ()
    layout: Layout | None = None
    model: Model | None = None
    observation_space: Any = None  # Gymnasium's, where states are its observations as they come
    return_range: tuple[float, float] | None = None
    time_limit: int | None = None  # Gymnasium's, which was lifted
    starts_anywhere = False
    shared = False  # whether it is the user's own object, which is not copied unless they ask

    def sampler(
        self,
        task: Task,
        behavior: Policy,
        target: Policy | None,
        wants: Wants,
        title: str = "The policy",
    ) -> Sampler:
        """Episodes under `behavior`, weighted towards `target` if there is one."""
        raise NotImplementedError

    def identity(self) -> Any:
        """What a saved run is checked against."""
        raise NotImplementedError

    def notes(self, task: Task) -> list[str]:
        """What the user should know of how the source was taken."""
        if self.time_limit in (None, task.horizon):
            return []
        return [
            f"Gymnasium's time limit of {self.time_limit:,} steps is lifted. "
            f"Pass --horizon {self.time_limit} for Gymnasium's own score."
        ]

    def stepped(self, task: Task, reason: "NeedsStepping") -> "Source":
        """The same source, run in Python."""
        return self

    def close(self) -> None:
        pass

    def rule(self, policy: Policy) -> Rule:
        return policy.rule_for(self.states, self.actions, self.state_names)

    def bind(self, policy: Policy, task: Task, title: str) -> Binding:
        rule = self.rule(policy)
        if rule.timed and task.horizon is None:
            raise McrlError(
                f"{title} depends on the step. Pass the --horizon that it is meant for."
            )
        binding = Binding(rule, self.actions, title)
        if (table := rule.table) is None:
            return binding
        if table is rule and table.origin.features not in ("", self.features_digest):
            given = "These label observations in another way" if self.features_digest else ""
            raise McrlError(
                f"{title} was learned with --features, and lists the labels that they gave. "
                f"{given or 'There are none here'}: pass the same --features."
            )
        if (
            rule.timed
            and rule.has_catch_all
            and not (table.origin.counts_steps or 0 in table.steps)
        ):
            raise unknown_first_step(title)
        if self.states is not None and len(self.states) <= _MOST_STATES_CHECKED:
            binding.check_rows(self.states, are_labels=True)
        return binding

    def bind_both(
        self, task: Task, behavior: Policy, target: Policy | None, title: str
    ) -> tuple[Binding, Binding | None]:
        if target is None:
            return self.bind(behavior, task, title), None
        return self.bind(behavior, task, "The behaviour"), self.bind(target, task, title)


class NeedsStepping(Exception):
    """The job cannot be compiled after all. The message says why."""

    def __init__(self, reason: str, mend: str = "") -> None:
        super().__init__(reason)
        self.mend = mend  # what would let it be compiled, where that is worth a warning


class NeedsEnvironment(NeedsStepping):
    """It is the user's own environment that must be stepped, and not its model."""


def compiled_schedule(states: int, steps_per_episode: float) -> Schedule:
    """Chunks of milliseconds, and long enough to repay a table of this many states."""
    most_steps = min(max(1 << 21, 8 * states), 1 << 22)
    largest = max(1, int(most_steps / steps_per_episode))
    smallest = max(min(256, largest // 8 + 1), int(min(states, most_steps) / steps_per_episode))
    return Schedule(smallest, largest)


def mark_uncovered(episodes: Episodes) -> int | None:
    """Deal with NaN ratios. Returns a step at which the target really is uncovered, if any."""
    assert episodes.ratios is not None
    uncovered: Array = np.flatnonzero(np.isnan(episodes.ratios))
    if not len(uncovered):
        return None
    unknown: Flags = np.empty(episodes.steps, np.bool_)
    set_aside_uncovered(episodes.ratios, episodes.last, unknown)
    episodes.unknown = unknown
    reaching = episodes.starts[:-1][unknown[episodes.starts[:-1]]]
    return int(uncovered[np.searchsorted(uncovered, reaching[0])]) if len(reaching) else None
