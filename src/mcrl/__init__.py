"""Monte Carlo reinforcement learning, with an honest interval on every answer."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mcrl.core.errors import Interrupted, McrlError
from mcrl.tasks.registry import register

if TYPE_CHECKING:
    from mcrl.api.compare import compare
    from mcrl.api.control import control
    from mcrl.api.load import load
    from mcrl.api.predict import predict
    from mcrl.api.rank import rank
    from mcrl.api.record import record
    from mcrl.api.sample import sample
    from mcrl.api.solve import solve
    from mcrl.core.episodes import Episodes
    from mcrl.learners.control.agent import Agent
    from mcrl.learners.prediction.predictor import Predictor
    from mcrl.logs import read_log
    from mcrl.models.model import Model
    from mcrl.policies.policy import Policy
    from mcrl.results.types import Comparison, Control, Prediction, Ranking, Recording, Solution
    from mcrl.sources.simulator import Simulator

__version__ = "0.1.0"
__all__ = [
    "Agent",
    "Comparison",
    "Control",
    "Episodes",
    "Interrupted",
    "McrlError",
    "Model",
    "Policy",
    "Prediction",
    "Predictor",
    "Ranking",
    "Recording",
    "Simulator",
    "Solution",
    "compare",
    "control",
    "load",
    "predict",
    "rank",
    "read_log",
    "record",
    "sample",
    "solve",
]

_VERBS = ("compare", "control", "load", "predict", "rank", "record", "sample", "solve")
# Imported on first use, so that `mcrl --help` waits for neither Numba nor Polars.
_HOMES = {
    **{name: f"api.{name}" for name in _VERBS},
    **dict.fromkeys(
        ("Comparison", "Control", "Prediction", "Ranking", "Recording", "Solution"), "results.types"
    ),
    "Agent": "learners.control.agent",
    "Episodes": "core.episodes",
    "Predictor": "learners.prediction.predictor",
    "Model": "models.model",
    "Policy": "policies.policy",
    "Simulator": "sources.simulator",
    "read_log": "logs",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mcrl' has no attribute {name!r}")
    return getattr(import_module(f"mcrl.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


register()
