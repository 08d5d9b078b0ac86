"""Theorems about one neuron: its lock, its mean and its variance, for any activation."""

from functools import cache, lru_cache

import sympy as sp

from grokcheck.neurons.laurent import combine, cosines, total
from grokcheck.theory.ansatz import Ansatz
from grokcheck.theory.expansion import mean_of_terms, variance_of_terms
from grokcheck.theory.integrals import aliasing, no_signal, signal, wave
from grokcheck.theory.printing import definition, inline
from grokcheck.theory.proof import Step, Theorem, assumption, computation, finding, identity
from grokcheck.theory.symbols import C, Expr, Named, PhaseMean, c, m, named, plain, t, variance_of

FROM_TERMS = "the terms of the expansion"


@lru_cache
def locking(ansatz: Ansatz) -> Theorem:
    free, counts = ansatz.free_phase, sp.symbols(f"alpha_1:{ansatz.arity + 1}", integer=True)
    argument = combine(counts, ansatz.inputs) - ansatz.free_output
    (answer,) = sp.solve(ansatz.offset.body - m, c, check=False, simplify=False)
    spelt = sp.expand(plain(argument).xreplace({c: answer}))
    (useful,) = sp.solve([spelt.coeff(operand) / t for operand in ansatz.operands], counts, dict=True)
    (solution,) = sp.solve(spelt.xreplace(useful | {t: 0}), free, check=False, simplify=False)
    unlocked = ansatz.g.xreplace({ansatz.output: ansatz.free_output})
    steps = (
        identity(
            f"While {inline(free)} is independent of the other phases, {inline(sp.cos(C))} has mean zero, and so",
            PhaseMean(unlocked, *ansatz.phases, free),
            PhaseMean(ansatz.hidden, *ansatz.phases) * _turn_mean(ansatz.free_output.body, free),
            0,
            "integration over one turn",
        ),
        assumption(
            f"The activation is even and periodic in each angle, so {inline(ansatz.g)} is a sum of cosines of "
            f"{inline(argument)} with whole coefficients.",
            "the activation has a Fourier series",
        ),
        finding(
            f"Such an argument depends on the residues through {inline(m)} alone, for every {inline(t)}, only if "
            f"{inline(sp.Eq(sp.Tuple(*counts), sp.Tuple(*map(useful.get, counts)), evaluate=False))}.",
            tuple(map(useful.get, counts)) == ansatz.signs,
            "solving for the coefficients",
        ),
        identity(
            "The amplitude of that term is proportional to the signal, and so is not zero. "
            f"Setting its phase to zero and solving for {inline(free)} gives the condition. {aliasing(ansatz)}",
            named(free.name, solution),
            solution,
            ansatz.locked_phase,
            "solving for the phase",
            stated=True,
        ),
    )
    setting = (
        f"The neuron has a term that is a wave in {inline(m)} alone whatever the modulus, and the same for all "
        "phases, exactly when, up to a constant that we take to be zero,"
    )
    return Theorem("locking", "The lock", setting, steps)


def _turn_mean(angle: Expr, phase: Expr) -> Expr:
    primitive = sp.sin(angle) / angle.diff(phase)
    return (primitive.subs(phase, 2 * sp.pi) - primitive.subs(phase, 0)) / (2 * sp.pi)


def _averaged(ansatz: Ansatz, power: int) -> Expr:
    """E[g^power]. With C = h . A + rest, the mean of f(z) cos(n C) is a moment of f times cos(n rest)."""
    rest = sp.expand(plain(ansatz.output - combine(ansatz.turns, ansatz.inputs)))
    waves = cosines(sp.cos(C) ** power, (C,)).items()
    means = (size * ansatz.moment(power, tuple(n * h for h in ansatz.turns)) * sp.cos(n * rest) for (n,), size in waves)
    return ansatz.scale**power * sp.Add(*means)


@lru_cache
def mean(ansatz: Ansatz) -> Theorem:
    left, summed = PhaseMean(ansatz.g, *ansatz.phases), wave(ansatz)
    integrals = signal(ansatz) if ansatz.has_signal else no_signal(ansatz)
    odd = PhaseMean(ansatz.hidden * sp.sin(summed), *ansatz.phases)
    lock = identity(
        "The lock turns the read-out's angle into",
        ansatz.output,
        ansatz.output.body,
        summed - t * m,
        "substitution",
    )
    symmetry = computation(
        f"Negating every angle keeps {inline(ansatz.summed)} and negates {inline(summed)}, so", odd, 0, "symmetry"
    )
    steps = [
        lock,
        symmetry,
        identity(
            f"The addition formula for {inline(sp.cos(C))} therefore leaves the signal times {inline(sp.cos(t * m))}"
            + (f", and the read-out scale is {inline(ansatz.scale)}." if ansatz.has_signal else "."),
            left,
            _averaged(ansatz, 1),
            sp.cos(t * m),
            "the addition formula",
            uses=(lock, symmetry, integrals.main),
            stated=True,
        ),
    ]
    if ansatz.terms:
        text = "The term of signature zero in the expansion says the same, as every other term has mean zero:"
        steps.append(identity(text, left, mean_of_terms(ansatz), sp.cos(t * m), FROM_TERMS))
    return Theorem("mean", "The mean", f"With {inline(sp.Eq(ansatz.free_phase, ansatz.locked_phase))},", tuple(steps))


def spreads(ansatz: Ansatz) -> tuple[Expr, Expr]:
    """V and R."""
    return ansatz.spread("V", ansatz.constants.variance), ansatz.spread("R", ansatz.constants.ripple)


@lru_cache
def variance(ansatz: Ansatz) -> Theorem:
    left, ripple_wave = variance_of(ansatz.g, "g", *ansatz.phases), sp.cos(2 * t * m)
    height = ansatz.moment(1, ansatz.signs)
    energies = (ansatz.moment(2, (n,) * ansatz.arity) for n in (0, 2))
    names = [
        named(name, ansatz.scale**2 * (energy - height**2) / 2) for name, energy in zip("VR", energies, strict=True)
    ]
    doubled = 2 * sp.cos(C) ** 2
    general = identity(
        f"Since {inline(doubled)} is {inline(total(cosines(doubled, (C,)), (C,)))}, the argument for the mean "
        f"applies to {inline(ansatz.g**2)} too. Let ${definition(names[0])}$ and ${definition(names[1])}$. "
        "Subtracting the squared mean gives",
        left,
        _averaged(ansatz, 2) - _averaged(ansatz, 1) ** 2,
        names[0] + names[1] * ripple_wave,
        "the addition formula",
        uses=signal(ansatz).conclusions,
    )
    constant, ripple = spreads(ansatz)
    enclosed = any(value.radius for value in (ansatz.constants.variance, ansatz.constants.ripple))
    method = "ball arithmetic" if enclosed else "substitution"
    apart = isinstance(constant, Named) or isinstance(ripple, Named)  # the statement gives their values by themselves
    values = [
        identity(text, name, plain(value if enclosed else name), plain(value), method, stated=apart)
        for name, value, text in zip(
            names,
            (constant, ripple),
            ("" if apart else "The values of the three integrals make these", ""),
            strict=True,
        )
    ]
    known = {name: step.right for name, step in zip(names, values, strict=True)}
    claim = constant + ripple * ripple_wave
    text = "It remains to put in the values of the three integrals." if apart else ""
    steps = [
        general,
        *values,
        identity(text, left, general.right.xreplace(known), claim, method, uses=(general, *values), stated=True),
    ]
    if ansatz.terms:
        text = (
            "In the expansion, the part that varies comes from pairs of terms whose signatures agree up to sign. "
            "Summing over those pairs gives the same:"
        )
        steps.append(identity(text, left, variance_of_terms(ansatz), claim, FROM_TERMS))
    return Theorem("variance", "The variance", "Under the same lock,", tuple(steps))


@cache
def powers() -> Theorem:
    def amplitude(power: int) -> Step:
        ansatz = Ansatz(f"z^{power}", read_out=2)
        neuron = 2 * sp.Pow(ansatz.summed, power) * sp.cos(C)
        return identity(
            "Expand each neuron, and keep the term of signature zero. An odd power has none." if power == 2 else "",
            named(rf"\mathbb{{E}}[{inline(neuron).strip('$')}]", PhaseMean(ansatz.g, *ansatz.phases)),
            mean_of_terms(ansatz),
            plain(_averaged(ansatz, 1)),
            f"{FROM_TERMS}; exact moments",
            stated=True,
        )

    setting = "For a sum of two operands, with the square's lock and read-out,"
    return Theorem("powers", "Other powers", setting, tuple(map(amplitude, range(2, 7))), lemma=True)
