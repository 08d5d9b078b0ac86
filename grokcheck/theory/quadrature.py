"""The referee's own value of E[f(z) cos(h . A)], by numerical integration that shares no step with the derivation."""

import math
from collections import defaultdict
from functools import lru_cache
from typing import Any, NamedTuple

import mpmath
import numpy as np
import sympy as sp

from grokcheck.neurons.formula import coefficients, evaluate
from grokcheck.support.backends import Floats
from grokcheck.theory.symbols import Expr

DIGITS = 50
mp = mpmath.mp.clone()  # a private context, so that nobody else's precision changes
mp.dps = DIGITS + 35
MAX_NODES = 3000
SAMPLES, BINS = 2**17, 2**14  # angles in half a turn, and bins in a unit of z
_FLOAT_RULES = {
    **{getattr(sp, name): getattr(np, name) for name in ("exp", "log", "tanh", "sin", "cos")},
    sp.Abs: np.abs,
    sp.erf: np.vectorize(math.erf),
    sp.Pow: lambda base, exponent: base ** float(exponent),
}


class Reading(NamedTuple):
    value: Any
    error: Any


@lru_cache(maxsize=512)
def integrate(function: Expr, harmonics: tuple[int, ...]) -> Reading:
    polynomial = coefficients(function)
    if polynomial is not None:
        nodes = (len(polynomial) + max(harmonics)) // 2 + 1
        if math.comb(nodes + len(harmonics) - 1, len(harmonics)) <= MAX_NODES:
            return _by_gauss([mp.mpf(str(sp.N(x, mp.dps))) for x in polynomial[::-1]], harmonics, nodes)
    heights = _heights(function, len(harmonics))
    fine, coarse = (_density(harmonics, BINS // step) @ heights[::step] for step in (1, 2))
    size = _density((0,) * len(harmonics), BINS) @ np.abs(heights)
    return Reading(mp.mpf(fine), mp.mpf(4 * abs(fine - coarse) + 2e-8 * size + 1e-15 * np.abs(heights).max()))


def _by_gauss(polynomial: list[Any], harmonics: tuple[int, ...], nodes: int) -> Reading:
    """The midpoint rule, which is exact at this degree. Nodes that differ only in order give the same z."""
    angles = [mp.pi * (2 * n + 1) / (2 * nodes) for n in range(nodes)]
    weights: dict[tuple[int, ...], Any] = {(): mp.one}
    for harmonic in harmonics:
        own, earlier, weights = [mp.cos(harmonic * angle) / nodes for angle in angles], weights, defaultdict(int)
        for chosen, weight in earlier.items():
            for n in range(nodes):
                weights[tuple(sorted((*chosen, n)))] += weight * own[n]
    cosines = list(map(mp.cos, angles))
    heights = [mp.polyval(polynomial, mp.fsum(cosines[n] for n in chosen)) for chosen in weights]
    return Reading(mp.fdot(heights, weights.values()), max(map(abs, heights)) * mp.mpf(10) ** (5 - mp.dps))


@lru_cache(maxsize=4)
def _heights(function: Expr, operands: int) -> Floats:
    grid = np.arange(-operands * BINS, operands * BINS + 1) / BINS
    return evaluate(function, grid, _FLOAT_RULES, lambda number: np.full_like(grid, float(number)))


@lru_cache(maxsize=8)
def _density(harmonics: tuple[int, ...], bins: int) -> Floats:
    """The wave's mass at each value of z: that of each cos A, shared between two bins, and then convolved."""
    angles = np.pi * (np.arange(SAMPLES) + 0.5) / SAMPLES
    upper, lower = np.modf((np.cos(angles) + 1) * bins)
    size = 2 * len(harmonics) * bins + 1
    padded = 1 << size.bit_length()
    spectrum = np.ones(padded // 2 + 1, complex)
    for harmonic in set(harmonics):
        mass, index = np.cos(harmonic * angles) / SAMPLES, lower.astype(int)
        binned = np.bincount(index, mass * (1 - upper), padded) + np.bincount(index + 1, mass * upper, padded)
        spectrum *= np.fft.rfft(binned) ** harmonics.count(harmonic)
    return np.fft.irfft(spectrum)[:size]
