"""Neurons that compete, as in maxout and top-k, are a layer like any other."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import grokcheck
from benchmarks.zoo import handmade
from grokcheck import check
from tests.helpers import Function, failed

P = 13


def scattered(z, k):
    values, places = z.topk(k)
    return torch.zeros_like(z).scatter(1, places, values)


def masked(z, k):
    return z * (z >= z.topk(k).values[:, -1:])


# Each gets pairs of neurons with opposite weights, and gives about the absolute value of each pair's input.
CONTESTS = {
    "amax": lambda z: z.unflatten(1, (-1, 2)).amax(2),
    "max": lambda z: z.view(len(z), -1, 2).max(dim=2).values,
    "pooling": lambda z: F.max_pool1d(z[:, None], 2)[:, 0],
    "sorting": lambda z: z.unflatten(1, (-1, 2)).sort().values[..., 1],
    "norm": lambda z: z.unflatten(1, (-1, 2)).norm(dim=2),
    "log-sum-exp": lambda z: z.unflatten(1, (-1, 2)).logsumexp(2),
    "complex modulus": lambda z: torch.view_as_complex(z.unflatten(1, (-1, 2))).abs(),
    "ReLU, then pooling": lambda z: F.max_pool1d(z.relu()[:, None], 2)[:, 0],
    "ReLU, then top-k": lambda z: scattered(z.relu(), z.shape[1] // 3).unflatten(1, (-1, 2)).sum(2),
    "top-k, scattered": lambda z: scattered(z, z.shape[1] // 3).unflatten(1, (-1, 2)).sum(2),
    "top-k, masked": lambda z: masked(z, z.shape[1] // 3).unflatten(1, (-1, 2)).sum(2),
}


@pytest.mark.parametrize("name", CONTESTS)
def test_a_fourier_network_passes(name):
    network = grokcheck.construct(P, 100 * P, frequencies="half").to_mlp()
    w = np.stack([network.w_in, -network.w_in], axis=1).reshape(-1, 2 * P)
    module = Function(lambda m, x: CONTESTS[name](x @ m.w.T) @ m.u.T, w=w, u=network.w_out)
    report = check(module, p=P, inputs="one-hot")
    assert report, report
    assert report["fourier.purity"].value == pytest.approx(1, abs=1e-4)
    assert grokcheck.explain(module, p=P, inputs="one-hot").layers[0].width == len(w)


@pytest.mark.parametrize(
    "winner", [lambda z: scattered(z, 1), lambda z: masked(z, 1), lambda z: F.one_hot(z.argmax(1), P * P).float()]
)
@pytest.mark.parametrize("keyed_by_waves", [False, True])
def test_a_table_whose_entries_compete_fails(winner, keyed_by_waves):
    table = handmade.lookup_table(P)
    keys = handmade.keyed_by_waves(P)[0].weight.detach().numpy() if keyed_by_waves else table.w_in
    report = check(Function(lambda m, x: winner(x @ m.w.T) @ m.u.T, w=keys, u=table.w_out), p=P, inputs="one-hot")
    assert report["accuracy.table"].status == "pass"
    assert "fourier.purity" in failed(report)


def test_the_largest_score_or_logit_of_a_written_out_softmax_is_no_contest():
    def softmax(z):
        weights = (z - z.amax(-1, keepdim=True)).exp()
        return weights / weights.sum(-1, keepdim=True)

    def forward(m, x):
        rows = m.table[x]
        mixed = softmax((rows @ rows.mT) / 3 + m.bias) @ rows
        return softmax((mixed[:, -1] @ m.w).relu() @ m.u)

    rng = np.random.default_rng(0)
    shapes = {"table": (P, 8), "bias": (2, 2), "w": (8, 32), "u": (32, P)}
    module = Function(forward, **{name: rng.standard_normal(shape) / 2 for name, shape in shapes.items()})
    names = {layer.name for layer in grokcheck.explain(module, p=P, inputs="a b").layers}
    assert names == {"relu"}


def test_a_table_that_is_read_at_its_nearest_key_fails():
    report = check(handmade.Nearest(23, np.random.default_rng(0)), p=23, inputs="one-hot")
    assert report["accuracy.table"].status == "pass"
    assert report["fourier.purity"].value < 0.3


def test_steady_random_neurons_on_few_frequencies_fail_by_what_they_hand_on():
    report = check(handmade.on_few_circles(23, handmade.Sorted(), np.random.default_rng(0)), p=23, inputs="one-hot")
    assert failed(report) == {"fourier.necessary"}
    assert "of the waves that it hands on" in report["fourier.necessary"].message
