"""Numbers with an exponent of their own, so that a product of thousands of ratios survives."""

import math
import operator
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from mcrl.core.arrays import Floats
from mcrl.core.intrinsics import multiply_add
from mcrl.core.jit import inline

# Far enough inside a float's range that a weight squared, times a return squared, still fits.
_LARGE = 2.0**128
_SMALL = 2.0**-128


class Wide(NamedTuple):
    """mantissa × 2^exponent. The exponent stays 0 until the mantissa leaves its range."""

    mantissa: float
    exponent: float

    def __mul__(self, other: float) -> "Wide":  # type: ignore[override]
        return _tidy(self.mantissa * other, self.exponent)

    def __add__(self, other: "Wide") -> "Wide":  # type: ignore[override]
        if self.exponent == other.exponent:
            return _tidy(self.mantissa + other.mantissa, self.exponent)
        return _add_apart(self, other)


@inline
def scaled(value: float, exponent: float) -> float:
    """value × 2^exponent."""
    return math.ldexp(value, int(max(-4096.0, min(4096.0, exponent))))


@inline
def _tidy(mantissa: float, exponent: float) -> Wide:
    size = abs(mantissa)
    # One rarely taken branch: testing for zero apart would be mispredicted all the time.
    if (size > _LARGE) | ((size < _SMALL) & (size > 0.0)):
        mantissa, extra = math.frexp(mantissa)
        exponent += extra
    return Wide(mantissa, exponent)


@inline
def _add_apart(left: Wide, right: Wide) -> Wide:
    if right.mantissa != 0.0 and (left.mantissa == 0.0 or left.exponent < right.exponent):
        left, right = right, left
    smaller = scaled(right.mantissa, right.exponent - left.exponent)
    return _tidy(left.mantissa + smaller, left.exponent)


@inline
def wide(value: float) -> Wide:
    return _tidy(value, 0.0)


@inline
def narrow(number: Wide) -> float:
    return number.mantissa if number.exponent == 0.0 else scaled(number.mantissa, number.exponent)


@inline
def quotient(top: Wide, bottom: Wide) -> float:
    """top / bottom, or 0 where bottom is 0."""
    divisor = bottom.mantissa + (bottom.mantissa == 0.0)
    return narrow(Wide(top.mantissa / divisor, top.exponent - bottom.exponent))


@inline
def carried(number: Wide, last: int, afresh: float) -> Wide:
    """`number`, or `afresh` at an episode's last step; by arithmetic, as a branch would miss."""
    goes_on = 1.0 - last
    return Wide(multiply_add(number.mantissa, goes_on, afresh * last), number.exponent * goes_on)


@inline
def carried_times(number: Wide, last: int, factor: float) -> Wide:
    """carried(number, last, 1) × factor, arranged so that one instruction waits on `number`."""
    goes_on = 1.0 - last
    mantissa = multiply_add(number.mantissa, goes_on * factor, last * factor)
    return _tidy(mantissa, number.exponent * goes_on)


@inline
def load(numbers: Floats, at: int) -> Wide:
    return Wide(numbers[np.uint64(2 * at)], numbers[np.uint64(2 * at + 1)])


@inline
def store(numbers: Floats, at: int, number: Wide) -> None:
    numbers[np.uint64(2 * at)], numbers[np.uint64(2 * at + 1)] = number


def _compile_operator(symbol: Any, method: Any) -> None:
    def for_wide(self: Any, other: Any) -> Any:
        return method if getattr(self, "instance_class", None) is Wide else None

    overload(symbol, strict=False, jit_options={"forceinline": True})(for_wide)


_compile_operator(operator.mul, Wide.__mul__)
_compile_operator(operator.add, Wide.__add__)
