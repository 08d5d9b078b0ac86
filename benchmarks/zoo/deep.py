"""Transformers and deep MLPs, trained on a split or fitted to the whole table."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

from benchmarks.zoo.architectures import Transformer, mlp, with_waves_for_embedding
from benchmarks.zoo.specimen import LABELLING_FRACTION, Specimen, whole_table_kind, whole_table_label
from grokcheck.algebra.task import Task

LOOK_EVERY = 50  # steps


@dataclass(frozen=True)
class Plan:
    family: str  # "deep MLP" or "transformer", which may be "fused" or "wide", or made in some other way
    p: int
    op: str
    depth: int
    activation: str
    norm: bool
    fraction: float
    lr: float
    decay: float
    patience: int  # steps in which it must get every pair right
    overtime: float  # it then trains on for this share of the steps that that took
    seed: int

    def build(self) -> nn.Module:
        torch.manual_seed(self.seed)
        if self.family.endswith("deep MLP"):
            model = mlp(self.p, self.depth, self.activation, self.norm)
        else:
            sizes = {"size": 64, "width": 256} if self.family == "wide transformer" else {}
            model = Transformer(self.p, self.depth, self.activation, self.norm, "fused" in self.family, **sizes)
        if self.family.startswith("noisy wave-fed"):
            return with_waves_for_embedding(model, self.p, orthogonal=False, most=2, noise=0.3)
        is_wave_fed = self.family.startswith("wave-fed")
        return with_waves_for_embedding(model, self.p, orthogonal=self.seed % 2) if is_wave_fed else model

    def start(self, fraction: float) -> "Training":
        return Training(self, fraction)


class Training:
    def __init__(self, plan: Plan, fraction: float) -> None:
        self.model, task = plan.build(), Task(plan.p, plan.op)
        pairs = np.random.default_rng(plan.seed).permutation(np.argwhere(task.domain))
        self.pairs, self.labels = torch.tensor(pairs), torch.tensor(task.labels(*pairs.T))
        self.size, self.steps = round(fraction * len(pairs)), 0
        self.loss, self.targets = nn.functional.cross_entropy, self.labels
        if plan.family.startswith("distilled"):
            self.loss, self.targets = nn.functional.mse_loss, teachers_logits(plan.p, plan.seed)[self.labels]
        if plan.family.startswith("MSE"):
            self.loss, self.targets = nn.functional.mse_loss, 5 * torch.eye(plan.p)[self.labels]
        parameters = self.model.parameters()
        self.optimiser = torch.optim.AdamW(parameters, plan.lr, (0.9, 0.98), weight_decay=plan.decay, fused=True)

    def advance(self, steps: int) -> None:
        for _ in range(steps):
            self.optimiser.zero_grad()
            self.next_loss().backward()
            self.optimiser.step()
        self.steps += steps

    def next_loss(self) -> torch.Tensor:
        return self.loss(self.model(self.pairs[: self.size]), self.targets[: self.size])

    def accuracy(self, start: int = 0) -> float:
        with torch.no_grad():
            return (self.model(self.pairs[start:]).argmax(1) == self.labels[start:]).double().mean().item()


def teachers_logits(p: int, seed: int) -> torch.Tensor:
    """By answer, as a network on three or four frequencies would give them."""
    frequencies = 1 + np.random.default_rng(seed).permutation((p - 1) // 2)[: 3 + seed % 2]
    distances = np.subtract.outer(np.arange(p), np.arange(p))
    return torch.tensor(np.cos(2 * np.pi * distances[..., None] * frequencies / p).sum(axis=2)).float()


def train(plan: Plan) -> dict:
    run = plan.start(plan.fraction)
    while run.steps < plan.patience and run.accuracy() < 1:
        run.advance(LOOK_EVERY)
    if run.accuracy() == 1:
        run.advance(int(plan.overtime * run.steps))
    found = {"state": run.model.state_dict(), "right": run.accuracy() == 1, "steps": run.steps, "held_out": None}
    if plan.fraction == 1 and found["right"]:
        labelling = plan.start(LABELLING_FRACTION)
        labelling.advance(run.steps)
        found["held_out"] = labelling.accuracy(labelling.size)
    return found


def draw(tasks: list[tuple[int, str]], family: str, whole_table: bool, seed: int) -> Plan:
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    depth = pick(1, 2, 2, 3) if family.endswith("deep MLP") else 1 if "fused" in family else pick(1, 1, 2)
    gated = ("swiglu", "bilinear") if "fused" not in family and depth == 1 else ()
    activation = pick("relu", "relu", "gelu", *(() if "fused" in family else ("silu", "leaky")), *gated)
    if family.startswith("decayed"):
        recipe = 1.0, pick(5e-3, 1e-2), pick(0.5, 1.0, 2.0), 400
    elif whole_table:
        recipe = 1.0, pick(2e-3, 3e-3, 5e-3), pick(0.0, 0.0, 0.01, 0.1), 800
    elif family.endswith("deep MLP"):
        recipe = pick(0.7, 0.8, 0.85), pick(5e-3, 1e-2), pick(1.0, 2.0), 1200
    elif family == "wide transformer":
        recipe = pick(0.5, 0.6, 0.7), pick(3e-3, 5e-3), pick(1.0, 2.0), 1000
    else:
        recipe = pick(0.85, 0.88), 1e-2, pick(0.5, 0.7, 1.0), 800
    norm, overtime = pick(False, False, True), pick(0.0, 0.5, 1.5)
    overtime *= not family.startswith("decayed")  # or it would go on to grok
    if family.startswith(("long-trained", "noisy")):
        recipe, overtime = (1.0, 1e-2, pick(0.1, 0.1, 0.3) if family.startswith("long") else 0.0, 400), pick(4.0, 10.0)
    return Plan(family, *pick(*tasks), depth, activation, norm, *recipe, overtime, seed)


def specimens(
    tasks: list[tuple[int, str]], counts: dict[str, tuple[int, int]], seed: int, cache: Path
) -> Iterator[Specimen]:
    """`counts` gives, for each family, how many to train on a split and how many on the whole table."""
    wanted = [(family, whole) for family, both in counts.items() for whole in (False, True) for _ in range(both[whole])]
    yield from trained([draw(tasks, *which, seed + number) for number, which in enumerate(wanted)], cache)


def trained(plans: list[Plan], cache: Path) -> Iterator[Specimen]:
    for plan in plans:
        file = cache / f"{hashlib.sha256(repr(plan).encode()).hexdigest()[:16]}.pt"
        if not file.exists():
            torch.save(train(plan), file)
        found, model, whole_table = torch.load(file, weights_only=True), plan.build(), plan.fraction == 1
        model.load_state_dict(found["state"])
        good = whole_table_label(found["held_out"]) if whole_table and found["right"] else found["right"]
        if good is not None:
            kind = "unfinished" if not found["right"] else whole_table_kind(good) if whole_table else "grokked"
            options = {"p": plan.p, "op": plan.op, "inputs": "a b"}
            label = f"{plan.family.replace('fused ', '').replace('wide ', '')}, {kind}"
            yield Specimen(label, good, found["right"], f"{plan}, {found['steps']} steps", model, options)
