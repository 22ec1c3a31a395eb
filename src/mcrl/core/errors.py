"""The errors that a user can cause."""


class McrlError(Exception):
    """Bad input. The message names the cause, the place and the mend."""

    def append(self, line: str) -> None:
        """Add to the message what only a caller knows."""
        self.args = (f"{self}\n{line}",)


class CannotResume(McrlError):
    """A saved run does not fit the run that would continue it."""


class NeverEndsError(McrlError):
    """Without a discount, a policy whose episodes do not end has no value."""


class SimulatorError(McrlError):
    """The user's own code raised. The message holds its traceback and the seed that repeats it."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a run. `result` holds what it had reached."""

    def __init__(self, result: object) -> None:
        super().__init__("The run was stopped. This exception's `result` holds what it reached.")
        self.result = result


class WorkerError(McrlError):
    """A worker process died, or could not load the job."""
