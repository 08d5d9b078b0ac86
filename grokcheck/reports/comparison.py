"""The cells of a comparison's table, as LaTeX."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from grokcheck.checks.comparison import factor, level, steps
from grokcheck.checks.contrasts import Cohort, Comparison, Contrast
from grokcheck.reports import tex
from grokcheck.statistics.times import Estimate

CAPTION = (
    "Left: each run's held-out curve, up to 30 a group. Right: the share of runs that have generalised "
    "(Kaplan and Meier). A tick ends an unfinished run, and a cross one that diverged or fell back."
)


@dataclass(frozen=True)
class Table:
    study: Comparison

    @property
    def groups(self) -> list[list[str]]:
        return [_group(cohort) for cohort in self.study.cohorts]

    @property
    def contrasts(self) -> list[list[str]]:
        return [_contrast(contrast) for contrast in self.study.contrasts]

    @property
    def has_long_names(self) -> bool:
        return any(len(contrast.name) > 24 for contrast in self.study.contrasts)

    @property
    def accepted(self) -> str:
        accept = self.study.cohorts[0].curves[0].accept
        return accept[0].capitalize() if len(accept) == 1 else "Accepted"

    @property
    def note(self) -> str:
        few = " A dagger marks too few seeds for significance." if any(x.too_few for x in self.study.contrasts) else ""
        return tex.text(
            "Intervals are 95% unless marked. Unfinished runs are censored. A dash stands for a median that "
            f"was not reached. The p-value is from a {self.study.method}.{few}"
        )


def _group(group: Cohort) -> list[str]:
    runs = len(group.curves)
    rate = f"{group.accepted}/{runs} {_interval(group.rate, '{:.2f}'.format)}"
    return [tex.text(group.name), rate, _estimate(group.median, steps)]


def _contrast(two: Contrast) -> list[str]:
    p = tex.value(float(f"{two.p:.3g}")) + (r"$^\dagger$" if two.too_few else "")
    return [tex.text(two.name), _estimate(two.speed_up, factor), p]


def _estimate(found: Estimate, shown: Callable[[float], str]) -> str:
    return f"{'--' if found.value is None else shown(found.value)} {_interval(found, shown)}"


def _interval(found: Estimate, shown: Callable[[float], str]) -> str:
    low, high = (r"$\infty$" if end == math.inf else shown(end) if end else "0" for end in (found.low, found.high))
    return f"({low} to {high}" + (")" if found.is_full else f"; {tex.text(level(found))})")
