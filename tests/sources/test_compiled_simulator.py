import dataclasses

import numba
import numpy as np
import pytest
from toys import COMPILED_WALK, contents

import mcrl
from mcrl.sources.compiled import simulator_source, simulator_stage
from mcrl.sources.stepped.simulator_world import SimulatorWorld

WORK, SLIP_OFF, PAY_NAN, DIVIDE, OVERRUN = range(5)
PRICES = np.array([1.0, 2.0, 4.0])


@numba.njit
def price(level, rng):
    return PRICES[level] + rng.normal()


def reset(rng):
    return 0, rng.integers(0, 3)


def step(state, action, rng):
    """Four days of work. From day 10 on, which the check never reaches, other actions go wrong."""
    day, level = state
    if day > 10 and action == SLIP_OFF:
        level = 3
    if day > 10 and action == PAY_NAN:
        return state, np.nan, False
    if day > 10 and action == DIVIDE:
        return state, 1 / (day - 11), False
    if day > 10 and action == OVERRUN:
        return state, PRICES[day], False
    return (day + 1, level), price(state[1], rng), day in (3, 13)


DAYS = mcrl.Simulator(reset, step, 5, states=(14, 3), state_names=("day", "level"), compile=True)


def test_tuple_states_and_a_jitted_helper_give_the_true_values():
    result = mcrl.predict(DAYS, "uniform", episodes=30_000, seed=0)
    assert (result.path, result.table.columns[:2]) == ("compiled", ["day", "level"])
    assert result.table.height == 12
    for day, level, value, _, _, visits in result.table.iter_rows():
        error = np.sqrt((4 - day) / visits)
        assert value == pytest.approx((4 - day) * PRICES[level], abs=4.5 * error)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (SLIP_OFF, r"State \(12, 3\), from action 1 in state \(11, 0\), is out of range"),
        (PAY_NAN, r"reward for action 2 in state \(11, 0\) was nan"),
        (DIVIDE, r"(?s)test_compiled_simulator.py.*in step.*ZeroDivisionError.*seed=7 repeats"),
        (OVERRUN, r"(?s)PRICES\[day\].*IndexError"),
    ],
)
@pytest.mark.parametrize("simulator", [DAYS, dataclasses.replace(DAYS, compile=False)])
def test_a_fault_in_mid_run_reads_the_same_compiled_or_not(simulator, action, message):
    with pytest.raises(mcrl.McrlError, match=message):
        mcrl.predict(simulator, lambda state: action, start=(10, 0), max_steps=50, seed=7)


def test_a_start_must_be_a_state():
    with pytest.raises(mcrl.McrlError, match="from start=, is out of range"):
        mcrl.predict(DAYS, "uniform", start=(14, 0))


@pytest.mark.parametrize(
    "options",
    [{}, {"gamma": 0.8}, {"horizon": 3}, {"behavior": "uniform", "gamma": 0.5}],
)
def test_compiled_and_stepped_agree(options):
    def run(simulator, episodes):
        return mcrl.predict(simulator, lambda s: [0.3, 0.7], episodes=episodes, seed=0, **options)

    compiled = run(COMPILED_WALK, 200_000)
    stepped = run(dataclasses.replace(COMPILED_WALK, compile=False), 4000)
    assert (compiled.path, stepped.path) == ("compiled", "stepped")
    error = (stepped.sample["return"] * stepped.sample["weight"]).std() / np.sqrt(4000)
    assert stepped.value == pytest.approx(compiled.value, abs=4.5 * error)
    keys = stepped.table.columns[:-4]
    assert stepped.table.select(keys).equals(compiled.table.select(keys))


def test_two_policies_meet_the_same_chance_events():
    result = mcrl.compare(DAYS, lambda state: 0, lambda state: 1, episodes=1000, seed=0)
    assert (result.sample["return"] == 0).all()


def test_threads_do_not_change_the_bits():
    one, two = (mcrl.predict(DAYS, "uniform", episodes=900_000, seed=0, workers=n) for n in (1, 2))
    assert (two.workers, contents(two)) == ("2 threads", contents(one))


def test_a_table_past_the_limit_is_stepped_and_says_so(monkeypatch):
    monkeypatch.setattr(simulator_source, "MAX_STATES", 10)
    result = mcrl.predict(DAYS, "uniform", episodes=20)
    assert result.path == "stepped" and "stepped in Python" in result.warnings[0]


def test_seeding_in_place_gives_the_same_draws_in_numba_and_numpy():
    """Replaying a failed episode in Python relies on it."""

    def draws(rng):
        return rng.integers(0, 6), rng.random(), rng.normal(), rng.poisson(3.0), rng.integers(0, 9)

    def from_seed(function, seed):
        simulator_stage._reseed(simulator_stage._state_of(rng), np.uint64(seed))
        return function(rng)

    rng, jitted = simulator_stage._generator(), numba.njit(draws)
    seen = set()
    for seed in range(20):
        rng.integers(0, 6)  # which may leave half a word behind
        assert from_seed(jitted, seed) == from_seed(draws, seed) == from_seed(jitted, seed)
        seen.add(from_seed(draws, seed))
    assert len(seen) == 20


def test_a_start_anywhere_among_tuples_is_drawn_alike_in_numba_and_python():
    world = SimulatorWorld(dataclasses.replace(DAYS, start_anywhere=True))
    draw, rng = simulator_stage._any_tuple((14, 3)), simulator_stage._generator()
    starts = [draw(rng) for _ in range(600)]
    assert starts == [world.draw_start() for _ in starts]
    assert len(set(starts)) == 14 * 3
