"""A figure that was measured once for each seed, and its interval."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from grokcheck.support.backends import Floats

INTERVALS = "95% Student, over the seeds; a ratio of steps or losses is averaged in logarithms"


@dataclass(frozen=True)
class Estimate:
    mean: float
    low: float
    high: float
    by_seed: tuple[float, ...]

    def __str__(self) -> str:
        if math.isnan(self.mean):
            return "not reached by every seed"
        return f"{self.mean:.3g} [{self.low:.3g}, {self.high:.3g}]"


def estimate(values: ArrayLike, *, ratio: bool = False, resolution: float = 0.0) -> Estimate:
    """The mean over seeds and its 95% Student interval, widened on each side by `resolution`.

    A ratio is averaged in logarithms. One NaN makes it all NaN: no seed is dropped.
    """
    by_seed = np.asarray(values, float)
    with np.errstate(all="ignore"):
        sample = np.log(by_seed) if ratio else by_seed
        half = stdtrit(len(sample) - 1, 0.975) * sample.std(ddof=1) / math.sqrt(len(sample)) + resolution
        ends = sample.mean() + np.array([0, -half, half]) if np.isfinite(half) else np.full(3, np.nan)
    mean, low, high = (np.exp(ends) if ratio else ends).tolist()
    return Estimate(mean, low, high, tuple(by_seed.tolist()))


@dataclass(frozen=True)
class Bracketed:
    """For each seed, a value that is known only to lie within `radius` of `middle`."""

    middle: Floats
    radius: Floats

    @classmethod
    def between(cls, low: Floats, high: Floats) -> "Bracketed":
        return cls((low + high) / 2, (high - low) / 2)

    def log(self) -> "Bracketed":
        return Bracketed.between(np.log(self.middle - self.radius), np.log(self.middle + self.radius))

    def __sub__(self, other: "Bracketed") -> "Bracketed":
        return Bracketed(self.middle - other.middle, self.radius + other.radius)

    def estimate(self) -> Estimate:
        """Seeds share their first trials, and so their errors need not cancel: the whole radius is added."""
        return estimate(self.middle, resolution=float(self.radius.mean()))
