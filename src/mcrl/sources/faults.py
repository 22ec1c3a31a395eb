"""Errors that read the same whether a source is compiled or stepped."""

from mcrl.core.errors import BadAction, IllegalAction, McrlError
from mcrl.core.labels import Label, show
from mcrl.core.limits import MAX_REWARD


def never_taken(action: Label, state: Label) -> McrlError:
    return McrlError(
        f"The policy takes action {show(action)} in state {show(state)}, which the behaviour never "
        "does, so its episodes cannot show what follows. Give the behaviour some chance of it."
    )


def never_logged(place: str, action: Label, state: Label) -> McrlError:
    return McrlError(
        f"{place}: the behaviour never takes action {show(action)} in state {show(state)}, so it "
        "did not make this log."
    )


def no_propensities() -> McrlError:
    return McrlError(
        "Off-policy, each step needs a fourth item: the probability with which its action was "
        "taken. Add that, or pass the policy that acted as --behavior."
    )


def no_legal_action(state: Label, mend: str = "") -> McrlError:
    problem = f"State {show(state)} has no legal action, yet the episode goes on."
    return McrlError(f"{problem} {mend}".rstrip())


def bad_action(error: BadAction, episode: int, step: int, if_illegal: str) -> McrlError:
    mend = f" {if_illegal}".rstrip() if isinstance(error, IllegalAction) else ""
    return McrlError(f"Episode {episode + 1:,}, step {step:,}: {error.for_command}{mend}")


def bad_reward(reward: object, state: object, action: object) -> McrlError:
    return McrlError(
        f"The reward for action {show(action)} in state {show(state)} was {reward}. "
        f"Each must be a number of size at most {MAX_REWARD:g}."
    )


def draws_its_own(title: str, state: object) -> McrlError:
    return McrlError(
        f"{title} gave two different answers for state {show(state)}, so its probabilities are "
        "unknown. Have it return them instead of drawing an action. If it has memory, give it a "
        "reset() that clears it."
    )


def unknown_first_step(title: str) -> McrlError:
    return McrlError(
        f"{title} has no row for step 0, so it may count steps from 1. Number them from 0 or, if "
        "they already are, rename its column 'step' to 'steps_taken'."
    )


def not_soft(action: Label, state: Label) -> McrlError:
    return McrlError(
        f"The behaviour never takes action {show(action)} in state {show(state)}, so control "
        "cannot learn whether it is best. Give every legal action some probability."
    )
