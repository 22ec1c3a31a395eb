"""Episodes that were played already, as a source. Subclasses say where they are kept."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from gymnasium import spaces

from mcrl.core.errors import McrlError
from mcrl.core.labels import Index, Label
from mcrl.options.groups import MethodName
from mcrl.options.verbs import Improving
from mcrl.policies.policy import Policy
from mcrl.policies.rules import Rule
from mcrl.sources.base import Holdout, Needs, Sampler, Source
from mcrl.sources.logged.coverage import certain_pairs
from mcrl.sources.logged.holdout import Share
from mcrl.sources.logged.sampler import LogSampler, Part
from mcrl.sources.logged.trainer import LogTrainer
from mcrl.sources.task import Task
from mcrl.sources.training import Trainer

_LEARNING = ("predict", "compare", "control")
_GIVEN = (
    *("start", "max_steps", "episodes", "precision", "until_decided"),
    *("evaluation_episodes", "runs", "batch", "by_step", "epsilon", "epsilon_decay"),
)


class LoggedSource(Source):
    step_size = "average"
    draws_episodes = False
    action_name = ""  # that of its column, which a policy's table may use
    _share: Share | None = None

    def has(self, role: str) -> bool:
        raise NotImplementedError

    def may_hold_densities(self) -> bool:
        """In place of probabilities, so that a propensity of 1 says nothing."""
        return False

    def parts(self, roles: set[str], horizon: int | None) -> Sequence[Part]:
        """Its episodes, with these roles beside the rewards."""
        raise NotImplementedError

    def observe(self, states: Sequence[Label]) -> list[Any]:
        """Any of its states, as a policy that is a function is given them."""
        raise NotImplementedError

    def sampler(
        self, task: Task, policy: Policy | None, behavior: Policy | None, needs: Needs
    ) -> Sampler:
        has_target = policy is not None or self.has("target_propensity")
        return self._weighed(task, behavior, [policy] if has_target else [], needs)

    def comparing(
        self,
        task: Task,
        policy: Policy | None,
        baseline: Policy | None,
        behavior: Policy | None,
        needs: Needs,
    ) -> Sampler:
        if policy is None and not self.has("target_propensity"):
            raise McrlError(
                "Say which policy to compare: pass --policy, or give the log a target_propensity "
                "column with the new policy's probability of each logged action."
            )
        return self._weighed(task, behavior, [policy, baseline] if baseline else [policy], needs)

    def trainer(self, task: Task, behavior: Policy | None, holdout: Holdout) -> Trainer:
        needs = Needs(actions=True, propensities=True, target_rows=True)
        share = Share(holdout.seed, holdout.share or 0.5, held_out=False)
        trainer = LogTrainer(self._weighed(task, behavior, [], needs), share)
        trainer.held_out = held_out = copy.copy(self)
        held_out._share = Share(share.seed, share.holdout, held_out=True, else_as_logged=True)
        return trainer

    def player(self, task: Task, policy: Policy | None) -> Sampler:
        raise McrlError(f"{self.about.name} is a log already. Only a simulator plays new episodes.")

    def inapplicable(self, verb: str) -> Mapping[str, tuple[str, ...]]:
        return {"to a log, whose episodes are given": _GIVEN} if verb in _LEARNING else {}

    def control_method(self, options: Improving) -> MethodName:
        if options.method not in (None, "off-policy"):
            raise McrlError(
                f"--method {options.method} chooses its own actions. On a log, use off-policy."
            )
        return "off-policy"

    def rule(self, policy: Policy) -> Rule:
        rule = policy.rule_for(None, (), self.about.state_names, self.action_name)
        is_continuous = isinstance(getattr(rule.code, "action_space", None), spaces.Box)
        if rule.draws_actions or is_continuous:
            what = "has continuous actions" if is_continuous else "draws its actions"
            raise McrlError(
                f"A model that {what} does not say how likely a logged one is. Give the log a "
                "column target_propensity with its probability or density of each, and leave "
                "--policy out."
            )
        return rule

    def _weighed(
        self, task: Task, behavior: Policy | None, targets: Sequence[Policy | None], needs: Needs
    ) -> LogSampler:
        """A target of None is the target_propensity column."""
        if None in targets and needs.target_rows:
            raise McrlError(
                "The doubly robust estimator needs the policy's probability of every action, which "
                "a target_propensity column does not give. Pass --policy, or another --estimator."
            )
        has_policies, horizon = any((behavior, *targets)), None if task.inferred else task.horizon
        is_read = {
            "state": has_policies or needs.actions or (needs.states and self.has("state")),
            "action": has_policies or needs.actions,
            "propensity": bool(targets or needs.propensities) and behavior is None,
            "target_propensity": None in targets,
        }
        sampler = LogSampler(
            self.about,
            self.parts({role for role, wanted in is_read.items() if wanted}, horizon),
            task,
            self.rule(behavior) if behavior else None,
            [self.rule(target) if target else None for target in targets],
            needs,
            self.observe,
        )
        sampler.has_states, sampler.share = is_read["state"], self._share or sampler.share
        if needs.target_rows or any(rule.uses_uniform for rule in sampler.rules):
            labels = (label for part in sampler.parts for label in part.load().action_labels)
            sampler.actions = Index(dict.fromkeys(labels)).labels
        if not is_read["action"] and self.has("state") and self.has("action"):
            roles = {"state", "action", "propensity"}
            sampler.find_certain = lambda: certain_pairs(lambda: self.parts(roles, horizon))
        if None in targets and self.may_hold_densities():
            sampler.find_certain = list
        return sampler
