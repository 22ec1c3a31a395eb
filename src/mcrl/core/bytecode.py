"""What a function's code names and changes, read without running it."""

import dis
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

_STORES = ("STORE_ATTR", "STORE_GLOBAL")
_LOADS = ("LOAD_ATTR", "LOAD_GLOBAL", "LOAD_METHOD")
_QUEUEING = {"append", "appendleft", "extend", "add", "pop", "popleft", "remove", "discard"}


class Names(NamedTuple):
    """Attributes and global variables, by name. Whose attributes they are cannot be told."""

    mentioned: frozenset[str]  # with short texts, which getattr may be given
    assigned: frozenset[str]
    advanced: frozenset[str]  # those, and what is added to or taken from, as a queue is
    changed: frozenset[str]  # those, and whatever a statement may change in place
    variables: tuple[str, ...] = ()  # the global ones, and the modules that it imports


@lru_cache(maxsize=4096)
def names_in(code: CodeType) -> Names:
    variables, texts, lines = dict[str, None](), set(), defaultdict(list)
    for each in _instructions(code):
        lines[each.positions and each.positions.lineno].append(each)
        if each.opname.endswith(("_GLOBAL", "_NAME")):
            variables[each.argval] = None
        elif each.opname == "LOAD_CONST" and isinstance(each.argval, str):
            texts.add(each.argval)
    mentioned, assigned, advanced, changed = texts, set[str](), set[str](), set[str]()
    for line in lines.values():
        stored = {each.argval for each in line if each.opname in _STORES}
        loaded = {each.argval for each in line if each.opname in _LOADS}
        mentioned |= stored | loaded
        assigned |= stored
        advanced |= stored | (loaded if loaded & _QUEUEING else set())
        if any(each.opname in ("POP_TOP", "STORE_SUBSCR", "DELETE_SUBSCR") for each in line):
            changed |= loaded
    return Names(
        frozenset(mentioned),
        frozenset(assigned),
        frozenset(advanced),
        frozenset(advanced | changed),
        tuple(variables),
    )


def times_read(code: CodeType, name: str) -> int:
    """How often it loads or stores a local variable."""
    local = (each for each in dis.get_instructions(code) if _is_local(each))
    return sum(_arguments(each).count(name) for each in local)


def passes_on(code: CodeType, name: str, method: str) -> bool:
    """Whether every call of the method is given this argument as it came, or as an int."""
    listed = [
        each for each in dis.get_instructions(code) if each.opname not in ("PRECALL", "CACHE")
    ]
    if any(each.opname.startswith("STORE") and name in _arguments(each) for each in listed):
        return False
    words = ["(" if each.opname == "CALL" else each.argval for each in listed]
    calls = [words[at + 1 : at + 5] for at, word in enumerate(words) if word == method]
    return all(call[:2] == [name, "("] or call == ["int", name, "(", "("] for call in calls)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


def _is_local(instruction: dis.Instruction) -> bool:
    return any(kind in instruction.opname for kind in ("_FAST", "_DEREF", "CLOSURE"))


def _arguments(instruction: dis.Instruction) -> tuple[object, ...]:
    """Since Python 3.13, one instruction may name two variables."""
    return instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
