"""Fills `page.html`: a fragment for notebooks, and a self-contained page to hand on."""

import base64
import io
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any

import jinja2

from mcrl.core.files import PathLike, atomic_write, check_writable
from mcrl.report.charts import text_chart
from mcrl.report.command import python_only, repeating_command
from mcrl.report.data import ComparisonData, EstimateData, RankingData, ResultData
from mcrl.report.excerpt import Excerpt, excerpt, segments_excerpt, table_excerpt
from mcrl.report.plot import fitting_kind, has_history, kinds_for, plot
from mcrl.report.states import task_kind
from mcrl.report.text import printable
from mcrl.report.wording import command_of, comparison_of, level, summarise

_NOTEBOOK_ROWS, _PAGE_ROWS, _LONGEST_LABEL, _LONGEST_SETTING = 10, 500, 60, 300
_PIXELS_PER_INCH, _SHARPNESS = 100, 1.6

_CAPTIONS = {
    "values": "The expected return from each state.",
    "segments": "Each segment. The lines allow for how many there are.",
    "overlap": "Cases that took an action can speak only for others that were about as likely to.",
    "balance": "How far the cases under each action differ. Weighting should leave under 0.1.",
    "policy": "What the policy does.",
    "learning": "How the policy improved as it learned.",
    "convergence": "The estimate and its interval as episodes were added.",
    "error": "The mean squared error of the estimate, over the runs.",
    "returns": "How the outcome varies from one episode to the next.",
    "weights": "How much each episode counts. A few large weights make an estimate fragile.",
    "estimators": "The same episodes, by each estimator.",
}
_RANKING_CAPTION = "Each dot is an estimate, and its line spans the values that the data allow."
_COMPARISON_CAPTION = "Each policy's value, and the difference between them, with intervals."


@dataclass(frozen=True)
class _Picture:
    kind: str | None
    title: str
    caption: str
    width: int
    height: int
    png_base64: str


def fragment(result: ResultData) -> str:
    tables = (
        each(result, _NOTEBOOK_ROWS, _LONGEST_LABEL) for each in (table_excerpt, segments_excerpt)
    )
    summary = summarise(result, for_python=True)
    return str(_template().notebook(summary, text_chart(result), list(filter(None, tables))))


def write_page(result: ResultData, out: PathLike, title: str) -> None:
    check_writable(out)
    pictures, is_short = list(_pictures(result)), isinstance(result, ComparisonData | RankingData)
    page = _template().page(
        summary=summarise(result),
        title=printable(title, _LONGEST_SETTING),
        verb=command_of(result),
        source=printable(result.source, _LONGEST_SETTING),
        guarantee=_guarantee(result),
        pictures=[each for n, each in enumerate(pictures) if n == 0 or each.kind == "segments"],
        more_pictures=[each for each in pictures[1:] if each.kind != "segments"],
        values=table_excerpt(result, _PAGE_ROWS, _LONGEST_LABEL),
        values_come_first=is_short,
        segments=segments_excerpt(result, _PAGE_ROWS, _LONGEST_LABEL),
        unseen=_unseen_actions(result),
        command=repeating_command(result),
        is_online="source" not in result.settings,
        python_only=python_only(result),
        settings=[(name, _setting(value)) for name, value in result.settings.items()],
        interrupted=result.interrupted,
        version=version("mcrl"),
    )
    with atomic_write(out) as file:
        file.write(page.encode())


@cache
def _template() -> Any:
    """The template's macros, as functions."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mcrl.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html").module


def _guarantee(result: ResultData) -> str | None:
    if not isinstance(result, EstimateData) or result.low is None:
        return None
    what = "difference" if isinstance(result, ComparisonData) else "value"
    return (
        f"The {level(result)} is built to hold the true {what} in at least "
        f"{100 * result.confidence:g}% of runs like this one, given what it rests on."
    )


def _pictures(result: ResultData) -> Iterator[_Picture]:
    if (comparison := comparison_of(result)) is not None:
        yield _picture(comparison, None, _COMPARISON_CAPTION)
    first = fitting_kind(result)
    if first is not None and result is not comparison:
        is_ranking = isinstance(result, RankingData)
        yield _picture(result, None, _RANKING_CAPTION if is_ranking else _CAPTIONS[first])
    adds_nothing = {
        "policy": task_kind(result) is not None,  # the first picture has shown it
        "convergence": not has_history(result),
        "learning": result.path == "log",  # the log's returns do not change with what is learned
    }
    for kind, caption in _CAPTIONS.items():
        if kind in kinds_for(result) and kind != first and not adds_nothing.get(kind):
            yield _picture(result, kind, caption)


def _picture(result: ResultData, kind: str | None, caption: str) -> _Picture:
    figure, png = plot(result, kind), io.BytesIO()
    figure.savefig(png, format="png", dpi=_PIXELS_PER_INCH * _SHARPNESS, facecolor="white")
    width, height = (round(_PIXELS_PER_INCH * inches) for inches in figure.get_size_inches())
    png_base64 = base64.b64encode(png.getvalue()).decode()
    return _Picture(kind, figure.get_suptitle(), caption, width, height, png_base64)


def _unseen_actions(result: ResultData) -> Excerpt | None:
    unseen = getattr(comparison_of(result) or result, "unseen", None)
    if unseen is None or unseen.is_empty():
        return None
    title = "Actions that the policy takes and the log never shows"
    return excerpt(title, unseen, _PAGE_ROWS, _LONGEST_LABEL)


def _setting(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return printable(text, _LONGEST_SETTING)
