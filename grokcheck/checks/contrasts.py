"""Groups of runs as times to generalise, and what follows for each group and each two."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from grokcheck.checks.outcomes import GENERALISED, Curve
from grokcheck.readers.logs.groups import unit_of
from grokcheck.statistics import leads
from grokcheck.statistics.rates import exact_interval
from grokcheck.statistics.times import BEFORE_THE_LOG, NEVER, Estimate, Time, median, middle
from grokcheck.support.backends import Floats

ALPHA = 0.05


@dataclass(frozen=True)
class Cohort:
    """One group's runs."""

    name: str
    curves: list[Curve]
    times: list[Time]

    @property
    def unit(self) -> str:
        return unit_of(self.curves[0].log)

    @property
    def accepted(self) -> int:
        return sum(curve.accepted for curve in self.curves)

    @property
    def finished(self) -> int:
        return sum(time.by < math.inf for time in self.times)

    @property
    def rate(self) -> Estimate:
        return Estimate(self.accepted / len(self.curves), *exact_interval(self.accepted, len(self.curves)))

    @cached_property
    def median(self) -> Estimate:
        return median(self.times)


@dataclass(frozen=True)
class Contrast:
    """One group against a rival. `p` is corrected for the other contrasts, and `least_p` is the best it could be."""

    own: Cohort
    rival: Cohort
    speed_up: Estimate
    same_steps: bool
    ahead: Cohort  # the one whose lead `p` is about
    raw_p: float
    p: float
    least_p: float
    study: "Comparison"

    @property
    def name(self) -> str:
        return f"{self.own.name} vs {self.rival.name}"

    @property
    def significant(self) -> bool:
        return self.study.is_significant(self.p)

    @property
    def too_few(self) -> bool:
        return not self.study.is_significant(self.least_p)


class _Test(NamedTuple):
    ahead: Cohort
    p: float  # before any correction
    same_steps: bool


@dataclass(frozen=True)
class Comparison:
    """With `faster`, that group meets each other one in a one-sided test. Without, all meet, in two-sided tests."""

    runs: dict[str, list[Curve]]
    faster: str | None = None
    paired: bool = False
    alpha: float = ALPHA

    @cached_property
    def cohorts(self) -> list[Cohort]:
        coarsest = _coarsest([curve for curves in self.runs.values() for curve in curves])
        return [Cohort(name, curves, [time_of(x, coarsest) for x in curves]) for name, curves in self.runs.items()]

    @cached_property
    def contrasts(self) -> list[Contrast]:
        if self.faster is None:
            meetings = [(later, earlier) for earlier, later in itertools.combinations(self.cohorts, 2)]
        else:
            (named,) = (cohort for cohort in self.cohorts if cohort.name == self.faster)
            meetings = [(named, rival) for rival in self.cohorts if rival is not named]
        tests = [self._test(own, rival) for own, rival in meetings]
        corrected = leads.holm([test.p for test in tests])
        least = leads.holm([self._least_p(len(own.times), len(rival.times)) for own, rival in meetings])
        return [
            Contrast(
                own,
                rival,
                speed_up=self._speed_up(own, rival, test.same_steps),
                same_steps=test.same_steps,
                ahead=test.ahead,
                raw_p=test.p,
                p=p,
                least_p=least_p,
                study=self,
            )
            for (own, rival), test, p, least_p in zip(meetings, tests, corrected, least, strict=True)
        ]

    @property
    def method(self) -> str:
        test = "sign test on paired runs" if self.paired else "rank-sum permutation test"
        correction = f", Holm-corrected for {len(self.contrasts)} comparisons" if len(self.contrasts) > 1 else ""
        return f"{'two' if self.faster is None else 'one'}-sided {test}{correction}"

    @property
    def runs_needed(self) -> int | None:
        """The fewest runs in each group with which a lead could be significant."""
        enough = (n for n in range(1, 51) if self.is_significant(len(self.contrasts) * self._least_p(n, n)))
        return next(enough, None)

    def is_significant(self, p: float) -> bool:
        return p < self.alpha * (1 - 1e-9)

    def _test(self, own: Cohort, rival: Cohort) -> _Test:
        same_steps = _logged_alike([*own.curves, *rival.curves])
        forward = leads.lead_p(own.times, rival.times, paired=self.paired, same_steps=same_steps)
        if self.faster is not None:
            return _Test(own, forward, same_steps)
        backward = leads.lead_p(rival.times, own.times, paired=self.paired, same_steps=same_steps)
        return _Test(own if forward <= backward else rival, min(1.0, 2 * min(forward, backward)), same_steps)

    def _least_p(self, own: int, rival: int) -> float:
        return leads.least_p(own, rival, paired=self.paired) * (2 if self.faster is None else 1)

    def _speed_up(self, own: Cohort, rival: Cohort, same_steps: bool) -> Estimate:
        """The ratio of the medians, as the coarsest log would have shown them."""
        times = [own.times, rival.times]
        if not same_steps:
            steps = _coarsest([*own.curves, *rival.curves])
            times = [[_as_logged_at(steps, time) for time in group] for group in times]
        mine, theirs = map(middle, times)
        ratio = theirs / mine if mine and theirs else None
        return leads.speed_up(ratio, own.times, rival.times, paired=self.paired)


def time_of(curve: Curve, coarsest: Floats) -> Time:
    """When a run generalised. A touch of the threshold that the coarsest log would have missed only bounds that."""
    series, first = curve.held_out.series, curve.generalise_step
    if first is None:
        return NEVER if _broke_down(curve) else Time(float(series.steps[-1]))
    at = int(np.searchsorted(series.steps, first))
    after = float(series.steps[at - 1]) if at else BEFORE_THE_LOG
    if curve.outcome not in GENERALISED or not curve.complete or curve.may_be_zero_output:
        return Time(after, retracted=first)
    steps, reached = series.steps[at:], series.reaches(curve.threshold)[at:]
    next_look = np.searchsorted(coarsest, steps)
    looked_at = (next_look == len(coarsest)) | np.append(np.diff(next_look) > 0, True)
    if not len(seen := np.flatnonzero(reached & looked_at)):
        return Time(after, retracted=first)
    return Time(after, float(steps[np.flatnonzero(~reached[: seen[0]]).max(initial=-1) + 1]))


def _broke_down(curve: Curve) -> bool:
    """A run whose training goes on being logged may only have lost its evaluations, and is merely unfinished."""
    log = curve.log
    return log.diverged_at is not None and any(x.steps[-1] <= log.diverged_at for x in (log.train, log.loss) if x)


def _coarsest(curves: list[Curve]) -> Floats:
    """The steps of the longest of the logs that have the widest usual interval."""

    def coarseness(steps: Floats) -> tuple[float, float]:
        gaps = np.sort(np.diff(steps))
        return gaps[len(gaps) // 2] if len(gaps) > 1 else 0, steps[-1]

    return max((curve.held_out.series.steps for curve in curves), key=coarseness)


def _logged_alike(curves: list[Curve]) -> bool:
    """Whether all were evaluated at the same steps. A last evaluation may fall between them, unless it decides."""
    longest = max((curve.held_out.series.steps for curve in curves), key=len)
    for curve in curves:
        steps = curve.held_out.series.steps
        steps = steps if curve.generalise_step == steps[-1] else steps[:-1]
        if not np.array_equal(steps, longest[: len(steps)]):
            return False
    return True


def _as_logged_at(steps: Floats, time: Time) -> Time:
    if time.by > steps[-1]:
        return time
    likely = time.by if time.by in steps else (max(time.after, 0) + time.by) / 2
    return Time(time.after, float(steps[np.searchsorted(steps, likely)]))
