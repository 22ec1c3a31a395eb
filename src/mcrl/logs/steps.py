"""The step column as numbers, read in one way throughout a log. Text times become nanoseconds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from mcrl.core.errors import McrlError
from mcrl.logs import limits
from mcrl.logs.blocks import in_batches
from mcrl.logs.cells import SPACES, Cells
from mcrl.logs.numbers import read_numbers
from mcrl.logs.sheet import Sheet

DateOrder = Literal["day first", "month first"]
# Times of different kinds have no order among them.
TimeKind = Literal["date with a time zone", "date without a time zone", "time of day"]

DAY = 86_400 * 10**9
_PIECES = (
    r"^(?P<day>[^:]*?)(?:(?:^|T|,?\s+)(?P<clock>[0-9]{1,2}:[0-9:.,]+(?:\s*[AP]M)?)"
    r"\s*(?P<zone>Z|UTC|GMT|[+-][0-9:]+)?)?$"
)
_YEAR_LAST = r"^([0-9]{1,2})[-/.]([0-9]{1,2})[-/.]([0-9]{4}|[0-9]{2})\b"
_DAYS = ["%Y %m %d", "%d %B %y", "%d %B %Y", "%B %d %Y"]
_ORDERED_DAYS = {"day first": ["%d %m %y", "%d %m %Y"], "month first": ["%m %d %y", "%m %d %Y"]}
_CLOCKS = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f%p", "%I:%M%p"]
_ISO = r"\d{4}-\d\d-\d\d(?:([T ])\d\d:\d\d:\d\d(\.\d{3}|\.\d{6})?(|Z| UTC|[+-][0-9:]+))?"
_YEARS = (1678, 2261)  # All that 64 bits of nanoseconds can hold.


@dataclass(frozen=True)
class StepFormat:
    """`kind` and `order` are for times that are written as text."""

    meaning: Literal["number", "time", "time of day"] = "number"
    kind: TimeKind | None = None
    order: DateOrder | None = None
    iso_form: str | None = None  # That of the first cell. It is far quicker than trying each form.

    def read(self, cells: Cells) -> pl.Series:
        values = cells.values
        if self.kind is not None:
            text = values.cast(pl.String)
            if self.iso_form:
                times = text.str.to_datetime(
                    self.iso_form, time_unit="us", strict=False, cache=False
                )
                # Polars would let far dates overflow nanoseconds.
                if ((micro := times.to_physical()).abs() < 9 * 10**15).all(ignore_nulls=False):
                    return micro * 1000
            return replace(cells, values=text).by_distinct(self._read_times)
        if values.dtype.is_temporal() or values.dtype.is_integer():
            return cells.filled().to_physical()
        # Integers are kept where possible, since a float cannot tell nanoseconds apart.
        if values.dtype == pl.String:
            whole = values.cast(pl.Int64, strict=False)
            whole = cells.filled().cast(pl.Int64, strict=False) if whole.has_nulls() else whole
            if not whole.has_nulls():
                return whole
        return read_numbers(cells)

    def _read_times(self, cells: Cells) -> pl.Series:
        text = cells.filled()
        day, clock, zone = text.str.to_uppercase().str.extract_groups(_PIECES).struct.unnest()
        clocks = _parse_distinct(clock.fill_null("0:00"), _clock())
        if self.kind == "time of day":
            times = clocks.set((day != "") | zone.is_not_null(), None)
        else:
            times = _parse_distinct(day, _day(self.order)) * DAY + clocks
            if self.kind == "date with a time zone":
                times += _parse_distinct(zone, _midnight())
            else:
                times = times.set(zone.is_not_null(), None)
        if not times.has_nulls():
            return times
        first = text.filter(times.is_null())[0]
        if self.order is None and re.match(_YEAR_LAST, first) and _time_kind(first) == self.kind:
            raise cells.error(
                times.is_null(),
                "{} is ambiguous, since no date in the column shows whether the day or the "
                "month comes first. Write dates as 2024-02-01.",
            )
        how = f", {self.order}," if self.order and re.match(_YEAR_LAST, first) else ""
        raise cells.error(
            times.is_null(), f"{{}} is not a {self.kind}{how} as others in the column are."
        )


def find_step_format(columns: Sequence[tuple[Sheet, str]]) -> StepFormat:
    """The format of the first step, given each sheet and the name of its step column."""
    dtypes = {sheet.kind(column)[0] for sheet, column in columns}
    if all(dtype.is_numeric() for dtype in dtypes):
        return StepFormat()
    if len(dtypes) == 1 and (only := next(iter(dtypes))).is_temporal():
        return StepFormat("time of day" if only == pl.Time else "time")
    firsts = [text for sheet, column in columns for text in _text(sheet.sample(column).head(1))]
    kind = _time_kind(firsts[0]) if firsts else None
    if kind is None:
        if any(dtype.is_temporal() for dtype in dtypes):
            raise McrlError(
                f"The step is a number in {columns[0][0].name}, but a time in another file."
            )
        return StepFormat()
    order = _find_order(columns) if any(re.match(_YEAR_LAST, text) for text in firsts) else None
    return StepFormat(kind if kind == "time of day" else "time", kind, order, _iso_form(firsts[0]))


def _text(values: pl.Series) -> pl.Series:
    return values.cast(pl.String).str.strip_chars(SPACES)


def _time_kind(text: str) -> TimeKind | None:
    """The kind of timestamp that a cell looks like, if any."""
    pieces = re.match(_PIECES, text[:100].upper())
    if pieces is None or not pieces["day"]:
        return pieces and "time of day"
    if not re.search(r"[-/. ]\w+[-/., ]", pieces["day"]):  # No number has three pieces.
        return None
    is_known = re.match(_YEAR_LAST, text) or _iso_form(text)
    if not is_known and _parse_distinct(pl.Series([pieces["day"]]), _day(None)).has_nulls():
        return None
    return "date with a time zone" if pieces["zone"] else "date without a time zone"


def _find_order(columns: Sequence[tuple[Sheet, str]]) -> DateOrder | None:
    """The order that the first date with a day past the 12th shows."""
    for sheet, column in columns:
        for block in sheet.blocks([column]):
            for (rows,) in in_batches([block], limits.PART_ROWS):
                dates = _text(rows.cells(column)[0].values).str.extract_groups(_YEAR_LAST)
                one, other, _ = dates.struct.unnest().cast(pl.Int32) > 12
                for is_day_first in one.filter(one != other).head(1):
                    return "day first" if is_day_first else "month first"
    return None


def _iso_form(text: str) -> str | None:
    found = re.fullmatch(_ISO, text)
    if found is None or not found[1]:
        return found and "%Y-%m-%d"
    gap, fraction, zone = found.groups()
    seconds = f"%S%.{len(fraction) - 1}f" if fraction else "%S"
    is_utc = zone in ("", "Z", " UTC", "+00", "+00:00")
    return f"%Y-%m-%d{gap}%H:%M:{seconds}{zone if is_utc else '%#z'}"


def _parse_distinct(text: pl.Series, parse: pl.Expr) -> pl.Series:
    distinct = text.unique()
    parsed = distinct.to_frame().select(parse.to_physical().cast(pl.Int64)).to_series()
    return text.replace_strict(distinct, parsed, return_dtype=pl.Int64)


def _day(order: DateOrder | None) -> pl.Expr:
    """Null where the text is no date, or could be two."""
    cell = pl.first().str.replace_all("[-/., ]+", " ").str.replace(r"SEPT\b", "SEP")

    def parsed(forms: list[str]) -> pl.Expr:
        dates = (cell.str.to_date(form, strict=False) for form in forms)
        return pl.coalesce(pl.when(date.dt.year().is_between(*_YEARS)).then(date) for date in dates)

    one, other = (parsed(_ORDERED_DAYS[order or each]) for each in _ORDERED_DAYS)
    return pl.coalesce(parsed(_DAYS), pl.when(one == other).then(one))


def _clock() -> pl.Expr:
    cell = pl.first().str.replace(",", ".").str.replace(r"\s+", "")
    return pl.coalesce(cell.str.to_time(form, strict=False) for form in _CLOCKS)


def _midnight() -> pl.Expr:
    """When 1970 began in a zone, which is how far the zone is behind UTC."""
    text = "1970-01-01 00:00" + pl.first().replace(["UTC", "GMT"], "Z")
    return text.str.to_datetime("%Y-%m-%d %H:%M%#z", time_unit="ns", strict=False)
