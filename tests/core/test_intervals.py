"""The vectorised searches, held against the obvious loops."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from phasewatch.timeline import groups
from phasewatch.timeline.events import Intervals
from phasewatch.timeline.intervals import Coverage, EndIndex

SMALL = st.integers(0, 60)
SPANS = st.lists(st.tuples(SMALL, SMALL).map(sorted), min_size=1, max_size=30)


@given(st.lists(SMALL, min_size=1, max_size=70), SMALL)
def test_last_reaching(ends, time):
    positions = np.arange(-1, len(ends))
    expected = [max((i for i in range(p + 1) if ends[i] >= time), default=-1) for p in positions]
    found = EndIndex(np.array(ends)).last_reaching(positions, np.full(len(positions), time))
    assert found.tolist() == expected


@given(SPANS, SPANS)
def test_coverage(spans, asked):
    covered = {moment for start, end in spans for moment in range(start, end)}
    coverage = Coverage(Intervals(*np.array(spans).T))
    assert coverage.total == len(covered)
    expected = [len(covered.intersection(range(*span))) for span in asked]
    assert coverage.within(Intervals(*np.array(asked).T)).tolist() == expected


@given(st.lists(st.tuples(st.integers(-1, 3), st.integers(0, 2**50)), min_size=1), st.floats(0, 1))
def test_quantiles_by_group(pairs, share):
    group, values = np.array(pairs).T
    expected = [np.quantile(values[group == g], share) if g in group else 0 for g in range(4)]
    found = groups.quantiles(group, values, 4, [share])[:, 0]
    np.testing.assert_allclose(found, expected, atol=1 + values.max() / 2**42)


@given(st.lists(st.integers(-5, 20) | st.integers(0, 2**60)))
def test_numbered(keys):
    distinct, number = groups.numbered(np.array(keys, np.int64))
    assert distinct.tolist() == sorted(set(keys))
    assert distinct[number].tolist() == keys
