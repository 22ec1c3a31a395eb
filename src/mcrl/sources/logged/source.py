"""Episodes that were played already, as a source. Subclasses say where they are kept."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

from mcrl.core.errors import McrlError
from mcrl.logs import LoggedEpisodes
from mcrl.logs.roles import SEGMENT
from mcrl.options.groups import MethodName
from mcrl.options.verbs import Improving
from mcrl.policies.bins import Grid
from mcrl.policies.policy import Policy
from mcrl.policies.rules import ColumnRule, ConstantRule, Rule
from mcrl.sources.base import TITLES, Holdout, Needs, Sampler, Source
from mcrl.sources.logged.holdout import Share
from mcrl.sources.logged.reshaping import with_a_state
from mcrl.sources.logged.sampler import LogSampler, Part, actions_in, columns_among
from mcrl.sources.logged.trainer import LogTrainer
from mcrl.sources.task import Task
from mcrl.sources.training import Trainer

_LEARNING = ("predict", "compare", "rank", "control")
_FOR_SIMULATORS = (
    *("start", "max_steps", "episodes", "precision", "until_decided"),
    *("evaluation_episodes", "runs", "batch", "by_step", "epsilon", "epsilon_decay"),
)


class LoggedSource(Source):
    step_size = "average"
    draws_episodes = False
    action_name = ""  # that of its column, which a policy's table may use
    _share: Share | None = None

    @cached_property
    def grid(self) -> Grid | None:
        """That of --bins."""
        return None

    def has(self, role: str) -> bool:
        raise NotImplementedError

    def may_hold_densities(self) -> bool:
        """In place of probabilities, so that a propensity of 1 says nothing."""
        return False

    def parts(self, roles: set[str], horizon: int | None) -> Sequence[Part]:
        """Its episodes, with these roles beside the rewards."""
        raise NotImplementedError

    def sampler(
        self, task: Task, policy: Policy | None, behavior: Policy | None, needs: Needs
    ) -> Sampler:
        has_target = policy is not None or self.has("target_propensity")
        return self._weighed(
            task, behavior, {TITLES["policy"]: policy} if has_target else {}, needs
        )

    def comparing(
        self,
        task: Task,
        policies: Mapping[str, Policy | None],
        behavior: Policy | None,
        needs: Needs,
    ) -> Sampler:
        targets = {t: p for t, p in policies.items() if p is not None or t != TITLES["baseline"]}
        if None in targets.values() and not self.has("target_propensity"):
            raise McrlError(
                "Say which policy to compare: pass --policy, or give the log a target_propensity "
                "column with the new policy's probability of each logged action."
            )
        return self._weighed(task, behavior, targets, needs)

    def one_action_policies(self, task: Task) -> dict[str, Policy]:
        actions = sorted(actions_in(self.parts({"action"}, task.horizon)), key=str)
        return {
            action if isinstance(action, str) else f"always:{action}": Policy(
                ConstantRule(action), name=f"always:{action}"
            )
            for action in actions
        }

    def read_columns(self, names: Sequence[str]) -> None:
        """Take these for its target_propensity columns. "" is the one that has that role."""
        for name in filter(None, names):
            raise ColumnRule(name).misplaced()

    def trainer(self, task: Task, behavior: Policy | None, holdout: Holdout) -> Trainer:
        needs = Needs(actions=True, propensities=True, target_rows=True)
        share = Share.to_learn_from(holdout)
        trainer = LogTrainer(self._weighed(task, behavior, {}, needs), share)
        trainer.held_out = held_out = copy.copy(self)
        held_out._share = replace(share, held_out=True, else_as_logged=True)
        return trainer

    def player(self, task: Task, policy: Policy | None) -> Sampler:
        raise McrlError(f"{self.about.name} is a log already. Only a simulator plays new episodes.")

    def inapplicable(self, verb: str) -> Mapping[str, tuple[str, ...]]:
        return {"to a log, whose episodes are given": _FOR_SIMULATORS} if verb in _LEARNING else {}

    def control_method(self, options: Improving) -> MethodName:
        if options.method not in (None, "off-policy"):
            raise McrlError(
                f"--method {options.method} chooses its own actions. On a log, use off-policy."
            )
        return "off-policy"

    def rule(self, policy: Policy) -> Rule:
        rule = policy.rule_for(None, (), self.about.state_names, self.action_name)
        if rule.draws_actions or rule.is_continuous:
            what = "has continuous actions" if rule.is_continuous else "draws its actions"
            raise McrlError(
                f"A model that {what} does not say how likely a logged one is. Give the log a "
                "column target_propensity with its probability or density of each, and leave "
                "--policy out."
            )
        return rule

    def _rules(self, targets: Mapping[str, Policy | None]) -> dict[str, Rule]:
        """A target of None is the target_propensity column."""
        return {title: self.rule(p) if p else ColumnRule("") for title, p in targets.items()}

    def _weighed(
        self,
        task: Task,
        behavior: Policy | None,
        targets: Mapping[str, Policy | None],
        needs: Needs,
    ) -> LogSampler:
        """The targets are by their titles."""
        rules = self._rules(targets)
        columns = columns_among(rules.values())
        if columns and needs.target_rows:
            raise McrlError(
                "The doubly robust estimator needs the policy's probability of every action, which "
                "a target_propensity column does not give. Pass --policy, or another --estimator."
            )
        self.read_columns(columns)
        acting = self.rule(behavior) if behavior else None
        asked = [r for r in (acting, *rules.values()) if r and not isinstance(r, ColumnRule)]
        may_use_states = self.has("state") and (needs.states or bool(asked))
        is_read = {
            "state": may_use_states or needs.actions or any(rule.needs_states for rule in asked),
            "action": bool(asked) or needs.actions,
            "propensity": bool(targets or needs.propensities) and behavior is None,
            "target_propensity": bool(columns),
            **{role: self.has(role) for role in ("cluster", SEGMENT)},
        }
        horizon = task.given_horizon
        parts = self.parts({role for role, wanted in is_read.items() if wanted}, horizon)
        has_densities, read_again = bool(columns) and self.may_hold_densities(), None
        if not is_read["action"] and self.has("action") and not has_densities:
            roles = {"action", "propensity", *filter(self.has, ["state", "target_propensity"])}
            read_again = partial(_if_sound, lambda: self.parts(roles, horizon))
        return LogSampler(
            self.about,
            parts,
            task,
            acting,
            rules,
            needs,
            self.observe,
            columns=columns,
            has_states=is_read["state"],
            read_again=read_again,
            has_densities=has_densities,
            grid=self.grid,
            share=self._share,
        )


def _if_sound(read: Callable[[], Sequence[Part]]) -> Iterator[LoggedEpisodes]:
    """The run does not need these columns, so their faults pass."""
    with suppress(McrlError):
        yield from (with_a_state(part.load()) for part in read())
