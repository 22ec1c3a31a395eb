"""mcrl's public calls, with their intervals, tables and exact values."""

import numpy as np
from machine import usable_cores
from tasks import BLACKJACK, EPSILON, HANDS, LAKE, LAKE_GAMMA, Answer, hand_number, stick_on_20

import mcrl


def by_state(table, column):
    """A column of one of mcrl's tables, as an array by state number and, if it has one, action."""
    if "state" in table.columns:
        index, shape = [table["state"].to_numpy()], [64]
    else:
        index, shape = [hand_number(*(table[f"state_{i}"].to_numpy() for i in range(3)))], [HANDS]
    if "action" in table.columns:
        index, shape = [*index, table["action"].to_numpy()], [*shape, 2]
    array = np.zeros(shape)
    array[tuple(index)] = table[column].fill_null(0).to_numpy()
    return array


def _contestant(function, *arguments, **options):
    def run(episodes, seed):
        result = function(
            *arguments,
            episodes=episodes,
            seed=seed,
            workers=usable_cores(),
            progress=False,
            **options,
        )
        values, visits = (by_state(result.table, column) for column in ("value", "visits"))
        return Answer(result.episodes, values, visits, result.value)

    return run


def blackjack_prediction():
    return _contestant(mcrl.predict, BLACKJACK, stick_on_20)


def blackjack_control():
    return _contestant(
        mcrl.control, BLACKJACK, method="epsilon-soft", epsilon=EPSILON, step_size="average"
    )


def lake_prediction():
    return _contestant(mcrl.predict, LAKE, "uniform", gamma=LAKE_GAMMA)
