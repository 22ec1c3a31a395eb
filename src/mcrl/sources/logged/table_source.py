"""A log in files or in a frame, as a source."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from mcrl.core.errors import McrlError
from mcrl.core.labels import Label, show_some
from mcrl.core.stored import Tree
from mcrl.logs import Log, Parts, is_log, read_log
from mcrl.logs.notes import describe
from mcrl.logs.roles import SEGMENT
from mcrl.logs.sheet import plain
from mcrl.options.groups import LogReading, Stepping
from mcrl.options.option import Options, declared
from mcrl.policies.policy import Policy
from mcrl.policies.rules import Rule
from mcrl.sources.base import About, Source
from mcrl.sources.logged.holdout import WHOLE_LOG
from mcrl.sources.logged.source import LoggedSource
from mcrl.sources.request import Request
from mcrl.sources.task import Task


def open_log(given: Any, request: Request) -> Source | None:
    if request.factory is not None or not is_log(given):
        return None
    request.options.refuse("to a log", "env_args", "envs", *declared(Stepping))
    log, by = read_log(given, **request.options.among(LogReading)), vars(request.options).get("by")
    return TableSource(log if by is None else log.with_columns({SEGMENT: [by]}))


def log_named(options: Options) -> Log | None:
    """The log that is the options' source, if it is one."""
    given = vars(options)["source"]
    return read_log(given, **options.among(LogReading)) if is_log(given) else None


class TableSource(LoggedSource):
    def __init__(self, log: Log) -> None:
        self.log, self.about = log, About(log.name, "log", log.columns.get("state", ()))
        if plain(reward := log.columns.get("reward", ["reward"])[0]) not in ("reward", "rewards"):
            self.about = self.about._replace(reward_name=reward)
        self.action_name = log.columns.get("action", [""])[0]
        self._open = ExitStack()
        self._parts: dict[tuple[frozenset[str], int | None], Parts] = {}

    def has(self, role: str) -> bool:
        return self.log.has(role)

    def read_columns(self, names: Sequence[str]) -> None:
        if any(names):
            own = self.log.columns.get("target_propensity", [""])[0]
            columns = [name or own for name in names]
            self.log = self.log.with_columns({"target_propensity": columns})
            if len(self.log.columns["target_propensity"]) < len(columns):
                raise McrlError(f"Two policies are the same column: {show_some(columns)}.")

    def may_hold_densities(self) -> bool:
        return self.log.may_hold_densities

    def parts(self, roles: set[str], horizon: int | None) -> Parts:
        if (key := (frozenset(roles), horizon)) not in self._parts:
            self._parts[key] = self._open.enter_context(self.log.parts(*key))
        return self._parts[key]

    def observe(self, states: Sequence[Label]) -> list[Any]:
        return self.log.observer(states)

    def rule(self, policy: Policy) -> Rule:
        rule = super().rule(policy)
        trace = "" if rule.table is None else rule.table.origin.log
        if trace.startswith(WHOLE_LOG) and self.log.has_fingerprint(trace.removeprefix(WHOLE_LOG)):
            raise McrlError(
                f"The policy was learned from {self.log.name} by mcrl 0.1.0, and would look too "
                "good on it. Learn it again, so that only the episodes held out count, or use a "
                "log of later episodes."
            )
        return rule

    def identity(self) -> Tree:
        """A saved run can go on only from the same parts."""
        split = "; ".join(sorted({parts.split for parts in self._parts.values()}))
        return {"source": self.log.fingerprint(), "split": split}

    def was_split_otherwise(self, saved: Tree) -> bool:
        is_other_split = saved.get("split") != self.identity()["split"]
        return is_other_split and self.log.has_fingerprint(saved["source"])

    def notes(self, task: Task) -> list[str]:
        return describe(self.log, next(reversed(self._parts.values()), None), task.horizon)

    def close(self) -> None:
        self._open.close()
