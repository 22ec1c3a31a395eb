"""The named types of a source and of a policy, and the options that take them."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Protocol, TypeAlias

from mcrl.options import groups
from mcrl.options.forms import Form
from mcrl.options.groups import POLICY, what
from mcrl.options.option import Options

if TYPE_CHECKING:
    import gymnasium
    import numpy as np

    from mcrl.core.episodes import Episodes
    from mcrl.logs import Log
    from mcrl.models.model import Model
    from mcrl.policies.policy import Policy
    from mcrl.sources.base import Source
    from mcrl.sources.simulator import Simulator


class Frame(Protocol):
    """A Polars or pandas frame."""

    @property
    def columns(self) -> Any: ...


class MinariDataset(Protocol):
    def iterate_episodes(self) -> Any: ...


class HoldsPolicy(Protocol):
    """An `Agent`, or the result of `control` or `solve`."""

    @property
    def policy(self) -> "Policy": ...


class TrainedModel(Protocol):
    """Such as those of Stable-Baselines3."""

    @property
    def predict(self) -> Callable[..., Any]: ...


class VecEnv(Protocol):
    """Many environments: Gymnasium's `VectorEnv`, or the `VecEnv` of Stable-Baselines3."""

    @property
    def num_envs(self) -> int: ...


Name: TypeAlias = str | os.PathLike[str]
EpisodeLike: TypeAlias = Iterable[Sequence[Any]]
SimulatorLike: TypeAlias = "gymnasium.Env[Any, Any] | VecEnv | Model | Simulator"
LogLike: TypeAlias = (
    "Sequence[Name] | Log | Frame | MinariDataset | Episodes | Sequence[EpisodeLike]"
)
SourceLike: TypeAlias = "Name | SimulatorLike | Callable[..., SimulatorLike] | LogLike | Source"
PolicyTable: TypeAlias = "Mapping[Any, Any] | Sequence[Any] | np.ndarray[Any, Any] | Frame"
PolicyCode: TypeAlias = "Callable[[Any], Any] | TrainedModel"
PolicyLike: TypeAlias = "Name | Policy | PolicyTable | PolicyCode | HoldsPolicy"


@dataclass(frozen=True)
class Subject(groups.Horizon, groups.Environment):
    source: Annotated[
        "SourceLike",
        what(
            Form("SOURCE"),
            "A Gymnasium id, file.py:name, or a log: a file, a folder or a glob. In Python also an "
            "environment, a vector of them or a function that makes either, a Model, a Simulator, "
            "a frame, or episodes.",
        ),
    ]


@dataclass(frozen=True)
class Target(Options):
    policy: Annotated[
        "PolicyLike | None",
        what(
            POLICY,
            "'uniform', always:ACTION, column:NAME, a table file, file.py:name, or in Python any "
            "form that Policy takes. On a log, leave it out for the logging policy, or the one in "
            "a target_propensity column.",
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class Behavior(Options):
    behavior: Annotated[
        "PolicyLike | None",
        what(
            POLICY,
            "Off-policy: the policy whose episodes are used. On a log it stands in for the "
            "propensities.",
        ),
    ] = None
