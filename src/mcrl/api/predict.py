"""How good is this policy?"""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

from mcrl.api.options import Options
from mcrl.api.prediction import estimate
from mcrl.api.session import conduct
from mcrl.core.files import PathLike
from mcrl.results.types import Prediction


def predict(
    source: Any,
    policy: Any = None,
    *,
    behavior: Any = None,
    gamma: float = 1.0,
    episodes: int | None = None,
    precision: float | None = None,
    visits: str = "first",
    values: str = "state",
    step_size: str | float = "average",
    initial: float | None = None,
    estimator: str | None = None,
    horizon: int | None = None,
    max_steps: int | None = None,
    start: Any = None,
    confidence: float = 0.95,
    return_range: tuple[float, float] | None = None,
    max_weight: float | None = None,
    env_args: Mapping[str, Any] | None = None,
    columns: Mapping[str, Any] | None = None,
    one_step: bool = False,
    sheets: str | Sequence[str] | None = None,
    encoding: str | None = None,
    ids_per_file: bool = False,
    complete: bool = False,
    bins: Any = None,
    features: Any = None,
    set_state: Any = None,
    masks: bool = True,
    seed: int | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    scheduler: str | None = None,
    table: PathLike | None = None,
    plot: PathLike | None = None,
    plot_kind: str | None = None,
    save: PathLike | None = None,
    overwrite: bool = False,
    save_every: float = 30.0,
    resume: PathLike | None = None,
    progress: bool = True,
) -> Prediction:
    """Estimate a policy's value from the start and in each state, with intervals.

    Args:
        source: A Gymnasium id, an environment or a function that makes one, a `Model`, a
            `Simulator`, `"file.py:name"`, or a log (see `read_log`).
        policy: Any form that `Policy` takes. On a log, leave it out to evaluate the logging
            policy, or the one in a `target_propensity` column.
        behavior: Estimate off-policy, from this policy's episodes. On a log it stands in for the
            propensity column.
        gamma: The discount.
        episodes: How many to run. By default up to 100,000 compiled, and 1,000 stepped.
        precision: Stop once the interval's half-width is at most this.
        visits: Count a state's "first" visit in each episode, or "every" visit.
        values: "state" for V, or "action" for Q.
        step_size: "average", or a constant α, whose values carry no interval.
        initial: The value that a constant step size starts from; 0 by default.
        estimator: Off-policy: "weighted" (the default), "ordinary", "per-decision",
            "weighted-per-decision", "discounting-aware", "weighted-discounting-aware" or
            "doubly-robust".
        horizon: Make the first so many steps the task. Gymnasium's own time limit is lifted.
        max_steps: Without a discount, a longer episode is an error. With one, later visits are
            not counted. A million by default.
        start: Begin every episode in this state.
        confidence: The intervals' level.
        return_range: Bounds that every return is known to lie within.
        max_weight: A bound on an episode's weight. It asserts that the behaviour can take every
            action of the policy, and narrows the interval.
        env_args: Passed to `gymnasium.make`, or to the function that makes the source.
        columns: A log's column for each role.
        one_step: Each row of the log is an episode.
        bins: Cut a continuous observation into a grid: a count, or for each dimension a count or
            a list of edges.
        features: A function from an observation to a hashable label.
        set_state: A function of (env, state) that moves an environment there, for `start`.
        masks: Honour the environment's action masks.
        seed: Gives the same result on any workers. By default a fresh one, which is reported.
        workers: Threads for compiled sources and logs, processes for stepped ones.
        executor: Run the chunks on this `concurrent.futures.Executor`.
        scheduler: Run them on the Dask cluster at this address.
        table: Write the result's table to this file, as CSV or Parquet.
        plot: Draw the result, or its `plot_kind` picture, in this file.
        save: Keep the run in this file: every `save_every` seconds, when it is stopped, and at
            the end. A file that is there already must be the one that is resumed.
        overwrite: Let `save` replace any other file.
        resume: Continue the run in this file, up to `episodes` in all.
        progress: Show a bar on a terminal or in a notebook.

    Raises:
        McrlError: The input is at fault. The message names the cause and the place.
        Interrupted: Ctrl-C or SIGTERM. It is a `KeyboardInterrupt`, whose `result` is the estimate
            so far.
    """
    return conduct("predict", Options(**locals()), estimate)
