"""Values as a surface over two parts of the state."""

from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.cm import ScalarMappable

from mcrl.core.arrays import Floats
from mcrl.report.data import ResultData
from mcrl.report.pictures import maps, style
from mcrl.report.pictures.canvas import Canvas
from mcrl.report.placing import plane_of, two_parts
from mcrl.report.states import state_values
from mcrl.report.wording import titled

_MOST_CELLS = 60  # along a side. Matplotlib sorts and draws each facet in Python


def values(
    canvas: Canvas, result: ResultData, *, step: int | None = None, across: str | None = None
) -> None:
    if (names := two_parts(result)) is not None:
        plane = plane_of(result, _MOST_CELLS, across or names[0], "lower")
    else:
        plane = plane_of(result, _MOST_CELLS, across)
    title, matrices = maps.value_matrices(plane, plane.in_open_cells(state_values(result, step)))
    title = titled(title, result, step, by_state=True)
    axes = maps.panels(canvas, title, list(matrices), (5.6, 4.4), three_d=True)
    scale = style.value_scale(np.array(list(matrices.values())))
    for ax, matrix in zip(axes, matrices.values(), strict=True):
        draw(ax, plane.horizontal.centres, plane.row_centres, matrix, scale, maps.no_value(result))
        maps.name_sides(ax, plane, result, labelpad=-2)
        for side, axis in ((ax.xaxis, plane.horizontal), (ax.yaxis, plane.vertical)):
            whole = bool((axis.centres == axis.centres.round()).all())
            side.get_major_locator().set_params(nbins=5, integer=whole, min_n_ticks=1)
        if not plane.upward:
            ax.invert_yaxis()
        ax.locator_params(axis="z", nbins=5)
        ax.tick_params(axis="z", pad=2)
        project_ticks(ax)


def draw(ax: Any, x: Any, y: Any, matrix: Floats, scale: ScalarMappable, lacking_name: str) -> None:
    """`matrix` has a row for each of `y`, and a column for each of `x`."""
    x, y = np.meshgrid(x, y)
    low, high = scale.get_clim()
    lacking, paint = np.isnan(matrix), {"cmap": scale.cmap, "norm": scale.norm}
    facets = ~(lacking[1:, 1:] | lacking[1:, :-1] | lacking[:-1, 1:] | lacking[:-1, :-1])
    if facets.any():
        mesh = {"rstride": 1, "cstride": 1, "edgecolor": "#00000055", "linewidth": 0.3}
        ax.plot_surface(x, y, matrix, **mesh, **paint)
    # A facet needs four corners, so a state that is the corner of none is drawn as a dot.
    around = np.pad(facets, 1)
    alone = ~(lacking | around[1:, 1:] | around[1:, :-1] | around[:-1, 1:] | around[:-1, :-1])
    if alone.any():
        heights = matrix[alone]
        ax.scatter(x[alone], y[alone], heights, c=heights, s=8, depthshade=False, **paint)
    if lacking.any():
        ax.plot(x[lacking], y[lacking], low, "x", color=style.GREY, ms=3, mew=0.6)
        key = f"× {lacking_name.lower()}"
        ax.text2D(-0.05, 0.88, key, transform=ax.transAxes, color=style.GREY, size=8)
    ax.set(zlim=(low, high))
    ax.tick_params(labelsize=8, pad=-2)
    ax.view_init(elev=28, azim=-58)
    ax.set_box_aspect((1, 1, 0.62), zoom=0.92)
    for axis in (ax.xaxis, ax.yaxis, ax.zaxis):
        axis.set_pane_color("white", 0)
    ax.patch.set_alpha(0)


def project_ticks(ax: Any) -> None:
    """Before Matplotlib 3.11.2, ticks are projected only when drawn, and would upset the layout."""
    ax.draw(RendererAgg(1, 1, ax.figure.dpi))  # type: ignore[no-untyped-call]
