"""Hold each contestant's answer against the exact one. A wrong answer raises `WrongAnswer`."""

from functools import cache

import numpy as np
from tasks import BLACKJACK, LAKE, LAKE_GAMMA, hand_number, stick_on_20
from with_mcrl import by_state

import mcrl


class WrongAnswer(Exception):
    pass


@cache
def _solve(source, policy=None, gamma=1.0):
    return mcrl.solve(source, policy, gamma=gamma)


def _too_far(estimate, exact, samples, lowest):
    """Bernstein's bound for returns in [lowest, 1]: a right answer fails once in a million."""
    variance, surprise = (1 - exact) * (exact - lowest), np.log(2e6)
    allowed = np.sqrt(2 * variance * surprise / samples) + (1 - lowest) * surprise / samples
    return ~(np.abs(estimate - exact) <= allowed)


def _check_prediction(answer, solution, lowest):
    if answer.start_value is not None and _too_far(
        answer.start_value, solution.value, answer.episodes, lowest
    ):
        raise WrongAnswer(f"{answer.start_value} from the start, not {solution.value}")
    if answer.values is None:
        return
    exact, visited = by_state(solution.table, "value"), answer.visits > 0
    if visited.sum() < 0.8 * np.count_nonzero(exact):
        raise WrongAnswer(f"only {visited.sum()} states have a value")
    wrong = _too_far(answer.values[visited], exact[visited], answer.visits[visited], lowest)
    if wrong.any():
        raise WrongAnswer(f"{wrong.sum()} states are too far from their exact values")


def blackjack_prediction(answer):
    _check_prediction(answer, _solve(BLACKJACK, stick_on_20), lowest=-1)


def lake_prediction(answer):
    _check_prediction(answer, _solve(LAKE, "uniform", LAKE_GAMMA), lowest=0)


def blackjack_control(answer):
    """The greedy policy's exact value must be as near the optimum as so many episodes allow."""
    greedy = answer.values.argmax(axis=1)
    value = mcrl.solve(BLACKJACK, lambda state: int(greedy[hand_number(*state)])).value
    optimum = _solve(BLACKJACK).value
    if optimum - value > 0.005 + 15 / answer.episodes**0.5:
        raise WrongAnswer(f"its policy is worth {value:.4f}, and the optimum {optimum:.4f}")
