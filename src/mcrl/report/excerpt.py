"""The first rows of a result's table, as text."""

import math
from dataclasses import dataclass

import polars as pl

from mcrl.core.figures import counted, places_for
from mcrl.report.data import ComparisonData, ControlData, EstimateData, RankingData, ResultData
from mcrl.report.states import key_columns
from mcrl.report.text import printable

NO_VALUE = "-"
_MOST_LISTED = 30  # candidates or segments, even where few states would be


@dataclass(frozen=True)
class Excerpt:
    caption: str
    header: list[str]
    rows: list[list[str]]
    labels: int  # how many of the first columns hold labels. The rest hold numbers

    @property
    def lacks_numbers(self) -> bool:
        numbers = (row[self.labels :] for row in self.rows)
        return any(NO_VALUE in row and "baseline" not in row for row in numbers)


def table_excerpt(result: ResultData, most_rows: int, longest_label: int) -> Excerpt | None:
    table = result.table
    if table is None or table.is_empty() or (isinstance(result, ControlData) and result.rules):
        return None
    if isinstance(result, ComparisonData):
        return excerpt("Values", table, most_rows, longest_label)
    if isinstance(result, RankingData):
        return excerpt(
            "Candidates", _briefly(table), max(most_rows, _MOST_LISTED), longest_label, ["name"]
        )
    title = "Values by state and action" if "action" in table.columns else "Values by state"
    return excerpt(title, table, most_rows, longest_label)


def segments_excerpt(result: ResultData, most_rows: int, longest_label: int) -> Excerpt | None:
    if not isinstance(result, EstimateData) or (table := result.segments) is None:
        return None
    keys = ["segment"]
    if isinstance(result, RankingData):  # whose names need the room
        keys, table = [*keys, "name"], table.drop("^difference.*$")
    title = f"By {printable(result.settings.get('by'), longest_label)}"
    return excerpt(title, _briefly(table), max(most_rows, _MOST_LISTED), longest_label, keys)


def _briefly(table: pl.DataFrame) -> pl.DataFrame:
    """With headings that fit a terminal."""
    names = {"may_be_best": "may be best", "baseline_value": "baseline"}
    return table.rename(names | {"difference_low": "from", "difference_high": "to"}, strict=False)


def excerpt(
    title: str,
    table: pl.DataFrame,
    most_rows: int,
    longest_label: int,
    keys: list[str] | None = None,
) -> Excerpt:
    shown, keys = table.head(most_rows), keys or key_columns(table)
    numbers = [name for name in table.columns if name not in keys]
    places, exact = _places(shown), "visits" not in table.columns and "low" not in table.columns
    columns = [[_label(cell, longest_label) for cell in shown[name]] for name in keys]
    columns += [[_number(cell, places, exact) for cell in shown[name]] for name in numbers]
    if len(table) > most_rows:
        title += f" (the first {most_rows:,} of {counted(len(table), 'row')})"
    header = [printable(name, longest_label) for name in keys + numbers]
    return Excerpt(title, header, [list(row) for row in zip(*columns, strict=True)], len(keys))


def _places(table: pl.DataFrame) -> int:
    """One number of decimal places for the whole table, so that its columns line up."""
    if "low" in table.columns:
        widths, size = table["high"] - table["low"], table["high"].abs()
        # An interval about a certain return is only as wide as rounding.
        widths = widths.filter((widths > 1e-8 * size) & (widths > 1e-12 * float(size.sum())))
        if isinstance(width := widths.quantile(0.25), float) and math.isfinite(width):
            usual = table["value"].abs().median()
            places = 2 - math.floor(math.log10(width))
            return places_for(usual if isinstance(usual, float) else 0.0, places)
    largest = table["value"].abs().max() if "value" in table.columns else None
    if isinstance(largest, float) and largest > 0:
        return max(0, 4 - math.floor(math.log10(largest)))
    return 3


def _label(cell: object, longest: int) -> str:
    if cell is None:
        return NO_VALUE
    return f"{cell:.6g}" if isinstance(cell, float) else printable(cell, longest)


def _number(cell: float | str | None, places: int, exact: bool) -> str:
    if cell is None:
        return NO_VALUE
    if isinstance(cell, str):
        return printable(cell)
    if isinstance(cell, bool):
        return "yes" if cell else ""
    if isinstance(cell, int):
        return f"{cell:,}"
    if places > 9 or abs(cell) >= 1e12:
        return f"{cell:.4g}"
    would_pass_for_zero = 1e-9 < abs(cell) * 10**places < 0.5
    return f"{cell:.1e}" if would_pass_for_zero and exact else f"{cell:z,.{places}f}"
