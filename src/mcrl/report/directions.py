"""Recognising actions that are moves on a map."""

import re
from collections.abc import Iterable

Move = tuple[int, int]  # cells down, cells right

COMPASS = {(0, -1): "Left", (1, 0): "Down", (0, 1): "Right", (-1, 0): "Up"}

_SPELLINGS = {
    (-1, 0): "up u north n ↑ ^",
    (1, 0): "down d south s ↓ v",
    (0, -1): "left l west w ← <",
    (0, 1): "right r east e → >",
    (-1, -1): "upleft ul northwest nw ↖",
    (-1, 1): "upright ur northeast ne ↗",
    (1, -1): "downleft dl southwest sw ↙",
    (1, 1): "downright dr southeast se ↘",
    (0, 0): "stay wait noop none",
}
_MOVES = {word: move for move, words in _SPELLINGS.items() for word in words.split()}
_OFFSET = re.compile(r"\((-1|0|1), (-1|0|1)\)")


def named_moves(actions: Iterable[str]) -> dict[str, Move]:
    """The move of each action, if all are named as `up`, `N` or `Action.NORTH_EAST` are."""
    words = {action: re.sub(r"[\s_-]", "", action.rpartition(".")[2]).lower() for action in actions}
    if not set(words.values()) <= set(_MOVES):
        return {}
    return _if_on_both_axes({action: _MOVES[word] for action, word in words.items()})


def offsets(actions: Iterable[str]) -> dict[str, tuple[int, int]]:
    """What each action adds to the state's two parts, if all are pairs such as `(-1, 0)`."""
    pairs = {}
    for action in actions:
        if (found := _OFFSET.fullmatch(action)) is None:
            return {}
        pairs[action] = int(found[1]), int(found[2])
    # Pairs of 0 and 1 alone are more likely two switches.
    return _if_on_both_axes(pairs) if any(-1 in pair for pair in pairs.values()) else {}


def _if_on_both_axes(moves: dict[str, Move]) -> dict[str, Move]:
    """Left and right alone, as for a cart with a position and a speed, do not make a map."""
    on_both = any(down for down, _ in moves.values()) and any(right for _, right in moves.values())
    return moves if on_both else {}
