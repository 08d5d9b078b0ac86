"""The Fourier measures. Every property here is exact, and has no false alarms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from grokcheck import MLP, check, strategies
from grokcheck.algebra.task import Task
from grokcheck.metrics.weights import invariant_share
from grokcheck.networks.waves import dominant_waves, power
from grokcheck.support.backends import backend
from properties.referee import dense


def measures(network):
    report = check(network, select="fourier", metrics=False)
    weights = report.sources[""].layers[0].weights
    values = [report[f"fourier.{name}"].value for name in ("purity", "frequency-match", "phase-lock")]
    return np.array([*values, weights.sum()], float)  # NaN for a network with no live neuron, which has no values


@given(st.sampled_from(["square", "relu", "gelu"]), st.data(), strategies.seeds())
def test_what_leaves_the_function_alone_leaves_the_measures_alone(activation, data, seed):
    network = data.draw(strategies.mlps(p=strategies.moduli(min_value=4), activation=activation))
    rng, (width, columns), p = np.random.default_rng(seed), network.w_in.shape, network.p
    scale = np.ones(width) if activation == "gelu" else np.exp(rng.uniform(-6, 6, width))
    scale *= rng.choice([-1, 1], width) if activation == "square" else 1
    # Dead neurons: no read-out; no input; and for ReLU, never active.
    dead_in = np.vstack([rng.random(columns), np.zeros(columns), rng.random(columns) * (activation == "relu")])
    dead_out = np.c_[np.zeros(p), rng.random((p, 2))]
    w_in = np.vstack([network.w_in * scale[:, None], dead_in])
    w_out = np.c_[network.w_out / scale ** (2 if activation == "square" else 1), dead_out]
    b_in = np.r_[network.b_in * scale, 0, 0, -5 * (activation == "relu")]
    order = rng.permutation(width + 3)
    changed = MLP(w_in[order], w_out[:, order], b_in[order], network.b_out, activation=activation)
    np.testing.assert_allclose(dense(changed), dense(network), atol=1e-8)
    np.testing.assert_allclose(measures(changed), measures(network), atol=1e-7)


@pytest.mark.parametrize("p", range(2, 131))
def test_a_planted_wave_is_recovered_at_every_frequency(device, p):
    k, on = np.arange(1, p // 2 + 1), backend(device)
    rng = np.random.default_rng(p)
    phases = np.where(2 * k == p, np.pi * rng.integers(2, size=(3, len(k))), rng.uniform(-3, 3, (3, len(k))))
    sizes = rng.uniform(0.5, 2, phases.shape)
    layers = sizes[:, None] * np.cos(2 * np.pi * np.outer(np.arange(p), k) / p + phases[:, None]) + 0.3
    found = dominant_waves(tuple(map(on.put, layers)), on)
    assert (found.own_frequency == k).all()
    assert (found.frequency == k).all()
    np.testing.assert_allclose(found.purity, 1)
    np.testing.assert_allclose(found.coefficient, sizes * np.exp(1j * phases), atol=1e-10)


@given(strategies.moduli(max_value=128), strategies.seeds())
def test_the_basis_is_orthonormal(p, seed):
    columns = np.random.default_rng(seed).standard_normal((p, 3))
    np.testing.assert_allclose(power(columns).sum(axis=0), p * columns.var(axis=0))


@given(strategies.moduli(min_value=4, max_value=16), strategies.seeds())
def test_purity_is_the_share_of_variance_in_the_best_family_of_the_2d_transform(p, seed):
    inside = np.random.default_rng(seed).standard_normal((p, p, 3))
    report = check(lambda a, b: np.eye(p)[a], p=p, hidden=lambda a, b: {"layer": inside[a, b]}, select="fourier.purity")
    spectrum = np.abs(np.fft.fft2(inside - inside.mean(axis=(0, 1)), axes=(0, 1))) ** 2
    families = [
        sum(spectrum[at] for at in {(x * k % p, y * k % p) for x in (-1, 0, 1) for y in (-1, 0, 1)})
        for k in range(1, p // 2 + 1)
    ]
    np.testing.assert_allclose(report.sources[""].layers[0].waves.spectra, families / spectrum.sum(axis=(0, 1)))


@given(strategies.moduli(min_value=4), strategies.seeds())
def test_the_periodic_share_is_the_variance_that_distance_explains(p, seed):
    rng = np.random.default_rng(seed)
    rows, places = rng.standard_normal((p, 5)), rng.permutation(p)
    rows -= rows.mean(axis=0)
    gram = rows @ rows.T
    ordered = gram[np.ix_(np.argsort(places), np.argsort(places))]
    diagonals = np.array([[ordered[i, (i + d) % p] for i in range(p)] for d in range(1, p)])
    share, _ = invariant_share(rows[np.argsort(places)], Task(p).frame.group, shuffles=0)
    assert share == pytest.approx(diagonals.mean(axis=1).var() / diagonals.var())
