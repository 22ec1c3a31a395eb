"""The forms that an option's value takes: how it is checked, and how it is typed in a command."""

import json
import math
import numbers
import os
from collections.abc import Callable, Mapping
from decimal import Decimal, InvalidOperation
from typing import Any, get_args

import numpy as np

from mcrl.core.labels import Label, from_text, to_label

_NUMBER = r"-?[0-9](?:[0-9,.e+-]*[0-9])?"
_PLACEHOLDER = r"[A-Z]+\b"  # such as the H of "--horizon H"
_NUMBER_OR_PLACEHOLDER = f"{_NUMBER}|{_PLACEHOLDER}"
_MOST_ITEMS_DESCRIBED = 64
_WORDS = {
    "none": None,
    **dict.fromkeys(("true", "yes", "on"), True),
    **dict.fromkeys(("false", "no", "off"), False),
}


class Invalid(Exception):
    """Its text completes the sentence "It must be …"."""


class Form:
    """Any value, which a command gives as a name. Without a `metavar`, only Python can give it."""

    repeats = False  # whether the flag may be given several times
    width = 1  # the words that follow the flag
    pattern = _PLACEHOLDER  # of its value, where a message suggests one

    def __init__(self, metavar: str = "", suggested: str = "") -> None:
        self.metavar = metavar
        if suggested:
            self.pattern = rf"{_PLACEHOLDER}|{suggested}\b"

    def check(self, value: Any) -> Any:
        """The value as it is used."""
        return value

    def parse(self, words: list[str]) -> Any:
        """The value that a command's words give."""
        return words if self.repeats else words[0]

    def words(self, value: Any) -> list[str]:
        """The reverse of `parse`, for what `describe` gives."""
        return [str(value)]

    def in_python(self, text: str) -> str:
        """A value that a message suggests, as Python would be given it."""
        return text if text.isupper() or not text[0].isalpha() else repr(text)

    def describe(self, value: Any) -> Any:
        """The value as JSON. What JSON cannot hold is named, in angle brackets."""
        if isinstance(value, str | os.PathLike):
            return os.fspath(value)
        if isinstance(name := getattr(value, "name", None), str):
            return f"<{name.strip('<>')}>"
        if callable(value):
            return f"<{getattr(value, '__name__', type(value).__name__).strip('<>')}>"
        try:
            if not isinstance(value, dict | list | tuple) or len(value) <= _MOST_ITEMS_DESCRIBED:
                return json.loads(json.dumps(value), parse_constant=str)
        except (TypeError, ValueError):
            pass
        return f"<{type(value).__name__}>"


class File(Form):
    def check(self, value: Any) -> Any:
        if not isinstance(value, str | os.PathLike):
            raise Invalid("a file's name")
        return value


class Text(Form):
    def check(self, value: Any) -> Any:
        if not isinstance(value, str):
            raise Invalid("text")
        return value


class Several(Form):
    """A list, or a dict by name."""

    repeats = True

    def check(self, value: Any) -> Any:
        if not isinstance(value, list | tuple | Mapping):
            raise Invalid("a dict of policies by name, or a list of them")
        return value

    def words(self, value: Any) -> list[str]:
        return list(map(str, value))

    def describe(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {str(name): Form.describe(self, each) for name, each in value.items()}
        return [Form.describe(self, each) for each in value]


class Switch(Form):
    width = 0

    def __init__(self) -> None:
        super().__init__("on or off")

    def check(self, value: Any) -> bool:
        if not isinstance(value, bool | np.bool_) and value not in (0, 1, None):
            raise Invalid("True or False")
        return bool(value)


class Choice(Form):
    """One of a `Literal`'s values, in any letter case."""

    def __init__(self, metavar: str, literal: Any) -> None:
        self.choices: tuple[str, ...] = get_args(literal)
        longest_first = sorted(self.choices, key=len, reverse=True)
        super().__init__(metavar, f"(?:{'|'.join(longest_first)})")

    def check(self, value: Any) -> str:
        if (choice := str(value).lower().replace("_", "-")) not in self.choices:
            raise Invalid(f"one of {', '.join(self.choices)}")
        return choice


class Count(Form):
    """A whole number, also as 1e6, 1_000_000 or 1,000,000."""

    pattern = _NUMBER_OR_PLACEHOLDER

    def __init__(self, metavar: str, least: int, most: int) -> None:
        super().__init__(metavar)
        self.least, self.most = least, most

    def check(self, value: Any) -> int:
        if not (_is_number(value) and self.least <= value <= self.most and value == int(value)):
            limit = f" to {self.most:,}" if self.most < 2**64 else ""
            raise Invalid(f"a whole number from {self.least}{limit}")
        return int(value)

    def parse(self, words: list[str]) -> Any:
        groups = words[0].split(",")
        try:
            number = Decimal("".join(groups) if all(len(g) == 3 for g in groups[1:]) else words[0])
            return int(number) if abs(number) < 10**40 and number == int(number) else words[0]
        except InvalidOperation:
            return words[0]

    def in_python(self, text: str) -> str:
        return text.replace(",", "_")


class Number(Form):
    """A number for which `holds`, one of some `names` or, if `by_count`, a function."""

    def __init__(
        self,
        metavar: str,
        wanted: str,
        holds: Callable[[float], bool],
        names: tuple[str, ...] = (),
        *,
        by_count: bool = False,
    ) -> None:
        super().__init__(metavar, f"(?:{'|'.join((_NUMBER, *names))})")
        self.wanted, self.holds, self.names, self.by_count = wanted, holds, names, by_count

    def check(self, value: Any) -> Any:
        if (isinstance(value, str) and value in self.names) or (self.by_count and callable(value)):
            return value
        if not (_is_number(value) and self.holds(value)):
            raise Invalid(self.wanted)
        return float(value)

    def parse(self, words: list[str]) -> Any:
        return _as_float(words[0].strip().lower())

    def words(self, value: Any) -> list[str]:
        return [str(value).removesuffix(".0")]


class Bounds(Form):
    """One end may be infinite."""

    width = 2
    pattern = f"(?:{_NUMBER_OR_PLACEHOLDER}) (?:{_NUMBER_OR_PLACEHOLDER})"

    def check(self, value: Any) -> tuple[float, float]:
        ends = tuple(value) if isinstance(value, tuple | list | np.ndarray) else ()
        if len(ends) != 2 or not all(map(_is_number, ends)) or not ends[0] < ends[1]:
            raise Invalid("a low and a higher number")
        return float(ends[0]), float(ends[1])

    def parse(self, words: list[str]) -> Any:
        return tuple(map(_as_float, words))

    def words(self, value: Any) -> list[str]:
        return [str(end).removesuffix(".0") for end in value]

    def in_python(self, text: str) -> str:
        return f"({text.replace(' ', ', ')})"


class State(Form):
    """Its parts with commas between or, where that would be read otherwise, JSON."""

    pattern = _NUMBER_OR_PLACEHOLDER

    def check(self, value: Any) -> Label:
        return to_label(value)

    def parse(self, words: list[str]) -> Any:
        if words[0].startswith(("[", '"')) or words[0] in ("true", "false"):
            return _value_of(words[0])
        cells = tuple(_cell(text.strip()) for text in words[0].strip("()").split(","))
        return cells if cells[1:] else cells[0]

    def words(self, value: Any) -> list[str]:
        text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
        return [text if _to_json(self.parse([text])) == _to_json(value) else _to_json(value)]


class Bins(Form):
    pattern = _NUMBER_OR_PLACEHOLDER

    def parse(self, words: list[str]) -> Any:
        text = words[0]
        return _value_of(f"[{text}]" if "," in text and text[0] != "[" else text)

    def words(self, value: Any) -> list[str]:
        return [_to_json(value)]

    def in_python(self, text: str) -> str:
        return f"[{text}]" if "," in text else text


class Names(Form):
    repeats = True

    def check(self, value: Any) -> list[str]:
        return [str(name) for name in _listed(value)]

    def words(self, value: Any) -> list[str]:
        return _listed(value)


class Pairs(Form):
    """A dict, typed as KEY=VALUE for each entry."""

    repeats = True
    pattern = r"\w+=\w+"

    def check(self, value: Any) -> Any:
        if not isinstance(value, Mapping):
            raise Invalid("a dict")
        return value or None

    def in_python(self, text: str) -> str:
        key, _, value = text.partition("=")
        return f"{{{Form.in_python(self, key)}: {Form.in_python(self, value)}}}"

    def _split(self, word: str) -> tuple[str, str]:
        key, equals, text = word.partition("=")
        if not (key.strip() and equals):
            raise Invalid(self.metavar)
        return key.strip(), text


class Arguments(Pairs):
    """Each value is JSON, or else plain text."""

    def parse(self, words: list[str]) -> Any:
        pairs = dict(map(self._split, words))
        if len(pairs) < len(words):
            raise Invalid("given only once for each key. Keep one")
        return {key: _value_of(text) for key, text in pairs.items()}

    def words(self, value: Any) -> list[str]:
        def text(each: Any) -> str:
            is_plain = isinstance(each, str) and each.isprintable() and _value_of(each) == each
            return each if is_plain else _to_json(each)

        return [f"{key}={text(each)}" for key, each in value.items()]

    def describe(self, value: Any) -> Any:
        """JSON would turn a number that is a key, or is not finite, into text."""
        return super().describe(value) if _is_json(value) else "<dict>"


class Roles(Pairs):
    """A role that is given several times has several columns."""

    def check(self, value: Any) -> Any:
        roles = super().check(value) or {}
        lists = {role: _listed(names) for role, names in roles.items()}
        return {
            role: names[0] if len(names) == 1 else names for role, names in lists.items()
        } or None

    def parse(self, words: list[str]) -> Any:
        columns: dict[str, list[str]] = {}
        for role, name in map(self._split, words):
            columns.setdefault(role, []).append(name)
        return columns

    def words(self, value: Any) -> list[str]:
        return [f"{role}={name}" for role, names in value.items() for name in _listed(names)]


def _value_of(text: str) -> Any:
    """JSON, or else plain text. `False` and `no` must not stay text, which would count as true."""
    try:
        return json.loads(text)
    except ValueError:
        return _WORDS.get(text.strip().lower(), text)


def _cell(text: str) -> Label:
    """A number where the text is how that number is written, so that `007` stays as it is."""
    number = _as_float(text)
    return number if isinstance(number, float) and repr(number) == text else from_text(text)


def _as_float(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _is_json(value: Any) -> bool:
    if isinstance(value, Mapping):
        return all(isinstance(key, str) and _is_json(each) for key, each in value.items())
    if isinstance(value, list | tuple):
        return all(map(_is_json, value))
    return not isinstance(value, float) or math.isfinite(value)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _to_json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))
