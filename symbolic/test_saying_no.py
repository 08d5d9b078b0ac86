"""The engine can say no, and says it of the right theorem."""

from dataclasses import replace

import pytest
from sympy import Rational, S, Sum, cos, sin

import grokcheck
from grokcheck.algebra.task import Task
from grokcheck.theory import kernel, proof
from grokcheck.theory.decomposition import substitution
from grokcheck.theory.misstatements import misstatements
from grokcheck.theory.symbols import PhaseMean, x


@pytest.mark.parametrize(
    ("mistake", "fails", "still_holds"),
    [
        ({"lock": (1, -1)}, {"locking", "signatures", "mean"}, {"expansion"}),
        ({"lock": (2, 1)}, {"locking", "signatures", "mean"}, {"expansion"}),
        ({"read_out": 1}, {"mean", "cycle-loss"}, {"expansion", "locking", "signatures"}),
        ({"drop": (2, 0, 1)}, {"expansion", "variance"}, {"locking", "signatures", "mean"}),
        ({"drop": (1, 1, -1)}, {"expansion", "locking", "signatures", "mean"}, set()),
        ({"power": 3}, {"locking", "signatures", "mean"}, {"expansion"}),
    ],
    ids=["opposite lock", "double lock", "read-out", "dropped term", "dropped signal", "odd power"],
)
def test_a_mistake_fails_its_theorem(mistake, fails, still_holds):
    derivation = grokcheck.derive(**mistake)
    failed = {id for id, theorem in derivation.theorems.items() if not theorem}
    assert fails <= failed
    assert not failed & (still_holds | {"dirichlet", "kronecker"})
    assert not derivation
    assert derivation.example.holds == ("drop" not in mistake)


@pytest.mark.parametrize("error", [lambda n: 1, lambda n: n / 1000], ids=["base", "step"])
def test_a_wrong_closed_form_fails_its_induction(monkeypatch, error):
    right = kernel._closed_form
    monkeypatch.setattr(kernel, "_closed_form", lambda n, angle: right(n, angle) + error(n))
    monkeypatch.setattr(kernel, "dirichlet", kernel.dirichlet.__wrapped__)
    assert not kernel.dirichlet()
    assert kernel.summed(S(3), x).has(Sum), "later theorems must get nothing from it"
    assert not any(theorem.__wrapped__() for theorem in (kernel.off_target, kernel.kronecker))


def test_mpmath_catches_a_derivation_that_agrees_with_a_wrong_claim():
    nearly = 1 + Rational(1, 10**48)
    step = proof.identity("", sin(x) ** 2 + cos(x) ** 2, nearly, nearly, "")
    assert (step.symbolic, step.numeric, step.holds) == (True, False, False)


def test_an_inequality_needs_its_proof_and_its_numbers():
    assert proof.inequality("", sin(x), sin(x) + 1, True, "").holds
    assert not proof.inequality("", sin(x), sin(x) + 1, False, "").holds
    assert not proof.inequality("", sin(x) + Rational(1, 100), sin(x), True, "").holds


def test_a_theorem_without_steps_does_not_hold():
    assert not proof.Theorem("empty", "", "", ())


def test_a_true_statement_is_not_refuted():
    item = misstatements()[0]
    assert not replace(item, implied=item.steps[0].result).refuted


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


def test_the_bias_of_a_wrong_read_out_is_derived_and_confirmed():
    step = grokcheck.derive(read_out=6)["cycle-loss"].steps[-1]
    assert (step.numeric, step.symbolic) == (True, False)
