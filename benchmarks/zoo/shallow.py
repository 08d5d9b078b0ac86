"""Two-layer networks, trained on a split or fitted to the whole table."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from benchmarks.zoo.specimen import LABELLING_FRACTION, Specimen, whole_table_kind, whole_table_label
from grokcheck import MLP
from grokcheck.algebra.task import Task
from grokcheck.training.recipe import Recipe
from grokcheck.training.sweeps import run_all

GROKKING = (
    {"activation": "square", "loss": "mse", "weight_decay": 1.0},
    {"activation": "square", "loss": "mse", "weight_decay": 0.1},
    {"activation": "square", "loss": "mse", "weight_decay": 0.0},
    {"activation": "square", "loss": "mse", "optimizer": "sgd"},
    {"activation": "square", "loss": "cross-entropy", "weight_decay": 1.0},
    {"activation": "relu", "loss": "mse", "weight_decay": 0.3},
    {"activation": "relu", "loss": "cross-entropy", "weight_decay": 1.0},
    {"activation": "gelu", "loss": "cross-entropy", "weight_decay": 1.0},
)
MEMORISING = (
    {"activation": "relu", "steps": 100},
    {"activation": "relu", "steps": 400},
    {"activation": "relu", "steps": 2000},
    {"activation": "gelu", "steps": 150},
    {"activation": "gelu", "steps": 800},
    {"activation": "square", "steps": 30},
    {"activation": "square", "steps": 200},
)


def plain_logits(network: MLP) -> np.ndarray:
    act = {"square": torch.square, "relu": torch.relu, "gelu": torch.nn.functional.gelu}[network.activation]
    hot = torch.eye(network.p, dtype=torch.float64)
    w_in, w_out, b_in = (torch.tensor(x) for x in (network.w_in, network.w_out, network.b_in))
    return np.array([act(torch.cat([a.expand_as(hot), hot], 1) @ w_in.T + b_in) @ w_out.T for a in hot])


def all_right(network: MLP, op: str = "a+b") -> bool:
    task = Task(network.p, op)
    return bool((plain_logits(network).argmax(2) == task.table)[task.domain].all())


def on_splits(tasks: list[tuple[int, str]], seed: int) -> Iterator[Recipe]:
    seeds = itertools.count(seed)
    for (p, op), settings in itertools.product(tasks, GROKKING):
        ample = min(0.92, 5 * p**-0.6 + 0.12)  # about 1.7 times the critical fraction of a sum
        fraction = ample if op[0] == "a" else max(ample, 0.85)
        for width in (max(64, 5 * p), max(256, 12 * p)) if p <= 37 else (5 * p,):
            size = {"p": p, "width": width, "steps": 1500 if p < 60 else 700, "log_every": 1500}
            yield Recipe(**size, **settings, op=op, train_fraction=fraction, seed=next(seeds))


def on_the_whole_table(tasks: list[tuple[int, str]], seed: int) -> Iterator[Recipe]:
    seeds = itertools.count(seed)
    for (p, op), settings in itertools.product(tasks, MEMORISING):
        recipe = {"train_fraction": 1.0, "loss": "cross-entropy", "weight_decay": 0.0, "log_every": 2000}
        if p <= 37:
            yield Recipe(p=p, op=op, width=max(256, 10 * p), **recipe, **settings, seed=next(seeds))


def long_on_the_whole_table(tasks: list[tuple[int, str]], seed: int) -> Iterator[Recipe]:
    """With a high rate and mild decay, which makes neurons nearly as pure as grokking does."""
    seeds, recipe = itertools.count(seed), {"train_fraction": 1.0, "loss": "cross-entropy", "steps": 600, "lr": 1e-2}
    for (p, op), activation, decay in itertools.product(tasks, ("relu", "gelu"), (0.1, 0.3)):
        if 13 <= p <= 23:
            settings = {"activation": activation, "weight_decay": decay, "log_every": 600, "seed": next(seeds)}
            yield Recipe(p=p, op=op, width=256, **recipe, **settings)


def specimens(tasks: list[tuple[int, str]], seed: int, cache: Path) -> Iterator[Specimen]:
    for run in run_all(list(on_splits(tasks, seed)), directory=cache):
        right = all_right(run.network, run.recipe.op)
        kind = "two-layer, grokked" if right else "two-layer, unfinished"
        yield Specimen(kind, right, right, str(run.recipe), run.network, {"op": run.recipe.op})
    yield from labelled(list(on_the_whole_table(tasks, seed + 10_000)), "two-layer", cache)
    yield from labelled(list(long_on_the_whole_table(tasks, seed + 11_000)), "long-trained two-layer", cache)


def labelled(fitted: list[Recipe], family: str, cache: Path) -> Iterator[Specimen]:
    labelling = run_all([replace(x, train_fraction=LABELLING_FRACTION) for x in fitted], directory=cache)
    for run, sibling in zip(run_all(fitted, directory=cache), labelling, strict=True):
        good = whole_table_label(sibling.final["test_acc"])
        if good is not None and all_right(run.network, run.recipe.op):
            kind = f"{family}, {whole_table_kind(good)}"
            yield Specimen(kind, good, True, str(run.recipe), run.network, {"op": run.recipe.op})
