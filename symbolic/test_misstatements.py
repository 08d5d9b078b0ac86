"""Pitfalls: what one might expect, and what is derived."""

from sympy import Rational, cos, sqrt

from grokcheck.theory.misstatements import misstatements
from grokcheck.theory.symbols import TARGET, m, p, t


def refutation(id):
    found = next(item for item in misstatements() if item.id == id)
    assert found.refuted
    return found.implied, [step.result for step in found.steps]


def test_a_read_out_of_one_over_n_gives_a_target_logit_of_a_half():
    assert refutation("read-out") == (cos(t * m), [cos(t * m) / 2])


def test_the_logit_error_falls_as_the_root_of_n():
    assert refutation("logit-error") == (0, [sqrt(4 + Rational(1, 4))])


def test_half_the_frequencies_leave_wrong_logits_and_a_floor():
    assert refutation("half") == (TARGET, [-1 / (p - 1), 1 / (p * (p - 1))])


def test_composite_moduli_are_exact_too():
    assert refutation("prime-only") == (TARGET, [TARGET.symbol, 0, -2 / (p - 2)])
