"""The analytic network. A property without a stated false-alarm probability is exact, and has none."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from grokcheck import construct, strategies
from grokcheck.networks.construction import failure_probability
from properties.referee import dense, dense_analytic, fewer, margins, targets

any_kind = st.one_of(st.just(2), *(strategies.moduli(kind=kind) for kind in ("prime", "composite", "even")))


@given(strategies.constructions(p=any_kind), st.sampled_from([np, torch]))
def test_nine_tables_equal_the_dense_forward_pass(device, network, xp):
    expected = dense_analytic(network.p, network.frequencies, network.phases, xp)
    np.testing.assert_allclose(network.logits(device=device), expected, atol=1e-11)
    np.testing.assert_allclose(network.to_mlp().logits(device=device), expected, atol=1e-11)
    np.testing.assert_allclose(network(1, network.p - 1), expected[1, -1], atol=1e-11)


@given(st.sampled_from(["square", "relu", "gelu", "gelu-tanh", "silu", "abs", "linear"]), st.data())
def test_row_look_up_equals_the_dense_forward_pass(device, activation, data):
    network = data.draw(strategies.mlps(activation=activation))
    np.testing.assert_allclose(network.logits(device=device), dense(network), atol=1e-10)


@given(strategies.constructions(p=any_kind))
def test_the_loss_by_parseval_equals_the_loss_over_the_table(network):
    assert network.mse() == pytest.approx(np.mean((network.logits() - targets(network.p)) ** 2), abs=1e-12)


@given(any_kind, strategies.seeds(), st.integers(0, 500))
def test_every_pair_is_right_above_the_width_that_the_tail_bound_gives(device, p, seed, extra):
    """False alarm: under 1e-10 an example by Bernstein's inequality, so under 1e-6 in any profile."""
    width = next(n for n in range(1000 + extra, 10**4, 50) if failure_probability(p, n) < 1e-10)
    logits = construct(p, width, seed=seed).logits(device=device)
    assert (logits.argmax(axis=2) == targets(p).argmax(axis=2)).all()


@fewer(0.05)
@given(seed=strategies.seeds())
@pytest.mark.parametrize(("p", "width"), [*((p, 4000) for p in (5, 7, 11, 13, 17, 19, 23, 29, 31)), (7, 10_000)])
def test_fixed_examples_are_right_by_the_dense_forward_pass(p, width, seed):
    """False alarm: under 1e-30 an example."""
    assert failure_probability(p, width) < 1e-30
    network = construct(p, width, seed=seed)
    assert min(margins(dense_analytic(p, network.frequencies, network.phases)).values()) > 0


@fewer(0.05)
@given(strategies.seeds())
def test_a_narrow_network_is_usually_wrong(seed):
    """The argmax is right only with a probability, about 5% here. No bound is known; at 10% the false
    alarm is 2e-9 an example."""
    wrong = [min(margins(construct(23, 64, seed=seed + i).logits()).values()) <= 0 for i in range(24)]
    assert sum(wrong) > 10


@given(any_kind, st.integers(1, 2000), strategies.seeds())
def test_no_logit_strays_further_than_the_root_of_n_allows(p, cycles, seed):
    """False alarm: 1e-10 an example, by Bernstein's inequality with variance 4.25 and reach 7."""
    width, tail = p * cycles, math.log(2 * p**3 / 1e-10)
    allowed = math.sqrt(2 * 4.25 * tail / width) + 2 * 7 * tail / (3 * width)
    assert np.abs(construct(p, width, seed=seed).logits() - targets(p)).max() < allowed


@given(any_kind, strategies.widths(), st.data())
def test_a_construction_keeps_the_frequencies_and_phases_it_is_given(p, width, data):
    k, phases = data.draw(strategies.frequencies(p, width)), data.draw(strategies.phases(width))
    network = construct(p, width, frequencies=k, phases=phases)
    assert (network.frequencies.tolist(), network.phases.tolist()) == (k.tolist(), phases.tolist())
