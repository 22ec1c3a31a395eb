"""What a kind of source is told, beside the user's object, when it is asked to open that."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mcrl.options.option import Options


@dataclass(frozen=True)
class Request:
    options: Options
    name: str = ""  # what the user called it
    factory: Callable[[], Any] | None = None  # makes another like it
    is_id: bool = False  # whether Gymnasium made it from its id, and nobody has changed it since
