"""gymnax's FrozenLake, under jit and vmap."""

import jax
import jax.numpy as jnp
from gymnax.environments.misc.frozen_lake import FrozenLake
from jax_streams import compile_round, predictor
from tasks import LAKE_GAMMA


def lake_prediction(lanes=512, steps=2048, generator="philox4x32"):
    """Philox ran faster than JAX's default generator."""
    lake = FrozenLake(map_name="8x8")
    params = lake.default_params

    def begin(seed):
        key = jax.random.key(seed, impl=generator)
        _, start = lake.reset_env(key, params)
        return key, jax.tree.map(lambda x: jnp.full(lanes, x, jnp.int32), start)

    def step(carry):
        key, state = carry
        keys = jax.random.split(key, lanes + 2)
        actions = jax.random.bits(keys[1], (lanes,), jnp.uint32) & 3
        # `step_env` has no time limit, and spares the key that `step` splits off for a reset.
        _, following, reward, ended, _ = jax.vmap(lake.step_env, (0, 0, 0, None))(
            keys[2:], state, actions, params
        )
        following = jax.tree.map(lambda x: jnp.where(ended, 0, x).astype(jnp.int32), following)
        return (keys[0], following), state.position, reward, ended

    return predictor(
        compile_round(begin, step, states=64, steps=steps, gamma=LAKE_GAMMA, revisits=True)
    )
