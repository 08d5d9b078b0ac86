"""Figures of one model."""

from typing import Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from grokcheck.algebra.task import Basis
from grokcheck.errors import InputError, integer
from grokcheck.metrics.weights import leading_circle
from grokcheck.models.adapters import Declared, adapt
from grokcheck.models.calls import Layout
from grokcheck.models.subject import Subject
from grokcheck.networks.mlp import MLP
from grokcheck.networks.waves import Structure, in_basis, power
from grokcheck.reports.figures.style import BLUE, GREY, ORANGE, SQUARE, WIDE, styled, whole_ticks
from grokcheck.results import Report
from grokcheck.support.backends import Floats


@styled
def table(model: Any) -> Figure:
    """The operation's table, marked right, wrong, training and corrupted."""
    subject = _subject(model)
    task, right = subject.task, subject.table.correct
    marks = np.where(right, 0, 2)
    if subject.train is not None:
        marks += subject.train
    if subject.run:
        corrupted = tuple(subject.run.train_pairs[subject.run.corrupted].T)
        marks[corrupted] = np.where(right[corrupted], 4, 5)
    other = "" if subject.train is None else "held out, "
    kinds = {
        f"{other}right": "#e4f1fa",
        "training, right": "#6bb7e6",
        f"{other}wrong": ORANGE,
        "training, wrong": "#6e2f00",
        "corrupted label, right": "#f0d020",
        "corrupted label, wrong": "#000000",
    }
    figure = Figure((5.6, 3.2))
    axes = figure.subplots()
    colours = ListedColormap(list(kinds.values()))
    axes.imshow(np.ma.masked_array(marks, ~task.domain), cmap=colours, vmin=-0.5, vmax=5.5)
    axes.set(xlabel="$b$", ylabel="$a$")
    whole_ticks(axes.xaxis, axes.yaxis)
    counts = np.bincount(marks[task.domain], minlength=6)
    keys = [
        Patch(facecolor=colour, edgecolor=GREY, label=f"{name} ({count})")
        for (name, colour), count in zip(kinds.items(), counts, strict=True)
        if count
    ]
    figure.legend(handles=keys, loc="outside right center")
    return figure


@styled
def neurons(model: Any, count: int = 12) -> Figure:
    """Pre-activations as p x p tiles in the task's basis, for neurons spread from the largest to the smallest."""
    network, basis, found = _two_layer(model)
    first, second, _ = in_basis(network, basis)
    order = np.argsort(-found.size, kind="stable")[: max(1, np.count_nonzero(found.size))]
    chosen = order[np.unique(np.linspace(0, len(order) - 1, integer("count", count, 1, 120)).astype(int))]
    rows = -(-len(chosen) // 6)
    figure = Figure((WIDE[0], 1.3 * rows))
    for place, j in enumerate(chosen, 1):
        tile = first[:, j, None] + second[:, j]
        reach = np.abs(tile).max() or 1.0
        axes = figure.add_subplot(rows, 6, place)
        axes.imshow(tile, cmap="cividis", vmin=-reach, vmax=reach)
        axes.set_title(f"no. {j}, $k$={found.waves.frequency[j]}\npurity {found.waves.purity[j]:.2f}", fontsize=7)
        axes.set_axis_off()
    return figure


@styled
def spectra(model: Any) -> Figure:
    """Each neuron's share of power by frequency in each layer; for a deeper model, its embedding's."""
    subject = _subject(model)
    figure = Figure(WIDE)
    if subject.network is None:
        shares = power(_token_rows(subject)).sum(axis=1)
        axes = figure.subplots()
        axes.bar(np.arange(1, len(shares) + 1), shares / (shares.sum() or 1.0), color=BLUE)
        axes.set(xlabel="frequency $k$", ylabel="share of the embedding's power")
        whole_ticks(axes.xaxis)
        return figure
    network, basis, found = _two_layer(subject)
    order = np.lexsort((-found.size, found.waves.frequency))
    panels = figure.subplots(1, 3, sharey=True)
    for axes, layer, title in zip(
        panels, in_basis(network, basis), ("input $a$", "input $b$", "read-out"), strict=True
    ):
        shares = power(layer[:, order])
        shares /= np.maximum(shares.sum(axis=0), 1e-300)
        extent = (0.5, len(shares) + 0.5, network.width, 0)
        image = axes.imshow(shares.T, cmap="Blues", vmin=0, vmax=1, aspect="auto", extent=extent)
        axes.set(title=title, xlabel="frequency $k$")
        whole_ticks(axes.xaxis, axes.yaxis)
    panels[0].set_ylabel("neuron, sorted by frequency")
    figure.colorbar(image, ax=panels, label="share of power")
    return figure


@styled
def phases(model: Any) -> Figure:
    """phi1 + phi2 against phi3. A dot's area is the neuron's size."""
    found = _two_layer(model)[2]
    first, second, third = found.waves.phases
    figure = Figure(SQUARE)
    axes = figure.subplots()
    axes.plot([0, 2 * np.pi], [0, 2 * np.pi], "--", color=GREY, linewidth=0.8, zorder=0)
    areas = 25 * found.size / (found.size.max() or 1.0)
    axes.scatter((first + second) % (2 * np.pi), third % (2 * np.pi), areas, BLUE, alpha=0.7, linewidths=0)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks([0, np.pi, 2 * np.pi], ["0", r"$\pi$", r"$2\pi$"])
    axes.set(xlabel=r"$\phi_1 + \phi_2$", ylabel=r"$\phi_3$", aspect="equal")
    return figure


@styled
def components(model: Any) -> Figure:
    """The residues on two principal components of the output layer, or of a deeper model's embedding.

    Frequencies of equal power mix in the components, so a second panel takes one frequency's neurons.
    """
    subject = _subject(model)
    rows, basis = _token_rows(subject), _basis(subject)
    panels = {"all neurons" if subject.network else "embedding": rows}
    if subject.network:
        k = 1 + subject.structure.coverage.argmax()
        if (chosen := subject.structure.waves.frequency == k).any():
            panels[f"neurons of frequency {k}"] = rows[:, chosen]
    figure = Figure((3.1 * len(panels), 3.1))
    for place, (title, part) in enumerate(panels.items(), 1):
        points, axes = leading_circle(part), figure.add_subplot(1, len(panels), place)
        axes.plot(*points.T, "o", color=BLUE)
        for residue, point in zip(basis.c if subject.network else basis.a, points, strict=True):
            if len(points) <= 60:
                axes.annotate(str(residue), 1.15 * point, ha="center", va="center", fontsize=7)
        axes.set(title=title, xlabel="first principal component", ylabel="its partner", aspect="equal")
        axes.margins(0.13)
    return figure


def _subject(model: Any) -> Subject:
    """From a run, an MLP, a construction, a logit table, or the report of a check of any model."""
    if isinstance(model, Report):
        model = next((source for source in model.sources.values() if isinstance(source, Subject)), None)
    return (
        model if isinstance(model, Subject) else adapt(model, Declared(None, None, Layout(), None, None, None, False))
    )


def _basis(subject: Subject) -> Basis:
    if subject.task.basis is None:
        raise InputError(f"cannot draw this: {subject.lacks('spectrum')}")
    return subject.task.basis


def _two_layer(model: Any) -> tuple[MLP, Basis, Structure]:
    subject = _subject(model)
    if subject.network is None or not subject.network.finite:
        raise InputError("this figure needs a two-layer network with finite weights")
    return subject.network, _basis(subject), subject.structure


def _token_rows(subject: Subject) -> Floats:
    if subject.network is not None:
        return _two_layer(subject)[0].w_out[_basis(subject).c]
    if subject.embedding is None or not np.isfinite(subject.embedding).all():
        raise InputError("this figure needs a two-layer network or a finite embedding")
    return subject.embedding[_basis(subject).a]
