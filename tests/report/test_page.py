import json
import os
import shutil
import subprocess
from dataclasses import replace
from html import unescape
from html.parser import HTMLParser

import polars as pl
import pytest

import mcrl

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)

# The page allows no script, so a second page frames it at each width and measures it.
MEASURING = """<!DOCTYPE html>
<iframe src="report.html" width="360"></iframe><iframe src="report.html" width="1200"></iframe>
<pre id="found"></pre>
<script>
onload = () => found.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(
  ({contentDocument: page}) => ({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    title: page.title,
    text: page.body.innerText,
    pictures: [...page.images].map(image => image.naturalWidth),
    injected: page.querySelectorAll("b, i, script").length,
  })));
</script>"""


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.links = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href", "srcset")]

    def handle_data(self, data):
        if data.strip():
            self.texts.append((self.tags[-1], data))

    def under(self, tag):
        return [text for where, text in self.texts if where == tag]


def page_of(result, folder):
    result.report(folder / "report.html")
    return Parsed((folder / "report.html").read_text(encoding="utf-8"))


def test_a_page_opens_with_the_answer_and_needs_nothing_else(run, tmp_path):
    result = replace(run("logged"), warnings=["Look out."], unseen=pl.DataFrame({"state": [1]}))
    page = page_of(result, tmp_path)
    assert page.under("h1") == [result.sentence]
    assert page.under("h2") == [
        *("Warnings", "What would help", "What it rests on"),
        *("Technical details", "Table", "Repeating this run"),
    ]
    assert set(result.warnings + result.advice) <= set(page.under("li"))
    assert any("never shows" in text for text in page.under("p"))
    assert any(text.endswith("cannot give these: policy.") for text in page.under("p"))
    assert page.links and all(link.startswith("data:image/png") for link in page.links)
    assert not {"script", "link", "iframe"} & set(page.tags)
    assert "url(" not in page.under("style")[0] and "@import" not in page.under("style")[0]


def test_a_saved_run_gives_its_command_and_seed(tmp_path):
    saved = tmp_path / "lake.run"
    seed = mcrl.control("FrozenLake-v1", gamma=0.9, episodes=500, save=saved).seed
    page = page_of(mcrl.load(saved), tmp_path)
    (command,) = page.under("pre")
    assert command.startswith("mcrl control FrozenLake-v1 --gamma 0.9 --episodes 500")
    assert f"--seed {seed}" in command
    assert "How the policy improved as it learned." in page.under("figcaption")


def test_a_long_table_is_capped_and_says_so(run, tmp_path):
    table = pl.DataFrame({"state": range(20_000), "value": [None, 1.0] * 10_000})
    page = page_of(replace(run("stepped"), table=table, history=None, sample=None), tmp_path)
    assert page.tags.count("tr") == 501
    assert "Values by state (the first 500 of 20,000 rows)" in page.under("p")
    assert page.under("td")[:4] == ["0", "-", "1", "1.0000"]


def test_a_page_that_cannot_be_written_is_an_error(run, tmp_path):
    with pytest.raises(mcrl.McrlError, match="does not exist"):
        run("lake").report(tmp_path / "missing" / "report.html")


@pytest.mark.parametrize("name", ["lake", "blackjack", "paired", "log control", "awkward"])
def test_the_notebook_says_what_the_terminal_does(run, name):
    fragment, lines = Parsed(run(name)._repr_html_()), repr(run(name)).splitlines()
    assert fragment.under("p")[0] == lines[0]
    facts = zip(fragment.under("dt"), fragment.under("dd"), strict=True)
    assert {f"{heading:11}{text}" for heading, text in facts} <= set(lines)
    assert "table" in fragment.tags and not {"img", "b", "script"} & set(fragment.tags)


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on the PATH")
def test_a_browser_shows_it_at_phone_and_desktop_widths(run, tmp_path):
    result = replace(run("awkward control"), warnings=["<b>" + "unbroken" * 100])
    written = page_of(result, tmp_path)
    (tmp_path / "measure.html").write_text(MEASURING)
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *("--allow-file-access-from-files", f"--user-data-dir={tmp_path / 'profile'}"),
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")  # Chromium refuses to start as root without it
    command = [CHROMIUM, *flags, "--dump-dom", (tmp_path / "measure.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)
    phone, desktop = json.loads(unescape(dom.stdout.split('id="found">')[1].split("</pre>")[0]))
    for seen in (phone, desktop):
        assert seen["overflow"] == seen["injected"] == 0
        assert seen["title"] == f"mcrl control: {result.source}"
        assert seen["text"].startswith("The learned policy is worth")
        assert all(label in seen["text"] for label in ("<b>", "$x{$", "[/red]", "状态"))
        assert len(seen["pictures"]) == written.tags.count("img") > 0 and all(seen["pictures"])
