"""A log's states, in the form that a policy which is a function expects."""

import re
from collections.abc import Sequence

from mcrl.core.labels import Label

_DECIMAL = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_TRUTH = ("true", "false")


def as_observations(labels: Sequence[Label]) -> list[Label]:
    """States from a file, as a function expects them: a column of `0.5` holds floats, and one of
    `false` holds flags. A column stays text if two of its labels would become one."""
    rows = [label for label in labels if isinstance(label, tuple)]
    if len(rows) == len(labels) and len(widths := set(map(len, rows))) == 1 and widths != {0}:
        return list(zip(*map(as_observations, zip(*rows, strict=True)), strict=True))
    texts = {label for label in labels if isinstance(label, str)}
    values: dict[Label, Label] = {}
    if all(map(_DECIMAL.fullmatch, texts)):
        values = {text: float(text) for text in texts}
    elif all(text.lower() in _TRUTH for text in texts):
        values = {text: text.lower() == "true" for text in texts}
    if len(set(values.values())) < len(values):
        return list(labels)
    return [values.get(label, label) for label in labels]
