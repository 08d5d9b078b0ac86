"""One style for every figure. Colours are from Okabe and Ito's palette, and every series also differs in
line, marker or lightness, so that it reads in grey."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from grokcheck.algebra.group import Group
from grokcheck.support.backends import Floats
from grokcheck.support.runtime import shared

BLUE, ORANGE, SKY, GREY, INK = "#0072b2", "#d55e00", "#9fd0ef", "#8c8c8c", "#1a1a1a"
WIDE, SQUARE = (6.2, 2.5), (4.2, 3.2)  # inches
STYLE: dict[Any, Any] = {
    "font.family": "serif",
    "font.size": 9,
    "axes.titlesize": 9,
    "mathtext.fontset": "dejavuserif",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "figure.constrained_layout.use": True,
    "image.interpolation": "none",
    "pdf.fonttype": 42,
    "text.usetex": False,
}
P = ParamSpec("P")


@shared
def house_style() -> Iterator[None]:
    with matplotlib.rc_context(STYLE):
        yield


def styled(draw: Callable[P, Figure]) -> Callable[P, Figure]:
    @functools.wraps(draw)
    def in_style(*args: P.args, **kwargs: P.kwargs) -> Figure:
        with house_style():
            return draw(*args, **kwargs)

    return in_style


def whole_ticks(*axes: Axis) -> None:
    for axis in axes:
        axis.set_major_locator(MaxNLocator(5, integer=True))


def component_axis(axes: Axes, group: Group) -> None:
    """Label a horizontal axis on which a group's components stand at 1, 2, ..."""
    names = [component.name for component in group.components]
    if group.components[0].frequency is None and len(names) <= 12:
        axes.set_xticks(range(1, len(names) + 1), names, rotation=60, ha="right", rotation_mode="anchor", fontsize=7)
    else:
        axes.set_xlabel("frequency $k$" if group.components[0].frequency else "component, smallest first")
        whole_ticks(axes.xaxis)


def step_axis(axes: Axes, steps: Floats) -> None:
    """Logarithmic, with room for step 0."""
    decade = 10 ** np.floor(np.log10(steps[steps > 0].min(initial=max(1, steps[-1]))))
    axes.set_xscale("symlog", linthresh=decade, linscale=0.4)
    axes.set(xlabel="step", xlim=(0, None))
