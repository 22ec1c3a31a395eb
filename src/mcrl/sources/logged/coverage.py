"""What a log shows of a policy's actions, and what that says of the policy or of the log."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

import numpy as np
import polars as pl

from mcrl.core.errors import McrlError
from mcrl.core.figures import counted
from mcrl.core.generators import Generators
from mcrl.core.labels import Label, Observe, outline, show, show_some
from mcrl.core.shown import Pair
from mcrl.logs import state_columns
from mcrl.policies.binding import Binding, Choice
from mcrl.policies.rules import ColumnRule, ConstantRule, Rule
from mcrl.sources.audit import Audit
from mcrl.sources.base import KnownRule
from mcrl.sources.logged.logging_rule import rule_for_actions, rule_for_pairs

_MOST_ACTIONS_NAMED, _FEW_STEPS = 5, 50


class Survey:
    """A policy's choices in every state of a log, beside the actions that are shown there.

    Args:
        has_propensities: Whether those of the audit are the log's own.
    """

    def __init__(
        self, rule: Rule | None, title: str, audit: Audit, observe: Observe, has_propensities: bool
    ) -> None:
        self.shown, self._audit, self._binding = audit.shown, audit, None
        self.known_rule: KnownRule | None = None
        # A state does not settle what memory does.
        if rule is None or rule.reset is not None or isinstance(rule, ColumnRule):
            return
        shown, self._seen = self.shown, defaultdict[int, set[int]](set)
        for state, action in zip(shown.states.tolist(), shown.actions.tolist(), strict=True):
            self._seen[state].add(action)
        self._states = [shown.state_labels[state] for state in self._seen]
        self._logged = set[int]().union(*self._seen.values())
        self._binding = Binding(rule, shown.action_labels, title, open_actions=True)
        with Generators().seeded(0, {"": rule.code}):
            choices = self._binding.logged_choices(self._states, observe)
        self._choices = [choice or {} for choice in choices]
        if has_propensities and set[int]().union(*self._choices) <= self._logged:
            self.known_rule = self._find_rule()

    def review(self, whole: bool, names: Sequence[str]) -> tuple[pl.DataFrame | None, list[str]]:
        """The policy's actions that the log lacks, and warnings. `names` are the state's."""
        if (binding := self._binding) is None:
            return None, []
        seen = dict(zip(self._states, self._seen.values(), strict=True))
        # A state that is met once can show only one action, which says nothing of the others.
        if self.known_rule is not None or 2 * len(seen) > self._audit.steps > _FEW_STEPS:
            seen = dict.fromkeys(seen, self._logged)
        unseen, warnings = _unseen_actions(binding, seen, self._choices, names)
        if not whole:  # only then is it known what the log lacks
            return unseen, warnings
        _check_rows(binding, self._audit, self._states)
        logged = len(self.shown.action_labels)
        warnings = _check_spelling(binding, self._choices, logged) + warnings
        if isinstance(binding.rule, ConstantRule) and binding.actions[logged:]:
            raise McrlError(
                f"{binding.title} always takes {show(binding.rule.action)}, which the log never "
                f"shows. Its actions are {show_some(binding.actions[:logged])}."
            )
        return unseen, warnings

    def _find_rule(self) -> KnownRule | None:
        shown, by_state = self.shown, dict(zip(self._seen, self._choices, strict=True))
        if all(by_state[state].keys() <= actions for state, actions in self._seen.items()):
            pairs = zip(shown.states.tolist(), shown.actions.tolist(), strict=True)
            chances = np.array([by_state[state].get(action, 0.0) for state, action in pairs])
            if (known := rule_for_pairs(shown, chances)) is not None:
                return known
        most = [0.0] * len(shown.action_labels)
        for choice in self._choices:
            for action, chance in choice.items():
                most[action] = max(most[action], chance)
        return rule_for_actions(shown, np.array(most))


def propensity_warnings(certain_pairs: list[Pair]) -> list[str]:
    certain = defaultdict(list)
    for state, action in certain_pairs:
        certain[state].append(action)
    clashes = [state for state, actions in certain.items() if len(actions) > 1]
    if not clashes:
        return []
    return [
        f"In state {show(clashes[0])}, actions {show_some(certain[clashes[0]])} were each logged "
        f"with propensity 1 ({counted(len(clashes), 'state')} like this). No fixed policy of the "
        "state does that: the propensities may be made up, or depend on something left out."
    ]


def _check_rows(binding: Binding, audit: Audit, states: list[Label]) -> None:
    binding.check_rows(states, are_labels=False)
    fell, steps = audit.catch_alls.get(binding.title, (0, 1))
    if fell == steps and (table := binding.rule.table) and not table.origin.learned:
        raise McrlError(
            f"No row of {binding.title.lower()} fits a step of the log, whose states are "
            f"{show_some(states, 3)}. Only its catch-all would act."
        )


def _check_spelling(binding: Binding, choices: list[Choice], logged: int) -> list[str]:
    """The log's `logged` actions come first. Two of them that look alike may well be distinct."""
    taken, warnings = set[int]().union(*choices), []
    texts = {n: action for n, action in enumerate(binding.actions) if isinstance(action, str)}
    meant = {outline(text): number for number, text in texts.items() if number in taken}
    for number, text in texts.items():
        if number not in taken and (twin := meant.get(outline(text))) is not None:
            problem = (
                f"{binding.title} takes action {show(texts[twin])} but never {show(text)}, which "
                "the log shows. If they are one action, spell them alike."
            )
            if twin >= logged > number:
                raise McrlError(f"{problem} If not, the log says nothing of {show(texts[twin])}.")
            warnings.append(problem)
    return warnings[:1]


def _unseen_actions(
    binding: Binding, seen: dict[Label, set[int]], choices: list[Choice], state_names: Sequence[str]
) -> tuple[pl.DataFrame, list[str]]:
    """The states in which the policy takes actions that the log never shows there."""
    rows: list[tuple[Label, float, str]] = []
    for (state, shown), choice in zip(seen.items(), choices, strict=True):
        missing = list(islice((a for a in choice if a not in shown), _MOST_ACTIONS_NAMED + 1))
        if missing:
            names = [str(binding.actions[action]) for action in missing[:_MOST_ACTIONS_NAMED]]
            names += ["..."] if len(missing) > _MOST_ACTIONS_NAMED else []
            mass = 1 - sum(choice.get(action, 0.0) for action in shown)
            rows.append((state, mass, ", ".join(names)))
    rows.sort(key=lambda row: (-row[1], repr(row[0])))
    frame = pl.DataFrame(state_columns([row[0] for row in rows], state_names))
    frame = frame.with_columns(
        pl.Series("probability", [row[1] for row in rows], pl.Float64),
        pl.Series("actions", [row[2] for row in rows], pl.String),
    )
    if not rows:
        return frame, []
    return frame, [
        f"{binding.title} takes actions that the log never shows in {counted(len(rows), 'state')}: "
        f"{show_some([row[0] for row in rows], 5)}. In {show(rows[0][0])} it takes {rows[0][2]} "
        f"with probability {rows[0][1]:.3g}. The interval allows for this; the estimate cannot."
    ]
