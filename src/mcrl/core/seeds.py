"""Random streams: SplitMix64, whose n-th number can be reached without drawing the others."""

import hashlib
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from mcrl.core.jit import inline

Bits = np.uint64

_STRIDE = 0x9E3779B97F4A7C15
STRIDE = Bits(_STRIDE)
_DRAWS_PER_CHUNK = 1 << 36


def derive(seed: int, *purpose: object) -> int:
    """A 64-bit seed that is unrelated to that of any other purpose."""
    digest = hashlib.blake2b(repr((seed, *purpose)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little")


def chunk_stream(seed: int, chunk: int) -> Bits:
    """Where a chunk's own stretch of the stream begins. Stretches never overlap."""
    return Bits((derive(seed) + chunk * _DRAWS_PER_CHUNK * _STRIDE) % (1 << 64))


@inline
def draw(stream: Bits) -> tuple[Bits, Bits]:
    """The stream one step on, and 64 random bits."""
    stream += STRIDE
    bits = (stream ^ (stream >> Bits(30))) * Bits(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> Bits(27))) * Bits(0x94D049BB133111EB)
    return stream, bits ^ (bits >> Bits(31))


@inline
def to_unit(bits: Bits) -> float:
    """Random bits as a number in [0, 1)."""
    return float(np.int64(bits >> Bits(11))) * 2.0**-53


def _split(context: Any, bits: Any, count: Any) -> Any:
    """The high and low words of bits × count: a uniform index, and the randomness left over."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word, double = ir.IntType(64), ir.IntType(128)
        product = builder.mul(*(builder.zext(argument, double) for argument in arguments))
        words = [builder.lshr(product, double(64)), product]
        return context.make_tuple(
            builder, signature.return_type, [builder.trunc(value, word) for value in words]
        )

    return types.UniTuple(types.uint64, 2)(types.uint64, types.uint64), generate


split = intrinsic(_split)
