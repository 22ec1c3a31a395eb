"""Logs with covariates whose true effects are known. Each gives a frame and the truth."""

import numpy as np
import polars as pl
from scipy.special import expit


def as_log(X, actions, rewards, **more):
    columns = {f"x{number}": column for number, column in enumerate(X.T)}
    return pl.DataFrame(columns | {"action": 1 * actions, "reward": rewards} | more)


def covariates_of(log):
    return {"covariate": [name for name in log.columns if name.startswith("x")]}


def linear(rng, n, width=5):
    X = rng.normal(size=(n, width))
    actions = rng.random(n) < expit(X[:, :3] @ [0.6, -0.4, 0.3])
    return as_log(X, actions, X[:, :4] @ [2, 1, -1, 0.5] + actions + rng.normal(size=n)), 1.0


def curved(rng, n, width=5):
    X = rng.normal(size=(n, width))
    bend = np.minimum(X[:, 0] ** 2, 4) - 1
    actions = rng.random(n) < expit(0.6 * bend + 0.7 * np.tanh(X[:, 1] * X[:, 2]))
    rewards = X[:, 0] ** 2 + X[:, 1] * X[:, 2] + np.sin(2 * X[:, 3]) + actions * (1 + X[:, 4] / 2)
    return as_log(X, actions, rewards + rng.normal(size=n)), 1.0


def kang_and_schafer(rng, n, distorted=False):
    """Theirs of 2007, with no effect. Distorted, the log has only functions of the true causes."""
    a, b, c, d = Z = rng.normal(size=(4, n))
    actions = rng.random(n) < expit(-a + 0.5 * b - 0.25 * c - 0.1 * d)
    rewards = 210 + 27.4 * a + 13.7 * (b + c + d) + rng.normal(size=n)
    seen = np.exp(a / 2), b / (1 + np.exp(a)) + 10, (a * c / 25 + 0.6) ** 3, (b + d + 20) ** 2
    return as_log(np.array(seen if distorted else Z).T, actions, rewards), 0.0


def several_steps(steps, rng, n):
    """An action raises the next step's x0, which pays, and makes the next action likelier."""
    X, rows = rng.normal(size=(n, 2)), []
    for step in range(steps):
        actions = rng.random(n) < expit(X @ [0.6, -0.4])
        rewards = X @ [1, 0.5] + 0.5 * actions + rng.normal(size=n)
        rows.append(as_log(X, actions, rewards, episode=np.arange(n), step=step))
        X = np.column_stack([0.5 * X[:, 0] + 0.5 * actions + rng.normal(size=n), X[:, 1]])
    return pl.concat(rows), sum(0.5 + 1 - 0.5**step for step in range(steps))


def trial(rng, n, telling=1.0):
    X, actions = rng.normal(size=(n, 5)), rng.random(n) < 0.5
    rewards = telling * (X[:, :2] @ [1, 0.7] + np.sin(2 * X[:, 2])) + 0.3 * actions
    return as_log(X, actions, rewards + rng.normal(size=n), propensity=0.5), 0.3


def rare_buyers(rng, n):
    """A trial in which 3% buy, and the covariates tell nothing."""
    X, actions = rng.normal(size=(n, 5)), rng.random(n) < 0.2
    rewards = (rng.random(n) < 0.03) * rng.lognormal(size=n)
    return as_log(X, actions, rewards, propensity=np.where(actions, 0.2, 0.8)), 0.0


# The effect of the action, where a tree of depth 2 is best.
EFFECTS = {
    "One corner gains": lambda X: np.where((X[:, 0] > 0) & (X[:, 1] < 0.5), 1.0, -1.0),
    "Opposite corners gain": lambda X: np.where((X[:, 0] > 0.2) ^ (X[:, 1] > -0.3), 1.0, -1.0),
    "Weak effects, three columns": lambda X: 0.5 * np.sign(np.where(X[:, 0] > 0, X[:, 1], X[:, 2])),
}


def with_effect(effect, rng, n):
    X, actions = rng.normal(size=(n, 10)), rng.random(n) < 0.5
    rewards = X[:, 0] + X[:, 3] ** 2 + actions * effect(X) + rng.normal(size=n)
    return as_log(X, actions, rewards, propensity=0.5)
