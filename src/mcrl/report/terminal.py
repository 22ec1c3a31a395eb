"""A result's summary for a terminal, a pipe or `repr`."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass

from rich.cells import cell_len, set_cell_size
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.text import Text

from mcrl.report.charts import text_chart
from mcrl.report.data import ResultData
from mcrl.report.excerpt import Excerpt, segments_excerpt, table_excerpt
from mcrl.report.text import encodable, printable
from mcrl.report.wording import summarise

_ROWS, _LONGEST_LABEL, _SHORTEST_LABEL = 8, 40, 6
_HEADING_WIDTH, _GAP = 11, "  "
_PLAIN_WIDTH = 100


def safe_text(message: str) -> Text:
    """The message as it is written: never markup, nor escape codes. It keeps its lines."""
    return Text("\n".join(map(printable, message.expandtabs(4).split("\n"))))


def renderable(result: ResultData) -> RenderableType:
    return _Summary(result, for_python=True)


def show(result: ResultData, console: Console | None = None) -> None:
    """Print the summary. In a pipe or a file each sentence stays on one line, for grep."""
    console = console or Console()
    console.print(_Summary(result, for_python=False), soft_wrap=not console.is_terminal)


def plain_text(result: ResultData) -> str:
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    lines = _lines(result, _PLAIN_WIDTH, encoding, for_python=True)
    return "\n".join((line.lead + line.text).rstrip() for line in lines)


@dataclass(frozen=True)
class _Line:
    text: str = ""
    style: str = ""
    heading: str = ""
    heading_style: str = "dim"
    wraps: bool = True

    @property
    def lead(self) -> str:
        return self.heading.ljust(_HEADING_WIDTH) if self.heading else ""


@dataclass(frozen=True)
class _Summary:
    result: ResultData
    for_python: bool

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        # Soft wrapping leaves long lines to the terminal, or whole in a pipe.
        width = max(options.max_width, _PLAIN_WIDTH) if options.no_wrap else options.max_width
        for line in _lines(self.result, width, options.encoding, self.for_python):
            lead, pieces = line.lead, [Text(line.text, line.style)]
            if line.wraps and not options.no_wrap:
                pieces = list(pieces[0].wrap(console, max(10, width - len(lead))))
            for piece in pieces:
                piece.rstrip()
                yield Text.assemble(
                    (lead, line.heading_style), piece, no_wrap=True, overflow="ignore"
                )
                lead = " " * len(lead)


def _lines(result: ResultData, width: int, encoding: str, for_python: bool) -> Iterator[_Line]:
    def fact(heading: str, text: str, style: str = "dim") -> _Line:
        return _Line(encodable(text, encoding), heading=heading, heading_style=style)

    summary = summarise(result, for_python=for_python)
    yield _Line(encodable(summary.answer, encoding), "bold")
    yield _Line()
    yield from (
        fact(*each)
        for each in summary.highlights + summary.findings + summary.grounds + summary.run
    )
    messages = [fact("Warning", text, "bold yellow") for text in summary.warnings]
    messages += [fact("Would help", text, "cyan") for text in summary.advice]
    messages += [fact("Note", text) for text in summary.notes]
    if messages:
        yield _Line()
        yield from messages
    if (chart := text_chart(result)) is not None:
        yield _Line()
        yield _Line(chart.caption, "bold")
        yield from (_Line(encodable(line, encoding), wraps=False) for line in chart.lines)
    tables = (each(result, _ROWS, _LONGEST_LABEL) for each in (table_excerpt, segments_excerpt))
    for table in filter(None, tables):
        header, *rows = _aligned(table, width, encoding)
        yield _Line()
        yield _Line(table.caption, "bold")
        yield _Line(header, "dim", wraps=False)
        yield from (_Line(row, wraps=False) for row in rows)


def _aligned(table: Excerpt, width: int, encoding: str) -> list[str]:
    """The table's lines. Labels are shortened to fit the width. Numbers are never cut."""
    rows = [[encodable(cell, encoding) for cell in row] for row in (table.header, *table.rows)]
    labels = table.labels

    def measure() -> list[int]:
        return [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    widths = measure()
    room = width - sum(widths[labels:]) - len(_GAP) * (len(widths) - 1)
    if sum(min(each, _SHORTEST_LABEL) for each in widths[:labels]) > room:
        rows = [[", ".join(row[:labels]), *row[labels:]] for row in rows]
        room, labels, widths = room + len(_GAP) * (labels - 1), 1, measure()
    while sum(widths[:labels]) > room and max(widths[:labels]) > _SHORTEST_LABEL:
        widths[widths.index(max(widths[:labels]))] -= 1
    return [
        _GAP.join(
            _fitted(cell, size) if column < labels else cell.rjust(size)
            for column, (cell, size) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]


def _fitted(label: str, width: int) -> str:
    if cell_len(label) > width:
        return set_cell_size(label, width - 3) + "..."
    return set_cell_size(label, width)
