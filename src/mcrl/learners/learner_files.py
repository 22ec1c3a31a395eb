"""An online learner's file: its options and its tables. No function is ever saved."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import polars as pl

from mcrl.core.errors import McrlError
from mcrl.core.files import PathLike, check_writable
from mcrl.core.labels import to_label
from mcrl.core.stored import Tree, restore_labels, store_labels
from mcrl.options.option import Options, declared
from mcrl.policies.policy import Policy, fingerprint
from mcrl.policies.rules import Rule
from mcrl.results.archive import read_archive, reading, write_archive
from mcrl.results.storage import restore_value, store_value
from mcrl.run.run_file import as_json

_POLICIES = ("policy", "behavior")
_IN_TABLES = ("initial", "initial_visits")  # which the learner keeps in its own way


def save(path: PathLike, kind: str, options: Options, state: Tree) -> None:
    check_writable(path)
    kept = {name: _stored(name, value) for name, value in _given(options).items()}
    write_archive(path, {"learner": {"kind": kind, "options": kept, "state": state}})


@contextmanager
def opened(path: PathLike, kind: str, functions: Mapping[str, Any]) -> Iterator[tuple[Tree, Tree]]:
    """Its options and its state. Whatever fails in the block, the file is blamed."""
    tree = read_archive(path)
    with reading(path):
        if (found := tree["learner"]["kind"] if "learner" in tree else "run") != kind:
            raise McrlError(f"{path} holds a saved {found}, and no {kind}. Open it with mcrl.load.")
        stored = tree["learner"]["options"]
        for name in functions:
            if "sign" not in stored.get(name, {}):
                raise McrlError(
                    f"{path} was saved with no function as {name}, so leave {name}= out."
                )
        options = {name: _restored(path, name, each, functions) for name, each in stored.items()}
        yield options, tree["learner"]["state"]


def check_alike(ours: Options, theirs: Options) -> None:
    for name in declared(type(ours)):
        signs = (_sign(name, getattr(each, name)) for each in (ours, theirs))
        if name not in _IN_TABLES and next(signs) != next(signs):
            raise McrlError(f"These learners differ in their {name}, so they cannot be merged.")


def _given(options: Options) -> Tree:
    names = filter(options.given, declared(type(options)))
    return {name: getattr(options, name) for name in names if name not in _IN_TABLES}


def _sign(name: str, value: Any) -> Any:
    """The same for a policy and for what its file gives back."""
    if name not in _POLICIES or value is None:
        return as_json({name: value})[name]
    policy = Policy(value)
    with suppress(McrlError):  # it may list no states
        return sorted(map(str, policy.table.cast(pl.String).rows()))
    return fingerprint(policy.rule)


def _stored(name: str, value: Any) -> Tree:
    if name in _POLICIES:
        policy = Policy(value)
        actions = store_labels(policy.actions)
        if type(policy.rule) is Rule:
            return {"policy": "uniform", "actions": actions}
        with suppress(McrlError):  # it may list no states
            return {"policy": store_value(policy.table), "actions": actions}
    if name in _POLICIES or callable(value):
        return {"sign": _sign(name, value)}
    return {"value": store_labels([to_label(value)])}


def _restored(path: PathLike, name: str, stored: Tree, functions: Mapping[str, Any]) -> Any:
    if "value" in stored:
        return restore_labels(stored["value"])[0]
    if "policy" in stored:
        form = "uniform" if isinstance(stored["policy"], str) else restore_value(stored["policy"])
        return Policy(form, actions=restore_labels(stored["actions"]))
    if name not in functions:
        raise McrlError(
            f"{path} was saved with a function as {name}, which a file cannot hold. Pass it "
            f"again: mcrl.load(path, {name}=...)."
        )
    if _sign(name, functions[name]) != stored["sign"]:
        raise McrlError(f"{path} was saved with another {name} than this one.")
    return functions[name]
