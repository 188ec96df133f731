from dataclasses import replace

import pytest

from learnwindow.studies.simulate import claims
from learnwindow.studies.simulate.results import (
    ErrorCurves,
    ErrorPoint,
    RequiredLine,
    WindowCurve,
    WindowPoint,
)


def verdicts(found):
    return [claim.verdict for claim in found]


@pytest.mark.parametrize(
    ("exponent", "margin", "verdict"), [(3.1, 0.5, "holds"), (3.3, 0.5, "inconclusive"), (2.0, 0.1, "fails")]
)
def test_an_exponent_is_judged_by_its_worst_line(exponent, margin, verdict):
    good = RequiredLine(2.0, "mean", 2.0, 1.9, 2.1, 2.0, 1.0, ())
    line = RequiredLine(1.5, "mean", exponent, exponent - margin, exponent + margin, 3.0, 1.0, ())
    assert verdicts(claims.exponents([good, line])) == [verdict]


def test_an_impossibly_low_error_fails_both_claims():
    curves = [ErrorCurves(2.0, 0.5, 87, (ErrorPoint("mean", 87, 0.01, 0.009, 0.011, 10**5),), (), {})]
    assert verdicts(claims.error_at_predicted_n(curves, 0.05) + claims.fano_bound(curves)) == [
        "fails",
        "fails",
    ]


def test_a_wrong_window_fails_and_the_shortcut_proves_nothing():
    def judge(point):
        return verdicts(
            claims.windows([WindowCurve("f", "polynomial", 1.5, "mean", "mean", (point,), (), ())])
        )

    point = WindowPoint(8, 10, 9, 11, "resolved", 10, False)
    assert judge(point) == ["holds"]
    assert judge(replace(point, predicted=12)) == ["fails"]
    assert judge(replace(point, shortcut=True)) == []
