"""The learner of a policy. `control` drives it, and users can play it one step at a time."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from mcrl.core.arrays import Array
from mcrl.core.episode_lists import CheckedEpisode
from mcrl.core.episodes import Episodes, one_or_many
from mcrl.core.errors import McrlError
from mcrl.core.files import PathLike
from mcrl.core.labels import to_label
from mcrl.core.stored import Tree
from mcrl.learners import learner_files
from mcrl.learners.control.improver import Improver
from mcrl.learners.control.player import Player, actions_of
from mcrl.learners.control.settings import method_for, settled_for_control
from mcrl.learners.control.table_report import TableReport
from mcrl.learners.live_values import LiveValues
from mcrl.learners.priors import Priors
from mcrl.options.keywords import init_takes
from mcrl.options.verbs import AgentOptions
from mcrl.policies.policy import Policy, as_policy
from mcrl.policies.q_table import QTable
from mcrl.results.types import Control
from mcrl.sources.logged.in_memory import GIVEN
from mcrl.sources.task import Task
from mcrl.sources.training import Trainer


class Agent(Improver):
    """Monte Carlo control: ε-soft by default, with exploring starts, or off-policy.

        agent = mcrl.Agent(["hit", "stick"], epsilon=lambda n: 100 / (100 + n))
        action = agent.act(state)
        agent.update(steps)  # the episode's (state, action, reward)
        agent.Q[state, "hit"], agent.policy

    With exploring starts, the first action after an update is random. Choosing a random first
    state is up to the caller.
    """

    @init_takes(AgentOptions)
    def __init__(self, options: AgentOptions) -> None:
        """An agent that has seen no episode."""
        name = options.method or ("epsilon-soft" if options.behavior is None else "off-policy")
        if name == "reinforce":
            raise McrlError('An Agent keeps a table. For method="reinforce", call control.')
        actions = actions_of(options.actions, options.initial)
        options = settled_for_control(replace(options, actions=actions), name, "forgetting")
        priors = Priors.of(options.initial, options.initial_visits, by_action=True, horizon=None)
        initial = None if math.isnan(priors.default.value) else priors.default.value
        method = replace(method_for(options, options.gamma, initial), trusts_initial=True)
        self._begin(options.seed or 0)
        self.table, self._options = QTable(method, list(map(to_label, actions)), None), options
        self._player = Player(
            self.table, actions, priors, as_policy(options.behavior), options.seed
        )
        self._player.meet_listed_states(options.initial)

    @classmethod
    def following(cls, table: QTable, seed: int) -> Self:
        """For the episodes of a source."""
        agent = cls.__new__(cls)
        agent._begin(seed)
        agent.table = table
        return agent

    def act(self, state: Any, legal: Iterable[Any] | None = None) -> Any:
        """The action to take, exploring as the method does. The state may be a new one."""
        return self._player.act(state, legal)

    @property
    def propensity(self) -> float:
        """The probability with which the latest action was chosen."""
        return self._player.propensity

    def update(self, episodes: Episodes | Iterable[Any]) -> None:
        """Learn from one episode, which is a sequence of (state, action, reward), or from many.

        Off-policy, a step that `act` has not chosen since the last update needs its propensity as
        a fourth item. A bad episode is an error that leaves the agent as it was.
        """
        given = one_or_many(episodes)
        if isinstance(given, CheckedEpisode):
            steps, starts = self._player.admit(given)
        elif not given.sampling.from_source:
            steps, starts = self._player.admit_all(given)
        else:
            self._update_from_source(given)
            return
        self.count(len(starts) - 1, len(steps.rewards), self.table.learn(steps, starts), 0)
        self.close_curve_point()

    def _update_from_source(self, episodes: Episodes) -> None:
        steps, sampling = episodes.columns, episodes.sampling
        if sampling.legal is not None:
            rows = self.table.rows_for(episodes.state_labels, sampling.legal)
            steps = steps._replace(states=rows.astype(np.uint32)[steps.states])
            self.table.masks_vary |= sampling.masks_vary
        total = self.table.learn(steps, episodes.starts, sampling.counted, episodes.cut)
        self.count(len(episodes), len(steps.rewards), total, int(np.count_nonzero(episodes.cut)))

    def result(self) -> Control:
        """The policy so far, with its table and plots. `predict` can say what it is worth."""
        result = self._report().control([self], self, "finished")
        result.settings = self._options.settings()
        result.notes.append("For the policy's value, pass the agent to predict as its policy.")
        return result

    @property
    def policy(self) -> Policy:
        """The greedy policy as it stands. It acts at random where nothing has been learned."""
        return self._report().policy(self.table, [])[0]

    @property
    def Q(self) -> Mapping[Any, float]:
        """`Q[state, action]`. An untried action has no value, unless `initial` gives one."""
        return LiveValues(self._player.pairs, self._player.value, by_action=True)

    @property
    def N(self) -> Mapping[Any, int]:
        """`N[state, action]`: how many returns each value has had."""
        return LiveValues(self._player.pairs, self._player.visits, by_action=True)

    @property
    def V(self) -> Mapping[Any, float]:
        """`V[state]`: the value of its best action."""
        return LiveValues(lambda: self.table.index.ids, self._player.best_value, by_action=False)

    def save(self, path: PathLike) -> None:
        """Write the agent to a file, from which `mcrl.load` gives it back."""
        learner_files.save(path, "Agent", self._options, self.store() | self._player.store())

    @classmethod
    def load(cls, path: PathLike, **functions: Any) -> Self:
        """An option that was a function, which a file cannot hold, must be passed again."""
        with learner_files.opened(path, "Agent", functions) as (options, state):
            default = Priors.restored(state["priors"]).default
            if not math.isnan(default.value):
                options |= {"initial": default.value, "initial_visits": default.visits}
            agent = cls(**options)
            agent.restore(state)
            agent._player.restore(state)
        return agent

    def __repr__(self) -> str:
        return f"<Agent ({self.table.method.name}) after {self.episodes:,} episodes>"

    def _report(self) -> TableReport:
        trainer = Trainer()
        trainer.about = GIVEN._replace(state_names=self._options.state_names or ())
        trainer.task, trainer.actions = Task(self._options.gamma), self.table.actions
        trainer.always_lists_otherwise = True
        return TableReport(trainer)

    # What a run asks of it.

    def learn_batch(self, pieces: Iterable[Episodes]) -> None:
        for episodes in pieces:
            self.update(episodes)

    def frozen(self) -> QTable:
        return self.table.copy(only_to_act=True)

    def snapshot(self) -> Array:
        return self.table.settled().best_tried()

    def check(self) -> None:
        self.table.check_counts(self.table.column("visits"))

    def branch(self) -> Self:
        twin = super().branch()
        twin.table = self.table.copy()
        return twin

    def signature(self) -> object:
        return self.steps, self.table.column("Q").tobytes()

    def store(self) -> Tree:
        return super().store() | self.table.store()

    def restore(self, tree: Tree) -> None:
        super().restore(tree)
        self.table.restore(tree)
