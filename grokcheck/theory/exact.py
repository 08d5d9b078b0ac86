"""Zero loss at finite width, from a lattice of phases."""

import math
from functools import cache, lru_cache

import sympy as sp

from grokcheck.neurons.lattice import Lattice, smallest
from grokcheck.neurons.laurent import combine, total
from grokcheck.theory.ansatz import Ansatz
from grokcheck.theory.kernel import kronecker
from grokcheck.theory.printing import definition, inline
from grokcheck.theory.proof import Step, Theorem, assumption, finding, identity
from grokcheck.theory.symbols import ANGULAR, FREQUENCY, TARGET, Multiple, N, j, k, m, named, p, r, t

WEIGHT = named("w_k", (2 - Multiple(p, 2 * k)) / p)
LAST = sp.floor(p / 2)


def lattice_of(ansatz: Ansatz) -> Lattice:
    return smallest(map(ansatz.signature, ansatz.terms))


@lru_cache
def zero_loss(ansatz: Ansatz, lattice: Lattice) -> Theorem:
    size, generators = lattice.size, lattice.generators
    counters = sp.symbols(f"j_1:{len(generators) + 1}", integer=True) if len(generators) > 1 else (j,)
    orders = [size // math.gcd(size, *step) for step in generators]
    places = (2 * sp.pi * combine(column, counters) / size for column in zip(*generators, strict=True))
    placed = ansatz.g.xreplace(dict(zip(ansatz.phases, places, strict=True)))
    ranges = ((counter, 0, order - 1) for counter, order in zip(counters, orders, strict=True))
    average = named(r"\bar{g}", sp.Sum(placed, *ranges) / math.prod(orders))

    def survives(form: tuple[int, ...]) -> bool:
        return all(sum(map(int.__mul__, ansatz.signature(form), step)) % size == 0 for step in generators)

    cancelled = identity(
        "Along a generator, a term's phase advances in equal steps, which add up to whole turns. Unless the step "
        "is itself a whole turn, the term is a sum over roots of unity, and vanishes. On this lattice that leaves "
        f"only the term of signature zero, so the mean {inline(average)} over the lattice is",
        average,
        total({form: amplitude for form, amplitude in ansatz.terms.items() if survives(form)}, ansatz.angles),
        sp.cos(t * m),
        "signatures modulo the lattice's size",
    )
    mirror, regrouping = _mirror()
    cycle = kronecker().main.at({N: p, r: 1})
    logit = named("f", sp.Sum(WEIGHT * cancelled.right.xreplace({t: ANGULAR}), (k, 0, LAST)))
    exact = identity(
        f"That is the kernel of one whole cycle, for every {inline(p)}.",
        logit,
        cycle.right,
        TARGET,
        "whole cycles",
        uses=(cancelled, mirror, cycle.at({FREQUENCY: j})),
        stated=True,
    )
    bound = "No smaller lattice" if lattice.least == size else f"No lattice of fewer than {lattice.least} points"
    search = "a search of the smaller lattices"
    steps = (
        cancelled,
        mirror,
        regrouping,
        exact,
        finding(
            "The smaller lattices were listed by the Hermite normal forms of their relations, and on each some "
            "other term keeps a constant phase.",
            len(lattice.points) == size,
            search,
        ),
        finding(
            f"So {inline(sp.Mul(size, LAST + 1, evaluate=False))} neurons have zero loss. "
            f"{bound} cancels every other term.",
            lattice.least <= size,
            search,
            stated=True,
        ),
    )
    return Theorem("lattice", "Zero loss at finite width", _setting(ansatz, lattice), steps)


def _setting(ansatz: Ansatz, lattice: Lattice) -> str:
    unit = 2 * sp.pi / sp.Symbol("M")
    steps = " and ".join(inline(sp.Tuple(*step)) for step in lattice.generators)
    kind = "multiples" if len(lattice.generators) == 1 else "whole combinations"
    return (
        f"Let {inline(sp.Eq(sp.Symbol('M'), lattice.size))}. At each frequency {inline(k)} from {inline(0)} to "
        f"{inline(LAST)}, take $M$ neurons, whose phases {inline(sp.Tuple(*ansatz.phases))} are {inline(unit)} times "
        f"the {kind} of {steps} modulo $M$. Let the logit $f$ be the sum of those groups' means, with the weights "
        f"${definition(WEIGHT)}$. Then"
    )


@cache
def _mirror() -> tuple[Step, Step]:
    wave = sp.cos(ANGULAR.body * m)
    mirrored = wave.xreplace({k: p - k})
    return (
        identity(
            f"The frequencies {inline(k)} and {inline(p - k)} give the same wave:",
            mirrored,
            sp.expand(mirrored),
            wave,
            "periodicity",
        ),
        assumption(
            "Each weight counts the frequencies that it stands for, so the logit is the mean of that wave over all "
            "frequencies.",
            "regrouping a finite sum",
        ),
    )
