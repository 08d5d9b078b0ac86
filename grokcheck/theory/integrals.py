"""The integrals that decide whether a neuron works: its signal S, and the two moments of its square."""

from functools import lru_cache

import sympy as sp

from grokcheck.neurons import moments
from grokcheck.neurons.enclosures import SERIES_TERMS
from grokcheck.neurons.laurent import combine
from grokcheck.neurons.moments import Moment, Route
from grokcheck.theory.ansatz import Ansatz
from grokcheck.theory.printing import definition, inline
from grokcheck.theory.proof import Step, Theorem, computation, finding, identity
from grokcheck.theory.symbols import Expr, PhaseMean, named, number, p, u, z

MAX_OPERATIONS = 16  # in a formula that a sentence spells out
_METHODS = {
    Route.POLYNOMIAL: "exact moments",
    Route.SEPARATED: "integration in closed form",
    Route.INTERPOLATED: "Chebyshev interpolation in ball arithmetic",
    Route.SERIES: "a Bessel series in ball arithmetic",
}
_ARGUMENTS = {
    Route.POLYNOMIAL: (
        f"A polynomial in {inline(z)} is a sum of products of powers of the cosines. The angles are independent, and "
        "the mean of each such power against a wave is a binomial coefficient over a power of two."
    ),
    Route.SEPARATED: (
        f"Each power of {inline(sp.Abs(z))} then gives a product of two of these integrals, since the four quarters "
        "of the torus contribute alike."
    ),
    Route.INTERPOLATED: (
        "Ball arithmetic bounds the function in an ellipse in which it is analytic, and so bounds the error of its "
        "interpolant in Chebyshev points. The interpolant is a polynomial, whose mean is a finite sum."
    ),
    Route.SERIES: (
        f"Piece by piece, replace the function by polynomials with bounded error, and expand those as a cosine "
        f"series in {inline(z)}. The mean of each term is a product of Bessel functions. Ball arithmetic sums "
        f"{SERIES_TERMS:,} terms, and the decay of the Bessel functions bounds the rest."
    ),
}


def wave(ansatz: Ansatz) -> Expr:
    return named("Sigma", combine(ansatz.signs, ansatz.inputs))


def aliasing(ansatz: Ansatz) -> str:
    """What a statement for every modulus leaves open. Modulo 3, the cube's term in A - 2B is a wave in a + b."""
    return (
        f"At one modulus, a higher harmonic whose coefficients agree with {inline(sp.Tuple(*ansatz.signs))} modulo "
        f"{inline(p)} may still serve, under a lock of its own."
    )


def _defined(ansatz: Ansatz, name: str, power: int, harmonic: int) -> Expr:
    return named(name, PhaseMean(ansatz.hidden**power * sp.cos(harmonic * wave(ansatz)), *ansatz.phases))


@lru_cache
def signal(ansatz: Ansatz) -> Theorem:
    constants = ansatz.constants
    found = {
        _defined(ansatz, "S", 1, 1): constants.signal,
        _defined(ansatz, "P", 2, 0): constants.energy(0),
        _defined(ansatz, "Q", 2, 2): constants.energy(2),
    }
    names = list(found)
    setting = (
        f"Write ${definition(wave(ansatz))}$, and let ${definition(names[0])}$, ${definition(names[1])}$ and "
        f"${definition(names[2])}$. Then"
    )
    return Theorem("signal", "Signal and energy", setting, _integrated(ansatz, found), principal=0)


@lru_cache
def no_signal(ansatz: Ansatz) -> Theorem:
    """For an S that is zero, or whose enclosure holds zero."""
    found, name = ansatz.constants.signal, _defined(ansatz, "S", 1, 1)
    text = (
        f"So no term of the neuron is a wave in {inline(ansatz.offset)} alone whatever the modulus, and no one lock "
        f"makes its mean such a wave for every {inline(p)}. {aliasing(ansatz)}"
        if found.value.is_zero
        else f"The neuron has no signal if {inline(name)} is zero, which this neither shows nor rules out."
    )
    conclusion = finding(text, found.value.is_zero, "the value of the signal", stated=True)
    setting = f"Write ${definition(wave(ansatz))}$, and let ${definition(name)}$ be the signal. Then"
    return Theorem("no-signal", "No signal", setting, (*_integrated(ansatz, {name: found}), conclusion))


def _integrated(ansatz: Ansatz, found: dict[Expr, Moment]) -> tuple[Step, ...]:
    """The steps to each value. Each route is explained where it is first taken."""
    steps: list[Step] = []
    explained, parts = set(), set()
    for name, moment in found.items():
        text = ""
        if not steps:
            text = (
                f"Adding {inline(sp.pi)} to every angle negates {inline(z)}, and keeps or negates a wave. So only the "
                "even or only the odd part of a function counts in each mean. "
            )
        if moment.part in parts:
            text += f"The same part counts for {inline(name)}."
        elif sp.count_ops(moment.part) < MAX_OPERATIONS:
            text += f"For {inline(name)} that part is {inline(moment.part)}."
        else:
            text += f"Take that part for {inline(name)}."
        parts.add(moment.part)
        if moment.route not in explained:
            if moment.route is Route.SEPARATED:
                steps += _separation(ansatz, text, [x for other in found.values() for x in other.integrals])
                text = ""
            if moment.part != 0:
                text += " " + _ARGUMENTS[moment.route]
                explained.add(moment.route)
        steps.append(computation(text.strip(), name, number(moment.value), _METHODS[moment.route], stated=True))
    return tuple(steps)


def _separation(ansatz: Ansatz, opening: str, integrals: list[tuple[int, int]]) -> list[Step]:
    v = sp.Symbol("v", real=True)
    first, second = (named(letter.name, angle) for letter, angle in zip(ansatz.letters, (u + v, u - v), strict=False))
    text = (
        f"{opening} Put ${definition(first)}$ and ${definition(second)}$, with {inline(u)} and {inline(v)} "
        "independent and uniform. Then"
    )
    summed = sp.cos(first) + sp.cos(second)
    steps = [identity(text, summed, summed, 2 * sp.cos(u) * sp.cos(v), "an identity of exponentials")]
    for power, rate in sorted(set(integrals)):
        arch = sp.Integral(sp.cos(u) ** power * sp.cos(rate * u), (u, -sp.pi / 2, sp.pi / 2))
        text = "Integrating term by term where the cosine is positive gives" if len(steps) == 1 else ""
        steps.append(computation(text, arch, moments.arch(power, rate), _METHODS[Route.SEPARATED]))
    return steps
