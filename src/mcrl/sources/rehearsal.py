"""A few steps before the run, to learn what a policy that is a function does beside answering.

One whose probabilities are needed must not draw its own actions. Asking twice shows that, but
would upset one with memory. So here each question is asked again from a snapshot, which is put
back at the end.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from mcrl.core.errors import McrlError
from mcrl.core.generators import Generators
from mcrl.core.labels import Label
from mcrl.core.user_code import unshared
from mcrl.policies.binding import Binding, Choice
from mcrl.policies.memory import Snapshot, resettable_objects
from mcrl.sources.faults import draws_its_own, needs_reset
from mcrl.sources.stepping import Cutoff, Move, Stepper
from mcrl.sources.worlds import Legal, World

_STEPS = 40
_REPEATS = 50  # of a question that made it draw a random number


def rehearse(
    world: World, label: Callable[[Any], Label], move: Move | None, binding: Binding, weighed: bool
) -> None:
    """Sets the binding's `has_memory`, and refuses a policy that could not be run rightly."""
    owners = resettable_objects(binding.rule)
    if not (binding.sees_observations and (weighed or owners)):
        return
    before = Snapshot(binding.rule.code)
    if before.holds_iterator and not binding.has_memory:  # asking would use it up
        if owners:
            raise needs_reset(binding.title, owners[0])
        binding.has_memory = True
        return
    rehearsal = _Rehearsal(binding, weighed)
    stepper = Stepper(world, label, binding.rule.timed)
    try:
        # The run itself reports what the user's code raises, with the seed that repeats it.
        with suppress(McrlError), world.running(), rehearsal.seeded(world):
            stepper.seed(0)
            while (left := _STEPS - len(stepper.states)) > 0:
                binding.reset()
                stepper.play(rehearsal.act, Cutoff(left), [0], move)
        if rehearsal.fault is not None:
            raise rehearsal.fault
        if owners:
            before.restore()
            rehearsal.check_forgets(owners)
    finally:
        before.restore()


class _Rehearsal:
    def __init__(self, binding: Binding, weighed: bool) -> None:
        self._binding, self._weighed, self._generators = binding, weighed, Generators()
        self._questions: list[tuple[Label, Any, Legal]] = []
        self.fault: McrlError | None = None

    def seeded(self, world: World) -> Any:
        return self._generators.seeded(0, {"world": world.code, "policy": self._binding.rule.code})

    def act(
        self, state: int, label: Label, observation: Any, step: int, unit: float, legal: Legal
    ) -> int:
        binding, question = self._binding, (label, unshared(observation), legal)
        self._questions.append(question)
        before, states = Snapshot(binding.rule.code), self._generators.states()
        choice = self._ask(*question)
        binding.has_memory |= before.has_changed()
        if self._weighed and self._generators.have_moved_from(states):
            for _ in range(_REPEATS):
                before.restore()
                if before.holds_iterator or self._ask(*question) != choice:
                    self.fault = draws_its_own(binding.title, observation)
                    raise self.fault
        actions = list(choice)
        return actions[int(unit * len(actions))]

    def check_forgets(self, owners: list[Any]) -> None:
        """An object with a `reset` that nobody calls must not carry answers from one episode on."""
        snapshots = [Snapshot(owner) for owner in owners]
        rounds = []
        numbered = list(enumerate(self._questions))
        with suppress(McrlError):
            for questions in (numbered, numbered, numbered[::-1]):
                rounds.append([self._ask_with_seed(*each) for each in questions])
        if len(rounds) == 3 and rounds[0] == rounds[1] == rounds[2][::-1]:
            return
        for owner, snapshot in zip(owners, snapshots, strict=True):
            if snapshot.has_changed():
                raise needs_reset(self._binding.title, owner)

    def _ask_with_seed(self, seed: int, question: tuple[Label, Any, Legal]) -> Any:
        with self._generators.seeded(seed):
            return self._ask(*question)

    def _ask(self, label: Label, observation: Any, legal: Legal) -> Choice:
        return self._binding.require(label, unshared(observation), legal)
