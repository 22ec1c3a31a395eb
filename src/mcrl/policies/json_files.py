"""The JSON file of a learned policy that is no table: a tree, or linear weights."""

import json
import os
from typing import Any

from mcrl.core.errors import McrlError
from mcrl.core.files import PathLike, atomic_write, check_writable, expanded
from mcrl.core.labels import show
from mcrl.policies.linear import LinearRule
from mcrl.policies.tree import TreeRule

JsonRule = TreeRule | LinearRule
_KINDS: dict[str, type[JsonRule]] = {kind.format: kind for kind in (TreeRule, LinearRule)}
_LARGEST_FILE = 128 << 20


def is_json(path: PathLike) -> bool:
    return os.fspath(path).lower().endswith(".json")


def check_json_path(path: PathLike) -> None:
    if not is_json(path):
        raise McrlError(
            f"Cannot write {path}: this policy is no table, so its name must end in .json."
        )
    check_writable(path)


def write_rule(rule: JsonRule, path: PathLike) -> None:
    check_json_path(path)
    with atomic_write(path) as file:
        file.write(json.dumps(rule.store(), indent=2).encode() + b"\n")


def restored_rule(text: str | bytes) -> JsonRule:
    stored = json.loads(text)
    return _KINDS[stored["format"]].restored(stored)


def read_rule(path: Any) -> JsonRule | None:
    """None unless it is a file that holds one. Other JSON may be a table."""
    if not (isinstance(path, str | os.PathLike) and is_json(path) and expanded(path).is_file()):
        return None
    try:
        with expanded(path).open("rb") as file:
            text = file.read(_LARGEST_FILE)
        return restored_rule(text) if any(f'"{name}"'.encode() in text for name in _KINDS) else None
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        reason = " ".join(reason.split()[:30]).partition(" [type=")[0]
        raise McrlError(f"Cannot read the rule {show(os.fspath(path))}: {reason}.") from None
