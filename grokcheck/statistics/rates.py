"""Clopper and Pearson's exact bounds on a chance, from a count of events."""

import math

import numpy as np

CONFIDENCE = 0.95


def exact_interval(successes: int, trials: int) -> tuple[float, float]:
    tail = (1 - CONFIDENCE) / 2
    return 1 - _greatest_chance(trials - successes, trials, tail), _greatest_chance(successes, trials, tail)


def error_bound(wrong: int, drawn: int) -> float:
    """One-sided."""
    return _greatest_chance(wrong, drawn, 1 - CONFIDENCE)


def _greatest_chance(events: int, trials: int, tail: float) -> float:
    """The one under which this many events or fewer have the probability `tail`.

    SciPy's `betaincinv` gives it too, but takes longer to import than a comparison takes to run. The logarithm of
    that probability is concave in the log-odds, so Newton's method converges from anywhere.
    """
    if events == trials:
        return 1.0
    counts = np.arange(events + 1)
    log_ways = np.append(0, np.cumsum(np.log((trials - counts[:-1]) / counts[1:])))
    odds, step = math.log((events + 1) / (trials - events)), math.inf  # as a logarithm
    while abs(step) > 1e-8:  # the error after a step is about its square
        log_terms = log_ways + counts * odds - trials * math.log1p(math.exp(odds))
        terms = np.exp(log_terms - (largest := log_terms.max()))
        slope = terms @ counts / terms.sum() - trials * _chance(odds)
        step = (largest + math.log(terms.sum() / tail)) / slope
        odds -= step
    return _chance(odds)


def _chance(log_odds: float) -> float:
    return 1 / (1 + math.exp(-log_odds))
