"""A result as HTML: a fragment for notebooks, and a self-contained page to hand on."""

import base64
import io
import json
from collections.abc import Iterator
from html import escape
from importlib.metadata import version
from importlib.resources import files

from mcrl.core.files import PathLike, atomic_write, check_writable
from mcrl.report import markup
from mcrl.report.charts import text_chart
from mcrl.report.command import python_only, repeating_command
from mcrl.report.data import ComparisonData, EstimateData, ResultData
from mcrl.report.excerpt import NO_VALUE, excerpt, table_excerpt
from mcrl.report.markup import element
from mcrl.report.plot import fitting_kind, has_history, kinds_for, plot
from mcrl.report.states import task_kind
from mcrl.report.text import printable
from mcrl.report.wording import Summary, command_of, comparison_of, level, summarise

_NOTEBOOK_ROWS, _PAGE_ROWS, _LONGEST_LABEL, _LONGEST_SETTING = 10, 500, 60, 300
_PIXELS_PER_INCH, _SHARPNESS = 100, 1.6
# Whatever a label holds, the browser is to run no script and fetch nothing.
_SECURITY_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"

_CAPTIONS = {
    "values": "The expected return from each state.",
    "policy": "What the policy does.",
    "learning": "How the policy improved as it learned.",
    "convergence": "The estimate and its interval as episodes were added.",
    "returns": "How the outcome varies from one episode to the next.",
    "weights": "How much each episode counts. A few large weights make an estimate fragile.",
    "estimators": "The same episodes, by each estimator.",
}
_COMPARISON_CAPTION = "Each policy's value, and the difference between them, with intervals."


def fragment(result: ResultData) -> str:
    summary, chart = summarise(result), text_chart(result)
    parts = [
        element("p", summary.answer, "answer"),
        markup.facts(summary.findings + summary.run),
        markup.messages((f"Warning: {text}" for text in summary.warnings), "warnings"),
        markup.messages((f"Would help: {text}" for text in summary.advice), "advice"),
        markup.messages(summary.notes, "notes"),
    ]
    if chart is not None:
        parts += [element("p", chart.caption, "caption"), element("pre", "\n".join(chart.lines))]
    parts.append(markup.table(table_excerpt(result, _NOTEBOOK_ROWS, _LONGEST_LABEL)))
    # These classes keep Jupyter from reading the dollar signs in labels as mathematics.
    classes = "mcrl tex2jax_ignore mathjax_ignore"
    return f'<style>{_style("summary")}</style><div class="{classes}">{"".join(parts)}</div>'


def write_page(result: ResultData, out: PathLike) -> None:
    check_writable(out)
    summary = summarise(result)
    sections = {
        "How sure it is": _certainty(result, summary),
        "Warnings": markup.messages(summary.warnings, "warnings"),
        "What would help": markup.messages(summary.advice, "advice"),
        "Pictures": "".join(_pictures(result)),
        "Table": _tables(result),
        "Repeating this run": _repeating(result, summary),
    }
    body = "\n".join(
        f"<section>{element('h2', heading)}{content}</section>"
        for heading, content in sections.items()
        if content
    )
    source = printable(result.source, _LONGEST_SETTING)
    page = f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_SECURITY_POLICY}">
{element("title", f"mcrl {command_of(result)}: {source}")}
<style>{_style("summary")}{_style("page")}</style>
</head>
<body><main class="mcrl">
{element("h1", summary.answer)}
{element("p", f"On {source}", "caption")}
{body}
{element("footer", f"Made by mcrl {version('mcrl')}.")}
</main></body>
</html>
"""
    with atomic_write(out) as file:
        file.write(page.encode())


def _style(name: str) -> str:
    return files("mcrl.report").joinpath(f"{name}.css").read_text(encoding="utf-8")


def _certainty(result: ResultData, summary: Summary) -> str:
    meaning = ""
    if isinstance(result, EstimateData) and result.low is not None:
        what = "difference" if isinstance(result, ComparisonData) else "value"
        text = (
            f"The {level(result)} is built to hold the true {what} in at least "
            f"{100 * result.confidence:g}% of runs like this one, if episodes are independent."
        )
        meaning = element("p", text)
    return meaning + markup.facts(summary.findings) + markup.messages(summary.notes, "notes")


def _pictures(result: ResultData) -> Iterator[str]:
    if (comparison := comparison_of(result)) is not None:
        yield _figure(comparison, None, _COMPARISON_CAPTION)
    first = fitting_kind(result)
    if first is not None and result is not comparison:
        yield _figure(result, None, _CAPTIONS[first])
    dull = {
        "policy": task_kind(result) is not None,  # the first picture has shown it
        "convergence": not has_history(result),
        "learning": result.path == "log",  # the log's returns owe nothing to what was learned
    }
    for kind, caption in _CAPTIONS.items():
        if kind in kinds_for(result) and kind != first and not dull.get(kind):
            yield _figure(result, kind, caption)


def _figure(result: ResultData, kind: str | None, caption: str) -> str:
    figure, png = plot(result, kind), io.BytesIO()
    figure.savefig(png, format="png", dpi=_PIXELS_PER_INCH * _SHARPNESS, facecolor="white")
    width, height = (round(_PIXELS_PER_INCH * inches) for inches in figure.get_size_inches())
    source = "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
    return (
        f'<figure><img alt="{escape(figure.get_suptitle())}" width="{width}" height="{height}" '
        f'src="{source}">{element("figcaption", caption)}</figure>\n'
    )


def _tables(result: ResultData) -> str:
    shown = table_excerpt(result, _PAGE_ROWS, _LONGEST_LABEL)
    html = markup.table(shown)
    if shown is not None and any(NO_VALUE in row[shown.labels :] for row in shown.rows):
        html += element("p", "A dash marks a number that the episodes do not give.", "caption")
    unseen = getattr(comparison_of(result) or result, "unseen", None)
    if unseen is not None and not unseen.is_empty():
        title = "Actions that the policy takes and the log never shows"
        html += markup.table(excerpt(title, unseen, _PAGE_ROWS, _LONGEST_LABEL))
    return html


def _repeating(result: ResultData, summary: Summary) -> str:
    html = markup.facts(summary.run)
    if (command := repeating_command(result)) is not None:
        html += element("pre", command, "command")
    else:
        text = (
            f"Repeat it in Python, with mcrl.{command_of(result)} and the settings below. "
            f"A command line cannot give these: {', '.join(python_only(result))}."
        )
        html += element("p", text) + markup.facts(
            (name, printable(_setting(value), _LONGEST_SETTING))
            for name, value in result.settings.items()
        )
    if result.interrupted:
        html += element("p", "The run was stopped early. Repeated, it will go on to its end.")
    return html


def _setting(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
