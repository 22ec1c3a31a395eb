"""mypy checks this as a user's program. Each line that ignores an error must have that error."""

import gymnasium
import numpy as np
import polars as pl

import mcrl

value: float | None = mcrl.predict("FrozenLake-v1", "uniform", episodes=1e6).value
learned = mcrl.control(gymnasium.make("Taxi-v4"), epsilon=lambda n: 1 / (1 + n), step_size=0.1)
mcrl.compare(pl.DataFrame(), learned, np.zeros(3), estimator="per-decision")
mcrl.predict([[("s", "a", 1.0)]], lambda state: 0)
mcrl.predict(mcrl.sample(lambda: gymnasium.make("Taxi-v4"), {0: 1}), mcrl.Agent(["a", "b"]))
mcrl.Predictor(gamma=0.9, initial={"S0": 3.0}).update([("S0", "go", 1)])

mcrl.predict("FrozenLake-v1", "uniform", visits="all")  # type: ignore[arg-type]
mcrl.predict(3.5)  # type: ignore[arg-type]
mcrl.predict("FrozenLake-v1", 3.5)  # type: ignore[arg-type]
mcrl.Agent(2, gama=0.9)  # type: ignore[call-arg]
