"""The simulated tasks, and the form in which every contestant answers."""

from typing import NamedTuple

BLACKJACK, LAKE = "Blackjack-v1", "FrozenLake8x8-v1"
LAKE_GAMMA = 0.99
EPSILON = 0.1
HANDS = 32 * 11 * 2


class Answer(NamedTuple):
    """`values` and `visits` are arrays by state number; in control, by state number and action."""

    episodes: int
    values: object = None
    visits: object = None
    start_value: float | None = None


def hand_number(total, shown, usable_ace):
    return (total * 11 + shown) * 2 + usable_ace


def stick_on_20(observation):
    return int(observation[0] < 20)
