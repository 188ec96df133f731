"""How the window grows as N tends to infinity, found by inverting the envelope's leading term.

Leading terms are found here, since with symbolic powers sympy's `limit` often gives up. Which of two terms
leads can depend on the parameters. It is then decided at one sample of them, the witness, and the inequality
that was used is kept as a condition of the result.

With g = 1/f and y = 1/threshold, the inversion looks at ρ = lim ln g / ln ℓ. If ρ is finite and positive, then
g = ℓ^ρ·S(ℓ) with S slowly varying, and H_N ~ (y/S(y^(1/ρ)))^(1/ρ). If it is infinite, ln g = ln y is solved in the
same way. If it is 0, the unknown becomes ln ℓ, and the law holds for ln H_N unless a closed form sharpens it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce

import sympy as sp

from .symbols import DEPTH, GAIN, LAG, SEPARATION, SIGMA, N, kappa


class NoLeadingTerm(ArithmeticError):
    """The formula oscillates, or is beyond these rules."""


@dataclass(frozen=True)
class Term:
    """coefficient·exp(Σ power·scale), where each scale, such as x or ln x, grows without bound."""

    coefficient: sp.Expr
    powers: Mapping[sp.Expr, sp.Expr] = field(default_factory=dict)

    def __mul__(self, other: Term) -> Term:
        scales = dict.fromkeys([*self.powers, *other.powers])
        sums = {scale: sp.cancel(self.powers.get(scale, 0) + other.powers.get(scale, 0)) for scale in scales}
        return Term(self.coefficient * other.coefficient, {key: one for key, one in sums.items() if one != 0})

    def __pow__(self, power: sp.Expr) -> Term:
        powers = [one for one in sp.Mul.make_args(self.coefficient) if one.is_Pow and not one.exp.is_number]
        coefficient = (self.coefficient / sp.Mul(*powers)) ** power * sp.Mul(*(one**power for one in powers))
        return Term(coefficient, {scale: one * power for scale, one in self.powers.items()})

    @property
    def exponent(self) -> sp.Expr:
        return sp.Add(*(power * scale for scale, power in self.powers.items()))

    @property
    def shape(self) -> Term:
        return Term(sp.S.One, self.powers)

    def as_expression(self) -> sp.Expr:
        factors = (
            scale.args[0] ** sp.factor(power) if scale.func == sp.log else sp.exp(power * scale)
            for scale, power in self.powers.items()
        )
        return self.coefficient * sp.Mul(*factors)


class Signs:
    """Decides signs by sympy's assumptions, or else at the witness, and remembers the latter."""

    def __init__(self, witness: Mapping[sp.Symbol, sp.Expr]) -> None:
        self.witness = witness
        self.conditions: list[sp.Basic] = []

    def __call__(self, value: sp.Expr) -> int:
        number = value.xreplace(self.witness).evalf()
        if not number.is_comparable or number == 0:
            raise NoLeadingTerm
        for factor in sp.Mul.make_args(sp.factor(sp.logcombine(value))):
            self._assume(factor.as_base_exp()[0])
        return 1 if number > 0 else -1

    def _assume(self, value: sp.Expr) -> None:
        if value.is_number or value.is_positive or value.is_negative:
            return
        if value.func == sp.log:
            self._assume_positive(value.args[0])
            value = sp.together(value.args[0] - 1).as_numer_denom()[0]
        self._assume_positive(value if value.xreplace(self.witness) > 0 else -value)

    def _assume_positive(self, value: sp.Expr) -> None:
        below = sp.Add(*(-term for term in sp.Add.make_args(value) if term.could_extract_minus_sign()))
        condition = (value + below > below).canonical if not value.is_positive else sp.true
        if condition != sp.true and condition not in self.conditions:
            self.conditions.append(condition)


class Limit:
    """The behaviour of formulas as `x` tends to infinity."""

    def __init__(self, x: sp.Symbol, sign: Signs) -> None:
        self.x, self.sign = x, sign
        self._rewritings = 0

    def lead(self, g: sp.Expr) -> Term:
        """Return a single term whose ratio to g tends to 1."""
        if not g.has(self.x):
            return Term(g)
        if self._depth(g) is not None:
            return Term(sp.S.One, {sp.log(g): sp.S.One})
        if g.is_Mul:
            return reduce(Term.__mul__, map(self.lead, g.args))
        if g.is_Add:
            return self._sum(g)
        if g.is_Pow:
            return self._exp(g.exp * sp.log(g.base)) if g.exp.has(self.x) else self.lead(g.base) ** g.exp
        if g.func == sp.exp:
            return self._exp(g.args[0])
        return self._log(g.args[0]) if g.func == sp.log else self._function(g)

    def trend(self, term: Term) -> int:
        """Return 1 if the term's size tends to infinity, -1 if to zero, and 0 if it is constant."""
        if not term.powers:
            return 0
        depths = {self._depth(scale): power for scale, power in term.powers.items()}
        if None not in depths:
            return self.sign(depths[min(depth for depth in depths if depth is not None)])
        exponent = self.lead(term.exponent)
        if self.trend(exponent) <= 0:
            raise NoLeadingTerm
        return self.sign(exponent.coefficient)

    def _depth(self, g: sp.Expr) -> int | None:
        """Count the logarithms in x, ln x, ln ln x and so on."""
        depth = 0
        while g.func == sp.log:
            g, depth = g.args[0], depth + 1
        return depth if g == self.x else None

    def _sum(self, g: sp.Expr) -> Term:
        best, *others = map(self.lead, g.args)
        for term in others:
            trend = self.trend(term.shape * best.shape**-1)
            if trend == 0:
                best = Term(sp.factor(best.coefficient + term.coefficient), best.powers)
            elif trend > 0:
                best = term
        return best if best.coefficient != 0 else self._cancelled(g)

    def _cancelled(self, g: sp.Expr) -> Term:
        """Look deeper into a sum whose leading terms cancel, as in 1 - exp(-1/x)."""
        self._rewritings += 1
        for form in self._forms(g) if self._rewritings < 20 else ():
            if form != 0 and form != g:
                return self.lead(form)
        raise NoLeadingTerm

    def _forms(self, g: sp.Expr) -> Iterator[sp.Expr]:
        if g.has(sp.erf):
            yield g.rewrite(sp.erfc)
        top, bottom = sp.together(g.rewrite([sp.sinh, sp.cosh, sp.tanh], sp.exp)).as_numer_denom()
        if not top.is_Add or sp.count_ops(sp.expand(top)) < sp.count_ops(top):
            yield sp.expand(top) / bottom
        small = sp.Dummy(positive=True)
        yield g.subs(self.x, 1 / small).as_leading_term(small).subs(small, 1 / self.x)

    def _exp(self, exponent: sp.Expr) -> Term:
        product = Term(sp.S.One)
        for part in sp.Add.make_args(sp.expand_mul(sp.expand_power_base(exponent))):
            power, scale = part.as_independent(self.x, as_Add=False)
            term = self.lead(scale)
            trend = self.trend(term)
            if trend == 0:
                product *= Term(sp.exp(power * term.coefficient))
            elif trend > 0 and scale.func == sp.log:
                product *= self.lead(scale.args[0]) ** power
            elif trend > 0:
                product *= Term(sp.S.One, {scale: power})
        return product

    def _log(self, argument: sp.Expr) -> Term:
        term = self.lead(argument)
        if self.trend(term) != 0:
            return self.lead(term.exponent)
        return self.lead(argument - 1) if term.coefficient == 1 else Term(sp.log(term.coefficient))

    def _function(self, g: sp.Expr) -> Term:
        varying = [argument for argument in g.args if argument.has(self.x)]
        if not g.is_Function or len(varying) != 1 or not isinstance(z := varying[0], sp.Expr):
            raise NoLeadingTerm
        term = self.lead(z)
        trend = self.trend(term)
        if g.func == sp.Abs:
            return term * Term(sp.Integer(self.sign(term.coefficient)))
        shift, rest = z.as_independent(self.x, as_Add=True)
        if g.func in (sp.gamma, sp.factorial) and trend > 0 and shift != 0:
            return self.lead(g.func(rest) * rest**shift)
        if trend == 0:
            limit = g.xreplace({z: term.coefficient})
            if limit == 0 or limit.has(sp.zoo, sp.oo):
                raise NoLeadingTerm
            return Term(limit)
        u, side = sp.Dummy(positive=True), self.sign(term.coefficient)
        plain = g.func(*(side * u if argument == z else argument for argument in g.args))
        form = _at_infinity(plain, u) if trend > 0 else plain.as_leading_term(u)
        if form.has(u) and form.has(g.func):
            raise NoLeadingTerm
        return self.lead(form.subs(u, side * z))


def _at_infinity(g: sp.Expr, u: sp.Symbol) -> sp.Expr:
    if g.has(sp.sin, sp.cos):
        raise NoLeadingTerm
    if g.has(sp.sinh, sp.cosh, sp.tanh):
        return g.rewrite(sp.exp)
    if g in (sp.gamma(u), sp.factorial(u)):  # Stirling's formula
        return sp.sqrt(2 * sp.pi / u) * sp.exp(u * sp.log(u) - u) * (u if g.func == sp.factorial else 1)
    if g == sp.erfc(u):
        return sp.exp(-(u**2)) / (u * sp.sqrt(sp.pi))
    if g.func == sp.expint:
        return sp.exp(-u) / u
    if g.func == sp.besselk:
        return sp.exp(-u) * sp.sqrt(sp.pi / (2 * u))
    if g == sp.LambertW(u):
        return sp.log(u)
    return g.series(u, sp.oo, 3).removeO()


_LOG_LAG = Term(sp.S.One, {sp.log(sp.log(LAG)): sp.S.One})


@dataclass(frozen=True)
class Growth:
    """The window for large DEPTH. If `in_logarithm`, it matches the true one only in its logarithm."""

    lag: sp.Expr
    regime: str
    in_logarithm: bool


def invert_at_infinity(envelope: sp.Expr, limit: Limit) -> Growth:
    """Solve 1/f(ℓ) = DEPTH for large DEPTH."""
    lag, steps = _invert(limit.lead(envelope) ** -1, DEPTH, limit)
    return Growth(lag, _regime(steps), in_logarithm="slow" in steps)


def _invert(g: Term, y: sp.Expr, limit: Limit) -> tuple[sp.Expr, list[str | sp.Expr]]:
    """Solve g(ℓ) = y, and list the steps: logarithms taken, or changes to ln ℓ, until g is a power."""
    index = limit.lead(g.exponent) * _LOG_LAG**-1  # ln g / ln ℓ
    trend = limit.trend(index)
    if trend > 0:
        lag, steps = _invert(limit.lead(g.exponent), sp.log(y), limit)
        return lag, ["fast", *steps]
    if trend < 0:
        log_lag, steps = _invert(limit.lead(g.as_expression().subs(LAG, sp.exp(LAG))), y, limit)
        return sp.exp(log_lag), ["slow", *steps]
    power = index.coefficient
    slow = (g * Term(sp.S.One, {sp.log(LAG): -power})).as_expression()  # Such as a constant, or ln ℓ.
    is_pure = not slow.has(LAG)
    return (y / slow.subs(LAG, y ** (1 / power))) ** (1 / power), [power if is_pure else "nearly", power]


def _regime(steps: list[str | sp.Expr]) -> str:
    if steps[0] != "fast":
        return "logarithmic" if steps[0] == "slow" else "polynomial"
    if steps[1] in ("fast", "slow"):
        return "superexponential" if steps[1] == "fast" else "subexponential"
    power = sp.S(steps[2])
    if power == 1:
        return "exponential" if steps[1] == 1 else "nearly_exponential"
    return "superexponential" if (power - 1).is_positive else "stretched"


def in_terms_of_n(lag: sp.Expr, sign: Signs) -> sp.Expr:
    """Put in the threshold, and keep the leading term in N."""
    k = sp.Dummy("1/kappa", positive=True)
    noise = Signs({**sign.witness, k: sp.S.Half, GAIN: sp.S.One, SEPARATION: sp.S.One, SIGMA: sp.S.One})
    term = Limit(N, noise).lead(lag.subs(DEPTH, GAIN * N**k / (SEPARATION * SIGMA)))
    coefficient = term.coefficient.replace(lambda part: part.is_Add and part.has(sp.log), sp.logcombine)
    return Term(coefficient, term.powers).as_expression().subs(k, 1 / kappa())
