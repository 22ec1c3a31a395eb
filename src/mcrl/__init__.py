"""Monte Carlo reinforcement learning, with an honest interval on every answer."""
