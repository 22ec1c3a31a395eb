"""One run of control: its Q, its policy and its learning curve."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcrl.core.arrays import Array, Flags, Floats, Ints, with_rows
from mcrl.core.labels import Index
from mcrl.core.stored import Tree, checked, restore_labels, store_labels
from mcrl.methods.control import Exploration, Rule, SoftGreedy, Values

_CURVE_GROWTH = 1.1
_ACTING = ("greedy", "legal", "legal_count", "epsilon")


@dataclass(frozen=True)
class Method:
    rule: Rule
    exploration: Exploration
    initial: float  # Q of an untried action: +inf has it tried first, -inf keeps it from the policy


class Agent:
    """`legal` has each numbered state's legal actions. With no rows, states are labelled as they
    turn up."""

    def __init__(self, method: Method, seed: int, legal: Flags) -> None:
        self.method, self.seed, self.width = method, seed, legal.shape[1]
        self.index = None if len(legal) else Index()
        self.size = self.episodes = self.steps = 0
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
        # Rows of episodes so far, and since the row before: episodes, their total return, how many
        # were cut; then the greedy policy's exact value. The last row is still open.
        self.curve: Floats = np.array([[0, 0, 0, 0, np.nan]])
        self.meet(legal)

    @property
    def policy(self) -> SoftGreedy:
        greedy, legal, legal_count, experience = (self.arrays[name] for name in _ACTING)
        return SoftGreedy(greedy, legal, legal_count, experience, self.method.exploration)

    @property
    def values(self) -> Values:
        return Values(*(self.arrays[name] for name in Values._fields))

    @property
    def legal(self) -> Flags:
        return self._legal_in(slice(self.size))

    def _legal_in(self, states: slice | Ints) -> Flags:
        listed = np.arange(self.width) < self.arrays["legal_count"][states, None]
        legal = np.zeros(listed.shape, np.bool_)
        np.put_along_axis(legal, self.arrays["legal"][states].astype(int), listed, axis=1)
        return legal

    def meet(self, legal: Flags) -> None:
        """Add a row for each new state."""
        new = slice(self.size, self.size + len(legal))
        self.size = new.stop
        for name, array in self.arrays.items():
            self.arrays[name] = with_rows(
                array, self.size, self.method.initial if name == "Q" else 0
            )
        self.arrays["legal"][new] = np.argsort(~legal, axis=1, kind="stable")
        self.arrays["epsilon"][new] = self.method.exploration.epsilon
        self.arrays["legal_count"][new] = legal.sum(axis=1)
        self.arrays["greedy"][new] = self.arrays["legal"][new, 0]

    def allow(self, states: Ints, legal: Flags) -> None:
        """Add to the legal actions of states that were met before with others."""
        known = self._legal_in(states)
        if (known != legal).any():
            self.masks_vary = True
            self.arrays["legal"][states] = np.argsort(~(known | legal), axis=1, kind="stable")
            self.arrays["legal_count"][states] = (known | legal).sum(axis=1)

    def among(self, state: int, legal: Sequence[int]) -> SoftGreedy:
        """The policy in one state, which it calls 0, when only these actions are legal."""
        greedy = int(self.arrays["greedy"][state])
        if greedy not in legal:
            greedy = max(legal, key=self.arrays["Q"][state].__getitem__)
        return self.policy._replace(
            greedy=np.array([greedy], np.uint32),
            legal=np.array([legal], np.uint32),
            legal_count=np.array([len(legal)], np.uint32),
            epsilon=self.arrays["epsilon"][state:],
        )

    def copy(self, *, only_to_act: bool = False) -> "Agent":
        twin = copy.copy(self)
        acting = _ACTING if self.index is None else (*_ACTING, "Q")  # a mask may hide the greedy
        names = acting if only_to_act else self.arrays
        twin.arrays = {name: self.arrays[name].copy() for name in names}
        twin.curve = self.curve.copy()
        if self.index is not None:
            twin.index = Index(self.index.ids)
        return twin

    def count(self, episodes: int, steps: int, total_return: float, cut: int) -> None:
        self.episodes += episodes
        self.steps += steps
        self.curve[-1, :4] += episodes, episodes, total_return, cut

    def close_curve_point(self) -> None:
        """Open a new point, if the run has grown enough since the last."""
        before = self.curve[-2, 0] if len(self.curve) > 1 else 0
        if self.episodes >= max(_CURVE_GROWTH * before, before + 20):
            self.curve = np.vstack([self.curve, [self.episodes, 0, 0, 0, np.nan]])

    def best_tried(self) -> Ints:
        """Each state's greedy action among those that it has tried, or -1 if there is none."""
        Q, _, visits, _ = (array[: self.size] for array in self.values)
        best = self.arrays["greedy"][: self.size].astype(np.int64)
        untried = np.flatnonzero(visits[np.arange(self.size), best] == 0)
        tried = visits[untried] > 0
        best[untried] = np.where(tried.any(1), np.where(tried, Q[untried], -np.inf).argmax(1), -1)
        return best

    def gist(self) -> object:
        return self.steps, self.arrays["Q"][: self.size].tobytes()

    def store(self) -> Tree:
        kept = ("greedy", "epsilon", "Q", "C", "visits")
        return {
            "episodes": self.episodes,
            "steps": self.steps,
            "curve": self.curve,
            "masks_vary": self.masks_vary,
            "states": None if self.index is None else store_labels(self.index.labels),
            "legal": self.legal,
            **{name: self.arrays[name][: self.size] for name in kept},
        }

    def restore(self, tree: Tree) -> None:
        self.episodes, self.steps = int(tree["episodes"]), int(tree["steps"])
        self.masks_vary = bool(tree.get("masks_vary"))
        self.curve = checked(tree["curve"], np.float64, max(len(tree["curve"]), 1), 5)
        if self.index is not None:
            self.index = Index(dict.fromkeys(restore_labels(tree["states"])))
            self.meet(checked(tree["legal"], np.bool_, len(self.index), self.width))
        for name in ("greedy", "epsilon", "Q", "C", "visits"):
            ours = self.arrays[name][: self.size]
            ours[:] = checked(tree[name], ours.dtype, *ours.shape)
        legal = self.legal
        is_greedy_legal = legal[np.arange(self.size), self.arrays["greedy"][: self.size]]
        counts = (self.arrays[name] for name in ("epsilon", "C", "visits"))
        if (legal.any(axis=1) & ~is_greedy_legal).any() or not all((c >= 0).all() for c in counts):
            raise ValueError("the policy is out of range")
        if not np.isfinite(self.curve[:, :4]).all():
            raise ValueError("the learning curve is out of range")


class Agents(list[Agent]):
    """Independent runs, which move through the chunks together."""

    @property
    def episodes(self) -> int:
        return self[0].episodes

    def merge(self, later: list[Agent]) -> None:
        self[:] = later

    def store(self) -> Tree:
        return {"agents": [agent.store() for agent in self]}

    def restore(self, tree: Tree) -> None:
        for agent, stored in zip(self, tree["agents"], strict=True):
            agent.restore(stored)
