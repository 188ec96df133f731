import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from learnwindow.base.bounded import BARE, COUNT, NARROW, PROSE, REACH, Bounded, median
from learnwindow.base.status import Status


@given(st.lists(st.tuples(st.integers(1, 30), st.integers(1, 30)), min_size=1, max_size=7))
def test_the_median_is_the_true_one_or_says_that_it_is_a_bound(seeds):
    found = median(
        [
            Bounded(true, true, true, Status.RESOLVED)
            if true < cap
            else Bounded(cap, cap, None, Status.AT_LEAST)
            for true, cap in seeds
        ]
    )
    assert found.value <= statistics.median_low(true for true, _ in seeds) <= found.ceiling


@pytest.mark.parametrize("wording", [PROSE, COUNT, NARROW, BARE, REACH])
def test_every_wording_tells_a_bound_from_a_value(wording):
    assert Bounded(7, 7, None, Status.AT_LEAST).text(wording) in ("at least 7", ">= 7", "≥7")
    assert Bounded(7, 7, 7, Status.RESOLVED).text(wording) in ("7", "up to 7")
