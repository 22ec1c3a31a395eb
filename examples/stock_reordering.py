"""How much should a shop order each evening? Learn a rule, and compare it with the usual one.

    python examples/stock_reordering.py
    mcrl compare examples/stock_reordering.py:shop --gamma 0.95 \
        --policy examples/stock_reordering.py:rule_of_thumb --baseline uniform

A state is the coming weekday and the stock in hand. An order arrives before the shop opens.
Customers who find the shelf empty go elsewhere, and far more come at the weekend.
"""

import mcrl

SHELF = 24
ORDERS = (0, 4, 8, 12, 16, 20, 24)  # in packs of four
MEAN_DEMAND = (2.0, 2.0, 2.0, 3.0, 6.0, 12.0, 8.0)  # Monday to Sunday
PRICE, UNIT_COST, DELIVERY_COST, NIGHTLY_COST = 5.0, 2.0, 10.0, 0.4
GAMMA = 0.95


def reset(rng):
    return 0, 8


def step(state, order, rng):
    weekday, stock = state
    stock += order
    sold = min(stock, rng.poisson(MEAN_DEMAND[weekday]))
    costs = UNIT_COST * order + DELIVERY_COST * (order > 0) + NIGHTLY_COST * (stock - sold)
    return ((weekday + 1) % 7, stock - sold), PRICE * sold - costs, False


def orders_that_fit(state):
    return [order for order in ORDERS if state[1] + order <= SHELF]


shop = mcrl.Simulator(
    reset,
    step,
    ORDERS,
    states=(7, SHELF + 1),
    state_names=("weekday", "stock"),
    legal_actions=orders_that_fit,
    compile=True,
    name="shop",
)


def rule_of_thumb(state):
    """When the shelf is nearly empty, order three average days' sales."""
    return 16 if state[1] < 3 else 0


def main(episodes=50_000, seed=0):
    # The shop never closes for good, so the discount is what makes its value finite.
    learned = mcrl.control(
        shop, gamma=GAMMA, episodes=episodes, evaluation_episodes=5_000, seed=seed
    )
    comparison = mcrl.compare(shop, learned, rule_of_thumb, gamma=GAMMA, episodes=5_000, seed=seed)
    return learned, comparison


if __name__ == "__main__":
    print(*main(), sep="\n\n")
