"""Figures of the searches for critical fractions."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter, ScalarFormatter

from grokcheck.experiments.scaling import LAWS, Scaling
from grokcheck.reports.figures.style import BLUE, GREY, ORANGE, SQUARE, styled
from grokcheck.training.run import Run


@styled
def searches(trials: Sequence[Run]) -> Figure:
    """Held-out accuracy against training fraction. Each seed tried fractions of its own, and so has its own line."""
    figure = Figure(SQUARE)
    axes = figure.subplots()
    for seed in sorted({run.recipe.seed for run in trials}):
        points = sorted((run.recipe.train_fraction, run.final["test_acc"]) for run in trials if run.recipe.seed == seed)
        axes.plot(*np.transpose(points), "o-", color=BLUE, alpha=0.5, mew=0, lw=0.8)
    axes.set(xlabel="training fraction", ylabel="held-out accuracy", ylim=(-0.03, 1.03))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


@styled
def critical_fractions(scaling: Scaling) -> Figure:
    """The critical fraction against the modulus, beside each law with its best factor."""
    found = [fraction.estimate() for fraction in scaling.fractions.values()]
    figure = Figure(SQUARE)
    axes = figure.subplots()
    axes.errorbar(
        scaling.moduli, [x.mean for x in found], [x.high - x.mean for x in found], fmt="o", color=BLUE, label="measured"
    )
    p = np.geomspace(scaling.moduli.min(), scaling.moduli.max())
    for (name, law), line, colour in zip(LAWS.items(), (":", "--"), (GREY, ORANGE), strict=True):
        axes.plot(p, scaling.fitted(law, p), line, color=colour, label=name)
    axes.set(xscale="log", xlabel="modulus $p$", ylabel="critical fraction", xticks=scaling.moduli, ylim=(0, None))
    axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.xaxis.set_minor_locator(NullLocator())
    axes.legend()
    return figure
