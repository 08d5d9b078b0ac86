"""Formulas in Arb's ball arithmetic, whose every result encloses the true one."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import sympy as sp
from flint import acb, arb, ctx, fmpq

from grokcheck.errors import InputError
from grokcheck.neurons.formula import Expr, evaluate, z
from grokcheck.support.backends import UNIT_ROUNDOFF

Ball = Any  # an arb or an acb
BITS = 128
SLICES = 256  # of an interval, so that each ball is narrow
_PRECISION = threading.RLock()  # python-flint keeps one precision for the whole process
_NAMES = {sp.exp: "exp", sp.tanh: "tanh", sp.erf: "erf", sp.sin: "sin", sp.cos: "cos"}


@contextlib.contextmanager
def precision(bits: int = BITS) -> Iterator[None]:
    with _PRECISION, ctx.workprec(bits):
        yield


def _power(base: Ball, exponent: Expr) -> Ball:
    return base ** int(exponent) if exponent.is_Integer else (base.log(analytic=True) * constant(exponent)).exp()


# Each is finite on a complex ball only if it is analytic there. An absolute value is for real balls.
_RULES = {
    **{function: getattr(acb, name) for function, name in _NAMES.items()},
    sp.log: lambda x: x.log(analytic=True),
    sp.Pow: _power,
    sp.Abs: lambda x: acb(abs(x)),
}


def constant(number: Expr) -> Ball:
    """A SymPy number as a real ball, which is not finite if the number is not real."""
    if number.is_Rational:
        return arb(fmpq(number.p, number.q))
    if number in (sp.pi, sp.E):
        return arb.pi() if number == sp.pi else arb(1).exp()
    if not number.args:
        raise InputError(f"cannot evaluate {number}")
    first, *rest = number.args
    found = value(number.func(z, *rest), constant(first))
    return found.real if found.imag == 0 else arb("nan")


def value(formula: Expr, at: Ball) -> Ball:
    return evaluate(formula, acb(at), _RULES, lambda number: acb(constant(number)))


def largest(formula: Expr, reach: float) -> float:
    """A bound on the absolute value over [-reach, reach]."""
    with precision():
        return max(_upper(value(formula, ball)) for ball in _slices(reach))


class _Computed(NamedTuple):
    """A ball that holds both a true value and what float64 gives for it, and a bound on their distance."""

    ball: Ball
    error: Ball


def rounding_error(formula: Expr, reach: float, input_error: float) -> float:
    """A bound on the error of `evaluate` in float64 over [-reach, reach], by the mean value theorem at each node.

    A sum or product is taken to round once, and a constant, power or function to be within 4 units in the last place.
    """

    def rounded(ball: Ball, error: Ball, roundings: int) -> _Computed:
        own = (roundings * UNIT_ROUNDOFF * abs(ball) + arb(2) ** -1022).upper()  # the last covers underflow
        return _Computed(ball + arb(0, own), error + own)

    def through(function: Expr) -> Callable[[_Computed], _Computed]:
        slope = sp.S.One if function.func is sp.Abs else function.diff(z)
        return lambda x: rounded(value(function, x.ball), abs(value(slope, x.ball)) * x.error, 8)

    rules: dict[Expr, Callable[..., _Computed]] = {
        **{function: through(function(z)) for function in (*_NAMES, sp.log, sp.Abs)},
        sp.Pow: lambda x, exponent: through(z**exponent)(x),
        sp.Add: lambda x, y: rounded(x.ball + y.ball, x.error + y.error, 1),
        sp.Mul: lambda x, y: rounded(x.ball * y.ball, abs(x.ball) * y.error + abs(y.ball) * x.error, 1),
    }
    with precision():
        inputs = (_Computed(ball + arb(0, input_error), arb(input_error)) for ball in _slices(reach))
        results = (evaluate(formula, x, rules, lambda number: rounded(constant(number), arb(0), 8)) for x in inputs)
        return max(_upper(x.error if _upper(x.ball) < 1e300 else arb("inf")) for x in results)


def _slices(reach: float) -> list[Ball]:
    return [arb(reach) * arb(2 * i + 1 - SLICES, 1) / SLICES for i in range(SLICES)]


def _upper(ball: Ball) -> float:
    return float(abs(ball).upper()) * (1 + 4 * UNIT_ROUNDOFF) if ball.is_finite() else float("inf")
