"""Whatever a saved run holds, loading and resuming it give a result or an McrlError."""

import io
import json
import zipfile
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from run import make_samples
from toys import choices_log, walk

import mcrl

JOBS = {name: partial(job, episodes=300) for name, job in make_samples.JOBS.items()} | {
    "labels": partial(mcrl.predict, walk(), "uniform", episodes=9, horizon=3, step_size=0.5),
    "stepped control": partial(mcrl.control, walk(), episodes=12, evaluation_episodes=3, bins=2),
    "log": partial(mcrl.predict, choices_log(20), "uniform", estimator="weighted-per-decision"),
    "log control": partial(mcrl.control, choices_log(20)),
}
ODD_VALUES = [None, True, -1, 0, 1, 7, 10**6, 10**30, -0.5, 1e308, float("nan"), "", "x", "\ud800"]
ODD_VALUES += [[], {}, [[]], [0], ["x", 1], {"$array": "0.npy"}, {"$frame": []}, {"float": "nan"}]
ARRAY_CHANGES = [
    lambda array: array[:0],
    lambda array: array[1:],
    lambda array: array[None],
    lambda array: array[::-1],
    lambda array: np.concatenate([array, array]),
    *(
        partial(np.full_like, fill_value=np.array(x))
        for x in (0, 1, -1, 2**31, 1e300, np.nan, np.inf)
    ),
    *(partial(np.asarray, dtype=kind) for kind in (bool, "f2", ">f8", "i1", "u8", "U2", complex)),
]


class Saved(NamedTuple):
    job: partial
    path: Path
    content: bytes

    def __repr__(self):
        return self.path.name


@pytest.fixture(scope="module", params=JOBS)
def saved(request, tmp_path_factory):
    path, job = tmp_path_factory.mktemp("fuzz") / request.param, JOBS[request.param]
    job(seed=0, save=path)
    return Saved(job, path, path.read_bytes())


def try_to_use(job, path, content):
    path.write_bytes(content)
    with suppress(mcrl.McrlError):
        result = mcrl.load(path)
        assert repr(result) and json.dumps(result.to_dict(), allow_nan=False)
    with suppress(mcrl.McrlError), np.errstate(all="ignore"):
        assert json.dumps(job(resume=path).to_dict(), allow_nan=False)


def members_of(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def places_in(tree):
    """Each container, with each of its first few keys."""
    keys = tree if isinstance(tree, dict) else range(len(tree[:4]) if isinstance(tree, list) else 0)
    for key in keys:
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from places_in(tree[key])


@settings(max_examples=15)
@given(data=st.data())
def test_altered_bytes(saved, data):
    job, path, content = saved
    at = data.draw(st.integers(0, len(content)))
    rest = content[at + data.draw(st.sampled_from([0, 1, 4, len(content)])) :]
    try_to_use(job, path, content[:at] + data.draw(st.binary(max_size=4)) + rest)


@given(data=st.data())
def test_altered_json(saved, data):
    job, path, content = saved
    members = members_of(content)
    index = json.loads(members["run.json"])
    places = list(places_in(index))
    container, key = places[data.draw(st.sampled_from(range(len(places))))]
    container[key] = data.draw(st.sampled_from(ODD_VALUES))
    try_to_use(job, path, zipped(members | {"run.json": json.dumps(index)}))


@given(data=st.data())
def test_altered_arrays(saved, data):
    job, path, content = saved
    members, altered = members_of(content), io.BytesIO()
    name = data.draw(st.sampled_from(sorted(members.keys() - {"run.json"})))
    with np.errstate(all="ignore"):
        np.save(
            altered, data.draw(st.sampled_from(ARRAY_CHANGES))(np.load(io.BytesIO(members[name])))
        )
    try_to_use(job, path, zipped(members | {name: altered.getvalue()}))


def test_a_compressed_archive_cannot_take_more_memory_than_its_size(tmp_path):
    with zipfile.ZipFile(tmp_path / "run", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("run.json", bytes(10**6))
    with pytest.raises(mcrl.McrlError, match="compressed"):
        mcrl.load(tmp_path / "run")


def test_a_count_that_does_not_fit_the_next_chunk_is_refused(tmp_path):
    for name in ("prediction", "control"):
        JOBS[name](seed=0, save=tmp_path / "run", overwrite=True)
        members = members_of((tmp_path / "run").read_bytes())
        index = json.loads(members["run.json"])
        index["resume"]["next_chunk"] = 0
        (tmp_path / "run").write_bytes(zipped(members | {"run.json": json.dumps(index)}))
        with pytest.raises(mcrl.McrlError, match="damaged"):
            JOBS[name](resume=tmp_path / "run")
