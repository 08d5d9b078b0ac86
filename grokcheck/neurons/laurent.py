"""Products of cosines as Laurent polynomials in e^(iA), e^(iB), ..., where expansion is multiplication."""

import math
from collections.abc import Sequence
from typing import Any

import sympy as sp

from grokcheck.neurons.formula import Expr

Cosines = dict[tuple[int, ...], Expr]  # the integer coefficients of a cosine's argument -> its amplitude


def cosines(expr: Expr, angles: Sequence[Expr]) -> Cosines:
    """Expand a polynomial in cosines of integer combinations of `angles` into a sum of single cosines.

    Each argument's first non-zero coefficient is positive.
    """
    ring = sp.ring([f"z{i}" for i in range(len(angles))], sp.QQ)[0]

    def convert(part: Expr) -> Any:
        if part.is_Rational:
            return ring(part)
        if part.is_Add or part.is_Mul:
            return (sum if part.is_Add else math.prod)(map(convert, part.args))
        if part.is_Pow and part.exp.is_Integer and part.exp > 0:
            return math.prod([convert(part.base)] * int(part.exp))  # a short base makes this faster than squaring
        if part.func is sp.cos:
            powers = tuple(int(part.args[0].coeff(angle)) for angle in angles)
            if combine(powers, angles) == part.args[0]:
                return ring.from_dict({powers: sp.QQ(1, 2), tuple(-e for e in powers): sp.QQ(1, 2)})
        raise ValueError(f"{part} is not a polynomial in cosines of {angles}")

    zero = (0,) * len(angles)
    terms = sorted(convert(expr).items(), reverse=True)
    return {e: sp.QQ.to_sympy(w) * (1 if e == zero else 2) for e, w in terms if e >= zero}


def combine(coefficients: Sequence[int], angles: Sequence[Expr]) -> Expr:
    return sp.Add(*(count * angle for count, angle in zip(coefficients, angles, strict=True)))


def total(terms: Cosines, angles: Sequence[Expr]) -> Expr:
    return sp.Add(*(amplitude * sp.cos(combine(form, angles)) for form, amplitude in terms.items()))


def phase_mean(terms: Cosines, angles: Sequence[Expr], phases: Sequence[Expr]) -> Expr:
    """The mean over the phases that occur in `angles`. A term survives exactly when no phase is left in it."""
    slopes = [[int(angle.coeff(phase)) for angle in angles] for phase in phases]
    free = {f: w for f, w in terms.items() if not any(sum(map(int.__mul__, f, row)) for row in slopes)}
    return total(free, angles)


def neuron_terms(coefficients: Sequence[Expr], operands: int) -> Cosines:
    """s(cos A_1 + ... + cos A_n) cos C as single cosines, for the polynomial s with these coefficients."""
    *inputs, output = angles = sp.symbols(f"x:{operands + 1}")
    summed, terms = sp.Add(*map(sp.cos, inputs)), dict[tuple[int, ...], Expr]()
    for power, coefficient in enumerate(coefficients):
        for form, amplitude in cosines(summed**power * sp.cos(output), angles).items() if coefficient else ():
            terms[form] = terms.get(form, 0) + coefficient * amplitude
    return {form: amplitude for form, amplitude in sorted(terms.items(), reverse=True) if amplitude != 0}


def most_terms(degree: int, operands: int) -> int:
    """A bound on the number of those terms: the lattice points within `degree` steps of the origin."""
    return sum(2**k * math.comb(operands, k) * math.comb(degree, k) for k in range(operands + 1))
