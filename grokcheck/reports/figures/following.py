"""The figure of a timeline."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, PercentFormatter

from grokcheck.following.course import Course
from grokcheck.reports.figures.style import BLUE, GREY, INK, ORANGE, WIDE, step_axis, styled

SHADES = {"memorisation": "#f2f2f2", "circuit formation": "#e2eef7", "clean-up": "#fbe9dc"}
NAMED = 5  # key components with a line of their own
_LINES = (
    {"train_acc": ("training", BLUE, "--"), "test_acc": ("held out", ORANGE, "-"), "purity": ("purity", INK, ":")},
    {
        "train_loss": ("training", BLUE, "--"),
        "test_loss": ("held out", ORANGE, "-"),
        "restricted_loss": ("restricted", INK, ":"),
        "excluded_loss": ("excluded", GREY, "-."),
    },
)
_STYLES = ((BLUE, "-"), (ORANGE, "--"), (INK, ":"), ("#009e73", "-."), ("#cc79a7", "-"))


@styled
def timeline(course: Course) -> Figure:
    """Accuracy and purity, the losses, and each key component's share, over the phases. Dots are snapshots."""
    history, steps = course.history, course.history["step"]
    rows, height = (3, 5.3) if course.key_components else (2, 3.6)
    figure = Figure((WIDE[0], height))
    panels = figure.subplots(rows, 1, sharex=True)
    marker = "." if len(steps) <= 60 else ""
    whole = ({"accuracy": ("all inputs", BLUE, "-")}, {"loss": ("all inputs", BLUE, "-")})
    for axes, lines, unsplit in zip(panels, _LINES, whole, strict=False):
        shown = lines | unsplit if np.isnan(history["train_acc"]).all() else lines
        for name, (label, colour, dashes) in shown.items():
            if np.isfinite(history[name]).any():
                values = np.maximum(history[name], 1e-9)  # so that a loss of zero stays on a log axis
                axes.plot(steps, values, dashes, color=colour, marker=marker, label=label)
    panels[0].set(ylabel="accuracy, purity", ylim=(-0.04, 1.04))
    low, high = panels[1].dataLim.intervaly
    panels[1].set(ylabel="cross-entropy", yscale="log" if high > 10 * low else "linear")
    panels[1].yaxis.set_minor_formatter(NullFormatter())
    for name, (colour, dashes) in zip(course.key_components, _STYLES, strict=False):
        panels[2].plot(steps, course.shares[name], dashes, color=colour, marker=marker, label=name)
    for place, name in enumerate(course.key_components[NAMED:]):
        label = "" if place else "the others"
        panels[2].plot(steps, course.shares[name], color=GREY, linewidth=0.4, zorder=1, label=label)
    for axes in panels[2:]:
        axes.set_ylabel("share of the logits")
    for axes in panels[::2]:
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    for phase in course.phases:
        end = steps[-1] if phase.end is None else phase.end
        for axes in panels if end > phase.start else ():
            name = f"{phase.name} (few snapshots)" if phase.too_sparse else phase.name
            label = name if axes is panels[0] else ""
            axes.axvspan(phase.start, end, color=SHADES[phase.name], linewidth=0, zorder=0, label=label)
    for axes in panels:
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize=8)
    if not ((steps > 0) & (steps <= steps[-1] / 10)).any():  # too short a range for a log axis
        panels[-1].set_xlabel("step")
    else:
        step_axis(panels[-1], steps)
    return figure
