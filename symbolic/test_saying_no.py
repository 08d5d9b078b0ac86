"""The engine can say no, and says it of the right theorem."""

from dataclasses import replace

import pytest
from sympy import Abs, Eq, Integral, Limit, Rational, S, besselj, cos, exp, pi, sin, sqrt

import grokcheck
from grokcheck.algebra.task import Task
from grokcheck.certificates import trained
from grokcheck.neurons.lattice import Lattice
from grokcheck.theory import decomposition, exact, kernel, proof
from grokcheck.theory.ansatz import Ansatz
from grokcheck.theory.decomposition import substitution
from grokcheck.theory.hypotheses import Divides, Equals, NonZero, follows, points
from grokcheck.theory.misstatements import misstatements
from grokcheck.theory.numeric import Formula, Unevaluable
from grokcheck.theory.symbols import (
    KERNEL,
    Activated,
    Enclosed,
    N,
    PhaseMean,
    a,
    b,
    k,
    m,
    p,
    phi1,
    phi2,
    plain,
    t,
    x,
    y,
    z,
)


@pytest.mark.parametrize(
    ("mistake", "fails", "still_holds"),
    [
        ({"lock": (1, -1)}, {"locking", "signatures", "mean"}, {"expansion"}),
        ({"lock": (2, 1)}, {"locking", "signatures", "mean"}, {"expansion"}),
        ({"read_out": 1}, {"mean", "cycle-loss"}, {"expansion", "locking", "signatures"}),
        ({"drop": (2, 0, 1)}, {"expansion", "variance"}, {"locking", "signatures", "mean"}),
        ({"drop": (1, 1, -1)}, {"expansion", "signatures", "mean", "loss-law"}, set()),
        ({"activation": "relu", "lock": (1, -1)}, {"locking", "mean", "loss-law"}, {"signal"}),
    ],
    ids=["opposite lock", "double lock", "read-out", "dropped term", "dropped signal", "ReLU"],
)
def test_a_mistake_fails_its_theorem(mistake, fails, still_holds):
    derivation = grokcheck.derive(**mistake)
    failed = {id for id, theorem in derivation.theorems.items() if not theorem}
    assert fails <= failed
    assert not failed & (still_holds | {"dirichlet", "kronecker"})
    assert not derivation
    assert derivation.example.holds == ("drop" not in mistake and "activation" not in mistake)


@pytest.mark.parametrize("error", [lambda n: 1, lambda n: n / 1000], ids=["base", "step"])
def test_a_wrong_closed_form_fails_its_induction(monkeypatch, error):
    right = kernel._closed_form
    monkeypatch.setattr(kernel, "_closed_form", lambda n, angle: right(n, angle) + error(n))
    monkeypatch.setattr(kernel, "dirichlet", kernel.dirichlet.__wrapped__)
    assert not kernel.dirichlet()
    assert not any(theorem.__wrapped__() for theorem in (kernel.off_target, kernel.kronecker))


def test_mpmath_catches_a_derivation_that_agrees_with_a_wrong_claim():
    nearly = 1 + Rational(1, 10**48)
    step = proof.identity("", sin(x) ** 2 + cos(x) ** 2, nearly, nearly, "")
    assert (step.symbolic, step.referee.agrees, step.holds) == (True, False, False)


def test_an_inequality_needs_its_proof_and_its_numbers():
    value, given = sin(y) / sin(x), (NonZero(sin(x)),)

    def verdicts(left, closed, bound):
        step = proof.inequality("", left, closed, bound, given=given)
        return step.symbolic, step.referee.agrees, step.holds

    assert verdicts(value, value, 1 / Abs(sin(x))) == (True, True, True)
    assert verdicts(value, value, S(100)) == (False, True, False), "true at every drawn point, and false near pi"
    assert verdicts(2 * value, value, 1 / Abs(sin(x))) == (True, False, False)
    assert verdicts(0 * value, (1 - sin(y) ** 2) / sin(x), S.Zero)[0] is False, "not extreme at the ends"
    assert verdicts(value - 1, value - 1, 1 / Abs(sin(x)))[0] is False


def test_a_theorem_without_steps_does_not_hold():
    assert not proof.Theorem("empty", "", "", ())
    assert not proof.Theorem("assumed", "", "", (proof.assumption("", "", stated=True),))


def test_a_true_statement_is_not_refuted():
    item = misstatements()[0]
    assert not replace(item, implied=item.steps[0].right).refuted


def test_a_wrong_renaming_fails():
    assert substitution(Task(7, "a*b"), Task(7, "a*b").basis)
    assert not substitution(Task(7, "a*b"), Task(7, "a/b").basis)


@pytest.mark.parametrize("difference", [1, -1, (x + 1) ** 2 - x**2 - 2 * x, sin(x) ** 2 + cos(x) ** 2, x / 10**60])
def test_what_is_not_zero_is_not_proved_zero(difference):
    assert not proof.is_zero(S(difference))


def test_the_referees_grid_is_fine_enough():
    for integrand, mean in ((cos(x) * cos(2 * x) * cos(3 * x), Rational(1, 4)), (cos(x) * cos(2 * x), 0)):
        assert proof.identity("", PhaseMean(integrand, x), mean, mean, "").holds


def test_a_failed_theorem_says_what_was_derived():
    assert repr(grokcheck.derive(read_out=1)["mean"]) == "mean: FAILS\n  derived cos(m*t)/2, but the claim is cos(m*t)"


def test_a_tautology_proves_nothing():
    assert not proof.identity("", x + y, x + y, x + y, "").holds


def test_every_hypothesis_is_needed():
    """Without any one of them, the referee finds a point at which the formula fails, or a side condition is left."""
    derivation = grokcheck.derive()
    for theorem in (*derivation.theorems.values(), derivation.misstatements[2]):
        for step in theorem.steps:
            for dropped in step.given:
                rest = [x for x in step.given if x != dropped]
                needed = not all(follows(need, rest) for need in step.obligations)
                assert needed or not proof.referee(step.statement, rest).agrees, (step, dropped)


def test_the_referee_tries_the_boundary_cases():
    cancelled = kernel.kronecker().steps[0]
    assert not proof.referee(cancelled.statement, (kernel.CYCLE, kernel.WHOLE_CYCLES)).agrees
    drawn = [(point[m], point[p]) for point in points({m, p}, ())]
    assert {0, 1, -1} <= {offset for offset, _ in drawn}
    assert {1, 2} <= {modulus for _, modulus in drawn}
    assert {(offset % modulus == 0, 2 * offset % modulus == 0) for offset, modulus in drawn} == {
        (True, True),
        (False, True),
        (False, False),
    }
    assert all(point[m] % point[p] for point in points({m}, [~Divides(p, m)]))


def test_hypotheses_that_nothing_meets_prove_nothing():
    assert not proof.identity("", KERNEL, 5, 5, "", given=(Divides(p, m), ~Divides(p, m))).holds


def test_a_cancelled_denominator_must_be_discharged():
    def unmet(denominator, *given):
        left = (denominator * x + denominator) / denominator
        return proof.identity("", left, x + 1, x + 1, "", given=given).unmet

    assert unmet(m - 1000) == (NonZero(m - 1000),), "the referee alone would miss it"
    assert unmet(m - 1000, NonZero(m - 1000)) == unmet(N + 1) == ()
    assert unmet(sin(pi * m / p), ~Divides(p, m)) == ()
    assert unmet(sin(2 * pi * m / p), ~Divides(p, m)) == (NonZero(sin(2 * pi * m / p)),)
    assert unmet(sin(pi * m / p), Divides(p, m))
    assert unmet(Enclosed(1e-3, 2e-3))
    assert not proof.identity("", (m * m - 10**6) / (m - 1000), m + 1000, m + 1000, "").holds


def test_a_step_must_meet_the_hypotheses_of_those_it_uses():
    crest = kernel.on_target().main

    def using(*given, step=crest):
        return proof.identity("", sin(x) ** 2 + cos(x) ** 2, 1, 1, "", given=given, uses=(step,)).holds

    assert using(Divides(p, m))
    assert using(Equals(m, 3 * p))
    assert not any((using(), using(~Divides(p, m)), using(Divides(p, 2 * m)), using(Equals(m, k))))
    assert not using(Divides(p, m), step=replace(crest, symbolic=False))
    cases = (crest, crest.at({m: k}))
    assert not proof.identity("", sin(x) ** 2 + cos(x) ** 2, 1, 1, "", uses=cases).holds, "these are not opposites"
    assert not using(kernel.CYCLE, Equals(N, p + 1), step=kernel.kronecker().main)


@pytest.mark.parametrize(
    "expr",
    [
        PhaseMean(Abs(cos(x)), x),
        PhaseMean(exp(cos(x)), x),
        PhaseMean(cos(x / 2), x),
        PhaseMean(1 / (2 + cos(x)), x),
        PhaseMean(sqrt(2 + cos(x)), x),
        PhaseMean(x, x),
        PhaseMean(Activated(Abs(z), cos(2 * x)), x),
        PhaseMean(Activated(Abs(z), cos(x) + cos(x + y)), x, y),
        PhaseMean(Activated(Abs(z), cos(x + y) + cos(y)), x, y),
        PhaseMean(Activated(Abs(z), cos(x)) * cos(x / 2), x),
        Integral(Abs(cos(x)), (x, 0, 2 * pi)),
        Limit(sin(x) / x, x, 0),
        besselj(0, x),
    ],
    ids=str,
)
def test_the_referee_raises_on_what_it_cannot_evaluate(expr):
    with pytest.raises(Unevaluable):
        Formula(expr)


def test_the_referee_integrates_a_kink():
    mean = PhaseMean(Activated(Abs(z), cos(x)), x)
    assert proof.referee(Eq(mean, 2 / pi, evaluate=False)).agrees
    assert not proof.referee(Eq(mean, 2 / pi + Rational(1, 10**6), evaluate=False)).agrees


@pytest.mark.parametrize("lock", [(1, 1), (2, -1)], ids=str)
def test_the_referees_two_rules_for_a_mean_agree(lock):
    g = Ansatz("z^2 + z", lock=lock).g ** 2
    spelt = plain(g).replace(Activated, lambda formula, at: formula.subs(z, at))
    point = {t: Formula(sqrt(2))({}), a: 1, b: 3, m: 2}
    first, second = (Formula(PhaseMean(body, phi1, phi2))(point) for body in (g, spelt))
    assert abs(first - second) < 1e-50


@pytest.mark.parametrize("lattice", [Lattice(5, ((1, 2),), 5), Lattice(6, ((1, 2),), 6)], ids=str)
def test_a_lattice_on_which_a_signature_vanishes_fails(lattice):
    assert not exact.zero_loss(Ansatz(), lattice)


@pytest.mark.parametrize(
    "table", ["P", "Q", "difference", "a plus", "b minus", "slack a", "slack b", "slack ab", "slack of one logit"]
)
def test_the_decomposition_fails_if_the_certificates_code_departs_from_it(monkeypatch, table):
    right = trained.tables

    def spoilt(*layers, on):
        found = right(*layers, on=on)
        return found | {table: 0.3 * found[table]}

    monkeypatch.setattr(trained, "tables", spoilt)
    assert not decomposition.decomposition.__wrapped__()
