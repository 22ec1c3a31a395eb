"""From an agent to what the user gets: a policy, Q and a learning curve."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from mcrl.api import frames
from mcrl.api.session import Session
from mcrl.core.arrays import Floats
from mcrl.core.figures import counted
from mcrl.core.labels import Label, show_some
from mcrl.engine.agent import Agent
from mcrl.policies.policy import Policy
from mcrl.policies.rules import Rule
from mcrl.tables.labelled import state_columns


def learned_policy(session: Session, rule: Rule, actions: Sequence[Label]) -> Policy:
    return Policy(
        rule, actions=actions, state_names=session.source.state_names, name="the learned policy"
    )


def policy_matrix(agent: Agent) -> Floats:
    """Greedy, and uniform over the legal actions where nothing was learned."""
    best, legal = agent.best_tried(), agent.legal
    chosen = np.where(best[:, None] < 0, legal, best[:, None] == np.arange(agent.width))
    matrix: Floats = chosen / np.maximum(chosen.sum(axis=1, keepdims=True), 1)
    return matrix


def q_frame(
    session: Session, agent: Agent, states: Sequence[Label], actions: Sequence[Label], shown: Any
) -> pl.DataFrame:
    """`shown` marks the pairs that have a row."""
    keys = np.flatnonzero(shown)
    Q, _, visits, _ = (array[: agent.size].ravel()[keys] for array in agent.values)
    numbers = {
        "value": np.where(visits > 0, Q, np.nan),
        "visits": visits,
        "greedy": agent.best_tried()[keys // agent.width] == keys % agent.width,
    }
    frame = frames.numbered_frame(states, actions, keys, session.source.state_names, numbers)
    return frame if agent.index is None else frame.sort(frame.columns[: -len(numbers)])


def curve_frame(agents: Sequence[Agent]) -> pl.DataFrame:
    runs = np.concatenate([np.full(len(agent.curve), run) for run, agent in enumerate(agents)])
    episodes, count, total, _, exact = np.concatenate([agent.curve for agent in agents]).T
    kept = count > 0
    return pl.DataFrame(
        [
            pl.Series("run", runs[kept]),
            pl.Series("episodes", episodes[kept].astype(np.int64)),
            frames.number_column("mean_return", total[kept] / count[kept]),
            frames.number_column("exact", exact[kept]),
        ]
    )


def unlearned_fields(
    session: Session, states: Sequence[Label], fallback: str
) -> tuple[dict[str, Any], list[str]]:
    frame = pl.DataFrame(state_columns(states, session.source.state_names))
    warning = f"{counted(len(states), 'state')} learned nothing, and there the policy {fallback}: {show_some(states, 4)}."
    return {"unlearned": frame, "unlearned_states": len(states)}, [warning] if states else []
