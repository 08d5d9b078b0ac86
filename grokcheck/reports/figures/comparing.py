"""The figure of a comparison."""

import itertools
import math
import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from grokcheck.checks.contrasts import Cohort, Comparison
from grokcheck.errors import InputError
from grokcheck.reports.figures.style import BLUE, GREY, INK, ORANGE, WIDE, styled
from grokcheck.results import Report
from grokcheck.statistics.times import share_finished

_COLOURS = (BLUE, ORANGE, "#009e73", INK, "#cc79a7", "#e69f00", "#56b4e9")
_DASHES = ("-", "--", "-.", ":")
_MOST_CURVES = 30  # drawn for each group


@styled
def comparison(report: Report | Comparison) -> Figure:
    """Every group's held-out curves, and the share of its runs that have generalised, for a report of `compare`."""
    sources = report.sources.values() if isinstance(report, Report) else [report]
    found = [source for source in sources if isinstance(source, Comparison)]
    if len(found) != 1:
        raise InputError("this figure needs the report that `compare` returned; a saved one holds no curves")
    groups = found[0].cohorts
    names = [textwrap.fill(group.name, 28).replace("$", r"\$") for group in groups]
    columns = min(len(groups), 4 if max(map(len, names)) <= 12 else 2)
    figure = Figure((WIDE[0], WIDE[1] + 0.2 * math.ceil(len(groups) / columns)))
    left, right = figure.subplots(1, 2, sharex=True)
    lines = []
    for group, colour, dashes in zip(groups, itertools.cycle(_COLOURS), itertools.cycle(_DASHES)):
        for curve in group.curves[:_MOST_CURVES]:
            series = curve.log.held_out or curve.log.held_out_loss
            left.plot(series.steps, series.values, dashes, color=colour, lw=0.8, alpha=0.7)
        lines.append(_finished(right, group, colour, dashes))
    first = groups[0].curves[0]
    if first.log.held_out:
        left.axhline(first.threshold, color=GREY, lw=0.5, zorder=0)
    else:
        left.set_yscale("log")
    right.axhline(0.5, color=GREY, lw=0.5, zorder=0)
    left.set(xlabel=groups[0].unit, ylabel=first.held_out.name)
    right.set(xlabel=groups[0].unit, ylabel="runs generalised")
    for axes in (left, right) if first.log.held_out else (right,):
        axes.set_ylim(-0.04, 1.04)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    _time_axis(left, groups)
    figure.legend(lines, names, loc="outside upper center", ncols=columns)
    return figure


def _finished(axes: Axes, group: Cohort, colour: str, dashes: str) -> Line2D:
    """A tick marks where an unfinished run ends, and a cross where one that failed does."""
    steps, shares = share_finished(group.times)
    ends = np.array([curve.held_out.series.steps[-1] for curve in group.curves])
    shares = np.append(0, shares)
    (line,) = axes.step([0, *steps, ends.max()], [*shares, shares[-1]], dashes, where="post", color=colour)
    unfinished = np.array([time.is_unfinished for time in group.times])
    failed = np.array([time.by == math.inf for time in group.times]) & ~unfinished
    for marked, marker, size in ((ends[unfinished], "|", 8), (ends[failed], "x", 5)):
        axes.plot(marked, shares[np.searchsorted(steps, marked, side="right")], marker, color=colour, ms=size)
    return line


def _time_axis(axes: Axes, groups: list[Cohort]) -> None:
    """Logarithmic where the first run to generalise would otherwise be lost at the left edge."""
    end = max(curve.held_out.series.steps[-1] for group in groups for curve in group.curves) or 1
    first = min((time.by for group in groups for time in group.times if time.by > 0), default=end)
    if end > 20 * first:
        axes.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(first / 3)), linscale=0.4)
        axes.set_xlim(0, 1.2 * end)
    else:
        axes.set_xlim(0, 1.03 * end)
        axes.locator_params(axis="x", nbins=4)
