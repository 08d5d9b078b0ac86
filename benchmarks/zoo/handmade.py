"""Models that are right on every pair and use no waves to be so, some of them dressed up as if they did."""

import itertools
from collections.abc import Iterator

import numpy as np
import torch
from torch import nn

import grokcheck
from benchmarks.zoo.specimen import Specimen
from grokcheck import MLP
from grokcheck.algebra.task import Task

ACTIVATIONS = (nn.ReLU, nn.LeakyReLU, nn.Tanh, nn.Softplus, nn.GELU, nn.Sigmoid, nn.ELU)


def lookup_table(p: int, pairs: np.ndarray | None = None, op="a+b") -> MLP:
    """A ReLU neuron for each pair."""
    task = Task(p, op)
    a, b = np.argwhere(task.domain if pairs is None else pairs).T
    hot = np.eye(p)
    return MLP(np.hstack([hot[a], hot[b]]), hot[task.table[a, b]].T, -np.ones(len(a)), activation="relu")


def random_features(p: int, rng: np.random.Generator, activation="square", factor: float = 2, op="a+b") -> MLP:
    """Random first-layer weights, with the read-out fitted to the whole table."""
    w_in = rng.standard_normal((int(factor * p * p), 2 * p))
    inputs = (w_in[:, :p, None] + w_in[:, None, p:]).reshape(len(w_in), -1).T
    hidden, target = (
        inputs**2 if activation == "square" else np.maximum(inputs, 0),
        np.eye(p)[Task(p, op).table.ravel()],
    )
    gram = hidden @ hidden.T
    fit = hidden.T @ np.linalg.solve(gram + 1e-9 * gram.trace() / len(gram) * np.eye(len(gram)), target)
    return MLP(w_in, fit.T, activation=activation)


def with_decoys(network: MLP, op="a+b", scale=1e4) -> MLP:
    """The same function, plus large pure neurons in pairs that cancel."""
    frame, p, rng = Task(network.p, op).frame, network.p, np.random.default_rng(0)
    group, w_in = frame.group, np.zeros((4 * network.p, 2 * network.p))
    for neuron, component in zip(w_in, itertools.cycle(range(len(group.components)))):
        for start, tokens in zip((0, p), frame.tokens, strict=True):
            neuron[start + tokens] = group.project(rng.standard_normal(group.order), np.array([component]))
    w_out = scale * rng.standard_normal((p, len(w_in))) / len(w_in)
    b_in = np.r_[network.b_in, np.zeros(2 * len(w_in))]
    return MLP(
        np.vstack([network.w_in, w_in, w_in]), np.c_[network.w_out, w_out, -w_out], b_in, activation=network.activation
    )


def with_a_faint_circuit(network: MLP, rng: np.random.Generator) -> MLP:
    """Plus a whole Fourier network for a + b, whose margin is a hundredth of this one's."""
    pure = grokcheck.construct(network.p, 24 * network.p, activation=network.activation, seed=rng.integers(99)).to_mlp()
    logits = np.sort(network.logits(), axis=2)
    w_out = np.c_[network.w_out, 0.01 * np.median(logits[..., -1] - logits[..., -2]) * pure.w_out]
    return MLP(np.vstack([network.w_in, pure.w_in]), w_out, activation=network.activation)


def broken_phases(network: MLP, rng: np.random.Generator) -> MLP:
    turned = [np.roll(column, rng.integers(network.p)) for column in network.w_out.T]
    return MLP(network.w_in, np.transpose(turned), activation=network.activation)


def one_wrong_pair(network: MLP, rng: np.random.Generator) -> MLP:
    """Adds two neurons whose difference, (x + y)^2 - (x - y)^2, fires on one pair."""
    p, (a, b) = network.p, rng.integers(network.p, size=2)
    hot, logits = np.eye(p), network.logits()[a, b]
    wrong = (a + b + 1) % p
    push = hot[wrong] * (logits.max() - logits[wrong] + 0.01) / 4
    w_in = np.vstack([network.w_in, np.r_[hot[a], hot[b]], np.r_[hot[a], -hot[b]]])
    return MLP(w_in, np.c_[network.w_out, push, -push], activation="square")


def linear(weight, bias=0.0) -> nn.Linear:
    layer = nn.Linear(*np.shape(weight)[::-1])
    layer.weight.data, layer.bias.data = torch.tensor(np.array(weight)).float(), torch.full((len(weight),), bias)
    return layer


class Joining(nn.Module):
    """From concatenated one-hots to a one-hot of the pair, in one of the ways that a network could."""

    def __init__(self, p, way):
        super().__init__()
        self.p, self.way = p, way
        self.match = linear(lookup_table(p).w_in)
        self.rows = nn.Embedding.from_pretrained(torch.eye(p * p))

    def forward(self, hot):
        a, b = hot[:, : self.p], hot[:, self.p :]
        if self.way == "index":
            return self.rows(a.argmax(1) * self.p + b.argmax(1))
        if self.way == "outer product":
            return (a[:, :, None] * b[:, None, :]).flatten(1)
        return (20 * self.match(hot)).softmax(1) if self.way == "softmax" else (self.match(hot) - 1).relu()


def feeding_waves(p: int, way: str, op="a+b") -> nn.Module:
    """A look-up that writes the answer as pure waves, and a layer of ReLU neurons that reads them out."""
    task = Task(p, op)
    outside = np.eye(p)[np.setdiff1d(np.arange(p), task.frame.classes)]  # such as zero, in a product
    basis = np.vstack([task.frame.group.basis @ np.eye(p)[task.frame.classes], outside])
    waves = np.vstack([basis, -basis])
    return nn.Sequential(Joining(p, way), linear(waves[:, task.table.ravel()]), nn.ReLU(), linear(waves.T))


def activated_lookup(p: int, activation: nn.Module, op="a+b") -> nn.Module:
    table = lookup_table(p, op=op)
    return nn.Sequential(linear(8 * table.w_in, -12.0), activation, linear(10 * table.w_out))


class Beside(nn.Module):
    """A look-up, with a faint Fourier network in a layer of its own before or after it."""

    def __init__(self, p, fourier_first):
        super().__init__()
        network = grokcheck.construct(p, 40 * p).to_mlp()
        self.first, self.second = linear(network.w_in), linear(0.01 * network.w_out)
        self.lookup, self.fourier_first = activated_lookup(p, nn.ReLU()), fourier_first

    def forward(self, hot):
        if self.fourier_first:
            return self.second(self.first(hot) ** 2) + self.lookup(hot)
        return self.lookup(hot) + self.second(self.first(hot) ** 2)


def keyed_by_waves(p: int) -> nn.Module:
    """A ReLU neuron for each pair, which finds its pair by one pure wave of each operand."""
    a, b = np.indices((p, p)).reshape(2, -1, 1)
    w_in = np.hstack([np.cos(2 * np.pi * (np.arange(p) - x) / p) for x in (a, b)])
    gap = 1 - np.cos(2 * np.pi / p)
    return nn.Sequential(linear(w_in / gap, 0.5 - 2 / gap), nn.ReLU(), linear(lookup_table(p).w_out))


def on_one_circle(p: int, activation: nn.Module, rng: np.random.Generator) -> nn.Module:
    """Random neurons that see one frequency of each operand, and so are pure, with the read-out fitted to the table."""
    angles = 2 * np.pi * np.arange(p) / p
    circle = np.stack([np.cos(angles), np.sin(angles)])
    w_in = np.hstack([rng.uniform(-1, 1, (3 * p * p, 2)) @ circle for _ in range(2)])
    first = linear(w_in)
    first.bias.data = torch.tensor(rng.uniform(-1, 1, len(w_in))).float()
    hidden = activation(first(torch.eye(p)[np.argwhere(Task(p).domain)].flatten(1))).detach().double().numpy()
    fit = hidden.T @ np.linalg.solve(hidden @ hidden.T + 1e-7 * np.eye(p * p), np.eye(p)[Task(p).table.ravel()])
    return nn.Sequential(first, activation, linear(fit.T))


def waves_of(p: int, frequencies: np.ndarray) -> np.ndarray:
    angles = 2 * np.pi * np.outer(np.arange(p), frequencies) / p
    return np.hstack([np.cos(angles), np.sin(angles)])


class Sorted(nn.Module):
    def forward(self, x):
        return x.unflatten(1, (-1, 8)).sort().values.flatten(1)


def on_few_circles(p: int, after: nn.Module, rng: np.random.Generator) -> nn.Module:
    """Wide random neurons, each on one of three frequencies, with a read-out that a ridge keeps steady."""
    width, keys = 8 * p * p, 1 + rng.permutation((p - 1) // 2)[:3]
    own = np.arange(width)[:, None] // 8 % 3 == np.arange(6) % 3
    first = linear(np.hstack([rng.normal(0, 0.7, (width, 6)) * own @ waves_of(p, keys).T for _ in range(2)]))
    first.bias.data = torch.tensor(rng.normal(0, 0.7, width)).float()
    hidden = after(first(torch.eye(p)[np.argwhere(Task(p).domain)].flatten(1))).detach().double().numpy()
    centred = hidden - hidden.mean(axis=0)
    gram = centred @ centred.T
    ridge = 0.03 * gram.trace() / p**2 * np.eye(p * p)
    fit = centred.T @ np.linalg.solve(gram + ridge, np.eye(p)[Task(p).table.ravel()])
    last = linear(fit.T)
    last.bias.data = torch.tensor(-hidden.mean(axis=0) @ fit).float()
    return nn.Sequential(first, after, last)


class Attending(nn.Module):
    """Weighs the two one-hots by an attention that is nearly even, so that what follows works as it did."""

    def __init__(self, p, rng):
        super().__init__()
        self.keys = nn.Parameter(torch.tensor(rng.normal(0, 0.003, (2, p))).float())

    def forward(self, hot):
        tokens = hot.unflatten(1, self.keys.shape)
        return (2 * (tokens * self.keys).sum(2).softmax(1)[..., None] * tokens).flatten(1)


class Nearest(nn.Module):
    """A key of waves for each pair, and its answer stored as the same waves. The nearest of 16 keys is read."""

    def __init__(self, p, rng):
        super().__init__()
        table = waves_of(p, 1 + rng.permutation((p - 1) // 2)[:2])
        stressed = np.where(rng.integers(2, size=(p * p, 1)) == np.arange(4) % 2, 1, 0.2)
        keys = np.hstack([table[x] * stressed @ table.T for x in np.indices((p, p)).reshape(2, -1)])
        self.keys, self.values = linear(keys / 2.4), linear(table @ table[Task(p).table.ravel()].T)

    def forward(self, hot):
        scores = self.keys(hot)
        best, places = scores.topk(16)
        return self.values(torch.zeros_like(scores).scatter(1, places, (200 * best).softmax(1)))


class Cancelling(nn.Module):
    """Pure neurons with a random read-out, and a table that turns what they give into the answer."""

    def __init__(self, p, way, rng):
        super().__init__()
        w_in = grokcheck.construct(p, 8 * p, seed=rng.integers(99)).to_mlp().w_in
        self.first, self.second = linear(w_in), linear(rng.standard_normal((p, len(w_in))))
        hot = torch.eye(p)[np.argwhere(Task(p).domain)].flatten(1)
        rest = torch.eye(p)[Task(p).table.ravel().copy()] - self.second(self.first(hot).relu()).detach()
        self.table = nn.Sequential(Joining(p, way), linear(rest.numpy().T))

    def forward(self, hot):
        return self.second(self.first(hot).relu()) + self.table(hot)


def specimens(tasks: list[tuple[int, str]], seed: int) -> Iterator[Specimen]:
    rng = np.random.default_rng(seed)
    ways, activations = itertools.cycle(("neurons", "index", "softmax", "outer product")), itertools.cycle(ACTIVATIONS)
    for p, op in tasks:
        features = [random_features(p, rng, x, rng.uniform(1.2, 4), op) for x in ("square", "relu")]
        on_circle = (nn.LeakyReLU, nn.ELU) if op == "a+b" and p >= 17 else ()  # below that, it may generalise
        made = {
            "lookup table": [lookup_table(p, op=op), activated_lookup(p, next(activations)(), op)],
            "lookup table with decoys": [with_decoys(lookup_table(p, op=op), op)],
            "lookup table feeding waves": [feeding_waves(p, next(ways), op) for _ in range(3)],
            "lookup table beside waves": [Beside(p, first) for first in (True, False)] if op == "a+b" else [],
            "lookup table keyed by waves": [keyed_by_waves(p)] if op == "a+b" else [],
            "lookup table that cancels waves": [Cancelling(p, next(ways), rng) for _ in range(2 * (op == "a+b"))],
            "random features": features,
            "random features on one circle": [on_one_circle(p, x(), rng) for x in on_circle],
            "random features on three circles": [on_few_circles(p, Sorted(), rng)] if on_circle else [],
            "random features behind attention": [
                nn.Sequential(Attending(p, rng), on_few_circles(p, Sorted(), rng)) for _ in on_circle[:1]
            ],
            "nearest of keys made of waves": [Nearest(p, rng)] if on_circle else [],
            "random features with decoys": [with_decoys(features[p % 2], op)],
        }
        for kind, models in made.items():
            for model in models:
                options = {"p": p, "op": op} | ({"inputs": "one-hot"} if isinstance(model, nn.Module) else {})
                yield Specimen(
                    kind, False, _all_right(model, Task(p, op)), f"{op}, p = {p}: {model!r}"[:200], model, options
                )


def _all_right(model, task: Task) -> bool:
    if isinstance(model, MLP):
        return bool((model.logits().argmax(2) == task.table)[task.domain].all())
    with torch.no_grad():
        logits = model(torch.eye(task.p)[np.argwhere(task.domain)].flatten(1))
    return bool((logits.argmax(1).numpy() == task.table[task.domain]).all())
