"""A round: episodes are begun in the lanes as those fall free, and all are played to their ends.

The first episodes to finish are the short ones. So each gets its number as it begins, before
anything is known of it, and the round goes on until every one that has a number is over.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from mcrl.core.arrays import Array, Flags, Ids, Ints
from mcrl.core.episodes import NO_INTS
from mcrl.core.errors import McrlError
from mcrl.core.jit import kernel
from mcrl.core.scratch import scratch
from mcrl.sources.batched.lanes import Lanes
from mcrl.sources.batched.queues import FirstFree, InTurn
from mcrl.sources.task import DEFAULT_MAX_STEPS, Cutoff

# A cell is one step of one lane. After so many, a round begins no more episodes.
_USUAL_CELLS, MOST_CELLS = 1 << 22, 1 << 27
_BATCH_STEPS = 1 << 16
_LEAST_PATIENCE, _MOST_QUIET_STEPS = 10_000, DEFAULT_MAX_STEPS


class Tape:
    """Columns with a cell for each lane at each turn. Their memory serves round after round."""

    def __init__(self) -> None:
        self.columns: dict[str, Array] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Tape, ()

    def write(self, name: str, turn: int, cells: Array, dtype: Any = np.float64) -> None:
        begin, column = turn * len(cells), self.columns.get(name)
        if column is None or len(column) < begin + len(cells):
            grown = np.empty((4 * (begin + len(cells)), *cells.shape[1:]), dtype)
            grown[:begin] = 0 if column is None else column[:begin]
            column = self.columns[name] = grown
        column[begin : begin + len(cells)] = cells


@dataclass
class Played:
    """Some episodes, and where on the tape each of their steps is."""

    first: int  # the number of the first
    starts: Ids
    cells: Ids
    truncated: Flags  # by the environment
    stopped: Flags  # by the cutoff


class Round:
    """Args:
    refills: Whether a lane may take another episode. If not, all begin together.
    must_end: Whether an episode that the cutoff stops is an error.
    """

    def __init__(
        self,
        lanes: Lanes,
        width: int,
        numbers: range,
        cutoff: Cutoff,
        refills: bool,
        must_end: bool,
    ) -> None:
        self.lanes, self.width, self.first = lanes, width, numbers[0]
        numbers = numbers if refills else numbers[:width]
        self._queue = (FirstFree if lanes.are_alike else InTurn)(numbers, width)
        self._must_end, self._limit = must_end, cutoff.window + cutoff.tail
        self._limits = np.full(len(numbers), self._limit)  # of each episode
        if cutoff.limit_of is not None:
            self._limits = cutoff.limit_of(np.array(numbers))
        self.turn = self.playing = 0
        # For each lane. An episode is known here by its place in the round.
        self.live, self.episode = np.zeros(width, np.bool_), np.zeros(width, np.int64)
        self.new = NO_INTS  # the lanes whose episodes begin at this turn
        # For each episode.
        self._lane, self._began, self._ended = np.zeros((3, len(numbers)), np.int64)
        self._truncated, self._stopped = np.zeros((2, len(numbers)), np.bool_)

    def __len__(self) -> int:
        """How many of the episodes it plays."""
        return self._queue.count

    def step_of(self, lanes: Any) -> Any:
        return self.turn - self._began[self.episode[lanes]]

    def play(self, act: Callable[["Round"], Any], tape: Tape) -> int | None:
        """Returns None, or else the steps of an episode that had to end and has not."""
        lanes, limit, ready, last = self.lanes, self._limit, np.arange(self.width), None
        quiet_turns, quiet_steps, soonest = 0, 0, int(self._limits.min())
        for self.turn in count():
            self._start(ready)
            if not self.playing and self._queue.is_empty:
                return None
            if self.turn >= soonest - 1:
                last = self.live & (self.step_of(slice(None)) == self._limits[self.episode] - 1)
            rewards, terminated, truncated = lanes.step(act(self), self.live, last)
            tape.write("rewards", self.turn, np.asarray(rewards).reshape(self.width))
            done, cut = np.flatnonzero(terminated | truncated), NO_INTS
            if len(ended := done[self.live[done]]):
                self._truncated[self._end(ended)] = ~terminated[ended]
                quiet_turns = quiet_steps = 0
            if last is not None:
                self._stopped[self.episode[last & ~terminated]] = True
                self._end(cut := np.flatnonzero(last & self.live))
                if self._must_end and (last & ~terminated).any():
                    return limit
            ready = lanes.ready(done, cut)
            if len(cut):
                self._queue.lose(np.setdiff1d(cut, ready))
            if self.turn * self.width > _USUAL_CELLS:
                self._queue.close()
            quiet_turns, quiet_steps = quiet_turns + 1, quiet_steps + self.playing
            if self._seems_endless(quiet_turns, quiet_steps):
                return int(self.step_of(self.live).max(initial=1))
        return None

    def batches(self) -> Iterator[Played]:
        """The episodes in the order of their numbers, in batches that stay in the cache."""
        lengths = (self._ended - self._began)[: len(self)]
        firsts = self._began * self.width + self._lane
        bounds = np.flatnonzero(np.diff(lengths.cumsum() // _BATCH_STEPS)) + 1
        for begin, end in zip([0, *bounds], [*bounds, len(self)], strict=True):
            some = slice(begin, end)
            starts = np.append(0, lengths[some].cumsum()).astype(np.uint32)
            cells = scratch("cells", starts[-1], np.uint32)
            _list_cells(firsts[some], starts, self.width, cells)
            stopped = self._stopped[some]
            yield Played(
                self.first + begin, starts, cells, self._truncated[some] & ~stopped, stopped
            )

    def _start(self, ready: Ints) -> None:
        self.new, episodes = self._queue.take(ready)
        if len(episodes):
            self.lanes.start(self.new, self.first + episodes)
            self.episode[self.new], self.live[self.new] = episodes, True
            self._lane[episodes], self._began[episodes] = self.new, self.turn
            self.playing += len(episodes)

    def _end(self, lanes: Ints) -> Ints:
        episodes: Ints = self.episode[lanes]
        self._ended[episodes], self.live[lanes] = self.turn + 1, False
        self.playing -= len(lanes)
        return episodes

    def _seems_endless(self, quiet_turns: int, quiet_steps: int) -> bool:
        """The default limit is on the steps of all lanes since any episode ended, or a policy
        that never ends one would take as many times longer to show it as there are lanes."""
        is_default = self._must_end and self._limit == DEFAULT_MAX_STEPS
        if self.turn * self.width <= MOST_CELLS:
            return is_default and quiet_turns > _LEAST_PATIENCE and quiet_steps > _MOST_QUIET_STEPS
        if not is_default:
            raise McrlError(
                f"{self.width:,} environments have taken {self.turn:,} steps each, and the limit "
                f"for episodes under way is {MOST_CELLS:,} in all. Pass fewer --envs."
            )
        return True


@kernel
def _list_cells(firsts: Ints, starts: Ids, width: int, cells: Ids) -> None:
    for episode in range(len(firsts)):
        steps = cells[starts[episode] : starts[episode + 1]]
        for step in range(len(steps)):
            steps[step] = firsts[episode] + step * width
