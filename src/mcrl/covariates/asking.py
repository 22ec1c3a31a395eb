"""Asking a function, or a tree, what it would do in each case."""

from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from mcrl.core.arrays import Floats
from mcrl.core.errors import BadAction, McrlError
from mcrl.core.labels import show, show_some
from mcrl.core.stacks import stack
from mcrl.core.user_code import blaming, unshared
from mcrl.covariates.cases import Cases
from mcrl.policies.batched import BatchRule, in_rows
from mcrl.policies.binding import Binding
from mcrl.policies.rules import FunctionRule
from mcrl.policies.tree import STEPS_TAKEN

_BATCH, _ASKED_AGAIN = 1 << 16, 200
_FORM = "On a log with covariates a function gets a dict of them, with any state under 'state'."


class Case(dict[str, Any]):
    """A function that takes it for a bare state must fail, and not give one answer for all."""

    def _misread(self, *other: object) -> NoReturn:
        raise TypeError("The case is a dict, and not a state.")

    __eq__ = __ne__ = __bool__ = _misread


def chances_of(rule: FunctionRule, cases: Cases, title: str) -> Floats:
    """By row and action."""
    episodes = cases.episodes
    binding = Binding(rule, episodes.action_labels, title, open_actions=True)
    chances = _chances(binding, cases, episodes.steps)
    if not np.allclose(again := _chances(binding, cases, _ASKED_AGAIN), chances[: len(again)]):
        raise McrlError(
            f"{title} gives another answer when it is asked again. If it acts at random, it must "
            "return its probabilities, and if it has memory it needs a reset()."
        )
    return chances


def _chances(binding: Binding, cases: Cases, most: int) -> Floats:
    episodes, width = cases.episodes, len(cases.episodes.action_labels)
    chances = np.zeros((min(most, episodes.steps), width))
    for row, answer in enumerate(_answers(binding, cases, len(chances))):
        try:
            choice = binding.read(answer, f"of row {row + 1}", None)
        except BadAction as error:
            raise BadAction(f"{episodes.place(row)}: {error}") from None
        if choice is None:
            raise McrlError(f"{episodes.place(row)}: {binding.title.lower()} gives no action.")
        for action, chance in choice.items():
            if action >= width:
                raise McrlError(
                    f"{episodes.place(row)}: {binding.title.lower()} takes the action "
                    f"{show(binding.actions[action])}, which the log never shows. Its actions are "
                    f"{show_some(episodes.action_labels)}."
                )
            chances[row, action] = chance
    return chances


def _answers(binding: Binding, cases: Cases, count: int) -> Iterator[Any]:
    rule, episodes, steps = binding.rule, cases.episodes, cases.episodes.step_numbers()
    observed = episodes.observe(episodes.state_labels) if len(episodes.states) else []
    for first in range(0, count, _BATCH):
        rows = slice(first, min(first + _BATCH, count))
        columns: dict[str, Any] = {column.name: column[rows] for column in cases.known}
        states = [unshared(observed[state]) for state in episodes.states[rows].tolist()]
        with blaming(lambda: f"{binding.title} failed. {_FORM}"):
            if isinstance(rule, BatchRule) and rule.reset is None:
                batch = Case({name: each.to_numpy(writable=True) for name, each in columns.items()})
                batch |= {STEPS_TAKEN: steps[rows].astype(int)}
                batch |= {"state": stack(states)} if states else {}
                size = rows.stop - first
                yield from in_rows(rule.ask(batch, None, np.ones(size, np.bool_), None)[0], size)
                continue
            lists = {name: each.to_list() for name, each in columns.items()}
            lists |= {STEPS_TAKEN: steps[rows].tolist()} | ({"state": states} if states else {})
            for cells in zip(*lists.values(), strict=True):
                if not (case := Case(zip(lists, cells, strict=True)))[STEPS_TAKEN]:
                    binding.reset()
                yield rule.answer(None, case)
