"""Reading the table that a Gymnasium environment publishes."""

from typing import Any, NamedTuple

import numpy as np

from mcrl.core.errors import McrlError
from mcrl.core.layout import Layout

_LEFT, _DOWN, _RIGHT, _UP = (0, -1), (1, 0), (0, 1), (-1, 0)


class Published(NamedTuple):
    outcomes: Any
    start: Any
    name: str
    layout: Layout | None


def read_gymnasium(env: Any, env_args: dict[str, Any]) -> Published:
    import gymnasium

    if isinstance(env, str):
        try:
            made = gymnasium.make(env, **env_args)
        except (gymnasium.error.Error, ImportError, KeyError, TypeError, ValueError) as error:
            raise McrlError(f"Gymnasium cannot make {env}: {error}") from error
        with made:
            return read_gymnasium(made, {})
    if env_args:
        raise McrlError(
            f"The options {', '.join(env_args)} go with an id. This environment is already made."
        )
    inner = getattr(env, "unwrapped", env)
    spec = getattr(inner, "spec", None)
    name = spec.id if spec else type(inner).__name__
    for needed in ("P", "initial_state_distrib"):
        if not hasattr(inner, needed):
            raise McrlError(
                f"{name} has no attribute `{needed}`, so its table cannot be read. "
                "Pass the environment itself to predict, control or solve."
            )
    return Published(inner.P, inner.initial_state_distrib, name, _layout(inner))


def _layout(env: Any) -> Layout | None:
    from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv

    if isinstance(env, FrozenLakeEnv):
        cells = tuple(line.tobytes().decode("latin-1") for line in np.asarray(env.desc))
        moves = (_LEFT, _DOWN, _RIGHT, _UP)
    elif isinstance(env, CliffWalkingEnv):
        rows, columns = env.shape
        cells = (*["." * columns] * (rows - 1), "S" + "H" * (columns - 2) + "G")
        moves = (_UP, _RIGHT, _DOWN, _LEFT)
    else:
        return None
    return Layout("grid", cells, moves) if sum(map(len, cells)) == len(env.P) else None
