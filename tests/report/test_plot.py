import io
from dataclasses import replace

import matplotlib
import numpy as np
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.quiver import Quiver
from matplotlib.text import Text

import mcrl
from mcrl.report.plot import KINDS, check_plot_path, kinds_for

# A missing glyph, a collapsed layout and an empty legend are only warnings to Matplotlib.
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


def texts(figure):
    figure.draw_without_rendering()
    return [text.get_text() for text in figure.findobj(Text) if text.get_visible()]


@pytest.mark.parametrize(
    ("name", "heading"),
    [
        ("lake q", "Action values"),
        ("lake horizon", "Values and policy, earliest step"),
        ("blackjack barely learned", "Policy and values"),
        ("off-policy", "Values"),
        ("racetrack", "Laps of the policy"),
        ("taxi", "Values"),
        ("stepped", "Convergence"),
        ("paired", "Verdict: undecided"),
        ("log control", "Values of the greedy actions"),
    ],
)
def test_the_picture_fits_the_result(run, name, heading):
    assert any(text.startswith(heading + " · ") for text in texts(run(name).plot()))


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_stays_in_the_space_of_its_axes(run, kind):
    names = {"weights": "logged", "estimators": "logged", "error": "repeated"}
    result = run(names.get(kind, "blackjack barely learned"))
    if kind == "segments":
        result = mcrl.predict(
            pl.DataFrame({"reward": range(40), "odd": [0, 1] * 20}), one_step=True, by="odd"
        )
    if kind in ("overlap", "balance"):
        log = pl.DataFrame({"state": [0, 1, 2] * 30, "action": [0, 1] * 45, "reward": range(90)})
        result = mcrl.predict(log, "always:1", one_step=True, estimate_propensities=True)
    figure = Figure(figsize=(12, 4), layout="constrained")
    other, ax = figure.subplots(1, 2)
    assert result.plot(kind, ax=ax, title="Mine") is figure
    assert "Mine" in texts(figure) and not other.has_data()
    used = [each for each in figure.axes if each.has_data()]
    assert used and all(each.get_position().x0 > other.get_position().x1 for each in used)


def test_a_surface_takes_solid_axes_and_free_axes_are_subdivided(run):
    solid = Figure().add_subplot(projection="3d")
    assert run("blackjack").plot("values", ax=solid, usable_ace=True).axes == [solid]
    assert solid.collections
    free = Figure().add_axes((0.5, 0.5, 0.4, 0.4))
    panels = run("blackjack").plot("policy", ax=free).axes[1:]
    assert len(panels) == 2 and all(min(ax.get_position().min) > 0.499 for ax in panels)


def test_a_heat_map_leaves_unvisited_states_empty(run):
    result = run("lake barely seen")
    figure = result.plot()
    painted = figure.axes[0].images[0].get_array().ravel()
    assert np.flatnonzero(~painted.mask).tolist() == result.table["state"].to_list()
    assert "No estimate" in texts(figure)
    assert "No estimate" not in texts(run("lake").plot())


def test_arrows_follow_the_policy(run):
    (arrows,) = run("cliff").plot().findobj(Quiver)
    cells = zip(np.round(arrows.Y + arrows.V / 2), np.round(arrows.X + arrows.U / 2), strict=True)
    moves = dict(zip(cells, zip(np.sign(arrows.V), np.sign(arrows.U), strict=True), strict=True))
    assert (moves[3, 0], moves[2, 0], moves[2, 11]) == ((-1, 0), (0, 1), (1, 0))
    assert (3, 5) not in moves  # the cliff


def test_a_step_of_a_horizon_can_be_chosen(run):
    result = run("lake horizon")
    painted = result.plot(step=2).axes[0].images[0].get_array().ravel()
    assert painted.compressed().tolist() == result.table.filter(step=2)["value"].to_list()
    with pytest.raises(mcrl.McrlError, match="Its steps are 0 to 11"):
        result.plot(step=12)
    with pytest.raises(mcrl.McrlError, match="only to a run with a horizon"):
        run("lake").plot(step=0)


def test_the_strategy_chart_is_best_play(run):
    hard, soft = run("blackjack").plot("policy").axes

    def lowest_sticking(ax):
        sticks = [text.get_position() for text in ax.texts if text.get_text() == "S"]
        return [min(total for card, total in sticks if card == shown) for shown in range(1, 11)]

    assert lowest_sticking(hard) == [17, 13, 13, 12, 12, 12, 17, 17, 17, 17]
    assert lowest_sticking(soft) == [19, 18, 18, 18, 18, 18, 18, 18, 19, 19]


def test_laps_run_from_the_start_to_the_finish(run):
    result = run("racetrack")
    lines = [line.get_xydata().round().astype(int) for line in result.plot().axes[0].lines]
    ends = [result.layout.cells[row][column] for xy in lines for column, row in (xy[0], xy[-1])]
    assert ends[0] == "S" and ends.count("F") == result.trajectories["episode"].n_unique()
    assert "Mean value over speeds" in texts(result.plot("values"))


def test_a_million_states_are_thinned_and_keep_their_extremes(run):
    values = np.random.default_rng(0).normal(size=1_000_000)
    table = pl.DataFrame({"state": np.arange(len(values)), "value": values})
    table = table.with_columns(low=pl.col("value") - 1, high=pl.col("value") + 1)
    (ax,) = replace(run("stepped"), table=table).plot(sort=True).axes
    assert "3,000 of 1,000,000 drawn" in ax.get_xlabel()
    assert ax.lines[0].get_ydata()[[0, -1]].tolist() == [values.min(), values.max()]


def test_convergence_and_learning_draw_the_run(run):
    result = run("lake")
    (ax,) = result.plot("convergence").axes
    assert ax.lines[0].get_xydata()[-1].tolist() == [result.episodes, result.value]
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert (band.min(), band.max()) == (result.history["low"].min(), result.history["high"].max())
    curve = run("lake control").curve
    (ax,) = run("lake control").plot("learning").axes
    assert "median and range of 3 runs" in ax.get_xlabel()
    assert ax.lines[0].get_ydata()[-1] == curve.filter(episodes=4000)["mean_return"].median()


def test_distributions_account_for_every_episode(run):
    result = run("off-policy")
    played, weighted = result.plot("returns").axes[0].containers
    assert sum(played.datavalues) == pytest.approx(1)
    assert weighted.datavalues @ [-1, 0, 1] == pytest.approx(result.value)
    some, none = result.plot("weights").axes[0].containers
    assert none.datavalues[0] == (result.sample["weight"] == 0).sum()
    assert sum(some.datavalues) + none.datavalues[0] == result.episodes


@pytest.mark.parametrize("weights", [[0.0, 0.0], [1.0, 1.0], [1e-300, np.inf]])
def test_extreme_weights_can_be_drawn(run, weights):
    sample = pl.DataFrame({"return": [3.0, 3.0], "weight": weights})
    result = replace(run("off-policy"), sample=sample)
    assert "A weight of 1" in texts(result.plot("weights"))
    assert "As played" in texts(result.plot("returns"))


def test_estimators_stand_side_by_side(run, log):
    result = mcrl.predict(log, "uniform", estimator="per-decision")
    (ax,) = result.plot("estimators", beside=[run("lake")]).axes
    names = [label.get_text() for label in ax.get_yticklabels()]
    drawn = dict(zip(names, ax.lines[0].get_xdata(), strict=True))
    assert drawn == result.estimates | {"on-policy": run("lake").value}
    with pytest.raises(mcrl.McrlError, match="beside must be a list of results"):
        result.plot("estimators", beside=[3])


@pytest.mark.parametrize(
    ("name", "kind"), [("awkward", None), ("awkward control", None), ("awkward control", "policy")]
)
def test_labels_stay_text(run, name, kind):
    drawn = texts(run(name).plot(kind))
    for label in ("<b>", "$x{$", "[/red]", r"\x1b[31mred", r"two\nlines", "_under", "longlong"):
        assert any(text.startswith(label) for text in drawn)
    assert any(text.startswith(("状态", r"\u72b6\u6001")) for text in drawn)
    assert max(map(len, drawn)) < 80


def test_mistakes_say_what_would_work(run):
    assert kinds_for(run("lake")) == ["values", "surface", "policy", "convergence", "returns"]
    for kind in ("weights", "pie"):
        with pytest.raises(
            mcrl.McrlError, match="are: values, surface, policy, convergence, returns"
        ):
            run("lake").plot(kind)
    with pytest.raises(mcrl.McrlError, match=r"no option colour\. It takes: title, step"):
        run("lake").plot(colour="red")
    with pytest.raises(mcrl.McrlError, match="one Matplotlib Axes, not ndarray"):
        run("lake").plot(ax=Figure().subplots(2))
    with pytest.raises(mcrl.McrlError, match="nothing to draw"):
        mcrl.Recording(source="task", path="compiled").plot()


@pytest.mark.parametrize(
    ("name", "opening"), [("a.png", b"\x89PNG"), ("a.SVG", b"<?xml"), ("a.pdf", b"%PDF")]
)
def test_files_take_the_format_of_their_name(run, tmp_path, name, opening):
    run("paired").plot(file=tmp_path / name)
    assert [file.name for file in tmp_path.iterdir()] == [name]
    assert (tmp_path / name).read_bytes().startswith(opening)


def test_bad_paths_are_refused(tmp_path):
    with pytest.raises(mcrl.McrlError, match=r"\.png, \.svg or \.pdf"):
        check_plot_path(tmp_path / "a.gif")
    with pytest.raises(mcrl.McrlError, match="does not exist"):
        check_plot_path(tmp_path / "missing" / "a.png")


def test_pyplot_is_left_alone_until_a_picture_is_shown(run, monkeypatch):
    settings, figures = dict.copy(matplotlib.rcParams), pyplot.get_fignums()
    figure = run("paired").plot()
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert (dict.copy(matplotlib.rcParams), pyplot.get_fignums()) == (settings, figures)
    shown = []
    monkeypatch.setattr(pyplot, "show", lambda: shown.append(pyplot.gcf()))
    figure.show()
    assert shown == [figure] and pyplot.get_fignums() == figures


def test_a_saved_run_draws_the_same_picture(tmp_path):
    def png(result):
        result.plot().savefig(file := io.BytesIO())
        return file.getvalue()

    result = mcrl.control("FrozenLake-v1", gamma=0.9, episodes=500, save=tmp_path / "a.run")
    assert png(mcrl.load(tmp_path / "a.run")) == png(result)
