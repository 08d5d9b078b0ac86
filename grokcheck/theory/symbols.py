"""The notation. Each name is defined here once, and the checks and the printed page both read that definition."""

import sympy as sp

from grokcheck.neurons.formula import Expr as Expr
from grokcheck.neurons.formula import z as z
from grokcheck.neurons.moments import Value

A, B, C, t, u, x, y = sp.symbols("A B C t u x y", real=True)
a, b, c, m, i, j, k, ell = sp.symbols("a b c m i j k ell", integer=True)
N, p, r, h = sp.symbols("N p r h", integer=True, positive=True)
phi1, phi2, phi3, psi = sp.symbols("phi_1 phi_2 phi_3 psi", real=True)


class Inert(sp.Function):  # type: ignore[misc]
    """A node that SymPy carries and never works out."""

    is_commutative = True


class Named(Inert):
    """Named(symbol, f): f, printed as the symbol."""

    @property
    def symbol(self) -> Expr:
        return self.args[0]

    @property
    def body(self) -> Expr:
        return self.args[1]

    @property
    def free_symbols(self) -> set[Expr]:
        return set(self.body.free_symbols)


class PhaseMean(Inert):
    """PhaseMean(f, *phases): the mean of f over independent phases, uniform on [0, 2 pi)."""

    @property
    def free_symbols(self) -> set[Expr]:
        return set(self.args[0].free_symbols) - set(self.args[1:])


class Activated(Inert):
    """Activated(s, x): the formula s in z, at x."""

    @property
    def free_symbols(self) -> set[Expr]:
        return set(self.args[1].free_symbols)


class Enclosed(Inert):
    """Enclosed(centre, radius): a number that is known only to lie in a ball."""

    @classmethod
    def _should_evalf(cls, argument: Expr) -> int:
        return -1


class Multiple(Inert):
    """Multiple(p, n): 1 if p divides n, and otherwise 0."""


class Gcd(Inert):
    """Gcd(2, p), which evaluates once the parity of p is known."""

    @classmethod
    def eval(cls, two: Expr, value: Expr) -> Expr:
        return two if value.is_even else sp.S.One if value.is_odd else None


def named(name: str, body: Expr) -> Expr:
    return Named(sp.Symbol(name, real=True), body)


def number(value: Value) -> Expr:
    return Enclosed(value.centre, sp.Float(value.radius)) if value.radius else value.centre


def plain(expr: Expr) -> Expr:
    """With every name replaced by what it stands for."""
    if isinstance(expr, Named):
        return plain(expr.body)
    return expr.func(*map(plain, expr.args)) if expr.has(Named) else expr


def variance_of(variable: Expr, name: str, *phases: Expr) -> Expr:
    return named(rf"\operatorname{{Var}}[{name}]", PhaseMean(variable**2, *phases) - PhaseMean(variable, *phases) ** 2)


# Symbolic steps treat k_j as any integer. Numerical ones need values, which two drawn integers give.
FREQUENCY = Named(sp.Symbol("k_j", integer=True), k + sp.Symbol("w", integer=True) * j**2)
ANGULAR = Named(t, 2 * sp.pi * k / p)
OWN_ANGULAR = named("t_j", ANGULAR.body.xreplace({k: FREQUENCY}))
TARGET = named(r"\delta_m", Multiple(p, m))
KERNEL = named("D(m)", sp.Sum(sp.cos(OWN_ANGULAR * m), (j, 1, N)) / N)
BIAS = named("beta", sp.Sum((KERNEL - TARGET) ** 2, (m, 1, p)) / p)
RESONANT = named("q", sp.Sum(Multiple(p, 2 * FREQUENCY), (j, 1, N)) / N)
