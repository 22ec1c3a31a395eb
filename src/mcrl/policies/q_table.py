"""The policy that control improves: a table of Q, and the action that is greedy in each state."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from mcrl.core.arrays import Array, Flags, Floats, Ids, Ints, with_rows
from mcrl.core.by_count import at_count
from mcrl.core.episodes import NO_FLAGS, Columns
from mcrl.core.errors import McrlError
from mcrl.core.jit import inline, kernel
from mcrl.core.labels import Index, Label
from mcrl.core.limits import check_pairs
from mcrl.core.stored import Tree, checked, restore_labels, store_labels
from mcrl.methods.control import Exploration, SoftGreedy, Updating, Values, learn
from mcrl.methods.cuts import return_after_cut
from mcrl.methods.novelty import Novelty, favour_novelty, widen
from mcrl.policies.rules import UNIFORM, Origin, RankedActions, TableRule

REWARDS, RETURNS, ENDINGS = range(3)  # the rows of a table's `extremes`
_ACTING = ("greedy", "legal", "legal_count", "epsilon")
_WORKING = ("legal", "legal_count", "first_step")  # which are not stored as they are
_IN_FORMAT_1 = ("greedy", "epsilon", "Q", "C", "visits")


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
    seeks_novelty: bool = False


class Learning(NamedTuple):
    values: Values
    policy: SoftGreedy
    how: Updating
    endings: Floats  # the lowest and the highest reward that an episode has ended on


class QTable:
    """`legal` has each numbered state's legal actions. Without it, states are labelled as they
    turn up."""

    def __init__(self, method: Method, actions: Sequence[Label], legal: Flags | None) -> None:
        self.method, self.actions, self.width = method, actions, len(actions)
        self.is_numbered, self.index, self.size = legal is not None, Index(), 0
        self.masks_vary = False  # whether some state has been met with different legal actions
        self.arrays = self._blank_arrays()
        self.extremes: Floats = np.tile([np.inf, -np.inf], (3, 1))  # the lowest and highest so far
        self._choices: Ints | None = None
        self.meet(np.zeros((0, self.width), np.bool_) if legal is None else legal)

    def _blank_arrays(self) -> dict[str, Array]:
        arrays: dict[str, Array] = {
            "greedy": np.zeros(0, np.uint32),
            "legal": np.zeros((0, self.width), np.uint32),
            "legal_count": np.zeros(0, np.uint32),
            "epsilon": np.zeros(0),
            "Q": np.zeros((0, self.width)),
            "C": np.zeros((0, self.width)),
            "visits": np.zeros((0, self.width), np.int64),
            "first_step": np.zeros((0, self.width), np.int64),
        }
        return arrays | ({"U": np.zeros((0, self.width))} if self.method.seeks_novelty else {})

    @property
    def legal(self) -> Flags:
        return self.legal_in(slice(self.size))

    def column(self, name: str) -> Array:
        return self.arrays[name][: self.size]

    def learn(
        self, steps: Columns, starts: Ids, counted: Ints | None = None, cut: Flags = NO_FLAGS
    ) -> float:
        """From each episode in turn, counting so many visits or all. Returns their total return."""
        return _learn_each(self.learning, self.novelty, steps, starts, counted, cut)

    @property
    def actor(self) -> Any:
        """What chooses the actions in compiled code."""
        return self.policy

    def settled(self) -> "QTable":
        """With the values and the best actions that a result gives."""
        return self

    def choosing(self, actions: Ints) -> Self:
        """The same, with these as the first states' best actions, and none in any later state."""
        if not ((actions >= -1) & (actions < self.width)).all():
            raise ValueError("an action is out of range")
        twin = copy.copy(self)
        twin._choices = np.pad(actions, (0, self.size - len(actions)), constant_values=-1)
        return twin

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
        policy = self.policy
        count = policy.legal_count[state]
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

    def copy(self, *, only_to_act: bool = False) -> Self:
        twin = copy.copy(self)
        acting = _ACTING if self.is_numbered else (*_ACTING, "Q")  # a mask may hide the greedy
        names = acting if only_to_act else self.arrays
        twin.arrays = {name: self.arrays[name].copy() for name in names}
        twin.index, twin.extremes = Index(self.index.ids), self.extremes.copy()
        twin._name_arrays()
        return twin

    def best_tried(self) -> Ints:
        """Each state's greedy action among those that it has tried, or -1 if there is none."""
        if self._choices is not None:
            return self._choices
        greedy, tried = self.column("greedy").astype(np.int64), self.tried()
        values, own = np.where(tried, self.column("Q"), -np.inf), (np.arange(self.size), greedy)
        # The greedy action keeps a tie. It may also be favoured only as it is untried, or rare.
        best = np.where(values[own] >= values.max(axis=1), greedy, values.argmax(axis=1))
        return np.where(tried.any(axis=1), best, -1)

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
            "extremes": self.extremes,
            **{name: self.column(name) for name in self.arrays if name not in _WORKING},
        }

    def restore(self, tree: Tree) -> None:
        self.masks_vary = bool(tree.get("masks_vary"))
        if not self.is_numbered:
            self.index = Index(dict.fromkeys(restore_labels(tree["states"])))
            self.meet(checked(tree["legal"], np.bool_, len(self.index), self.width))
        self.extremes[:] = checked(tree.get("extremes", self.extremes), np.float64, 3, 2)
        for name in self.arrays.keys() - _WORKING:
            if name in _IN_FORMAT_1 or "extremes" in tree:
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
        self.learning = Learning(
            self.values, self.policy, self.method.updating, self.extremes[ENDINGS]
        )
        self.novelty = (
            Novelty(self.arrays["U"], self.extremes[REWARDS], self.extremes[RETURNS])
            if "U" in self.arrays
            else None
        )

    def legal_in(self, states: slice | Ints) -> Flags:
        listed = np.arange(self.width) < self.arrays["legal_count"][states, None]
        legal = np.zeros(listed.shape, np.bool_)
        np.put_along_axis(legal, self.arrays["legal"][states].astype(int), listed, axis=1)
        return legal

    def as_flags(self, legal: Sequence[int] | None) -> Flags:
        row = np.full((1, self.width), legal is None)
        row[0, list(legal or ())] = True
        return row

    def _rankings(self) -> list[RankedActions]:
        """Each state's tried actions: the greedy one, and then the others by their value."""
        is_best, tried = self.best_tried()[:, None] == np.arange(self.width), self.tried()
        order = np.lexsort((-self.column("Q"), ~is_best, ~tried)).tolist()
        return [
            RankedActions(tuple(self.actions[action] for action in row[:count]))
            for row, count in zip(order, tried.sum(axis=1).tolist(), strict=True)
        ]


@inline
def learn_episode(
    learning: Learning,
    novelty: Novelty | None,
    steps: Columns,
    begin: int,
    end: int,
    counted: int,
    is_cut: bool,
) -> float:
    """Returns what it earned. Without a tail, a cut is the task's own end."""
    (values, policy, how, endings), rest = learning, 0.0
    is_guessed = is_cut and counted < end
    if is_guessed:
        rest = return_after_cut(steps.rewards, counted, end, how.gamma, endings)
    elif begin < end and not is_cut:
        widen(endings, steps.rewards[np.uint32(end - 1)])
    G = learn(values, policy, how, steps, begin, end, counted, rest)
    if novelty is not None:
        if not (is_guessed and how.gamma == 1):
            widen(novelty.returns, G)
        favour_novelty(novelty, values, policy, how, steps, begin, end, counted)
    return G - rest * how.gamma ** (end - begin) if is_guessed else G


@kernel
def _learn_each(
    learning: Learning,
    novelty: Novelty | None,
    steps: Columns,
    starts: Ids,
    counted: Ints | None,
    cut: Flags,
) -> float:
    total = 0.0
    for episode in range(len(starts) - 1):
        begin, end = int(np.int64(starts[episode])), int(np.int64(starts[episode + 1]))
        until = end if counted is None else begin + counted[episode]
        is_cut = len(cut) > 0 and cut[episode]
        total += learn_episode(learning, novelty, steps, begin, end, int(until), is_cut)
    return total
