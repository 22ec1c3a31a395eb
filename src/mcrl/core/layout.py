"""What a task looks like, so that its results can be drawn."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Layout:
    """Hints for pictures and charts. They never affect a number.

    grid:       state = row * width + column. `cells` holds one string per row: S start,
                G goal, H hole or cliff, anything else open. `moves` holds each action's
                (rows down, columns right).
    blackjack:  state = (player's total, dealer's card, usable ace); action 0 sticks, 1 hits.
    racetrack:  state = (row, column, speed up, speed right). `cells` holds the track, top row
                first: # wall, . track, S start, F finish.
    """

    kind: Literal["grid", "blackjack", "racetrack"]
    cells: tuple[str, ...] = ()
    moves: tuple[tuple[int, int], ...] = ()
