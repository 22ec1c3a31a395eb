"""What the user's code refers to: its closures, attributes and global variables, and so on down.

That is where it keeps its memory, its random generators and its settings. Libraries' objects are
followed too, but not their global variables, and nothing inside a compiled extension can be seen.
"""

import sys
import sysconfig
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import islice
from pathlib import Path
from types import CellType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from mcrl.core.bytecode import names_in

ATOMS = (int, float, complex, str, bytes, range, np.generic, type(None))
# Loggers, locks and compilers hold much that changes, and nothing of the user's but a function.
_OPAQUE = {*sys.stdlib_module_names, "numba"} - {"__main__"}
_MOST_OBJECTS = 100_000
_MOST_ITEMS = 1_000  # of one container: past these it is taken for a table of data


@dataclass
class References:
    # Each object by the shortest way to it, which is the same in a copy on a worker.
    objects: dict[str, Any] = field(default_factory=dict)
    # The variables of the user's own modules and classes, as (namespace's owner, name).
    variables: dict[tuple[int, str], tuple[Any, str]] = field(default_factory=dict)


def references(
    roots: Mapping[str, Any], follow: Callable[[Any], bool] = lambda value: True
) -> References:
    """Everything within reach of the roots, nearest first, going only through what `follow`s."""
    found, seen, waiting = References(), set[int](), deque(roots.items())
    while waiting and len(seen) < _MOST_OBJECTS:
        path, value = waiting.popleft()
        if id(value) in seen or not follow(value):
            continue
        seen.add(id(value))
        found.objects[f"{path}'" if path in found.objects else path] = value
        members = list(_members(value))
        for owner, name in _variables(value):
            found.variables[id(namespace(owner)), name] = owner, name
            members.append((name, namespace(owner).get(name)))
        waiting += [(f"{path}.{name}", item) for name, item in members if not _is_atom(item)]
    return found


def namespace(owner: Any) -> Any:
    """A function stands for its globals, since a copy of one belongs to no module."""
    return owner.__globals__ if isinstance(owner, FunctionType) else vars(owner)


def slots(value: Any) -> dict[str, Any]:
    """The attributes that an object holds outside its `__dict__`."""
    held = {}
    for kind in type(value).__mro__:
        for name, member in vars(kind).items() if "__slots__" in vars(kind) else ():
            if type(member).__name__ == "member_descriptor":
                with suppress(AttributeError):
                    held[name] = member.__get__(value)
    return held


@cache
def is_users(file: str | None) -> bool:
    """Whether this source file is neither installed nor mcrl's own."""
    ours = sysconfig.get_path("stdlib"), str(Path(__file__).parents[1]), "<frozen"
    if file is None or file.startswith(ours):
        return False
    # An installer leaves its records beside the packages, wherever it puts them.
    roots = [folder for folder in Path(file).parents if str(folder) in sys.path]
    return not (roots and _holds_installed(roots[0]))


def module_of(kind: type) -> str:
    """A class that SWIG makes, as for Box2D, may have none."""
    return str(getattr(kind, "__module__", "builtins"))


def is_users_class(kind: type) -> bool:
    module = sys.modules.get(module_of(kind))
    return module is None or is_users_module(module)


@cache
def _holds_installed(folder: Path) -> bool:
    return folder.name in ("site-packages", "dist-packages") or any(folder.glob("*.dist-info"))


def is_users_module(module: ModuleType) -> bool:
    return module.__name__ == "__main__" or is_users(vars(module).get("__file__"))


def _is_atom(value: Any) -> bool:
    return issubclass(type(value), ATOMS)


def _variables(value: Any) -> Iterator[tuple[Any, str]]:
    kind = type(value)
    if kind is FunctionType and is_users(value.__code__.co_filename):
        names = names_in(value.__code__)
        yield from ((value, name) for name in names.variables if not name.startswith("__"))
        modules = _modules_of(value)
        for module in modules:
            if isinstance(module, ModuleType) and is_users_module(module):
                for name in sorted(names.mentioned & vars(module).keys()):
                    yield module, name
                    if all(vars(module)[name] is not other for other in modules):
                        modules.append(vars(module)[name])
    elif issubclass(kind, type) and is_users_class(value):
        yield from ((value, name) for name in vars(value) if not name.startswith("__"))


def _modules_of(function: FunctionType) -> list[Any]:
    """Among other things. One is reached by a global name, a closure, or an import inside it."""
    names = names_in(function.__code__).variables
    found = [function.__globals__.get(name, sys.modules.get(name)) for name in names]
    return found + [item for cell in function.__closure__ or () for _, item in _members(cell)]


def _members(value: Any) -> Iterator[tuple[Any, Any]]:
    """Types are tested without `isinstance`, which would run a proxy's own code."""
    kind = type(value)
    if issubclass(kind, dict):
        for number, (key, item) in enumerate(list(islice(dict.items(value), _MOST_ITEMS))):
            yield key if type(key) is str else number, item
    elif issubclass(kind, list | tuple | deque):
        yield from enumerate(list(islice(value, _MOST_ITEMS)))
    if kind is CellType:
        with suppress(ValueError):  # it is empty
            yield "", value.cell_contents
    elif kind is FunctionType:
        yield from zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
        yield from enumerate((value.__defaults__, value.__kwdefaults__, vars(value)))
        if is_users(value.__code__.co_filename):
            modules = (each for each in _modules_of(value) if isinstance(each, ModuleType))
            yield from ((module.__name__, module) for module in modules)
    elif issubclass(kind, type):
        if is_users_class(value):
            yield from enumerate(value.__bases__)
            yield from ((name, item) for name, item in vars(value).items() if callable(item))
    elif issubclass(kind, partial):
        yield from enumerate((value.func, value.args, value.keywords))
    elif module_of(kind).partition(".")[0] in _OPAQUE and kind is not SimpleNamespace:
        for name in ("__self__", "__func__", "__wrapped__", "fget"):
            if hasattr(kind, name) or name in getattr(value, "__dict__", ()):
                yield name, getattr(value, name)
    else:
        yield from slots(value).items()
        yield "class", kind
        with suppress(AttributeError):
            yield "", object.__getattribute__(value, "__dict__")
