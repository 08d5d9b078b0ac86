"""The exact loss law."""

from functools import cache, lru_cache

import sympy as sp

from grokcheck.theory.ansatz import Ansatz
from grokcheck.theory.hypotheses import Divides, under
from grokcheck.theory.kernel import CLOSED_FORM, CYCLE, WHOLE_CYCLES, by_cases, kronecker, summed, without_half_turns
from grokcheck.theory.neuron import mean, spreads, variance
from grokcheck.theory.printing import definition, inline
from grokcheck.theory.proof import Step, Theorem, assumption, identity
from grokcheck.theory.symbols import (
    ANGULAR,
    BIAS,
    FREQUENCY,
    KERNEL,
    OWN_ANGULAR,
    RESONANT,
    TARGET,
    Expr,
    Gcd,
    Multiple,
    N,
    PhaseMean,
    ell,
    h,
    i,
    j,
    k,
    m,
    named,
    p,
    phi1,
    plain,
    psi,
    t,
    u,
    variance_of,
    x,
    y,
)

V, R = sp.symbols("V R", real=True)
LINEARITY = "linearity of the mean"
# Stand-ins for any two functions of independent phases. The algebra never looks inside them.
_FIRST = named("X", x + y * sp.cos(phi1) + sp.sin(2 * phi1))
_SECOND = named("Y", u + x * sp.cos(psi) ** 3)
_OWN_PHASE = {_FIRST: phi1, _SECOND: psi}


def _expectation(polynomial: Expr) -> Expr:
    """Linear, and a product over the two independent variables."""
    variables = {sp.Dummy(): variable for variable in _OWN_PHASE}
    opened = sp.Poly(polynomial.xreplace({value: key for key, value in variables.items()}), *variables)
    means = (
        size * sp.Mul(*(PhaseMean(v**n, _OWN_PHASE[v]) for v, n in zip(_OWN_PHASE, powers, strict=True) if n))
        for powers, size in opened.terms()
    )
    return sp.Add(*means)


@cache
def bias_and_variance() -> Theorem:
    both, first, second = _FIRST + _SECOND, variance_of(_FIRST, "X", phi1), variance_of(_SECOND, "Y", psi)
    split = identity(
        "Expand each square, and take the mean term by term.",
        PhaseMean((_FIRST - u) ** 2, phi1),
        _expectation((_FIRST - u) ** 2),
        (PhaseMean(_FIRST, phi1) - u) ** 2 + first,
        LINEARITY,
        stated=True,
    )
    additive = identity(
        f"The mean of {inline(_FIRST * _SECOND)} is the product of their means, so the cross terms cancel.",
        variance_of(both, "X + Y", phi1, psi),
        _expectation(both**2) - _expectation(both) ** 2,
        first + second,
        LINEARITY,
        stated=True,
    )
    setting = f"Let {inline(_FIRST)} and {inline(_SECOND)} depend on different phases, and {inline(u)} on none. Then"
    return Theorem("bias-variance", "Bias and variance", setting, (split, additive), lemma=True)


@cache
def _noise() -> tuple[Step, ...]:
    """The variance of a logit, averaged over the classes, for any V and R."""
    resonance, wave = Divides(p, 2 * k), sp.cos(2 * ANGULAR * m)
    average = sp.Sum(wave, (m, 1, p)) / p
    constant = identity(
        f"The error depends on the input and the class only through {inline(m)}, which takes each residue equally "
        "often. At a resonant frequency the variance's wave is constant:",
        average,
        plain(average).subs(k, *sp.solve(resonance.multiple - ell * p, k, check=False, simplify=False)).doit(),
        1,
        "summation",
        given=(resonance,),
    )
    closed, case = summed(average, ())
    text = "At any other frequency, the closed form of the kernel gives"
    cancelled = identity(
        text, average, without_half_turns(closed, p), 0, CLOSED_FORM, given=(~resonance,), uses=(case,)
    )
    kept = by_cases(resonance, constant.of(average), cancelled.of(average)).xreplace({k: FREQUENCY})
    each = (V + R * wave).xreplace({ANGULAR: OWN_ANGULAR})
    total = identity(
        "Adding over the neurons,",
        sp.Sum(each, (m, 1, p), (j, 1, N)) / (p * N**2),
        (sp.Sum(V, (j, 1, N)).doit() + R * sp.Sum(kept, (j, 1, N))) / N**2,
        (V + RESONANT * R) / N,
        "two cases",
        uses=(constant, cancelled),
    )
    return constant, cancelled, total


def expected_loss(ansatz: Ansatz) -> Expr:
    """From its definition, with no split: the mean of f^2 has a term for each pair of neurons."""
    g = ansatz.g.xreplace({t: OWN_ANGULAR})
    first, second = (PhaseMean(g**power, *ansatz.phases) for power in (1, 2))
    logit = sp.Sum(first, (j, 1, N)) / N
    square = logit**2 + sp.Sum(second - first**2, (j, 1, N)) / N**2
    return named(r"\mathbb{E}[\mathrm{MSE}]", sp.Sum(square - 2 * TARGET * logit + TARGET**2, (m, 1, p)) / p)


@lru_cache
def loss_law(ansatz: Ansatz) -> Theorem:
    split, additive = bias_and_variance().conclusions
    constant, ripple = spreads(ansatz)
    noise = _noise()
    spread = variance_of(_FIRST, "X", phi1)
    error = split.right.xreplace({PhaseMean(_FIRST, phi1): KERNEL, spread: spread.symbol, u: TARGET})
    bias = sp.Sum(error.xreplace({spread.symbol: 0}), (m, 1, p)) / p
    law = identity(
        f"With the values of {inline(V)} and {inline(R)}, this is the second term.",
        expected_loss(ansatz),
        bias + error.coeff(spread.symbol) * noise[-1].right.xreplace({V: constant, R: ripple}),
        BIAS + (constant + RESONANT * ripple) / N,
        "bias and variance",
        uses=(*mean(ansatz).steps, *variance(ansatz).steps, split, additive, noise[-1]),
        stated=True,
    )
    opening = assumption(
        f"A logit has the mean {inline(KERNEL)}, so its squared error splits into a bias, whose average is "
        f"{inline(BIAS)}, and a variance. Taking the neurons one at a time, that variance is the sum of theirs "
        f"over {inline(N**2)}.",
        "induction from two independent neurons to all",
    )
    setting = (
        "Take any frequencies, and define the squared bias and the share of resonant neurons by "
        f"\\[ {definition(BIAS, flat=False)}, \\quad {definition(RESONANT, flat=False)}. \\] Then"
    )
    return Theorem("loss-law", "The loss law", setting, (opening, *noise, law))


@cache
def _whole_cycles() -> tuple[Step, Step, Step]:
    """The bias, and q for even and for odd p."""
    given, delta, even = (CYCLE, WHOLE_CYCLES), kronecker().main, Divides(2, p)
    residual = delta.of(BIAS.body)
    bias = identity(
        "Whole cycles give the target exactly, so", BIAS, residual.doit(), 0, "summation", given=given, uses=(delta,)
    )
    (test,) = under(given, RESONANT).atoms(Multiple)
    (neuron,) = sp.solve(test.args[1] - ell * test.args[0], j, check=False, simplify=False)
    (last,) = sp.solve(neuron - under(given, N), ell, check=False, simplify=False)

    def share(modulus: Expr) -> Expr:
        """l runs from 1 to `last`: take the values in twos, and count those that give a whole j."""
        doubled = (sp.expand(2 * neuron.subs({ell: value, p: modulus})) for value in (2 * i - 1, 2 * i))
        return sum(bool(twice.is_even) for twice in doubled) * (last / 2) / N

    text = (
        f"The resonant neurons are {inline(sp.Eq(j, neuron))} for {inline(ell)} from {inline(1)} to {inline(last)}, "
        f"wherever that is whole. For even {inline(p)} it always is, so"
    )
    return (
        bias,
        identity(text, RESONANT, share(2 * h), 2 / p, "parity", given=(*given, even)),
        identity(
            f"Otherwise it is whole just for even {inline(ell)}:",
            RESONANT,
            share(2 * h - 1),
            1 / p,
            "parity",
            given=(*given, ~even),
        ),
    )


@lru_cache
def cycle_loss(ansatz: Ansatz) -> Theorem:
    bias, even, odd = _whole_cycles()
    law, (constant, ripple) = loss_law(ansatz).main, spreads(ansatz)
    step = identity(
        "Now apply the loss law.",
        law.statement.lhs,
        law.right.xreplace(
            {BIAS: bias.of(BIAS), RESONANT: by_cases(Divides(2, p), even.of(RESONANT), odd.of(RESONANT))}
        ),
        (constant + ripple * Gcd(2, p) / p) / N,
        "the loss law",
        given=(CYCLE, WHOLE_CYCLES),
        uses=(law, bias, even, odd),
        stated=True,
    )
    return Theorem("cycle-loss", "The loss of whole cycles", "", (bias, even, odd, step))
