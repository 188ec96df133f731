"""The steps of a derivation. They can take any time, so callers run them through `bounded`."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import sympy as sp

from . import checking
from .asymptotics import Growth, Limit, NoLeadingTerm, Signs, in_terms_of_n, invert_at_infinity
from .derivation import Derivation
from .inversion import solutions, upright
from .parsing import read_formula
from .spectrum import envelope_of_spectrum
from .symbols import DEPTH, LAG, N, kappa, parameters_of, threshold

# What sympy raises on a formula that it can't handle.
_BEYOND_SYMPY = (
    NoLeadingTerm,
    NotImplementedError,
    RecursionError,
    TypeError,
    ValueError,
    sp.PoleError,
    sp.PolynomialError,
)
_LONGEST_WINDOW = 150  # Operations. A quartic's radicals tell a reader nothing, and cancel in floats.


def drafts(formula: str | sp.Expr, spectrum: bool) -> Iterator[Derivation]:
    """Yield the derivation twice: before the search for a closed form, which may not end, and after it."""
    f = envelope_of_spectrum(read_formula(formula, "r")) if spectrum else read_formula(formula, "l")
    sign = _decaying_case(f)
    level = sp.Dummy(positive=True)
    samples = sp.powsimp(next(solutions(threshold(), level, N)))
    draft = Derivation(f, kappa(), threshold(), _flipped(samples).subs(level, f))
    growth = _asymptotic_lag(f, sign)
    draft = replace(_with_growth(draft, growth, sign), conditions=tuple(sign.conditions))
    yield replace(draft, timed_out=True)

    if (lag := _closed_form(f, sign)) is not None:
        draft = replace(draft, window=lag.subs(DEPTH, 1 / threshold()), _lag_of_depth=lag)
        if growth is not None and (growth.in_logarithm or draft.growth is None):
            draft = _with_growth(draft, Growth(lag, growth.regime, in_logarithm=False), sign)
    yield draft


def _flipped(power: sp.Expr) -> sp.Expr:
    """Write x^(-κ) as (1/x)^κ."""
    return (1 / power.base) ** kappa() if sp.simplify(power.exp + kappa()) == 0 else power


def _decaying_case(f: sp.Expr) -> Signs:
    """Find values of the parameters at which f is positive far out and tends to 0."""
    for witness in checking.witnesses(parameters_of(f)):
        limit = Limit(LAG, Signs(witness))
        try:
            term = limit.lead(f)
            if (
                limit.trend(term) < 0 < limit.sign(term.coefficient)
                and checking.far_points(f, witness)[-1][1] > 0
            ):
                return limit.sign
        except _BEYOND_SYMPY:
            if checking.seems_to_decay(f, witness):
                return Signs(witness)
    raise ValueError(
        f"the envelope {f} does not decay: it must be positive and tend to 0 as l grows, as exp(-l/tau) does"
    )


def _asymptotic_lag(f: sp.Expr, sign: Signs) -> Growth | None:
    try:
        return invert_at_infinity(f, Limit(LAG, sign))
    except _BEYOND_SYMPY:
        return None


def _with_growth(draft: Derivation, growth: Growth | None, sign: Signs) -> Derivation:
    if growth is None:
        return draft
    try:
        law = in_terms_of_n(growth.lag, sign)
    except _BEYOND_SYMPY:
        return draft
    for in_logarithm in dict.fromkeys([growth.in_logarithm, True]):
        if checking.approaches(law, draft.envelope, sign.witness, in_logarithm=in_logarithm):
            return replace(draft, growth=law, regime=growth.regime, growth_in_logarithm=in_logarithm)
    return draft


def _closed_form(f: sp.Expr, sign: Signs) -> sp.Expr | None:
    """Return the first solution that gives the last crossing at several values of the parameters."""
    allowed = (
        witness
        for witness in checking.witnesses(parameters_of(f))
        if all(condition.xreplace(witness) == sp.true for condition in sign.conditions)
        and checking.far_points(f, witness)[-1][1] > 0
    )
    cases = list(itertools.islice(allowed, 4)) or [sign.witness]
    try:
        for candidate in solutions(f, 1 / DEPTH, LAG):
            lag = upright(candidate, DEPTH)
            is_legible = sp.count_ops(lag) <= _LONGEST_WINDOW and not lag.has(sp.I)
            if is_legible and all(checking.inverts(lag, f, case) for case in cases):
                return lag
    except _BEYOND_SYMPY:
        pass
    return None
