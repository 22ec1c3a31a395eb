"""The command line that repeats a run, rebuilt from its settings."""

import json
import shlex
from typing import Any

from mcrl.report.data import RecordingData as Recording
from mcrl.report.data import ResultData as Result
from mcrl.report.text import printable
from mcrl.report.wording import command_of

# On a command line these are names. Any other value was a Python object.
_NAMES = ("source", "policy", "behavior", "baseline", "features", "set_state")


def python_only(result: Result) -> list[str]:
    """The settings that no command line can give."""
    return [name for name, value in result.settings.items() if not _can_type(name, value)]


def repeating_command(result: Result) -> str | None:
    """Quoted for a POSIX shell. None if the run used something that only Python can pass."""
    settings = dict(result.settings)
    if "source" not in settings or python_only(result):
        return None
    source = settings.pop("source")
    if isinstance(result, Recording):
        settings["out"] = result.out
    options = [word for name, value in settings.items() for word in _words(name, value)]
    words = [*options, "--", source] if source.startswith("-") else [source, *options]
    return shlex.join(["mcrl", command_of(result), *words])


def _can_type(name: str, value: Any) -> bool:
    if isinstance(value, str) and (value[:1] + value[-1:] == "<>" or printable(value) != value):
        return False
    if name in _NAMES:
        return isinstance(value, str)
    if name == "start":  # its parts are cut at commas, and stripped of spaces and brackets
        cells = [str(cell) for cell in _listed(value)]
        return all(
            "," not in cell and cell == printable(cell).strip(" ()") and cell for cell in cells
        )
    if name == "columns":
        return all(_can_type("", each) for names in value.values() for each in _listed(names))
    return True


def _words(name: str, value: Any) -> list[str]:
    if name == "env_args":
        return _repeated("--env-arg", [f"{key}={_env_value(each)}" for key, each in value.items()])
    if name == "columns":
        pairs = [f"{role}={each}" for role, names in value.items() for each in _listed(names)]
        return _repeated("--column", pairs)
    if name == "sheets":
        return _repeated("--sheet", _listed(value))
    flag = "--" + name.replace("_", "-")
    if isinstance(value, bool) and name != "start":
        return [flag if value else f"--no-{flag[2:]}"]
    if name == "return_range":
        return [flag, *map(_plain, value)]
    if name == "start":
        return [flag, ",".join(map(str, _listed(value)))]
    return [flag, _compact(value) if name == "bins" else _plain(value)]


def _repeated(flag: str, values: list[str]) -> list[str]:
    return [word for value in values for word in (flag, value)]


def _listed(value: Any) -> list[Any]:
    return (
        [cell for part in value for cell in _listed(part)] if isinstance(value, list) else [value]
    )


def _plain(value: Any) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def _env_value(value: Any) -> str:
    """Plain text, unless it would be read as JSON."""
    is_text = isinstance(value, str) and printable(value) == value
    if is_text and value.strip().lower() not in ("true", "false", "none", "null"):
        try:
            json.loads(value)
        except ValueError:
            return str(value)
    return _compact(value)
