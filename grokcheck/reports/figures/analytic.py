"""Figures of the analytic network."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from grokcheck.errors import integer, real
from grokcheck.networks.construction import construct, expected_mse
from grokcheck.reports.figures.style import BLUE, GREY, INK, ORANGE, SKY, SQUARE, WIDE, styled, whole_ticks


@styled
def interference(alignment: float = 0.7, width: int = 100, *, seed: int = 0) -> Figure:
    """N unit waves added head to tail, as their phases go from uniform (0) to equal (1)."""
    angles = construct(2, integer("width", width, 1, 10**5), seed=seed).phases[0] - np.pi
    alignment, levels = real("alignment", alignment, 0, 1), np.linspace(0, 1, 101)

    def walk(level: float) -> NDArray[np.complex128]:
        return np.cumsum(np.r_[0, np.exp(1j * (1 - level) * angles)])

    figure = Figure(WIDE)
    left, right = figure.subplots(1, 2)
    for level, (colour, line) in {0.0: (GREY, 0.8), alignment: (BLUE, 1.6)}.items():
        left.plot(walk(level).real, walk(level).imag, color=colour, linewidth=line, label=f"alignment {level:g}")
    left.set(xlabel="real part", ylabel="imaginary part")
    left.set_aspect("equal", "datalim")
    left.legend()
    right.plot(levels, [abs(walk(level)[-1]) for level in levels], color=BLUE)
    right.plot(alignment, abs(walk(alignment)[-1]), "o", color=BLUE)
    for height, dashes, name in ((width, "--", "$N$"), (width**0.5, ":", r"$\sqrt{N}$")):
        right.axhline(height, linestyle=dashes, color=INK, linewidth=0.9, label=name)
    right.set(xlabel="alignment of the phases", ylabel="amplitude of the sum")
    right.legend(loc="center left")
    return figure


@styled
def logit_growth(
    p: int = 23,
    widths: Sequence[int] = (23, 230, 2300),
    *,
    pair: tuple[int, ...] = (3, 5),
    seed: int = 0,
    activation: str | None = None,
) -> Figure:
    """One pair's logits under the analytic network, at each width. A longer `pair` means more operands."""
    operands = [x % integer("p", p, 2, 4096) for x in pair]
    figure = Figure((WIDE[0], 2.1))
    panels = figure.subplots(1, len(widths), sharey=True, squeeze=False)[0]
    for axes, width in zip(panels, widths, strict=True):
        network = construct(p, width, seed=seed, activation=activation, operands=len(pair))
        logits, target = network(*operands), sum(operands) % p
        axes.bar(np.arange(p), logits, color=np.where(np.arange(p) == target, ORANGE, SKY))
        axes.plot(target, logits[target], "v", color=INK, label=f"${' + '.join(map(str, operands))}$")
        axes.axhline(1, linestyle=":", color=GREY, linewidth=0.8)
        axes.set(title=f"$N$ = {width}", xlabel="class $c$")
        whole_ticks(axes.xaxis)
    panels[0].set_ylabel("logit")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", handletextpad=0)
    return figure


@styled
def loss_law(
    p: int = 23,
    *,
    seeds: int = 8,
    mark: int | None = None,
    activation: str | None = None,
    operands: int = 2,
    doublings: int = 8,
) -> Figure:
    """The loss of drawn analytic networks against width, with the exact law. `mark` draws a line at a width."""
    widths = [integer("p", p, 2, 4096) * 2**n for n in range(doublings + 1)]
    design: dict[str, Any] = {"activation": activation, "operands": operands}
    figure = Figure(SQUARE)
    axes = figure.subplots()
    schemes = [("cycle", "all frequencies", BLUE, "o", "-"), ("half", "half of them", ORANGE, "^", "--")]
    for scheme, name, colour, marker, dashes in schemes[: 1 + (p > 2)]:
        drawn = [[construct(p, n, seed=s, frequencies=scheme, **design).mse() for s in range(seeds)] for n in widths]
        law = [expected_mse(p, n, frequencies=scheme, **design) for n in widths]
        axes.loglog(widths, law, dashes, color=colour, label=f"{name}: exact law")
        axes.plot(np.repeat(widths, seeds), np.ravel(drawn), marker, color=colour, alpha=0.45, mew=0, label="draws")
    if mark:
        axes.axvline(mark, linestyle=":", color=GREY)
    axes.set(xlabel="width $N$", ylabel="mean squared error")
    axes.legend()
    return figure
