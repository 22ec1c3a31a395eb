"""Blackjack against a dealer who sticks on 17, with an infinite deck (Example 5.1)."""

from collections import defaultdict
from functools import cache
from typing import NamedTuple

from mcrl.core.layout import Layout
from mcrl.models.model import END, Model

STICK, HIT = 0, 1
_CARDS = {card: (4 if card == 10 else 1) / 13 for card in range(1, 11)}


class _Hand(NamedTuple):
    total: int = 0
    usable_ace: int = 0
    natural: bool = False

    def plus(self, card: int) -> "_Hand":
        low = self.total - 10 * self.usable_ace + card
        usable = (card == 1 or self.usable_ace == 1) and low <= 11
        return _Hand(low + 10 * usable, int(usable))


class _Rules(NamedTuple):
    lowest_total: int  # Below this the player hits without being asked.
    natural_beats_21: bool
    natural_pays: float


def gymnasium_blackjack(natural: bool = False, sab: bool = True) -> Model:
    """Blackjack-v1. As there, `sab` overrides `natural`, which pays 1.5 for a winning natural."""
    return _model("Blackjack-v1", _Rules(4, bool(sab), 1.5 if natural and not sab else 1.0))


def textbook_blackjack() -> Model:
    """The textbook's 200 states. A natural wins unless the dealer has one too."""
    return _model("mcrl/Blackjack-v0", _Rules(12, True, 1.0))


def _second_card(card: int) -> list[tuple[_Hand, float]]:
    hands = [(_Hand().plus(card).plus(second), chance) for second, chance in _CARDS.items()]
    return [(hand._replace(natural=hand.total == 21), chance) for hand, chance in hands]


@cache
def _drawn_up_to(hand: _Hand, total: int) -> dict[_Hand, float]:
    """The chance of each hand that comes of hitting until `total` is reached."""
    if hand.total >= total:
        return {hand: 1.0}
    return _mixed([(hand.plus(card), chance) for card, chance in _CARDS.items()], total)


def _mixed(hands: list[tuple[_Hand, float]], total: int) -> dict[_Hand, float]:
    chances: dict[_Hand, float] = defaultdict(float)
    for hand, chance in hands:
        for final, then in _drawn_up_to(hand, total).items():
            chances[final] += chance * then
    return chances


def _payoff(player: _Hand, dealer: _Hand, rules: _Rules) -> float:
    beaten = player.natural and rules.natural_beats_21 and not dealer.natural
    if beaten or dealer.total > 21 or player.total > dealer.total:
        return rules.natural_pays if player.natural else 1.0
    return 0.0 if player.total == dealer.total else -1.0


@cache
def _model(name: str, rules: _Rules) -> Model:
    dealt = [(hand, p * q) for card, p in _CARDS.items() for hand, q in _second_card(card)]
    opening = _mixed(dealt, rules.lowest_total)
    hands = {*opening, _Hand(21, 0), _Hand(21, 1)}
    # An inner state is its label followed by what the label hides.
    inner = sorted((h.total, card, h.usable_ace, h.natural) for h in hands for card in _CARDS)
    numbers = {state: number for number, state in enumerate(inner)}
    labels = {label: n for n, label in enumerate(dict.fromkeys(state[:3] for state in inner))}
    dealers = {card: _mixed(_second_card(card), 17) for card in _CARDS}

    chances: dict[tuple[int, int, int, float], float] = defaultdict(float)
    start = []
    for number, (total, shown, usable_ace, natural) in enumerate(inner):
        hand = _Hand(total, usable_ace, natural)
        start.append(opening.get(hand, 0.0) * _CARDS[shown])
        for dealer, chance in dealers[shown].items():
            chances[number, STICK, END, _payoff(hand, dealer, rules)] += chance
        for card, chance in _CARDS.items():
            drawn = hand.plus(card)
            if drawn.total > 21:
                chances[number, HIT, END, -1.0] += chance
            else:
                following = numbers[drawn.total, shown, drawn.usable_ace, False]
                chances[number, HIT, following, 0.0] += chance

    state, action, successor, reward = zip(*chances, strict=True)
    return Model.from_flat(
        states=list(labels),
        actions=range(2),
        observed=[labels[state[:3]] for state in inner],
        state=state,
        action=action,
        probability=list(chances.values()),
        successor=successor,
        reward=reward,
        start=start,
        name=name,
        layout=Layout("blackjack"),
    )
