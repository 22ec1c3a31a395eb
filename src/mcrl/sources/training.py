"""What a source does for control: give an agent episodes, and say what its policy covers."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

from mcrl.core.arrays import Flags
from mcrl.core.chunks import Chunk, Schedule
from mcrl.core.episodes import Episodes
from mcrl.core.labels import Label
from mcrl.policies.policy import Policy
from mcrl.policies.q_table import QTable
from mcrl.policies.rules import Origin, Rule, TableRule
from mcrl.sources.base import Chunked, Needs, Sampler, Source
from mcrl.sources.task import Cutoff, Task

# Greedy policies loop, so episodes are cut. Dropping those would leave nothing to learn from.
_SHORTEST_WINDOW = 500
_NEGLIGIBLE_FOR_CHOOSING = 1e-3
_LONGEST_TAIL = 20_000
_RARELY = 10  # where some state has had fewer returns, others have probably had none


class Trainee(Protocol):
    seed: int
    episodes: int

    def count(self, episodes: int, steps: int, total_return: float, cut: int) -> None: ...
    def close_curve_point(self) -> None: ...


class TableTrainee(Trainee, Protocol):
    table: QTable

    def update(self, episodes: Episodes, /) -> None: ...


class Trainer(Chunked):
    """`train` improves the policy after every episode. `play` leaves it as it is and hands the
    episodes back, so that workers can play a batch while the policy is frozen."""

    legal: Flags | None = None  # for each numbered state
    needed: Flags | None = None  # the states in which the policy may have to act
    action_names: Sequence[str] = ()  # where an action is a dict
    origin = Origin(learned=True, counts_steps=True)
    always_lists_otherwise = False  # whether the policy's file should cover any state
    where_unlearned = "acts at random"
    default_steps = math.inf  # a run of no stated length also stops after this many
    default_batch: int | None = None  # where the user has asked for workers
    piece = 1  # the episodes that repay a trip to a worker
    holdout: float | None = None  # the share of its episodes that is not learned from
    held_out: Source | None = None  # episodes on which to compare with the source's own policy
    is_for_planning = False

    def serve_planning(self) -> None:
        """For --markov, which needs far fewer episodes and, as it takes no returns, no tail."""
        self.is_for_planning, self.default_batch = True, None
        self.schedule, self.default_episodes = Schedule(8, 1024), 10_000
        self.default_steps = 1_000_000

    def train(self, agent: Any, chunk: Chunk) -> None:
        raise NotImplementedError

    def play(self, policy: Any, /, seed: int, numbers: range) -> list[Episodes]:
        raise NotImplementedError

    def witness(self, source: Source, task: Task, behavior: Policy | None) -> Sampler:
        """Episodes by which a saved run knows the user's code, and workers show that they run the
        same."""
        short = replace(task, gamma=min(task.gamma, 0.9))
        return source.sampler(short, behavior or Policy(), None, Needs())

    def states_in(self, table: QTable) -> Sequence[Label]:
        return table.index.labels if self.states is None else self.states

    def shown_pairs(self, table: QTable) -> Flags:
        """Those that have a row in the result."""
        return table.legal if self.needed is None else table.legal & self.needed[:, None]

    def rule_to_evaluate(self, table: QTable) -> TableRule:
        """A fresh episode may bring a mask that learning never met."""
        return self._greedy(table, ranked=not table.is_numbered)[0]

    def rule(self, table: QTable, met_later: Sequence[Label]) -> tuple[Rule, list[Label]]:
        """The learned policy, and the states that learned nothing."""
        rule, unlearned = self._greedy(table, ranked=table.masks_vary)
        unlearned += met_later
        is_rare = table.column("visits").sum(axis=1) < _RARELY
        rule.lists_otherwise = self.always_lists_otherwise or bool(unlearned or is_rare.any())
        return rule, unlearned

    def _greedy(self, table: QTable, ranked: bool) -> tuple[TableRule, list[Label]]:
        states = self.states_in(table)
        return table.greedy_rule(states, self.origin, ranked=ranked, needed=self.needed)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"model": None}  # which only results need


def learning_cutoff(task: Task, window: int) -> Cutoff:
    """Without a discount the tail is as long as the window, so that every visit to a loop is
    charged for it, however near the cut."""
    if task.horizon is not None:
        return Cutoff(task.horizon, is_horizon=not task.inferred)
    window = task.max_steps or max(window, _SHORTEST_WINDOW)
    longest = min(window // 2, _LONGEST_TAIL) if task.stands_in else _LONGEST_TAIL
    return Cutoff(window, min(task.tail(_NEGLIGIBLE_FOR_CHOOSING) or window, longest))
