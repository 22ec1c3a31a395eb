"""The words that the terminal, the notebook and the page share."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePath

from mcrl.core.episodes import GIVEN_EPISODES
from mcrl.core.figures import counted, figure, interval, roughly
from mcrl.options.keywords import as_keywords
from mcrl.report.data import (
    ComparisonData,
    ControlData,
    EstimateData,
    PredictionData,
    RankingData,
    RecordingData,
    ResultData,
    SolutionData,
)
from mcrl.report.text import printable

Fact = tuple[str, str]  # a heading, and what is said under it

_NOTICEABLE_SECONDS = 0.5
_LONGEST_NAME = 200
_LONGEST_MESSAGE = 2000
_COMMANDS = {
    PredictionData: "predict",
    ComparisonData: "compare",
    RankingData: "rank",
    ControlData: "control",
    SolutionData: "solve",
    RecordingData: "record",
}


@dataclass(frozen=True)
class Summary:
    """A result in words. Each string is one printable line."""

    answer: str
    highlights: list[Fact]  # what anyone can read, beside the answer
    findings: list[Fact]
    grounds: list[Fact]  # what the answer rests on, by where each thing comes from
    run: list[Fact]
    warnings: list[str]
    advice: list[str]
    notes: list[str]


def summarise(result: ResultData, *, for_python: bool = False) -> Summary:
    """Options are named by their flags or, `for_python`, by their keywords."""
    comparison, spell = comparison_of(result), as_keywords if for_python else str
    findings = _findings(result) if isinstance(result, EstimateData) else []
    grounds = _grounds(result) if isinstance(result, EstimateData) else []
    advised = result if isinstance(result, RankingData) else comparison
    rules = [("Rule", rule) for rule in result.rules] if isinstance(result, ControlData) else []
    return Summary(
        answer=printable(_answer(result), _LONGEST_MESSAGE),
        findings=_facts([(heading, spell(text)) for heading, text in findings]),
        highlights=_facts(rules + (_highlights(advised) if advised else [])),
        grounds=_facts([(heading, spell(text)) for heading, text in grounds]),
        run=_facts(_run(result)),
        warnings=_lines(map(spell, result.warnings)),
        advice=_lines(map(spell, advised.advice if advised else [])),
        notes=_lines(map(spell, result.notes)),
    )


def comparison_of(result: ResultData) -> ComparisonData | None:
    """The result itself, or what control on a log found on the episodes held out."""
    if isinstance(result, ControlData):
        return result.comparison
    return result if isinstance(result, ComparisonData) else None


def command_of(result: ResultData) -> str:
    return next(name for kind, name in _COMMANDS.items() if isinstance(result, kind))


def level(result: EstimateData) -> str:
    return f"{100 * result.confidence:g}% interval"


def titled(what: str, result: ResultData, step: int | None = None, by_state: bool = False) -> str:
    """A picture's heading. `by_state` means that it shows each state once, at one step."""
    source = PurePath(result.source).name if result.path == "log" else result.source
    if step is not None:
        what += f" at step {step}"
    elif by_state and result.table is not None and "step" in result.table.columns:
        what += ", earliest step"
    return f"{what} · {source}"


def _lines(messages: Iterable[str]) -> list[str]:
    return [printable(message, _LONGEST_MESSAGE) for message in messages]


def _facts(facts: list[Fact]) -> list[Fact]:
    return [(heading, printable(text, _LONGEST_MESSAGE)) for heading, text in facts]


def _answer(result: ResultData) -> str:
    if isinstance(result, ComparisonData | RankingData):
        return result.sentence
    if isinstance(result, RecordingData):
        size = f"{counted(result.episodes, 'episode')} ({counted(result.steps, 'row')})"
        return f"Wrote {size} to {result.out}."
    value, subject = getattr(result, "value", None), _subject(result)
    if isinstance(result, ControlData) and value is None and not result.ends:
        return f"{subject} has no value, because its episodes can go on for ever."
    if isinstance(result, ControlData) and value is None and result.interrupted:
        known = "" if result.exact is None else f", but is worth exactly {figure(result.exact)}"
        return f"The run was stopped. The policy so far was not evaluated{known}."
    if isinstance(result, ControlData) and not result.evaluation_episodes:
        return f"{subject} has not been evaluated."
    if value is None:
        return f"{subject} has no estimate from these episodes."
    if isinstance(result, EstimateData):
        low, high = result.low, result.high
        ends = interval(low, high, result.confidence)
        unit = f"in {result.reward_name} per episode" if result.reward_name else "per episode"
        return f"{subject} is worth {figure(value, low, high)} {unit} ({ends})."
    return f"{subject} is worth exactly {figure(value)} per episode."


def _subject(result: ResultData) -> str:
    if isinstance(result, ControlData):
        return "The learned policy"
    if isinstance(result, SolutionData) and result.optimal:
        return "The optimal policy"
    is_logging = result.path == "log" and getattr(result, "estimator", None) is None
    is_logging &= result.source != GIVEN_EPISODES
    return "The logging policy" if is_logging else "The policy"


def _findings(result: EstimateData) -> list[Fact]:
    facts = []
    if result.exact is not None:
        facts.append(("Exact", _exact(result, result.exact)))
    if isinstance(result, ControlData):
        facts += _learning(result)
    if isinstance(result, PredictionData | ControlData) and len(result.run_values) > 1:
        facts.append(("Runs", _spread_of_runs(result.run_values)))
    facts += _spreads(result)
    if (default := result.without_markov) is not None:
        value, low, high = default["value"], default["low"], default["high"]
        ends = interval(low, high, result.confidence)
        facts.append(("Default", f"without --markov, {figure(value, low, high)} ({ends})"))
    if isinstance(result, PredictionData) and _holds(result, result.value) is False:
        facts.append(("Estimate", "outside its own interval, which is the better guide"))
    if result.estimator is not None:
        facts.append(("Estimator", result.estimator))
    if result.balance is not None and len(result.balance):
        name, _, after = result.balance.sort("after").row(-1)
        gaps = (
            f"{result.balance['before'].to_numpy().max():.2f} standard deviations before weighting"
        )
        facts.append(("Balance", f"the widest gap is {gaps}, and {after:.2f} after ({name})"))
    if result.is_off_policy and not isinstance(result, RankingData):
        facts.append(("Weights", _weights(result)))
    return facts


def _spreads(result: EstimateData) -> list[Fact]:
    sides = [("Returns", result.quantiles, result.cut_share)]
    if isinstance(result, ComparisonData):
        sides.append(("Baseline's", result.baseline_quantiles, result.baseline_cut_share))
    return [(heading, _spread(ends, cut)) for heading, ends, cut in sides if ends]


def _spread(quantiles: dict[str, float], cut_share: float | None) -> str:
    text = ", ".join(
        f"{'median' if share == '0.5' else f'{100 * float(share):g}%'} {value:.4g}"
        for share, value in quantiles.items()
    )
    if cut_share is None:
        return text
    digits = 3 if cut_share <= 0.999 else 6
    return f"{text}; {100 * cut_share:.{digits}g}% of episodes were cut at the horizon"


def _holds(result: EstimateData, number: float | None) -> bool | None:
    """Whether the interval holds the number, to rounding. None if either is lacking."""
    if number is None or result.low is None or result.high is None:
        return None
    rounding = 1e-8 * abs(number)
    return result.low - rounding <= number <= result.high + rounding


def _exact(result: EstimateData, exact: float) -> str:
    places = {True: ", inside the interval", False: ", outside the interval", None: ""}
    return figure(exact) + places[_holds(result, exact)]


def _highlights(result: ComparisonData | RankingData) -> list[Fact]:
    if (lift := result.lift) is None:
        return []
    if isinstance(result, RankingData):
        whose = f"for {result.best} over {result.baseline}"
        verdict = None if result.table is None else result.table["verdict"][0]
    else:
        whose = f"over {'the baseline' if result.table is None else result.table['name'][1]}"
        verdict = result.verdict
    percent = f"{100 * lift:+,.0f}" if abs(lift) >= 0.1 else f"{100 * lift:+.2g}"
    doubt = ", which may be chance" if verdict == "undecided" else ""
    return [("Lift", f"an estimated {percent}% {whose}{doubt}")]


def _grounds(result: EstimateData) -> list[Fact]:
    if result.low is None:
        return []
    grounds = [(each.get("origin", ""), each.get("what", "")) for each in result.rests_on]
    if not grounds and None not in result.return_range:  # a run of format 1 lists nothing
        low, high = map(figure, result.return_range)
        grounds = [(result.range_origin, f"Returns lie from {low} to {high}.")]
    return [(origin.capitalize(), what) for origin, what in grounds]


def _weights(result: EstimateData) -> str:
    def rounded(number: float | None) -> str:
        if number is None:
            return "unknown"
        return f"{number:,.0f}" if 100 <= number < 1e12 else f"{number:.3g}"

    return (
        f"effective sample size (ESS) {rounded(result.ess)}, mean {rounded(result.mean_weight)}, "
        f"largest {rounded(result.largest_weight)}"
    )


def _learning(result: ControlData) -> list[Fact]:
    facts = []
    if result.optimum is not None:
        text = figure(result.optimum)
        if result.gap is not None:
            reached = abs(result.gap) <= 1e-9 * abs(result.optimum)
            text += ", which the policy reaches" if reached else f", a gap of {result.gap:.3g}"
        facts.append(("Optimum", text))
    if result.random_value is not None:
        facts.append(("Random", f"play is worth about {roughly(result.random_value)}"))
    if result.comparison is not None:
        facts.append(("Held out", result.comparison.sentence))
    if result.unlearned_states:
        facts.append(("Unlearned", f"{counted(result.unlearned_states, 'state')} learned nothing"))
    return facts


def _spread_of_runs(run_values: list[float | None]) -> str:
    values = [value for value in run_values if value is not None]
    if not values:
        return f"{len(run_values):,}, none with a value"
    text = (
        f"{len(run_values):,}, worth {figure(min(values))} to {figure(max(values))}, "
        f"median {figure(statistics.median(values))}"
    )
    lacking = len(run_values) - len(values)
    return f"{text}; {lacking:,} without a value" if lacking else text


def _run(result: ResultData) -> list[Fact]:
    task = [printable(result.source, _LONGEST_NAME), f"gamma {result.gamma:.10g}"]
    if result.horizon is not None:
        task.append(f"horizon {result.horizon:,}")
    if (start := result.settings.get("start")) is not None:
        task.append(f"from state {tuple(start) if isinstance(start, list) else start}")
    facts = [("Source", ", ".join(task))]
    for role in ("policy", "baseline", "behavior"):
        if isinstance(name := result.settings.get(role), str):
            facts.append((role.capitalize(), printable(name, _LONGEST_NAME)))
    if isinstance(result, ControlData):
        facts.append(("Method", result.method))
    if result.path != "exact":
        facts.append(("Episodes", _episodes(result)))
    seed = "" if result.seed is None else f", seed {result.seed}"
    if not result.seconds:  # an online learner's
        return facts
    took = _duration(result.seconds)
    if result.seconds_compiling > _NOTICEABLE_SECONDS:
        took += f" ({_duration(result.seconds_compiling)} of it compiling)"
    return [*facts, ("Ran", f"{_how_it_ran(result)}, in {took}{seed}")]


def _episodes(result: ResultData) -> str:
    text = f"{result.episodes:,} ({counted(result.steps, 'step')})"
    if isinstance(result, ControlData) and result.evaluation_episodes:
        text += f" to learn, {result.evaluation_episodes:,} others to evaluate"
    return f"{text}, stopped before the end" if result.interrupted else text


def _how_it_ran(result: ResultData) -> str:
    ways = {
        "compiled": "compiled",
        "stepped": "stepped in Python",
        "log": "read from a log",
        "exact": "solved by dynamic programming",
    }
    alone = result.path == "stepped" and result.workers == "1 thread"
    if result.source == GIVEN_EPISODES:
        return "on episodes in memory"
    return ways[result.path] + (f", on {result.workers}" if result.workers and not alone else "")


def _duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds < 10 else f"{seconds:,.0f} s"
