"""E[f(z) cos(h . A)] for z = cos A_1 + ... + cos A_n, and the three constants that a neuron's theory needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property, lru_cache

import sympy as sp
from flint import arb

from grokcheck.errors import InputError
from grokcheck.neurons import balls
from grokcheck.neurons.balls import Ball
from grokcheck.neurons.enclosures import divided, enclose, power_moments
from grokcheck.neurons.formula import Expr, Piece, coefficients, is_expandable, pieces, z
from grokcheck.neurons.laurent import cosines, most_terms

FLOAT_DIGITS = 30
MAX_TERMS = 4000  # in an expansion
WIDEST = 0.02  # the radius of V or R, as a share of V


class Route(Enum):
    POLYNOMIAL = auto()
    SEPARATED = auto()  # two operands and one kink, at 0
    INTERPOLATED = auto()
    SERIES = auto()


@dataclass(frozen=True)
class Value:
    """A number within `radius` of `centre`. With radius 0, `centre` is its closed form."""

    centre: Expr
    radius: float = 0.0

    @classmethod
    def of(cls, ball: Ball) -> "Value":
        if not ball.is_finite() or not abs(ball) < 1e200:
            raise InputError("the activation's moments are too large to work with")
        mantissa, exponent = map(int, ball.mid().man_exp())
        centre = sp.Float(sp.Integer(mantissa) * sp.Integer(2) ** exponent, FLOAT_DIGITS)
        return cls(centre, float(ball.rad()) * 1.001 + abs(float(centre)) * 10.0 ** (2 - FLOAT_DIGITS) + 1e-300)

    @property
    def ball(self) -> Ball:
        """At the precision in force."""
        return balls.constant(sp.Rational(self.centre) if self.radius else self.centre) + arb(0, self.radius)

    @property
    def is_zero(self) -> bool:
        return not self.radius and self.centre == 0

    @property
    def is_nonzero(self) -> bool:
        """Neither this nor `is_zero` holds for an enclosure of 0."""
        with balls.precision():
            return bool(abs(self.ball) > 0)

    def __float__(self) -> float:
        return float(self.centre)


@dataclass(frozen=True)
class Moment:
    part: Expr  # the even or odd part of the function, whichever counts
    route: Route
    value: Value
    integrals: tuple[tuple[int, int], ...] = ()  # the arguments of each `arch` that it took


@lru_cache
def moment(function: Expr, harmonics: tuple[int, ...]) -> Moment:
    """Adding pi to every angle turns z round and multiplies the wave by (-1)^(sum of h), so one parity counts."""
    n = len(harmonics)
    part = _expanded((function + (-1) ** abs(sum(harmonics)) * function.subs(z, -z)) / 2)
    parts = [Piece(low, high, _simplest(formula)) for low, high, formula in pieces(part, -n, n)]
    if len({piece.formula for piece in parts}) == 1:
        part = parts[0].formula
        parts = [Piece(parts[0].low, parts[-1].high, part)]
    last = coefficients(parts[-1].formula)
    if last is not None and len(parts) == 1:
        means = (sp.Rational(int(x.p), int(x.q)) for x in power_moments(len(last) - 1, harmonics))
        return Moment(part, Route.POLYNOMIAL, Value(sp.expand(sum(map(sp.Mul, last, means)))))
    if last is not None and n == len(parts) == 2 and parts[-1].low == 0:
        return _separated(part, last, harmonics)
    parts = divided(parts)
    route = Route.INTERPOLATED if len(parts) == 1 else Route.SERIES
    with balls.precision():
        return Moment(part, route, Value.of(enclose(parts, harmonics)))


def _expanded(formula: Expr) -> Expr:
    return sp.expand(formula, power_exp=False, log=False) if is_expandable(formula) else formula


def _simplest(formula: Expr) -> Expr:
    """Expanded, and a polynomial if it is one in disguise, as the even part of 1 / (1 + exp(-z)) is."""
    formula = _expanded(formula)
    if formula.has(sp.exp) and is_expandable(formula) and sp.count_ops(formula) < 40:
        cancelled = sp.cancel(sp.together(formula.rewrite(sp.tanh, sp.exp)))
        return sp.expand(cancelled) if cancelled.is_polynomial(z) else formula
    return formula


def _separated(part: Expr, above_zero: Sequence[Expr], harmonics: tuple[int, ...]) -> Moment:
    """With A = u + v and B = u - v, z is 2 cos u cos v, so each power of |z| gives a product of two integrals."""
    rates = abs(harmonics[0] + harmonics[1]), abs(harmonics[0] - harmonics[1])
    powers = [power for power, coefficient in enumerate(above_zero) if coefficient]
    value = sum(above_zero[k] * 2**k * arch(k, rates[0]) * arch(k, rates[1]) for k in powers) / sp.pi**2
    integrals = tuple(sorted({(power, rate) for power in powers for rate in rates}))
    return Moment(part, Route.SEPARATED, Value(sp.expand(value)), integrals)


def arch(power: int, rate: int) -> Expr:
    """The integral of cos(u)^power cos(rate u) from -pi/2 to pi/2, term by term."""
    terms = cosines(sp.cos(z) ** power * sp.cos(rate * z), (z,)).items()
    return sp.Add(*(size * (2 * sp.sin(k * sp.pi / 2) / k if k else sp.pi) for (k,), size in terms))


@dataclass(frozen=True)
class Constants:
    """Of g = s(z) cos(C) / S: its mean is cos(t m), and its variance V + R cos(2 t m)."""

    formula: Expr
    operands: int

    def __post_init__(self) -> None:
        if balls.largest(self.formula, self.operands) > 1e100:
            raise InputError(
                f"the activation must be real and bounded for z from {-self.operands} to {self.operands}, "
                f"and {self.formula} is not shown to be"
            )

    @cached_property
    def polynomial(self) -> list[Expr] | None:
        """The activation's coefficients, if it is a polynomial that is small enough to expand."""
        found = coefficients(self.formula) if is_expandable(self.formula**2 + self.formula.subs(z, -z) ** 2) else None
        return found if found is not None and most_terms(len(found) - 1, self.operands) <= MAX_TERMS else None

    @property
    def signal(self) -> Moment:
        return moment(self.formula, (1,) * self.operands)

    def energy(self, harmonic: int) -> Moment:
        return moment(self.formula**2, (harmonic,) * self.operands)

    @cached_property
    def variance(self) -> Value:
        return self._spread(self.energy(0).value)

    @cached_property
    def ripple(self) -> Value:
        return self._spread(self.energy(2).value)

    def _spread(self, energy: Value) -> Value:
        signal = self.signal.value
        if not (energy.radius or signal.radius) or energy.is_zero:
            tidy = sp.factor if signal.centre.is_Add else sp.expand
            return Value(tidy(energy.centre / (2 * signal.centre**2)) - sp.S.Half)
        with balls.precision():
            found, variance = (x.ball / (2 * signal.ball**2) - 0.5 for x in (energy, self.energy(0).value))
            if not found.rad() <= WIDEST * variance:
                raise InputError(
                    f"cannot find the variance to within {WIDEST:.0%}: the activation is too steep, or its signal of "
                    f"{float(signal):.1e} is too small beside the rest of it"
                )
            return Value.of(found)
