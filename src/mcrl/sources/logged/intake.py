"""Episodes that a user hands to an online learner. Each is checked before any is learned from."""

from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from mcrl.core.episode_lists import CheckedEpisode, flattened
from mcrl.core.episodes import NO_FLAGS, Episodes, Sampling, Weighing
from mcrl.core.errors import McrlError
from mcrl.core.labels import Label, Matcher, Timed
from mcrl.core.user_code import unshared
from mcrl.methods.importance import importance_ratios
from mcrl.policies.binding import Binding
from mcrl.policies.policy import Policy
from mcrl.sources.audit import Audit, Cuts
from mcrl.sources.base import TITLES, KnownRule, Needs, Sampler
from mcrl.sources.faults import draws_its_own, never_logged, never_taken, no_propensities
from mcrl.sources.logged import coverage
from mcrl.sources.logged.in_memory import GIVEN, EpisodesSource
from mcrl.sources.logged.reshaping import timed
from mcrl.sources.logged.weigher import Pairs
from mcrl.sources.task import Task

Chances = dict[Label, float]
Admitted = tuple[CheckedEpisode, Sequence[float]]  # with the target's probability of each action


class StepByStep:
    """A policy that is asked once a step, as in the user's own loop."""

    def __init__(self, policy: Policy, title: str, actions: Sequence[Label] = ()) -> None:
        actions = actions or policy.actions
        self.rule = policy.rule_for(None, actions, ())
        if self.rule.uses_uniform and not actions:
            raise McrlError(
                f"{title} chooses at random, so it must know the actions. Pass "
                "Policy('uniform', actions=[...])."
            )
        self.binding = Binding(self.rule, actions, title, open_actions=True)
        self._known: dict[Label, Chances] = {}

    def along(self, episode: CheckedEpisode) -> list[Chances]:
        self.binding.reset()
        states = episode.states
        if self.rule.timed:
            states = [Timed(*step) for step in enumerate(states)]
        return list(map(self.at, states, episode.observations))

    def at(self, state: Label, observation: Any, legal: Sequence[int] | None = None) -> Chances:
        binding = self.binding
        known = None if binding.has_memory or legal else self._known.get(state)
        if known is not None and not binding.sees_observations:
            return known
        choice = binding.require(state, unshared(observation), legal)
        chances = {binding.actions[action]: chance for action, chance in choice.items()}
        if known is not None and known != chances:
            raise draws_its_own(binding.title, state)
        if not legal:
            self._known[state] = chances
        return chances


def chance_of(action: Label, chances: Chances) -> float:
    """A policy from a file may spell an action otherwise, as 1 for True or "1"."""
    if (chance := chances.get(action)) is not None:
        return chance
    if all(type(other) is type(action) for other in chances):
        return 0.0
    found = Matcher(list(chances)).find(action)
    return 0.0 if found is None else list(chances.values())[found]


class Intake(Sampler):
    is_finite = True
    are_propensities_given = True

    def __init__(
        self,
        task: Task,
        policy: Policy | None,
        behavior: Policy | None,
        needs: Needs,
        state_names: Sequence[str],
    ) -> None:
        self.about = GIVEN._replace(state_names=state_names)
        self.task, self.targets, self._needs = task, int(policy is not None), needs
        self._policy, self._behavior, self._most_ratio = policy, behavior, 1.0
        self._target = StepByStep(policy, TITLES["policy"]) if policy else None
        self._acting = StepByStep(behavior, TITLES["behavior"]) if behavior else None
        self._seen: dict[Label, Any] = {}  # each state's observation, for a function

    def admit(self, episode: CheckedEpisode) -> Admitted:
        horizon, length = self.task.horizon, len(episode.rewards)
        if horizon is not None and length > horizon:
            columns = (column[:horizon] for column in episode[:5])
            episode = CheckedEpisode(*columns, False, False)  # type: ignore[call-arg,arg-type]
        elif episode.cut:
            Cuts(1, length, length, length).check(GIVEN.name, 1, horizon)
        if self._target is None:
            return episode, ()
        aims = self._target.along(episode)
        if self._acting is not None:
            episode = episode._replace(propensities=self._propensities(self._acting, episode, aims))
        elif not episode.propensities:
            raise no_propensities()
        if self._target.binding.sees_observations:
            self._seen.update(zip(episode.states, episode.observations, strict=True))
        return episode, list(map(chance_of, episode.actions, aims))

    def joined(self, admitted: Sequence[Admitted]) -> Episodes:
        """Their cuts have been checked already."""
        fields = flattened([episode for episode, _ in admitted])
        fields["cut"] = NO_FLAGS
        episodes = Episodes(**fields, sampling=Sampling())
        if self.task.horizon is not None or (self._target and self._target.rule.timed):
            episodes = timed(episodes)
        if self._target is None:
            return episodes
        chances = np.array([chance for _, chances in admitted for chance in chances])
        weighing = Weighing(importance_ratios(chances, episodes.propensities))
        weighing = weighing._replace(most=self._most_ratio) if self._acting else weighing
        return episodes.but(sampling=Sampling((weighing,), shown=Pairs(episodes).shown))

    def admit_all(self, episodes: Episodes) -> list[Episodes]:
        """Many at once, by way of the sampler that a log has."""
        source = EpisodesSource(episodes)
        sampler = source.sampler(self.task, self._policy, self._behavior, self._needs)
        batches = [each for chunk in sampler.chunks(None) for each in sampler.batches(0, chunk)]
        for batch in batches:
            Cuts.of(batch).check(GIVEN.name, len(batch), self.task.horizon)
        if self._target is not None and self._target.binding.sees_observations:
            self._seen.update(zip(episodes.state_labels, episodes.observations, strict=False))
        return batches

    def review(
        self, target: int, audit: Audit, whole: bool
    ) -> tuple[pl.DataFrame | None, list[str]]:
        """More episodes may always come, so the audit is never whole."""
        unseen, warnings = self._survey(audit).review(False, self.about.state_names)
        return unseen, warnings + coverage.propensity_warnings(audit.shown.certain())

    def known_rule(self, target: int, audit: Audit) -> KnownRule | None:
        return self._survey(audit).known_rule

    def _survey(self, audit: Audit) -> coverage.Survey:
        def observe(states: Sequence[Label]) -> list[Any]:
            return [self._seen.get(state, state) for state in states]

        rule = self._target.rule if self._target else None
        return coverage.Survey(rule, TITLES["policy"], audit, observe, self._acting is None)

    def _propensities(
        self, acting: StepByStep, episode: CheckedEpisode, aims: list[Chances]
    ) -> Sequence[float]:
        propensities = array("d")
        steps = zip(episode.states, episode.actions, acting.along(episode), aims, strict=True)
        for t, (state, action, chances, aim) in enumerate(steps):
            propensities.append(chance_of(action, chances))
            if not propensities[-1]:
                raise never_logged(f"The episode, step {t}", action, state)
            for wanted, chance in aim.items():
                if not (given := chance_of(wanted, chances)):
                    raise never_taken(wanted, state)
                self._most_ratio = max(self._most_ratio, chance / given)
        return propensities
