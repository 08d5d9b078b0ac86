"""The constants that the numerical code uses are the derived ones."""

from dataclasses import astuple

import pytest
from sympy import Rational

import grokcheck
from grokcheck.networks import neuron
from grokcheck.theory import loss
from grokcheck.theory.ansatz import Ansatz
from grokcheck.theory.symbols import N, p


def test_the_table_of_terms():
    assert {form: Rational(size) for form, size in neuron.TERMS.items()} == Ansatz().terms
    assert Ansatz().signature(neuron.SIGNAL) == (0, 0)


def test_the_squares_constants():
    assert astuple(neuron.SQUARE)[:-1] == astuple(neuron.derived("square", 2))[:-1]


@pytest.mark.parametrize("modulus", [2, 7, 12])
@pytest.mark.parametrize(("activation", "operands"), [("square", 2), ("relu", 2), ("gelu", 2), ("z^3", 3)])
def test_the_expected_loss(modulus, activation, operands):
    derived = loss.cycle_loss(Ansatz(activation, (1,) * operands)).result.subs({p: modulus, N: 3 * modulus})
    found = grokcheck.expected_mse(modulus, 3 * modulus, activation=activation, operands=operands)
    assert found == pytest.approx(float(derived), rel=1e-14)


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
