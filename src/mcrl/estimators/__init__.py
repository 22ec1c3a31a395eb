"""Ways to turn returns into values and intervals. Each is the file of its name."""

from importlib import import_module

from mcrl.estimators.base import Estimator


def estimator_named(name: str) -> type[Estimator]:
    kind: type[Estimator] = import_module(f"{__name__}.{name.replace('-', '_')}").ESTIMATOR
    return kind
