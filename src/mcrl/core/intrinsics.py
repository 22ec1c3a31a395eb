"""Single machine instructions that Numba has no name for."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from mcrl.core.arrays import Ids
from mcrl.core.jit import inline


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


def _multiply_add(context: Any, a: Any, b: Any, c: Any) -> Any:
    """a × b + c, rounded once. Unlike fast-math, it gives the same bits on every processor."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fma(*arguments)

    return types.float64(types.float64, types.float64, types.float64), generate


def _lowest_bit(context: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return types.uint64(types.uint64), generate


def _mirrored(context: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitreverse(arguments[0])

    return types.uint64(types.uint64), generate


def _add_together(context: Any, row: Any, at: Any, three: Any) -> Any:
    """row[at : at + 3] += three, as one vector of four. The row must have room for the fourth."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = ir.VectorType(ir.DoubleType(), 4)
        vector = kind([0.0] * 4)
        for lane in range(3):
            number = builder.extract_value(arguments[2], lane)
            vector = builder.insert_element(vector, number, ir.IntType(32)(lane))
        data = context.make_array(row)(context, builder, arguments[0]).data
        place = builder.bitcast(builder.gep(data, [arguments[1]]), kind.as_pointer())
        builder.store(builder.fadd(builder.load(place, align=8), vector), place, align=8)

    signature = types.void(row, types.int64, types.UniTuple(types.float64, 3))
    return (signature, generate) if row.layout == "C" else None


def _flag(context: Any, flags: Any, at: Any) -> Any:
    """flags[at] as the integer 0 or 1. Given a boolean, the compiler would turn arithmetic on it
    back into a branch, and the end of an episode cannot be predicted."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(flags)(context, builder, arguments[0]).data
        return builder.zext(builder.load(builder.gep(data, [arguments[1]])), ir.IntType(64))

    return (types.int64(flags, types.int64), generate) if flags.layout == "C" else None


split, multiply_add, flag = map(intrinsic, (_split, _multiply_add, _flag))
lowest_bit, mirrored, add_together = map(intrinsic, (_lowest_bit, _mirrored, _add_together))


@inline
def list_bits(word: np.uint64, size: int, begin: int, positions: Ids, count: int) -> int:
    """Append the positions of the set bits, where the highest of `size` bits is at `begin`."""
    word, one, at = mirrored(word) >> np.uint64(64 - size), np.uint64(1), np.uint64(count)
    while word:
        positions[at] = np.uint64(begin) + lowest_bit(word)
        word &= word - one
        at += one
    return int(np.int64(at))
