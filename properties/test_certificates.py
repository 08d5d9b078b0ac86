"""A certificate never claims more than is true. The referees are exact, so there are no false alarms."""

import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import grokcheck
from grokcheck import MLP, certify, construct, strategies
from properties.referee import ACTIVATIONS, dense, exact_margins, fewer, interval_margin, margins, precise_margins

small = strategies.moduli(max_value=8)


@functools.cache
def trained(p):
    return grokcheck.train(p=p, width=3 * p + 6, train_fraction=1.0, steps=400).network


@st.composite
def awkward(draw):
    """Quadratic networks near the edge of being right, and ones built to trip the bound."""
    p, rng = draw(small), np.random.default_rng(draw(strategies.seeds()))
    starts = (
        st.just(trained(p)),
        strategies.mlps(p=st.just(p), max_width=4),
        strategies.constructions(p=st.just(p), max_width=4).map(lambda x: x.to_mlp()),
    )
    w_in, w_out, b_in, b_out = (x.copy() for x in draw(st.one_of(starts[0], *starts)).weights.values())
    for array in (w_in, w_out, b_in, b_out):
        array += draw(st.sampled_from([0, 0, 1e-15, 1e-3, 0.03, 0.1])) * rng.standard_normal(array.shape)
    twist = draw(st.sampled_from(["none", "tie", "flip", "offset", "cancel", "spike"]))
    if twist == "tie":
        w_out[1], b_out[1] = w_out[0], b_out[0]
    elif twist == "flip" and w_in.shape[1] == 2 * p:  # (x + y)^2 - (x - y)^2 moves one logit of one pair
        a, b, c = np.eye(p)[rng.integers(p, size=3)]
        push = c * draw(st.floats(-0.5, 0.5))
        w_in, w_out, b_in = (
            np.vstack([w_in, np.r_[a, b], np.r_[a, -b]]),
            np.c_[w_out, push, -push],
            np.r_[b_in, 0, 0],
        )
    elif twist == "offset":  # the same for every class, so only rounding feels it
        w_out += 10.0 ** draw(st.integers(0, 17))
    elif twist == "cancel":
        big = 10.0 ** draw(st.integers(0, 17)) * rng.standard_normal(p)
        w_in, w_out, b_in = np.vstack([w_in[0], w_in, w_in[0]]), np.c_[big, w_out, -big], np.r_[0, b_in, 0]
    elif twist == "spike":
        array = draw(st.sampled_from([w_in, w_out]))
        array.flat[rng.integers(array.size)] += draw(st.floats(-2, 2))
    inner, outer = (10.0 ** draw(st.sampled_from([0, 0, 0, 20, -20, 80, -80, 160, -160])) for _ in range(2))
    with np.errstate(over="ignore"):
        b_out = np.nan_to_num(b_out * outer * inner * inner)
    return MLP(w_in * inner, w_out * outer, b_in * inner, b_out, activation="square")


@fewer(2)
@given(awkward())
def test_no_bound_exceeds_the_exact_margin(device, network):
    exact = exact_margins(network)
    smallest = min(exact.values())
    for method in ("fourier", "exhaustive", "auto"):
        found = certify(network, method=method, device=device)
        assert found.margin <= smallest
        assert (found.status == "proved") == (found.margin > 0)
        if found.status == "refuted":
            assert exact[found.witness] < 0
    if grokcheck.check(network, select=["accuracy.table"], device=device, metrics=False).passed:
        assert smallest > 0


@fewer(3)
@given(strategies.moduli(max_value=16), strategies.seeds(), st.sampled_from(["a+b", "a-b"]), st.data())
def test_each_part_of_the_bound_is_sound_alone(p, seed, op, data):
    """Single neurons whose layers are each a wave or noise, so that no other table's slack hides an error."""
    rng, k = np.random.default_rng(seed), data.draw(st.integers(0, p // 2))
    waves = np.cos(2 * np.pi * k * np.arange(p) / p + rng.uniform(0, 7, (3, 1)))
    noise = np.array([data.draw(st.sampled_from([0, 0.05, 0.5])) for _ in range(3)])[:, None]
    a, b, u = waves + noise * rng.standard_normal((3, p))
    w_out = np.c_[u, -u]  # the difference of the two squares is 4 A B, so P and Q vanish
    network = MLP([np.r_[a, b], np.r_[a, -b]], w_out, activation="square")
    assert certify(network, method="fourier", op=op).margin <= min(
        margins(dense(network), 1 if op == "a+b" else -1).values()
    )


@fewer(0.5)
@given(strategies.constructions(p=strategies.moduli(max_value=6), max_width=8))
def test_no_analytic_bound_exceeds_the_interval_margin(device, network):
    low, high = interval_margin(network)
    assert certify(network, method="fourier").margin <= low
    searched = certify(network, method="exhaustive", device=device)
    assert low - 1e-9 <= searched.margin <= low
    assert searched.status != "refuted" or high < 0


@given(strategies.moduli(), st.integers(50, 3000), strategies.seeds())
def test_backends_agree_and_the_bounds_stay_under_the_search(device, p, width, seed):
    network = construct(p, width, seed=seed)
    true = certify(network, method="exhaustive").budget["smallest margin"]
    assert certify(network, method="fourier").margin <= true
    for method in ("fourier", "exhaustive"):
        here, there = (certify(network.to_mlp(), method=method, device=x) for x in (None, device))
        assert there.margin <= true
        assert (there.status, there.margin) == (here.status, pytest.approx(here.margin, abs=1e-9))


@given(st.sampled_from([*ACTIVATIONS, "z / (1 + exp(-z)) + z^3"]), strategies.moduli(max_value=4), st.data())
def test_the_search_covers_the_rounding_of_every_activation(device, activation, p, data):
    """Large inputs that nearly cancel, and large neurons that nearly cancel, so that rounding decides."""
    drawn = data.draw(strategies.mlps(p=st.just(p), max_width=3))
    inner, outer, shift = (10.0 ** data.draw(st.integers(*span)) for span in ((-9, 2), (0, 17), (-3, 2)))
    w_in, b_in = drawn.w_in * inner + shift, drawn.b_in * inner - 2 * shift
    w_out = np.c_[outer * drawn.w_out, drawn.w_out, -outer * drawn.w_out]
    network = MLP(np.vstack([w_in, w_in, w_in * (1 + 2e-16)]), w_out, np.tile(b_in, 3), activation=activation)
    true, found = precise_margins(network), certify(network, device=device, method="exhaustive")
    assert found.margin <= min(true.values())
    if found.margin > -np.inf:
        assert abs(found.budget["smallest margin"] - min(true.values())) <= found.budget["rounding"] / 2
    assert found.status != "refuted" or true[found.witness] < 0
