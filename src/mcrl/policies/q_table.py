"""The policy that control improves: a table of Q, and the action that is greedy in each state."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mcrl.core.arrays import Array, Flags, Floats, Ids, Ints, with_rows
from mcrl.core.by_count import at_count
from mcrl.core.episodes import Columns
from mcrl.core.errors import McrlError
from mcrl.core.jit import kernel
from mcrl.core.labels import Index, Label
from mcrl.core.limits import check_pairs
from mcrl.core.stored import Tree, checked, restore_labels, store_labels
from mcrl.methods.control import Exploration, SoftGreedy, Updating, Values, learn
from mcrl.policies.rules import UNIFORM, Origin, Ranking, TableRule

_ACTING = ("greedy", "legal", "legal_count", "epsilon")
_STORED = ("greedy", "epsilon", "Q", "C", "visits")


class CountLimit(NamedTuple):
    """The last count at which a user's function of the counts is sound."""

    most: int
    of_states: bool  # or else of pairs
    problem: str


@dataclass(frozen=True)
class Method:
    name: str
    updating: Updating
    exploration: Exploration
    initial: float  # Q of an untried action: +inf has it tried first, -inf keeps it from the policy
    limits: tuple[CountLimit, ...] = ()
    trusts_initial: bool = False  # whether an action with only an initial value may be the best


class QTable:
    """`legal` has each numbered state's legal actions. Without it, states are labelled as they
    turn up."""

    def __init__(self, method: Method, actions: Sequence[Label], legal: Flags | None) -> None:
        self.method, self.actions, self.width = method, actions, len(actions)
        self.is_numbered, self.index, self.size = legal is not None, Index(), 0
        self.masks_vary = False  # whether some state has been met with different legal actions
        self.arrays: dict[str, Array] = {
            "greedy": np.zeros(0, np.uint32),
            "legal": np.zeros((0, self.width), np.uint32),
            "legal_count": np.zeros(0, np.uint32),
            "epsilon": np.zeros(0),
            "Q": np.zeros((0, self.width)),
            "C": np.zeros((0, self.width)),
            "visits": np.zeros((0, self.width), np.int64),
            "first_step": np.zeros((0, self.width), np.int64),
        }
        self.meet(np.zeros((0, self.width), np.bool_) if legal is None else legal)

    @property
    def legal(self) -> Flags:
        return self.legal_in(slice(self.size))

    def column(self, name: str) -> Array:
        return self.arrays[name][: self.size]

    def learn(self, steps: Columns, starts: Ids, counted: Ints | None = None) -> float:
        """From each episode in turn, counting so many visits or all. Returns their total return."""
        return _learn_each(self.values, self.policy, self.method.updating, steps, starts, counted)

    def check_counts(self, visits: Ints) -> None:
        """Refuse some states' counts if they pass what a function of them allows."""
        for limit in self.method.limits:
            if (visits.sum(axis=1) if limit.of_states else visits).max(initial=0) > limit.most:
                raise McrlError(limit.problem)

    def start_from(self, row: int, values: Floats, visits: Floats, weights: Floats) -> None:
        """Give a new state's actions their initial values, where those are not NaN."""
        Q, exploration = self.arrays["Q"][row], self.method.exploration
        Q[:] = np.where(np.isnan(values), Q, values)
        self.arrays["visits"][row], self.arrays["C"][row] = visits, weights
        if exploration.epsilon_by_count is None:
            epsilon = (exploration.epsilon**-2 + exploration.decay * visits.sum()) ** -0.5
        else:
            epsilon = at_count(exploration.epsilon_by_count, int(visits.sum()))
        legal = self.arrays["legal"][row, : self.arrays["legal_count"][row]]
        self.arrays["epsilon"][row], self.arrays["greedy"][row] = epsilon, legal[Q[legal].argmax()]

    def meet(self, legal: Flags) -> None:
        """Add a row for each new state."""
        new = slice(self.size, self.size + len(legal))
        self.size = new.stop
        for name, array in self.arrays.items():
            fill = self.method.initial if name == "Q" else 0
            self.arrays[name] = with_rows(array, self.size, fill)
        self.arrays["legal"][new] = np.argsort(~legal, axis=1, kind="stable")
        self.arrays["epsilon"][new] = self.method.exploration.epsilon
        self.arrays["legal_count"][new] = legal.sum(axis=1)
        self.arrays["greedy"][new] = self.arrays["legal"][new, 0]
        self._name_arrays()

    def rows_for(self, states: Sequence[Label], legal: Flags) -> Ints:
        """The rows of these labelled states, which were met with these legal actions."""
        check_pairs(len(self.index) + sum(s not in self.index.ids for s in states), self.width)
        rows = self.index.add_all(states)
        self.meet(legal[rows >= self.size])
        self.allow(rows, legal)
        return rows

    def allow(self, states: Ints, legal: Flags) -> None:
        """Add to the legal actions of states that were met before with others."""
        known = self.legal_in(states)
        if (known != legal).any():
            self.masks_vary = True
            self.arrays["legal"][states] = np.argsort(~(known | legal), axis=1, kind="stable")
            self.arrays["legal_count"][states] = (known | legal).sum(axis=1)

    def acting_in(self, state: int, legal: Sequence[int] | None) -> tuple[SoftGreedy, int]:
        """The policy where these actions are legal, or all, and the state's row in that policy.
        The state may be the next new one."""
        if state == self.size:
            self.meet(self.as_flags(legal))
        policy, count = self.policy, self.policy.legal_count[state]
        if (
            count == self.width
            if legal is None
            else [*legal] == policy.legal[state, :count].tolist()
        ):
            return policy, state
        self.allow(np.array([state]), self.as_flags(legal))
        legal, greedy = legal or range(self.width), int(policy.greedy[state])
        if greedy not in legal:
            greedy = max(legal, key=self.arrays["Q"][state].__getitem__)
        narrowed = policy._replace(
            greedy=np.array([greedy], np.uint32),
            legal=np.array([legal], np.uint32),
            legal_count=np.array([len(legal)], np.uint32),
            epsilon=policy.epsilon[state:],
        )
        return narrowed, 0

    def copy(self, *, only_to_act: bool = False) -> "QTable":
        twin = copy.copy(self)
        acting = _ACTING if self.is_numbered else (*_ACTING, "Q")  # a mask may hide the greedy
        names = acting if only_to_act else self.arrays
        twin.arrays = {name: self.arrays[name].copy() for name in names}
        twin.index = Index(self.index.ids)
        twin._name_arrays()
        return twin

    def best_tried(self) -> Ints:
        """Each state's greedy action among those that it has tried, or -1 if there is none."""
        best, tried = self.column("greedy").astype(np.int64), self.tried()
        untried = np.flatnonzero(~tried[np.arange(self.size), best])
        values = np.where(tried[untried], self.column("Q")[untried], -np.inf)
        best[untried] = np.where(tried[untried].any(1), values.argmax(1), -1)
        return best

    def tried(self) -> Flags:
        """The pairs that have a value."""
        tried: Flags = self.column("visits") > 0
        if self.method.trusts_initial:
            tried |= np.isfinite(self.column("Q")) & self.legal
        return tried

    def greedy_matrix(self) -> Floats:
        """Uniform over the legal actions where nothing was learned."""
        best = self.best_tried()[:, None]
        chosen = np.where(best < 0, self.legal, best == np.arange(self.width))
        matrix: Floats = chosen / np.maximum(chosen.sum(axis=1, keepdims=True), 1)
        return matrix

    def greedy_rule(
        self, states: Sequence[Label], origin: Origin, *, ranked: bool, needed: Flags | None = None
    ) -> tuple[TableRule, list[Label]]:
        """The policy, and the states that learned nothing among those in which it is `needed`."""
        best, legal, actions = self.best_tried().tolist(), self.legal, self.actions
        answers, unlearned, rankings = dict[Label, Any](), [], self._rankings() if ranked else []
        for row, (state, action) in enumerate(zip(states, best, strict=True)):
            if action >= 0:
                answers[state] = rankings[row] if ranked else actions[action]
            elif allowed := [actions[each] for each in np.flatnonzero(legal[row]).tolist()]:
                if needed is None or needed[row]:
                    unlearned.append(state)
                else:
                    allowed = allowed[:1]  # no episode comes here, so any action will do
                answers[state] = UNIFORM if ranked else dict.fromkeys(allowed, 1 / len(allowed))
        return TableRule(answers, None if self.is_numbered else UNIFORM, origin), unlearned

    def store(self) -> Tree:
        return {
            "masks_vary": self.masks_vary,
            "states": None if self.is_numbered else store_labels(self.index.labels),
            "legal": self.legal,
            **{name: self.column(name) for name in _STORED},
        }

    def restore(self, tree: Tree) -> None:
        self.masks_vary = bool(tree.get("masks_vary"))
        if not self.is_numbered:
            self.index = Index(dict.fromkeys(restore_labels(tree["states"])))
            self.meet(checked(tree["legal"], np.bool_, len(self.index), self.width))
        for name in _STORED:
            ours = self.column(name)
            ours[:] = checked(tree[name], ours.dtype, *ours.shape)
        legal = self.legal
        is_greedy_legal = legal[np.arange(self.size), self.column("greedy")]
        counts = (self.arrays[name] for name in ("epsilon", "C", "visits"))
        if (legal.any(axis=1) & ~is_greedy_legal).any() or not all((c >= 0).all() for c in counts):
            raise ValueError("the policy is out of range")

    def _name_arrays(self) -> None:
        """As the rules take them. A copy that only acts has no values."""
        greedy, legal, legal_count, epsilon = (self.arrays[name] for name in _ACTING)
        self.policy = SoftGreedy(greedy, legal, legal_count, epsilon, self.method.exploration)
        self.values = Values._make(map(self.arrays.get, Values._fields))

    def legal_in(self, states: slice | Ints) -> Flags:
        listed = np.arange(self.width) < self.arrays["legal_count"][states, None]
        legal = np.zeros(listed.shape, np.bool_)
        np.put_along_axis(legal, self.arrays["legal"][states].astype(int), listed, axis=1)
        return legal

    def as_flags(self, legal: Sequence[int] | None) -> Flags:
        row = np.full((1, self.width), legal is None)
        row[0, list(legal or ())] = True
        return row

    def _rankings(self) -> list[Ranking]:
        """Each state's tried actions: the greedy one, and then the others by their value."""
        is_best, tried = self.best_tried()[:, None] == np.arange(self.width), self.tried()
        order = np.lexsort((-self.column("Q"), ~is_best, ~tried)).tolist()
        return [
            Ranking(tuple(self.actions[action] for action in row[:count]))
            for row, count in zip(order, tried.sum(axis=1).tolist(), strict=True)
        ]


@kernel
def _learn_each(
    values: Values,
    policy: SoftGreedy,
    how: Updating,
    steps: Columns,
    starts: Ids,
    counted: Ints | None,
) -> float:
    total = 0.0
    for episode in range(len(starts) - 1):
        begin, end = np.int64(starts[episode]), np.int64(starts[episode + 1])
        until = end if counted is None else begin + counted[episode]
        total += learn(values, policy, how, steps, int(begin), int(end), int(until))
    return total
