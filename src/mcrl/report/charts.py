"""A policy as lines of text: the Blackjack strategy chart, and arrows on a grid."""

from dataclasses import dataclass
from itertools import groupby

from mcrl.core.layout import Layout
from mcrl.report.data import ControlData, ResultData, SolutionData
from mcrl.report.states import Choices, choices, task_kind

DEALER_CARDS = ("A", *map(str, range(2, 11)))
HANDS = ("No usable ace", "Usable ace")
HIT = 1

_ARROWS = {(0, -1): "←", (1, 0): "↓", (0, 1): "→", (-1, 0): "↑"}
_WIDEST_GRID = 38  # at two columns a cell, it fits a terminal
_MIXED, _UNLEARNED = "*", "?"


@dataclass(frozen=True)
class Chart:
    caption: str
    lines: list[str]


def text_chart(result: ResultData) -> Chart | None:
    kind = task_kind(result)
    if not isinstance(result, ControlData | SolutionData) or kind not in ("blackjack", "grid"):
        return None
    assert result.layout is not None
    if kind == "grid" and max(len(result.layout.cells), len(result.layout.cells[0])) > _WIDEST_GRID:
        return None
    if not (policy := choices(result)):
        return None
    if kind == "blackjack":
        lines, legend = _strategy(policy), ["H hit", "S stick"]
    else:
        lines, legend = _arrows(result.layout, policy), ["G goal", "H hole or cliff"]
    drawn = "".join(lines)
    if _MIXED in drawn:
        legend.append(f"{_MIXED} a mix")
    if _UNLEARNED in drawn:
        legend.append(f"{_UNLEARNED} nothing learned")
    title = "Strategy chart" if kind == "blackjack" else "Policy"
    if result.horizon is not None:
        title += " at each state's earliest step"
    return Chart(f"{title} ({', '.join(legend)})", lines)


def _strategy(policy: Choices) -> list[str]:
    def mark(total: int, dealer: int, ace: int) -> str:
        actions = policy.get((total, dealer, ace))
        if actions is None:
            return " " if ace and total < 12 else _UNLEARNED
        return _MIXED if len(actions) > 1 else "H" if HIT in actions else "S"

    def marks(total: int) -> str:
        hands = ("  ".join(mark(total, dealer, ace) for dealer in range(1, 11)) for ace in (0, 1))
        return (" " * 6).join(hands).rstrip()

    cards = "".join(f"{card:>3}" for card in DEALER_CARDS)
    lines = [f"{'':8}{HANDS[0]:34}{HANDS[1]}", f"Dealer{cards}    {cards}"]
    lowest = min(state[0] for state in policy)
    for row, alike in groupby(range(21, lowest - 1, -1), marks):
        totals = list(alike)
        name = str(totals[0]) if len(totals) == 1 else f"{totals[-1]}-{totals[0]}"
        lines.append(f"{name:>6}  {row}")
    return lines


def _arrows(layout: Layout, policy: Choices) -> list[str]:
    def mark(state: int, cell: str) -> str:
        if cell in "GH":
            return cell
        if (actions := policy.get((state,))) is None:
            return _UNLEARNED
        return _MIXED if len(actions) > 1 else _ARROWS.get(layout.moves[next(iter(actions))], "o")

    return [
        " ".join(mark(row * len(cells) + column, cell) for column, cell in enumerate(cells))
        for row, cells in enumerate(layout.cells)
    ]
