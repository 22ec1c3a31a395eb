"""Gymnasium ids for the textbook's tasks."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_TASKS = ("Blackjack", "InfiniteVariance", "Racetrack")


def register() -> None:
    """Add the ids now or, to spare `import mcrl` the wait, as soon as Gymnasium is imported."""
    gymnasium = sys.modules.get("gymnasium")
    if gymnasium is None:
        sys.meta_path.insert(0, _AfterGymnasium())
        return
    for task in _TASKS:
        if f"mcrl/{task}-v0" not in gymnasium.registry:
            gymnasium.register(f"mcrl/{task}-v0", entry_point=f"mcrl.tasks.envs:{task}Env")


class _AfterGymnasium:
    """An import finder that lets the others find Gymnasium, and has `register` follow its code."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "gymnasium":
            return None
        others = (finder for finder in sys.meta_path if not isinstance(finder, _AfterGymnasium))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is not None:
            loader: Any = spec.loader
            run_module = loader.exec_module

            def run_and_register(module: ModuleType) -> None:
                run_module(module)
                if module.__name__ == name:
                    register()

            loader.exec_module = run_and_register
        return spec
