"""Whether a log's propensities show the rule that chose its actions.

They do if each action always has the same one, and these add up to no more than 1. A case that had
other probabilities would have to show them, unless it is too rare to have come up at all.
"""

import numpy as np

from mcrl.core.arrays import Floats, Ints
from mcrl.core.episodes import Episodes
from mcrl.core.numbering import pairs_met
from mcrl.core.shown import Shown
from mcrl.sources.base import KnownRule

_ALIKE = 1e-3
_MOST_ROUNDING = 0.05  # as a share of a propensity
_UNLIKELY_Z, _ROUNDED_MASS = 3, 0.011
_EVERYWHERE = "each action always has the same propensity"
_BY_STATE = "each action has one propensity in each state"


def rule_for_actions(shown: Shown, most_chances: Floats) -> KnownRule | None:
    """Whatever the state. `most_chances` are a policy's largest, for each of the log's actions."""
    count = len(shown.action_labels)
    least, largest = np.full(count, np.inf), np.zeros(count)
    np.minimum.at(least, shown.actions, shown.least)
    np.maximum.at(largest, shown.actions, shown.largest)
    if (most_chances[largest == 0] > 0).any():
        return None
    least, chances, largest = (each[largest > 0] for each in (least, most_chances, largest))
    return _checked(np.zeros(len(least), np.int64), least, largest, chances, _EVERYWHERE)


def rule_for_pairs(shown: Shown, chances: Floats) -> KnownRule | None:
    """For a policy that takes only the pairs that are shown, with these chances."""
    how = _BY_STATE if len(shown.state_labels) > 1 else _EVERYWHERE
    return _checked(shown.states, shown.least, shown.largest, chances, how)


def rule_for_any_policy(shown: Shown) -> KnownRule | None:
    """For one whose actions are not known, so that the log must show all that there are."""
    if not len(shown) or (list(shown.action_labels) == [None] and not is_uniform(shown)):
        return None
    known: KnownRule | None = None
    by_action = shown.largest[np.unique(shown.actions, return_index=True)[1]]
    by_state = np.bincount(shown.states, shown.largest + _last_place(shown.largest))
    if is_uniform(shown) or (by_action + _last_place(by_action)).sum() >= 1:
        known = rule_for_actions(shown, np.ones(len(shown.action_labels)))
    if known is None and by_state[by_state > 0].min() >= 1:
        known = rule_for_pairs(shown, np.ones(len(shown)))
    return known and known._replace(assumes_actions=True)


def lacks_mass(known: KnownRule, episodes: Episodes, chances: Floats) -> bool:
    """Whether a policy's `chances` of the logged actions add up to clearly less than 1, so that it
    takes others too. Under a known rule, each action's rows are a fair sample of the cases."""
    groups = episodes.states * (known.how == _BY_STATE)
    keys, pairs = pairs_met(groups, episodes.actions, len(episodes.action_labels))
    counts, shares = np.bincount(keys), np.bincount(groups)[[s for s, _ in pairs]] / len(keys)
    means, squares = (np.bincount(keys, each) / counts for each in (chances, chances**2))
    error = np.sqrt(shares**2 @ (np.maximum(squares - means**2, 0) / counts))
    return bool(1 - shares @ means > _UNLIKELY_Z * error + _ROUNDED_MASS)


def is_uniform(shown: Shown) -> bool:
    """Whether every propensity is 1/k, for one k above 1."""
    if not len(shown) or not 0 < shown.largest.max() <= shown.least.min() * (1 + _ALIKE) < 0.51:
        return False
    first = shown.largest[:1]
    return bool(np.abs(1 / np.round(1 / first) - first) <= _last_place(first) + _ALIKE * first)


def _checked(
    groups: Ints, least: Floats, largest: Floats, chances: Floats, how: str
) -> KnownRule | None:
    if not len(least) or (largest > least * (1 + _ALIKE)).any():
        return None
    # Rounding may take the sum past 1, but never by so much that an action could be left out.
    excess = np.bincount(groups, least) - 1
    if (excess > np.bincount(groups, _last_place(least))).any() or (excess[groups] >= least).any():
        return None
    return KnownRule(max(1.0, float((chances / least).max())), how, _rounding(least))


def _last_place(propensities: Floats) -> Floats:
    """How far each may be from the truth, if it was typed with so few decimals."""
    room = 1e-6 * propensities
    for decimals in (5, 4, 3, 2):
        is_typed = np.abs(np.round(propensities, decimals) - propensities) < 1e-6 * propensities
        room = np.where(is_typed, 0.5 * 10.0**-decimals + 1e-9, room)
    return room


def _rounding(propensities: Floats) -> float:
    return min(_MOST_ROUNDING, float((_last_place(propensities) / propensities).max()))
