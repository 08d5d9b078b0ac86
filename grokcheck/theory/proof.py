"""Steps and theorems. A step holds only if its algebra, its side conditions and the referee all agree."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import sympy as sp

from grokcheck.theory.hypotheses import Divides, Hypothesis, NonZero, Substitution, follows, points, under
from grokcheck.theory.numeric import Formula
from grokcheck.theory.quadrature import DIGITS, mp
from grokcheck.theory.symbols import Activated, Enclosed, Expr, Gcd, Inert, Multiple, Named, plain


class Verdict(NamedTuple):
    """The referee's."""

    agrees: bool
    points: int
    digits: int


@dataclass(frozen=True, kw_only=True)
class Step:
    """`text` is prose with LaTeX in it. It leads up to the statement, or, if that is `stated` in the theorem
    itself, it is the whole argument for it. A step in words alone has no statement."""

    text: str
    method: str
    statement: Expr = None
    claim: Expr = None
    given: tuple[Hypothesis, ...] = ()
    stated: bool = False
    assumed: bool = False
    symbolic: bool = True
    referee: Verdict | None = None
    uses: tuple["Step", ...] = ()
    obligations: tuple[Hypothesis, ...] = ()  # denominators, and the hypotheses of the steps that it uses
    unmet: tuple[Hypothesis, ...] = ()

    @property
    def fault(self) -> str | None:
        if self.statement is None:
            return None if self.symbolic else f"{self.method} does not bear it out"
        if not self.symbolic:
            return f"derived {self.result}, but the claim is {bare(self.claim)}"
        if self.referee and not self.referee.agrees:
            return f"derived {self.result}, which numerical evaluation contradicts"
        if self.unmet:
            return f"nothing shows that {' and '.join(map(str, self.unmet))}"
        return None if all(step.holds for step in self.uses) else "it rests on a step that fails"

    @property
    def holds(self) -> bool:
        return self.fault is None

    @property
    def right(self) -> Expr:
        return self.statement.rhs

    @property
    def result(self) -> Expr:
        """The right side as ordinary SymPy."""
        return bare(self.right)

    def of(self, expr: Expr) -> Expr:
        """The expression rewritten by this step, which leaves it alone if the step is about something else."""
        return expr.xreplace({self.statement.lhs: self.right})

    def at(self, values: Substitution) -> "Step":
        """A special case, whose hypotheses a step that uses it must then meet."""
        statement = self.statement.func(*(side.xreplace(values) for side in self.statement.args), evaluate=False)
        return replace(self, statement=statement, given=tuple(x.at(values) for x in self.given))


@dataclass(frozen=True)
class Theorem:
    """`setting` opens the statement, and the stated steps are its conclusions."""

    id: str
    title: str
    setting: str
    steps: tuple[Step, ...]
    lemma: bool = False
    principal: int = -1  # which of the conclusions with a formula is the result

    @property
    def conclusions(self) -> list[Step]:
        return [step for step in self.steps if step.stated]

    @property
    def hypotheses(self) -> list[Hypothesis]:
        """Those that every conclusion has."""
        givens = [step.given for step in self.conclusions if step.statement is not None]
        return [x for x in givens[0] if all(x in given for given in givens)] if givens else []

    @property
    def holds(self) -> bool:
        concluded = any(not step.assumed for step in self.conclusions)
        return concluded and all(step.holds for step in self.steps)

    @property
    def main(self) -> Step:
        return [step for step in self.conclusions if step.statement is not None][self.principal]

    @property
    def result(self) -> Expr:
        """What the principal conclusion derived."""
        return self.main.result

    def __bool__(self) -> bool:
        return self.holds

    @property
    def failures(self) -> list[str]:
        return list(dict.fromkeys(step.fault for step in self.steps if step.fault))

    def __repr__(self) -> str:
        return "\n  ".join([f"{self.id}: {'holds' if self.holds else 'FAILS'}", *self.failures])


def identity(
    text: str,
    left: Expr,
    derived: Expr,
    claim: Expr,
    method: str,
    *,
    given: Sequence[Hypothesis] = (),
    uses: Sequence[Step] = (),
    stated: bool = False,
) -> Step:
    """`left` is unevaluated, so that the referee can check the derivation from the definition.

    The statement has the claim's form if the two are proved equal, and otherwise shows what was derived.
    """
    left, derived, claim = map(sp.S, (left, derived, claim))
    proved = left != claim and is_zero(under(given, derived - claim))  # a tautology proves nothing
    statement = sp.Eq(left, claim if proved else derived, evaluate=False)
    step = Step(text=text, method=method, statement=statement, claim=claim, symbolic=proved, stated=stated)
    return _checked(step, derived, given, uses)


def computation(text: str, left: Expr, value: Expr, method: str, *, stated: bool = False) -> Step:
    """A value for which nothing is claimed beforehand, so that the referee alone can contradict it."""
    return identity(text, left, value, value, method, stated=stated)


def inequality(
    text: str, left: Expr, closed: Expr, bound: Expr, *, given: Sequence[Hypothesis], uses: Sequence[Step] = ()
) -> Step:
    """That |left| is at most `bound`, where left equals `closed`."""
    step = Step(
        text=text,
        method="a bound at the extremes of the sine",
        statement=sp.Le(sp.Abs(left, evaluate=False), bound, evaluate=False),
        claim=bound,
        symbolic=_is_bounded(closed, bound),
        stated=True,
    )
    return _checked(step, closed, given, uses)


def finding(text: str, holds: bool, method: str, *, stated: bool = False) -> Step:
    """A fact in words, which a finite computation decides."""
    return Step(text=text, method=method, symbolic=bool(holds), stated=stated)


def assumption(text: str, what: str, *, stated: bool = False) -> Step:
    """An argument in words, which nothing checks. The report says so."""
    return Step(text=text, method=what, assumed=True, stated=stated)


def referee(relation: Expr, given: Sequence[Hypothesis] = ()) -> Verdict:
    """Does the relation hold at every point drawn from the hypotheses? With no such point, it does not."""
    formulas = [Formula(under(given, side)) for side in relation.args]
    drawn = points(formulas[0].symbols | formulas[1].symbols, given)
    agrees, digits = bool(drawn), DIGITS
    for point in drawn:
        try:
            left, right = (formula.reading(point) for formula in formulas)
        except ZeroDivisionError:
            return Verdict(False, len(drawn), 0)
        size, gap = max(1, abs(left.value), abs(right.value)), left.value - right.value
        slack = max(size * mp.mpf(10) ** -DIGITS, 2 * (left.error + right.error))
        digits = min(digits, int(0.01 - mp.log10(slack / size)))
        agrees &= bool({"==": abs(gap) <= slack, "!=": abs(gap) > slack, "<=": gap.real <= slack}[relation.rel_op])
    return Verdict(agrees, len(drawn), digits)


def is_zero(expr: Expr) -> bool:
    """True only for a proved zero: the numerator vanishes as a polynomial in exponentials."""
    expr = plain(expr).replace(Gcd, lambda two, n: 1 + Multiple(two, n))
    expr = expr.xreplace({node: sp.Dummy() for node in expr.atoms(Inert, sp.Sum)})
    if expr == 0 or sp.expand(expr) == 0:
        return True
    numerator, _ = sp.fraction(sp.together(expr))
    return bool(sp.expand(numerator.rewrite(sp.exp)) == 0)


def _checked(step: Step, derived: Expr, given: Sequence[Hypothesis], uses: Sequence[Step]) -> Step:
    inherited = [need for used in uses for need in used.given]
    # Two steps with opposite hypotheses are the two cases of one argument.
    needs = [x for x in inherited if not (isinstance(x, Divides) and ~x in inherited)]
    needs += [NonZero(x) for expr in (*step.statement.args, derived) for x in _denominators(expr)]
    obligations = tuple(dict.fromkeys(needs))
    return replace(
        step,
        given=tuple(given),
        uses=tuple(uses),
        obligations=obligations,
        unmet=tuple(need for need in obligations if not follows(need, given)),
        referee=referee(step.statement, given),
    )


def _denominators(expr: Expr) -> list[Expr]:
    if isinstance(expr, Activated):  # `Constants` has shown the activation to be bounded
        return []
    own = [expr.base] if expr.is_Pow and not expr.exp.is_nonnegative and expr.base != sp.pi else []
    return own + [found for part in expr.args for found in _denominators(part)]


def _is_bounded(value: Expr, bound: Expr) -> bool:
    """A value that is affine in one sine is extreme where that is 1 or -1. A sine below may have either sign."""
    below = {x for x in _denominators(value) if x.func is sp.sin}
    above = value.atoms(sp.sin) - below
    if len(above) != 1 or len(below) != 1:
        return False
    top, size = sp.Dummy(real=True), sp.Dummy(positive=True)
    value, lower = value.xreplace({above.pop(): top}), below.pop()
    gaps = (
        sp.expand((bound - side * value).xreplace({top: end, lower: sign * size}))
        for side, end, sign in itertools.product((1, -1), repeat=3)
    )
    return bool(value.diff(top, 2) == 0) and all(gap.is_nonnegative for gap in gaps)


def bare(expr: Expr, enclosure: Callable[[Expr, Expr], Expr] = lambda centre, radius: centre) -> Expr:
    """Constants by their values, and other names as plain symbols."""
    if isinstance(expr, Named):
        return expr.symbol if expr.free_symbols else bare(expr.body, enclosure)
    if isinstance(expr, Enclosed):
        return enclosure(*expr.args)
    return expr.func(*(bare(part, enclosure) for part in expr.args)) if expr.has(Named, Enclosed) else expr
