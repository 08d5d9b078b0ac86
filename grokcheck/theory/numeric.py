"""The referee: evaluates an expression from its definition with mpmath, and raises on what it cannot evaluate."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import sympy as sp

from grokcheck.theory.quadrature import Reading, integrate, mp
from grokcheck.theory.symbols import Activated, Enclosed, Expr, Gcd, Multiple, Named, PhaseMean, plain, z

Point = dict[Any, Any]  # a value for each symbol, and for each number that is known only roughly
Rule = Callable[[Point], Any]
MAX_GRID = 4000
_FAR = mp.mpf(10) ** (2 * mp.dps)  # where a limit is read; even N^(-1/2) is negligible there

_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    sp.Add: lambda *terms: mp.fsum(terms),
    sp.Mul: lambda *factors: mp.fprod(factors),
    sp.Pow: mp.power,
    sp.Abs: abs,
    **{getattr(sp, name): getattr(mp, name) for name in ("cos", "sin", "exp", "log", "tanh", "erf", "floor")},
    sp.KroneckerDelta: lambda i, j: int(i == j),
    Multiple: lambda p, n: int(_whole(n) % _whole(p) == 0),
    Gcd: lambda i, j: math.gcd(_whole(i), _whole(j)),
}
_CONSTANTS = {sp.pi: +mp.pi, sp.E: +mp.e, sp.I: mp.j}


class Unevaluable(Exception):
    """The referee has no sound rule for an expression."""


class Formula:
    """An expression, read once and then evaluated at many points."""

    def __init__(self, expr: Expr) -> None:
        self.rough: dict[object, Reading] = {}  # the integrals and enclosures in it
        self.symbols: set[Expr] = set()  # those that its value can depend on
        self._rule = self._read(sp.S(expr))
        self.symbols &= sp.S(expr).free_symbols

    def __call__(self, at: Point) -> Any:
        return self._rule({key: reading.value for key, reading in self.rough.items()} | at)

    def reading(self, at: Point) -> Reading:
        """The value, and how far the errors of its rough numbers can move it."""
        value = self(at)
        visible = {key: x for key, x in self.rough.items() if x.error > mp.mpf(10) ** (20 - mp.dps)}
        return Reading(value, mp.fsum(abs(self(at | {key: x.value + x.error}) - value) for key, x in visible.items()))

    def _read(self, expr: Expr) -> Rule:
        if expr.is_Symbol:
            self.symbols.add(expr)
            return lambda at: at[expr]
        if expr.is_Rational or expr in _CONSTANTS:
            constant = _CONSTANTS[expr] if expr in _CONSTANTS else mp.mpf(expr.p) / expr.q
            return lambda at: constant
        if expr.func in _FUNCTIONS:
            function, arguments = _FUNCTIONS[expr.func], [self._read(argument) for argument in expr.args]
            return lambda at: function(*[argument(at) for argument in arguments])
        match expr:
            case Named():
                return self._read(expr.body)
            case Enclosed():
                return self._roughly(expr, Reading(*(mp.mpf(str(part)) for part in expr.args)))
            case Activated():
                body, inner = map(self._read, expr.args)
                return lambda at: body({z: inner(at)})
            case PhaseMean() if expr.has(Activated):
                return self._neuron_mean(plain(expr.args[0]), expr.args[1:])
            case PhaseMean():
                return self._grid_mean(plain(expr.args[0]), expr.args[1:])
            case sp.Limit() if expr.args[2] == sp.oo:
                limited = self._read(expr.args[0])
                return lambda at: limited(at | {expr.args[1]: _FAR})
            case sp.Sum() | sp.Integral():
                return self._over_range(expr)
        raise Unevaluable(f"no numerical rule for {expr}")

    def _roughly(self, key: object, reading: Reading) -> Rule:
        self.rough[key] = reading
        return lambda at: at[key]

    def _over_range(self, expr: Expr) -> Rule:
        *inner, (variable, *ends) = expr.limits
        body = self._read(expr.func(expr.function, *inner) if inner else expr.function)
        low, high = map(self._read, ends)
        if expr.func is sp.Integral:
            _degree(plain(expr.function), variable)  # only then is the quadrature accurate
            return lambda at: mp.quad(lambda x: body(at | {variable: x}), [low(at), high(at)], method="gauss-legendre")
        return lambda at: mp.fsum(
            body(at | {variable: mp.mpf(n)}) for n in range(_whole(low(at)), _whole(high(at)) + 1)
        )

    def _grid_mean(self, body: Expr, phases: tuple[Expr, ...]) -> Rule:
        """The mean over degree + 1 evenly spaced angles is exact for a trigonometric polynomial."""
        if not phases:
            return self._read(body)
        sizes, rule = [_degree(body, phase) + 1 for phase in phases], self._read(body)
        if math.prod(sizes) > MAX_GRID:
            raise Unevaluable(f"the mean of {body} needs more than {MAX_GRID} points")
        grid = list(itertools.product(*([2 * mp.pi * n / size for n in range(size)] for size in sizes)))
        return lambda at: mp.fsum(rule(at | dict(zip(phases, x, strict=True))) for x in grid) / len(grid)

    def _neuron_mean(self, body: Expr, phases: tuple[Expr, ...]) -> Rule:
        """The mean of an activation of cos A_1 + ... + cos A_n times waves, where each A_i has its own phase."""
        constant, activation, inputs, waves = _split_neuron(body, phases)
        terms = []
        for signs in itertools.product((1, -1), repeat=len(waves[1:])):
            angle = sp.expand(sp.Add(*map(sp.Mul, (1, *signs), waves)))
            harmonics = [angle.coeff(phase) / own.coeff(phase) for phase, own in zip(phases, inputs, strict=False)]
            rest = sp.expand(angle - sp.Add(*map(sp.Mul, harmonics, inputs)))
            if rest.has(*phases[: len(inputs)]) or not all(x.is_Integer for x in harmonics):
                raise Unevaluable(f"{angle} is not a whole combination of the phases")
            key = activation, tuple(sorted(abs(int(x)) for x in harmonics))
            outside = self._grid_mean(sp.cos(rest), phases[len(inputs) :])
            terms.append((self._roughly(key, integrate(*key)), outside))
        scale = self._read(constant / len(terms))
        return lambda at: scale(at) * mp.fsum(moment(at) * outside(at) for moment, outside in terms)


def _split_neuron(body: Expr, phases: tuple[Expr, ...]) -> tuple[Expr, Expr, list[Expr], list[Expr]]:
    """A constant, a function of z, the angles whose cosines add up to z, and the angles of further cosines."""
    constant, activation, sums, waves = sp.S.One, sp.S.One, set(), []
    for factor in sp.Mul.make_args(body):
        base, power = factor.as_base_exp()
        if not factor.has(*phases):
            constant *= factor
        elif isinstance(base, Activated):
            activation *= base.args[0] ** power
            sums.add(base.args[1])
        elif base.func in (sp.cos, sp.sin) and power.is_Integer and power > 0:
            waves += [base.args[0] - sp.pi / 2 * int(base.func is sp.sin)] * int(power)
        else:
            raise Unevaluable(f"no rule for the mean of {factor}")
    cosines = sp.Add.make_args(sums.pop()) if len(sums) == 1 else ()
    inputs = [sp.expand(x.args[0]) for phase in phases for x in cosines if x.func is sp.cos and x.has(phase)]
    own = [abs(angle.coeff(phase)) == 1 for phase, angle in zip(phases, inputs, strict=False)]
    if not cosines or len(set(inputs)) != len(cosines) or len(inputs) != len(cosines) or not all(own):
        raise Unevaluable(f"the activation in {body} is not of one sum of cosines with a phase each")
    return constant, activation, inputs, waves


def _degree(expr: Expr, phase: Expr) -> int:
    """Of a trigonometric polynomial in the phase. Anything else raises."""
    if not expr.has(phase):
        return 0
    if expr.func in (sp.cos, sp.sin) and (rate := expr.args[0].diff(phase)).is_Integer:
        return abs(int(rate))
    if expr.is_Pow and expr.exp.is_Integer and expr.exp > 0:
        return int(expr.exp) * _degree(expr.base, phase)
    if expr.is_Mul or expr.is_Add:
        degrees = [_degree(argument, phase) for argument in expr.args]
        return sum(degrees) if expr.is_Mul else max(degrees)
    raise Unevaluable(f"{expr} is not a trigonometric polynomial in {phase}")


def _whole(value: Any) -> int:
    if abs(value - mp.nint(value)) > 1e-30:
        raise Unevaluable(f"{value} is not a whole number")
    return int(mp.nint(value))
