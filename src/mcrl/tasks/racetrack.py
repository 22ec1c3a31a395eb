"""The racetrack of exercise 5.12.

A state is (row, column, up, right): a cell, counted from the top left, and a velocity.
Action 3 * (change in up + 1) + (change in right + 1) accelerates, and then the car moves.
"""

from functools import lru_cache
from numbers import Real

import numpy as np

from mcrl.core.arrays import Array, Flags, Ints
from mcrl.core.errors import McrlError
from mcrl.core.files import PathLike
from mcrl.core.layout import Layout
from mcrl.models.checks import check_size
from mcrl.models.model import END, Model
from mcrl.tasks.track_file import read_track

TOP_SPEED = 4
COAST = 4
_ACTIONS = 9
_SPEEDS = TOP_SPEED + 1
_CRASH = -2


def racetrack(track: PathLike = "bend", noise: float = 0.1) -> Model:
    """The task on a built-in track or a text file. An acceleration fails with chance `noise`."""
    if not isinstance(noise, Real | float) or not 0 <= noise < 1:
        raise McrlError(f"The racetrack's noise is {noise!r}. It must be at least 0 and below 1.")
    return _model(read_track(track), float(noise), str(track))


@lru_cache(maxsize=4)
def _model(cells: tuple[str, ...], noise: float, source: str) -> Model:
    # Until the last step, a state is its position in an array of this shape.
    shape = (len(cells), len(cells[0]), _SPEEDS, _SPEEDS)
    grid = np.array([list(row) for row in cells])
    landing, starts = _landings(grid), np.flatnonzero(grid == "S") * _SPEEDS**2
    states = _reachable(landing, starts)

    accelerated, legal = _accelerate(states)
    state, action = np.nonzero(legal)
    intended, failed = landing[accelerated[legal]], landing[states[state]]
    if not (intended == END).any():
        raise McrlError(
            f"On the track {source} the finish cannot be reached. The car moves only up and to "
            "the right, so it needs a way from an S to an F in those directions."
        )
    slips = (intended != failed) & (noise > 0)
    pair = np.concatenate([np.arange(len(state)), np.flatnonzero(slips)])
    target = np.concatenate([intended, failed[slips]])
    chance = np.concatenate([np.where(slips, 1 - noise, 1.0), np.full(slips.sum(), noise)])

    # A crash becomes one outcome for each start cell.
    crashed = target == _CRASH
    copies = np.where(crashed, len(starts), 1)
    check_size(len(states), _ACTIONS, int(copies.sum()))
    pair, target, chance = (np.repeat(part, copies) for part in (pair, target, chance / copies))
    target[target == _CRASH] = np.tile(starts, crashed.sum())

    return Model.from_flat(
        states=list(zip(*(part.tolist() for part in np.unravel_index(states, shape)), strict=True)),
        actions=range(_ACTIONS),
        state=state[pair],
        action=action[pair],
        probability=chance,
        successor=np.where(target == END, END, np.searchsorted(states, target)),
        reward=np.full(len(pair), -1.0),
        start=np.isin(states, starts) / len(starts),
        name="mcrl/Racetrack-v0",
        state_names=("row", "column", "up", "right"),
        layout=Layout("racetrack", cells),
    )


def _landings(grid: Array) -> Ints:
    """Where a move from each cell at each velocity leads: a state, END or a crash.

    The car passes one cell for each unit of its larger speed, the nearest to its straight path,
    with halves rounded onwards. The first of them that is wall or finish decides.
    """
    height, width = grid.shape
    walled = np.pad(grid, TOP_SPEED, constant_values="#")
    row, column = np.indices(grid.shape)
    landing = np.empty((height, width, _SPEEDS, _SPEEDS), dtype=np.int64)
    for up, right in np.ndindex(_SPEEDS, _SPEEDS):
        result = (((row - up) * width + column + right) * _SPEEDS + up) * _SPEEDS + right
        length = max(up, right)
        for step in range(length, 0, -1):  # Backwards, so that the earliest cell has the last word.
            rise, run = ((2 * step * speed + length) // (2 * length) for speed in (up, right))
            passed = walled[row + TOP_SPEED - rise, column + TOP_SPEED + run]
            result[passed == "#"] = _CRASH
            result[passed == "F"] = END
        landing[:, :, up, right] = result
    return landing.reshape(-1)


def _accelerate(states: Ints) -> tuple[Ints, Flags]:
    """Each state with the velocity that each action gives it, and whether that one is allowed."""
    cell, velocity = np.divmod(states[:, None], _SPEEDS**2)
    action = np.arange(_ACTIONS)
    up, right = velocity // _SPEEDS + action // 3 - 1, velocity % _SPEEDS + action % 3 - 1
    within = (np.minimum(up, right) >= 0) & (np.maximum(up, right) <= TOP_SPEED)
    stops = (up == 0) & (right == 0) & (velocity != 0)
    return (cell * _SPEEDS + up) * _SPEEDS + right, within & ~stops


def _reachable(landing: Ints, starts: Ints) -> Ints:
    """Coasting is always legal, so a failed acceleration reaches nothing new."""
    seen = np.zeros(len(landing), dtype=bool)
    frontier = starts
    while len(frontier):
        seen[frontier] = True
        accelerated, legal = _accelerate(frontier)
        landed = landing[accelerated[legal]]
        landed = landed[landed >= 0]
        frontier = np.unique(landed[~seen[landed]])
    return np.flatnonzero(seen)
