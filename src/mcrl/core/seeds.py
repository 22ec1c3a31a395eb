"""Random streams. The generator is Wang Yi's wyrand: a counter, scrambled by one multiplication."""

import hashlib

import numpy as np

from mcrl.core.intrinsics import split
from mcrl.core.jit import inline

Bits = np.uint64

STRIDE = Bits(0x2D358DCCAA6C78A5)
_SCRAMBLE = Bits(0x8BB84B93962EACC9)


def derive(seed: int, *purpose: object) -> int:
    """A 64-bit seed that is unrelated to that of any other purpose."""
    digest = hashlib.blake2b(repr((seed, *purpose)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little")


@inline
def draw(stream: Bits) -> tuple[Bits, Bits]:
    """The stream one step on, and 64 random bits."""
    stream += STRIDE
    high, low = split(stream, stream ^ _SCRAMBLE)
    return stream, high ^ low


@inline
def to_unit(bits: Bits) -> float:
    """Random bits as a number in [0, 1)."""
    return float(np.int64(bits >> Bits(11))) * 2.0**-53
