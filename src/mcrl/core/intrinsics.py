"""Single machine instructions that Numba has no name for."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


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


def _flag(context: Any, flags: Any, at: Any) -> Any:
    """flags[at] as the integer 0 or 1. Given a boolean, the compiler would turn arithmetic on it
    back into a branch, and the end of an episode cannot be predicted."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(flags)(context, builder, arguments[0]).data
        return builder.zext(builder.load(builder.gep(data, [arguments[1]])), ir.IntType(64))

    return (types.int64(flags, types.int64), generate) if flags.layout == "C" else None


split, multiply_add, lowest_bit, flag = map(intrinsic, (_split, _multiply_add, _lowest_bit, _flag))
