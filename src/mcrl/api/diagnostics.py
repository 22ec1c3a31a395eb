"""What an off-policy answer warns of."""

from collections import defaultdict
from itertools import islice
from typing import Any

import polars as pl

from mcrl.api.session import Session
from mcrl.core.errors import McrlError
from mcrl.core.figures import counted, finite
from mcrl.core.generators import Generators
from mcrl.core.labels import Index, Label, outline, show, show_some
from mcrl.engine.run import Status
from mcrl.engine.summary import Summary
from mcrl.logs import state_columns
from mcrl.policies.binding import Binding, Choice
from mcrl.policies.rules import Rule
from mcrl.sources.log_source import LogSource
from mcrl.stats import overlap
from mcrl.stats.intervals import FEWEST_FOR_ASSUMED_RANGE, Range

POOR_OVERLAP = "Poor overlap"


def weight_fields(summary: Summary, estimator: str, value: float | None) -> dict[str, Any]:
    start = summary.start.first
    assert summary.frontier is not None
    estimates = {"ordinary": start.ordinary_mean(), "weighted": start.weighted_mean()}
    return {
        "estimator": estimator,
        "ess": finite(start.effective_size()[0]),
        "mean_weight": finite(start.mean_weight()[0]),
        "largest_weight": finite(summary.frontier.points()[0].max()),
        "estimates": {name: finite(each[0]) for name, each in estimates.items()}
        | {estimator: value},
    }


def review(
    session: Session,
    summary: Summary,
    bounds: Range,
    rule: Rule | None,
    status: Status,
    role: str = "policy",
) -> tuple[pl.DataFrame | None, list[str]]:
    """Warnings about one target and, given its `rule` on a log, the actions that the log lacks."""
    warnings = _weight_warnings(session, summary, bounds, f"the {role}")
    if rule is None or rule.reset is not None:  # a state does not settle what memory does
        return None, warnings
    actions, seen = Index(), defaultdict(set)
    for state, action in summary.shown:
        seen[state].add(actions.add(action))
    binding = Binding(rule, actions.labels, f"The {role}", open_actions=True)
    assert isinstance(session.source, LogSource)
    with Generators().seeded(0, {"": rule.code}):
        answers = binding.logged_choices(list(seen), session.source.observe)
    choices = [choice or {} for choice in answers]
    unseen, more = _unseen_actions(session, binding, seen, choices)
    if status == "finished":  # only then is it known what the log lacks
        _check_rows(binding, summary, list(seen))
        warnings += _check_spelling(binding, choices, len(actions))
    return unseen, warnings + more


def _check_rows(binding: Binding, summary: Summary, states: list[Label]) -> None:
    binding.check_rows(states, are_labels=False)
    fell, steps = summary.catch_alls.get(binding.title, (0, 1))
    if fell == steps and not binding.rule.table.origin.learned:  # type: ignore[union-attr]
        raise McrlError(
            f"No row of {binding.title.lower()} fits a step of the log, whose states are "
            f"{show_some(states, 3)}. Only its catch-all would act."
        )


def _weight_warnings(session: Session, summary: Summary, bounds: Range, title: str) -> list[str]:
    """Raises where the weights prove the input wrong."""
    start, frontier, warnings = summary.start.first, summary.frontier, []
    assert frontier is not None
    largest, mean = frontier.points()[0].max(), start.mean_weight()[0]
    bound = session.options.max_weight
    if bound is not None and largest > bound * (1 + 1e-9):
        raise McrlError(
            f"An episode has a weight of {largest:,.6g}, above --max-weight {bound:g}. The bound "
            "must hold for the product of an episode's ratios, in every possible episode."
        )
    if session.on_log and overlap.weights_are_impossible(start, frontier):
        problem = (
            f"Some propensities in {session.source.name} are wrong: the episodes' weights average "
            f"{_weight(mean)}, and true ones average at most 1. Check that each is the probability "
            "that the logging policy gave to the logged action, unrounded, and that no episodes "
            "were filtered out by their actions."
        )
        if summary.episodes >= FEWEST_FOR_ASSUMED_RANGE:
            raise McrlError(problem)
        warnings.append(problem)

    size = overlap.informative_size(start, bounds)
    reasons = []
    if size < overlap.ENOUGH_EFFECTIVE_EPISODES:
        reasons.append(
            f"the answer rests on about {size:.2g} effective episodes of {summary.episodes:,}"
        )
    if overlap.mean_weight_is_off(start):
        reasons.append(f"the weights average {_weight(mean)}, not 1")
    if reasons:
        warnings.append(
            f"{POOR_OVERLAP} with {title}: {', and '.join(reasons)} (the largest weight is "
            f"{_weight(largest)}). Go by the interval, not the estimate."
        )
    return warnings


def _weight(weight: float) -> str:
    return f"{weight:,.5g}" if weight < 1e308 else "over 1e308"


def propensity_warnings(summary: Summary) -> list[str]:
    certain = defaultdict(list)
    for (state, action), propensity in summary.shown.items():
        if propensity == 1:
            certain[state].append(action)
    clashes = [state for state, actions in certain.items() if len(actions) > 1]
    if not clashes:
        return []
    return [
        f"In state {show(clashes[0])}, actions {show_some(certain[clashes[0]])} were each logged "
        f"with propensity 1 ({counted(len(clashes), 'state')} like this). No fixed policy of the "
        "state does that: the propensities may be made up, or depend on something left out."
    ]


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
    session: Session, binding: Binding, seen: dict[Label, set[int]], choices: list[Choice]
) -> tuple[pl.DataFrame, list[str]]:
    """The states in which the policy takes actions that the log never shows there."""
    rows: list[tuple[Label, float, str]] = []
    for (state, shown), choice in zip(seen.items(), choices, strict=True):
        missing = list(islice((action for action in choice if action not in shown), 6))
        if missing:
            names = ", ".join(str(binding.actions[action]) for action in missing[:5])
            mass = 1 - sum(choice.get(action, 0.0) for action in shown)
            rows.append((state, mass, names + ", ..." * (len(missing) > 5)))
    rows.sort(key=lambda row: (-row[1], repr(row[0])))
    frame = pl.DataFrame(state_columns([row[0] for row in rows], session.source.state_names))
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
