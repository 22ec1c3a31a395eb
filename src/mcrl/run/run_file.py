"""The files of `save` and `resume`: writing one, and checking that a run can go on from one."""

import hashlib
import json
import logging
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

from mcrl.core.by_count import tabulated
from mcrl.core.errors import CannotResume, McrlError, WriteError
from mcrl.core.files import expanded
from mcrl.core.stored import Tree
from mcrl.core.user_code import name_of
from mcrl.options.groups import Saving
from mcrl.options.option import Options, declared
from mcrl.options.verbs import Comparing, Learning, PredictOptions
from mcrl.policies.policy import Policy, fingerprint
from mcrl.results.archive import read_archive, reading, write_archive
from mcrl.results.storage import store_result
from mcrl.results.types import Result
from mcrl.run.learner import Learner
from mcrl.sources.base import Chunked, Sampler, Source

AnyOptions = TypeVar("AnyOptions", bound=Learning)
_GOALS = ("episodes", "precision", "until_decided")
_FROM_CODE = "episodes_from_code"


def may_replace(options: Saving) -> bool:
    """Whether a file at `save` is there to be replaced."""
    if options.save is None or options.resume is None or options.overwrite:
        return options.overwrite
    return expanded(options.save).resolve() == expanded(options.resume).resolve()


def identify(source: Source, sampler: Sampler, policies: Mapping[str, Policy | None]) -> Tree:
    """What a saved run is checked against, beside its options."""
    given = {role: source.rule(policy) for role, policy in policies.items() if policy is not None}
    digests = [each.digest() or _steady_digest(each) for each in sampler.members]
    from_code = {_FROM_CODE: None if None in digests else digests}
    return source.identity() | {role: fingerprint(rule) for role, rule in given.items()} | from_code


def as_json(settings: Tree) -> Tree:
    """A function of the counts is known by its values."""

    def stand_in(value: Any) -> str:
        is_function = callable(value)
        return (
            hashlib.sha256(tabulated(value, 1).data).hexdigest()[:12]
            if is_function
            else repr(value)
        )

    if callable(settings.get("basis")):  # and one of observations by its name
        settings = settings | {"basis": name_of(settings["basis"])}
    plain: Tree = json.loads(json.dumps(settings, default=stand_in), parse_constant=str)
    return plain


class SavedRun:
    """The run in the file of `resume`."""

    def __init__(self, path: Any) -> None:
        self._path, tree = path, read_archive(path)
        with reading(path):
            self._point, fields = tree["resume"], tree["result"]["fields"]
            self._episodes, self._was_compiled = fields["episodes"], fields["path"] == "compiled"
            self._answer = None if fields["interrupted"] else fields.get("value")
            self._is_format_1 = tree["version"] == 1
            self.is_seed_given = bool(self._point.get("is_seed_given"))

    def fill_in(self, options: AnyOptions) -> tuple[AnyOptions, int | None]:
        """The options, with those that the saved run gives, and any horizon that it found."""
        names = declared(type(options))
        with reading(self._path):
            settings, goal = self._point["settings"], self._point["goal"]
            saved: Tree = {name: settings.get(name) for name in ("seed", "batch") if name in names}
            saved = {name: value for name, value in saved.items() if not options.given(name)}
            # Control's precision is that of its evaluation, and not of how long it learns.
            goals = ("episodes",) if settings["command"] == "control" else _GOALS
            if not any(map(options.given, goals)):
                saved |= {name: goal[name] for name in goals if name in names}
            try:
                return replace(options, **saved), names["horizon"].check(
                    self._point["found_horizon"]
                )
            except McrlError:
                raise ValueError("its settings are not valid") from None

    def check_was_run_rightly(self, source: Source, policies: Mapping[str, Policy | None]) -> None:
        """Release 0.1.0 played some tasks wrongly, in ways that its digest cannot show."""
        if not self._is_format_1:
            return
        if any(source.rule(each).reset for each in policies.values() if each is not None):
            fault = "never called a policy's reset()"
        elif not (fault := source.first_release_fault(self._was_compiled)):
            return
        raise CannotResume(
            f"{self._path} was saved by mcrl 0.1.0, which {fault}. Its episodes are not this "
            "task's, so begin the run again. The file was left as it is."
        )

    def restore(
        self, learner: Learner, source: Source, chunked: Chunked, settings: Tree, options: Learning
    ) -> int:
        """Returns the next chunk's number."""
        with reading(self._path):
            saved = self._point["settings"]
            reads_again = source.was_split_otherwise(saved)
            passed_over = (*source.identity(), _FROM_CODE) if reads_again else ()
            # These change other defaults, which would be blamed in their place.
            for name in sorted(
                settings, key=lambda name: name not in ("command", "markov", "basis")
            ):
                if name not in passed_over:
                    self._check_unchanged(name, saved.get(name), settings[name], options)
            if options.episodes is not None and options.episodes < self._episodes:
                raise CannotResume(
                    f"{self._path} already has {self._episodes:,} episodes, and --episodes is "
                    f"{options.episodes:,}. It is the total to reach: pass a larger one."
                )
            if reads_again:
                return 0
            learner.restore(self._point["total"])
            number = int(self._point["next_chunk"])
            if number < 0 or not 0 <= learner.episodes <= self._episodes:
                raise ValueError("its counts are negative, or disagree")
            if learner.episodes:
                learner.result("running")  # sums that make no sense fail here, blaming the file
        if not chunked.resumes_at(number, learner.episodes):
            raise CannotResume(
                f"{self._path} has {learner.episodes:,} episodes, where others were expected. It "
                "is damaged, or its source or length has changed. The file was left as it is."
            )
        return number

    def answer_to_match(
        self, source: Source, policies: Mapping[str, Policy | None]
    ) -> float | None:
        """A log that is read again cannot show that a function is the same until it is through."""
        has_function = any(each and source.rule(each).code for each in policies.values())
        settings = self._point["settings"]
        is_unchecked = settings["command"] != "control" and source.was_split_otherwise(settings)
        return self._answer if has_function and is_unchecked else None

    def has_other_precision(self, options: Options) -> bool:
        """Whether a precision alone ends the run, and it began with another goal."""
        if not isinstance(options, PredictOptions | Comparing) or options.precision is None:
            return False
        return not options.given("until_decided") and goal_of(options) != self._point["goal"]

    def _check_unchanged(self, name: str, before: Any, now: Any, options: Learning) -> None:
        is_unknown = name == _FROM_CODE and None in (before, now)
        is_new = before is None and (name == "masks" or now is False)  # since format 1
        if before == now or is_unknown or is_new:
            return
        if name == "seed" or name in options.fixed():
            was, now = ("not given" if each is None else each for each in (before, now))
            change = f"{declared(type(options))[name].flag} was {was} and is now {now}"
        elif name == "command":
            change = f"it is a run of {before}, not of {now}"
        elif name == _FROM_CODE:
            change = "the source or a policy is not the same: one seed now gives other episodes"
            if self._is_format_1 and options.masks:
                change += ". It was saved when action masks were ignored: if the environment has "
                change += "them, pass --no-masks to go on with it"
        else:
            change = f"the {name} is not the same"
        raise CannotResume(
            f"{self._path} cannot be resumed with changed settings: {change}. "
            "The file was left as it is."
        )


class RunFile:
    """The file of `save`. A failure to write costs neither the answer nor the run."""

    def __init__(self, options: Saving) -> None:
        self._path, self._may_replace = os.fspath(options.save or ""), may_replace(options)
        self._has_failed = False

    def write(self, header: Tree, result: Result, point: Tree) -> bool:
        try:
            if not self._may_replace and expanded(self._path).exists():
                raise WriteError(
                    f"Cannot write {self._path}: something else has written it meanwhile."
                )
            write_archive(self._path, {"result": store_result(result), "resume": header | point})
        except WriteError as error:
            result.save_error = error.for_command
            result.warnings.append(f"The run is not saved. {error.for_command}")
            if not self._has_failed:
                logging.getLogger("mcrl").warning("The run goes on unsaved. %s", error)
            self._has_failed = True
            return False
        self._may_replace = True
        return True


def goal_of(options: Learning) -> Tree:
    return {name: vars(options).get(name, False) for name in _GOALS}


def _steady_digest(sampler: Sampler) -> str | None:
    """None for code that does not repeat, such as a simulator that reads the clock."""
    digest = sampler.behaviour_digest()
    return digest if digest == sampler.behaviour_digest() else None
