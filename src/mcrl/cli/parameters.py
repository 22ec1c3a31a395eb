"""A verb's options as the parameters of its subcommand, and their words back as values."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, replace
from typing import Annotated, Any

import typer

from mcrl.options.option import PANELS, Declared, Options, declared

_JSON = typer.Option(
    "--json", help="Print one JSON object in place of the summary.", rich_help_panel="Output"
)


def signature_for(
    group: type[Options], most_used: Sequence[str], own_help: Mapping[str, str]
) -> inspect.Signature:
    """What Typer reads. Every value is left as text, for its own form to parse."""
    options = {name: each for name, each in declared(group).items() if each.option.form.metavar}
    for name, text in own_help.items():
        options[name] = replace(options[name], option=replace(options[name].option, help=text))
    first = [_parameter(options.pop(name), "Most used") for name in ("source", *most_used)]
    rest = sorted(options.values(), key=lambda each: PANELS.index(each.option.panel))
    parameters = [*first, *(_parameter(each, each.option.panel) for each in rest)]
    return inspect.Signature([*parameters, _keyword("json", Annotated[bool, _JSON], False)])


def values_of(group: type[Options], given: dict[str, Any]) -> dict[str, Any]:
    """The keywords for what Typer has collected."""
    options, values = declared(group), {}
    for name, words in given.items():
        if isinstance(words, bool):
            values[name] = words
        elif words is not None:
            values[name] = options[name].parse([words] if isinstance(words, str) else list(words))
    return values


def _parameter(each: Declared, panel: str) -> inspect.Parameter:
    form = each.option.form
    text = each.help + (" Repeatable." if form.repeats else "")
    shown: dict[str, Any] = {"help": text, "rich_help_panel": panel}
    if each.name == "source":
        return _keyword("source", Annotated[str, typer.Argument(metavar=form.metavar, help=text)])
    if not form.width:
        flags = f"{each.flag}/{each.flag_as_given}" if each.default else each.flag
        switch = typer.Option(flags, show_default=False, **shown)
        return _keyword(each.name, Annotated[bool, switch], each.default)
    if each.default not in (None, MISSING):
        shown["help"] += f" By default {form.words(each.default)[0]}."
    option = typer.Option(each.flag, metavar=form.metavar, show_default=False, **shown)
    if each.default is MISSING:
        return _keyword(each.name, Annotated[str, option])
    kind: Any = list[str] if form.repeats else tuple[str, str] if form.width == 2 else str
    return _keyword(each.name, Annotated[kind | None, option], None)


def _keyword(
    name: str, annotation: Any, default: Any = inspect.Parameter.empty
) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, default=default, annotation=annotation)
