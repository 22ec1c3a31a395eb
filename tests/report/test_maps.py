"""States of two numeric parts, drawn as heat maps, policy grids and surfaces."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from matplotlib.quiver import Quiver

import mcrl

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

BY_ROW = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
Y_UP = {"N": (0, 1), "S": (0, -1), "W": (-1, 0), "E": (1, 0)}
Y_DOWN = {"↑": (0, -1), "↓": (0, 1), "←": (-1, 0), "→": (1, 0)}
OFFSETS = {move: move for move in BY_ROW.values()}
WALL, GOAL = (1, 1), (2, 3)


def gridworld(moves, **options):
    """Three cells by four, where each step costs 1."""
    cells = [cell for cell in np.ndindex(3, 4) if cell != WALL]

    def outcome(cell, move):
        after = (cell[0] + move[0], cell[1] + move[1])
        return [(1.0, after if after in cells else cell, -1)]

    outcomes = {cell: {name: outcome(cell, move) for name, move in moves.items()} for cell in cells}
    return mcrl.Model(outcomes | {GOAL: {}}, **options)


def choosing(best, actions, side=4):
    """One choice in each state, where the action `best(a, b)` pays 1."""
    outcomes = {
        state: {action: [(1.0, None, int(action == best(*state)), True)] for action in actions}
        for state in np.ndindex(side, side)
    }
    return mcrl.Model(outcomes)


@pytest.fixture
def tabled(run):
    return lambda **columns: replace(run("stepped"), table=pl.DataFrame(columns))


def painted(ax):
    return ax.images[0].get_array().filled(np.nan)


def ticks(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_a_gridworld_is_a_heat_map_with_its_gaps():
    (ax,) = mcrl.solve(gridworld(BY_ROW)).plot().axes
    steps = [[5, 4, 3, 2], [4, np.nan, 2, 1], [3, 2, 1, np.nan]]
    np.testing.assert_allclose(-painted(ax), steps)
    assert legend(ax) == ["No value"]


@pytest.mark.parametrize("names", [(), ("x", "y"), ("rank", "file")], ids=str)
@pytest.mark.parametrize("moves", [Y_UP, Y_DOWN, OFFSETS], ids=["y up", "y down", "offsets"])
def test_each_arrow_points_at_the_cell_that_its_move_reaches(moves, names):
    (ax,) = mcrl.solve(gridworld(moves, state_names=names)).plot().axes
    (arrows,), values = ax.findobj(Quiver), np.nan_to_num(painted(ax))  # the goal is worth 0
    rows, columns = np.round([arrows.Y + arrows.V / 2, arrows.X + arrows.U / 2]).astype(int)
    down, right = np.sign([arrows.V, arrows.U]).astype(int)
    assert values[rows + down, columns + right] - values[rows, columns] == pytest.approx([1] * 10)


@pytest.mark.parametrize(
    ("names", "options", "across", "top_row"),
    [
        (("state_0", "state_1"), {}, "state_1", "0"),
        (("col", "row"), {}, "col", "0"),
        (("y", "x"), {}, "x", "1"),
        (("dealer", "player"), {}, "dealer", "1"),
        (("dealer", "player"), {"across": "player", "origin": "upper"}, "player", "0"),
    ],
)
def test_names_and_options_orient_the_map(tabled, names, options, across, top_row):
    result = tabled(**dict.fromkeys(names, (0, 1)), value=[1.0, 2.0])
    (ax,) = result.plot(**options).axes
    assert (ax.get_xlabel(), ticks(ax.yaxis)[0]) == (across, top_row)
    assert {ax.get_xlabel(), ax.get_ylabel()} == set(names)


@pytest.mark.parametrize(
    ("coordinates", "labels"),
    [
        ([-2, -1, 2], ["-2", "-1", "0", "1", "2"]),
        ([10, 30, 60], ["10", "20", "30", "40", "50", "60"]),
        ([0.1, 0.2, 0.4], ["0.1", "0.2", "0.3", "0.4"]),
        (["0", "0.5", "1"], ["0", "0.5", "1"]),  # a mix of integers and fractions is held as text
        ([1, 10, 100000], ["1", "10", "100000"]),
    ],
)
def test_coordinates_label_their_cells(tabled, coordinates, labels):
    (ax,) = tabled(x=coordinates, y=[7] * 3, value=[1.0, 2.0, 3.0]).plot().axes
    assert ticks(ax.xaxis) == labels
    assert painted(ax)[0, [labels.index(str(x)) for x in coordinates]].tolist() == [1, 2, 3]


def test_very_many_cells_are_pooled_and_say_so(tabled):
    x, y = np.divmod(np.arange(600 * 600), 600)
    (ax,) = tabled(x=x, y=y, value=x * 1.0).plot().axes
    assert painted(ax).shape == (300, 300) and painted(ax)[0, :2].tolist() == [0.5, 2.5]
    assert ax.get_xlabel() == "x (pooled)" and "200" in ticks(ax.xaxis)
    x, y = np.random.default_rng(0).random((2, 2500))
    (ax,) = tabled(x=x, y=y, value=x).plot().axes
    assert np.nanmean(painted(ax), axis=0) == pytest.approx(np.linspace(0.02, 0.98, 25), abs=0.01)


def test_binned_states_are_drawn_by_the_two_parts_that_vary():
    result = mcrl.predict("CartPole-v1", "uniform", bins=[1, 1, 6, 6], episodes=20, seed=0)
    (ax,) = result.plot().axes
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("bin of state_2", "bin of state_3")
    assert sorted(ax.images[0].get_array().compressed()) == sorted(result.V.values())


def test_a_log_is_drawn_by_its_own_column_names():
    log = pl.DataFrame({"age": [20, 30], "tier": [1, 2], "action": "call", "reward": [1.0, 2.0]})
    result = mcrl.predict(log, columns={"state": ["age", "tier"]}, one_step=True)
    (ax,) = result.plot().axes
    np.testing.assert_array_equal(painted(ax), [[np.nan, 2], [1, np.nan]])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("age", "tier")


def test_a_step_of_a_horizon_can_be_chosen():
    result = mcrl.solve(gridworld(BY_ROW), horizon=3)
    assert np.nanmin(painted(result.plot().axes[0])) == -3
    assert np.nanmin(painted(result.plot(step=2).axes[0])) == -1


def test_action_values_fill_quarters_or_panels():
    (ax,) = mcrl.solve(gridworld(BY_ROW), values="action").plot().axes
    assert len(ax.collections[0].get_paths()) == 40
    result = mcrl.solve(
        choosing(lambda a, b: "buy" if a > b else "sell", ["buy", "sell"]), values="action"
    )
    buy, sell = result.plot().axes
    assert (buy.get_title(), sell.get_title()) == ("buy", "sell")
    np.testing.assert_array_equal(painted(buy), np.tri(4, k=-1))


@pytest.mark.parametrize("actions", [("hit", "stick"), ("left", "right")])
def test_other_actions_get_colours_and_a_legend(actions):
    model = choosing(lambda a, b: actions[a > b], actions)
    (ax,) = mcrl.control(model, episodes=2000, evaluation_episodes=10, seed=0).plot("policy").axes
    assert legend(ax) == list(actions) and not ax.findobj(Quiver)
    np.testing.assert_array_equal(painted(ax), np.tri(4, k=-1))


def test_many_actions_get_a_scale_or_share_a_colour():
    (ax,) = mcrl.solve(choosing(lambda a, b: a - b, range(-3, 4))).plot("policy").axes
    np.testing.assert_array_equal(painted(ax), np.subtract.outer(range(4), range(4)))
    names = [f"{a}{b}" for a, b in np.ndindex(5, 5)]
    (ax,) = mcrl.solve(choosing(lambda a, b: f"{a}{b}", names, side=5)).plot("policy").axes
    assert legend(ax) == [*names[:20], "Other"]


def test_a_surface_is_one_call(tabled):
    dealer, player = np.mgrid[1:11, 1:22].reshape(2, -1)
    result = tabled(**{"$dealer{$": dealer}, player=player, value=player / 21)
    figure = result.plot("surface")
    figure.draw_without_rendering()
    (ax,) = figure.axes
    assert (ax.name, ax.get_xlabel(), ax.get_ylabel()) == ("3d", "$dealer{$", "player")
    assert len(ax.collections[0].get_array()) == 9 * 20 and ax.get_zlim() == (1 / 21, 1)


@pytest.mark.parametrize("kind", ["values", "policy", "surface"])
def test_a_map_stays_inside_its_figure_or_its_axes(kind):
    result = mcrl.solve(gridworld(BY_ROW), values="action")
    figure = result.plot(kind)
    figure.draw_without_rendering()
    drawn = figure.get_tightbbox()
    assert min(drawn.min) >= 0 and all(drawn.max <= figure.get_size_inches())
    other, ax = Figure(figsize=(12, 5), layout="constrained").subplots(1, 2)
    used = [each for each in result.plot(kind, ax=ax).axes if each.has_data()]
    assert used and all(each.get_position().x0 > other.get_position().x1 for each in used)


@pytest.mark.parametrize("kind", ["values", "surface"])
def test_a_table_without_values_is_an_empty_map(tabled, kind):
    result = tabled(x=[0, 1], y=[0, 1], action=["a", "b"], value=pl.Series([None] * 2, dtype=float))
    figure = result.plot(kind)
    figure.draw_without_rendering()
    assert figure.get_suptitle().startswith("Values") and figure.axes[0].get_xlabel() == "x"


def test_error_bars_remain_for_other_states_and_on_request(tabled):
    assert not tabled(a=[0, 1], b=["x", "y"], value=[1.0, 2.0]).plot().axes[0].images
    assert not tabled(a=[0, 1], b=[0, 1], value=[1.0, 2.0]).plot(sort=True).axes[0].images


def test_mistakes_say_what_would_work(run, tabled):
    result = tabled(a=[0, 1], b=[0, 1], value=[1.0, 2.0])
    with pytest.raises(mcrl.McrlError, match="must be 'a' or 'b'"):
        result.plot(across="c")
    with pytest.raises(mcrl.McrlError, match="must be 'upper' or 'lower'"):
        result.plot(origin="top")
    with pytest.raises(mcrl.McrlError, match="brings its own map"):
        run("lake").plot(origin="lower")
    with pytest.raises(mcrl.McrlError, match="needs a state of two numeric parts"):
        run("taxi").plot("surface")
