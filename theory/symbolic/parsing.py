"""Formulas from text.

What people write is first respelled in Python's notation. It then becomes a syntax tree, of which only
arithmetic and listed names are read.
"""

import ast
import keyword
import operator
import re
import unicodedata
from collections.abc import Callable
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef

from .symbols import RESERVED

_SIGNS = str.maketrans({"^": "**", "·": "*", "⋅": "*", "×": "*", "−": "-", "–": "-", "{": "(", "}": ")"})
_SUPERSCRIPT = re.compile("[⁺⁻]?[⁰¹²³⁴⁵⁶⁷⁸⁹]+")
_HEAD = re.compile(r"\s*\w+\s*(\(\s*\w+\s*\))?\s*:?=(?!=)")
_MODULE = re.compile(r"\b(np|numpy|math|sp|sympy)\.(?=[A-Za-z])")
_NUMBER = r"(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_WORD = r"[α-ωΑ-Ω](?:_[A-Za-z0-9]+|\d+)?|[A-Za-z_][A-Za-z0-9_]*"
_TOKEN = re.compile(rf"(?P<gap>\s*)(?:(?P<number>{_NUMBER})|(?P<name>{_WORD})|(?P<sign>\*\*|\S))")


def respell(text: str) -> str:
    """Turn `f(ℓ) = 2ℓ^-β np.exp(-λℓ)` into `2*l**-beta*exp(-lambda_*l)`."""
    if "\\" in text:
        raise ValueError("a formula can't be LaTeX: write it plainly, as in l**(-beta) * exp(-l/tau)")
    text = _SUPERSCRIPT.sub(lambda power: f"^({power[0]})", text)
    text = unicodedata.normalize("NFKC", text).translate(_SIGNS)
    if head := _HEAD.match(text):
        text = text[head.end() :]
    # Only the capital letter is the gamma function.
    return _with_products(re.sub(r"γ\s*\(", "γ*(", _MODULE.sub("", text)).strip())


def parameter_name(name: str) -> str:
    """The name of a parameter, however it was typed: β is beta, and lambda_ is lambda."""
    name = unicodedata.normalize("NFKC", name)
    if re.match("[α-ωΑ-Ω]", name):
        letter = unicodedata.name(name[0], name[0]).split()[-1].replace("LAMDA", "LAMBDA")
        name = (letter.lower() if name[0].islower() else letter.title()) + name[1:]
    return "lambda" if name == "lambda_" else name


def _with_products(text: str) -> str:
    """Put * between factors that stand side by side, unless readers would differ on what that means."""
    written: list[str] = []
    operators = [""]  # In each open bracket, the last operator, or / from a division to the end of its term.
    last = "operator"
    for token in _TOKEN.finditer(text):
        word, gap = token[0].strip(), token["gap"]
        name = parameter_name(word) if token["name"] else None
        name = "lambda_" if name == "lambda" else name
        is_factor = name is not None and not keyword.iskeyword(name)
        if last != "operator" and (is_factor or (word == "(" and last != "name")):
            if operators[-1] == "/" or (operators[-1] == "**" and not gap and last != "bracket"):
                raise ValueError(
                    f"{text!r} can be read in two ways at {word!r}: add * and brackets, as in l/(2*tau) or e**(-2*l)"
                )
            written.append("*")
            operators[-1] = "*"
        elif gap:
            written.append(" ")
        written.append(name or word)

        if word == "(":
            operators.append("")
        elif word == ")" and len(operators) > 1:
            operators.pop()
        elif (
            word in ("*", "/")
            or (word == "**" and operators[-1] != "/")
            or (word in ("+", "-") and last != "operator")
        ):
            operators[-1] = word
        last = (
            "name" if is_factor else "number" if token["number"] else "bracket" if word == ")" else "operator"
        )
    return "".join(written)


FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "exp": sp.exp,
    "log": sp.log,
    "ln": sp.log,
    "log2": lambda x: sp.log(x, 2),
    "log10": lambda x: sp.log(x, 10),
    "log1p": lambda x: sp.log(1 + x),
    "sqrt": sp.sqrt,
    "abs": sp.Abs,
    "Abs": sp.Abs,
    "sin": sp.sin,
    "cos": sp.cos,
    "atan": sp.atan,
    "arctan": sp.atan,
    "sinh": sp.sinh,
    "cosh": sp.cosh,
    "tanh": sp.tanh,
    "erf": sp.erf,
    "erfc": sp.erfc,
    "gamma": sp.gamma,
    "Gamma": sp.gamma,
    "factorial": sp.factorial,
    "LambertW": sp.LambertW,
}
_CONSTANTS = {"pi": sp.pi, "e": sp.E, "E": sp.E}
_NOT_PARAMETERS = {*FUNCTIONS, "inf", "nan", "oo", "zoo", "numpy", "scipy"} - {"gamma", "Gamma"}
_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,23}")

_LONGEST, _LARGEST_POWER, _MOST_BITS = 1000, 1000, 4000


def read_formula(formula: str | sp.Expr, variable: str) -> sp.Expr:
    """Return a formula in `variable`, with exact numbers and with every symbol positive."""
    expression = _parse(formula) if isinstance(formula, str) else _adopt(formula)
    if expression.has(sp.oo, -sp.oo, sp.zoo, sp.nan, sp.I):
        raise ValueError(f"the formula is not a finite real number: it comes to {expression}")
    if sp.Symbol(variable, positive=True) not in expression.free_symbols:
        others = ", ".join(sorted(map(str, expression.free_symbols)))
        cause = f"only on {others}" if others else "so it does not decay"
        raise ValueError(
            f"the formula does not depend on {variable}, {cause}: "
            f"call the {'lag' if variable == 'l' else 'rate'} {variable}, as in exp(-b*{variable})"
        )
    return expression


def _parse(text: str) -> sp.Expr:
    if len(text) > _LONGEST:
        raise ValueError(
            f"the formula would take too long: it has {len(text)} characters, of {_LONGEST} allowed"
        )
    if "#" in text:
        raise ValueError("'#' is not allowed in a formula")
    source = respell(text)
    try:
        return _read(ast.parse(source, mode="eval").body, source)
    except SyntaxError:
        raise ValueError(
            f"can't read {text!r} as a formula: check its brackets and signs, as in l**(-beta) * exp(-l/tau)"
        ) from None
    except (RecursionError, MemoryError):
        raise ValueError("the formula would take too long: it is nested too deeply") from None


def _read(node: ast.expr, text: str) -> sp.Expr:
    match node:
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            return _number(value, ast.get_source_segment(text, node) or "")
        case ast.Name(id=name):
            return _CONSTANTS[name] if name in _CONSTANTS else _symbol(name)
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
            return -_read(operand, text) if isinstance(sign, ast.USub) else _read(operand, text)
        case ast.BinOp(op=ast.Pow(), left=left, right=right):
            return _power(_read(left, text), _read(right, text))
        case ast.BinOp(op=op, left=left, right=right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_read(left, text), _read(right, text))
        case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]) if name in FUNCTIONS:
            return _call(name, _read(argument, text))
    raise ValueError(
        f"{ast.get_source_segment(text, node)!r} is not allowed in a formula. Use numbers, names of parameters, "
        f"+ - * / **, and these functions of one argument: {', '.join(FUNCTIONS)}"
    )


def _number(value: float, typed: str) -> sp.Expr:
    is_lost = value == 0 and re.search("[1-9]", typed.lower().partition("e")[0])
    if is_lost or value > 1e300:
        raise ValueError(f"the number {typed} is out of range: use a parameter in its place")
    return sp.Rational(repr(value))


def _symbol(typed: str) -> sp.Symbol:
    name = "l" if typed in ("ell", "ℓ") else parameter_name(typed)
    if name in RESERVED:
        raise ValueError(f"{name} stands for {RESERVED[name]} in the result: give the parameter another name")
    if name in _NOT_PARAMETERS or not _NAME.fullmatch(name):
        raise ValueError(f"{name!r} is not allowed as a parameter: use a short name such as tau or beta_2")
    return sp.Symbol(name, positive=True)


def _power(base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
    """Raise to a power, unless exact arithmetic would spend minutes on the digits."""
    if exponent.is_number and exponent.is_finite:
        size = abs(complex(exponent.evalf()))
        bits = max((max(abs(one.p), one.q).bit_length() for one in base.atoms(sp.Rational)), default=0)
        if size > _LARGEST_POWER or bits * size > _MOST_BITS:
            raise ValueError(
                "the formula would take too long: one of its powers is too large. Use a parameter"
            )
    return base**exponent


def _call(name: str, argument: sp.Expr) -> sp.Expr:
    explodes = name in ("exp", "sinh", "cosh", "gamma", "factorial")
    if explodes and argument.is_number and abs(complex(argument.evalf())) > _LARGEST_POWER:
        raise ValueError(f"the formula would take too long: {name} of a number that large. Use a parameter")
    return FUNCTIONS[name](argument)


def _adopt(expression: sp.Expr) -> sp.Expr:
    """Replace a user's own symbols by positive ones of the same names, and floats by fractions."""
    if unknown := expression.atoms(AppliedUndef):
        raise ValueError(f"{unknown.pop()} has no definition: write the formula out")
    symbols = {one: _symbol(str(one)) for one in expression.free_symbols}
    return expression.xreplace(symbols | {one: sp.Rational(str(one)) for one in expression.atoms(sp.Float)})
