"""Saving a run as it goes, and taking one up again."""

import json
import logging
import os
from collections.abc import Callable
from typing import Any, TypeVar

from mcrl.api.options import Options, checked_option, flag
from mcrl.api.outputs import may_replace
from mcrl.core.errors import CannotResume, McrlError, WriteError
from mcrl.core.files import expanded
from mcrl.core.stored import Tree
from mcrl.engine.run import Run, Saver, Status, Total
from mcrl.policies.policy import Policy
from mcrl.results.archive import read_archive, reading, write_archive
from mcrl.results.storage import store_result
from mcrl.results.types import Result
from mcrl.sources.base import Source
from mcrl.sources.stepped import SteppedSource

AnyResult = TypeVar("AnyResult", bound=Result)

# A run can go on with more episodes, other workers or another confidence, but not other of these.
_FIXED = (
    *("gamma", "horizon", "max_steps", "start", "visits", "values", "step_size", "initial"),
    *("estimator", "method", "epsilon", "epsilon_decay", "runs", "batch", "holdout"),
    *("by_step", "masks"),
)
_GOALS = ("episodes", "precision", "until_decided")


class Checkpoint:
    """The files of `save` and `resume`. Making one fills in the options that a saved run gives."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._saved: Tree | None = None
        self._read_again = False
        self.found_horizon: int | None = None
        self._may_replace = may_replace(options)
        self._has_failed = self._is_format_1 = False
        self.is_seed_given = options.seed is not None  # when the run began
        if options.resume is not None:
            tree = read_archive(options.resume)
            with reading(options.resume):
                self._adopt(tree["resume"])
                self._was_compiled = tree["result"]["fields"]["path"] == "compiled"
                self._is_format_1 = tree["version"] == 1
                self.is_seed_given = bool(tree["resume"].get("is_seed_given"))
                self._saved, self._episodes = tree["resume"], tree["result"]["fields"]["episodes"]

    def start_afresh(self) -> None:
        self._saved = None

    def check_was_run_rightly(self, source: Source, why_stepped: list[str]) -> None:
        """Release 0.1.0 played some tasks wrongly, in ways that its digest cannot show."""
        if not self._is_format_1 or self._saved is None:
            return
        options = self._options
        given = (options.policy, options.behavior, options.baseline)
        if any(source.rule(Policy(each)).reset for each in given if each is not None):
            fault = "never called a policy's reset()"
        elif why_stepped and self._was_compiled:
            fault = f"made a table of any function. {why_stepped[0].rstrip('.')}"
        elif isinstance(source, SteppedSource) and source.world.repeats_unless_seeded():
            fault = "let this environment repeat one episode, as its reset has a fixed seed"
        else:
            return
        raise CannotResume(
            f"{options.resume} was saved by mcrl 0.1.0, which {fault}. Its episodes are not this "
            "task's, so begin the run again. The file was left as it is."
        )

    def meet_log(self, now: Tree, has_fingerprint: Callable[[str], bool]) -> None:
        """The same log in other parts is read again from the start."""
        if self._saved is None:
            return
        before = self._saved["settings"]
        if before.get("split") != now["split"] and has_fingerprint(before.get("source")):
            before |= {"source": now["source"], "split": now["split"], "episodes_from_code": None}
            self._read_again = True

    def run(
        self,
        total: Total,
        report: Callable[[Status], AnyResult],
        identity: Tree,
        found_horizon: int | None,
        episodes: int | None,
    ) -> Run[AnyResult]:
        options = self._options
        settings = identity | {name: getattr(options, name) for name in _FIXED}
        # A changed option also changes the episodes, and is the more useful thing to name.
        settings["episodes_from_code"] = settings.pop("episodes_from_code", None)
        settings = json.loads(json.dumps(settings, default=repr), parse_constant=str)
        goal = {name: getattr(options, name) for name in _GOALS}

        def write(result: Result, point: Tree) -> bool:
            resume = {"settings": settings, "goal": goal, "found_horizon": found_horizon}
            return self._write(result, resume | {"is_seed_given": self.is_seed_given} | point)

        run = Run(total, report, None if options.save is None else Saver(write, options.save_every))
        if self._saved is not None:
            with reading(options.resume or ""):
                self._check_unchanged(self._saved["settings"], settings)
                self._check_length(episodes)
                if self._read_again:
                    return run
                run.resume(self._saved)
                if total.episodes > self._episodes:
                    raise ValueError("its counts of episodes disagree")
                if total.episodes:
                    report("running")  # sums that make no sense fail here, where the file is blamed
        return run

    def _write(self, result: Result, resume: Tree) -> bool:
        """A failure costs neither the answer nor the run, which tries again at its next save."""
        path = os.fspath(self._options.save or "")
        try:
            if not self._may_replace and expanded(path).exists():
                raise WriteError(f"Cannot write {path}: something else has written it meanwhile.")
            write_archive(path, {"result": store_result(result), "resume": resume})
        except WriteError as error:
            result.save_error = str(error)
            result.warnings.append(f"The run is not saved. {error}")
            if not self._has_failed:
                logging.getLogger("mcrl").warning("The run goes on unsaved. %s", error)
            self._has_failed = True
            return False
        self._may_replace = True
        return True

    def _adopt(self, saved: Tree) -> None:
        def valid(name: str, value: Any) -> Any:
            try:
                return None if value is None else checked_option(name, value)
            except McrlError:
                raise ValueError(f"its {name} is not valid") from None

        options = self._options
        for name in ("seed", "batch"):
            if not options.given(name):
                setattr(options, name, valid(name, saved["settings"][name]))
        # Control's precision is that of its evaluation, and says nothing of how long it learns.
        goals = ("episodes",) if saved["settings"]["command"] == "control" else _GOALS
        if not any(map(options.given, goals)):
            for name in goals:
                setattr(options, name, valid(name, saved["goal"][name]))
        self.found_horizon = valid("horizon", saved["found_horizon"])

    def _check_length(self, episodes: int | None) -> None:
        if episodes is not None and episodes < self._episodes:
            raise CannotResume(
                f"{self._options.resume} already has {self._episodes:,} episodes, and --episodes "
                f"is {episodes:,}. It is the total to reach: pass a larger one."
            )

    def _check_unchanged(self, saved: Tree, now: Tree) -> None:
        for name, value in now.items():
            before = saved.get(name)
            if name == "masks" and before is None:  # format 1 had no such option
                continue
            if before == value or (name == "episodes_from_code" and None in (before, value)):
                continue
            if name in ("seed", *_FIXED):
                was, now_is = ("not given" if each is None else each for each in (before, value))
                change = f"{flag(name)} was {was} and is now {now_is}"
            elif name == "command":
                change = f"it is a run of {before}, not of {value}"
            elif name == "episodes_from_code":
                change = "the source or a policy is not the same: one seed now gives other episodes"
                if self._is_format_1 and self._options.masks:
                    change += ". It was saved when action masks were ignored: if the environment "
                    change += "has them, --no-masks goes on with it"
            else:
                change = f"the {name} is not the same"
            raise CannotResume(
                f"{self._options.resume} cannot be resumed with changed settings: {change}. "
                "The file was left as it is."
            )
