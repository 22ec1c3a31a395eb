"""A few steps before the run, for a function whose probabilities are needed.

It must not draw its own actions. Asking twice shows that, but would upset one with memory. So here
each question is asked again from a snapshot, which is put back at the end.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from mcrl.core.errors import McrlError
from mcrl.core.generators import Generators
from mcrl.core.labels import Label
from mcrl.core.user_code import unshared
from mcrl.policies.binding import Binding
from mcrl.policies.memory import Snapshot
from mcrl.sources.faults import draws_its_own
from mcrl.sources.stepped.stepper import Move, Stepper
from mcrl.sources.stepped.world import Legal, World
from mcrl.sources.task import Cutoff

_STEPS = 40
_REPEATS = 50  # of a question that made it draw a random number


def rehearse(
    world: World, label_of: Callable[[Any], Label], move: Move | None, binding: Binding
) -> None:
    """Sets the binding's `has_memory`, and refuses a function that draws its actions."""
    if not binding.sees_observations:
        return
    code, generators, faults = binding.rule.code, Generators(), []
    original = before = Snapshot(code)
    if original.holds_iterator and not binding.has_memory:  # asking would use it up
        binding.has_memory = True
        return

    def act(
        state: int, label: Label, observation: Any, step: int, unit: float, legal: Legal
    ) -> int:
        nonlocal before
        before, states = Snapshot(code) if before.has_changed() else before, generators.states()
        choice = binding.require(label, unshared(observation), legal)
        binding.has_memory |= before.has_changed()
        for _ in range(_REPEATS if generators.have_moved_from(states) else 0):
            if binding.has_memory:
                before.restore()
            if (
                before.holds_iterator
                or binding.require(label, unshared(observation), legal) != choice
            ):
                faults.append(draws_its_own(binding.title, observation))
                raise faults[0]
        return list(choice)[int(unit * len(choice))]

    stepper = Stepper(world, label_of, binding.rule.timed)
    stepper.seed(0)
    # The run itself reports what the user's code raises, with the seed that repeats it.
    with suppress(McrlError), world.running(), generators.seeded(0, {"": (world.code, code)}):
        while (left := _STEPS - len(stepper.states)) > 0:
            binding.reset()
            stepper.play(act, Cutoff(left), [0], move)
    original.restore()
    if faults:
        raise faults[0]
