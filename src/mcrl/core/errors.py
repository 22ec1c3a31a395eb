"""The errors that a user can cause."""

import signal


class McrlError(Exception):
    """Bad input. The message names the cause, the place and the mend."""

    result: object = None  # the run's answer, where only writing a file failed

    @property
    def for_command(self) -> str:
        """The message as it was written, which names options by their flags."""
        return super().__str__()

    def __str__(self) -> str:
        """The message for a Python caller, which names options by their keywords."""
        from mcrl.options.keywords import as_keywords  # late, since the options raise this error

        return as_keywords(self.for_command)

    def append(self, line: str) -> None:
        """Add to the message what only a caller knows."""
        self.args = (f"{self.for_command}\n{line}",)


class CannotResume(McrlError):
    """A saved run does not fit the run that would continue it."""


class WriteError(McrlError):
    """A file could not be written, as on a full disk."""


class BadAction(McrlError):
    """A policy's answer cannot be acted on."""


class IllegalAction(BadAction):
    """A policy takes an action that is not legal there."""


class NeverEndsError(McrlError):
    """Without a discount, a policy whose episodes do not end has no value."""


class SimulatorError(McrlError):
    """The user's own code raised. The message holds its traceback and the seed that repeats it."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped a run. `result` holds what it had reached."""

    def __init__(self, result: object, cause: BaseException | None = None) -> None:
        super().__init__("The run was stopped. This exception's `result` holds what it reached.")
        self.result = result
        self.signal: int = getattr(cause, "signal", signal.SIGINT)


class WorkerError(McrlError):
    """A worker process died, or could not load the job."""
