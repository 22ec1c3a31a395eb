"""Episodes that were played already, and an agent learning from them in order."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mcrl.core.arrays import Flags, Ids, Ints
from mcrl.core.episodes import Trace
from mcrl.core.jit import kernel
from mcrl.core.labels import Label
from mcrl.core.limits import check_pairs
from mcrl.engine.agent import Agent
from mcrl.methods.control import Rule, SoftGreedy, Values, learn


@dataclass
class Experience:
    """Episodes to learn from. With `labels`, states are positions in that list."""

    trace: Trace
    starts: Ids
    counted: Ints  # how many of each episode's visits count
    cut: int
    labels: Sequence[Label] | None = None
    legal: Flags | None = None
    masks_vary: bool = False

    def teach(self, agent: Agent) -> None:
        trace = self.trace
        if agent.index is not None and self.labels is not None and self.legal is not None:
            ids = agent.index.add_all(self.labels)
            check_pairs(len(agent.index), agent.width)
            agent.meet(self.legal[ids >= agent.size])
            agent.allow(ids, self.legal)
            agent.masks_vary |= self.masks_vary
            trace = trace._replace(states=ids.astype(np.uint32)[trace.states])
        total = _learn_all(
            agent.values, agent.policy, agent.method.rule, trace, self.starts, self.counted
        )
        agent.count(len(self.counted), len(trace.states), total, self.cut)


@kernel
def _learn_all(
    values: Values, policy: SoftGreedy, rule: Rule, trace: Trace, starts: Ids, counted: Ints
) -> float:
    total = 0.0
    for episode in range(len(counted)):
        begin, end = np.int64(starts[episode]), np.int64(starts[episode + 1])
        total += learn(values, policy, rule, trace, int(begin), int(end), begin + counted[episode])
    return total
