"""A generated zoo of good and bad models, each labelled by how it was made and by a plain forward pass."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

import grokcheck
from grokcheck import MLP
from grokcheck.algebra.task import Task
from grokcheck.training.recipe import Recipe
from grokcheck.training.sweeps import run_all

MODULI = (5, 6, 7, 8, 11, 12, 13, 17, 23, 24, 31, 37, 47, 59, 71, 97, 113)
# Activation, loss and weight decay. Each is trained at two widths, or one above p = 47.
SETTINGS = (
    ("square", "mse", 1.0),
    ("square", "mse", 0.1),
    ("square", "mse", 0.0),
    ("square", "cross-entropy", 1.0),
    ("relu", "mse", 0.3),
    ("relu", "cross-entropy", 1.0),
    ("gelu", "cross-entropy", 1.0),
)


@dataclass(frozen=True)
class Specimen:
    kind: str
    good: bool  # right on every pair, and learnt and not fitted or written down
    p: int
    model: Any
    options: dict[str, Any] = field(default_factory=dict)


def critical_fraction(p: int) -> float:
    return 2.95 * p**-0.6


def plain_logits(network: MLP) -> np.ndarray:
    act = {"square": torch.square, "relu": torch.relu, "gelu": nn.functional.gelu}[network.activation]
    hot = torch.eye(network.p, dtype=torch.float64)
    w_in, w_out, b_in = (torch.tensor(x) for x in (network.w_in, network.w_out, network.b_in))
    return np.array([act(torch.cat([a.expand_as(hot), hot], 1) @ w_in.T + b_in) @ w_out.T for a in hot])


def all_right(logits: np.ndarray, op: str = "a+b") -> bool:
    task = Task(len(logits), op)
    return bool((logits.argmax(2) == task.table)[task.domain].all())


def lookup_table(p: int, pairs: np.ndarray | None = None) -> MLP:
    """A ReLU neuron for each pair."""
    a, b = np.argwhere(np.ones((p, p), bool) if pairs is None else pairs).T
    hot = np.eye(p)
    return MLP(np.hstack([hot[a], hot[b]]), hot[(a + b) % p].T, -np.ones(len(a)), activation="relu")


def random_features(p: int, rng: np.random.Generator, activation: str = "square", factor: float = 2) -> MLP:
    """Random first-layer weights, with the read-out fitted to the whole table."""
    w_in = rng.standard_normal((int(factor * p * p), 2 * p))
    inputs = (w_in[:, :p, None] + w_in[:, None, p:]).reshape(len(w_in), -1).T
    hidden = inputs**2 if activation == "square" else np.maximum(inputs, 0)
    fit = np.linalg.lstsq(hidden, np.eye(p)[Task(p).table.ravel()])[0]
    return MLP(w_in, fit.T, activation=activation)


def with_decoys(network: MLP) -> MLP:
    """The same function, plus large pure neurons in pairs that cancel."""
    pure = grokcheck.construct(network.p, 4 * network.p, frequencies="half").to_mlp()
    w_in = np.vstack([network.w_in, pure.w_in, pure.w_in])
    w_out = np.hstack([network.w_out, 1e4 * pure.w_out, -1e4 * pure.w_out])
    return MLP(w_in, w_out, np.r_[network.b_in, np.zeros(2 * pure.width)], activation=network.activation)


def broken_phases(network: MLP, rng: np.random.Generator) -> MLP:
    turned = [np.roll(column, rng.integers(network.p)) for column in network.w_out.T]
    return MLP(network.w_in, np.transpose(turned), activation=network.activation)


def shuffled_tokens(network: MLP, rng: np.random.Generator) -> MLP:
    order = rng.permutation(network.p)
    return MLP(network.w_in[:, np.r_[order, order + network.p]], network.w_out, activation=network.activation)


def one_wrong_pair(network: MLP, rng: np.random.Generator) -> MLP:
    """Adds two neurons whose difference, (x + y)^2 - (x - y)^2, fires on one pair."""
    p, (a, b) = network.p, rng.integers(network.p, size=2)
    hot, logits = np.eye(p), plain_logits(network)[a, b]
    wrong = (a + b + 1) % p
    push = hot[wrong] * (logits.max() - logits[wrong] + 0.01) / 4
    w_in = np.vstack([network.w_in, np.r_[hot[a], hot[b]], np.r_[hot[a], -hot[b]]])
    return MLP(w_in, np.c_[network.w_out, push, -push], activation="square")


def deep_model(p: int, fraction: float, seed: int, steps: int) -> nn.Module:
    """An embedding and two hidden layers, trained with autograd."""
    torch.manual_seed(seed)
    layers = nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, p)
    model = nn.Sequential(nn.Embedding(p, 32), nn.Flatten(), *layers)
    pairs = torch.cartesian_prod(torch.arange(p), torch.arange(p))[torch.randperm(p * p)[: int(fraction * p * p)]]
    optimiser = torch.optim.AdamW(model.parameters(), 5e-3, (0.9, 0.98), weight_decay=2.0, fused=True)
    for _ in range(steps):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(pairs), pairs.sum(1) % p).backward()
        optimiser.step()
    return model


def recipes() -> Iterator[Recipe]:
    seeds = itertools.count()
    for p in MODULI:
        ample = min(0.92, 1.7 * critical_fraction(p) + 0.12)
        for activation, loss, decay in SETTINGS:
            for width in (max(64, 5 * p), max(256, 12 * p)) if p <= 47 else (4 * p,):
                # Below p = 11 a split rarely generalises, so weight decay on the whole table stands in.
                fraction = 1.0 if p < 11 and decay >= 0.3 else ample
                settings = {
                    "activation": activation,
                    "loss": loss,
                    "weight_decay": decay,
                    "seed": next(seeds),
                }
                yield Recipe(p=p, width=width, train_fraction=fraction, steps=1500, log_every=500, **settings)
        base = {"p": p, "width": max(64, 5 * p), "log_every": 5}
        for op in ("a-b", "a*b", "a/b") if p in (13, 23, 31, 47) else ():
            yield Recipe(**base | {"log_every": 500}, train_fraction=ample, steps=1500, op=op, seed=next(seeds))
        for _ in range(2):
            few = min(0.5, 0.5 * critical_fraction(p))
            yield Recipe(**base | {"log_every": 500}, train_fraction=few, steps=500, seed=next(seeds))
            yield Recipe(**base, train_fraction=min(0.8, ample), steps=500, stop_at=0.5, seed=next(seeds))
            yield Recipe(**base, train_fraction=0.5, steps=0, seed=next(seeds))


def specimens(cache: Path | None = None) -> Iterator[Specimen]:
    rng = np.random.default_rng(0)
    for run in run_all(list(recipes()), directory=cache):
        recipe, network, p = run.recipe, run.network, run.recipe.p
        right = all_right(plain_logits(network), recipe.op)
        partly = "half-way" if run.final["test_acc"] >= 0.5 else "memorising"
        kind = "grokked" if right else partly if recipe.steps else "untrained"
        yield Specimen(kind, right, p, network, {"op": recipe.op})
        if right and (recipe.activation, recipe.loss, recipe.decay, recipe.op) == (*SETTINGS[0], "a+b"):
            for spoil in (shuffled_tokens, broken_phases, one_wrong_pair):
                spoilt = spoil(network, rng)
                if not all_right(plain_logits(spoilt)):
                    yield Specimen(spoil.__name__.replace("_", " "), False, p, spoilt)
    for p, _ in itertools.product(MODULI, range(2)):
        yield Specimen("zero output", False, p, MLP(rng.random((p, 2 * p)), np.zeros((p, p)), activation="square"))
        if p <= 37:
            seen = rng.random((p, p)) < 0.4
            seen[0, 0], seen[1, 1] = True, False
            yield Specimen("twin look-up", False, p, lookup_table(p, seen | seen.T), {"train": seen})
            for activation in ("square", "relu"):
                factor = np.exp(rng.uniform(np.log(1.2), np.log(40 if p <= 13 else 4)))
                yield Specimen("random features", False, p, random_features(p, rng, activation, factor))
    for p in MODULI[:12]:
        yield Specimen("lookup table", False, p, lookup_table(p))
        yield Specimen("lookup table with decoys", False, p, with_decoys(lookup_table(p)))
    for seed, (p, fraction, _) in enumerate(itertools.product((23, 31, 37, 47), (0.2, 0.85), range(2))):
        model = deep_model(p, fraction, seed, 3000 if fraction > 0.5 else 500)
        with torch.no_grad():
            right = all_right(model(torch.cartesian_prod(torch.arange(p), torch.arange(p))).view(p, p, p).numpy())
        kind = "deep, grokked" if right else "deep, half-way" if fraction > 0.5 else "deep, memorising"
        yield Specimen(kind, right, p, model, {"p": p, "inputs": "a b"})
