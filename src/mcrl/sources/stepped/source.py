"""Sources that are stepped in Python: any environment, and simulators that are not compiled."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from mcrl.core.errors import McrlError
from mcrl.core.generators import Generators
from mcrl.core.labels import Label, plain, show, to_label
from mcrl.core.stored import Tree
from mcrl.core.user_code import unshared
from mcrl.options.groups import MethodName
from mcrl.options.verbs import Improving
from mcrl.policies.binding import Binding
from mcrl.policies.bins import Grid
from mcrl.policies.policy import Policy
from mcrl.policies.rules import UNIFORM, FeatureRule, Origin, Rule, TableRule
from mcrl.sources.base import TITLES, About, Holdout, Needs, Sampler, Source
from mcrl.sources.batched.choice import Chosen, choose_lanes
from mcrl.sources.batched.gradient_trainer import GradientTrainer
from mcrl.sources.batched.sampler import BatchedSampler
from mcrl.sources.playable import Playable
from mcrl.sources.stepped.features import Features
from mcrl.sources.stepped.rehearsal import rehearse
from mcrl.sources.stepped.sampler import SteppedSampler, no_label
from mcrl.sources.stepped.spaces import list_actions, observation_of
from mcrl.sources.stepped.stepper import Move, as_it_is
from mcrl.sources.stepped.trainer import SteppedTrainer
from mcrl.sources.stepped.world import World
from mcrl.sources.task import Task
from mcrl.sources.training import Trainer


class SteppedSource(Playable):
    def __init__(
        self, world: World, name: str, features: Callable[[Any], Label] | None, identity: Any
    ) -> None:
        self.world, self.features, self._identity = world, features, identity
        self.about = About(name, "stepped", world.state_names if features is None else ())
        self.states, self.actions = world.states if features is None else None, world.actions
        self._why_stepped: list[str] = []  # where it could have been compiled
        self.envs: int | None = None  # the option
        self._chosen, self._is_endless, self._is_slip = Chosen(), False, False
        self._trainers: list[GradientTrainer] = []

    def say_why(self, reason: str, mend: str) -> None:
        self._why_stepped = [f"{reason}, so it was stepped in Python. {mend}".rstrip()]
        self._is_slip = bool(mend)

    @property
    def warnings(self) -> list[str]:  # type: ignore[override]
        lanes, own = self._chosen.lanes, self._why_stepped if self._is_slip else []
        return [*own, *self.world.warnings, *(lanes.warnings if lanes else ())]

    def notes(self, task: Task) -> list[str]:
        notes = ([] if self._is_slip else self._why_stepped) + super().notes(task)
        if self._is_endless:
            notes.append(
                "Random play ends no episode, so Gymnasium's time limit of "
                f"{self.time_limit:,} steps is taken as the horizon."
            )
        if self._chosen.why_not:
            notes.append(f"{self._chosen.why_not}, so episodes were played one at a time.")
        return notes

    def task_to_evaluate(self, task: Task) -> Task:
        """Many tasks with continuous actions have no ending but their time limit."""
        has_end = task.tail() or task.horizon or task.max_steps
        if self.world.free and self.time_limit and not has_end:
            self._is_endless = not self.world.ends_at_random(3 * self.time_limit)
            return replace(task, horizon=self.time_limit) if self._is_endless else task
        return task

    def able_to_run(self, task: Task, **policies: Policy | None) -> Source:
        self._close_lanes()
        # A table file has no bearing on it, and is not read twice.
        rules = {
            TITLES.get(role, role): p.rule
            for role, p in policies.items()
            if p and not p.is_table_file
        }
        self._chosen = choose_lanes(self.world, rules, task, self.mover(task), self.envs)
        return self

    def _close_lanes(self) -> None:
        if self._chosen.lanes is not None:
            self._chosen.lanes.close()

    def identity(self) -> Tree:
        return {"source": self._identity}

    def first_release_fault(self, was_compiled: bool) -> str:
        if self._why_stepped and was_compiled:
            return f"made a table of any function. {self._why_stepped[0].rstrip('.')}"
        if self.world.repeats_unless_seeded():
            return "let this environment repeat one episode, as its reset has a fixed seed"
        return ""

    def observation_space(self, policy: Policy) -> Any:
        """A policy over bins labels the states itself, and those labels are no observations."""
        relabels = self.features is not None or isinstance(self.rule(policy), FeatureRule)
        return None if relabels else self.world.observation_space

    def observe(self, states: Sequence[Label]) -> list[Any]:
        return [observation_of(self.world.observation_space, state) for state in states]

    def close(self) -> None:
        self._close_lanes()
        for trainer in self._trainers:
            trainer.lanes.close()
        self.world.close()

    @cached_property
    def features_digest(self) -> str:  # type: ignore[override]
        return self.features.digest(self.world) if isinstance(self.features, Features) else ""

    def bind(self, policy: Policy, task: Task, title: str) -> Binding:
        binding = super().bind(policy, task, title)
        binding.mask_of = self.world.mask_of  # type: ignore[method-assign]
        rule, grid = binding.rule, self.features
        if isinstance(rule, FeatureRule) and rule.features == grid:  # so it is labelled only once
            return Binding(rule.table, self.actions, title)
        if not isinstance(grid, Grid) or not policy.is_table_file:
            return binding
        if isinstance(rule, FeatureRule) and isinstance(own := rule.features, Grid):
            if not own.matches(grid):
                bins = f"--bins {own.counts}" if own.counts != grid.counts else "other edges"
                raise McrlError(
                    f"{title} was learned with {bins}, and these bins are {grid.counts}. Leave "
                    "--bins out: the file carries its own."
                )
            return binding
        if rule.table is not None:
            self._check_cells(rule.table, grid, title)
        return binding

    def _check_cells(self, table: TableRule, grid: Grid, title: str) -> None:
        """For a table that does not carry its bins. One that was learned with these has rows for
        the cells that random play meets first."""
        listed = TableRule(dict.fromkeys(map(plain, table.states)))
        if strangers := [state for state in listed.states if not grid.has_cell(state)]:
            problem = f"lists state {show(strangers[0])}, which is no cell of"
        elif (
            table.otherwise is UNIFORM
            and listed.states
            and all(listed.row_of(cell) is None for cell in self._commonest_cells(grid))
        ):
            problem = "has no row for the commonest cells of"
        else:
            return
        raise McrlError(
            f"{title} {problem} --bins {grid.counts}. Pass the bins that it was made for."
        )

    def _commonest_cells(self, grid: Grid) -> list[Label]:
        return [cell for cell, _ in Counter(self.world.survey(300, grid)).most_common(3)]

    def require_states(self, why: str) -> Callable[[Any], Label]:
        """The function that labels an observation."""
        if self.features is None and self.world.not_discrete:
            raise McrlError(
                f"The observations of {self.about.name} are {self.world.not_discrete}, and {why}. "
                "Pass --bins to cut them into a grid, or --features to label them."
            )
        return self.features or as_it_is

    def mover(self, task: Task) -> Move | None:
        if task.start is None:
            return None
        if not self.world.can_be_put:
            raise McrlError(
                f"--start cannot be used on {self.about.name}: Gymnasium has no call that sets the "
                "state. Pass --set-state, a function of (env, state) that does."
            )
        start = task.start
        return lambda unit, observation, info, world: world.put(start, info)

    def control_method(self, options: Improving) -> MethodName:
        is_for_table = any(map(options.given, ("method", "markov", "behavior", "epsilon")))
        if (self.world.not_discrete or self.world.free) and not (self.features or is_for_table):
            return "reinforce"
        return super().control_method(options)

    def gradient_trainer(self, task: Task) -> GradientTrainer:
        given = self.about, task, self.world, self.mover(task), self.time_limit
        self._trainers.append(trainer := GradientTrainer(*given))
        trainer.may_copy = not self.shared
        return trainer

    def trainer(self, task: Task, behavior: Policy | None, holdout: Holdout) -> Trainer:
        if self.world.free:
            list_actions(self.world.action_space)  # which says why it cannot
        label, move = self.require_states("control needs a table of states"), self.mover(task)
        acting = None if behavior is None else self.bind(behavior, task, TITLES["behavior"])
        if acting is not None:
            rehearse(self.world, label, move, acting)
        trainer = SteppedTrainer(self.about, task, self.world, label, acting, move, self.time_limit)
        trainer.origin = Origin(learned=True, counts_steps=True, features=self.features_digest)
        trainer.may_copy = not self.shared
        return trainer

    def playing(
        self, task: Task, policy: Policy, title: str, target: Policy | None, needs: Needs
    ) -> Sampler:
        acting = self.bind(policy, task, title)
        needs = self._within_reach(needs, acting, target)
        evaluated = None if target is None else self.bind(target, task, TITLES["policy"])
        bindings = [acting, evaluated] if evaluated else [acting]
        label: Callable[[Any], Label] | None = None
        if any(not b.sees_observations and b.rule.needs_states for b in bindings):
            label = self.require_states("a policy that is a table needs states")
        elif self.features or not self.world.not_discrete:
            label = self.require_states("")
        elif isinstance(rule := bindings[-1].rule, FeatureRule) and not needs.observations:
            label = rule.features
        elif needs.recorded or needs.observations:
            label = to_label
        if isinstance(label, Features) and any(b.sees_observations for b in bindings):
            label = _on_a_copy(label)
        move = self.mover(task)
        is_weighed = evaluated is not None or (needs.propensities and not self.world.free)
        for binding in bindings if is_weighed else ():
            rehearse(self.world, label or no_label, move, binding)
        given = self.about, self.world, label, move, task, acting, evaluated, needs
        if needs.chance and label and (self.envs or 1) > 1:
            raise McrlError("--envs does not apply with control variates, which watch one copy.")
        lanes = None if needs.chance and label else self._chosen.lanes
        sampler = (
            SteppedSampler(*given) if lanes is None else BatchedSampler(lanes, self.envs, *given)
        )
        sampler.may_copy = not self.shared
        return sampler

    def _within_reach(self, needs: Needs, acting: Binding, target: Policy | None) -> Needs:
        """Without propensities where they cannot be known. Other such needs are refused."""
        free, is_uniform = self.world.free, type(acting.rule) is Rule
        if target is not None and (free or acting.rule.draws_actions or target.draws_actions):
            what = "actions that are not listed" if free else "a model that draws its actions"
            raise McrlError(
                f"--behavior needs the probability of each action, which is unknown for {what}. "
                "Play the policy itself, or use a log with the columns propensity and "
                "target_propensity."
            )
        if free and needs.actions and not needs.recorded:
            raise McrlError(f"--values action needs actions that can be listed, not {free.space}.")
        if free and is_uniform:
            free.check_can_draw()
        if free or acting.rule.draws_actions:
            is_known = free and is_uniform and free.density and not self._has_masks()
            return replace(needs, propensities=needs.propensities and bool(is_known))
        return needs

    def _has_masks(self) -> bool:
        with self.world.running(), Generators().seeded(0, {"": self.world.code}):
            return self.world.legal(*self.world.reset(0)) is not None


def _on_a_copy(features: Features) -> Callable[[Any], Label]:
    """The policy must see the observation as it came, whatever `features` does to it."""
    return lambda observation: features(unshared(observation))
