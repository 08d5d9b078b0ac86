"""Networks that are really trained here. No tail bound is known for training: docs/suites.md gives the
measured false-alarm rate of these properties."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import grokcheck
from grokcheck import strategies
from grokcheck.networks.waves import dominant_waves, in_basis
from properties.referee import fewer

moduli = strategies.moduli(min_value=13, max_value=29)


@fewer(0.25)
@given(moduli, st.integers(6, 10), strategies.seeds())
def test_trained_networks_show_the_fourier_invariants(device, p, neurons_a_residue, seed):
    run = grokcheck.train(
        p=p,
        width=neurons_a_residue * p,
        train_fraction=0.85,
        steps=1000,
        seed=seed,
        log_every=50,
        device=device,
    )
    waves = dominant_waves(in_basis(run.network, run.task.basis))
    weights = waves.size / waves.size.sum()
    coverage = np.bincount(waves.frequency - 1, weights, p // 2)
    assert waves.purity @ weights > 0.8, "one frequency a neuron"
    assert waves.matched @ weights > 0.95, "shared by all layers"
    assert waves.lock @ weights > 0.95, "phi3 = phi1 + phi2"
    assert coverage.min() > 0.1 / len(coverage), "every frequency is covered"
    purity = run.history["purity"]
    assert purity[0] < purity[1] < purity[-1], "purity rises through training"
    assert purity[-1] == pytest.approx(waves.purity @ weights)
    assert grokcheck.check(run, select=["fourier"], device=device, metrics=False).passed


@fewer(0.15)
@given(moduli, st.integers(6, 10), strategies.seeds())
def test_memorisers_do_not_pass(device, p, neurons_a_residue, seed):
    run = grokcheck.train(p=p, width=neurons_a_residue * p, train_fraction=0.2, steps=200, seed=seed, device=device)
    report = grokcheck.check(run, device=device, metrics=False)
    assert not report.passed
    assert report["accuracy.train"].status == "pass"
    assert {report[id].status for id in ("accuracy.twin-free", "fourier.purity", "certificate.margin")} == {"fail"}
    assert report["fourier.phase-lock"].status != "pass"


@fewer(0.1)
@given(moduli, strategies.seeds())
def test_backends_agree_on_training_and_on_verdicts(device, p, seed):
    """Gradient descent, since Adam's first steps magnify the rounding of a gradient near zero."""
    options = {
        "p": p,
        "width": 4 * p,
        "train_fraction": 0.7,
        "steps": 20,
        "seed": seed,
        "optimizer": "sgd",
        "lr": 10,
    }
    here, there = grokcheck.train(**options), grokcheck.train(**options, device=device)
    np.testing.assert_allclose(there.weights, here.weights, atol=1e-4)
    for ours, theirs in zip(grokcheck.check(here), grokcheck.check(here, device=device), strict=True):
        assert (theirs.status, theirs.value) == (ours.status, pytest.approx(ours.value, abs=1e-9))
