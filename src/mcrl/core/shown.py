"""The state-action pairs that logged episodes show, and the propensities that each was given."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mcrl.core.arrays import Floats, Ints
from mcrl.core.labels import Index, Label
from mcrl.core.stored import Tree, checked, restore_labels, store_labels

Pair = tuple[Label, Label]


@dataclass(frozen=True, eq=False)
class Shown:
    """Each array has an entry for each pair. `states` and `actions` index the labels."""

    state_labels: Sequence[Label] = ()
    action_labels: Sequence[Label] = ()
    states: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    actions: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    least: Floats = field(default_factory=lambda: np.empty(0))  # 0 where it is not known
    largest: Floats = field(default_factory=lambda: np.empty(0))

    @classmethod
    def of(cls, pairs: Sequence[Pair], least: Floats, largest: Floats) -> "Shown":
        states, actions = Index(), Index()
        numbers = states.add_all([p[0] for p in pairs]), actions.add_all([p[1] for p in pairs])
        return cls(states.labels, actions.labels, *numbers, least, largest)

    @classmethod
    def joined(cls, several: Sequence["Shown"]) -> "Shown":
        states, actions = Index(), Index()
        codes = [
            states.add_all(each.state_labels)[each.states] << 32
            | actions.add_all(each.action_labels)[each.actions]
            for each in several
        ]
        distinct, keys = np.unique(np.concatenate(codes), return_inverse=True)
        least, largest = np.full(len(distinct), np.inf), np.zeros(len(distinct))
        np.minimum.at(least, keys, np.concatenate([each.least for each in several]))
        np.maximum.at(largest, keys, np.concatenate([each.largest for each in several]))
        return cls(states.labels, actions.labels, *np.divmod(distinct, 1 << 32), least, largest)

    def __len__(self) -> int:
        return len(self.states)

    def pairs(self, which: slice | Ints = slice(None)) -> list[Pair]:
        states = map(self.state_labels.__getitem__, self.states[which].tolist())
        actions = map(self.action_labels.__getitem__, self.actions[which].tolist())
        return list(zip(states, actions, strict=True))

    def certain(self) -> list[Pair]:
        """Those that were logged with a propensity of 1."""
        return self.pairs(np.flatnonzero(self.largest == 1))

    def store(self) -> Tree:
        return {
            "shown": store_labels(self.pairs()),
            "shown_propensities": self.largest,
            "least_propensities": self.least,
        }

    @classmethod
    def restored(cls, tree: Tree) -> "Shown":
        pairs = [(state, action) for state, action in map(restore_labels, tree["shown"])]
        largest = checked(tree["shown_propensities"], np.float64, len(pairs))
        least = tree.get("least_propensities", largest * 0)  # which format 1 did not keep
        return cls.of(pairs, checked(least, np.float64, len(pairs)), largest)


NOTHING_SHOWN = Shown()
