"""SplitMix64 in JAX. On a CPU it is faster than any of JAX's own generators."""

from math import prod

import jax.numpy as jnp
from jax.extend.random import define_prng_impl

U = jnp.uint64
GOLDEN = 0x9E3779B97F4A7C15


def mix(bits):
    bits = (bits ^ (bits >> 30)) * U(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * U(0x94D049BB133111EB)
    return bits ^ (bits >> 31)


def draw(stream, count):
    """The advanced stream, and so many words of 64 bits."""
    bits = mix(stream + jnp.arange(1, count + 1, dtype=U) * U(GOLDEN))
    return stream + U(count * GOLDEN % 2**64), bits


def _words(key, shape):
    return draw((U(key[0]) << 32) | U(key[1]), prod(shape))[1].reshape(shape)


def _keys(words):
    return jnp.stack([words >> 32, words], axis=-1).astype(jnp.uint32)


# For code that draws through `jax.random`.
GENERATOR = define_prng_impl(
    key_shape=(2,),
    seed=lambda seed: _keys(mix(U(seed))),
    split=lambda key, shape: _keys(_words(key, shape)),
    random_bits=lambda key, width, shape: _words(key, shape).astype(f"uint{width}"),
    fold_in=lambda key, number: _keys(mix(_words(key, ()) + U(number))),
)
