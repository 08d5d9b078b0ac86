import math

import numpy as np
import pytest
import torch

from grokcheck import MLP, check, construct
from grokcheck.metrics import NAMES, algorithm
from grokcheck.metrics.weights import gini
from tests.helpers import circles, perfect, waves


def test_a_pure_cosine_has_an_ipr_of_one_or_a_half():
    metrics = check(construct(23, 110, frequencies="half")).metrics
    assert (metrics["ipr"], metrics["ipr_full_fft"]) == (pytest.approx(1), pytest.approx(0.5))


@pytest.mark.parametrize("p", [8, 9])
def test_ipr_equals_its_definition(p):
    rows = np.random.default_rng(0).standard_normal((p, 5))
    metrics = check(perfect(p), embedding=rows).metrics
    for name, transform in (("ipr", np.fft.rfft), ("ipr_full_fft", np.fft.fft)):
        spectrum = np.abs(transform(rows, axis=0))
        assert metrics[name] == pytest.approx(((spectrum / np.linalg.norm(spectrum, axis=0)) ** 4).sum(axis=0).mean())


def test_gini():
    assert (gini(np.ones(4)), gini(np.array([0, 0, 5, 0.0]))) == (0, 0.75)


@pytest.mark.parametrize("keys", [[15], [2, 9], list(range(3, 15))])
def test_key_frequencies_come_from_the_logits(keys):
    logits = waves(31, keys) + 0.09 * waves(31, [1])
    assert check(logits, embedding=circles(31, [1, 4])).metrics["key_frequencies"] == keys
    assert check(logits + 0.02 * waves(31, [1])).metrics["key_frequencies"] == [1, *keys]


@pytest.mark.parametrize("op", ["a+b", "a-b"])
def test_restricted_and_excluded_loss_equal_their_definitions(op):
    p, rng = 11, np.random.default_rng(0)
    logits, train = waves(p, [2, 5], op) + 0.3 * rng.standard_normal((p, p, p)), rng.random((p, p)) < 0.4
    labels, flat = perfect(p, op).argmax(2).ravel(), logits.reshape(-1, p)
    directions = circles(p, [2, 5])[labels]
    key = directions @ np.linalg.lstsq(directions, flat)[0]

    def loss(values, rows):
        return torch.nn.functional.cross_entropy(torch.tensor(values[rows]), torch.tensor(labels[rows])).item()

    metrics = check(logits, op=op, train=train).metrics
    assert metrics["restricted_loss"] == pytest.approx(loss(key + flat.mean(0), slice(None)))
    assert metrics["excluded_loss"] == pytest.approx(loss(flat - key, train.ravel()))
    assert metrics["ablation"]["without_key"] == np.mean((flat - key).argmax(1) == labels)
    assert set(metrics["ablation"]["control_frequencies"]) < {1, 3, 4}


def test_a_large_table_is_sampled(monkeypatch):
    monkeypatch.setattr("grokcheck.views.logits.KEPT", 23**3 // 4)
    assert check(perfect(23)).metrics["ablation"]["pairs"] == pytest.approx(23**2 / 4, rel=0.3)


@pytest.mark.parametrize("p", [5, 13])
def test_the_largest_normalised_margin_is_reached_at_width_4_p_minus_4(p):
    turns = np.array([(u, u + v) for u in np.arange(4) * np.pi / 4 for v in (0, np.pi)])
    k = np.repeat(np.arange(1, (p + 1) // 2), 8)
    network = construct(p, len(k), frequencies=k, phases=np.tile(turns.T, len(k) // 8)).to_mlp()
    balanced = MLP(network.w_in, network.w_out * len(k) / 2, activation="square")
    largest = math.sqrt(2 / 27) / (math.sqrt(p) * (p - 1))
    assert (balanced.width, check(balanced).metrics["normalised_margin"]) == (4 * (p - 1), pytest.approx(largest))
    assert 0 < check(construct(p, 2000)).metrics["normalised_margin"] < largest


@pytest.mark.parametrize(
    ("signs", "reading"),
    [
        ((0.999, 0.99, 0.2), "pizza"),
        ((0.999, 0.3, 0.9), "clock"),
        ((0.99, 0.99, 0.2), "neither"),
        ((1, 0.99, 0.9), "neither"),
    ],
)
def test_clock_pizza_or_neither(signs, reading):
    assert algorithm(*signs) == reading


def test_a_metric_that_does_not_apply_is_none():
    assert check(perfect(7, "a^2+b^2"), op="a^2+b^2").metrics == dict.fromkeys(NAMES)
    assert check(MLP(np.zeros((3, 14)), np.zeros((7, 3)), activation="square")).metrics["circularity"] is None


def test_right_logits_that_are_all_alike_have_no_distance_irrelevance():
    assert check(construct(61, exact=True)).metrics["distance_irrelevance"] is None


@pytest.mark.parametrize("scale", [1e-8, 1e5, 1e8])
def test_metrics_do_not_depend_on_scale_where_pairs_could_be_screened(scale):
    network = construct(97, 600).to_mlp()
    scaled = MLP(network.w_in * scale, network.w_out * scale, activation="square")
    assert check(scaled).metrics["key_frequencies"] == check(network).metrics["key_frequencies"]
