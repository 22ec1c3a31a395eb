"""Users' labels as harmless text."""

import re

# Control characters move a terminal's cursor, direction marks reorder what follows them, and lone
# surrogates cannot be encoded.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_IN_ASCII = {"←": "<", "↑": "^", "→": ">", "↓": "v", "−": "-", "×": "x", "≤": "<=", "≥": ">="}
_IN_ASCII |= {"α": "alpha", "γ": "gamma", "ε": "epsilon", "…": "..."}


def printable(label: object, most: int | None = None) -> str:
    """One line of at most `most` characters, with escapes in place of control characters."""
    text = _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(label))
    return text if most is None else shortened(text, most)


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def encodable(text: str, encoding: str) -> str:
    """The text, with stand-ins for the characters that the encoding lacks."""
    return "".join(
        each if each.encode(encoding, "ignore") else _IN_ASCII.get(each, ascii(each)[1:-1])
        for each in text
    )
