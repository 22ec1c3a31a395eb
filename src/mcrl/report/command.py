"""The command line that repeats a run, rebuilt from its settings."""

import shlex
from contextlib import suppress
from typing import Any

from mcrl.core.errors import McrlError
from mcrl.options.option import Declared, declared
from mcrl.options.verbs import COMMANDS
from mcrl.report.data import RecordingData, ResultData
from mcrl.report.text import printable
from mcrl.report.wording import command_of


def python_only(result: ResultData) -> list[str]:
    """The settings that no command line can give."""
    return [name for name, words in _arguments(result).items() if words is None]


def repeating_command(result: ResultData) -> str | None:
    """Quoted for a POSIX shell. None if the run used something that only Python can pass."""
    arguments = _arguments(result)
    if "source" not in arguments or python_only(result):
        return None
    source = result.settings["source"]
    options = [word for name in arguments if name != "source" for word in arguments[name] or ()]
    words = [*options, "--", source] if source.startswith("-") else [source, *options]
    return shlex.join(["mcrl", command_of(result), *words])


def _arguments(result: ResultData) -> dict[str, list[str] | None]:
    options = declared(COMMANDS[command_of(result)])
    settings = result.settings | ({"out": result.out} if isinstance(result, RecordingData) else {})
    return {
        name: _words(options[name], value) if name in options else None
        for name, value in settings.items()
    }


def _words(option: Declared, value: Any) -> list[str] | None:
    """None unless the command would read the words back as this very value."""
    form = option.option.form
    if not form.width:
        return [option.flag_as_given]
    texts = [
        each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)
    ]
    if any(text.startswith("<") and text.endswith(">") for text in texts):
        return None
    with suppress(McrlError, TypeError, AttributeError):
        words = form.words(value)
        read = form.describe(option.check(option.parse(words)))
        if read == value and all(printable(word) == word for word in words):
            groups = [[word] for word in words] if form.repeats else [words]
            return [word for group in groups for word in (option.flag, *group)]
    return None
