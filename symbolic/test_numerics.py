"""The constants that the numerical code uses are the derived ones."""

import pytest
from sympy import Rational, cos

import grokcheck
from grokcheck.networks import construction
from grokcheck.theory import loss, neuron
from grokcheck.theory.ansatz import Ansatz
from grokcheck.theory.symbols import m, p, r, t


def test_the_table_of_terms():
    assert {form: Rational(size) for form, size in construction.TERMS.items()} == Ansatz().terms
    assert Ansatz().signature(construction.SIGNAL) == (0, 0)


def test_the_variance():
    constant, ripple = map(Rational, construction.VARIANCE)
    assert neuron.variance(Ansatz()).result == constant + ripple * cos(2 * t * m)


@pytest.mark.parametrize("modulus", [2, 7, 12])
def test_the_expected_loss(modulus):
    derived = loss.cycle_loss(Ansatz()).result.subs({p: modulus, r: 3})
    assert grokcheck.expected_mse(modulus, 3 * modulus) == pytest.approx(float(derived), rel=1e-14)


def test_the_example_uses_the_same_law():
    example = grokcheck.derive(p=10, width=37).example
    assert example.expected_mse == pytest.approx(grokcheck.expected_mse(10, 37), rel=1e-12)
    searched = grokcheck.certify(grokcheck.construct(10, 37), method="exhaustive")
    assert example.margin == pytest.approx(searched.margin)
    assert example.mse == pytest.approx(grokcheck.construct(10, 37).mse(), rel=1e-12)


@pytest.mark.parametrize("op", ["a+b", "a-b"])
def test_the_examples_margin_lies_above_its_certificate(op):
    example = grokcheck.derive(op=op).example
    assert 0 < example.certificate.margin < example.margin < 1
    assert example.correct == 23**2
    assert grokcheck.derive(op=op, read_out=1).example.certificate is None
