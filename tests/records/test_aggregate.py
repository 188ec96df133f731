import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from learnwindow.records.audit.aggregate import over_seeds
from learnwindow.records.audit.parts import Window

TOO_FEW = Window(8, None, None, None, "too_few_sequences", "Audit more.")


def value(lag):
    return Window(8, lag, lag, lag + 1, "resolved") if lag else Window(8, 0, 0, 0, "none", "No signal.")


def bound(lag):
    return Window(8, lag, lag, None, "at_least", "Raise max_lag.")


@pytest.mark.parametrize(
    ("windows", "expected"),
    [
        ([value(7)], value(7)),
        ([value(30), value(10), value(20)], Window(8, 20, 10, 30, "resolved")),
        ([value(10), value(20), bound(64)], Window(8, 20, 10, None, "resolved")),
        ([value(10), value(20), bound(5)], Window(8, 10, 5, None, "at_least", "Raise max_lag.")),
        ([value(0), value(0), value(9)], Window(8, 0, 0, 9, "none", "No signal.")),
        ([TOO_FEW, TOO_FEW, value(9)], TOO_FEW),
        ([TOO_FEW, value(9), value(12)], Window(8, 9, 0, None, "at_least", "Audit more.")),
    ],
)
def test_known_cases(windows, expected):
    assert over_seeds(windows) == expected


@given(st.lists(st.tuples(st.integers(1, 50), st.none() | st.integers(0, 50)), min_size=1, max_size=7))
def test_what_is_said_holds_for_any_windows_behind_the_bounds(seeds):
    result = over_seeds([value(lag) if hidden is None else bound(lag) for lag, hidden in seeds])
    truths = [lag + (hidden or 0) for lag, hidden in seeds]
    median = statistics.median_low(truths)
    assert result.lag == median if result.status == "resolved" else result.lag <= median
    assert result.low <= min(truths) and (result.high is None or max(truths) <= result.high)


@pytest.mark.parametrize("windows", [[], [value(3), Window(16, 3, 3, 3, "resolved")]])
def test_sample_sizes_are_not_mixed(windows):
    with pytest.raises(ValueError, match="one sample size"):
        over_seeds(windows)
