"""Easy21, from David Silver's course: Monte Carlo control, and the surface of V*.

Cards run from 1 to 10. Black ones, two in three, are added, and red ones are subtracted.
"""

import random

import mcrl

cards = random.Random(0)


def draw():
    return cards.randint(1, 10) * (1 if cards.random() < 2 / 3 else -1)


def play(agent):
    """One game, as a list of (state, action, reward). A state is (dealer's card, player's sum)."""
    dealer, player, steps = cards.randint(1, 10), cards.randint(1, 10), []
    while agent.act(state := (dealer, player)) == "hit":
        player += draw()
        if not 1 <= player <= 21:
            return [*steps, (state, "hit", -1)]
        steps.append((state, "hit", 0))
    while 1 <= dealer < 17:
        dealer += draw()
    wins = not 1 <= dealer <= 21 or player > dealer
    return [*steps, (state, "stick", 1 if wins else 0 if player == dealer else -1)]


def learn(games):
    agent = mcrl.Agent(
        ["hit", "stick"],
        epsilon=lambda n: 100 / (100 + n),
        step_size="average",
        state_names=["dealer", "player"],
        seed=0,
    )
    for _ in range(games):
        agent.update(play(agent))
    return agent


if __name__ == "__main__":
    learn(1_000_000).result().plot("surface", title="V* of Easy21", file="easy21.png")
