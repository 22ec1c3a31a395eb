import pytest

import mcrl
from mcrl.sources.stepped.simulator_world import SimulatorWorld
from mcrl.sources.stepped.stepper import Stepper, as_it_is
from mcrl.sources.task import Cutoff


@pytest.mark.parametrize(
    ("state_at", "counted"),
    [
        (lambda t: 0, 10),
        (lambda t: min(t, 25), 35),
        (lambda t: t // 9, 100),  # always a new one just in time
        (lambda t: t // 10, 10),
        (lambda t: t % 7, 16),
    ],
)
def test_visits_count_until_ten_steps_have_shown_no_new_state(state_at, counted):
    clock = mcrl.Simulator(lambda rng: 0, lambda t, action, rng: (t + 1, 0, False), 1)
    stepper = Stepper(SimulatorWorld(clock), state_at, timed=False)
    for episode in range(2):
        stepper.play(lambda *_: 0, Cutoff(window=100, tail=3, patience=10), [episode])
    assert stepper.counted == [counted] * 2
    assert stepper.starts == [0, counted + 3, 2 * (counted + 3)]


def test_observations_with_one_plain_form_are_one_state():
    world = SimulatorWorld(mcrl.Simulator(lambda rng: (0, 1), lambda *_: ([0, 1], 0, False), 1))
    stepper = Stepper(world, as_it_is, timed=False)
    stepper.play(lambda *_: 0, Cutoff(3), [0])
    assert (stepper.states, stepper.labels) == ([0, 0, 0], [(0, 1)])
