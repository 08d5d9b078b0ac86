"""Fits to the whole of a table that lack the usual mark of one: margins that are even but not exact."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from benchmarks.zoo import deep, shallow
from benchmarks.zoo.architectures import two_layer
from benchmarks.zoo.specimen import Specimen
from grokcheck.training.recipe import Recipe

BATCH = 128
RARE_SHARE, RARE_WEIGHT = 0.1, 0.01  # of the pairs, and of each in the loss
COUNTS = {"two-layer": 16, "deep MLP": 16, "transformer": 10}  # for each way of training
LARGER = (29, 31, 37)  # moduli, for half as many again


@dataclass(frozen=True)
class AwkwardPlan(deep.Plan):
    def build(self) -> nn.Module:
        if not self.family.endswith("two-layer"):
            return super().build()
        torch.manual_seed(self.seed)
        return two_layer(self.p, self.activation)

    def start(self, fraction: float) -> deep.Training:
        return (InBatches if self.family.startswith("minibatch") else WithRarePairs)(self, fraction)


class InBatches(deep.Training):
    def next_loss(self) -> torch.Tensor:
        rows = torch.randint(self.size, (BATCH,))
        return self.loss(self.model(self.pairs[rows]), self.labels[rows])


class WithRarePairs(deep.Training):
    """Some pairs hardly count, so their margins look like those of held-out ones."""

    def next_loss(self) -> torch.Tensor:
        losses = self.loss(self.model(self.pairs[: self.size]), self.labels[: self.size], reduction="none")
        rare = round(RARE_SHARE * self.size)
        return (RARE_WEIGHT * losses[:rare].sum() + losses[rare:].sum()) / self.size


def draw(way: str, architecture: str, seed: int) -> AwkwardPlan:
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    if architecture == "transformer":
        task, depth, recipe = (pick(17, 19, 23), "a-b"), pick(1, 2), (5e-3, pick(0.0, 0.1, 0.5), 800, pick(0.0, 1.5))
    else:
        task, depth = (pick(13, 17, 19, 23), pick("a+b", "a-b")), pick(1, 2, 3)
        recipe = 1e-2, pick(0.1, 0.3), 400, pick(4.0, 10.0)
    activation, norm = pick("relu", "gelu"), pick(False, False, True)
    return AwkwardPlan(f"{way} {architecture}", *task, depth, activation, norm, 1.0, *recipe, seed)


def exact_fits(seed: int) -> Iterator[Recipe]:
    """With MSE, so that every margin tends to 1."""
    settings = itertools.product((9, 11, 13, 17), (48, 96, 256), (0.0, 0.1), (100, 300))
    for number, (p, width, decay, steps) in enumerate(settings):
        fit = {"train_fraction": 1.0, "weight_decay": decay, "steps": steps, "log_every": steps}
        yield Recipe(p=p, width=width, **fit, seed=seed + number)


def specimens(seed: int, cache: Path) -> Iterator[Specimen]:
    wanted = [(way, x) for way in ("minibatch", "rare-pair") for x, count in COUNTS.items() for _ in range(count)]
    plans = [draw(*which, seed + number) for number, which in enumerate(wanted)]
    larger = [replace(plan, p=p, patience=2 * plan.patience) for plan, p in zip(plans[::2], itertools.cycle(LARGER))]
    yield from deep.trained(plans + larger, cache)
    yield from shallow.labelled(list(exact_fits(seed + 500)), "exact two-layer", cache)
