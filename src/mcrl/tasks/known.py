"""Which Gymnasium environments can be replaced by a model without changing any answer."""

import sys
from types import FunctionType
from typing import Any

import gymnasium
from gymnasium import wrappers
from gymnasium.envs import toy_text

from mcrl.core.references import is_users
from mcrl.models.model import Model
from mcrl.tasks import envs
from mcrl.tasks.blackjack import gymnasium_blackjack

# These leave observations, actions, rewards and endings as they are.
_HARMLESS = (
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.TimeLimit,
)
_TABLED = (toy_text.CliffWalkingEnv, toy_text.FrozenLakeEnv, toy_text.TaxiEnv)
_OURS = (envs.ModelEnv, envs.BlackjackEnv, envs.InfiniteVarianceEnv, envs.RacetrackEnv)
_DECK = [*range(1, 10), 10, 10, 10, 10]


def known_model(env: Any) -> Model | None:
    """The environment's model, less any time limit, or None if it must be stepped.

    Classes must match exactly, since a subclass may step in another way.
    """
    while isinstance(env, gymnasium.Wrapper):
        if type(env) not in _HARMLESS or _is_patched(env):
            return None
        env = env.env
    kind = type(env)
    if kind not in (*_OURS, *_TABLED, toy_text.BlackjackEnv):
        return None
    if _is_patched(env) or env.render_mode == "human":
        return None
    if kind in _OURS:
        model: Model = env.model
        return model
    if kind in _TABLED:
        return None if getattr(env, "fickle_passenger", False) else Model.from_gymnasium(env)
    if sorted(toy_text.blackjack.deck) != _DECK:
        return None
    return gymnasium_blackjack(env.natural, env.sab)


def _is_patched(env: Any) -> bool:
    """Whether a method, or a function of its module, has been replaced. Masks count as one."""
    kind = type(env)
    if any(
        callable(getattr(kind, name, None)) or name.startswith("action_mask") for name in vars(env)
    ):
        return True
    members = [*vars(kind).values(), *vars(sys.modules[kind.__module__]).values()]
    functions = (member for member in members if isinstance(member, FunctionType))
    return any(is_users(function.__code__.co_filename) for function in functions)
