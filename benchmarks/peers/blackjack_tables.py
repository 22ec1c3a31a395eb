"""Blackjack-v1 under sticking on 20, as tables.

A hand is twice its state's number, plus 1 for a natural, which the observation hides.
"""

from functools import cache
from itertools import product

import numpy as np
from tasks import HANDS, hand_number

CARDS = [min(rank, 10) for rank in range(1, 14)]
ENDED = -1  # by sticking or going bust


def _add(total, usable_ace, card):
    points = total - 10 * usable_ace + card
    usable_ace = (usable_ace or card == 1) and points <= 11
    return points + 10 * usable_ace, usable_ace


def _states():
    return product(range(4, 22), range(1, 11), (False, True))


@cache
def _dealer_totals(total, usable_ace):
    """The probability of each final total, with 0 for a bust."""
    if total >= 17:
        return np.eye(22)[total if total <= 21 else 0]
    return np.mean([_dealer_totals(*_add(total, usable_ace, card)) for card in CARDS], axis=0)


def after_deal():
    """The hand for each three cards."""
    hands = []
    for first, second, shown in product(CARDS, repeat=3):
        total, usable_ace = _add(*_add(0, False, first), second)
        hands.append(2 * hand_number(total, shown, usable_ace) + (total == 21))
    return np.array(hands, np.int32)


def after_hit():
    """The next hand for each hand and card."""
    hands = np.full((2 * HANDS, 13), ENDED, np.int32)
    for (total, shown, usable_ace), (rank, card) in product(_states(), enumerate(CARDS)):
        following, still_usable = _add(total, usable_ace, card)
        if total < 20 and following <= 21:
            hand = 2 * hand_number(total, shown, usable_ace)
            hands[hand, rank] = 2 * hand_number(following, shown, still_usable)
    return hands.ravel()


def showdown_odds():
    """For each hand that ends, the probability of a loss, and of a loss or a draw."""
    odds = np.ones((2, 2 * HANDS))
    for total, shown, usable_ace in _states():
        if total >= 20:
            hand = 2 * hand_number(total, shown, usable_ace)
            dealer = _dealer_totals(*_add(0, False, shown))
            odds[:, hand] = dealer[total + 1 :].sum(), dealer[total:].sum()
            odds[:, hand + 1] = 0, np.mean([{shown, card} == {1, 10} for card in CARDS])
    return odds
