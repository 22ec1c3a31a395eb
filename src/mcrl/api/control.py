"""What is a better policy?"""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

from mcrl.api.learning import learn_by_playing
from mcrl.api.learning_from_log import learn_from_log
from mcrl.api.options import Options
from mcrl.api.session import Session, conduct
from mcrl.core.files import PathLike
from mcrl.results.types import Control


def control(
    source: Any,
    *,
    method: str | None = None,
    gamma: float = 1.0,
    episodes: int | None = None,
    epsilon: float | None = None,
    epsilon_decay: float | None = None,
    behavior: Any = None,
    visits: str | None = None,
    step_size: str | float | None = None,
    initial: float | None = None,
    by_step: bool = False,
    runs: int = 1,
    batch: int | None = None,
    holdout: float | None = None,
    evaluation_episodes: int | None = None,
    precision: float | None = None,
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
    policy_out: PathLike | None = None,
    plot: PathLike | None = None,
    plot_kind: str | None = None,
    save: PathLike | None = None,
    overwrite: bool = False,
    save_every: float = 30.0,
    resume: PathLike | None = None,
    progress: bool = True,
) -> Control:
    """Learn a policy, then evaluate it on episodes that it did not learn from.

    The options not listed here are those of `predict`.

    Args:
        method: "exploring-starts", "epsilon-soft" or "off-policy". By default exploring starts
            where the source can start anywhere, off-policy on a log or with `behavior`, and
            otherwise ε-soft.
        episodes: How many to learn from. By default up to a million compiled. Stepped, it is
            10,000, or as many as make a million steps.
        epsilon: A constant probability of exploring. By default it decays in each state.
        epsilon_decay: ε is divided by √(1 + n / epsilon_decay) in a state with n returns.
        behavior: Off-policy: any soft policy to learn from. By default ε-soft about the greedy one.
        visits: "first" or "every". By default as in the textbook: every only off-policy.
        step_size: "forgetting" (the default on a simulator), "average" (the textbook's, and the
            default on a log), or a constant α.
        initial: Q of an untried action. By default it has none: on-policy it is tried first, and
            off-policy it is never greedy.
        by_step: Let the policy depend on the step under a horizon of over 20 steps, as it does
            under a shorter one. That takes far more episodes.
        runs: Learn with this many independent seeds, across cores, and keep the best policy.
        batch: Freeze the policy for this many episodes, so that workers can play them. It is 256
            where a stepped source is given `workers`, `executor` or `scheduler`.
        holdout: The share of a log's episodes that is kept for evaluation; a half by default.
        evaluation_episodes: How many fresh episodes evaluate the policy. By default as in
            `predict`, or fewer if they are stepped and long.
        precision: Evaluate the policy until the interval's half-width is at most this.
        max_steps: While learning, visits past this step are not counted.
        policy_out: Write the policy to this file, in the form that `policy=` reads.
        set_state: A function of (env, state), which allows exploring starts on any environment.
    """
    return conduct("control", Options(**locals()), _learn)


def _learn(session: Session) -> Control:
    return learn_from_log(session) if session.on_log else learn_by_playing(session)
