"""How an option is declared, and what a group of them can do.

A declaration is a dataclass's field, as in `gamma: Annotated[float, Option(...)] = 1.0`. From it
come the keyword, the flag, the check, the help, and the words of the command that repeats a run.
"""

import inspect
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass, fields
from typing import Any, Literal, get_args

from mcrl.core.errors import McrlError
from mcrl.core.labels import show, to_label
from mcrl.options.forms import Choice, Form, Invalid

# In the order in which help lists them.
PANELS = (
    *("What to estimate", "How long", "Method", "The interval", "Environments", "Logs"),
    *("Seeds and workers", "Output"),
)


@dataclass(frozen=True)
class Option:
    """Args:
    role: A "setting" is recorded in the result. A "fixed" one also cannot change when a run is
        resumed. A "means" never changes the answer.
    flag: Where it is not the keyword with hyphens.
    """

    panel: str
    form: Form
    help: str
    role: Literal["setting", "fixed", "means"] = "setting"
    flag: str = ""


@dataclass(frozen=True)
class Declared:
    """An option, with what its field says of it."""

    name: str
    default: Any
    annotation: Any
    option: Option

    @property
    def flag(self) -> str:
        return self.option.flag or "--" + self.name.replace("_", "-")

    @property
    def flag_as_given(self) -> str:
        """A switch that is on by default is given as --no-…"""
        return f"--no-{self.flag[2:]}" if self.default is True else self.flag

    @property
    def help(self) -> str:
        form = self.option.form
        choices = f" One of: {', '.join(form.choices)}." if isinstance(form, Choice) else ""
        return self.option.help + choices

    def check(self, value: Any) -> Any:
        if value is None and self.default is None:
            return None
        return self._explaining(self.option.form.check, value, value)

    def parse(self, words: list[str]) -> Any:
        return self._explaining(self.option.form.parse, words, " ".join(words))

    def _explaining(self, read: Callable[[Any], Any], given: Any, shown: Any) -> Any:
        try:
            return read(given)
        except Invalid as wanted:
            name = self.flag if self.option.form.metavar else self.name
            shown = shown if isinstance(shown, Mapping) else to_label(shown)
            raise McrlError(f"{name} is {show(shown)}, but must be {wanted}.") from None


@dataclass(frozen=True, kw_only=True)
class Options:
    """A group of options, each checked as the group is made."""

    def __post_init__(self) -> None:
        for name, each in declared(type(self)).items():
            if (value := getattr(self, name)) is not each.default:
                object.__setattr__(self, name, each.check(value))

    def given(self, name: str) -> bool:
        """Whether the group has this option, with other than its default value."""
        if (each := declared(type(self)).get(name)) is None:
            return False
        value = getattr(self, name)
        if each.default is None or each.default is MISSING:
            return value is not None
        return bool(value != each.default)

    def refuse(self, why: str, *names: str) -> None:
        for name in filter(self.given, names):
            raise McrlError(f"{declared(type(self))[name].flag_as_given} does not apply {why}.")

    def refuse_all(self, names_by_reason: Mapping[str, tuple[str, ...]]) -> None:
        for why, names in names_by_reason.items():
            self.refuse(why, *names)

    def settings(self) -> dict[str, Any]:
        """What was given and bears on the answer, as JSON."""
        return {
            name: each.option.form.describe(getattr(self, name))
            for name, each in declared(type(self)).items()
            if each.option.role != "means" and self.given(name)
        }

    def fixed(self) -> dict[str, Any]:
        """What a resumed run must keep."""
        options = declared(type(self)).items()
        return {name: getattr(self, name) for name, each in options if each.option.role == "fixed"}

    def among(self, *groups: type["Options"]) -> dict[str, Any]:
        """What was given of these groups' options, as keywords."""
        names = (name for group in groups for name in declared(group))
        return {name: getattr(self, name) for name in names if self.given(name)}


_declared: dict[type, dict[str, Declared]] = {}


def declared(group: type[Options]) -> dict[str, Declared]:
    """A group's options, with those that may be given by position first."""
    if group not in _declared:
        found = [
            (each, Declared(each.name, each.default, *get_args(each.type)))
            for each in fields(group)
        ]
        found.sort(key=lambda pair: (bool(pair[0].kw_only), PANELS.index(pair[1].option.panel)))
        _declared[group] = {each.name: each for _, each in found}
    return _declared[group]


def document(function: Any, group: Any, spell: Callable[[str], str]) -> None:
    """Give a function that takes a group's options their signature and their help."""
    options, own = declared(group), inspect.signature(function)
    parameters = inspect.signature(group).parameters
    taken = [parameters[name].replace(annotation=each.annotation) for name, each in options.items()]
    function.__signature__ = own.replace(parameters=[*list(own.parameters.values())[:-1], *taken])
    helps = (f"{name}: {spell(each.help)}" for name, each in options.items())
    lines = (
        textwrap.fill(text, 92, initial_indent=" " * 4, subsequent_indent=" " * 8) for text in helps
    )
    function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Args:", *lines])
