"""What every public function does around its own work: open the source, settle the task, save."""

import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from mcrl.api.checkpoint import Checkpoint
from mcrl.api.options import Options
from mcrl.api.outputs import check_outputs, write_outputs
from mcrl.core.chunks import Chunk
from mcrl.core.errors import Interrupted, McrlError, SimulatorError, WorkerError
from mcrl.core.generators import outer_run_set_aside
from mcrl.core.signals import termination_as_interrupt
from mcrl.core.stored import Tree
from mcrl.engine.cuts import HorizonFound
from mcrl.engine.pools import Pool
from mcrl.engine.progress import Progress
from mcrl.engine.run import Run, Status, Total
from mcrl.results.types import Result
from mcrl.sources.base import NeedsStepping, Sampler, Source, Task
from mcrl.sources.log_source import LogSource
from mcrl.sources.opening import open_source

AnyResult = TypeVar("AnyResult", bound=Result)

_TINY_STEPS = 100_000


@dataclass
class Session:
    command: str
    options: Options
    source: Source
    task: Task
    seed: int
    checkpoint: Checkpoint | None = None
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    began: float = field(default_factory=time.monotonic)

    @property
    def on_log(self) -> bool:
        return self.source.path == "log"

    def pool(self, job: Callable[[Chunk], Any], *samplers: Sampler, may_copy: bool = True) -> Pool:
        length = max(sampler.steps_per_episode for sampler in samplers)

        def is_tiny(chunk: Chunk) -> bool:
            if chunk.part is not None:
                return chunk.size == 1
            return chunk.size * length < _TINY_STEPS

        return Pool(
            job,
            self.options.where,
            samplers,
            threaded=self.source.path != "stepped",
            may_copy=may_copy and self.source.path == "stepped" and not self.source.shared,
            is_tiny=is_tiny,
        )

    def progress(self, title: str, total: int | None) -> Progress:
        return Progress(title, total, self.options.progress)

    def run(
        self,
        total: Total,
        report: Callable[[Status], AnyResult],
        identity: Callable[[], Tree],
        episodes: int | None,
    ) -> Run[AnyResult]:
        """A run of `episodes` that saves and resumes as asked. `identity` names its policies."""
        if self.checkpoint is None:
            return Run(total, report)
        known_by = {"command": self.command, "seed": self.seed, "source": self.source.identity()}
        self.checkpoint.check_was_run_rightly(self.source, self.notes + self.warnings)
        if isinstance(self.source, LogSource):
            known_by["split"] = self.source.split()
            self.checkpoint.meet_log(known_by, self.source.log.has_fingerprint)
        found_horizon = self.task.horizon if self.task.inferred else None
        return self.checkpoint.run(total, report, known_by | identity(), found_horizon, episodes)

    def describe(self, workers: str = "") -> dict[str, Any]:
        """The fields that every result has."""
        source, task = self.source, self.task
        warnings = self.warnings[:]
        if task.inferred:
            warnings.append(
                f"Episodes of {source.name} are cut after {task.horizon:,} steps, so that is taken "
                "as the horizon: values count only the rewards up to it."
            )
        seed = None if self.on_log and self.command != "control" else self.seed
        return {
            "source": source.name,
            "path": source.path,
            "gamma": task.gamma,
            "horizon": task.horizon,
            "seed": seed,
            "warnings": warnings,
            "notes": self.notes + source.notes(task),
            "settings": self.options.settings() | ({} if seed is None else {"seed": seed}),
            "seconds": time.monotonic() - self.began,
            "workers": workers,
            "layout": source.layout,
        }


@termination_as_interrupt()
@outer_run_set_aside()
def conduct(command: str, options: Options, work: Callable[[Session], AnyResult]) -> AnyResult:
    began, task, checkpoint = time.monotonic(), options.task, None
    check_outputs(options)
    is_seed_given = options.seed is not None
    if options.save is not None or options.resume is not None:
        checkpoint = Checkpoint(options)
        is_seed_given = checkpoint.is_seed_given
        if checkpoint.found_horizon is not None:
            task = replace(task, horizon=checkpoint.found_horizon, inferred=True)
    seed = secrets.randbelow(2**32) if options.seed is None else options.seed
    source = open_source(options.source, options.reading, seed, is_seed_given=is_seed_given)
    session = Session(command, options, source, task, seed, checkpoint, began=began)
    try:
        result = settle(session, work)
    except Interrupted as stop:
        try:
            write_outputs(stop.result, options)
        except McrlError as error:
            stop.add_note(str(error))
        raise
    except (SimulatorError, WorkerError) as error:
        if not session.on_log:
            error.append(f"--seed {seed} repeats this run.")
        raise
    finally:
        session.source.close()
    write_outputs(result, options)
    return result


def settle(session: Session, work: Callable[[Session], AnyResult]) -> AnyResult:
    """Do the work, starting again if it turns out to need stepping or to have a horizon."""
    while True:
        try:
            return work(session)
        except NeedsStepping as reason:
            session.source = session.source.stepped(session.task, reason)
            remarks = session.warnings if reason.mend else session.notes
            remarks.append(f"{reason}, so it was stepped in Python. {reason.mend}".rstrip())
        except HorizonFound as found:
            session.task = replace(session.task, horizon=found.horizon, inferred=True)
            if session.checkpoint is not None:
                session.checkpoint.start_afresh()
