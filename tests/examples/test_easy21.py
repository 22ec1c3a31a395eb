import math
import runpy
from pathlib import Path

import numpy as np
import pytest

EASY21 = Path(__file__).parents[2] / "examples" / "easy21.py"
CARDS = {card: (2 if card > 0 else 1) / 30 for card in range(-10, 11) if card}


def value_of_sticking(dealer, player):
    """Exact, from the chain of the dealer's sums from 1 to 16."""
    moves, paid = np.zeros((16, 16)), np.zeros(16)
    for total in range(1, 17):
        for card, chance in CARDS.items():
            if 1 <= (later := total + card) < 17:
                moves[total - 1, later - 1] += chance
            else:
                paid[total - 1] += chance * (np.sign(player - later) if 1 <= later <= 21 else 1)
    return np.linalg.solve(np.eye(16) - moves, paid)[dealer - 1]


def test_easy21_learns_the_value_of_sticking_and_draws_its_surface():
    agent = runpy.run_path(EASY21)["learn"](50_000)
    for state in [(dealer, player) for dealer in (1, 5, 10) for player in (2, 9, 18)]:
        error = 1 / math.sqrt(agent.N[state, "stick"])
        assert agent.Q[state, "stick"] == pytest.approx(value_of_sticking(*state), abs=4 * error)
    assert agent.policy((5, 20)) == "stick"
    (ax,) = agent.result().plot("surface").axes
    assert (ax.name, ax.get_xlabel(), ax.get_ylabel()) == ("3d", "dealer", "player")
