"""Which of these policies is best?"""

from collections.abc import Mapping
from typing import Any

from mcrl.api.compare import side_by_side
from mcrl.api.job import Job, open_job, verb
from mcrl.core.errors import McrlError
from mcrl.core.labels import show, show_some
from mcrl.learners.comparison.ranking import Candidates
from mcrl.learners.comparison.verdict import own_name
from mcrl.options.verbs import RankOptions
from mcrl.policies.policy import Policy, as_policy, policies_of
from mcrl.results.types import Ranking

MOST_CANDIDATES = 100


@verb(RankOptions)
def rank(options: RankOptions) -> Ranking:
    """Estimate several policies' values, with intervals that hold together, and say which of them
    may be best.

    Each is also compared with the `baseline`, which may be the name of one of them. On a log it
    is the logging policy by default.
    """
    with open_job("rank", options) as (job, options):
        named = _by_name(job, options.policies)
        titled = {f"The policy {show(name)}": form for name, form in named.items()}
        place = _place_among(named, options.baseline)
        policies = policies_of(options, *["baseline"] * (place is None), "behavior", **titled)
        if place is not None:
            baseline_name = list(named)[place]
        elif policies["baseline"] is not None:
            place, baseline_name = len(named), own_name(policies["baseline"]) or "the baseline"
        else:
            baseline_name = "" if job.source.draws_episodes else "the logging policy"
        question = Candidates(tuple(named), place, baseline_name)
        result: Ranking = side_by_side(job, options, policies, question)
        return result


def _by_name(job: Job, given: Any) -> dict[str, Any]:
    forms = job.source.one_action_policies(job.task) if given is None else given
    if not 2 <= len(forms) <= MOST_CANDIDATES:
        what = "The log has" if given is None else "There are"
        raise McrlError(
            f"rank takes from 2 to {MOST_CANDIDATES} policies, each given with --policy. {what} "
            f"{len(forms):,}{' actions' if given is None else ''}."
        )
    if isinstance(forms, Mapping):
        names, forms = list(map(str, forms)), list(forms.values())
    else:
        names = [own_name(Policy(form)) or f"policy {n}" for n, form in enumerate(forms, 1)]
    for name in names:
        if names.count(name) > 1:
            raise McrlError(
                f"Two policies are called {show(name)}. Give each once, or by a name of its own."
            )
    if any(form is None for form in forms):
        raise McrlError(
            "One of the policies is None. For the logging policy, leave --baseline out."
        )
    return dict(zip(names, forms, strict=True))


def _place_among(named: Mapping[str, Any], baseline: Any) -> int | None:
    """Where the baseline is one of the candidates, or its name or its action."""
    is_name = isinstance(baseline, str | int)
    for place, (name, form) in enumerate(named.items()):
        spelled = form.name if isinstance(form, Policy) else form if isinstance(form, str) else name
        if form is baseline or (
            is_name and {str(baseline), f"always:{baseline}"} & {name, spelled}
        ):
            return place
    try:
        as_policy(baseline if is_name else None)
    except McrlError as error:
        error.append(f"The baseline may also be a candidate: {show_some(list(named))}.")
        raise
    return None
