"""Users' labels in pictures: never mathematics, and in a font that has their characters."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Any

from matplotlib import font_manager, rcParams
from matplotlib.ft2font import FT2Font

from mcrl.report.text import printable, shortened


def lettered(labels: Iterable[object], longest: int) -> tuple[list[str], dict[str, Any]]:
    """The labels as they can be drawn, and the text properties to draw them with.

    A character that no installed font has becomes its escape, which still tells labels apart.
    """
    texts = [printable(label, longest) for label in labels]
    usual = font_manager.findfont(font_manager.FontProperties())
    lacking = {each for each in set("".join(texts)) if not _has(usual, each)}
    fallbacks = {each: _family_with(each) for each in sorted(lacking)}
    escapes = {ord(each): ascii(each)[1:-1] for each, found in fallbacks.items() if found is None}
    families = [*rcParams["font.family"], *dict.fromkeys(filter(None, fallbacks.values()))]
    style = {"parse_math": False, "usetex": False, "fontfamily": families}
    return [shortened(text.translate(escapes), longest) for text in texts], style


def _has(path: str, character: str) -> bool:
    return character.isascii() or ord(character) in _characters(path)


@cache
def _characters(path: str) -> frozenset[int]:
    with suppress(OSError, RuntimeError):  # a damaged font, or one that was removed
        return frozenset(FT2Font(path).get_charmap())
    return frozenset()


@cache
def _family_with(character: str) -> str | None:
    for font in font_manager.fontManager.ttflist:
        # Last Resort has a placeholder for every character, and emoji fonts are bitmaps.
        usable = not any(word in font.name.replace(" ", "") for word in ("LastResort", "Emoji"))
        if usable and font.style == "normal" and font.weight == 400 and _has(font.fname, character):
            return font.name
    return None
