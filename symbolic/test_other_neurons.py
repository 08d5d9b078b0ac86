"""Other activations, a bias, and more operands. The engine holds none of the values below."""

import itertools
import math
from statistics import NormalDist

import mpmath
import numpy as np
import pytest
from sympy import Rational, cos, expand, pi

import grokcheck
from grokcheck.neurons import balls, enclosures, lattice
from grokcheck.neurons.formula import parse, pieces, z
from grokcheck.neurons.moments import Constants, Route, moment
from grokcheck.theory import exact
from grokcheck.theory.ansatz import Ansatz
from grokcheck.theory.symbols import BIAS, RESONANT, N, m, t

HALF = Rational(1, 2)


@pytest.mark.parametrize(
    ("design", "signal", "variance", "ripple"),
    [
        ({}, HALF, 4, Rational(1, 4)),
        ({"activation": "relu"}, 4 / (3 * pi**2), 9 * pi**4 / 64 - HALF, -HALF),
        ({"activation": "abs"}, 8 / (3 * pi**2), 9 * pi**4 / 128 - HALF, -HALF),
        ({"operands": 3}, Rational(3, 4), Rational(76, 3), Rational(3, 4)),
    ],
    ids=["square", "relu", "abs", "three operands"],
)
def test_closed_forms(design, signal, variance, ripple):
    derivation = grokcheck.derive(**design)
    assert derivation.passed, derivation
    assert derivation["signal"].result == signal
    assert derivation["mean"].result == cos(t * m)
    assert expand(derivation["variance"].result - variance - ripple * cos(2 * t * m)) == 0
    assert expand(derivation["loss-law"].result - BIAS.symbol - (variance + RESONANT.symbol * ripple) / N) == 0


def test_gelu_is_enclosed():
    derivation = grokcheck.derive(activation="gelu")
    assert derivation.passed, derivation
    found = derivation.constants
    assert [float(x) for x in found.values()] == pytest.approx([0.1329258, 11.43711, -0.11880], abs=5e-6)
    assert all(0 < x.radius < 1e-15 for x in found.values())
    assert float(derivation["variance"].result.subs(m, 0)) == pytest.approx(11.43711 - 0.11880, abs=1e-5)


@pytest.mark.parametrize(
    "design",
    [
        {"activation": "z^2 + z^4"},
        {"activation": "(z + 1)^3", "op": "a-b"},
        {"activation": "(z^2 + pi)^3"},
        {"activation": "tanh(z + 1)"},
        {"activation": "relu(z - 1/2)", "op": "a+b-c"},
    ],
    ids=str,
)
def test_a_bias_or_a_sum_of_powers_works(design):
    derivation = grokcheck.derive(**design, p=5, width=20)
    assert derivation.passed, derivation


@pytest.mark.parametrize("operands", range(2, 7))
def test_the_signal_of_the_nth_power_with_n_operands(operands):
    found = Constants(parse(f"z^{operands}"), operands).signal.value
    assert found.centre == Rational(math.factorial(operands), 2**operands)


@pytest.mark.parametrize(
    ("activation", "operands"),
    [
        *((odd, 2) for odd in ("tanh", "z^3", "linear", "sin(z) + z*abs(z)", "1/(1 + exp(-z))", "relu(z + 2)", "7")),
        *((even, 3) for even in ("square", "relu", "gelu", "silu", "softplus")),
    ],
)
def test_no_signal_is_proved(activation, operands):
    derivation = grokcheck.derive(activation=activation, operands=operands)
    assert derivation["no-signal"].holds
    assert (derivation["no-signal"].result, derivation["mean"].result) == (0, 0)
    assert derivation.report.exit_status == 1


def test_a_signal_that_cannot_be_told_from_zero_proves_neither():
    derivation = grokcheck.derive(activation="sin(z)^2 + cos(z)^2")
    assert not derivation["no-signal"]
    assert "neither shows nor rules out" in derivation["no-signal"].conclusions[-1].text
    assert "is not proved to be zero" in derivation.report["theory.no-signal"].message
    assert derivation.report.exit_status == 1


@pytest.mark.parametrize("activation", ["relu", "abs(z)^3 + relu(z)^2", "max(z, z/10)"])
@pytest.mark.parametrize("harmonics", [(1, 1), (0, 0), (2, 2), (2, 1)], ids=str)
def test_the_bessel_series_encloses_the_closed_forms(activation, harmonics):
    closed = moment(parse(activation), harmonics).value
    with balls.precision():
        series = enclosures.enclose(pieces(parse(activation), -2, 2), harmonics)
        assert not closed.radius
        assert series.contains(closed.ball)
        assert series.rad() < 1e-6


@pytest.mark.parametrize(("operands", "rate"), [(2, 1), (3, 2), (2, 9)])
def test_the_interpolant_encloses_a_product_of_bessel_functions(operands, rate):
    found = Constants(parse(f"exp({rate} * z)"), operands).signal
    with mpmath.workdps(50):
        assert abs(mpmath.mpf(str(found.value.centre)) - mpmath.besseli(1, rate) ** operands) <= found.value.radius
    assert (found.route, found.value.radius < 1e-9 * float(found.value)) == (Route.INTERPOLATED, True)


@pytest.mark.parametrize(("nodes", "terms"), [(5, 6000), (400, 12)], ids=["few nodes", "few terms"])
@pytest.mark.parametrize("activation", ["tanh(2*z + 1)", "elu(z - 1)", "relu(z + 1/3)"])
def test_a_coarse_enclosure_still_holds_the_value(monkeypatch, activation, nodes, terms):
    """So the error terms are bounds, and are not merely negligible."""
    parts = pieces(parse(activation), -2, 2)
    with balls.precision():
        fine = enclosures.enclose(parts, (1, 1))
        monkeypatch.setattr(enclosures, "MAX_NODES", nodes)
        monkeypatch.setattr(enclosures, "SERIES_TERMS", terms)
        assert enclosures.enclose(parts, (1, 1)).contains(fine.mid())


def test_the_ellipse_holds_no_pole():
    """tanh(z) has one at i pi/2, which on [-2, 2] lies on the ellipse whose minor half-axis is pi/4."""
    with balls.precision():
        rho, size = enclosures._ellipse(*pieces(parse("tanh"), -2, 2))
    height = float(rho - 1 / rho)
    assert 0.5 < height < math.pi / 2
    assert float(size) >= math.tan(height)


def test_the_error_of_the_signal_reaches_the_variance():
    found = Constants(parse("relu(z + 1/2)"), 2)
    signal = found.signal.value
    assert found.variance.radius >= 2 * float(found.variance) * signal.radius / float(signal)


@pytest.mark.parametrize(
    ("name", "meaning"),
    {
        "relu": lambda x: max(x, 0),
        "elu": lambda x: x if x > 0 else math.expm1(x),
        "sigmoid": lambda x: 1 / (1 + math.exp(-x)),
        "silu": lambda x: x / (1 + math.exp(-x)),
        "softplus": lambda x: math.log1p(math.exp(x)),
        "gelu": lambda x: x * NormalDist().cdf(x),
        "gelu-tanh": lambda x: x / (1 + math.exp(-math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))),
    }.items(),
)
def test_a_name_means_its_usual_function(name, meaning):
    for x in (-1.5, -0.2, 0.7, 2):
        assert float(parse(name).subs(z, x)) == pytest.approx(meaning(x), rel=1e-12)


def test_the_squares_lattice_has_six_points():
    found = exact.lattice_of(Ansatz())
    assert (found.size, found.generators, found.least) == (6, ((1, 4),), 6)
    assert exact.zero_loss(Ansatz(), found).holds


@pytest.mark.parametrize("activation", ["z^2", "z^4", "z^2 + z", "(z + 1)^3"])
def test_no_smaller_lattice_works(activation):
    """By brute force over the subgroups of relations in the plane."""
    ansatz = Ansatz(activation)
    signatures = [x for x in map(ansatz.signature, ansatz.terms) if any(x)]

    def works(u, v, x):  # its relations are spanned by (u, 0) and (x, v)
        return not any(second % v == 0 and (first - second // v * x) % u == 0 for first, second in signatures)

    sizes = [u * v for u, v in itertools.product(range(1, 20), repeat=2) if any(works(u, v, x) for x in range(u))]
    assert exact.lattice_of(ansatz).size == min(sizes)


def test_a_lattice_need_not_be_cyclic():
    found = lattice.smallest([(1, 0), (0, 1), (1, 1), (1, -1), (2, 1), (1, 2), (2, -1), (1, -2)])
    assert (found.size, len(found.generators), len(found.points)) == (4, 2, 4)


def test_a_search_that_is_cut_short_claims_no_more_than_it_tried(monkeypatch):
    monkeypatch.setattr(lattice, "WORK", 10 * lattice.STEP_COST)
    monkeypatch.setattr(lattice, "_smallest", lattice._smallest.__wrapped__)
    ansatz = Ansatz("z^4")
    found = exact.lattice_of(ansatz)
    theorem = exact.zero_loss(ansatz, found)
    assert theorem.holds
    assert found.least < 12 <= found.size
    assert f"fewer than {found.least} points" in theorem.conclusions[-1].text


def test_a_steep_activation_is_enclosed_closely():
    """The midpoint rule converges geometrically for a function that is analytic and periodic."""
    angles = (np.arange(1000) + 0.5) * np.pi / 1000
    first, second = np.cos(angles)[:, None], np.cos(angles)
    expected = np.mean(np.tanh(20 * (first + second) + 1) * first * second)
    found = Constants(parse("tanh(20*z + 1)"), 2).signal.value
    assert abs(float(found) - expected) <= found.radius < 1e-6


def test_no_signal_is_not_claimed_for_each_single_modulus():
    """Modulo 3, the cube does add: under the lock phi_1 - 2 phi_2, its term in A - 2B is a wave in a + b."""
    a, b, c, first, second = np.ix_(*[2 * np.pi * np.arange(n) / n for n in (3, 3, 3, 8, 8)])
    g = (np.cos(a + first) + np.cos(b + second)) ** 3 * np.cos(c + first - 2 * second)
    np.testing.assert_allclose(g.mean(axis=(3, 4)), 3 / 8 * np.cos(a + b - c)[..., 0, 0], atol=1e-12)
    assert "At one modulus" in grokcheck.derive(power=3, p=3)["no-signal"].conclusions[-1].text
    assert "whatever the modulus" in grokcheck.derive(p=2)["locking"].setting


def test_a_product_modulo_a_composite_says_what_it_leaves_out():
    assert "those that have no inverse" in grokcheck.derive(op="a*b", p=9)["substitution"].conclusions[0].text
