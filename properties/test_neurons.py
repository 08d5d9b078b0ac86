"""The theory of any neuron: the activation and the number of operands are drawn too."""

import functools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from grokcheck import MLP, construct, expected_mse, strategies
from grokcheck.networks.construction import failure_probability
from grokcheck.networks.neuron import neuron_of
from properties.referee import constants, dense_design, fewer, targets

GRID = 2e-3  # the relative error of the referee's grid of angles, at a kink


@st.composite
def designs(draw, polynomial=False):
    operands = draw(st.sampled_from([2, 2, 3]))
    return {"activation": draw(strategies.activations(operands=operands, polynomial=polynomial)), "operands": operands}


@fewer(0.5)
@given(designs(), st.data())
def test_a_construction_is_its_definition(device, design, data):
    network = data.draw(strategies.constructions(p=strategies.moduli(max_value=7), **design))
    signal, p = network.neuron.signal, network.p
    assert signal == pytest.approx(constants(*design.values())[0], rel=GRID)
    expected = dense_design(p, network.frequencies, network.phases, design["activation"], signal)
    np.testing.assert_allclose(network.logits(device=device), expected, atol=1e-9)
    np.testing.assert_allclose(network(*[p + 1] * network.arity), expected[(1,) * network.arity], atol=1e-9)
    assert network.mse() == pytest.approx(np.mean((expected - targets(p, network.arity)) ** 2), rel=1e-9)


@fewer(0.25)
@given(designs(), strategies.moduli(max_value=5), strategies.seeds())
def test_every_input_is_right_above_the_width_that_the_tail_bound_gives(design, p, seed):
    """False alarm: under 1e-10 an example by Bernstein's inequality, so under 1e-6 in any profile."""
    neuron = neuron_of(**design)
    width = next(n for n in range(100 * p, 10**7, 100 * p) if failure_probability(p, n, neuron) < 1e-10)
    logits = construct(p, width, seed=seed, **design).logits()
    assert (logits.argmax(axis=-1) == targets(p, neuron.operands).argmax(axis=-1)).all()


@functools.cache
def one_neuron(p, k, activation, operands):
    """The mean and variance of a neuron's logits for the input (0, ..., 0), over a grid of all its phases."""
    size = {2: 200, 3: 60}[operands]
    phases = 2 * np.pi * (np.indices([size] * operands).reshape(operands, -1) + 0.3) / size
    design = {"activation": activation, "operands": operands}
    dense = construct(p, size**operands, frequencies=np.full(size**operands, k), phases=phases, **design).to_mlp()
    apart = MLP(dense.w_in, dense.w_out**2 * dense.width, activation=f"({_written(activation)})^2", operands=operands)
    mean = dense.at(*[0] * operands)
    return mean, apart.at(*[0] * operands) - mean**2


def _written(activation):
    return f"{activation.replace('-', '_')}(z)" if activation.replace("-", "").isalpha() else activation


@fewer(0.15)
@given(designs(), strategies.moduli(max_value=4), st.integers(1, 1000))
def test_the_loss_is_the_derived_constant_over_the_width(design, p, cycles):
    """No false alarm: each neuron's mean and variance come from a grid of its phases, and not from a sample."""
    means, variances = zip(*(one_neuron(p, k, *design.values()) for k in range(p)), strict=True)
    np.testing.assert_allclose(np.mean(means, axis=0), np.eye(p)[0], atol=GRID)
    _, variance, ripple = constants(*design.values())
    constant = cycles * p * expected_mse(p, cycles * p, **design)
    assert constant == pytest.approx(np.mean(variances), rel=GRID)
    assert constant == pytest.approx(variance + ripple * math.gcd(2, p) / p, rel=GRID)


@fewer(0.08)
@given(designs(), st.integers(3, 5), st.integers(20, 100), strategies.seeds())
def test_networks_as_drawn_follow_the_law(design, p, width, seed):
    """No useful tail bound is known. By the normal approximation, eight standard errors give a false alarm
    of about 1e-13 an example; the losses' skew makes it larger."""
    losses = np.array([construct(p, width, seed=seed + i, **design).mse() for i in range(400)])
    error = losses.std(ddof=1) / math.sqrt(len(losses))
    assert abs(losses.mean() - expected_mse(p, width, **design)) < 8 * error < 0.5 * losses.mean()


@fewer(0.3)
@given(designs(polynomial=True), strategies.moduli(max_value=12))
def test_the_lattice_gives_zero_loss(device, design, p):
    network = construct(p, exact=True, **design)
    assert network.width == network.neuron.lattice().size * (p // 2 + 1)
    for form in (network, network.to_mlp()):
        np.testing.assert_allclose(form.logits(device=device), targets(p, network.arity), atol=1e-11)
    assert network.mse() < 1e-22
