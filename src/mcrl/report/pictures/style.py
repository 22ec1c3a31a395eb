"""Colours and finishing touches that the pictures share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import EngFormatter, NullFormatter
from matplotlib.transforms import ScaledTranslation

from mcrl.core.arrays import Floats
from mcrl.report.pictures.lettering import lettered

# Okabe and Ito's palette, and viridis, can be told apart with any common colour blindness.
BLUE, ORANGE, GREEN, RED, PINK, SKY = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
)
SERIES = (BLUE, ORANGE, GREEN, RED, PINK, SKY)
MARKERS = "osD^vP"
INK, GREY, PALE = "#222222", "#8a8a8a", "#e4e4e4"
VALUES = colormaps["viridis"]

_LETTERS_PER_LINE = 76
_HATCHED: dict[str, Any] = {"facecolor": "white", "edgecolor": "#b0b0b0", "hatch": "////", "lw": 0}


def numbers(frame: pl.DataFrame, name: str) -> Floats:
    """A column as floats, with NaN for null. It is all NaN if the frame lacks it."""
    if name not in frame.columns:
        return np.full(len(frame), np.nan)
    return frame[name].cast(pl.Float64).to_numpy()


def tidy(ax: Axes, grid: Any = "y") -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis=grid, color=PALE, linewidth=0.8)
    ax.set_axisbelow(True)


def episode_axis(ax: Axes, episodes: Floats, label: str = "Episodes") -> None:
    if episodes.max() >= 20 * episodes.min():
        ax.set_xscale("log")
        ax.xaxis.set_minor_formatter(NullFormatter())
    else:
        ax.locator_params(axis="x", integer=True)
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.set_xlabel(label)


def legend(ax: Axes, entries: Sequence[tuple[Any, object]], drop: float = 34) -> None:
    """A legend `drop` points below the axes, where it hides nothing."""
    if not entries:
        return
    labels, style = lettered([label for _, label in entries], 40)
    below = ax.transAxes + ScaledTranslation(0, -drop / 72, ax.figure.dpi_scale_trans)
    lines = 1 + sum(len(label) + 7 for label in labels) // _LETTERS_PER_LINE
    box = ax.legend(
        [handle for handle, _ in entries],
        ["label"] * len(entries),  # Matplotlib would drop one that begins with an underscore
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=below,
        ncols=-(-len(entries) // lines),
        frameon=False,
        fontsize=9,
        borderaxespad=0,
        columnspacing=1.4,
    )
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=label, **style)
    for line in box.get_lines():  # a crowded picture's marks are too small to see in a legend
        line.set(markersize=max(line.get_markersize(), 5), linewidth=max(line.get_linewidth(), 1))


def value_scale(values: Floats) -> ScalarMappable:
    known = values[np.isfinite(values)]
    low, high = (known.min(), known.max()) if len(known) else (0.0, 1.0)
    margin = max(abs(low), 1.0) / 10 if low == high else 0.0
    return ScalarMappable(Normalize(low - margin, high + margin), VALUES)


def colour_bar(ax: Axes, scale: ScalarMappable, label: str = "Value") -> None:
    # An inset keeps to the height of axes whose cells are square.
    bar = ax.figure.colorbar(scale, cax=ax.inset_axes((1.03, 0, 0.035, 1)), label=label)
    bar.ax.spines[:].set_visible(False)


def hatch(ax: Axes) -> Artist:
    """Hatch the background, so that whatever is left unpainted looks empty. Returns its key."""
    ax.add_artist(Rectangle((0, 0), 1, 1, transform=ax.transAxes, zorder=-1, **_HATCHED))
    return Patch(**_HATCHED)
