"""From an agent to what the user gets: a policy, Q and a learning curve."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from mcrl.api import frames
from mcrl.api.session import Session
from mcrl.core.arrays import Floats
from mcrl.core.figures import counted
from mcrl.core.labels import Label, Timed, show_some
from mcrl.engine.agent import Agent
from mcrl.logs import state_columns
from mcrl.policies.policy import Policy
from mcrl.policies.rules import Ranking, Rule
from mcrl.results.types import Control


def learned_policy(session: Session, rule: Rule, actions: Sequence[Label]) -> Policy:
    source = session.source
    policy = Policy(
        rule, actions=actions, state_names=source.state_names, name="the learned policy"
    )
    policy.action_names = tuple(source.action_names)
    return policy


def rankings(agent: Agent, actions: Sequence[Label]) -> list[Ranking]:
    """Each state's tried actions: the greedy one, and then the others by their value."""
    Q, _, visits, _ = (array[: agent.size] for array in agent.values)
    is_best = agent.best_tried()[:, None] == np.arange(agent.width)
    order = np.lexsort((-Q, ~is_best, visits == 0)).tolist()
    tried = (visits > 0).sum(axis=1).tolist()
    return [
        Ranking(tuple(actions[action] for action in row[:count]))
        for row, count in zip(order, tried, strict=True)
    ]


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


def add_unlearned(
    session: Session, result: Control, states: Sequence[Label], fallback: str
) -> None:
    result.unlearned = pl.DataFrame(state_columns(states, session.source.state_names))
    result.unlearned_states = len(states)
    if states:
        result.warnings.append(
            f"{counted(len(states), 'state')} learned nothing, and there the policy {fallback}: "
            f"{show_some(states, 4)}."
        )


def met_only_later(evaluated: pl.DataFrame | None, Q: pl.DataFrame) -> list[Label]:
    """The states in the evaluation's table that learning never met."""
    columns = Q.columns[: Q.columns.index("action")]
    if evaluated is None or not set(columns) <= set(evaluated.columns):
        return []
    known = set(Q.select(columns).iter_rows())
    rows = [row for row in dict.fromkeys(evaluated.select(columns).iter_rows()) if row not in known]

    def label(cells: tuple[Any, ...]) -> Label:
        return cells[0] if len(cells) == 1 else cells

    return [Timed(row[0], label(row[1:])) if columns[0] == "step" else label(row) for row in rows]
