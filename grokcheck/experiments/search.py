"""Finds the least training fraction that is enough, by bisection. It is told no law and no guess."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from grokcheck.experiments.estimates import Bracketed

BRACKET = (0.05, 0.95)  # of training fractions, whatever the modulus
RESOLUTION = 0.025  # the search ends once a bracket's top is within this share of its bottom

Trial = Callable[[Mapping[int, float]], Sequence[bool]]  # from a fraction for each seed, whether each was enough


def least_fraction(is_enough: Trial, seeds: Sequence[int], pairs: int) -> Bracketed:
    """For each seed, a bracket from a fraction of `pairs` that fell short to one that was enough.

    It is NaN for a seed whose trials all went one way. The seeds go in step, so that they can be trained together.
    """
    fewest, most = (round(fraction * pairs) for fraction in BRACKET)
    short, enough = dict.fromkeys(seeds, fewest), dict.fromkeys(seeds, most)
    while trials := {seed: size for seed in seeds if (size := _halfway(short[seed], enough[seed]))}:
        outcomes = is_enough({seed: size / pairs for seed, size in trials.items()})
        for (seed, size), was_enough in zip(trials.items(), outcomes, strict=True):
            (enough if was_enough else short)[seed] = size
    low = np.array([size if size > fewest else np.nan for size in short.values()])
    high = np.array([size if size < most else np.nan for size in enough.values()])
    return Bracketed.between(low / pairs, high / pairs)


def _halfway(short: int, enough: int) -> int | None:
    """The number of pairs to try next, halfway in logarithms; None if the bracket is narrow enough."""
    if enough - short <= max(1, RESOLUTION * short):
        return None
    return max(short + 1, round(math.sqrt(short * enough)))
