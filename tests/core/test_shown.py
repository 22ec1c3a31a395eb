import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mcrl.core.shown import Shown

PAIRS = st.tuples(st.sampled_from([0, "a", (1, 2), None]), st.sampled_from(["go", 7]))
PARTS = st.lists(st.dictionaries(PAIRS, st.sampled_from([0.1, 0.5, 1.0])), min_size=1, max_size=4)


def by_pair(shown):
    return dict(zip(shown.pairs(), zip(shown.least, shown.largest, strict=True), strict=True))


@given(PARTS)
def test_joining_and_storing_keep_each_pairs_least_and_largest_propensity(parts):
    seen = {pair: [part[pair] for part in parts if pair in part] for p in parts for pair in p}
    each = [Shown.of(list(part), *[np.array(list(part.values()), float)] * 2) for part in parts]
    joined = Shown.joined(each)
    assert by_pair(joined) == {pair: (min(all_), max(all_)) for pair, all_ in seen.items()}
    assert by_pair(Shown.restored(joined.store())) == by_pair(joined)
    assert set(joined.certain()) == {pair for pair, all_ in seen.items() if 1.0 in all_}
