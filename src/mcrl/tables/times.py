"""Text as timestamps, in nanoseconds."""

import re
from datetime import date
from typing import Literal

import polars as pl

from mcrl.tables.cells import Cells

DateOrder = Literal["day first", "month first"]
# Times of different kinds have no order among them.
TimeKind = Literal["date with a time zone", "date without a time zone", "time of day"]

_CLOCK = (
    r"(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})"
    r"(?::(?P<second>[0-9]{2})(?:[.,](?P<fraction>[0-9]{1,9}))?)?\s*(?P<half>[ap]m)?"
)
_ZONE = r"(?P<zone>z|utc|gmt|(?P<east>[+-][0-9]{2}):?(?P<east_minutes>[0-9]{2})?)"
_STAMP = rf"(?i)^(?P<day>[^:]*?)(?:(?:^|t|,?\s+){_CLOCK}\s*{_ZONE}?)?$"
_YEAR_FIRST = re.compile(r"([0-9]{4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})")
_YEAR_LAST = r"^([0-9]{1,2})[-/.]([0-9]{1,2})[-/.]([0-9]{4}|[0-9]{2})\b"
_NAMED_MONTH = (
    re.compile(r"(?P<day>[0-9]{1,2})[-. ]+(?P<month>[a-z]{3,9})[-., ]+(?P<year>[0-9]{4}|[0-9]{2})"),
    re.compile(r"(?P<month>[a-z]{3,9})[. ]+(?P<day>[0-9]{1,2})[, ]+(?P<year>[0-9]{4})"),
)
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_YEARS = range(1678, 2262)  # All that 64 bits of nanoseconds can hold.
_ISO = r"^(19|20|21)[0-9]{2}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-5]"


def time_kind(text: str) -> TimeKind | None:
    """The kind of timestamp that a cell looks like, if any."""
    stamp = re.match(_STAMP, text[:100])
    if stamp is None:
        return None
    if not stamp["day"]:
        return "time of day"
    if all(_day(stamp["day"], order) is None for order in ("day first", "month first")):
        return None
    return "date with a time zone" if stamp["zone"] else "date without a time zone"


def needs_order(text: str) -> bool:
    return re.match(_YEAR_LAST, text) is not None


def shown_order(text: pl.Series) -> DateOrder | None:
    """The order that the first date with a day past the 12th shows."""
    parts = text.str.extract_groups(_YEAR_LAST).struct.unnest().cast(pl.Int32)
    day_first, month_first = parts.to_series(0) > 12, parts.to_series(1) > 12
    telling = (day_first != month_first).arg_true()
    if telling.is_empty():
        return None
    return "day first" if day_first[telling[0]] else "month first"


def read_times(cells: Cells, column: str, kind: TimeKind, order: DateOrder | None) -> pl.Series:
    text = cells.filled(column)
    if kind != "time of day" and text.str.contains(_ISO).all():
        zone = "%#z" if kind == "date with a time zone" else ""
        times = text.str.replace(" ", "T", literal=True).str.to_datetime(
            f"%Y-%m-%dT%H:%M:%S%.f{zone}", time_unit="ns", strict=False
        )
        if not times.has_nulls():
            return times.to_physical()

    parts = text.str.extract_groups(_STAMP).struct.unnest()
    if kind == "time of day":
        days: dict[str, int | None] = {"": 0}
    else:
        days = {day: _day(day, order) for day in parts["day"].drop_nulls().unique()}
    times = parts.select(_nanoseconds(days, kind)).to_series()
    if times.has_nulls():
        first = text.filter(times.is_null())[0]
        if order is None and needs_order(first) and time_kind(first) == kind:
            problem = (
                "{} is ambiguous, since no date in the column shows whether the day or the "
                "month comes first. Write dates as 2024-02-01."
            )
        else:
            how = f", {order}," if order and needs_order(first) else ""
            problem = f"{{}} is not a {kind}{how} as others in the column are."
        cells.refuse(column, times.is_null(), problem)
    return times


def _nanoseconds(days: dict[str, int | None], kind: TimeKind) -> pl.Expr:
    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64).fill_null(0)

    half = pl.col("half").str.to_lowercase()
    hour, minute, second = number("hour"), number("minute"), number("second")
    valid = (hour <= pl.when(half.is_null()).then(23).otherwise(12)) & (minute < 60) & (second < 60)
    valid &= pl.col("zone").is_not_null() == (kind == "date with a time zone")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    sign = pl.when(pl.col("east").str.starts_with("-")).then(-1).otherwise(1)
    east = number("east") * 60 + sign * number("east_minutes")
    day = pl.col("day").replace_strict(days, default=None, return_dtype=pl.Int64)
    seconds = ((day * 24 + hour) * 60 + minute - east) * 60 + second
    fraction = pl.col("fraction").str.pad_end(9, "0").cast(pl.Int64).fill_null(0)
    return pl.when(valid).then(seconds * 1_000_000_000 + fraction)


def _day(text: str, order: DateOrder | None) -> int | None:
    """Days since 1970, or None if the text is no date or could be two."""
    if found := _YEAR_FIRST.fullmatch(text):
        year, month, day = found.groups()
    elif found := re.fullmatch(_YEAR_LAST, text):
        day, month, year = found.groups()
        if order is None and int(day) != int(month):
            return None
        if order == "month first":
            day, month = month, day
    elif found := next(filter(None, (form.fullmatch(text.lower()) for form in _NAMED_MONTH)), None):
        year, day = found["year"], found["day"]
        named = (n for n, name in enumerate(_MONTHS, 1) if name.startswith(found["month"]))
        month = str(next(named, 0))
    else:
        return None
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000  # As POSIX has it.
    try:
        moment = date(century + int(year), int(month), int(day))
    except ValueError:
        return None
    return (moment - date(1970, 1, 1)).days if moment.year in _YEARS else None
