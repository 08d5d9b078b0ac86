"""Sums over neurons, for symbolic N and p."""

import pytest
from sympy import Abs, Rational, expand, pi, sin, sqrt

import grokcheck
from grokcheck.theory import kernel, loss
from grokcheck.theory.ansatz import Ansatz
from grokcheck.theory.decomposition import decomposition
from grokcheck.theory.symbols import BIAS, RESONANT, TARGET, Gcd, N, a, b, c, m, p, r, x, y


def results(theorem):
    assert theorem.holds, theorem
    return [step.result for step in theorem.steps if step.statement is not None]


def test_the_dirichlet_closed_form():
    assert results(kernel.dirichlet())[-1] == sin((2 * N + 1) * x / 2) / (2 * sin(x / 2)) - Rational(1, 2)


def test_the_kernel_is_one_on_target():
    assert results(kernel.on_target()) == [1]


def test_off_target_a_proved_bound_tends_to_zero():
    assert results(kernel.off_target()) == [(1 + 1 / Abs(sin(pi * m / p))) / (2 * N), 0]


def test_whole_cycles_give_the_kronecker_delta_for_every_modulus():
    assert results(kernel.kronecker()) == [0, TARGET.symbol]


def test_aligned_waves_reach_n_and_random_ones_its_root():
    assert results(kernel.interference()) == [0, N * x + N * (N - 1) * y, N, sqrt(N)]


def test_the_loss_law():
    assert expand(results(loss.loss_law(Ansatz()))[-1] - BIAS.symbol - (4 + RESONANT.symbol / 4) / N) == 0


def test_the_split_into_bias_and_variance_is_derived():
    steps = loss.bias_and_variance().conclusions
    assert all(step.holds and step in loss.loss_law(Ansatz()).main.uses for step in steps)


def test_the_loss_of_whole_cycles():
    assert results(loss.cycle_loss(Ansatz())) == [0, 2 / p, 1 / p, (4 + Gcd(2, p) / (4 * p)) / N]


def test_the_decomposition_under_the_certificate():
    assert [len(result.args) for result in results(decomposition())] == [3, 6, 2]


@pytest.mark.parametrize(
    "options",
    [{}, {"op": "a-b"}, {"op": "a*b"}, {"op": "a/b"}, {"op": "2*a+3*b", "p": 25}, {"power": 4}],
    ids=str,
)
def test_the_whole_derivation_holds(options):
    derivation = grokcheck.derive(**options)
    assert derivation.passed, derivation


def test_mpmath_confirms_every_formula_to_fifty_digits():
    derivation = grokcheck.derive()
    for theorem in (*derivation.theorems.values(), *derivation.misstatements):
        for step in theorem.steps:
            assert step.statement is None or (step.referee.agrees, step.referee.digits) == (True, 50), step


def test_the_operation_decides_the_lock_and_the_change_of_variables():
    difference, product = grokcheck.derive(op="a-b"), grokcheck.derive(op="a*b")
    assert (difference.ansatz.offset.body, product.ansatz.offset.body) == (a - b - c, a + b - c)
    assert ("substitution" in difference.theorems, product.example.p) == (False, 22)


def test_gcd_evaluates_only_once_the_parity_is_known():
    assert (Gcd(2, 2 * r), Gcd(2, 2 * r + 1), Gcd(2, r).func) == (2, 1, Gcd)


def test_half_turns_come_out_of_a_sine():
    assert kernel.without_half_turns(sin(pi * m * (2 * p + 1) / p), p) == sin(pi * m / p)
