"""One neuron, g = 2 (cos A + cos B)^2 cos C. The right-hand sides here are claims; the engine derives the left."""

import pytest
from sympy import Rational, cos

from grokcheck.neurons.laurent import combine
from grokcheck.theory import expansion, neuron
from grokcheck.theory.ansatz import Ansatz
from grokcheck.theory.symbols import A, B, C, m, phi1, phi2, t

SQUARE = Ansatz()
HALF = Rational(1, 2)
NINE_TERMS = {
    A + B - C: (1, (0, 0)),
    C: (2, (1, 1)),
    A + B + C: (1, (2, 2)),
    A - B + C: (1, (2, 0)),
    A - B - C: (1, (0, -2)),
    2 * A + C: (HALF, (3, 1)),
    2 * B + C: (HALF, (1, 3)),
    2 * A - C: (HALF, (1, -1)),
    2 * B - C: (HALF, (-1, 1)),
}


def proved(theorem):
    assert theorem.holds, theorem
    return theorem.result


def test_the_neuron_is_nine_cosines():
    assert proved(expansion.expansion(SQUARE)) == sum(size * cos(angle) for angle, (size, _) in NINE_TERMS.items())


def test_each_term_has_its_amplitude_and_signature():
    derived = {combine(form, (A, B, C)): (size, SQUARE.signature(form)) for form, size in SQUARE.terms.items()}
    assert derived == NINE_TERMS


def test_exactly_one_signature_is_zero():
    assert expansion.signatures(SQUARE).holds


def test_the_lock_is_solved_for_from_a_free_phase():
    assert proved(neuron.locking(SQUARE)) == phi1 + phi2


def test_the_phase_average_is_one_wave():
    assert proved(neuron.mean(SQUARE)) == cos(t * m)


def test_the_variance_has_a_ripple():
    assert proved(neuron.variance(SQUARE)) == 4 + cos(2 * t * m) / 4


@pytest.mark.parametrize(("power", "amplitude"), [(2, 1), (3, 0), (4, 3), (5, 0), (6, Rational(75, 8))])
def test_other_powers(power, amplitude):
    ansatz = Ansatz(f"z^{power}", read_out=2)
    assert expansion.expansion(ansatz).holds
    assert len(ansatz.terms) == (power + 1) ** 2
    assert neuron.powers().holds
    assert neuron.powers().steps[power - 2].result == amplitude * cos(t * m)


def test_subtraction_locks_to_the_difference_of_the_phases():
    ansatz = Ansatz(signs=(1, -1))
    assert proved(neuron.locking(ansatz)) == phi1 - phi2
    assert ansatz.signature((1, -1, -1)) == (0, 0)
    assert proved(neuron.mean(ansatz)) == cos(t * m)
