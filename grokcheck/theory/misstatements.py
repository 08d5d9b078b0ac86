"""Pitfalls: statements that are tempting and false, each refuted by what is derived instead."""

from dataclasses import dataclass
from functools import cache, cached_property

import sympy as sp

from grokcheck.theory.ansatz import Ansatz
from grokcheck.theory.hypotheses import Equals, Hypothesis
from grokcheck.theory.kernel import CLOSED_FORM, CYCLE, ON_TARGET, kronecker, on_target, summed, without_half_turns
from grokcheck.theory.neuron import mean, variance
from grokcheck.theory.printing import inline
from grokcheck.theory.proof import Step, identity, referee
from grokcheck.theory.symbols import BIAS, KERNEL, TARGET, C, Expr, N, ell, h, m, named, p, plain, r


@dataclass(frozen=True)
class Misstatement:
    """The mistake is to expect `relation` between the first step's left side and `implied`."""

    id: str
    title: str
    opening: str
    implied: Expr
    steps: tuple[Step, ...]
    relation: type = sp.Eq

    @property
    def tempting(self) -> Expr:
        return self.relation(self.steps[0].statement.lhs, self.implied, evaluate=False)

    @cached_property
    def refuted(self) -> bool:
        return all(step.holds for step in self.steps) and not referee(self.tempting, self.steps[0].given).agrees


@cache
def misstatements() -> tuple[Misstatement, ...]:
    return _read_out(), _logit_error(), _half(), _prime_only()


def _read_out() -> Misstatement:
    right, unscaled = Ansatz(), Ansatz(read_out=1)
    average, wanted = mean(unscaled).main, mean(right).main.right
    height = right.constants.signal.value.centre
    text = f"The read-out must be {inline(plain(right.scale) * sp.cos(C) / N)}, for with the other"
    step = identity(text, average.statement.lhs, average.right, height * wanted, "the mean")
    opening = f"With the read-out {inline(unscaled.scale * sp.cos(C) / N)}"
    return Misstatement("read-out", "The scale of the read-out", opening, wanted, (step,))


def _logit_error() -> Misstatement:
    spread = variance(Ansatz()).main.at({m: 0})
    error = named("sigma", sp.sqrt(spread.statement.lhs / N))

    def limit(deviation: Expr) -> Expr:
        return sp.limit(sp.sqrt(N) * deviation, N, sp.oo)

    step = identity(
        f"It is the loss that falls so fast. The error falls as {inline(1 / sp.sqrt(N))}:",
        sp.Limit(sp.sqrt(N) * error, N, sp.oo),
        limit(sp.sqrt(spread.right / N)),
        sp.sqrt(17) / 2,
        "the variance",
        uses=(spread,),
    )
    opening = f"If the target logit's standard deviation {inline(error)} fell as {inline(1 / N)}"
    return Misstatement("logit-error", "The size of a logit's error", opening, limit(1 / N), (step,))


def _wrong_logit(text: str, given: tuple[Hypothesis, ...], claim: Expr) -> Step:
    closed, case = summed(KERNEL, given)
    return identity(text, KERNEL, without_half_turns(closed, h), claim, CLOSED_FORM, given=given, uses=(case,))


def _half() -> Misstatement:
    given = (CYCLE, Equals(N, h), Equals(p, 2 * h + 1))
    wrong = _wrong_logit("But frequency zero needs its share. Without it,", (*given, ~ON_TARGET), -1 / (p - 1))
    crest = on_target().main
    floor = identity(
        "The largest logit is still the right one, but repeating these frequencies never takes the loss below",
        BIAS,
        ((crest.of(KERNEL) - 1) ** 2 + (p - 1) * wrong.of(KERNEL) ** 2) / p,
        1 / (p * (p - 1)),
        "two cases",
        given=given,
        uses=(crest, wrong),
    )
    opening = "As a frequency and its negative give the same wave"
    return Misstatement("half", "Half the frequencies", opening, TARGET, (wrong, floor))


def _prime_only() -> Misstatement:
    composite = (CYCLE, Equals(N, p), Equals(p, (h + 1) * (r + 1)))
    cycle = kronecker().main.at({r: 1})
    text = "But a whole cycle is exact for every modulus:"
    exact = identity(text, KERNEL, cycle.right, TARGET, "whole cycles", given=composite, uses=(cycle,))
    half = (CYCLE, Equals(N, h), Equals(p, 2 * h + 2))
    steps = (
        exact,
        _wrong_logit(
            "What an even modulus does spoil is half a cycle, whose wrong logits alternate:",
            (*half, Equals(m, 2 * ell - 1), ~ON_TARGET),
            0,
        ),
        _wrong_logit("", (*half, Equals(m, 2 * ell), ~ON_TARGET), -2 / (p - 2)),
    )
    return Misstatement("prime-only", "Composite moduli", "If only primes were exact", TARGET, steps, sp.Ne)
