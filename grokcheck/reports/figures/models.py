"""Figures of one model's answers, neurons and weights. Each takes what `viewing` does."""

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from grokcheck.errors import InputError, integer
from grokcheck.metrics.weights import leading_circle
from grokcheck.networks.waves import dominant_waves
from grokcheck.reports.figures.style import BLUE, GREY, ORANGE, SQUARE, WIDE, component_axis, styled, whole_ticks
from grokcheck.reports.figures.viewing import leading_layer, present, viewing
from grokcheck.support.backends import Floats
from grokcheck.views.corner import tiles_of
from grokcheck.views.layers import Layer
from grokcheck.views.subject import Subject

MATTERS = 1e-3  # of the most important neuron's importance; lesser neurons are not drawn


@styled
def table(model: object, **options: object) -> Figure:
    """The operation's table, marked right, wrong, training and corrupted."""
    with viewing(model, options) as subject:
        task, right, train, run = subject.task, subject.table.correct, subject.train, subject.bound.run
    if task.operands != 2:
        raise InputError("cannot draw this: only a task of two operands has a table")
    marks = np.where(right, 0, 2) + (0 if train is None else train)
    if run:
        corrupted = tuple(run.train_pairs[run.corrupted].T)
        marks[corrupted] = np.where(right[corrupted], 4, 5)
    other = "" if train is None else "held out, "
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
def neurons(model: object, count: int = 12, **options: object) -> Figure:
    """The leading layer's pre-activations as tiles over (a, b), for neurons from the most important to the least."""
    count = integer("count", count, 1, 120)
    with viewing(model, options) as subject:
        layer = leading_layer(subject)
        order = np.argsort(-layer.weights, kind="stable")[: np.sum(layer.weights > MATTERS * layer.weights.max())]
        chosen = order[np.unique(np.linspace(0, len(order) - 1, count).astype(int))]
        tiles = tiles_of(subject.model, layer.waves.frame, layer.name, chosen)
    rows, components = -(-len(chosen) // 6), layer.waves.frame.group.components
    figure = Figure((WIDE[0], 1.3 * rows))
    for place, (j, tile) in enumerate(zip(chosen, tiles, strict=True), 1):
        axes, component = figure.add_subplot(rows, 6, place), components[layer.waves.component[j]]
        axes.imshow(tile, cmap="cividis")
        name = f"$k$={component.frequency}" if component.frequency else component.name.replace("frequency", "freq.")
        axes.set_title(f"{name}\nno. {j}, purity {layer.waves.purity[j]:.2f}", fontsize=6.5)
        axes.set_axis_off()
    return figure


@styled
def spectra(model: object, **options: object) -> Figure:
    """Each neuron's spectrum in a, in b and at its read-out; for a model without layers, its embedding's."""
    with viewing(model, options) as subject:
        if not subject.layers and subject.embedding is not None:
            return _embedding_spectrum(subject)
        layer = leading_layer(subject)
    group, shown = layer.waves.frame.group, np.flatnonzero(layer.weights > MATTERS * layer.weights.max())
    order = shown[np.lexsort((-layer.weights[shown], layer.waves.component[shown]))]
    figure = Figure(WIDE)
    panels = figure.subplots(1, 3, sharey=True)
    for axes, columns, title in zip(panels, _columns(layer), ("input $a$", "input $b$", "read-out"), strict=True):
        shares = group.power(columns[:, order])
        shares /= np.maximum(shares.sum(axis=0), 1e-300)
        extent = (0.5, len(shares) + 0.5, len(order), 0)
        image = axes.imshow(shares.T, cmap="Blues", vmin=0, vmax=1, aspect="auto", extent=extent)
        axes.set_title(title)
        component_axis(axes, group)
        whole_ticks(axes.yaxis)
    panels[0].set_ylabel("neuron, sorted")
    figure.colorbar(image, ax=panels, label="share of power")
    return figure


@styled
def phases(model: object, **options: object) -> Figure:
    """phi1 + phi2 against phi3 in the leading layer. A dot's area is the neuron's importance."""
    with viewing(model, options) as subject:
        layer = leading_layer(subject)
    if layer.waves.frame.basis is None:
        raise InputError("cannot draw this: a phase is defined only for two operands of a cyclic group")
    first, second, third = dominant_waves(_columns(layer)).phases
    figure = Figure(SQUARE)
    axes = figure.subplots()
    axes.plot([0, 2 * np.pi], [0, 2 * np.pi], "--", color=GREY, linewidth=0.8, zorder=0)
    areas = 25 * layer.weights / layer.weights.max()
    axes.scatter((first + second) % (2 * np.pi), third % (2 * np.pi), areas, BLUE, alpha=0.7, linewidths=0)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks([0, np.pi, 2 * np.pi], ["0", r"$\pi$", r"$2\pi$"])
    axes.set(xlabel=r"$\phi_1 + \phi_2$", ylabel=r"$\phi_3$", aspect="equal")
    return figure


@styled
def components(model: object, **options: object) -> Figure:
    """The residues on two principal components of the output layer, or of a deeper model's embedding.

    Frequencies of equal power mix in the components, so a second panel takes one frequency's neurons.
    """
    with viewing(model, options) as subject:
        frame, network = present(subject.frame), subject.network
        if not frame.is_cyclic:
            raise InputError("cannot draw this: only a cyclic group's elements lie on circles")
        if network is None:
            tokens, panels = frame.tokens[0], {"embedding": _embedding(subject)}
        else:
            layer, tokens = leading_layer(subject), frame.classes
            largest = np.bincount(layer.waves.component, layer.weights).argmax()
            part = network.w_out[tokens][:, layer.waves.component == largest]
            panels = {"all neurons": network.w_out[tokens], f"neurons of {frame.group.components[largest].name}": part}
    figure = Figure((3.1 * len(panels), 3.1))
    for place, (title, rows) in enumerate(panels.items(), 1):
        points, axes = leading_circle(rows), figure.add_subplot(1, len(panels), place)
        axes.plot(*points.T, "o", color=BLUE)
        for residue, point in zip(tokens, points, strict=True):
            if len(points) <= 60:
                axes.annotate(str(residue), 1.15 * point, ha="center", va="center", fontsize=7)
        axes.set(title=title, xlabel="first principal component", ylabel="its partner", aspect="equal")
        axes.margins(0.13)
    return figure


def _columns(layer: Layer) -> list[Floats]:
    """Each neuron's mean input by a and by b, and its read-out by answer."""
    by_form, forms = layer.waves.inputs[0].by_form, layer.waves.frame.forms
    return [by_form[forms[0]], by_form[forms[1]], layer.read_out]


def _embedding(subject: Subject) -> Floats:
    rows = present(subject.periodic_embedding).rows
    if not np.isfinite(rows).all():
        raise InputError("cannot draw this: the embedding holds NaN or infinity")
    return rows


def _embedding_spectrum(subject: Subject) -> Figure:
    group = present(subject.frame).group
    shares = group.power(_embedding(subject)).sum(axis=1)
    figure = Figure(WIDE)
    axes = figure.subplots()
    axes.bar(np.arange(1, len(shares) + 1), shares / (shares.sum() or 1.0), color=BLUE)
    axes.set_ylabel("share of the embedding's power")
    component_axis(axes, group)
    return figure
