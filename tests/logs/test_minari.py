import gymnasium
import minari
import numpy as np
import pytest
from minari.data_collector import EpisodeBuffer

from mcrl.core.errors import McrlError
from mcrl.logs import is_log, read_log

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def datasets_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))


class WithPropensity(gymnasium.Wrapper):
    def reset(self, **options):
        return self.env.reset(**options)[0], {"propensity": np.nan}

    def step(self, action):
        return *self.env.step(action)[:4], {"propensity": (0.25, 0.75)[action]}


def made_from(infos):
    buffer = EpisodeBuffer(
        observations={"b": np.array([[0, 1], [1, 1], [1, 0]]), "a": np.array([0, 1, 2])},
        actions=[1, 0],
        rewards=[1.0, 2.0],
        terminations=[False, False],
        truncations=[False, True],
        infos=infos,
    )
    spaces = gymnasium.spaces
    return minari.create_dataset_from_buffers(
        "made-v0",
        [buffer],
        observation_space=spaces.Dict(a=spaces.Discrete(3), b=spaces.MultiDiscrete([2, 2])),
        action_space=spaces.Discrete(2),
    )


def test_a_collected_dataset(episodes_of):
    collector = minari.DataCollector(
        WithPropensity(gymnasium.make("Blackjack-v1")), record_infos=True
    )
    played = []
    for seed in range(10):
        (state, _), ended = collector.reset(seed=seed), False
        played.append([])
        while not ended:
            action = int(state[0] < 17)
            following, reward, ended, _, _ = collector.step(action)
            played[-1].append((state, action, reward))
            state = following
    dataset = collector.create_dataset("blackjack/test-v0")

    assert is_log(dataset)
    for source in (dataset, "minari:blackjack/test-v0"):
        assert episodes_of(source, ["state", "action"]) == played
    with read_log(dataset).parts(["action", "propensity"]) as (part,):
        loaded = part.load()
    actions = [loaded.action_labels[code] for code in loaded.actions]
    assert loaded.propensities.tolist() == [(0.25, 0.75)[action] for action in actions]
    assert not loaded.cut.any()
    some = dataset.filter_episodes(lambda episode: episode.id >= 8)
    assert episodes_of(some, ["state", "action"]) == played[8:]
    assert read_log(some).fingerprint() != read_log(dataset).fingerprint()


def test_infos_without_the_reset_and_dict_observations():
    log = read_log(made_from({"p": np.array([0.5, 0.25])}), columns={"propensity": "p"})
    with log.parts(["state", "propensity"]) as (part,):
        loaded = part.load()
    assert loaded.state_labels == [(0, (0, 1)), (1, (1, 1))]
    assert repr(loaded.observe([(1, (1, 1))])) == repr([{"a": 1, "b": np.ones(2, int)}])
    assert loaded.propensities.tolist() == [0.5, 0.25]
    assert loaded.cut.tolist() == [True]
    assert loaded.place(1, "propensity") == "minari:made-v0, episode 0, step 1, column 'p'"


@pytest.mark.parametrize(
    ("infos", "problem"),
    [
        (None, "has no propensity column"),
        ({"propensity": np.array([0.5])}, "episode 0: 'propensity' has 1 values for 2 steps"),
        ({"propensity": np.array([1, 0.5, 0])}, "episode 0, step 1, column 'propensity'"),
    ],
)
def test_bad_propensities(episodes_of, infos, problem):
    with pytest.raises(McrlError, match=problem):
        episodes_of(made_from(infos), ["propensity"])


def test_a_dataset_is_never_downloaded():
    with pytest.raises(McrlError, match="no local Minari dataset 'absent-v0'"):
        read_log("minari:absent-v0")
