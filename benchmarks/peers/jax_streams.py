"""First-visit prediction in JAX, for any task that can step a vector of lanes.

A lane begins its next episode at once, so that none waits for the longest. A round records a fixed
number of steps, then plays each lane's last episode out: dropping it would favour short ones.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from math import ceil

import jax
import jax.numpy as jnp
import numpy as np
from machine import usable_cores
from tasks import Answer

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_enable_x64", True)
# A round on each of our own threads is faster than XLA's splitting of every small operation.
jax.config.update("jax_cpu_enable_async_dispatch", False)
os.environ["PJRT_NPROC"] = "1"

# Scattering is the slow part, so one integer carries a count above a fixed-point sum of returns.
COUNT_SHIFT, FRACTION_BITS = 42, 20


def compile_round(begin, step, *, states, steps, gamma, revisits):
    """`begin(seed)` gives a carry; `step(carry)` the next, with each lane's state, reward and end.

    Returns lie in [−1, 1]. With `revisits` there are at most 64 states, a bit each.
    """

    def forward(carried, _):
        carry, seen = carried
        carry, state, reward, ended = step(carry)
        if revisits:
            bit = jnp.uint64(1) << state.astype(jnp.uint64)
            state = jnp.where(seen & bit, state + states, state)
            seen = jnp.where(ended, jnp.uint64(0), seen | bit)
        # Each array that a loop writes costs a pass, so a step is kept as one small integer.
        record = state * 8 + (reward.astype(jnp.int32) + 1) * 2 + ended
        return (carry, seen), record.astype(jnp.int16)

    def play_out(carried):
        carry, discount, rest = carried
        carry, _, reward, ended = step(carry)
        return carry, jnp.where(ended, 0, discount * gamma), rest + discount * reward

    def backward(following, record):
        reward = ((record >> 1) & 3).astype(jnp.float32) - 1
        G = reward + jnp.where(record & 1, 0, gamma * following)
        return G, G

    @jax.jit
    def one_round(seed):
        carry = begin(seed)
        lanes = jax.eval_shape(step, carry)[1].shape
        (carry, _), records = jax.lax.scan(
            forward, (carry, jnp.zeros(lanes, jnp.uint64)), length=steps
        )
        unfinished = 1 - (records[-1] & 1).astype(jnp.float32)
        _, _, rest = jax.lax.while_loop(
            lambda carried: carried[1].any(), play_out, (carry, unfinished, 0 * unfinished)
        )
        _, returns = jax.lax.scan(backward, rest, records, reverse=True)
        packed = ((returns + 1) * 2**FRACTION_BITS + 0.5).astype(jnp.int32) + jnp.int64(
            1 << COUNT_SHIFT
        )
        tally = jnp.zeros(states * (1 + revisits), jnp.int64)
        tally = tally.at[(records >> 3).ravel().astype(jnp.uint32)].add(
            packed.ravel(), mode="promise_in_bounds"
        )
        return tally[:states], lanes[0] + (records[:-1] & 1).sum(dtype=jnp.int32)

    return one_round


def predictor(one_round):
    """A function of (episodes, seed) that runs whole rounds, on a thread for each core."""
    episodes_per_round = int(one_round(0)[1])

    def predict(episodes, seed):
        cores = usable_cores()
        rounds = ceil(episodes / episodes_per_round / cores) * cores
        with ThreadPoolExecutor(cores) as pool:
            results = pool.map(one_round, range(seed << 20, (seed << 20) + rounds))
            tallies, counts = map(np.array, zip(*results, strict=True))
        visits = (tallies >> COUNT_SHIFT).sum(axis=0)
        sums = (tallies & (2**COUNT_SHIFT - 1)).sum(axis=0) / 2**FRACTION_BITS - visits
        return Answer(int(counts.sum()), sums / np.maximum(visits, 1), visits)

    return predict
