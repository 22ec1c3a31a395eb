"""Pieces of HTML that the notebook and the page share. All text is escaped here."""

from collections.abc import Iterable
from html import escape

from mcrl.report.excerpt import Excerpt
from mcrl.report.wording import Fact


def element(tag: str, text: str, kind: str = "") -> str:
    attribute = f' class="{kind}"' if kind else ""
    return f"<{tag}{attribute}>{escape(text)}</{tag}>"


def facts(pairs: Iterable[Fact]) -> str:
    items = "".join(element("dt", heading) + element("dd", text) for heading, text in pairs)
    return items and f"<dl>{items}</dl>"


def messages(texts: Iterable[str], kind: str) -> str:
    items = "".join(element("li", text) for text in texts)
    return items and f'<ul class="{kind}">{items}</ul>'


def table(excerpt: Excerpt | None) -> str:
    if excerpt is None:
        return ""

    def row(tag: str, cells: list[str]) -> str:
        kinds = ("label" if n < excerpt.labels else "number" for n in range(len(cells)))
        return f"<tr>{''.join(element(tag, *each) for each in zip(cells, kinds, strict=True))}</tr>"

    body = "\n".join(row("td", cells) for cells in excerpt.rows)
    return (
        f'{element("p", excerpt.caption, "caption")}<div class="scroll" tabindex="0"><table>'
        f"<thead>{row('th', excerpt.header)}</thead><tbody>{body}</tbody></table></div>"
    )
