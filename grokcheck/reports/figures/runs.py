"""Figures of training."""

from collections.abc import Iterable

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from grokcheck.errors import InputError
from grokcheck.readers.logs import Log, Series, read_log
from grokcheck.reports.figures.style import BLUE, INK, ORANGE, SQUARE, WIDE, step_axis, styled
from grokcheck.training.run import Run


@styled
def curves(run: object) -> Figure:
    """Accuracy against step, and loss where it was logged, for a run or anything `audit_curves` reads."""
    panels: dict[str, tuple[Series, ...]]
    if isinstance(run, Run):  # which has no held-out pairs if it trained on them all
        steps, splits = run.history["step"], ("train", "test") if run.recipe.train_fraction < 1 else ("train",)
        columns = {"accuracy": "acc", "loss": "loss"}
        panels = {
            name: tuple(Series(steps, run.history[f"{x}_{end}"]) for x in splits) for name, end in columns.items()
        }
    else:
        log = run if isinstance(run, Log) else read_log(run)
        steps = (log.train or log.loss).steps
        panels = {"accuracy": (log.train, log.held_out), "loss": (log.loss, log.held_out_loss)}
    panels = {name: pair for name, pair in panels.items() if any(pair)}
    figure = Figure(WIDE)
    for axes, (name, pair) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        for series, label, colour, dashes in zip(
            pair, ("training", "held out"), (BLUE, ORANGE), ("--", "-"), strict=False
        ):
            if series:
                axes.plot(series.steps, series.values, dashes, color=colour, label=label)
        step_axis(axes, steps)
        axes.set_ylabel(name)
        if name == "loss":
            axes.set_yscale("log")
        else:
            axes.set_ylim(-0.03, 1.03)
            axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure


@styled
def transition(runs: Iterable[Run]) -> Figure:
    """Final held-out accuracy against training fraction, for the runs of a sweep."""
    points = np.array([(run.recipe.train_fraction, run.final["test_acc"]) for run in runs])
    if not len(points):
        raise InputError("there are no runs to draw")
    fractions = np.unique(points[:, 0])
    figure = Figure(SQUARE)
    axes = figure.subplots()
    axes.plot(*points.T, "o", color=BLUE, alpha=0.4, mew=0, label="runs")
    axes.plot(fractions, [np.median(points[points[:, 0] == x, 1]) for x in fractions], color=INK, label="median")
    axes.set(xlabel="training fraction", ylabel="held-out accuracy", ylim=(-0.03, 1.03))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend()
    return figure
