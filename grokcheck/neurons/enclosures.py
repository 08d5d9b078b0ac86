"""Enclosures of E[f(z) cos(h . A)], with z the sum of the cos A_i, where there is no closed form.

On each piece between kinks, or each part of a steep one, f is replaced by a polynomial with a proved error. One
polynomial has exact moments. Several are summed as a cosine series in z, whose terms are products of Bessel functions.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from flint import acb, acb_poly, arb, arb_poly, fmpq, fmpq_poly

from grokcheck.errors import InputError
from grokcheck.neurons import balls
from grokcheck.neurons.balls import Ball
from grokcheck.neurons.formula import Expr, Piece, coefficients, z

SMOOTH_DIGITS, KINKED_DIGITS = 20, 10  # asked of the polynomials
MAX_NODES = 400
LEBESGUE = 6  # bounds how much interpolation in that many Chebyshev points magnifies errors in the values
SERIES_TERMS = 6000
FAST_WAVE = 400  # past this w, little cancels in a term, and the usual precision will do
LEAST_RHO, DIVIDED_RHO = 1.1, 1.5  # the thinnest ellipse for a whole piece, and for the parts of one that is divided
MAX_PIECES = 20
BOXES = 600  # spent on showing that a piece is analytic in one ellipse


class Approximant(NamedTuple):
    low: Ball
    high: Ball
    polynomial: Any  # an arb_poly
    error: Ball


def power_moments(degree: int, harmonics: Sequence[int]) -> list[Any]:
    """E[z^k cos(h . A)] for k = 0..degree, as exact fractions.

    E[cos(A)^k cos(h A)] is the chance that a fair walk of k steps ends at h. Independent operands
    multiply the exponential generating functions of these.
    """
    product = fmpq_poly([1])
    for h in map(abs, harmonics):
        walks = [math.comb(k, (k + h) // 2) if (k + h) % 2 == 0 else 0 for k in range(degree + 1)]
        product = product.mul_low(
            fmpq_poly([fmpq(x, 2**k * math.factorial(k)) for k, x in enumerate(walks)]), degree + 1
        )
    return [product[k] * math.factorial(k) for k in range(degree + 1)]


def divided(parts: Sequence[Piece]) -> list[Piece]:
    """With each piece that is too steep for one polynomial cut into halves, the steepest first, until none is."""

    def rho(piece: Piece) -> float:
        with balls.precision():
            return math.inf if coefficients(piece.formula) is not None else float(_ellipse(piece)[0])

    found = {piece: rho(piece) for piece in parts}
    if min(found.values()) < LEAST_RHO:
        while found[steepest := min(found, key=found.__getitem__)] < DIVIDED_RHO:
            if len(found) >= MAX_PIECES:
                raise _too_steep(steepest)
            del found[steepest]
            middle = (steepest.low + steepest.high) / 2
            found |= {half: rho(half) for half in (steepest._replace(high=middle), steepest._replace(low=middle))}
    return sorted(found, key=lambda piece: piece.low)


def enclose(parts: Sequence[Piece], harmonics: tuple[int, ...]) -> Ball:
    fits = [_approximate(part, SMOOTH_DIGITS if len(parts) == 1 else KINKED_DIGITS) for part in parts]
    degree = max(fit.polynomial.degree() for fit in fits)
    with balls.precision(max(_bits(degree, part) for part in parts)):
        if len(fits) == 1:
            moments = power_moments(max(degree, 0), harmonics)
            centre = sum((fits[0].polynomial[k] * moment for k, moment in enumerate(moments)), arb(0))
        else:
            centre = _cosine_series(fits, harmonics)
        return centre + arb(0, sum((fit.error for fit in fits), arb(0)).upper())


def _bits(degree: int, piece: Piece) -> int:
    """Powers of z are a basis in which much cancels, and the more so on a short piece."""
    shortness = max(0.0, 1 - math.log2(float(piece.high - piece.low)))
    return balls.BITS + math.ceil(12 + 3 * shortness) * max(degree, 0)


def _approximate(piece: Piece, digits: int) -> Approximant:
    """If |f| <= M in the ellipse of parameter rho, its interpolant of degree K in Chebyshev points is
    within 4 M / (rho^K (rho - 1))."""
    exact = coefficients(piece.formula)
    with balls.precision():
        rho, size = (arb(2), arb(0)) if exact is not None else _ellipse(piece)
        degree = len(exact) if exact is not None else min(MAX_NODES, math.ceil(digits / math.log10(float(rho))) + 4)
    with balls.precision(_bits(degree, piece)):
        low, high = balls.constant(piece.low), balls.constant(piece.high)
        if exact is not None:
            return Approximant(low, high, arb_poly([balls.constant(x) for x in exact]), arb(0))
        nodes = [(low + high + (high - low) * arb.cos_pi_fmpq(fmpq(i, degree))) / 2 for i in range(degree + 1)]
        with balls.precision():
            values = [balls.value(piece.formula, +x).real for x in nodes]
        polynomial = arb_poly.interpolate(nodes, [x.mid() for x in values])
        error = 4 * size / (rho**degree * (rho - 1)) + LEBESGUE * sum(x.rad() for x in values)
        return Approximant(low, high, polynomial, error)


@lru_cache
def _ellipse(piece: Piece) -> tuple[Ball, Ball]:
    """An ellipse with the piece's ends as foci in which its formula is analytic, and a bound on it there."""
    centre, half = balls.constant((piece.low + piece.high) / 2), balls.constant((piece.high - piece.low) / 2)
    on_axis = balls.largest(piece.formula.subs(z, _stretched(piece)), 1.0)
    for halvings in range(7):
        minor = arb(2) ** -halvings
        major = (1 + minor * minor).sqrt()
        box = acb(centre + half * major * arb(0, 1), half * minor * arb(0, 1))
        size = _bound(piece, box, arb(1e3 * on_axis)) if math.isfinite(on_axis) else None
        if size is not None:
            return major + minor, size
    raise _too_steep(piece)


def _too_steep(piece: Piece) -> InputError:
    return InputError(
        f"cannot enclose the activation for z from {piece.low} to {piece.high}: "
        "it is undefined, singular or very steep there or nearby"
    )


def _stretched(piece: Piece) -> Expr:
    return (piece.low + piece.high + (piece.high - piece.low) * z) / 2


def _bound(piece: Piece, box: Ball, ceiling: Ball) -> Ball | None:
    """A bound under `ceiling` on a complex box, from halving it where need be."""
    waiting, size = [box], arb(0)
    for _ in range(BOXES):
        box = waiting.pop()
        found = abs(balls.value(piece.formula, box))
        if found.is_finite() and found.upper() <= ceiling:
            size = size.max(found.upper())
        elif not abs(balls.value(piece.formula, box.mid())) <= ceiling:
            return None
        elif box.real.rad() > box.imag.rad():
            waiting += [acb(half, box.imag) for half in _halves(box.real)]
        else:
            waiting += [acb(box.real, half) for half in _halves(box.imag)]
        if not waiting:
            return size
    return None


def _halves(ball: Ball) -> list[Ball]:
    return [ball.mid() + ball.rad() * arb(side, 1) / 2 for side in (-1, 1)]


def _cosine_series(fits: Sequence[Approximant], harmonics: tuple[int, ...]) -> Ball:
    """f(z) is the sum of c_k cos(w (z + n)) over w = k pi / 2n, and E[e^(i w cos A) cos(h A)] = i^h J_h(w).

    By parts, c_k is a polynomial in 1/w for each kink and end, made of the jumps of f's derivatives there.
    """
    n, turns = len(harmonics), sum(map(abs, harmonics))
    step, nothing = arb.pi() / (2 * n), arb_poly([])
    polynomials = [nothing, *(fit.polynomial for fit in fits), nothing]
    places = [fits[0].low, *(fit.high for fit in fits)]
    jumps = [_derivatives(polynomials[i] - polynomials[i + 1], place) for i, place in enumerate(places)]
    jumps[0][0] = jumps[-1][0] = arb(0)  # at an end, f itself is multiplied by a sine that vanishes
    series = [acb_poly([0, *(-jump for jump in at_place)]) for at_place in jumps]

    total = arb(0)
    if not turns:
        total += sum(fit.polynomial.integral()(fit.high) - fit.polynomial.integral()(fit.low) for fit in fits) / (2 * n)

    def term(k: int) -> Ball:
        inverse = acb(0, 1 / (k * step))
        parts = (
            acb(k * (place + n) / (2 * n)).exp_pi_i() * s(inverse) for place, s in zip(places, series, strict=True)
        )
        bessels = math.prod(_bessel(abs(h), k, n) for h in harmonics)
        return sum(parts, acb(0)).real / n * bessels * (-1) ** ((k + turns) // 2)

    counted = range(2 - turns % 2, SERIES_TERMS + 1, 2)  # other terms have the wrong parity
    slow = int(FAST_WAVE / float(step)) // 2
    total += sum(map(term, counted[:slow]))
    with balls.precision():
        total += sum(map(term, counted[slow:]))
    # Beyond 2h, |J_h(w)| is under w^(-1/2). The tail's sum is under the integral of its bound.
    last = SERIES_TERMS * step
    powers = ((abs(jump), arb(2 * j + n) / 2) for at_place in jumps for j, jump in enumerate(at_place))
    tail = sum(jump * last**-power / power for jump, power in powers) / (n * step)
    return total + arb(0, tail.upper())


def _derivatives(polynomial: Any, at: Ball) -> list[Ball]:
    found = [polynomial(at)]
    while polynomial.degree() > 0:
        polynomial = polynomial.derivative()
        found.append(polynomial(at))
    return found


@lru_cache(maxsize=4 * SERIES_TERMS)
def _bessel(order: int, k: int, operands: int) -> Ball:
    with balls.precision():
        return (k * arb.pi() / (2 * operands)).bessel_j(order)
