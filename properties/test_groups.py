"""Any finite group in the place of Z_p. All but the last property are exact, and have no false alarms."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import grokcheck
from grokcheck import MLP, strategies
from grokcheck.algebra.group import Cyclic, Group
from grokcheck.algebra.task import Task
from properties.referee import fewer


def group_of(name):
    return Task(None, name).frame.group


@given(strategies.groups(max_order=60))
def test_the_components_are_orthonormal_complete_and_kept_by_multiplication(name):
    group = group_of(name)
    basis = np.vstack([np.full(group.order, group.order**-0.5), group.basis])
    np.testing.assert_allclose(basis @ basis.T, np.eye(group.order), atol=1e-9)
    elements = np.arange(group.order)
    for g in group.structure.generators:
        for moved in (group.multiply(g, elements), group.multiply(elements, g)):
            np.testing.assert_allclose(group.power(group.basis.T[moved])[group.owner, elements[:-1]], 1)


@fewer(0.5)
@given(strategies.groups(max_order=60), st.data())
def test_each_component_comes_from_an_irreducible_representation(name, data):
    group = group_of(name)
    index = data.draw(st.integers(0, len(group.components) - 1))
    matrices = group.representation(index)
    np.testing.assert_allclose(matrices[:, None] @ matrices, matrices[group.structure.table], atol=1e-8)
    # Over the reals, a squared character has mean 1, 2 or 4, and the entries span that much less than d^2.
    norm = np.mean(np.trace(matrices, axis1=1, axis2=2) ** 2)
    assert norm * group.sizes[index] == pytest.approx(matrices.shape[1] ** 2)


@fewer(0.3)
@given(strategies.groups(min_order=4), st.data())
def test_a_planted_representation_is_recovered(device, name, data):
    frame = Task(None, name).frame
    index = data.draw(st.integers(0, len(frame.group.components) - 1))
    r = frame.group.representation(index)
    a, b, c = (r[np.argsort(tokens)] for tokens in (*frame.tokens, frame.classes))
    found = grokcheck.explain(np.einsum("aij,bjk,cik->abc", a, b, c), op=name, device=device)
    assert [(x.name, x.share) for x in found.components] == [(frame.group.components[index].name, pytest.approx(1))]


@fewer(0.3)
@given(strategies.groups(min_order=4))
def test_the_exact_network_has_zero_loss_and_passes(device, name):
    network = grokcheck.construct(op=name, exact=True)
    np.testing.assert_allclose(network.logits(device=device), np.eye(network.p)[Task(None, name).table], atol=1e-9)
    assert grokcheck.check(network, device=device, metrics=False)


@fewer(0.3)
@example("Z6", 0, 364)  # the tokens 1 and 5 form a group of their own
@given(strategies.groups(min_order=6, max_order=16), st.sampled_from([0, 0.02, 2]), strategies.seeds())
def test_renumbering_the_elements_changes_no_verdict(name, noise, seed):
    rng, exact, table = np.random.default_rng(seed), grokcheck.construct(op=name, exact=True), Task(None, name).table
    w_in = exact.w_in + noise * rng.standard_normal(exact.w_in.shape)
    a, b, c = (rng.permutation(exact.p) for _ in range(3))
    options = {"select": ["accuracy.table", "fourier.purity", "fourier.sufficient"], "metrics": False}
    before = grokcheck.check(MLP(w_in, exact.w_out, activation="square"), op=name, **options)
    renumbered = MLP(w_in[:, np.r_[a, exact.p + b]], exact.w_out[c], activation="square")
    after = grokcheck.check(renumbered, op=np.argsort(c)[table[np.ix_(a, b)]], **options)
    assert after.passed == before.passed
    assert after["accuracy.table"].value == before["accuracy.table"].value
    assert after["fourier.sufficient"].value == pytest.approx(before["fourier.sufficient"].value, abs=0.01)
    assert after["fourier.purity"].value == pytest.approx(before["fourier.purity"].value, abs=0.01)


@given(strategies.moduli(max_value=64))
def test_z_p_as_a_table_has_the_components_of_the_fast_path(p):
    slow, fast = Group(Task(p).table), Cyclic(p)
    by_name = {
        component.name.replace("(", "").rstrip(")"): row
        for component, row in zip(slow.components, slow.kernels, strict=True)
    }
    np.testing.assert_allclose([by_name[component.name] for component in fast.components], fast.kernels, atol=1e-9)


@fewer(0.2)
@given(strategies.mlps(p=strategies.moduli(min_value=4)))
def test_z_p_as_a_table_gives_the_same_report(network):
    table, expression = (grokcheck.check(network, op=op) for op in (Task(network.p).table, "a+b"))
    assert [(x.status, x.value) for x in table] == [(x.status, x.value) for x in expression]
    assert table.metrics == expression.metrics


@fewer(0.06)
@given(strategies.groups(min_order=20, max_order=24), strategies.seeds())
def test_a_network_trained_on_a_small_group_shows_the_invariants(device, name, seed):
    """No tail bound is known for training: docs/suites.md gives the measured false-alarm rate."""
    run = grokcheck.train(op=name, width=256, train_fraction=0.9, steps=800, seed=seed, log_every=400, device=device)
    report = grokcheck.check(run, select="fourier", device=device)
    assert report.passed
    assert report["fourier.purity"].value > 0.9, "one component a neuron"
    assert run.final["frequency_match"] > 0.95, "shared by all layers"
    assert run.history["purity"][0] < run.history["purity"][-1]
