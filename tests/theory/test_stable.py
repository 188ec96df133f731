import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from learnwindow.theory import SymmetricStable
from learnwindow.theory.stable.unit import log_functions

ALPHAS = st.floats(0.5, 2.0)


def rows(name):
    return np.loadtxt(Path(__file__).parent / "data" / f"{name}.csv", delimiter=",", skiprows=1)


@pytest.mark.parametrize("name", ["oracle", "oracle_lowalpha", "between"])
def test_density_tail_and_score_match_mpmath(name):
    for alpha, x, *expected in rows(name):
        law = SymmetricStable(alpha)
        found = [law.logpdf(x), law.logsf(x), law.score(x)]
        assert found == pytest.approx(expected, rel=2e-11, abs=2e-11), (alpha, x)
        assert [law.logpdf(-x), law.logcdf(-x), -law.score(-x)] == found


def test_quantiles_match_the_reference():
    for alpha, q, x in rows("quantiles"):
        law = SymmetricStable(alpha)
        assert [law.isf(q), -law.ppf(q)] == pytest.approx([x, x], rel=1e-11)


def test_information_matches_the_reference():
    for alpha, information in rows("fisher"):
        assert SymmetricStable(alpha, scale=2).fisher_information() == pytest.approx(
            information / 4, rel=1e-11
        )
    for alpha, shift, divergence in rows("kl"):
        assert SymmetricStable(alpha, scale=3).kl_divergence(3 * shift) == pytest.approx(divergence, rel=1e-9)


@pytest.mark.parametrize(
    ("law", "method", "x", "expected", "digits"),
    [
        (SymmetricStable(1.5), "sf", 1000, 6.308149628735e-6, 11),
        (SymmetricStable(1.1), "ppf", 1e-4, -1444.946706, 9),
        (SymmetricStable(1.5), "sf", 0.006, 0.4982758911307, 11),
        (SymmetricStable(2), "logpdf", 60, -901.265512123, 11),
        (SymmetricStable(1.5), "logpdf", 1e8, -47.258322465534176, 12),
        (SymmetricStable(1.5, scale=2), "pdf", 0, 0.14367637572608, 12),
    ],
)
def test_inputs_that_break_other_libraries(law, method, x, expected, digits):
    assert getattr(law, method)(x) == pytest.approx(expected, rel=10.0**-digits, abs=0)


@pytest.mark.parametrize(("alpha", "peer"), [(1, stats.cauchy(3, 5)), (2, stats.norm(3, 5 * math.sqrt(2)))])
def test_cauchy_and_gauss_are_special_cases(alpha, peer):
    law, x, q = (
        SymmetricStable(alpha, scale=5, loc=3),
        np.linspace(-90, 90, 301),
        np.geomspace(1e-14, 0.99, 50),
    )
    for name in ("pdf", "logpdf", "cdf", "logcdf", "sf", "logsf"):
        np.testing.assert_allclose(getattr(law, name)(x), getattr(peer, name)(x), rtol=1e-10)
    np.testing.assert_allclose([law.ppf(q), law.isf(q)], [peer.ppf(q), peer.isf(q)], rtol=1e-10)


def test_cauchy_divergences_have_closed_forms():
    shift = np.geomspace(1e-9, 1e9, 19)
    law, root = SymmetricStable(1), np.sqrt(shift**2 + 4)
    np.testing.assert_allclose(law.kl_divergence(-shift), np.log1p(shift**2 / 4), rtol=1e-9)
    np.testing.assert_allclose(law.js_divergence(shift), np.log1p(shift**2 / (root + 2) ** 2), rtol=1e-9)


@pytest.mark.parametrize("alpha", [0.6, 1.7, 2.0])
def test_jensen_shannon_matches_adaptive_quadrature(alpha):
    law = SymmetricStable(alpha)

    def integrand(x):
        own, other = law.logpdf(x), law.logpdf(x - 3)
        return math.exp(own) * (math.log(2) + own - np.logaddexp(own, other))

    expected = sum(integrate.quad(integrand, *part)[0] for part in [(-np.inf, 0), (0, 3), (3, np.inf)])
    assert law.js_divergence(3) == pytest.approx(expected, rel=1e-7)
    assert law.js_divergence([0, np.inf]).tolist() == [0, math.log(2)]


@given(st.floats(0.5, 2.0, exclude_max=True))
def test_the_table_follows_the_integrals_everywhere(alpha):
    u = np.concatenate([np.linspace(-6.5, 4.5, 150), np.linspace(-45, 90, 50)])
    log_density, log_fall, _ = log_functions(alpha, u)
    law = SymmetricStable(alpha)
    np.testing.assert_allclose(law.logpdf(np.exp(u)), log_density, rtol=0, atol=5e-11)
    np.testing.assert_allclose(law.score(np.exp(u)), -np.exp(log_fall), rtol=1e-10)


@pytest.mark.parametrize("alpha", [0.5, 1.00005, 1.5, 1.999, 1.9999995])
def test_no_steps_where_one_method_hands_over_to_another(alpha):
    law, x = SymmetricStable(alpha), np.geomspace(1e-4, 1e3, 200_001)
    middle, width = (x[1:] + x[:-1]) / 2, np.diff(x)
    simpson = (law.score(x[1:]) + 4 * law.score(middle) + law.score(x[:-1])) * width / 6
    np.testing.assert_allclose(np.diff(law.logpdf(x)), simpson, rtol=0, atol=1e-12)


@given(ALPHAS)
def test_quantiles_invert_the_tail(alpha):
    law, q = SymmetricStable(alpha), np.concatenate([np.geomspace(1e-100, 0.4, 300), [0.5, 0.7]])
    np.testing.assert_allclose(law.sf(law.isf(q)), q, rtol=1e-10)
    assert law.ppf(0.5 + 2.0**-40) == pytest.approx(2.0**-40 / law.pdf(0), rel=1e-9, abs=0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("alpha", [0.5, 1.5, 2])
def test_ends_and_shapes(alpha):
    law, x = SymmetricStable(alpha), [-np.inf, 0, np.inf, np.nan]
    np.testing.assert_allclose(law.cdf(x), [0, 0.5, 1, np.nan])
    np.testing.assert_allclose(law.pdf(x), [0, math.gamma(1 + 1 / alpha) / math.pi, 0, np.nan])
    np.testing.assert_equal(law.ppf([0, 0.5, 1, 1.5, np.nan]), [-np.inf, 0, np.inf, np.nan, np.nan])
    assert law.score(0) == 0
    for name in ("pdf", "logpdf", "cdf", "sf", "logsf", "ppf", "isf", "score", "kl_divergence"):
        method = getattr(law, name)
        assert isinstance(method(0.3), float)
        assert method(np.full((2, 3), 0.3, dtype=np.float32)).shape == (2, 3)
        assert method([]).shape == (0,)


@pytest.mark.parametrize(
    "arguments",
    [{"alpha": 0.4}, {"alpha": 2.1}, {"alpha": math.nan}, {"alpha": 1, "scale": 0}, {"alpha": "1"}],
)
def test_bad_parameters_are_refused(arguments):
    with pytest.raises(ValueError, match=list(arguments)[-1]):
        SymmetricStable(**arguments)
