"""Hypotheses are predicates. Points for the referee are drawn from them, and side conditions are proved from them."""

import itertools
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import sympy as sp

from grokcheck.neurons.moments import Value
from grokcheck.theory.numeric import Formula, Point
from grokcheck.theory.printing import show
from grokcheck.theory.quadrature import DIGITS, mp
from grokcheck.theory.symbols import Enclosed, Expr, Multiple, plain

Substitution = dict[Expr, Expr]
DRAWS = 200
# Each pool starts at its boundary.
_POSITIVE, _INTEGERS = (1, 2, 3, 4, 6), (0, 1, -1, 2, 3, 4, 6, -5)
_REALS = (mp.zero, +mp.pi, 2 * mp.pi, mp.sqrt(2), -mp.e, mp.mpf(3) / 7)


@dataclass(frozen=True)
class Divides:
    """That `divisor` divides `multiple`, or that it does not."""

    divisor: Expr
    multiple: Expr
    holds: bool = True

    def __invert__(self) -> "Divides":
        return replace(self, holds=not self.holds)

    def __str__(self) -> str:
        relation = r"\mid" if self.holds else r"\nmid"
        return f"{show(self.divisor)} {relation} {show(self.multiple)}"

    def at(self, values: Substitution) -> "Divides":
        return Divides(sp.S(self.divisor).xreplace(values), self.multiple.xreplace(values), self.holds)

    @cached_property
    def subject(self) -> Expr:
        return Multiple(self.divisor, self.multiple)

    def accepts(self, value: Any) -> bool:
        return bool(value) == self.holds


@dataclass(frozen=True)
class NonZero:
    subject: Expr

    def __str__(self) -> str:
        return rf"{show(self.subject, flat=True)} \ne 0"

    def at(self, values: Substitution) -> "NonZero":
        return NonZero(self.subject.xreplace(values))

    def accepts(self, value: Any) -> bool:
        return bool(abs(value) > mp.mpf(10) ** -DIGITS)


@dataclass(frozen=True)
class Equals:
    """Both checks apply it, by putting the value in place of the name."""

    name: Expr
    value: Expr

    def __str__(self) -> str:
        return f"{show(self.name)} = {show(self.value, flat=True)}"

    def at(self, values: Substitution) -> "Equals":
        return Equals(self.name.xreplace(values), sp.S(self.value).xreplace(values))


Hypothesis = Divides | NonZero | Equals


def under(given: Sequence[Hypothesis], expr: Expr) -> Expr:
    """With the equalities among the hypotheses applied, in order."""
    for hypothesis in given:
        if isinstance(hypothesis, Equals):
            expr = expr.xreplace({hypothesis.name: hypothesis.value})
    return expr


def points(symbols: set[Expr], given: Sequence[Hypothesis]) -> list[Point]:
    """Points that meet the hypotheses. Between them they give each symbol every value of its pool that
    the hypotheses allow, and put each integer on, half-way between and off the multiples of each positive one."""
    tests = [(x, under(given, x.subject)) for x in given if not isinstance(x, Equals)]
    ordered = sorted(symbols.union(*(subject.free_symbols for _, subject in tests)), key=lambda x: x.name)
    formulas = [(hypothesis, Formula(subject)) for hypothesis, subject in tests]
    found: list[Point] = []
    seen: set[tuple[int, int, int]] = set()
    for choice, features in _candidates(ordered):
        if found and features <= seen:
            continue
        point = {symbol: mp.mpf(_pool(symbol)[n]) for symbol, n in zip(ordered, choice, strict=True)}
        if all(hypothesis.accepts(formula(point)) for hypothesis, formula in formulas):
            found.append(point)
            seen |= features
    return found


def _pool(symbol: Expr) -> Sequence[Any]:
    return (_POSITIVE if symbol.is_positive else _INTEGERS) if symbol.is_integer else _REALS


def _candidates(symbols: Sequence[Expr]) -> Iterator[tuple[list[int], set[tuple[int, int, int]]]]:
    """Places in the pools, with the cases that they exhibit. The draws are the same in every run."""
    rng, pools = random.Random(0), list(map(_pool, symbols))
    pairs = [
        (x, y)
        for x, y in itertools.permutations(range(len(pools)), 2)
        if pools[x] is not _REALS and pools[y] is _POSITIVE
    ]
    for draw in range(DRAWS):
        choice = [rng.randrange(len(pool)) if draw else 0 for pool in pools]
        values = [pool[n] for pool, n in zip(pools, choice, strict=True)]
        # One point has no real symbol at a special angle, where a wrong term could vanish.
        general = all(n >= 3 for pool, n in zip(pools, choice, strict=True) if pool is _REALS)
        cases = {(x, y, (values[x] % values[y] == 0) + (2 * values[x] % values[y] == 0)) for x, y in pairs}
        yield choice, cases | {(x, -1, n) for x, n in enumerate(choice)} | {(-1, -1, general)}


def follows(need: Hypothesis, given: Sequence[Hypothesis]) -> bool:
    """True only where the hypotheses are shown to imply the need."""
    if need in given:
        return True
    match need:
        case Equals(name, value):
            return bool(sp.expand(under(given, name - value)) == 0)
        case Divides(divisor, multiple, holds):
            ratio = under(given, multiple / divisor)
            return bool(ratio.is_integer) if holds else _is_fractional(ratio, given)
        case NonZero(subject):
            return _is_nonzero(plain(under(given, subject)), given)


def _is_nonzero(expr: Expr, given: Sequence[Hypothesis]) -> bool:
    if isinstance(expr, Enclosed):
        return Value(expr.args[0], float(expr.args[1])).is_nonzero
    if expr.is_Mul or expr.is_Pow or expr.func is sp.Abs:
        return all(_is_nonzero(part, given) for part in (expr.args if expr.is_Mul else expr.args[:1]))
    if expr.is_nonzero or NonZero(expr) in given:
        return True
    return expr.func is sp.sin and _is_fractional(expr.args[0] / sp.pi, given)  # the sine's zeros are multiples of pi


def _is_fractional(ratio: Expr, given: Sequence[Hypothesis]) -> bool:
    known = (under(given, x.multiple / x.divisor) for x in given if isinstance(x, Divides) and not x.holds)
    return any(sp.cancel(ratio - sign * fraction) == 0 for fraction in known for sign in (1, -1))
