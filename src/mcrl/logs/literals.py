"""Labels written as Python writes them, for a column that has no one type."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from mcrl.core.labels import Label, to_label

_MAY_BE_LITERAL = re.compile(r"""[('"\[{]|b['"]|(None|True|False|[-+.0-9][-+.0-9e]*)$""")
_NUMPY_CALL = re.compile(r"(?:np\.\w+|array)\(([^()]*?)(?:, dtype=\w+)?\)")
_GAP_BETWEEN_NUMBERS = re.compile(r"(?<=[0-9.\]])\s+(?=[-0-9\[])")
_LONGEST = 1 << 20
_NOT_LITERAL = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)


def to_literal(label: Label) -> str:
    """Text is quoted only where it would otherwise be read as something else."""
    if isinstance(label, str) and (
        not label or label != label.strip() or _evaluate(label) != label
    ):
        return repr(label)
    return str(label)


def from_literal(text: str) -> Label:
    with suppress(TypeError):  # It may hold a set, which no label does.
        hash(label := to_label(_evaluate(text)))
        return label
    return text


def parse_container(text: str) -> Any:
    """The tuple, list or dict that JSON, Python or NumPy wrote as this text, or None."""
    if not text.startswith(("(", "[", "{")):
        return None
    with suppress(*_NOT_LITERAL):
        return json.loads(text)
    text = _NUMPY_CALL.sub(r"\1", text).replace("np.True_", "True").replace("np.False_", "False")
    if not re.search("[,'\"]", text):  # NumPy prints [1 2].
        text = _GAP_BETWEEN_NUMBERS.sub(",", text) if text[0] == "[" else text
    value = _evaluate(text)
    return value if isinstance(value, tuple | list | dict) else None


def _evaluate(text: str) -> Any:
    """The value that the text spells, or else the text. No code is run."""
    if len(text) < _LONGEST and _MAY_BE_LITERAL.match(text):
        with suppress(*_NOT_LITERAL):
            return ast.literal_eval(text)
    return text
