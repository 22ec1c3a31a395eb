"""Sources on which any policy can be played: models, simulators and environments."""

from collections.abc import Iterator, Mapping, Sequence

from mcrl.core.chunks import Chunk
from mcrl.core.episodes import Episodes
from mcrl.core.errors import McrlError
from mcrl.core.labels import Label
from mcrl.options.groups import MethodName
from mcrl.options.verbs import Improving
from mcrl.policies.binding import Binding
from mcrl.policies.policy import Policy
from mcrl.policies.rules import Rule
from mcrl.sources.base import TITLES, Needs, Sampler, Source
from mcrl.sources.faults import unknown_first_step
from mcrl.sources.task import Task

_MOST_STATES_CHECKED = 200_000  # at once; more are checked as they are met
_LONGEST_HORIZON_BY_STEP = 20
_FOR_LOGS: dict[str, tuple[str, ...]] = {"to a simulator": ("by", "markov", "max_rate")}
_EACH_IS_RUN = {
    "to a comparison on a simulator, which runs both policies": ("behavior", "max_weight")
}
_INAPPLICABLE: dict[str, Mapping[str, tuple[str, ...]]] = {
    "predict": _FOR_LOGS,
    "compare": _FOR_LOGS | _EACH_IS_RUN,
    "rank": _FOR_LOGS | {"to a simulator, which runs each policy": ("behavior", "max_weight")},
    "control": {
        "to a simulator, where fresh episodes evaluate the policy": ("holdout", "max_weight")
    },
}


class Playable(Source):
    states: Sequence[Label] | None = None  # where they can be listed
    actions: Sequence[Label] = ()
    features_digest = ""  # of the function that labels its observations
    starts_anywhere = False
    shared = False  # whether it is the user's own object, which is not copied unless they ask

    def playing(
        self, task: Task, policy: Policy, title: str, target: Policy | None, needs: Needs
    ) -> Sampler:
        """The policy's episodes, weighed towards the `target` if there is one."""
        raise NotImplementedError

    def sampler(
        self, task: Task, policy: Policy | None, behavior: Policy | None, needs: Needs
    ) -> Sampler:
        if policy is None:
            raise McrlError(
                f"Say which policy to evaluate on {self.about.name}, such as --policy uniform."
            )
        if behavior is None:
            return self.playing(task, policy, TITLES["policy"], None, needs)
        return self.playing(task, behavior, TITLES["behavior"], policy, needs)

    def comparing(
        self,
        task: Task,
        policies: Mapping[str, Policy | None],
        behavior: Policy | None,
        needs: Needs,
    ) -> Sampler:
        given = {title: policy for title, policy in policies.items() if policy is not None}
        if len(given) < 2:
            raise McrlError(
                f"Comparing on {self.about.name} takes two policies: --policy and --baseline."
            )
        paired = Needs(states=False, chance=needs.chance, paired=True)
        return PairedSampler(
            *(self.playing(task, policy, title, None, paired) for title, policy in given.items())
        )

    def player(self, task: Task, policy: Policy | None) -> Sampler:
        if policy is None:
            raise McrlError("Say which policy to play, such as --policy uniform.")
        needs = Needs(actions=True, rewards=True, propensities=True, recorded=True)
        return self.sampler(task, policy, None, needs)

    def showing_chance(self, task: Task, **policies: Policy | None) -> Source:
        return self.able_to_run(task, **policies)

    def inapplicable(self, verb: str) -> Mapping[str, tuple[str, ...]]:
        return _INAPPLICABLE.get(verb, {})

    def control_method(self, options: Improving) -> MethodName:
        if options.method == "exploring-starts" and not self.starts_anywhere:
            raise McrlError(
                f"Exploring starts begin in any state, and {self.about.name} cannot. Pass "
                "--set-state, a function of (env, state) that sets it (not with bins or features, "
                "which lose the state); give a Simulator `start_anywhere`; or use "
                "--method epsilon-soft."
            )
        if options.method is not None:
            return options.method
        if options.behavior is not None:
            return "off-policy"
        explores = options.given("epsilon") or options.given("epsilon_decay")
        return "exploring-starts" if self.starts_anywhere and not explores else "epsilon-soft"

    def task_to_learn(self, task: Task, by_step: bool) -> Task:
        """A table with a row for every step of a long horizon gets too few returns in each. So
        the policy ignores the step, and a discount whose episodes last as long stands in."""
        if task.horizon is None or task.horizon <= _LONGEST_HORIZON_BY_STEP or by_step:
            return task
        gamma = min(task.gamma, 1 - 1 / task.horizon)
        return Task(gamma, None, task.horizon, task.start, stands_in=True)

    def notes(self, task: Task) -> list[str]:
        if self.time_limit in (None, task.horizon):
            return []
        return [
            f"Gymnasium's time limit of {self.time_limit:,} steps is lifted. "
            f"Pass --horizon {self.time_limit} for Gymnasium's own score."
        ]

    def rule(self, policy: Policy) -> Rule:
        return policy.rule_for(self.states, self.actions, self.about.state_names)

    def bind(self, policy: Policy, task: Task, title: str) -> Binding:
        rule = self.rule(policy)
        if rule.timed and task.horizon is None:
            raise McrlError(
                f"{title} depends on the step. Pass the --horizon that it is meant for."
            )
        binding = Binding(rule, self.actions, title)
        if (table := rule.table) is None:
            return binding
        if table is rule and table.origin.features not in ("", self.features_digest):
            given = "These label observations in another way" if self.features_digest else ""
            raise McrlError(
                f"{title} was learned with --features, and lists the labels that they gave. "
                f"{given or 'There are none here'}: pass the same --features."
            )
        if (
            rule.timed
            and rule.has_catch_all
            and not (table.origin.counts_steps or 0 in table.steps)
        ):
            raise unknown_first_step(title)
        if self.states is not None and len(self.states) <= _MOST_STATES_CHECKED:
            binding.check_rows(self.states, are_labels=True)
        return binding


class PairedSampler(Sampler):
    """Policies that meet the same chance events: the first's episodes, then the next one's."""

    def __init__(self, *sides: Sampler) -> None:
        self._sides = sides
        longer = max(sides, key=lambda side: side.steps_per_episode)
        self.about, self.task, self.schedule = longer.about, longer.task, longer.schedule
        self.steps_per_episode = longer.steps_per_episode
        self.default_episodes = longer.default_episodes
        self.threaded, self.may_copy = longer.threaded, longer.may_copy

    @property
    def members(self) -> Sequence[Sampler]:
        return self._sides

    def batches(self, seed: int, chunk: Chunk) -> Iterator[Episodes]:
        for number, side in enumerate(self._sides):
            for episodes in side.batches(seed, chunk):
                yield episodes.but(sampling=episodes.sampling._replace(played_by=number))

    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for side in self._sides for note in side.notes()))
