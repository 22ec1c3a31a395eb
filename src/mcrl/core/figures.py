"""Numbers for people to read."""

import math
from typing import Any


def finite(value: Any) -> float | None:
    """A plain float, or None in place of what is unknown or infinite."""
    return float(value) + 0.0 if value is not None and math.isfinite(value) else None


def figure(value: float | None, low: float | None = None, high: float | None = None) -> str:
    """The value, to as many places as its interval makes meaningful."""
    if value is None:
        return "unknown"
    if low is None or high is None or high - low <= 1e-11 * abs(value):
        return f"{value:.6g}" if abs(value) < 1e6 or abs(value) > 1e15 else f"{value:,.0f}"
    places = 2 - math.floor(math.log10(high - low))
    if places > 12 or abs(value) > 1e15:
        return f"{value:.{max(places + math.floor(math.log10(abs(value) or high - low)), 0)}e}"
    return f"{value:z,.{places_for(value, places)}f}"


def places_for(value: float, places: int) -> int:
    """So many, or more for a small rate, which keeps two digits however wide its interval is."""
    is_small = 10.0 ** (-places - 4) < abs(value) < 0.1
    return max(places, 1 - math.floor(math.log10(abs(value))) if is_small else 0)


def interval(low: float | None, high: float | None, confidence: float) -> str:
    if low is None or high is None:
        return "no interval"
    return f"{100 * confidence:g}% interval {figure(low, low, high)} to {figure(high, low, high)}"


def roughly(value: float) -> str:
    """To two digits."""
    return f"{float(f'{value:.2g}'):,.0f}" if 10 <= abs(value) < 1e15 else f"{value:.2g}"


def counted(count: int, thing: str) -> str:
    return f"1 {thing}" if count == 1 else f"{count:,} {thing}s"
