"""Estimated propensities: how far the actions' cases overlap, and how alike they are made."""

import numpy as np

from mcrl.report.data import EstimateData
from mcrl.report.pictures import style
from mcrl.report.pictures.canvas import WIDTH, Canvas
from mcrl.report.pictures.intervals import height
from mcrl.report.pictures.lettering import lettered
from mcrl.report.wording import titled

_MOST_ACTIONS, _MOST_COVARIATES = 4, 30


def overlap(canvas: Canvas, result: EstimateData) -> None:
    assert result.overlap is not None
    actions = result.overlap.partition_by("action")[:_MOST_ACTIONS]
    size = WIDTH, 1.3 + 1.6 * len(actions)
    axes = canvas.panels(titled("Overlap", result), size, [[False]] * len(actions))
    for (ax,), rows in zip(axes, actions, strict=True):
        centres, keys = style.numbers(rows, "propensity"), []
        for sign, name, colour in ((1, "took", style.BLUE), (-1, "others", style.ORANGE)):
            bars = ax.bar(centres, sign * style.numbers(rows, name), 0.9 / len(rows), color=colour)
            keys.append((bars, "Took it" if sign > 0 else "Took another"))
        (text,), font = lettered([f"Estimated propensity of {rows['action'][0]}"], 60)
        ax.set_xlabel(text, **font)
        ax.set(xlim=(0, 1), ylabel="Rows")
        ax.yaxis.set_major_formatter(lambda count, _: f"{abs(count):,.0f}")
        style.tidy(ax)
    style.legend(ax, keys)


def balance(canvas: Canvas, result: EstimateData) -> None:
    assert result.balance is not None
    worst = result.balance.sort("after", descending=True).head(_MOST_COVARIATES)
    rows = worst.sort("before")
    ax = canvas.panel(titled("Balance", result), (WIDTH, height(len(rows))))
    places, keys = np.arange(len(rows)), []
    for name, mark, colour in (("before", "s", style.ORANGE), ("after", "o", style.BLUE)):
        (dots,) = ax.plot(style.numbers(rows, name), places, mark, color=colour, clip_on=False)
        keys.append((dots, f"{name.capitalize()} weighting"))
    ax.axvline(0.1, color=style.GREY, linestyle="--", lw=1)
    names, font = lettered(rows["covariate"].to_list(), 24)
    ax.set_yticks(places, names, **font)
    ax.set(xlabel="Gap between the actions, in standard deviations", ylim=(-0.6, len(rows) - 0.4))
    ax.set_xlim(left=0)
    style.tidy(ax, "x")
    style.legend(ax, keys)
