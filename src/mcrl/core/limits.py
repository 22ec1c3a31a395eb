"""Sizes past which a job is refused, in place of running out of memory."""

from mcrl.core.errors import McrlError

MAX_STATES = 10_000_000
MAX_ENTRIES = 50_000_000  # state-action pairs, or outcomes
SMALLEST_PROPENSITY = 1e-100  # so that the product of two policies' ratios fits in a float
MAX_ACTIONS = 100_000
MAX_REWARD = 1e100  # so that sums of squares stay finite
MAX_STEPS = 100_000_000  # in one episode


def check_pairs(states: int, actions: int) -> None:
    """For tables that grow as states turn up."""
    if states > MAX_STATES or states * actions > MAX_ENTRIES:
        raise McrlError(
            f"The table has grown to {states:,} states of {actions:,} actions, and the limit is "
            f"{MAX_STATES:,} states or {MAX_ENTRIES:,} pairs. Use coarser states: fewer bins, "
            "features, or fewer state columns."
        )
