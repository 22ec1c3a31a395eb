"""Hand-written JAX. Like mcrl, it folds the policy and the rules into tables before it samples."""

import jax.numpy as jnp
import numpy as np
from baselines import frozen_lake_moves
from blackjack_tables import ENDED, after_deal, after_hit, showdown_odds
from jax_streams import compile_round, predictor
from splitmix import U, draw, mix
from tasks import HANDS, LAKE_GAMMA


def _below(bits, bound):
    """A whole number below `bound`, from the low 32 bits."""
    return (((bits & U(2**32 - 1)) * U(bound)) >> 32).astype(jnp.uint32)


def _look_up(table, index):
    return jnp.asarray(table).at[index.astype(jnp.uint32)].get(mode="promise_in_bounds")


def blackjack_prediction(lanes=2048, steps=128):
    deals, hits = after_deal(), after_hit()
    lose_below, win_from = (showdown_odds() * (2**32 - 1)).astype(np.uint32)

    def begin(seed):
        stream, bits = draw(mix(U(seed)), lanes)
        return stream, _look_up(deals, _below(bits, len(deals)))

    def step(carry):
        stream, hand = carry
        stream, bits = draw(stream, lanes)
        following = _look_up(hits, hand * 13 + _below(bits, 13).astype(jnp.int32))
        luck = bits.astype(jnp.uint32)
        won, not_lost = luck > _look_up(win_from, hand), luck > _look_up(lose_below, hand)
        ended = following == ENDED
        reward = jnp.where(ended, won.astype(jnp.int32) + not_lost - 1, 0)
        following = jnp.where(ended, _look_up(deals, _below(bits >> 32, len(deals))), following)
        return (stream, following), hand >> 1, reward, ended

    return predictor(compile_round(begin, step, states=HANDS, steps=steps, gamma=1, revisits=False))


def lake_prediction(lanes=2048, steps=512):
    moves = frozen_lake_moves().astype(np.int32)

    def begin(seed):
        return mix(U(seed)), jnp.zeros(lanes, jnp.int32)

    def step(carry):
        stream, cell = carry
        stream, bits = draw(stream, lanes)
        # A uniform action, slipped, is a uniform direction.
        following = _look_up(moves, cell * 4 + (bits >> 62).astype(jnp.int32))
        ended = following >= 64
        return (stream, jnp.where(ended, 0, following)), cell, following == 65, ended

    return predictor(
        compile_round(begin, step, states=64, steps=steps, gamma=LAKE_GAMMA, revisits=True)
    )
