"""Which route a two-layer network takes at real sizes, by counting the pairs that each precision computes."""

from collections import Counter

import numpy as np
import pytest

from grokcheck import MLP, check, construct
from grokcheck.algebra.task import Task
from grokcheck.networks.evaluation import evaluate
from grokcheck.networks.screening import Forward, ScreenedTable


def noisy(p, width, noise, activation="square"):
    clean, rng = construct(p, width, activation=activation).to_mlp(), np.random.default_rng(0)
    w_in, w_out = (x + noise * x.std() * rng.standard_normal(x.shape) for x in (clean.w_in, clean.w_out))
    return MLP(w_in, w_out, activation=activation)


@pytest.fixture
def computed(monkeypatch):
    counts, finish = Counter(), Forward._finish

    def counting(self, summed):
        counts[summed.dtype.name] += len(summed) / self.p**2
        return finish(self, summed)

    monkeypatch.setattr(Forward, "_finish", counting)
    return counts


@pytest.mark.parametrize(
    ("design", "least", "most"),
    [((163, 815, 0.03), 0, 0.2), ((163, 326, 1.0), 1, 1), ((61, 305, 0.03), 1, 1), ((61, 305, 0.3, "relu"), 1, 1)],
)
def test_few_pairs_need_float64_and_the_results_are_its_own(computed, design, least, most):
    network = noisy(*design)
    report = check(network, metrics=False)
    assert least - 1e-9 <= computed["float32"] <= most + 1e-9
    assert computed["float64"] < 0.05
    plain = evaluate(network.blocks(), Task(network.p), rounding=network.rounding())
    pair, smallest = plain.worst(plain.counted)
    assert (report["accuracy.margin"].value, tuple(report["accuracy.margin"].witness)) == (
        pytest.approx(smallest, abs=1e-12),
        pair,
    )
    assert np.array_equal(report.sources[""].table.correct, plain.correct)
    assert np.array_equal(report.sources[""].table.answers, plain.answers)


def test_what_float32_cannot_resolve_goes_straight_to_float64(computed):
    network = noisy(61, 305, 0.03)
    for hard in (
        construct(61, exact=True).to_mlp(),  # every margin is the smallest
        MLP(network.w_in, network.w_out + 1e4, activation="square"),
        MLP(network.w_in * 1e-20, network.w_out, activation="square"),
        MLP(network.w_in * 1e20, network.w_out, activation="square"),
    ):
        report = check(hard, select="accuracy")
        assert (report.passed, isinstance(report.sources[""].table, ScreenedTable)) == (True, False)
    assert not computed["float32"]
