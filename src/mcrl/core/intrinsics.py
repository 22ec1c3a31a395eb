"""Single machine instructions that Numba has no name for."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from mcrl.core.arrays import Flags, Ids
from mcrl.core.jit import kernel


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


def _word_of_flags(context: Any, flags: Any, at: Any) -> Any:
    """flags[at : at + 64] as the bits of one word."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.VectorType(ir.IntType(8), 64)
        data = context.make_array(flags)(context, builder, arguments[0]).data
        place = builder.bitcast(builder.gep(data, [arguments[1]]), kind.as_pointer())
        are_set = builder.icmp_unsigned("!=", builder.load(place, align=1), kind([0] * 64))
        return builder.bitcast(are_set, ir.IntType(64))

    return (types.uint64(flags, types.int64), generate) if flags.layout == "C" else None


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


def _rarely(context: Any, condition: Any) -> Any:
    """The condition, with a hint that it is seldom true, so that the compiler branches on it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bit = ir.IntType(1)
        expect = builder.module.declare_intrinsic(
            "llvm.expect", [bit], ir.FunctionType(bit, [bit, bit])
        )
        return builder.call(expect, [arguments[0], bit(0)])

    return types.boolean(types.boolean), generate


split, multiply_add, flag = map(intrinsic, (_split, _multiply_add, _flag))
lowest_bit, word_of_flags = map(intrinsic, (_lowest_bit, _word_of_flags))
add_together, rarely = map(intrinsic, (_add_together, _rarely))


@kernel
def list_flagged(flags: Flags, positions: Ids) -> int:
    """np.flatnonzero, 64 flags at a time and without the GIL. Returns how many."""
    count, one, whole = np.uint64(0), np.uint64(1), len(flags) // 64 * 64
    for begin in range(0, whole, 64):
        word = word_of_flags(flags, begin)
        while word:
            positions[count] = np.uint64(begin) + lowest_bit(word)
            word, count = word & (word - one), count + one
    for at in range(whole, len(flags)):
        if flags[at]:
            positions[count] = at
            count += one
    return int(np.int64(count))
