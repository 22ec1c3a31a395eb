"""A whole small table, such as a policy."""

from collections.abc import Collection

import numpy as np
import polars as pl

from mcrl.core.arrays import Floats
from mcrl.core.errors import McrlError
from mcrl.core.labels import Label
from mcrl.logs import limits
from mcrl.logs.blocks import Block
from mcrl.logs.cells import Cells, reading
from mcrl.logs.header import Expected
from mcrl.logs.label_cells import read_labels, to_labels
from mcrl.logs.literals import from_literal
from mcrl.logs.numbers import read_numbers
from mcrl.logs.opening import open_sheets
from mcrl.logs.sheet import Sheet


class Table:
    """Named columns whose cells can say where they came from."""

    def __init__(self, sheet: Sheet, block: Block) -> None:
        self._sheet, self._block = sheet, block
        self.name, self.columns, self.height = sheet.name, sheet.columns, len(block)

    def __repr__(self) -> str:
        return f"Table({self.name!r}, {self.height:,} rows, columns={self.columns})"

    def find(self, name: str) -> str | None:
        """The column of this name, whatever its letter case, spaces, underscores and hyphens."""
        return self._sheet.find(name)

    def labels(self, column: str, *, verbatim: bool = False) -> list[Label]:
        """A column as labels. A blank cell is an error. With `verbatim`, all text stays text."""
        cells = self._cells(column)
        _, spelling = self._sheet.kind(cells.column)
        with reading(self.name, ValueError):
            values = read_labels(cells, spelling)
            spelling = "typed" if verbatim else "literal" if _has_twins(values) else spelling
            return to_labels(values, spelling)

    def texts(self, column: str) -> list[tuple[int, str]]:
        """The index and the text of each of a column's cells that is not blank."""
        with reading(self.name):
            cells = self._cells(column).values.cast(pl.String).to_list()
        return [(row, cell.strip()) for row, cell in enumerate(cells) if cell and cell.strip()]

    def numbers(self, column: str) -> Floats:
        """A column as finite numbers. Any other cell is an error."""
        with reading(self.name, ValueError):
            return read_numbers(self._cells(column)).to_numpy(writable=True)

    def place(self, row_index: int, column: str | None = None) -> str:
        """Where a row or cell is, for a message. `row_index` counts the data's rows from 0."""
        return self._block.origin.place(int(self._block.rows[row_index]), *filter(None, [column]))

    def _cells(self, column: str) -> Cells:
        return self._block.cells(self._sheet.require(column))[0]


def _has_twins(values: pl.Series) -> bool:
    """Whether a column has cells such as `1` and `'1'`, as `label_column` tells those apart."""
    if values.dtype != pl.String or not values.str.contains("^['\"]").any():
        return False
    texts = set(values)
    return any(repr(text) in texts and from_literal(text) != text for text in texts)


def read_table(source: object, *, expected: Collection[str] = ()) -> Table:
    """Read a file or frame whole. The names in `expected` help to find a header under a title."""
    (sheet,) = open_sheets(source, Expected(expected, expected), every_column=True)
    columns = list(dict.fromkeys(sheet.columns))
    if not columns:
        raise McrlError(f"{sheet.name} has no named columns.")
    read, height = [], 0
    for block in sheet.blocks(columns):
        if (height := height + len(block)) > limits.WHOLE_TABLE_ROWS:
            raise McrlError(
                f"{sheet.name} has more than the limit of {limits.WHOLE_TABLE_ROWS:,} rows."
            )
        read.append(block)
    if len(read) == 1:
        return Table(sheet, read[0])
    # Only text comes in several blocks, or in none.
    frames = [block.source for block in read if isinstance(block.source, pl.DataFrame)]
    frame = pl.concat([pl.DataFrame(schema=dict.fromkeys(columns, pl.String)), *frames])
    rows = np.concatenate([np.empty(0, np.int64), *(np.asarray(block.rows) for block in read)])
    return Table(sheet, Block(frame, rows, sheet.origin))
