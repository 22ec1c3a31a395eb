import pickle

import pytest


@pytest.mark.parametrize("name", ["lake", "paired", "log control", "cliff"])
def test_a_pickled_result_is_the_same_result(run, name):
    result = run(name)
    copy = pickle.loads(pickle.dumps(result))
    assert type(copy) is type(result) and type(copy).__module__ == "mcrl.results.types"
    assert repr(copy) == repr(result) and copy.to_dict() == result.to_dict()
