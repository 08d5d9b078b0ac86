"""Theorems about sums over neurons: the Dirichlet kernel, and interference."""

from functools import cache

import sympy as sp

from grokcheck.neurons.laurent import cosines, phase_mean
from grokcheck.theory.hypotheses import Divides, Equals, Hypothesis, NonZero, under
from grokcheck.theory.printing import inline
from grokcheck.theory.proof import Step, Theorem, assumption, identity, inequality
from grokcheck.theory.symbols import (
    FREQUENCY,
    KERNEL,
    TARGET,
    Expr,
    N,
    PhaseMean,
    ell,
    i,
    j,
    m,
    named,
    p,
    phi1,
    plain,
    psi,
    r,
    x,
    y,
)

CYCLE, WHOLE_CYCLES = Equals(FREQUENCY, j), Equals(N, r * p)
ON_TARGET = Divides(p, m)
CLOSED_FORM = "the closed form of the kernel"


def cosine_sum(count: Expr, angle: Expr) -> Expr:
    return sp.Sum(sp.cos(j * angle), (j, 1, count))


def _closed_form(count: Expr, angle: Expr) -> Expr:
    """The claimed value of `cosine_sum`. `dirichlet` proves it."""
    return sp.sin((2 * count + 1) * angle / 2) / (2 * sp.sin(angle / 2)) - sp.S.Half


def without_half_turns(expr: Expr, variable: Expr) -> Expr:
    """Take whole multiples of pi out of each sine, by partial fractions and the addition formula."""

    def split(angle: Expr) -> Expr:
        parts = sp.Add.make_args(sp.expand_mul(sp.apart(sp.cancel(angle / sp.pi), variable), deep=False))
        whole, rest = (sp.pi * sp.Add(*group) for group in sp.sift(parts, lambda z: bool(z.is_integer), True))
        return sp.sin(whole) * sp.cos(sp.factor(rest)) + sp.cos(whole) * sp.sin(sp.factor(rest))

    return sp.factor(expr.replace(sp.sin, split))


@cache
def dirichlet() -> Theorem:
    given = (NonZero(sp.sin(x / 2)),)
    now, later = (named(f"K_{{{name}}}", _closed_form(count, x)) for name, count in (("N", N), ("N+1", N + 1)))
    base = identity(
        f"Call the right side {inline(now)}. It is right for the empty sum:",
        named("K_0", _closed_form(named("0", 0), x)),  # by name, or SymPy would cancel the denominator unseen
        _closed_form(0, x),
        cosine_sum(0, x).doit(),
        "induction",
        given=given,
    )
    text = "The product formula for sines shows that it grows by the next term:"
    growth = identity(text, later - now, later - now, sp.cos((N + 1) * x), "an identity of exponentials", given=given)
    closed = identity(
        f"The result follows by induction on {inline(N)}.",
        cosine_sum(N, x),
        now.body,
        _closed_form(N, x),
        "induction",
        given=given,
        uses=(base, growth),
        stated=True,
    )
    return Theorem("dirichlet", "The Dirichlet kernel", "", (base, growth, closed), lemma=True)


def summed(total: Expr, given: tuple[Hypothesis, ...]) -> tuple[Expr, Step]:
    """A multiple of a sum of cos(n x) from n = 1, in closed form, and the case of the lemma that gives it."""
    total = plain(under(given, total))
    (series,) = total.atoms(sp.Sum)
    ((index, _, count),) = series.limits
    angle = series.function.args[0] / index
    case = dirichlet().main.at({N: count, x: angle})
    return total.xreplace({series: case.of(cosine_sum(count, angle))}), case


@cache
def on_target() -> Theorem:
    general = plain(KERNEL.xreplace({FREQUENCY: FREQUENCY.symbol}))
    step = identity(
        f"Write {inline(m)} as {inline(ell * p)}. Every angle is then a whole number of turns, so each wave is at "
        "its crest.",
        KERNEL,
        general.subs(m, ell * p).doit(),
        1,
        "summation",
        given=(ON_TARGET,),
        stated=True,
    )
    return Theorem("on-target", "The kernel on target", "Take any frequencies.", (step,), lemma=True)


@cache
def off_target() -> Theorem:
    given = (CYCLE, ~ON_TARGET)
    sine, size = sp.sin(sp.pi * m / p), sp.Dummy(positive=True)
    bound = (1 + 1 / sp.Abs(sine)) / (2 * N)
    closed, case = summed(KERNEL, given)
    bounded = inequality(
        f"The closed form of the kernel applies, as {inline(sine)} is not zero. The sine in its numerator is at "
        "most one in size, which gives the bound.",
        KERNEL,
        closed,
        bound,
        given=given,
        uses=(case,),
    )
    vanishing = identity(
        "The bound itself tends to zero:",
        sp.Limit(bounded.right, N, sp.oo),
        sp.limit(bounded.right.subs(sine, size), N, sp.oo),
        0,
        "a limit",
        given=(~ON_TARGET,),
    )
    text = f"So {inline(KERNEL)} tends to zero as {inline(N)} grows."
    squeeze = assumption(text, "the squeeze theorem", stated=True)
    return Theorem("off-target", "The kernel off target", "", (bounded, vanishing, squeeze), lemma=True)


@cache
def kronecker() -> Theorem:
    given = (CYCLE, WHOLE_CYCLES)
    closed, case = summed(KERNEL, given)
    cancelled = identity(
        "Off target, the two angles in the closed form differ by whole turns, so",
        KERNEL,
        without_half_turns(closed, p),
        0,
        CLOSED_FORM,
        given=(*given, ~ON_TARGET),
        uses=(case,),
    )
    crest = on_target().main
    delta = identity(
        f"On target the kernel is {inline(crest.right)}. Neither case asks that {inline(p)} be prime.",
        KERNEL,
        by_cases(ON_TARGET, crest.of(KERNEL), cancelled.of(KERNEL)),
        TARGET,
        "two cases",
        given=given,
        uses=(crest, cancelled),
        stated=True,
    )
    return Theorem("kronecker", "Whole cycles", "", (cancelled, delta))


def by_cases(condition: Divides, met: Expr, unmet: Expr) -> Expr:
    return unmet + (met - unmet) * condition.subject


@cache
def interference() -> Theorem:
    pair, same = sp.cos(phi1 - psi), sp.KroneckerDelta(i, j)
    cross = identity(
        "The squared amplitude is the sum, over ordered pairs of waves, of the cosine of their phases' difference. "
        f"A wave paired with itself gives {inline(pair.subs(psi, phi1))}, and two independent ones give",
        PhaseMean(pair, phi1, psi),
        phase_mean(cosines(pair, (phi1, psi)), (phi1, psi), (phi1, psi)),
        0,
        "orthogonality",
    )
    # Counted with both weights left open, so that a weight of zero cannot hide a wrong count.
    pairs = sp.Sum(named("x_{ij}", same * x + (1 - same) * y), (i, 1, N), (j, 1, N))
    row = sp.Sum(y, (i, 1, j - 1)).doit() + x + sp.Sum(y, (i, j + 1, N)).doit()
    count = identity(
        f"If a pair counts {inline(x)} when its waves are the same and {inline(y)} otherwise, the total is",
        pairs,
        sp.Sum(sp.expand(row), (j, 1, N)).doit(),
        N * x + N * (N - 1) * y,
        "summation",
    )

    def amplitude(name: str, text: str, others: Expr, worked_out: Expr, claim: Expr) -> Step:
        own = pair.subs(psi, phi1)
        left = named(rf"\rho_\mathrm{{{name}}}", sp.sqrt(pairs.xreplace({x: own, y: others})))
        derived = sp.sqrt(sp.expand(count.of(pairs).xreplace({x: own, y: worked_out})))
        return identity(text, left, derived, claim, "summation", uses=(cross, count), stated=True)

    aligned = pair.subs(psi, phi1)
    steps = (
        cross,
        count,
        amplitude("aligned", "Aligned waves have both weights one.", aligned, aligned, N),
        amplitude("random", "For random ones the second is zero.", cross.statement.lhs, cross.right, sp.sqrt(N)),
    )
    setting = (
        f"Let $\\rho$ be the root mean square amplitude of a sum of {inline(N)} unit waves, whose phases are equal "
        "or else independent and uniform. Then"
    )
    return Theorem("interference", "Interference", setting, steps, lemma=True)
