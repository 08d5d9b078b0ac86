"""One group's times: what is known of each, and their median."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from grokcheck.statistics.rates import CONFIDENCE
from grokcheck.support.backends import Floats

BEFORE_THE_LOG = -1.0  # the `after` of a run that had generalised at its first entry


class Time(NamedTuple):
    """A time in (after, by]. Both are infinite for a run that can never finish, and `by` for one that has not.

    `retracted` is the step at which a run seemed to finish, if that did not last. Its `by` is infinite too.
    """

    after: float
    by: float = math.inf
    retracted: float = math.inf

    @property
    def is_unfinished(self) -> bool:
        return self.after < self.by == self.retracted == math.inf


NEVER = Time(math.inf)


@dataclass(frozen=True)
class Estimate:
    """`value` is None where too few runs finished. `confidence` is under 95% where no wider interval exists."""

    value: float | None
    low: float
    high: float
    confidence: float = CONFIDENCE

    @property
    def is_full(self) -> bool:
        return self.confidence >= CONFIDENCE


def share_finished(times: list[Time]) -> tuple[Floats, Floats]:
    """Kaplan and Meier's curve: the steps at which runs finished, and the share finished by each.

    Only an unfinished run leaves the count when its log ends. One that failed stays in it for good.
    """
    ends = np.sort([time.after if time.is_unfinished else time.by for time in times])
    steps, counts = np.unique([time.by for time in times if time.by < math.inf], return_counts=True)
    waiting = len(times) - np.searchsorted(ends, steps)
    return steps, 1 - np.cumprod(1 - counts / waiting)


def middle(times: list[Time]) -> float | None:
    """The median of that curve, which is the usual one where every run finished."""
    steps, shares = share_finished(times)
    past = steps[shares > 0.5 + 1e-9]
    return float(steps[shares > 0.5 - 1e-9][0] + past[0]) / 2 if len(past) else None


def median(times: list[Time]) -> Estimate:
    """The interval runs between order statistics, with each time at its earliest and at its latest."""
    earliest, latest = np.array(times)[:, :2].T
    return between_ranks(middle(times), np.maximum(earliest, 0), latest, coin_tails(len(times)))


def between_ranks(value: float | None, lows: Floats, highs: Floats, tails: Floats) -> Estimate:
    """From the kth least of `lows` to the kth greatest of `highs`. `tails[k - 1]` is the chance that one end misses."""
    left_out = max(int(np.count_nonzero(tails <= (1 - CONFIDENCE) / 2 + 1e-12)) - 1, 0)
    confidence = min(CONFIDENCE, 1 - 2 * float(tails[left_out]))
    if confidence <= 0:
        return Estimate(value, 0.0, math.inf)
    low, high = float(np.sort(lows)[left_out]), float(np.sort(highs)[-1 - left_out])
    if value is not None:
        low, high = min(low, value), max(high, value)
    return Estimate(value, low, high, confidence)


def coin_tails(tosses: int) -> Floats:
    """The chance of at most 0, 1, ... heads."""
    ways, total, tails = 1, 0, []
    for heads in range(tosses + 1):
        total += ways
        tails.append(total / 2**tosses)
        ways = ways * (tosses - heads) // (heads + 1)
    return np.array(tails)
