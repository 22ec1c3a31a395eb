"""The online learners: microseconds for an episode of three steps, beside a loop over dicts."""

import random
from collections import defaultdict
from functools import partial

from measuring import heading, race, row

import mcrl

COUNT = 20_000
draws = random.Random(0)
EPISODES = [
    [
        ((draws.randrange(20), draws.randrange(10)), draws.randrange(2), draws.random())
        for _ in range(3)
    ]
    for _ in range(COUNT)
]
LOGGED = [[(*step, 0.5) for step in episode] for episode in EPISODES]
TARGET = {(a, b): a % 2 for a in range(20) for b in range(10)}


def by_hand():
    """The textbook's box, which checks nothing and gives no interval."""
    V, N = defaultdict(float), defaultdict(int)
    for episode in EPISODES:
        states, G = [step[0] for step in episode], 0.0
        for t in reversed(range(len(episode))):
            G = episode[t][2] + 0.9 * G
            if (state := states[t]) not in states[:t]:
                N[state] += 1
                V[state] += (G - V[state]) / N[state]


def feed(make, episodes=EPISODES, look=False):
    learner = make(gamma=0.9)
    for episode in episodes:
        learner.update(episode)
        if look:
            learner.V[episode[0][0]]
    return sum(learner.N.values())  # so that no work is left waiting


if __name__ == "__main__":
    heading("Online learners")
    contestants = {
        "The loop over dicts": by_hand,
        "`Predictor.update`": partial(feed, mcrl.Predictor),
        "For Q, every visit": partial(
            feed, partial(mcrl.Predictor, values="action", visits="every")
        ),
        "Off-policy": partial(feed, partial(mcrl.Predictor, TARGET), LOGGED),
        "With a look at V after each": partial(feed, mcrl.Predictor, look=True),
        "`Agent.update`": partial(feed, partial(mcrl.Agent, 2)),
        "Off-policy control": partial(feed, partial(mcrl.Agent, 2, method="off-policy"), LOGGED),
    }
    for name, (seconds, _) in zip(contestants, race(*contestants.values()), strict=True):
        row(name, f"{1e6 * seconds / COUNT:.1f} µs", "" if "dicts" in name else "20 µs")
