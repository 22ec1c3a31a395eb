"""Numbers with an exponent of their own, so that a product of thousands of ratios survives."""

import math
import operator
from typing import Any, NamedTuple

import numpy as np
from numba.core.types import Number
from numba.extending import overload

from mcrl.core.arrays import Floats
from mcrl.core.intrinsics import multiply_add, rarely
from mcrl.core.jit import INLINED, inline
from mcrl.core.views import compile_operator

# Far enough inside a float's range that a weight squared, times a return squared, still fits.
_LARGE, _SMALL = np.array([2.0**128, 2.0**-128]).view(np.uint64)
# Of two numbers whose exponents are so far apart, the smaller is lost in rounding.
_FAR = 640.0


class Wide(NamedTuple):
    """mantissa × 2^exponent. The exponent stays 0 until the mantissa leaves its range."""

    mantissa: float
    exponent: float

    def __mul__(self, factor: float) -> "Wide":  # type: ignore[override]
        return _tidy(self.mantissa * factor, self.exponent)

    def __rmul__(self, factor: float) -> "Wide":  # type: ignore[override]
        return self * factor

    def __add__(self, other: "Wide | float") -> "Wide":  # type: ignore[override]
        addend = _as_wide(other)
        if rarely(self.exponent != addend.exponent):
            return _add_apart(self, in_range(addend))
        return _tidy(self.mantissa + addend.mantissa, self.exponent)

    def __radd__(self, other: float) -> "Wide":
        return self + other

    def __sub__(self, other: float) -> "Wide":
        return self + -other

    def __truediv__(self, other: "Wide") -> float:
        """0 where the divisor is 0."""
        divisor = other.mantissa + (other.mantissa == 0.0)
        return narrow(Wide(self.mantissa / divisor, self.exponent - other.exponent))


class LaterProduct(NamedTuple):
    """A product over an episode's later steps: `product` if it goes on, and otherwise 1."""

    product: Wide
    goes_on: float  # 1 or 0

    def __mul__(self, factor: float) -> Wide:  # type: ignore[override]
        """By arithmetic, as a branch would miss, and so that one instruction waits on `product`."""
        (mantissa, exponent), kept = self.product, self.goes_on * factor
        return _tidy(multiply_add(mantissa, kept, factor - kept), exponent * self.goes_on)


@inline
def scaled(value: float, exponent: float) -> float:
    """value × 2^exponent."""
    return math.ldexp(value, int(max(-4096.0, min(4096.0, exponent))))


@inline
def half_to_the(gap: float) -> float:
    """For a gap between exponents, which is not negative."""
    return _two_to_the(-np.int32(gap if gap < _FAR else _FAR))


@inline
def _two_to_the(power: Any) -> float:
    """From its bits, as a call would keep a loop's numbers out of the registers."""
    return np.int64((1023 + np.int64(power)) << 52).view(np.float64)


@inline
def _tidy(mantissa: float, exponent: float) -> Wide:
    size = np.float64(abs(mantissa)).view(np.uint64)  # which orders as the number does
    # Less 1, a size of 0 is the largest. Testing for it apart would be mispredicted all the time.
    if rarely(size > _LARGE) or rarely(size - np.uint64(1) < _SMALL):
        extra: Any = min(np.int64(size >> np.uint64(52)) - 1022, 1022)
        return Wide(mantissa * _two_to_the(-extra), exponent + extra)
    return Wide(mantissa, exponent)


@inline
def _add_apart(left: Wide, right: Wide) -> Wide:
    if right.mantissa != 0.0 and (left.mantissa == 0.0 or left.exponent < right.exponent):
        left, right = right, left
    smaller = right.mantissa * half_to_the(abs(left.exponent - right.exponent))
    return _tidy(left.mantissa + smaller, left.exponent)


@inline
def wide(value: float) -> Wide:
    return _tidy(value, 0.0)


@inline
def in_range(number: Wide) -> Wide:
    """For one that was put together from its parts, whose mantissa may be of any size."""
    return _tidy(number.mantissa, number.exponent)


@inline
def narrow(number: Wide) -> float:
    mantissa, exponent = number
    return scaled(mantissa, exponent) if rarely(exponent != 0.0) else mantissa


@inline
def load(numbers: Floats, at: int) -> Wide:
    return Wide(numbers[np.uint64(2 * at)], numbers[np.uint64(2 * at + 1)])


@inline
def store(numbers: Floats, at: int, number: Wide) -> None:
    numbers[np.uint64(2 * at)], numbers[np.uint64(2 * at + 1)] = number


def _as_wide(number: Wide | float) -> Wide:
    return number if isinstance(number, Wide) else Wide(number, 0.0)


def _is_wide(kind: Any) -> bool:
    return getattr(kind, "instance_class", None) is Wide


@overload(_as_wide, strict=False, jit_options=INLINED)  # type: ignore[untyped-decorator]
def _as_wide_in_kernels(number: Any) -> Any:
    return (lambda number: number) if _is_wide(number) else (lambda number: Wide(number, 0.0))


def _compile_reflected(symbol: Any) -> None:
    def choose(left: Any, right: Any) -> Any:
        is_reflected = _is_wide(right) and isinstance(left, Number)
        return (lambda left, right: symbol(right, left)) if is_reflected else None

    overload(symbol, strict=False, jit_options=INLINED)(choose)


for _symbol in (operator.mul, operator.add, operator.sub, operator.truediv):
    compile_operator(_symbol, Wide, getattr(Wide, f"__{_symbol.__name__}__"))
for _symbol in (operator.mul, operator.add):
    _compile_reflected(_symbol)
compile_operator(operator.mul, LaterProduct, LaterProduct.__mul__)
