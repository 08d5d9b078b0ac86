"""The runs behind the claims, and how a figure over seeds becomes a verdict."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import stdtrit

from grokcheck.algebra.task import twin_free
from grokcheck.checks.catalogue import Finding
from grokcheck.checks.outcomes import LEARNT
from grokcheck.networks.evaluation import evaluate
from grokcheck.results import Status
from grokcheck.support import files
from grokcheck.support.backends import Device, Floats
from grokcheck.training.recipe import Recipe
from grokcheck.training.run import Run
from grokcheck.training.sweeps import run_all

SMALL = {"p": 23, "width": 128}


@dataclass(frozen=True)
class Scale:
    seeds: int
    main: dict[str, Any]  # a run that groks under the default recipe
    corrupted: dict[str, Any]
    moduli: tuple[int, ...]
    patience: int  # steps in which a run must generalise to count as above the critical fraction


QUICK = Scale(
    5,
    {**SMALL, "train_fraction": 0.55, "steps": 2000},
    {"p": 47, "width": 256, "train_fraction": 0.6, "steps": 1000},
    (13, 17, 23, 31),
    2000,
)
FULL = Scale(
    8,
    {"p": 97, "width": 512, "train_fraction": 0.25, "steps": 2000},
    {"p": 97, "width": 512, "train_fraction": 0.5, "steps": 1000},
    (13, 23, 31, 47, 71, 97),
    3000,
)


@dataclass(frozen=True)
class Scan:
    """Held-out accuracy against training fraction. A seed's smaller splits lie within its larger ones."""

    fractions: Floats
    runs: list[Run]  # every seed of each fraction in turn

    @property
    def resolution(self) -> float:
        return float(self.fractions[1] - self.fractions[0])

    def crossing(self, level: float = LEARNT) -> Floats:
        """For each seed, the middle of the gap in which accuracy first reaches a level; NaN if outside."""
        accuracy = np.reshape([run.final["test_acc"] for run in self.runs], (len(self.fractions), -1))
        first = (accuracy >= level).argmax(axis=0)
        return np.where(first > 0, self.fractions[first] - self.resolution / 2, np.nan)


@dataclass
class Study:
    """Trains what the claims ask for, once."""

    scale: Scale
    seed: int = 0
    directory: files.PathLike | None = None
    device: Device = None
    trained: dict[Recipe, Run] = field(default_factory=dict)
    shown: dict[str, Any] = field(default_factory=dict)  # runs worth a figure, by name

    def runs(self, *variants: dict[str, Any], **options: Any) -> list[Run]:
        """A run for each seed, of each variant in turn."""
        seeds = range(self.seed, self.seed + self.scale.seeds)
        recipes = [Recipe(**options | variant, seed=seed) for variant in variants or ({},) for seed in seeds]
        done = run_all([x for x in recipes if x not in self.trained], None, self.directory, self.device)
        if done.failures:
            raise RuntimeError(done.failures[0][1])
        self.trained |= {run.recipe: run for run in done}
        return [self.trained[recipe] for recipe in recipes]

    def scan(self, fractions: Any, **options: Any) -> Scan:
        fractions = np.round(fractions, 4)
        settings = {"steps": self.scale.patience, "log_every": 100, "stop_at": LEARNT} | options
        return Scan(fractions, self.runs(*({"train_fraction": x} for x in fractions), **settings))


def twin_free_accuracy(run: Run) -> float:
    network, task = run.network, run.task
    correct = evaluate(network.blocks(), task, rounding=network.rounding()).correct
    return float(correct[twin_free(task.mask(run.train_pairs)) & task.domain].mean())


@dataclass(frozen=True)
class Estimate:
    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.mean:.3g} [{self.low:.3g}, {self.high:.3g}]"


def estimate(values: Any, *, ratio: bool = False, resolution: float = 0.0) -> Estimate:
    """The mean over seeds and its 95% Student interval, widened by the resolution of the measurement.
    A ratio is averaged in logarithms. One NaN makes it all NaN: no seed is dropped."""
    with np.errstate(all="ignore"):
        sample = np.log(values) if ratio else np.asarray(values, float)
        half = stdtrit(len(sample) - 1, 0.975) * sample.std(ddof=1) / math.sqrt(len(sample)) + resolution
        ends = sample.mean() + np.array([0, -half, half]) if np.isfinite(half) else np.full(3, np.nan)
    return Estimate(*(np.exp(ends) if ratio else ends).tolist())


def verdict(found: Estimate, what: str, low: float = -math.inf, high: float = math.inf, note: str = "") -> Finding:
    """Pass if the interval lies within the claimed range, fail if it lies outside, and else undecided."""
    claimed = (
        f"above {low:.3g}" if high == math.inf else f"below {high:.3g}" if low == -math.inf else f"{low:g} to {high:g}"
    )
    inside, outside = low < found.low and found.high < high, found.high <= low or found.low >= high
    status = Status.PASS if inside else Status.FAIL if outside else Status.UNDECIDED
    figure = "not reached by every seed" if math.isnan(found.mean) else found
    message = f"{what}: {figure} (claim: {claimed})" + f"\n{note}" * bool(note)
    return Finding(status, found.mean, message, {"interval": [found.low, found.high]}, [low, high])
