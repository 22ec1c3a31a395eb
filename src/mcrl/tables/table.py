"""A whole small table, such as a policy."""

from collections.abc import Collection

import numpy as np
import polars as pl

from mcrl.core.arrays import Floats
from mcrl.core.errors import McrlError
from mcrl.core.labels import Label
from mcrl.tables import limits
from mcrl.tables.cells import Cells, Origin, Sheet, reading
from mcrl.tables.label_cells import clean_labels, to_labels
from mcrl.tables.numbers import read_numbers
from mcrl.tables.opening import open_sheet
from mcrl.tables.scratch import Scratch


class Table:
    """Named columns whose cells can say where they came from."""

    def __init__(self, sheet: Sheet, cells: Cells) -> None:
        self._sheet = sheet
        self._cells = cells
        self.name = sheet.name
        self.columns = sheet.columns
        self.height = len(cells.rows)

    def __repr__(self) -> str:
        return f"Table({self.name!r}, {self.height:,} rows, columns={self.columns})"

    def find(self, name: str) -> str | None:
        """The column of this name, whatever its letter case, spaces, underscores and hyphens."""
        return self._sheet.find(name)

    def labels(self, column: str) -> list[Label]:
        """A column as labels. A blank cell is an error."""
        column = self._sheet.require(column)
        _, spelling = self._sheet.kind(column)
        with reading(self.name, ValueError):
            return to_labels(clean_labels(self._cells, column, spelling), spelling)

    def texts(self, column: str) -> list[tuple[int, str]]:
        """The index and the text of each of a column's cells that is not blank."""
        cells = self._cells.values(self._sheet.require(column)).cast(pl.String).to_list()
        return [(row, cell.strip()) for row, cell in enumerate(cells) if cell and cell.strip()]

    def numbers(self, column: str) -> Floats:
        """A column as finite numbers. Any other cell is an error."""
        column = self._sheet.require(column)
        with reading(self.name, ValueError):
            return read_numbers(self._cells, column).to_numpy(writable=True)

    def place(self, row_index: int, column: str | None = None) -> str:
        """Where a row or cell is, for a message. `row_index` counts the data's rows from 0."""
        return self._cells.origin.place(int(self._cells.rows[row_index]), column)


def read_table(source: object, *, expected: Collection[str] = ()) -> Table:
    """Read a file or frame whole. The names in `expected` help to find a header under a title."""
    sheet = open_sheet(source, expected)
    columns = list(dict.fromkeys(sheet.columns))
    if not columns:
        raise McrlError(f"{sheet.name} has no named columns.")
    with Scratch() as scratch:
        blocks = sheet.blocks(columns, scratch)
        if sum(block.size for block in blocks) > limits.WHOLE_TABLE_ROWS:
            raise McrlError(
                f"{sheet.name} has more than the limit of {limits.WHOLE_TABLE_ROWS:,} rows."
            )
        read = [block.read(columns) for block in blocks]
    if not read:
        nothing = pl.DataFrame(schema=dict.fromkeys(columns, pl.String))
        return Table(sheet, Cells(nothing, np.empty(0, np.int64), Origin(sheet.name)))
    frame = pl.concat(cells.frame for cells in read)
    rows = np.concatenate([cells.rows for cells in read])
    return Table(sheet, Cells(frame, rows, read[0].origin))
