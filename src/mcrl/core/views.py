"""Columns that kernels index like arrays, but that are worked out as they are read.

They let a rule be written plainly, as `discounts[t]`, without the cost of filling an array.
"""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from numba.extending import overload

from mcrl.core.arrays import Flags, Floats, Ids
from mcrl.core.intrinsics import flag
from mcrl.core.jit import INLINED


class Column(Protocol):
    def __getitem__(self, t: int, /) -> Any: ...


class Discounts(NamedTuple):
    """γ, but 0 at an episode's last step. That is arithmetic, as a branch would often miss."""

    gamma: float
    last: Flags

    def __getitem__(self, t: int) -> float:  # type: ignore[override]
        discount: float = self.gamma * (1 - flag(self.last, t))
        return discount


class LookedUp(NamedTuple):
    """table[rows]."""

    table: Floats
    rows: Ids

    def __getitem__(self, t: int) -> float:  # type: ignore[override]
        number: float = self.table[self.rows[t]]
        return number


def compile_operator(symbol: Callable[..., Any], kind: type, method: Callable[..., Any]) -> None:
    """Let kernels apply an operator to a kind of named tuple, on its left."""

    def choose(self: Any, other: Any) -> Any:
        return method if getattr(self, "instance_class", None) is kind else None

    overload(symbol, strict=False, jit_options=INLINED)(choose)


compile_operator(operator.getitem, Discounts, Discounts.__getitem__)
compile_operator(operator.getitem, LookedUp, LookedUp.__getitem__)
