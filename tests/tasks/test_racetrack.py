from collections import Counter
from fractions import Fraction
from math import floor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models import mdp_oracle as oracle

from mcrl.core.errors import McrlError
from mcrl.models.graph import reachable
from mcrl.models.model import END
from mcrl.models.solver import is_cheap, optimise
from mcrl.tasks.envs import RacetrackEnv
from mcrl.tasks.racetrack import COAST, racetrack

SMALL = "#....F\n#....F\n...###\n...###\nSS.###\n"
FASTER_RIGHT = 5


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "track.txt"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def outcomes(model, state, action):
    row, chances = state * 9 + action, Counter()
    for at in range(model.first[row], model.first[row + 1]):
        to = model.successor[at]
        chances["end" if to == END else model.states[to]] += model.probability[at]
    return chances


def drive(cells, row, column, up, right):
    """The documented crossing rule, one cell at a time."""
    length, half = max(up, right), Fraction(1, 2)
    for step in range(1, length + 1):
        y = row - floor(Fraction(step * up, length) + half)
        x = column + floor(Fraction(step * right, length) + half)
        if y < 0 or x >= len(cells[0]) or cells[y][x] == "#":
            line = enumerate(cells)
            return [(r, c, 0, 0) for r, text in line for c, cell in enumerate(text) if cell == "S"]
        if cells[y][x] == "F":
            return ["end"]
    return [(row - up, column + right, up, right)]


def test_the_table_follows_the_rules():
    model = racetrack("bend", noise=0.25)
    assert set(model.reward) == {-1}
    for state in range(0, len(model.states), 7):
        row, column, *velocity = model.states[state]
        for action in range(9):
            new = [velocity[0] + action // 3 - 1, velocity[1] + action % 3 - 1]
            expected = Counter()
            if min(new) >= 0 and max(new) <= 4 and (any(new) or not any(velocity)):
                for speeds, chance in ((new, 0.75), (velocity, 0.25)):
                    places = drive(model.layout.cells, row, column, *speeds)
                    expected.update(dict.fromkeys(places, chance / len(places)))
            assert outcomes(model, state, action) == pytest.approx(expected)


def test_crossing_the_line_ends_the_episode(saved):
    model = racetrack(saved("S......F"))
    assert outcomes(model, model.states.index((0, 6, 0, 3)), COAST) == {"end": 1}


def test_a_wall_cannot_be_jumped(saved):
    with pytest.raises(McrlError, match="finish cannot be reached"):
        racetrack(saved("S......#..F"))


@pytest.mark.parametrize("track", ["bend", "sweep"])
def test_built_in_tracks(track):
    model = racetrack(track, noise=0)
    assert (reachable(model) >= 0).all()
    assert is_cheap(racetrack(track), 1)
    best = optimise(model, 1)[0]
    noisy = oracle.start_value(model, optimise(racetrack(track), 1)[0])
    assert noisy < oracle.start_value(model, best)
    depths = oracle.depths(model, model.legal, [int(model.start.argmax())])
    assert best[model.start > 0].max() >= -depths[END] == best[model.start.argmax()]


def test_an_illegal_acceleration_coasts(saved):
    env = RacetrackEnv(saved("S......F"), noise=0)
    _, info = env.reset(seed=0)
    assert info["action_mask"].tolist() == [0, 0, 0, 0, 1, 1, 0, 1, 1]
    assert [env.step(action)[0] for action in (0, FASTER_RIGHT, 0)] == [
        (0, 0, 0, 0),
        (0, 1, 0, 1),
        (0, 2, 0, 1),
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", " \t\n\n"])
def test_tracks_as_people_save_them(saved, encoding, ending):
    text = ending + SMALL.lower().replace("\n", ending)
    assert racetrack(saved(text.encode(encoding))).layout.cells == tuple(SMALL.split())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n..F\nSx.\n", ", line 3, column 2: 'x' is not a cell"),
        ("..F\n S.\n", ", line 2, column 1: ' ' is not a cell"),
        ("..F\nS.\n", ", line 2, column 3: this row has 2 cells and the first has 3"),
        ("", " has no start cell"),
        ("S..", " has no finish cell"),
        ("F.S", " the finish cannot be reached"),
        ("S" * 200 + "F", ", line 1: a track has at most 200"),
        ("F\n" + "S\n" * 200, ", line 201: a track has at most 200"),
        ("." * 1_000_001, " is too large"),
    ],
    ids=lambda text: text[:12],
)
def test_a_bad_track_is_named_with_its_place(saved, content, message):
    with pytest.raises(McrlError, match=f"track.txt{message}"):
        racetrack(saved(content))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"track": "bent"}, "Cannot read the track bent.*bend, sweep"),
        ({"track": 3}, "must be bend, sweep or a file"),
        ({"noise": 1}, "noise is 1"),
        ({"noise": "some"}, "noise is 'some'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(McrlError, match=message):
        racetrack(**options)


GRIDS = st.integers(1, 6).flatmap(
    lambda width: st.lists(st.text("#...SF", min_size=width, max_size=width), max_size=6)
)
TEXTS = GRIDS.map("\n".join) | st.text("#.SFsf \r\n\t\ufeffé\0", max_size=30)


@settings(max_examples=200)
@given(st.binary(max_size=60) | st.builds(str.encode, TEXTS, st.sampled_from(["utf-8", "utf-16"])))
def test_any_bytes_give_a_track_that_can_be_finished_or_an_error(saved, content):
    try:
        model = racetrack(saved(content))
    except McrlError as error:
        assert "track.txt" in str(error)
    else:
        assert oracle.start_value(model, optimise(model, 1)[0]) <= -1
