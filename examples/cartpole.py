"""Balance CartPole's pole with a table: python examples/cartpole.py

The observation is four continuous numbers. `bins` cuts them into 180 cells, which is few enough
for whole episodes to fill in.
"""

import mcrl

BINS = [
    [-1.2, 1.2],  # the cart's position: near either end of the track, or not
    [-0.5, 0.5],  # the cart's velocity
    [-0.05, 0.0, 0.05],  # the pole's angle
    [-0.5, -0.15, 0.15, 0.5],  # the pole's angular velocity
]


def main(episodes=2000, games=100, seed=0):
    # A good policy never drops the pole. With a discount it still has a finite value, and
    # `max_steps` keeps learning from spending its time on a few very long episodes.
    learned = mcrl.control(
        "CartPole-v1",
        bins=BINS,
        gamma=0.99,
        episodes=episodes,
        epsilon=1,  # no slip is costly here, so begin by acting at random
        epsilon_decay=100,
        max_steps=300,
        evaluation_episodes=10,
        seed=seed,
    )
    # Gymnasium's own score: the steps for which the pole stays up, out of 500.
    score = mcrl.predict(
        "CartPole-v1", learned, horizon=500, episodes=games, return_range=(0, 500), seed=seed
    )
    return learned, score


if __name__ == "__main__":
    print(*main(), sep="\n\n")
