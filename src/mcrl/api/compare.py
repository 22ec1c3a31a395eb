"""Is this policy better than that one?"""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

from mcrl.api.comparison import weigh_up
from mcrl.api.options import Options
from mcrl.api.session import conduct
from mcrl.core.files import PathLike
from mcrl.results.types import Comparison


def compare(
    source: Any,
    policy: Any = None,
    baseline: Any = None,
    *,
    behavior: Any = None,
    gamma: float = 1.0,
    episodes: int | None = None,
    precision: float | None = None,
    until_decided: bool = False,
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
) -> Comparison:
    """Estimate the policy's value less the baseline's, and say whether it is better or worse.

    On a simulator both policies meet the same chance events, episode by episode. On a log both
    are weighed on the same episodes. The options not listed here are those of `predict`.

    Args:
        policy: On a log, leave it out to use the `target_propensity` column.
        baseline: On a log, the logging policy by default.
        behavior: On a log, the logging policy, in place of the propensity column.
        until_decided: On a simulator, stop as soon as there is a verdict. The interval is widened
            to allow for the repeated looks.
    """
    return conduct("compare", Options(**locals()), weigh_up)
