"""Runs with random settings, each read by a `Monitor` at its fit and at a few moments after it."""

import hashlib
import json
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import nn

import grokcheck
from benchmarks.zoo import deep, shallow
from benchmarks.zoo.architectures import Transformer
from grokcheck.algebra.task import Task, twin_free
from grokcheck.following.phases import LEARNT
from grokcheck.support.backends import Floats, Ints
from grokcheck.training.run import Run

P, BUDGET, LOOK_EVERY = 19, 2000, 10  # the last two in steps
MOMENTS = (1.0, 1.5, 2.0, 4.0, 8.0)  # multiples of the step of the fit
TASK = Task(P, "a+b")
Measures = dict[str, float]


@dataclass(frozen=True)
class Settings:
    family: str  # "two-layer" or "transformer"
    seed: int
    fraction: float
    lr: float
    decay: float
    width: int
    activation: str = "relu"
    loss: str = "cross-entropy"

    @classmethod
    def drawn(cls, family: str, seed: int) -> "Settings":
        rng = np.random.default_rng([seed, family == "transformer"])

        def spread(low: float, high: float) -> float:
            return math.exp(rng.uniform(math.log(low), math.log(high)))

        if family == "transformer":
            return cls(
                family, seed, rng.uniform(0.6, 0.85), spread(3e-3, 1.2e-2), spread(0.5, 2.5), round(spread(64, 160))
            )
        kind = [("square", "mse"), ("square", "cross-entropy"), ("relu", "cross-entropy")][rng.integers(3)]
        return cls(
            family, seed, rng.uniform(0.4, 0.75), spread(3e-3, 2e-2), spread(0.3, 3), round(spread(64, 256)), *kind
        )


@dataclass
class Course:
    """A run ends when it groks, or with the budget."""

    fit: int | None = None
    grok: int | None = None
    readings: list[Measures] = field(default_factory=list)  # one for each of MOMENTS that it reached
    held_out: list[float] = field(default_factory=list)  # the accuracy at every look

    def look(self, step: int, train_acc: float, test_acc: float, read: Callable[[], Measures]) -> None:
        self.held_out.append(test_acc)
        if self.fit is None and train_acc >= LEARNT:
            self.fit = step
        if test_acc >= LEARNT:
            self.grok = step
        elif self.fit is not None:
            for moment in MOMENTS[len(self.readings) :]:
                if step >= moment * self.fit:
                    self.readings.append(read() | {"step": step})


@dataclass(frozen=True)
class _PlanOfWidth(deep.Plan):
    width: int

    def build(self) -> nn.Module:
        torch.manual_seed(self.seed)
        return Transformer(self.p, self.depth, self.activation, self.norm, width=self.width)


def _twin_free_accuracy(logits: Floats, train: Ints) -> Measures:
    right = logits.argmax(-1).reshape(P, P) == TASK.table
    return {"twin_free_acc": float(right[twin_free(TASK.mask(train))].mean())}


def _two_layer(x: Settings) -> Course:
    course = Course()

    def look(run: Run) -> None:
        def read() -> Measures:
            measures = grokcheck.Monitor(run.network, train=run.train_pairs)(run.step)
            return measures | _twin_free_accuracy(shallow.plain_logits(run.network), run.train_pairs)

        course.look(run.step, float(run.history["train_acc"][-1]), float(run.history["test_acc"][-1]), read)

    grokcheck.train(
        p=P, width=x.width, train_fraction=x.fraction, lr=x.lr, weight_decay=x.decay, activation=x.activation,
        loss=x.loss, seed=x.seed, steps=BUDGET, log_every=LOOK_EVERY, stop_at=LEARNT, on_log=look, progress=False,
    )  # fmt: skip
    return course


def _transformer(x: Settings) -> Course:
    plan = _PlanOfWidth(
        x.family, P, "a+b", 1, x.activation, False, x.fraction, x.lr, x.decay, BUDGET, 0, x.seed, x.width
    )
    run, course = deep.Training(plan, x.fraction), Course()
    train, every_pair = run.pairs[: run.size].numpy(), torch.cartesian_prod(torch.arange(P), torch.arange(P))
    monitor, trained = grokcheck.Monitor(run.model, p=P, inputs="a b", train=train), TASK.mask(train)

    def logits() -> Floats:
        return np.asarray(run.model(every_pair).detach())

    def read() -> Measures:
        return monitor(run.steps) | _twin_free_accuracy(logits(), train)

    while True:
        right = logits().argmax(1).reshape(P, P) == TASK.table
        course.look(run.steps, float(right[trained].mean()), float(right[~trained].mean()), read)
        if course.grok is not None or run.steps == BUDGET:
            return course
        run.advance(LOOK_EVERY)


def course(settings: Settings, cache: Path) -> Course:
    identity = repr((settings, P, BUDGET, LOOK_EVERY, MOMENTS))
    file = cache / f"{hashlib.sha256(identity.encode()).hexdigest()[:16]}.json"
    if not file.exists():
        train = _transformer if settings.family == "transformer" else _two_layer
        file.write_text(json.dumps(asdict(train(settings))))
    return Course(**json.loads(file.read_text()))
