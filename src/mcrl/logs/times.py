"""Text as timestamps, in nanoseconds. Polars parses them, and these are the forms that it tries."""

import re
from typing import Literal

import polars as pl

from mcrl.logs.blocks import Cells

DateOrder = Literal["day first", "month first"]
# Times of different kinds have no order among them.
TimeKind = Literal["date with a time zone", "date without a time zone", "time of day"]

_PIECES = (
    r"^(?P<day>[^:]*?)(?:(?:^|T|,?\s+)(?P<clock>[0-9]{1,2}:[0-9:.,]+(?:\s*[AP]M)?)"
    r"\s*(?P<zone>Z|UTC|GMT|[+-][0-9:]+)?)?$"
)
_YEAR_LAST = r"^([0-9]{1,2})[-/.]([0-9]{1,2})[-/.]([0-9]{4}|[0-9]{2})\b"
_DAYS = ["%Y %m %d", "%d %B %y", "%d %B %Y", "%B %d %Y"]
_ORDERED_DAYS = {"day first": ["%d %m %y", "%d %m %Y"], "month first": ["%m %d %y", "%m %d %Y"]}
_CLOCKS = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f%p", "%I:%M%p"]
_ISO = (
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:([T ])[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{3}|\.[0-9]{6})?(.*))?"
)
_YEARS = (1678, 2261)  # All that 64 bits of nanoseconds can hold.
DAY = 86_400 * 10**9


def time_kind(text: str) -> TimeKind | None:
    """The kind of timestamp that a cell looks like, if any."""
    pieces = re.match(_PIECES, text[:100].upper())
    if pieces is None:
        return None
    if not pieces["day"]:
        return "time of day"
    if not re.search(r"[-/. ]\w+[-/., ]", pieces["day"]):  # No number has three pieces.
        return None
    if not (needs_order(text) or iso_form(text) or _days(pl.Series([pieces["day"]]), None)[0]):
        return None
    return "date with a time zone" if pieces["zone"] else "date without a time zone"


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


def iso_form(text: str) -> str | None:
    """The exact form of an ISO timestamp, which is far quicker to parse than a general one."""
    found = re.fullmatch(_ISO, text)
    if found is None or not found[1]:
        return found and "%Y-%m-%d"
    gap, fraction, zone = found.groups()
    if zone and not re.fullmatch("Z| UTC|[+-][0-9:]+", zone):
        return None
    seconds = f"%S%.{len(fraction) - 1}f" if fraction else "%S"
    is_utc = zone in ("", "Z", " UTC", "+00", "+00:00")
    return f"%Y-%m-%d{gap}%H:%M:{seconds}{zone if is_utc else '%#z'}"


def in_form(text: pl.Expr, form: str) -> pl.Expr:
    """Null where a cell has another form. Polars would let far dates overflow nanoseconds."""
    micro = text.str.to_datetime(form, time_unit="us", strict=False, cache=False).to_physical()
    return pl.when(micro.abs() < 9 * 10**15).then(micro * 1000)


def read_times(cells: Cells, kind: TimeKind, order: DateOrder | None) -> pl.Series:
    text = cells.filled()
    pieces = text.str.to_uppercase().str.extract_groups(_PIECES).struct.unnest()
    day, clock, zone = pieces.get_columns()
    days = (day == "").replace_strict({True: 0}, default=None, return_dtype=pl.Int64)
    if kind != "time of day":
        distinct = day.unique()
        days = day.replace_strict(distinct, _days(distinct, order).to_physical().cast(pl.Int64))
    times = days * DAY + _clocks(clock.fill_null("0:00")) - _offsets(zone, kind)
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
        cells.refuse(times.is_null(), problem)
    return times


def _days(text: pl.Series, order: DateOrder | None) -> pl.Series:
    """Null where the text is no date, or could be two."""
    cell = pl.first().str.replace_all("[-/., ]+", " ").str.replace(r"SEPT\b", "SEP")

    def parsed(forms: list[str]) -> pl.Expr:
        dates = (cell.str.to_date(form, strict=False) for form in forms)
        return pl.coalesce(pl.when(date.dt.year().is_between(*_YEARS)).then(date) for date in dates)

    one, other = (parsed(_ORDERED_DAYS[order or each]) for each in _ORDERED_DAYS)
    return text.to_frame().select(pl.coalesce(parsed(_DAYS), pl.when(one == other).then(one)))[:, 0]


def _clocks(text: pl.Series) -> pl.Series:
    distinct = text.unique()
    cell = pl.first().str.replace(",", ".").str.replace(r"\s+", "")
    times = pl.coalesce(cell.str.to_time(form, strict=False) for form in _CLOCKS).to_physical()
    return text.replace_strict(distinct, distinct.to_frame().select(times).to_series())


def _offsets(zone: pl.Series, kind: TimeKind) -> pl.Series:
    """How far each zone is ahead of UTC. Null where a zone is missing or out of place."""
    if kind != "date with a time zone":
        return zone.is_null().replace_strict({True: 0}, default=None, return_dtype=pl.Int64)
    midnight = "1970-01-01 00:00" + zone.replace(["UTC", "GMT"], "Z")
    utc = midnight.str.to_datetime("%Y-%m-%d %H:%M%#z", time_unit="ns", strict=False)
    return -utc.to_physical()
