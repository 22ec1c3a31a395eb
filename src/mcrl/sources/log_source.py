"""A log as a source."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from mcrl.core.errors import McrlError
from mcrl.core.labels import Index, Label
from mcrl.logs import Log, Parts
from mcrl.logs.notes import describe
from mcrl.policies.policy import Policy
from mcrl.policies.rules import Rule
from mcrl.sources.base import Source, Task, Wants
from mcrl.sources.log_sampler import LogSampler

LOGGED = "the target_propensity column"


class LogSource(Source):
    path = "log"

    def __init__(self, log: Log) -> None:
        self.log, self.name = log, log.name
        self.state_names = log.columns.get("state", ())
        self._open = ExitStack()
        self._parts: dict[tuple[frozenset[str], int | None], Parts] = {}

    def identity(self) -> Any:
        return self.log.fingerprint()

    def split(self) -> str:
        """How the parts made so far were cut. A saved run can go on only from the same parts."""
        return "; ".join(sorted({parts.split for parts in self._parts.values()}))

    def notes(self, task: Task) -> list[str]:
        return describe(self.log, next(reversed(self._parts.values()), None), task.horizon)

    def observe(self, states: Sequence[Label]) -> list[Any]:
        """Any of the log's states, as a policy that is a function is given them."""
        return self.log.observer(states)

    def close(self) -> None:
        self._open.close()

    def parts(self, roles: set[str], horizon: int | None = None) -> Parts:
        key = frozenset(roles), horizon
        if key not in self._parts:
            self._parts[key] = self._open.enter_context(self.log.parts(*key))
        return self._parts[key]

    def rule(self, policy: Policy) -> Rule:
        action_name = self.log.columns.get("action", [""])[0]
        return policy.rule_for(None, (), self.state_names, action_name)

    def reader(
        self, task: Task, behavior: Policy | None, targets: Sequence[Policy | str], wants: Wants
    ) -> "LogSampler":
        """Episodes weighted towards each target: a policy, or LOGGED. With none, as they are."""
        if task.start is not None or task.max_steps is not None:
            raise McrlError(
                "--start and --max-steps do not apply to a log: its episodes are given."
            )
        policies = [policy for policy in (behavior, *targets) if isinstance(policy, Policy)]
        roles = {"state"} if policies or (wants.states and self.log.has("state")) else set()
        roles |= {"action"} if policies or wants.actions else set()
        roles |= {"propensity"} if (targets or wants.propensities) and behavior is None else set()
        roles |= {"target_propensity"} if LOGGED in targets else set()
        roles |= {"state"} if wants.actions else set()
        sampler = LogSampler(
            self.parts(roles, None if task.inferred else task.horizon),
            task,
            None if behavior is None else self.rule(behavior),
            [self.rule(target) if isinstance(target, Policy) else None for target in targets],
            wants,
        )
        sampler.has_states = "state" in roles
        if wants.target_rows or any(rule.uses_uniform for rule in sampler.rules):
            labels = (label for part in sampler.parts for label in part.load().action_labels)
            sampler.actions = Index(dict.fromkeys(labels)).labels
        return sampler
