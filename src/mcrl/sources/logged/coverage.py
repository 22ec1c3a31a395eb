"""What a log shows of a policy's actions, and what that says of the policy or of the log."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from mcrl.core.errors import McrlError
from mcrl.core.figures import counted
from mcrl.core.generators import Generators
from mcrl.core.labels import Index, Label, Observe, outline, show, show_some
from mcrl.core.shown import Pair
from mcrl.logs import state_columns
from mcrl.policies.binding import Binding, Choice
from mcrl.policies.rules import Rule
from mcrl.sources.audit import Audit

_MOST_ACTIONS_NAMED = 5


def review(
    rule: Rule | None, title: str, audit: Audit, whole: bool, observe: Observe, names: Sequence[str]
) -> tuple[pl.DataFrame | None, list[str]]:
    """The policy's actions that the log lacks, and warnings. `names` are the state's."""
    if rule is None or rule.reset is not None:  # a state does not settle what memory does
        return None, []
    actions, seen = Index(), defaultdict(set)
    for state, action in audit.shown.pairs():
        seen[state].add(actions.add(action))
    binding = Binding(rule, actions.labels, title, open_actions=True)
    with Generators().seeded(0, {"": rule.code}):
        choices = [choice or {} for choice in binding.logged_choices(list(seen), observe)]
    unseen, warnings = _unseen_actions(binding, seen, choices, names)
    if not whole:  # only then is it known what the log lacks
        return unseen, warnings
    _check_rows(binding, audit, list(seen))
    return unseen, _check_spelling(binding, choices, len(actions)) + warnings


def certain_pairs(read: Callable[[], Iterable[Any]]) -> list[Pair]:
    """Those with a propensity of 1. The run does not need these columns, so their faults pass."""
    pairs: list[Pair] = []
    with suppress(McrlError):
        for logged in (part.load() for part in read()):
            certain = np.column_stack([logged.states, logged.actions])[logged.propensities == 1]
            for state, action in np.unique(certain, axis=0).tolist():
                pairs.append((logged.state_labels[state], logged.action_labels[action]))
    return list(dict.fromkeys(pairs))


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
