"""Loading the user's own code, and reporting what it raises."""

import copy
import hashlib
import importlib.util
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cloudpickle

from mcrl.core.errors import McrlError, SimulatorError
from mcrl.core.files import expanded

_REFERENCE = re.compile(r"(.+\.py):(\w*)", re.IGNORECASE)
_PACKAGE = str(Path(__file__).parent.parent)


def is_reference(value: object) -> bool:
    """Whether this is text of the form `file.py:name`, or a slip for it."""
    return isinstance(value, str) and bool(_REFERENCE.fullmatch(value) or value.endswith(".py"))


def load_reference(reference: str) -> Any:
    """Run `file.py` and take `name` from it."""
    match = _REFERENCE.fullmatch(reference)
    if not match or not match[2]:
        raise McrlError(f"Say what to take from the file, as in {reference.rstrip(':')}:name.")
    path, name = expanded(match[1]).resolve(), match[2]
    if not path.is_file():
        raise McrlError(f"There is no file {match[1]}.")
    # Named after its content, so a source and a policy share one run of it and an edit is seen.
    source = path.read_bytes()
    module_name = f"_mcrl_user_{hashlib.sha256(bytes(path) + source).hexdigest()[:16]}"
    module = sys.modules.get(module_name) or _run(path, source, module_name)
    if not hasattr(module, name):
        defined = [
            found
            for found, value in vars(module).items()
            if not found.startswith("_") and not isinstance(value, type(sys))
        ]
        raise McrlError(f"{match[1]} defines no {name!r}. It has: {', '.join(defined)}.")
    return getattr(module, name)


def _run(path: Path, source: bytes, module_name: str) -> Any:
    spec = importlib.util.spec_from_file_location(module_name, path)
    assert spec is not None
    module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # so that it can import its neighbours
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:  # a script may read its own command line
        del sys.modules[module_name]
        raise blame(error, f"{path.name} could not be loaded.") from error
    cloudpickle.register_pickle_by_value(module)  # workers elsewhere do not have the file
    return module


def blame(error: BaseException, where: str) -> SimulatorError:
    """The user's exception, with its traceback as text so that it survives a trip from a worker."""
    report = traceback.TracebackException.from_exception(error)
    theirs = [frame for frame in report.stack if not frame.filename.startswith(_PACKAGE)]
    report.stack = traceback.StackSummary.from_list(theirs)
    return SimulatorError(f"{where}\n{''.join(report.format()).rstrip()}")


@contextmanager
def blaming(where: Callable[[], str]) -> Iterator[None]:
    """Around the user's code. mcrl's own errors pass as they are."""
    try:
        yield
    except McrlError:
        raise
    except Exception as error:
        raise blame(error, where()) from error


def unshared(observation: Any) -> Any:
    """A copy that the user's code may change, unless it cannot be changed."""
    cells = observation if type(observation) is tuple else (observation,)
    is_plain = all(isinstance(cell, int | float | str) for cell in cells)
    return observation if is_plain else copy.deepcopy(observation)


def name_of(function: Any) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def without_addresses(value: object) -> str:
    """Its repr, less the memory addresses by which two like objects would differ."""
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))
