"""Draw the manual's pictures again: `python docs/make_images.py [NAME ...]`."""

import runpy
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

import mcrl

DOCS = Path(__file__).resolve().parent
LESSONS = DOCS.parent / "examples" / "textbook"
TRIAL = DOCS.parent / "examples" / "email" / "make_trial.py"


def blackjack(out):
    mcrl.control("Blackjack-v1", episodes=50_000_000, step_size="average", seed=0).plot(file=out)


def gallery(out):
    lake = mcrl.control("FrozenLake-v1", gamma=0.99, episodes=200_000, runs=5, seed=0)
    figure = Figure(figsize=(9.6, 4), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(3, 4))
    lake.plot(ax=left)
    lake.plot("learning", ax=right)
    figure.savefig(out)


def report(out):
    """It needs Chromium."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        runpy.run_path(TRIAL, run_name="__main__")
        log = mcrl.read_log("trial.csv", columns={"reward": "revenue"}, one_step=True)
        result = mcrl.rank(log, baseline="nothing", by="history")
        result.report(page := f"{folder}/trial.html", title="Which e-mail earns most?")
        browser = ["chromium", "--headless", "--no-sandbox", "--hide-scrollbars"]
        subprocess.run(
            [*browser, "--window-size=820,1000", f"--screenshot={out}", page], check=True
        )


def shrink(path):
    """A small palette takes a fraction of the room, and charts have few colours."""
    with Image.open(path) as image:
        small = image.convert("RGB").quantize(128, Image.Quantize.FASTOCTREE)
    small.save(path, optimize=True)


def main(names):
    drawings = {lesson.stem: runpy.run_path(lesson)["main"] for lesson in LESSONS.glob("*.py")}
    drawings |= {"blackjack": blackjack, "gallery": gallery, "report": report}
    for name in names or drawings:
        path = DOCS / "images" / f"{name}.png"
        drawings[name](path)
        shrink(path)


if __name__ == "__main__":
    main(sys.argv[1:])
