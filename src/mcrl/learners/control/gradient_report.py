"""What control reports of a linear policy."""

from mcrl.core.arrays import Array, Floats
from mcrl.learners.control.gradient_agent import GradientAgent
from mcrl.learners.control.report import ControlReport
from mcrl.models.model import Model
from mcrl.policies.binding import Binding
from mcrl.policies.linear import LinearRule
from mcrl.policies.policy import Policy
from mcrl.results.types import Control


class GradientReport(ControlReport[GradientAgent]):
    is_greedy = True  # unless the softmax turns out to be clearly better
    takes_time_limit = False  # as the horizon

    def rule(self, agent: GradientAgent, snapshot: Array | None = None) -> LinearRule:
        return agent.rule(self.is_greedy, snapshot)

    def probabilities(self, agent: GradientAgent, snapshot: Array | None, model: Model) -> Floats:
        return Binding(self.rule(agent, snapshot), model.actions).matrix(model.states, model.legal)

    def what_to_try(self, agent: GradientAgent) -> str:
        if agent.rule().is_continuous:
            return "more --episodes, or several --runs"
        return "more --episodes, several --runs, or a table, with --bins or --features"

    def _add_policy(self, result: Control, agent: GradientAgent) -> None:
        result.method, result.policy = (
            "reinforce",
            Policy(self.rule(agent), name="the learned policy"),
        )

    def _add_remarks(self, result: Control, best: GradientAgent) -> None:
        super()._add_remarks(result, best)
        if self.takes_time_limit:
            result.notes.append(
                f"Gymnasium's time limit of {self.task.horizon:,} steps is taken as the horizon."
            )
        if not self.is_greedy:
            result.notes.append("The policy draws its actions, as that beat taking the likeliest.")
