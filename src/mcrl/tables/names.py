"""Comparing column names as people mean them."""

import re
import unicodedata

_IGNORED = re.compile(r"[\s_\-\ufeff\u200b]+")


def plain(name: str) -> str:
    """A name without its letter case, spaces, underscores and hyphens."""
    return _IGNORED.sub("", unicodedata.normalize("NFKC", name)).casefold()
