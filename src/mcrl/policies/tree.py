"""A policy that is a small decision tree over a case's covariates, with one tree for each step."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from mcrl.core.arrays import Array, Flags
from mcrl.core.errors import BadAction
from mcrl.core.labels import Label, Timed, show_some, to_label
from mcrl.logs.sheet import plain_name
from mcrl.policies.batched import BatchRule

STEPS_TAKEN = "steps_taken"  # a case's key beside its covariates
_AS_NUMBERS = {"": np.nan, "true": 1.0, "false": 0.0}


@dataclass(frozen=True)
class Test:
    """A number passes if it is at most the value, and a category if it is the value, in any letter
    case. A blank passes only a test whose value is None."""

    column: str
    value: float | str | None

    def passes(self, cells: Array) -> Flags:
        if isinstance(self.value, float):
            if cells.dtype.kind in "OU":
                cells = np.array(
                    [_AS_NUMBERS.get(str(c).strip().lower(), c) for c in cells], object
                )
            return np.asarray(cells.astype(float) <= self.value)
        if self.value is None:
            return np.array([cell is None or cell != cell or cell == "" for cell in cells.tolist()])
        names, wanted = cells.tolist(), self.value.casefold()
        passing = {name for name in set(names) if name and str(name).strip().casefold() == wanted}
        return np.array([name in passing for name in names])

    def words(self, passed: bool) -> str:
        if isinstance(self.value, float):
            return f"{self.column} {'≤' if passed else '>'} {self.value:,.12g}"
        name = "blank" if self.value is None else self.value
        return f"{self.column} {'is' if passed else 'is not'} {name}"


@dataclass(frozen=True)
class Leaf:
    action: Any


@dataclass(frozen=True)
class Split:
    test: Test
    passed: "Split | Leaf"
    failed: "Split | Leaf"


Tree = Split | Leaf
Path = tuple[tuple[Test, bool], ...]  # the tests on the way to a leaf, and whether each was passed


def leaves(tree: Tree, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(tree, Leaf):
        yield path, tree.action
    else:
        yield from leaves(tree.passed, (*path, (tree.test, True)))
        yield from leaves(tree.failed, (*path, (tree.test, False)))


def reaching(path: Path, cases: Mapping[str, Array], count: int) -> Flags:
    reach = np.ones(count, np.bool_)
    for test, passed in path:
        reach &= test.passes(cases[test.column]) == passed
    return reach


@dataclass(frozen=True)
class TreeFile:
    format: Literal["mcrl-tree"]
    version: Literal[1]
    trees: tuple[Tree, ...]  # the last also serves any later steps
    covariates: tuple[str, ...] = ()  # all that it was learned with
    learned_from: str = ""


class TreeRule(BatchRule):
    format = "mcrl-tree"

    def __init__(
        self, trees: Sequence[Tree], covariates: Sequence[str] = (), learned_from: str = ""
    ) -> None:
        super().__init__(self.actions_for, None)
        self.trees, self.learned_from, self.timed = tuple(trees), learned_from, len(trees) > 1
        paths = (path for tree in trees for path, _ in leaves(tree))
        self.columns = list(dict.fromkeys(test.column for path in paths for test, _ in path))
        self.covariates = tuple(covariates)

    def actions_for(self, cases: Any) -> Array:
        """`cases` is a dict of arrays."""
        needed = [*self.columns, *[STEPS_TAKEN] * self.timed]
        given = (
            {plain_name(str(name)): name for name in cases} if isinstance(cases, Mapping) else {}
        )
        if not given or not set(map(plain_name, needed)) <= set(given):
            raise BadAction(
                f"The rule takes each case as a dict with {show_some(needed) or 'keys'}."
            )
        count = len(next(iter(cases.values())))
        cases = {name: cases[name if name in cases else given[plain_name(name)]] for name in needed}
        steps = np.minimum(cases[STEPS_TAKEN] if self.timed else 0, len(self.trees) - 1)
        actions = np.empty(count, object)
        for step, tree in enumerate(self.trees):
            for path, action in leaves(tree):
                try:
                    rows = reaching(path, cases, count) & (steps == step)
                except (TypeError, ValueError) as error:
                    raise BadAction(f"The rule needs a number for a covariate: {error}.") from None
                actions[rows] = np.fromiter([to_label(action)], object, 1)
        return actions

    def answer(self, state: Label, observation: Any, mask: Flags | None = None) -> Any:
        if hasattr(observation, "keys"):  # as a row of pandas has
            steps = {STEPS_TAKEN: state.step if isinstance(state, Timed) else 0}
            observation = steps | dict(observation)
        return super().answer(state, observation)

    def store(self) -> dict[str, Any]:
        return asdict(TreeFile("mcrl-tree", 1, self.trees, self.covariates, self.learned_from))

    @classmethod
    def restored(cls, stored: Any) -> "TreeRule":
        """Raises a ValueError unless it is what `store` gives."""
        from pydantic import TypeAdapter  # slow to import

        file = TypeAdapter(TreeFile).validate_python(stored)
        if not file.trees:
            raise ValueError("it has no tree")
        return cls(file.trees, file.covariates, file.learned_from)
