"""Action masks are honoured wherever an environment publishes them."""

import itertools

import gymnasium
import numpy as np
import polars as pl
import pytest
from gymnasium import spaces, wrappers
from hypothesis import given
from hypothesis import strategies as st
from small_envs import Game
from small_logs import assert_near
from toys import Stepped, contents

import mcrl

PLACES = ["info", "method", "observation", "wrapper"]
RUN = {"episodes": 200, "seed": 0}


class Picking(gymnasium.Env):
    """Each of three items pays 1, once. A second pick costs 10, or raises."""

    action_space = spaces.Discrete(3)

    def __init__(self, place="info", strict=True, blind=False):
        self.place, self.strict, self.blind = place, strict, blind
        self.observation_space = spaces.Discrete(8)
        if place == "observation":
            parts = {"picked": spaces.Discrete(8), "action_mask": spaces.MultiBinary(3)}
            self.observation_space = spaces.Dict(parts)
        if place == "method":
            self.action_masks = self.mask

    def mask(self):
        return [bool(each) for each in self.left]

    def observe(self):
        picked = 0 if self.blind else int((1 - self.left) @ [1, 2, 4])
        if self.place == "observation":
            return {"picked": picked, "action_mask": self.left}, {}
        return picked, {"action_mask": self.left} if self.place == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = np.ones(3, np.int8)
        return self.observe()

    def step(self, action):
        assert self.left[action] or not self.strict, "a masked action was taken"
        reward, self.left[action] = 1 if self.left[action] else -10, 0
        observation, info = self.observe()
        return observation, reward, not self.left.any(), False, info


class Masker(gymnasium.Wrapper):
    def action_masks(self):
        return self.unwrapped.mask()


def picking(place, **options):
    env = Picking(place, **options)
    return Stepped(Masker(env) if place == "wrapper" else env)


@pytest.mark.parametrize("place", PLACES)
def test_uniform_is_over_the_legal_actions(place, tmp_path):
    assert mcrl.predict(picking(place), "uniform", **RUN).value == 3
    assert mcrl.predict(picking(place), "uniform", behavior="uniform", **RUN).value == 3
    assert mcrl.compare(picking(place), "uniform", "uniform", **RUN).value == 3
    mcrl.record(picking(place), "uniform", out=tmp_path / "log.csv", episodes=1)
    assert pl.read_csv(tmp_path / "log.csv")["propensity"].to_list() == [1 / 3, 1 / 2, 1]


@pytest.mark.parametrize("blind", [False, True], ids=["shown", "hidden"])
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("options", [{}, {"method": "off-policy"}, {"batch": 16}], ids=str)
def test_control_never_takes_a_masked_action(place, blind, options, tmp_path):
    env, file = picking(place, blind=blind), tmp_path / "policy.csv"
    result = mcrl.control(env, evaluation_episodes=9, policy_out=file, **RUN, **options)
    assert result.value == mcrl.predict(env, file, episodes=9).value == 3


def test_a_policy_for_masks_that_the_state_does_not_show_ranks_its_actions(tmp_path):
    env, options = picking("info", blind=True), {"seed": 0, "evaluation_episodes": 9}
    mcrl.control(env, episodes=40, save=tmp_path / "run", **options)
    resumed = mcrl.control(env, episodes=90, resume=tmp_path / "run", **options)
    assert contents(resumed) == contents(mcrl.control(env, episodes=90, **options))
    policy = mcrl.load(tmp_path / "run").policy
    best, second, _ = policy.table.sort("rank")["action"]
    assert (policy(0), policy(0, legal={0, 1, 2} - {best})) == (best, second)


@pytest.mark.parametrize("place", PLACES)
def test_masks_can_be_ignored(place):
    # Collecting three items takes 5.5 picks on average, and 2.5 of those cost 10.
    result = mcrl.predict(picking(place, strict=False), "uniform", masks=False, seed=0)
    assert_near(result, -22)


@pytest.mark.parametrize("policy", [lambda picked: 0, [0] * 8, lambda picked: [0.5, 0.25, 0.25]])
def test_a_policy_that_takes_a_masked_action_is_refused(policy):
    with pytest.raises(mcrl.McrlError, match=r"where the legal actions are.*masks=False"):
        mcrl.predict(picking("info"), policy, **RUN)


@pytest.mark.parametrize("place", ["info", "method", "observation"])
def test_masks_pass_through_wrappers(place):
    for env in (
        wrappers.TransformAction(Picking(place), lambda action: (action + 1) % 3, None),
        wrappers.TransformAction(Picking(place), lambda action: action // 2, spaces.Discrete(6)),
        wrappers.FlattenObservation(Picking(place)),
    ):
        assert mcrl.predict(env, "uniform", **RUN).value == 3


def test_a_wrapper_that_changes_actions_in_its_step_must_see_to_the_mask():
    class Turning(gymnasium.Wrapper):
        def step(self, action):
            return self.env.step((action + 1) % 3)

    class Mended(Turning):
        def action_masks(self):
            return np.roll(self.env.left, -1)

    class Watching(gymnasium.Wrapper):
        def step(self, action):
            self.latest = action
            return super().step(int(action))

    with pytest.raises(mcrl.McrlError, match=r"Turning leaves the mask.*action_masks\(\)"):
        mcrl.predict(Turning(Picking()), "uniform")
    for wrapper in (Mended, Watching):
        assert mcrl.predict(wrapper(Picking()), "uniform", **RUN).value == 3


def test_a_method_in_the_singular():
    env = Picking("wrapper")
    env.action_mask = env.mask
    assert mcrl.predict(env, "uniform", **RUN).value == 3


def test_a_mask_that_begins_after_the_reset():
    class Late(Picking):
        def reset(self, **arguments):
            return super().reset(**arguments)[0], {}

    assert mcrl.predict(Late(), "uniform", **RUN).value == 3


@pytest.mark.parametrize(
    "mask", [[0, 1, 1, 0, 1], (np.array([0, 1]), np.array([1, 0, 1])), [0, 0, 0, 1, 0, 1]]
)
def test_an_action_with_parts_has_a_mask_for_each_or_for_all(mask, tmp_path):
    class Dials(gymnasium.Env):
        observation_space, action_space = spaces.Discrete(1), spaces.MultiDiscrete([2, 3])

        def reset(self, **arguments):
            return 0, {"action_mask": mask}

        def step(self, action):
            return 0, 0, True, False, {}

    table = mcrl.predict(Dials, "uniform", values="action", **RUN).table
    assert table["action"].to_list() == ["(1, 0)", "(1, 2)"]


@pytest.mark.parametrize(
    ("mask", "message"),
    [([1, 1], "must be 3 flags"), ([0, -np.inf, 0], "must be 3 flags"), ([0] * 3, "no legal")],
)
def test_a_mask_that_makes_no_sense(mask, message):
    env = Picking("method")
    env.action_masks = lambda: mask
    with pytest.raises(mcrl.McrlError, match=f"{message}.*masks=False"):
        mcrl.predict(env, "uniform")


def test_setting_the_state_must_renew_a_mask_in_info():
    def set_state(env, picked):
        env.left = np.array([0, 0, 1], np.int8)
        return env.observe()

    assert mcrl.predict(Picking(), "uniform", start=3, set_state=set_state, **RUN).value == 1
    with pytest.raises(mcrl.McrlError, match=r"out of date.*\(observation, info\)"):
        mcrl.predict(Picking(), "uniform", start=3, set_state=lambda *given: set_state(*given)[0])


@pytest.mark.parametrize(
    "wrap", [Stepped, lambda env: wrappers.TransformObservation(env, lambda state: state, None)]
)
def test_the_racetrack_behind_a_wrapper(wrap, tmp_path):
    # At rest, neither speed may fall, which leaves four of the nine actions.
    for masks, chance in ((True, 1 / 4), (False, 1 / 9)):
        for env in (wrap(gymnasium.make("mcrl/Racetrack-v0")), "mcrl/Racetrack-v0"):
            mcrl.record(env, "uniform", out=tmp_path / "log.csv", horizon=1, masks=masks, **RUN)
            assert set(pl.read_csv(tmp_path / "log.csv")["propensity"]) == {chance}


def test_taxis_mask_is_only_advice():
    compiled = mcrl.predict("Taxi-v4", "uniform", horizon=5, episodes=9)
    stepped = mcrl.predict(Stepped(gymnasium.make("Taxi-v4")), "uniform", horizon=5, seed=0)
    assert compiled.exact < -19  # a third of its actions cost 10
    assert_near(stepped, compiled.exact)


@given(
    st.lists(st.lists(st.booleans(), min_size=2, max_size=4).filter(any), min_size=1, max_size=3)
)
def test_uniform_takes_just_the_actions_whose_parts_are_all_legal(masks):
    env = Game(lambda action: 0, spaces.MultiDiscrete(list(map(len, masks))))
    env.action_masks = lambda: np.concatenate(masks)
    legal = set(itertools.product(*(np.flatnonzero(mask).tolist() for mask in masks)))
    table = mcrl.predict(env, "uniform", values="action", episodes=20 * len(legal), seed=0).table
    assert set(table["action"]) == set(map(str, legal))
