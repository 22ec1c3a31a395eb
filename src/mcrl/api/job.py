"""What every verb does around its own work: open the source, keep the run, write the outputs."""

import secrets
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial, wraps
from typing import ParamSpec, TypeVar, cast

from mcrl.api.outputs import check_outputs, write_outputs
from mcrl.core.compiling import noting_compilation
from mcrl.core.errors import Interrupted, McrlError, NeverEndsError, SimulatorError, WorkerError
from mcrl.core.generators import outer_run_set_aside
from mcrl.core.signals import termination_as_interrupt
from mcrl.learners.prediction.segments import Whole, add_segments
from mcrl.options.groups import Fitting
from mcrl.options.keywords import takes
from mcrl.options.option import Options, declared
from mcrl.options.verbs import Learning, Playing
from mcrl.policies.policy import Policy
from mcrl.results.types import Comparison, Prediction, Ranking, Result
from mcrl.run.checkpoint import Checkpoint
from mcrl.run.feeds import Apart, Feed, learn_first
from mcrl.run.learner import Estimating, Learner
from mcrl.run.loop import run
from mcrl.run.pools import Pool
from mcrl.run.run_file import RunFile, SavedRun, as_json, goal_of, identify
from mcrl.run.stopping import Stop
from mcrl.sources.base import Needs, Sampler, Source
from mcrl.sources.opening import open_source
from mcrl.sources.task import Task

Given = ParamSpec("Given")
Group = TypeVar("Group", bound=Options)
AnyPlaying = TypeVar("AnyPlaying", bound=Playing)
Answer = TypeVar("Answer")
AnyEstimate = TypeVar("AnyEstimate", Prediction, Comparison, Ranking)


def verb(
    group: Callable[Given, Group],
) -> Callable[[Callable[[Group], Answer]], Callable[Given, Answer]]:
    """Make a public function of one that takes a group of options. Its files are checked before
    any work is done, and written after it, also when it is stopped."""

    def decorate(work: Callable[[Group], Answer]) -> Callable[Given, Answer]:
        @wraps(work)
        def with_outputs(options: Group) -> Answer:
            with termination_as_interrupt(), outer_run_set_aside():
                check_outputs(options)
                try:
                    with noting_compilation(vars(options).get("progress", True)) as compiling:
                        answer = work(options)
                except Interrupted as stop:
                    try:
                        write_outputs(stop.result, options)
                    except McrlError as error:
                        stop.add_note(str(error))
                    raise
                if isinstance(answer, Result):
                    answer.seconds_compiling = compiling.seconds
                write_outputs(answer, options)
                return answer

        return takes(group)(with_outputs)

    return decorate


@dataclass(frozen=True)
class Job:
    """One call of a verb, with its source open."""

    command: str
    source: Source
    task: Task
    seed: int
    began: float
    is_seed_given: bool = True  # when the run began
    saved: SavedRun | None = None
    file: RunFile | None = None

    def able_to_run(self, needs: Needs, policies: Mapping[str, Policy | None]) -> "Job":
        task = self.source.task_to_evaluate(self.task)
        able = self.source.showing_chance if needs.chance else self.source.able_to_run
        return replace(self, task=task, source=able(task, **policies))

    def under_horizon(self, horizon: int | None) -> "Job":
        """To begin again, with the horizon at which the source has turned out to cut episodes."""
        return replace(self, task=replace(self.task, horizon=horizon, inferred=True), saved=None)

    def estimate(
        self,
        learner: Estimating[AnyEstimate],
        sampler: Sampler,
        stop: Stop,
        options: Learning,
        policies: Mapping[str, Policy | None],
    ) -> AnyEstimate | None:
        """Run the learner on the sampler's episodes. None if they turn out to have a horizon."""
        feed = Apart(sampler, learner, self.seed, options)
        with self.keeping(learner, feed, options, lambda: sampler, policies) as checkpoint:
            run(feed, learner, stop, checkpoint, "Estimating")
            if learner.found_horizon is not None:
                return None
            result = learner.result()
            result.warnings += stop.warnings(result.low, result.high)
            if (column := vars(options).get("by")) is not None:
                again = partial(learn_first, sampler, self.seed, options)
                add_segments(result, cast(Whole, learner), column, again)
            return checkpoint.keep(result)

    @contextmanager
    def keeping(
        self,
        learner: Learner,
        feed: Feed,
        options: Learning,
        witness: Callable[[], Sampler],
        policies: Mapping[str, Policy | None],
    ) -> Iterator[Checkpoint]:
        """Start the workers, and resume and save the learner as the options ask. A saved run is
        known by its policies, and by the episodes of the `witness`."""
        with feed.pool:
            write, settings = None, {}
            if self.saved is not None or self.file is not None:
                settings = {"command": self.command, "seed": self.seed, **options.fixed()}
                settings = as_json(settings | identify(self.source, witness(), policies))
            if self.file is not None:
                header = {
                    "settings": settings,
                    "goal": goal_of(options),
                    "found_horizon": self.task.horizon if self.task.inferred else None,
                    "is_seed_given": self.is_seed_given,
                }
                write = partial(self.file.write, header)
            describe = partial(self.describe, options, feed.pool)
            checkpoint = Checkpoint(learner, describe, write, options.save_every)
            if self.saved is not None:
                self.saved.check_was_run_rightly(self.source, policies)
                resumed = learner, self.source, feed.source, settings, options
                checkpoint.next_chunk = self.saved.restore(*resumed)
                checkpoint.must_match = self.saved.answer_to_match(self.source, policies)
            with checkpoint:
                yield checkpoint

    def describe(self, options: Options, pool: Pool | None, result: Result) -> None:
        """Add to a result how the run was made."""
        source = self.source
        result.seed = self.seed if source.draws_episodes or self.command == "control" else None
        result.settings = {
            name: each for name, each in options.settings().items() if name != "seed"
        }
        result.settings |= {} if result.seed is None else {"seed": self.seed}
        if self.saved is not None and self.saved.has_other_precision(options):
            # A fresh run might stop sooner than the episodes that this one began with.
            result.settings |= {"episodes": result.episodes}
            del result.settings["precision"]
        result.title = vars(options).get("title") or ""
        result.warnings[:0] = source.warnings
        result.notes[:0] = source.notes(replace(self.task, horizon=result.horizon))
        result.seconds = time.monotonic() - self.began
        result.workers = pool.description if pool else ""


@contextmanager
def open_job(command: str, options: AnyPlaying) -> Iterator[tuple[Job, AnyPlaying]]:
    """The job, and its options with whatever a resumed run gives."""
    began, task, is_seed_given = time.monotonic(), task_of(options), options.seed is not None
    saved = file = None
    if isinstance(options, Learning) and options.save is not None:
        file = RunFile(options)
    if isinstance(options, Learning) and options.resume is not None:
        saved = SavedRun(options.resume)
        (options, horizon), is_seed_given = saved.fill_in(options), saved.is_seed_given
        task = task if horizon is None else replace(task, horizon=horizon, inferred=True)
    seed = secrets.randbelow(2**32) if options.seed is None else options.seed
    if isinstance(options.source, Source):  # another verb's, which has it open
        yield Job(command, options.source, task, seed, began), options
        return
    with closing(open_source(options, seed, is_seed_given=is_seed_given)) as source:
        if not source.fits_models:
            options.refuse("without a log in a file or a frame", *declared(Fitting))
        elif vars(options).get("estimator") == "doubly-robust":  # which it is already
            options = replace(options, estimator=None)  # type: ignore[call-arg]
        options.refuse_all(source.inapplicable(command))
        try:
            yield Job(command, source, task, seed, began, is_seed_given, saved, file), options
        except (SimulatorError, WorkerError) as error:
            if source.draws_episodes:
                error.append(f"--seed {seed} repeats this run.")
            raise
        except NeverEndsError as error:
            if (limit := source.time_limit) is not None and command != "control":
                error.append(f"Gymnasium's own score is that of --horizon {limit}.")
            raise


def task_of(options: Options) -> Task:
    given = vars(options)
    return Task(given.get("gamma", 1.0), given["horizon"], given.get("max_steps"), given["start"])
