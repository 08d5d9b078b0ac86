"""The figures that go with an explanation. Each takes what `viewing` does."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from grokcheck.errors import InputError
from grokcheck.metrics import description
from grokcheck.reports.explanation import Explanation
from grokcheck.reports.figures.style import BLUE, GREY, INK, ORANGE, SKY, WIDE, component_axis, styled, whole_ticks
from grokcheck.reports.figures.viewing import present, viewing

MAX_LAYERS, MAX_HEADS, NAMED = 6, 18, 8


@styled
def logits(model: object, **options: object) -> Figure:
    """Each component's share of the logits; and the mean logit by distance from the answer, with the formula's."""
    with viewing(model, options) as subject:
        found = present(subject.logits)
    group, keys = found.frame.group, found.keys
    if not len(keys):
        raise InputError("cannot draw this: the logits do not follow the answer")
    figure = Figure(WIDE)
    left, right = figure.subplots(1, 2)
    places = np.arange(1, len(found.shares) + 1)
    left.bar(places, found.shares, color=np.where(np.isin(places - 1, keys), BLUE, GREY))
    for key in keys if len(keys) <= NAMED and found.frame.is_cyclic else ():
        left.annotate(str(key + 1), (key + 1, found.shares[key]), ha="center", va="bottom", fontsize=7)
    left.set_ylabel("share of the logits' variance")
    left.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    component_axis(left, group)

    elements = np.arange(group.order)
    if found.frame.is_cyclic:
        elements = np.roll(elements, (group.order - 1) // 2)
        across, label = np.arange(group.order) - (group.order - 1) // 2, "right answer less class"
    else:
        elements = np.argsort(-found.fitted_profile, kind="stable")
        across, label = np.arange(group.order), "answer over class, sorted"
    right.plot(across, found.fitted_profile[elements], color=ORANGE, linewidth=1, label="formula")
    right.plot(across, found.profile[elements], "o", color=INK, markersize=1.8, label="model")
    right.set(xlabel=label, ylabel="mean logit")
    right.margins(y=0.12)
    whole_ticks(right.xaxis)
    right.legend(loc="lower center", bbox_to_anchor=(0.5, 0.97), ncols=2)
    return figure


@styled
def layers(model: object, **options: object) -> Figure:
    """For each layer, how its importance is spread over purity, and the spectrum of its read-out."""
    with viewing(model, options) as subject:
        shown = [layer for layer in present(subject.layers) if layer.importance][:MAX_LAYERS]
    if not shown:
        raise InputError("cannot draw this: it has no layer of neurons that combines the operands")
    figure = Figure((WIDE[0], 0.7 + 1.25 * len(shown)))
    for layer, (left, right) in zip(shown, figure.subplots(len(shown), 2, squeeze=False, sharex="col"), strict=True):
        left.hist(layer.purities, np.linspace(0, 1, 41), weights=layer.weights / layer.importance, color=SKY)
        left.axvline(layer.purity, color=INK, linewidth=0.9, linestyle="--")
        left.set_title(f"{layer.name}: purity {layer.purity:.2f}", loc="left", parse_math=False)
        left.set_ylabel("importance")
        shares = description.read_out_spectrum(layer)
        right.bar(np.arange(1, len(shares) + 1), shares, color=BLUE)
        right.set_ylabel("read-out")
        for axes in (left, right):
            axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    left.set_xlabel("a neuron's purity")
    component_axis(right, layer.waves.frame.group)
    return figure


@styled
def attention(model: object, **options: object) -> Figure:
    """Each head's attention to a, over (a, b). Heads whose attention does not vary are left out."""
    if isinstance(model, Explanation):
        heads = model.heads
    else:
        with viewing(model, options) as subject:
            heads = description.heads(subject)
    shown = [head for head in heads if head.pattern.std() > 1e-3][:MAX_HEADS]
    if not shown:
        raise InputError("cannot draw this: it has no attention that varies with the operands")
    columns = min(len(shown), 4 if len(shown) % 4 == 0 else 6)
    rows = -(-len(shown) // columns)
    figure = Figure((min(WIDE[0], 0.9 + 1.4 * columns), 0.2 + min(1.55, 6.6 / columns) * rows))
    for place, head in enumerate(shown, 1):
        axes = figure.add_subplot(rows, columns, place)
        image = axes.imshow(head.pattern, cmap="cividis", vmin=0, vmax=1)
        axes.set_title(f"{head.layer}\nhead {head.head}", fontsize=7, parse_math=False)
        axes.set(xticks=[], yticks=[], xlabel="$b$", ylabel="$a$")
    figure.colorbar(image, ax=figure.axes, label="attention to $a$", shrink=0.8)
    return figure
