"""Where a model combines its operands, and what happens when the waves there are kept or taken out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from grokcheck.models.model import Edit, Values
from grokcheck.support.backends import Ints, Mask
from grokcheck.views.bench import Bench, Edited, Trial
from grokcheck.views.layers import Layer
from grokcheck.views.waves import Fit, Waves, noise_purity

# A layer is needed, or helps, if made linear it leaves under this share of the model's answers as they were.
NEEDED, HELPS = 0.5, 0.9
PURE = 0.875  # of the way from noise to 1: the purity of the neurons that are tried alone
FAINT = 0.03  # of the unedited model's usual lead; neurons that lead by less are no circuit of their own
READY_MADE = 0.6  # a layer with more of its input a function of the answer did not compute that answer


@dataclass(frozen=True, eq=False)
class Place:
    """A site that is judged, with the part of its inputs that counts as its waves."""

    name: str
    waves: Waves
    judged: Mask  # the features that are edited
    components: Ints | None = None  # whose families count; by default each neuron's own

    @cached_property
    def fit(self) -> Fit:
        return self.waves.fit(self.components)

    def edit(self, elements: Ints, *, keep: bool) -> Edit:
        def change(index: int, values: Values) -> Values:
            waves = self.fit.at(index, elements)
            changed = waves + self.waves.inputs[index].mean if keep else values - waves
            return changed if self.judged.all() else np.where(self.judged, changed, values)

        return Edit(incoming=change)


@dataclass(frozen=True, eq=False)
class Mechanism:
    """With no `places`, the `obstacle` says why there is nothing to judge."""

    bench: Bench
    places: Sequence[Place]
    layers: Sequence[Layer]  # the places, where those are layers of neurons
    purity: float
    noise: float  # the purity that random weights would have
    obstacle: str = ""

    @property
    def where(self) -> str:
        return " and ".join(
            dict.fromkeys(place.name.split(" #")[0] if not self.layers else place.name for place in self.places)
        )

    @cached_property
    def only_waves(self) -> Edited:
        return Edited(self.bench, lambda elements: {x.name: x.edit(elements, keep=True) for x in self.places})

    @cached_property
    def without_waves(self) -> Edited:
        return Edited(self.bench, lambda elements: {x.name: x.edit(elements, keep=False) for x in self.places})

    def pure_neurons_alone(self, limit: float) -> Trial:
        """The accuracy with every other neuron held at its mean."""
        edits = {x.name: Edit(outgoing=partial(x.silenced, x.purities < self.above_noise(PURE))) for x in self.layers}
        return Edited(self.bench, lambda elements: edits).accuracy(limit, FAINT)

    def above_noise(self, share: float) -> float:
        """The purity that lies this share of the way from noise to 1."""
        return self.noise + share * (1 - self.noise)

    @classmethod
    def hidden(cls, bench: Bench, obstacle: str) -> "Mechanism":
        return replace(cls.of_neurons(bench, ()), obstacle=obstacle)

    @classmethod
    def of_neurons(cls, bench: Bench, layers: Sequence[Layer]) -> "Mechanism":
        total, frame = sum(layer.importance for layer in layers), bench.frame
        purity = sum(layer.purity * layer.importance for layer in layers) / (total or 1.0)
        places = [Place(layer.name, layer.waves, layer.waves.joint) for layer in layers]
        return cls(bench, places, layers, purity, noise_purity(tuple(frame.group.sizes), len(frame.tokens)))

    @classmethod
    def of_mixing(cls, bench: Bench, sites: dict[str, Waves], keys: Ints) -> "Mechanism":
        """Attention has no neurons, and any basis of its features would serve. So purity is the share of what the
        operands bring to it that lies in the logits' key components."""
        group, places, shares = bench.frame.group, [], []
        for name, waves in sites.items():
            variance = waves.inputs[0].variance
            places.append(Place(name, waves, variance > 0, keys))
            shares.append(float(waves.spectra[keys].sum(axis=0) @ variance / (variance.sum() or 1.0)))
        return cls(bench, places, (), float(np.mean(shares or [0])), group.sizes[keys].sum() / (group.order - 1))


def leading(bench: Bench, layers: Sequence[Layer], *, alone: bool) -> tuple[Sequence[Layer], str | None]:
    """The layers of neurons that combine the operands: those at the first depth that the model needs, with any
    before them that help; or else all that it needs together. `alone` says that the model has no other site.

    A layer that is handed the answer, as by a look-up, is passed over with all after it, however pure its waves.
    Its name comes second, so that the search may go on among the sites before it.
    """
    alive = [layer for layer in layers if layer.importance]
    stages = [[layer for layer in alive if layer.depth == depth] for depth in sorted({x.depth for x in alive})]
    if len(alive) == 1 and alone and alive[0].ready_made < 1e-3:
        return alive, None
    if stages and not bench.is_mostly_right:
        return stages[0], None  # it has no answers to explain
    handed, helping = None, list[Layer]()
    for index, stage in enumerate(stages):
        unchanged = _unchanged_if_linear(bench, stage)
        if unchanged >= NEEDED:
            helping += stage if unchanged < HELPS else []
        elif _is_handed_the_answer(stage):
            stages, handed = stages[:index], stage[0].name
            break
        else:
            return [*helping, *stage], None
    stages = [stage for stage in stages if not _is_handed_the_answer(stage)]
    together = [layer for stage in stages for layer in stage]
    return (together if len(stages) > 1 and _unchanged_if_linear(bench, together) < NEEDED else []), handed


def _unchanged_if_linear(bench: Bench, layers: Sequence[Layer]) -> float:
    """The share of the model's answers that do not rest on these layers being nonlinear."""
    edits = {layer.name: Edit(outgoing=layer.linearised) for layer in layers}
    return Edited(bench, lambda elements: edits).unchanged


def _is_handed_the_answer(stage: Sequence[Layer]) -> bool:
    return bool(np.average([x.ready_made for x in stage], weights=[x.importance for x in stage]) >= READY_MADE)
