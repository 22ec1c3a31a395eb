"""Where a picture is drawn: a figure of its own, or the space of the user's axes."""

import io
from typing import Any

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.gridspec import GridSpec, GridSpecBase

from mcrl.report.pictures.lettering import lettered

WIDTH = 6.4  # inches. No picture is much wider, so that its text can be read on a phone
_LETTERS_PER_INCH = 10.5


class Picture(Figure):
    """A figure that pyplot does not hold, so it is shown only when asked and is freed like any
    other object."""

    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        self.savefig(png, format="png")
        return png.getvalue()

    def show(self, warn: bool = True) -> None:
        """Open a window and wait until it is closed. In a notebook, display the picture."""
        from matplotlib import pyplot

        def itself(*args: Any, **kwargs: Any) -> Figure:
            return self

        adopt: Any = itself
        pyplot.figure(FigureClass=adopt)
        pyplot.show()
        if not pyplot.isinteractive():
            pyplot.close(self)


class Canvas:
    def __init__(self, host: Axes | None, title: str | None) -> None:
        self._host, self._title = host, title
        self.figure: Figure
        if host is None:
            self.figure = Picture(layout="constrained")
            FigureCanvasAgg(self.figure)
        else:
            self.figure = host.figure.figure  # past any subfigure

    def panel(
        self, title: str, size: tuple[float, float] = (WIDTH, 3.6), three_d: bool = False
    ) -> Any:
        """The axes of a picture with one panel."""
        if self._host is None or (self._host.name == "3d") != three_d:
            ax = self._add(self._grid(1, 1, size)[0, 0], three_d)
        else:
            ax = self._host
        self._head(ax, title, alone=True)
        return ax

    def panels(
        self,
        title: str,
        size: tuple[float, float],
        three_d: list[list[bool]],
        heights: list[float] | None = None,
    ) -> list[list[Any]]:
        """Rows of axes, one for each entry of `three_d`."""
        grid = self._grid(len(three_d), len(three_d[0]), size, heights)
        axes = [
            [self._add(grid[row, column], each) for column, each in enumerate(flags)]
            for row, flags in enumerate(three_d)
        ]
        self._head(axes[0][0], title, alone=False)
        return axes

    def _head(self, first: Axes, title: str, alone: bool) -> None:
        longest = int(_LETTERS_PER_INCH * self.figure.get_figwidth())
        (text,), style = lettered([title if self._title is None else self._title], longest)
        style |= {"fontsize": 11, "fontweight": "bold"}
        if self._host is None:
            self.figure.suptitle(text, x=0.015, ha="left", **style)
        elif alone:
            first.set_title(text, **style)
        else:  # above the first panel's own name
            first.annotate(text, (0, 1), (0, 24), "axes fraction", "offset points", **style)

    def _grid(
        self, rows: int, columns: int, size: tuple[float, float], heights: list[float] | None = None
    ) -> GridSpecBase:
        if self._host is None:
            self.figure.set_size_inches(*size)
            return self.figure.add_gridspec(rows, columns, height_ratios=heights)
        self._host.set_axis_off()
        if (place := self._host.get_subplotspec()) is not None:
            return place.subgridspec(rows, columns, height_ratios=heights)
        left, bottom, right, top = self._host.get_position().extents
        return GridSpec(rows, columns, None, left, bottom, right, top, height_ratios=heights)

    def _add(self, place: Any, three_d: bool) -> Axes:
        parent = self.figure if self._host is None else self._host.figure
        ax: Axes = parent.add_subplot(place, projection="3d" if three_d else None)
        return ax
