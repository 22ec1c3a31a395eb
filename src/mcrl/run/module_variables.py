"""The variables of the user's modules and classes, which workers must see as the caller has them.

A worker imports such a module afresh, and would miss whatever the caller has set in it since.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pkgutil import resolve_name
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from mcrl.core.references import (
    ATOMS,
    References,
    is_users_module,
    module_of,
    namespace,
    references,
)

Variable = tuple[str, str, Any]  # the module or class by name, the variable's name, its value

_LARGEST_BYTES = 1 << 26  # a larger value is taken for data, which each worker loads for itself
_added: set[tuple[str, str]] = set()  # on a worker, the variables that its modules did not have


def collect(code: Any) -> list[Variable]:
    """Those that the code refers to, less any that cannot be sent."""
    variables = []
    found = references({"": code})
    for owner, name in [*found.variables.values(), *_other_settings(found)]:
        if (home := _importable_name(owner)) and name in namespace(owner):
            value = namespace(owner)[name]
            with suppress(Exception):
                if (
                    not isinstance(value, ModuleType)
                    and len(cloudpickle.dumps(value)) <= _LARGEST_BYTES
                ):
                    variables.append((home, name, value))
    return variables


def apply(variables: list[Variable], environ: dict[str, str] | None) -> None:
    if environ is not None:
        for name in os.environ.keys() - environ.keys():
            del os.environ[name]
        os.environ.update(environ)
    # A worker outlives its job, and the caller may since have deleted a variable that it added.
    wanted = {(home, name) for home, name, _ in variables}
    for home, name in _added - wanted:
        with suppress(Exception):
            delattr(resolve_name(home), name)
    _added.intersection_update(wanted)
    for home, name, value in variables:
        with suppress(Exception):  # such as an enumeration, whose members are fixed
            if name not in vars(owner := resolve_name(home)):
                _added.add((home, name))
            setattr(owner, name, value)


def _other_settings(found: References) -> Iterator[tuple[ModuleType, str]]:
    """A module's plain values may be read by a name that the code works out."""
    for module in found.objects.values():
        if isinstance(module, ModuleType) and is_users_module(module):
            for name, value in vars(module).items():
                is_plain = isinstance(value, (*ATOMS, dict, list, tuple, set, np.ndarray))
                is_named = (id(vars(module)), name) in found.variables
                if is_plain and not (is_named or name.startswith("__")):
                    yield module, name


def _importable_name(owner: Any) -> str:
    """Empty for what is sent whole in any case, such as a lambda or a script's own class."""
    if isinstance(owner, ModuleType):
        module, inner = owner.__name__, ""
    elif "<" in owner.__qualname__:
        return ""
    elif isinstance(owner, FunctionType):
        module, inner = str(owner.__globals__.get("__name__")), ""
    else:
        module, inner = module_of(owner), owner.__qualname__
    is_sent_whole = module == "__main__" or module in cloudpickle.list_registry_pickle_by_value()
    return "" if is_sent_whole else f"{module}:{inner}"
