"""The errors that a user can cause."""


class McrlError(Exception):
    """Bad input. The message names the cause, the place and the mend."""


class NeverEndsError(McrlError):
    """Without a discount, a policy whose episodes do not end has no value."""


class SimulatorError(McrlError):
    """The user's own code raised. The message holds its traceback and the seed that repeats it."""
