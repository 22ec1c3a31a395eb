"""Options as Python spells them.

A message is written once, with the command's flags. For a Python caller `--horizon 5` then becomes
`horizon=5`.
"""

import re
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from mcrl.options.option import Declared, declared, document
from mcrl.options.verbs import COMMANDS

Given = ParamSpec("Given")
Group = TypeVar("Group")
Owner = TypeVar("Owner")
Result = TypeVar("Result")

_FLAG = r"(?<![^\s(])(--[a-z]+(?:-[a-z]+)*)(?![\w=-])"
# Users' own text, which stays as it is: a quoted label, or a traceback up to its last line.
_THEIRS = r"""(?<!\w)'[^'\n]*'|"[^"\n]*"|^Traceback .*\n(?:[ \t].*\n)*.*"""
_IS_SUBJECT = re.compile(r" (is|was|does|must|takes|goes|cannot|would)\b")


def as_keywords(message: str) -> str:
    if "--" not in message:
        return message
    pieces, done = [], 0
    for found in re.finditer(f"{_THEIRS}|{_FLAG}", message, re.MULTILINE):
        if (option := _by_flag().get(found[1])) is not None and found.start() >= done:
            keyword, length = _keyword(option, found[1], message[found.end() :])
            pieces += [message[done : found.start()], keyword]
            done = found.end() + length
    return "".join(pieces) + message[done:]


def _keyword(option: Declared, flag: str, rest: str) -> tuple[str, int]:
    """The keyword, with any value that follows, and how much of the `rest` that takes in."""
    form = option.option.form
    if form.width and (value := re.match(f" ({form.pattern})", rest)):
        return f"{option.name}={form.in_python(value[1])}", value.end()
    if flag != option.flag:
        return f"{option.name}=False", 0
    if _IS_SUBJECT.match(rest):
        return option.name, 0
    return f"{option.name}=" if form.width else f"{option.name}=True", 0


@cache
def _by_flag() -> dict[str, Declared]:
    options = [each for group in reversed(COMMANDS.values()) for each in declared(group).values()]
    return {flag: each for each in options for flag in (each.flag, each.flag_as_given)}


def takes(
    group: Callable[Given, Group],
) -> Callable[[Callable[[Group], Result]], Callable[Given, Result]]:
    """Turn a function of a group of options into one that takes each as an argument."""

    def decorate(function: Callable[[Group], Result]) -> Callable[Given, Result]:
        @wraps(function)
        def with_arguments(*arguments: Any, **keywords: Any) -> Result:
            return function(_made(group, function.__name__, arguments, keywords))

        document(with_arguments, group, as_keywords)
        return with_arguments

    return decorate


def init_takes(
    group: Callable[Given, Group],
) -> Callable[[Callable[[Owner, Group], None]], Callable[Concatenate[Owner, Given], None]]:
    """The same for an `__init__`."""

    def decorate(method: Callable[[Owner, Group], None]) -> Any:
        @wraps(method)
        def with_arguments(self: Owner, *arguments: Any, **keywords: Any) -> None:
            method(self, _made(group, type(self).__name__, arguments, keywords))

        document(with_arguments, group, as_keywords)
        return with_arguments

    return decorate


def _made(group: Any, caller: str, arguments: Any, keywords: Any) -> Any:
    try:
        return group(*arguments, **keywords)
    except TypeError as error:  # it should name what was called
        raise TypeError(str(error).replace(f"{group.__name__}.__init__", caller)) from None
