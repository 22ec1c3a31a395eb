"""The manual's commands and code run, and what it points to exists."""

import inspect
import os
import re
import shutil
import subprocess
import sys
from dataclasses import fields
from pathlib import Path
from pkgutil import resolve_name

import pytest

import mcrl

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page, *languages):
    return [block for block in BLOCK.findall(page.read_text()) if block[0] in languages]


def name(page):
    return page.name


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python", "sh")], ids=name)
def test_a_pages_blocks_run_in_order(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    script = [
        code
        if language == "python"
        else f"__import__('subprocess').run({['bash', '-ec', code]}, check=True)"
        for language, code in blocks(page, "python", "sh")
    ]
    (tmp_path / "page.py").write_text("\n".join(script))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [sys.executable, "page.py"],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_no_block_escapes_the_tests_and_make_targets_exist(page):
    text = page.read_text()
    assert {language for language, _ in BLOCK.findall(text)} <= {"python", "sh", "text", "console"}
    for _, code in blocks(page, "console"):
        assert all(line.startswith("$ make ") for line in code.splitlines())
    for target in re.findall(r"(?:`|\$ )make (\w+)", text):
        assert f"\n{target}:" in (ROOT / "Makefile").read_text()


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    for target, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((.+?)\)", page.read_text())
    ):
        if not target.startswith("http"):
            linked = page.parent / target if target else page
            assert linked.exists(), target
            headings = (
                re.findall(r"^#+ (.+)$", linked.read_text(), re.MULTILINE) if anchor else [""]
            )
            assert anchor in [
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
            ]


def test_the_functions_named_for_the_textbooks_boxes_exist():
    named = re.findall(r"`((?:methods|stats)\.\w+)\.(\w+)`", (ROOT / "docs/methods.md").read_text())
    assert len(named) > 8
    for module, function in named:
        assert callable(resolve_name(f"mcrl.{module}:{function}"))


def test_the_reference_lists_every_name_option_and_key():
    text = (ROOT / "docs/reference.md").read_text()
    for public in mcrl.__all__:
        assert f"`{public}" in text
    for function in (mcrl.predict, mcrl.compare, mcrl.rank, mcrl.control, mcrl.record, mcrl.solve):
        for keyword in list(inspect.signature(function).parameters)[1:]:
            assert f"--{keyword.replace('_', '-')}" in text or f"`{keyword}=" in text, keyword
    estimates = mcrl.Prediction, mcrl.Comparison, mcrl.Ranking, mcrl.Control
    for kind in (*estimates, mcrl.Solution, mcrl.Recording):
        for key in (each.name for each in fields(kind) if "detail" not in each.metadata):
            assert f"`{key}`" in text, key
