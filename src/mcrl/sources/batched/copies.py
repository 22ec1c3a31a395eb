"""Copies of one environment or simulator as lanes. Each episode has a seed of its own."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from mcrl.core.arrays import Flags, Ints
from mcrl.core.generators import Generators, seeder_of
from mcrl.core.labels import to_label
from mcrl.core.seeds import derive
from mcrl.core.user_code import blame, blaming, without_addresses
from mcrl.sources.batched.lanes import Lanes, Outcome, stack_for
from mcrl.sources.stepped.masks import KEYS
from mcrl.sources.stepped.stepper import Move, as_numbers
from mcrl.sources.stepped.world import Legal, World
from mcrl.sources.task import Cutoff

_TRIAL_STEPS = 20


class Copies(Lanes):
    """The first lane is the world itself. The others are made when they are first needed."""

    def __init__(self, world: World, most: int, move: Move | None) -> None:
        self.world, self.most, self._move = world, most, move
        self.description = f"Up to {most:,} copies of the environment were stepped together."
        self._busy = 0
        self._worlds, self._seeders = [world], list[Callable[[int], None]]()

    def __reduce__(self) -> tuple[Any, ...]:
        return Copies, (self.world, self.most, self._move)

    @contextmanager
    def running(self, episodes: int, cutoff: Cutoff) -> Iterator[int]:
        width = min(self.most, episodes)
        with ExitStack() as running:
            while len(self._worlds) < width:
                self._worlds.append(_copy_of(self.world))
            for world in self._worlds[1:width]:
                running.enter_context(world.running())
            # Generators that were seeded as each copy was made would all give the same numbers.
            unseen = self._worlds[len(self._seeders) : width]
            self._seeders += [seeder_of({"world": world.game}) for world in unseen]
            self._steps = [world.stepper() for world in self._worlds[:width]]
            self._cutoff, self._numbers = cutoff, [0] * width
            self._observations: list[Any] = [None] * width
            self._infos: list[Any] = [None] * width
            self._timers: list[Any] = [None] * width
            self._is_masked = self.world.restricts_actions()
            yield width

    def begin(self, seed: int, first: int) -> None:
        self._seed = seed

    def start(self, rows: Ints, numbers: Ints) -> None:
        """The seeds are those of a paired run that plays one episode at a time."""
        with blaming(self._failure):
            for lane, number in zip(rows.tolist(), numbers.tolist(), strict=True):
                self._busy = lane
                world, self._numbers[lane] = self._worlds[lane], number
                self._seeders[lane](derive(self._seed, number))
                seen, info = world.reset(derive(self._seed, "episode", number, "environment") >> 1)
                if self._move is not None:
                    seen, info = self._move(0.0, seen, info, world)
                self._observations[lane], self._infos[lane] = seen, info
                self._timers[lane] = world.timer() if self._cutoff.is_horizon else None
                self._is_masked |= bool(info) and any(key in info for key in KEYS)

    def each(self, rows: Ints) -> Sequence[Any]:
        return [self._observations[lane] for lane in rows.tolist()]

    def stacked(self, rows: Ints | None) -> Any:
        seen = self._observations if rows is None else self.each(rows)
        return stack_for(self.world.observation_space, seen)

    def legal(self, live: Flags) -> list[Legal] | None:
        if not self._is_masked:
            return None
        legal: list[Legal] = [None] * len(self._steps)
        with blaming(self._failure):
            for lane in np.flatnonzero(live).tolist():
                self._busy = lane
                legal[lane] = self._worlds[lane].legal(self._observations[lane], self._infos[lane])
        return None if legal.count(None) == len(legal) else legal

    def step(self, actions: Any, live: Flags, last: Flags | None) -> Outcome:
        for lane in np.flatnonzero(last).tolist() if last is not None else ():
            if self._timers[lane] is not None:
                self._timers[lane](self._cutoff.window - 1)
        if self.world.free is None:
            actions = [self.world.native_actions[number] for number in actions.tolist()]
        observations, infos, steps = self._observations, self._infos, self._steps
        rewards, (key, other_key) = [0.0] * len(steps), KEYS
        terminated, truncated = np.zeros((2, len(steps)), np.bool_)
        with blaming(self._failure):
            for lane in np.flatnonzero(live).tolist():
                self._busy = lane
                observations[lane], rewards[lane], ends, is_cut, info = steps[lane](actions[lane])
                infos[lane] = info
                if ends or is_cut:
                    terminated[lane], truncated[lane] = bool(ends), bool(is_cut)
                elif info and (key in info or other_key in info):
                    self._is_masked = True
        return as_numbers(rewards), terminated, truncated

    def ready(self, done: Ints, cut: Ints) -> Ints:
        return np.concatenate([done, cut]) if len(cut) else done

    def close(self) -> None:
        while self._worlds[1:]:
            self._worlds.pop().close()
        del self._seeders[1:]

    def _failure(self) -> str:
        return f"The simulator failed in episode {self._numbers[self._busy] + 1:,}."


def _copy_of(world: World) -> World:
    try:
        return world.copy()
    except Exception as error:
        where = "Another copy of the environment could not be made. Pass --envs 1."
        raise blame(error, where) from error


def why_copies_fail(world: World) -> str:
    """Copies may share one game, and a deep copy may lose what was set on the original. So a few
    steps of the world alone are set beside those of a copy that takes turns with it."""
    try:
        with world.running():
            twin = world.copy()
    except Exception as error:
        return f"it cannot be copied ({type(error).__name__}: {error})"
    try:
        with world.running(), twin.running():
            alone, again, beside = _trial([world]), _trial([world]), _trial([twin, world])
    except Exception:  # the run will report a fault that is not of the copy's making
        return "it fails beside a copy of itself"
    finally:
        twin.close()
    if alone != again:
        return "one seed does not repeat its episodes, so its copies cannot be checked"
    return "" if alone == beside else "a copy that is stepped beside it gives other episodes"


def _trial(worlds: list[World]) -> list[str]:
    """What the first sees under random play. Each call finds the generators in a fixed state."""
    generators, seen, now = Generators(), [], list[Any]([None] * len(worlds))
    choices = [np.random.default_rng(lane) for lane in range(len(worlds))]
    outcome: tuple[Any, ...]
    seeders = [seeder_of({"": world.code}) for world in worlds]
    with generators.seeded(0, {"": [world.code for world in worlds]}):
        for count in range(_TRIAL_STEPS):
            for lane, world in enumerate(worlds):
                generators.reseed_globals(derive(count, lane))
                seeders[lane](derive(count, lane))
                if now[lane] is None or (legal := world.legal(*now[lane])) == ():
                    outcome = now[lane] = world.reset(derive(count, lane) >> 1)
                else:
                    outcome = world.stepper()(world.random_action(choices[lane], legal))
                    now[lane] = None if outcome[2] or outcome[3] else (outcome[0], outcome[4])
                if lane == 0:
                    seen.append(without_addresses(_plain(outcome[:-1])))
    return seen


def _plain(values: Sequence[Any]) -> list[Any]:
    """An image is far quicker to compare by its bytes."""
    return [
        hash(each.tobytes()) if isinstance(each, np.ndarray) else to_label(each) for each in values
    ]
