"""What every source of episodes offers."""

import copy
import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import polars as pl

from mcrl.core.arrays import Array, Floats
from mcrl.core.chunks import Chunk, Schedule
from mcrl.core.episodes import Episodes
from mcrl.core.errors import McrlError
from mcrl.core.labels import Label, printed
from mcrl.core.layout import Layout
from mcrl.core.stored import Tree
from mcrl.models.model import Model
from mcrl.options.groups import MethodName, StepSizeName
from mcrl.options.verbs import Improving
from mcrl.policies.policy import Policy
from mcrl.policies.rules import Rule
from mcrl.sources.audit import Audit
from mcrl.sources.tails import Tails
from mcrl.sources.task import Task

if TYPE_CHECKING:
    from mcrl.covariates.estimates import CaseEstimates
    from mcrl.sources.batched.gradient_trainer import GradientTrainer
    from mcrl.sources.training import Trainer

TITLES = {"policy": "The policy", "baseline": "The baseline", "behavior": "The behaviour"}
_TINY_STEPS = 100_000


@dataclass(frozen=True)
class Needs:
    """What episodes must carry, beside what gives their returns."""

    states: bool = True
    actions: bool = False
    rewards: bool = False
    propensities: bool = False
    target_rows: bool = False
    observations: bool = False  # continuous ones too, each as a state of its own
    recorded: bool = False  # whole, for the user: with propensities only where they are known
    chance: bool = False  # for control variates
    paired: bool = False  # episode n meets the same chance events under any policy


class About(NamedTuple):
    """What a result says of its source."""

    name: str
    path: Literal["compiled", "stepped", "log"]
    state_names: Sequence[str] = ()
    layout: Layout | None = None
    return_range: tuple[float, float] | None = None
    reward_name: str = ""  # that of a log's column, if it is not "reward"


class KnownRule(NamedTuple):
    """The rule by which actions were chosen is known, and takes every action of a policy."""

    most_ratio: float  # of the policy's probability of an action to the rule's
    how: str  # it is known
    rounding: float = 0.0  # by which a propensity may be off, as a share of it
    assumes_actions: bool = False  # that the policy, whose own are not known, has only the log's


class Holdout(NamedTuple):
    """Which episodes control keeps back, where there are no others to evaluate on."""

    share: float | None  # as the user gave it
    seed: int


class LearnedRule(NamedTuple):
    """A tree, with a row of its table for each leaf."""

    rule: Rule
    table: pl.DataFrame
    learned_from: Episodes
    held_out: "Source"


class Chunked:
    """Work that comes in numbered chunks, and where that can run. It can be pickled."""

    about: About
    task: Task
    states: Sequence[Label] | None = None  # None where states are labelled as they turn up
    actions: Sequence[Label] = ()
    model: Model | None = None  # of the task, where one is known
    schedule = Schedule(1, 1024)
    default_episodes = 1_000
    is_finite = False  # whether it has only so many episodes, all of which are read
    threaded = True  # whether it releases the GIL. If not, it needs processes
    may_copy = False  # whether it may move to processes unasked

    def chunks(self, episodes: int | None, begin: int = 0) -> Iterator[Chunk]:
        return self.schedule.chunks(episodes, begin)

    def length(self, episodes: int | None) -> int | None:
        """How far the progress bar goes: the episodes, or a log's parts."""
        return episodes

    def resumes_at(self, number: int, episodes: int) -> bool:
        """Whether the chunk of this number follows so many episodes."""
        chunk = next(self.chunks(episodes + 1, number), None)
        return chunk is not None and chunk.first == episodes


class Sampler(Chunked):
    """A source with its policies, ready to give any chunk's episodes."""

    has_states = True
    targets = 0  # how many policies its episodes are weighed towards
    titles: Sequence[str] = (TITLES["policy"], TITLES["baseline"])  # of those
    depends_on_step = False  # whether any of those does
    pays_throughout = True  # as far as is known, and not only at an episode's end
    are_propensities_given = False  # by the user, so that they may be wrong
    by_covariates: "CaseEstimates | None" = None  # where models were fitted to its episodes
    compiled = False
    action_space: Any = None  # Gymnasium's
    steps_per_episode = 1.0
    # With a model: the probabilities of the policy that acts, and of the one that is estimated.
    acting: Floats | None = None
    evaluated: Floats | None = None
    code: Any = None  # whatever of the user's it runs
    runs_users_code = False  # to make its episodes
    holds_environment = False
    takes_tails = False  # whether it can stop its episodes as `tails` says
    tails: Tails | None = None
    can_be_watched = False  # at little cost, and to some purpose
    watched: float = 0  # the chunks that begin before this episode carry their `Chance`

    def batches(self, seed: int, chunk: Chunk) -> Iterator[Episodes]:
        """They depend on nothing else. Each is valid only until the next is asked for."""
        raise NotImplementedError

    @property
    def members(self) -> Sequence["Sampler"]:
        """One for each policy that plays."""
        return (self,)

    @property
    def is_markov(self) -> bool:
        """Whether a state is known to tell all that matters."""
        return self.compiled and not (self.model and self.model.hides_state)

    def is_tiny(self, chunk: Chunk) -> bool:
        """Whether it costs less than handing it to a thread."""
        return chunk.size * self.steps_per_episode < _TINY_STEPS

    def notes(self) -> list[str]:
        """What the user should know of how the episodes were drawn."""
        return []

    def review(
        self, target: int, audit: Audit, whole: bool
    ) -> tuple[pl.DataFrame | None, list[str]]:
        """The target's actions that the episodes never show, and warnings. `whole` is whether
        the audit has seen them all."""
        return None, []

    def known_rule(self, target: int, audit: Audit) -> KnownRule | None:
        """Where its episodes' propensities show that."""
        return None

    def close(self) -> None:
        """On a worker, once the run is over."""

    def digest(self) -> str | None:
        """What identifies its policies' probabilities, where no episodes are needed for that."""
        return None

    def behaviour_digest(self) -> str | None:
        """A sign of the user's code, for a saved run. Mending a bug that its few episodes do not
        meet leaves it the same."""

        def content(episodes: Episodes) -> Iterator[bytes]:
            states = episodes.states[:100].tolist()
            yield printed([episodes.state_labels[s] for s in states]).encode()
            for array in _numbers_in(episodes):
                yield array.tobytes()

        return self._digest_of(content)

    def copy_digest(self) -> str | None:
        """The same, to check a worker's copy. It leaves out what may differ between machines:
        how labels print, and the last bits of numbers."""

        def content(episodes: Episodes) -> Iterator[bytes]:
            for array in [episodes.states, *_numbers_in(episodes)]:
                yield repr([f"{x:.6g}" for x in array[:999]]).encode()

        return self._digest_of(content)

    def _digest_of(self, content: Callable[[Episodes], Iterable[bytes]]) -> str | None:
        """Of a few episodes from a fixed seed. None if they fail."""
        hashed, steps, whole = hashlib.sha256(), 0, copy.copy(self)
        whole.tails, whole.watched = None, 0
        try:
            for number in range(200 if self.compiled else 10):
                for episodes in whole.batches(0, Chunk(number, number, 1)):
                    hashed.update(b"".join(content(episodes)))
                    steps += episodes.steps
                if steps >= (100_000 if self.compiled else 300):
                    break
        except McrlError:
            return None
        return hashed.hexdigest()


class Source:
    """Each method that takes policies gives something that yields episodes for them."""

    about: About
    step_size: StepSizeName = "forgetting"  # control's default
    draws_episodes = True  # so that a seed bears on them
    time_limit: int | None = None  # Gymnasium's, which was lifted
    fits_models = False
    warnings: Sequence[str] = ()

    def sampler(
        self, task: Task, policy: Policy | None, behavior: Policy | None, needs: Needs
    ) -> Sampler:
        """The policy's episodes or, off-policy, the behaviour's, weighed towards it."""
        raise NotImplementedError

    def comparing(
        self,
        task: Task,
        policies: Mapping[str, Policy | None],
        behavior: Policy | None,
        needs: Needs,
    ) -> Sampler:
        """Episodes that each policy plays, or the same ones weighed towards each. The policies
        are by their titles. The last may be a baseline of None."""
        raise NotImplementedError

    def one_action_policies(self, task: Task) -> dict[str, Policy]:
        """What `rank` takes by default, by name."""
        raise McrlError(f"Say which policies to rank on {self.about.name}, each with --policy.")

    def trainer(self, task: Task, behavior: Policy | None, holdout: Holdout) -> "Trainer":
        raise NotImplementedError

    def gradient_trainer(self, task: Task) -> "GradientTrainer":
        raise NotImplementedError

    def learn_rule(
        self, task: Task, behavior: Policy | None, holdout: Holdout
    ) -> LearnedRule | None:
        """Where control fits a tree, in place of a table."""
        return None

    def player(self, task: Task, policy: Policy | None) -> Sampler:
        """New episodes, with all four of their columns."""
        raise NotImplementedError

    def model_for(self, task: Task) -> Model:
        """The model, with the task's start and horizon built in."""
        raise McrlError(
            f"No model of {self.about.name} is known, so it cannot be solved exactly. Estimate "
            "with predict or control, or vouch for an environment's table with "
            "Model.from_gymnasium."
        )

    def probabilities(self, task: Task, policy: Policy) -> tuple[Floats, list[str]]:
        """The policy over the model's states, and notes on it."""
        raise NotImplementedError

    def able_to_run(self, task: Task, **policies: Policy | None) -> "Source":
        """This source or, if its fast way cannot run these, the same by a slower way."""
        return self

    def showing_chance(self, task: Task, **policies: Policy | None) -> "Source":
        """As `able_to_run`, by a way whose episodes can carry their `Chance`."""
        raise McrlError(
            "--estimator control-variates needs a simulator's own random draws, which a log does "
            "not have."
        )

    def inapplicable(self, verb: str) -> Mapping[str, tuple[str, ...]]:
        """The options that mean nothing here, by the end of the sentence that says so."""
        return {}

    def control_method(self, options: Improving) -> MethodName:
        """The one that was asked for if it can run here, or else the default."""
        raise NotImplementedError

    def task_to_evaluate(self, task: Task) -> Task:
        return task

    def task_to_learn(self, task: Task, by_step: bool) -> Task:
        return task

    def rule(self, policy: Policy) -> Rule:
        raise NotImplementedError

    def observation_space(self, policy: Policy) -> Any:
        """Gymnasium's, where the states of this policy's episodes are its observations."""
        return None

    def observe(self, states: Sequence[Label]) -> list[Any]:
        """Any of its states, as a function is given them."""
        return list(states)

    def identity(self) -> Tree:
        """What a saved run is checked against."""
        raise NotImplementedError

    def was_split_otherwise(self, saved: Tree) -> bool:
        """Whether a saved run had these very episodes, but split into other chunks."""
        return False

    def first_release_fault(self, was_compiled: bool) -> str:
        """What mcrl 0.1.0 did wrong in playing it, if anything."""
        return ""

    def notes(self, task: Task) -> list[str]:
        """What the user should know of how the source was taken."""
        return []

    def close(self) -> None:
        pass


def _numbers_in(episodes: Episodes) -> list[Array]:
    ratios = (weighing.ratios for weighing in episodes.sampling.weighings)
    return [episodes.rewards, episodes.actions, *ratios]
