"""Clopper and Pearson's exact bounds on a chance, from a count of events."""

CONFIDENCE = 0.95


def exact_interval(successes: int, trials: int) -> tuple[float, float]:
    tail = (1 - CONFIDENCE) / 2
    return 1 - _greatest_chance(trials - successes, trials, tail), _greatest_chance(successes, trials, tail)


def error_bound(wrong: int, drawn: int) -> float:
    """One-sided."""
    return _greatest_chance(wrong, drawn, 1 - CONFIDENCE)


def _greatest_chance(events: int, trials: int, tail: float) -> float:
    """The one under which this many events or fewer have the probability `tail`."""
    from scipy.special import betaincinv

    return 1.0 if events == trials else float(betaincinv(events + 1, trials - events, 1 - tail))
