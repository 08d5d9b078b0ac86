"""How often `compare` raises a false alarm, and how often its intervals hold the truth.

    python -m benchmarks.comparison [TRIALS]

Times are log-normal with median 1,000 and sigma 0.5. Each group watches them under its own budget and logging
interval. The runs go through `Comparison` as curves, as they do after reading.
"""

import math
import sys
from dataclasses import dataclass

import numpy as np

from grokcheck.checks.contrasts import Comparison
from grokcheck.checks.outcomes import Curve
from grokcheck.readers.logs import Log, Series

MEDIAN, SIGMA, LONG = 1000.0, 0.5, 8000


@dataclass(frozen=True)
class Design:
    """The first of each pair of settings is that of the group named as faster, and the second that of the others."""

    name: str
    seeds: int = 5
    groups: int = 2
    budget: tuple[int, int] = (LONG, LONG)
    every: tuple[int, int] = (20, 20)
    killed: tuple[float, float] = (0, 0)  # the share of runs that are cut short, at a random step
    diverged: float = 0
    collapsed: float = 0
    touches: float = 0  # the share of entries that touch the threshold before the run's time
    stop_early: bool = False
    paired: bool = False


DESIGNS = [
    Design("4 seeds", 4),
    Design("5 seeds"),
    Design("20 seeds", 20),
    Design("60 seeds, shuffled", 60),
    Design("heavy ties", 10, every=(500, 500)),
    Design("70% censored", 10, budget=(760, 760)),
    Design("longer budget", 10, budget=(LONG, 900)),
    Design("shorter budget", 10, budget=(900, LONG)),
    Design("rivals cut short", 10, killed=(0, 0.5)),
    Design("both cut short", 10, budget=(1200, 1200), killed=(0.3, 0.3)),
    Design("finer log", 10, every=(10, 250)),
    Design("finer log, noisy curve", 10, every=(10, 250), touches=0.03),
    Design("stopped on generalising", 10, budget=(1400, 1400), stop_early=True),
    Design("diverged and collapsed", 10, diverged=0.2, collapsed=0.1),
    Design("3 groups", 5, 3),
    Design("4 groups, censored, ties", 8, 4, budget=(1200, 1200), every=(200, 200)),
    Design("5 pairs", paired=True),
    Design("12 pairs, unequal budgets", 12, budget=(LONG, 1000), diverged=0.1, paired=True),
]


def curve(rng, time, design, side):
    end = design.budget[side] * (rng.uniform(0.1, 1) if rng.random() < design.killed[side] else 1)
    steps = np.arange(0, end + 1, design.every[side], dtype=float)
    held_out = np.where(steps >= time, 1.0, 0.0)
    if design.touches:
        held_out[(steps > time / 2) & (rng.random(len(steps)) < design.touches)] = 1
    fate, diverged_at = rng.random(), None
    if fate < design.diverged:
        steps, held_out, diverged_at = steps[:3], np.zeros(3), steps[3]
    elif fate < design.diverged + design.collapsed:
        held_out[-2:] = 0
    elif design.stop_early and held_out.any():
        steps, held_out = steps[: held_out.argmax() + 1], held_out[: held_out.argmax() + 1]
    train = Series(steps, np.ones(len(steps)))
    return Curve(Log(train, Series(steps, held_out), Series(), Series(), steps[-1], diverged_at))


def runs(rng, design, speed_up=1.0):
    """Paired runs share half of their variance."""
    shared = rng.standard_normal(design.seeds)
    groups = {}
    for group in range(design.groups):
        own = rng.standard_normal(design.seeds)
        times = MEDIAN * np.exp(SIGMA * ((own + shared) / math.sqrt(2) if design.paired else own))
        groups[str(group)] = [curve(rng, x / (1 if group else speed_up), design, min(group, 1)) for x in times]
    return groups


def trial(rng, design):
    """With no true difference: a false lead for the named group, and for any. Then, with the named group twice as
    fast: a pass, and whether its intervals missed, each with the chance of that which they state."""
    alike = runs(rng, design)
    alarms = [any(x.significant for x in Comparison(alike, name, design.paired).contrasts) for name in ("0", None)]
    study = Comparison(runs(rng, design, 2.0), "0", design.paired)
    found = [study.contrasts[0].speed_up, study.cohorts[1].median]
    truths = [2.0, true_median(design)]
    misses = [not x.low <= truth <= x.high for x, truth in zip(found, truths, strict=True)]
    return *alarms, all(x.significant for x in study.contrasts), *misses, *(1 - x.confidence for x in found)


def true_median(design):
    """Of the times at which runs first generalise for good; those that diverge never do."""
    from scipy.special import ndtri

    return MEDIAN * math.exp(SIGMA * ndtri(0.5 / (1 - design.diverged)))


def rates(design, trials, seed=0):
    rng = np.random.default_rng(seed)
    return np.mean([trial(rng, design) for _ in range(trials)], axis=0)


if __name__ == "__main__":
    print("| Design | Runs | False lead, named | False lead, any | Power | Speed-up covered | Median covered |")
    print("|---|---|---|---|---|---|---|")
    for design in DESIGNS:
        named, any_two, power, *rest = rates(design, int(sys.argv[1]) if sys.argv[1:] else 1000)
        covered = [
            f"{1 - missed:.1%}" + f" (states {1 - stated:.1%})" * bool(stated > 0.0501)
            for missed, stated in zip(rest[:2], rest[2:], strict=True)
        ]
        cells = [design.name, f"{design.groups} x {design.seeds}", f"{named:.1%}", f"{any_two:.1%}", f"{power:.0%}"]
        print(f"| {' | '.join([*cells, *covered])} |", flush=True)
