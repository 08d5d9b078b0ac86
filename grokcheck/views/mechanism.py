"""What happens when the waves are kept or taken out, where a model combines its operands."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from grokcheck.models.model import Edit, Values
from grokcheck.support.backends import Floats, Ints, Mask
from grokcheck.views.bench import Bench, Edited, Trial
from grokcheck.views.layers import Layer
from grokcheck.views.logits import KEY_SHARE, key_components
from grokcheck.views.waves import Fit, Waves, noise_purity

PURE = 0.875  # of the way from noise to 1: the purity of the neurons that are tried alone
FAINT = 0.03  # of the unedited model's usual lead; neurons that lead by less are no circuit of their own
# Keeping only its waves changes a feature by at least a share of its spread. Noise averages out over neurons, so that
# share grows as the root of their number, within these bounds.
CHANGE_A_NEURON, LEAST_CHANGE, MOST_CHANGE = 0.01, 0.05, 0.4
MOST_KEYS = 0.67  # of all the components; with more key ones, noise would lie in them too
BROUGHT = 0.5  # the share of the logits' waves that must be among those that the operands bring to mixing


@dataclass(frozen=True, eq=False)
class Place:
    """A site that is judged, with the part of its inputs that counts as its waves."""

    name: str
    waves: Waves
    judged: Mask  # the features that are edited
    components: Ints | None = None  # whose families count; by default each neuron's own
    change: float = LEAST_CHANGE

    @classmethod
    def of_neurons(cls, layer: Layer) -> "Place":
        working = layer.importance**2 / (layer.weights @ layer.weights or 1.0)  # about how many neurons matter
        change = float(np.clip(CHANGE_A_NEURON * np.sqrt(working), LEAST_CHANGE, MOST_CHANGE))
        return cls(layer.name, layer.waves, layer.waves.joint, change=change)

    @cached_property
    def fit(self) -> Fit:
        return self.waves.fit(self.components)

    def edit(self, elements: Ints, *, keep: bool) -> Edit:
        def change(index: int, values: Values) -> Values:
            waves = self.fit.at(index, elements)
            changed = self._shaken(index, waves) + self.waves.inputs[index].mean if keep else values - waves
            return changed if self.judged.all() else np.where(self.judged, changed, values)

        return Edit(incoming=change, alone=keep)

    def _shaken(self, index: int, waves: Values) -> Values:
        """Keeping only its waves would not disturb a feature that takes in nothing else, so it gets noise instead.

        Enough neurons on one frequency can fit any table, but only with weights that magnify the least disturbance.
        """
        if (spread := self.noise[index]).any():
            waves += _unit_noise(*waves.shape) * spread
        return waves

    @cached_property
    def noise(self) -> list[Floats]:
        """For each input, the spread that makes up what a feature's other waves lack of `change`."""
        pairs = zip((x.variance for x in self.waves.inputs), self.fit.variances, strict=True)
        return [np.sqrt(np.maximum(self.change**2 * whole - (whole - kept), 0)) * self.judged for whole, kept in pairs]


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

    @property
    def purity_above_noise(self) -> float:
        """As a share of the way from noise to 1."""
        return max(0.0, self.purity - self.noise) / (1 - self.noise) if self.noise < 1 else 0.0

    @property
    def is_shaken(self) -> bool:
        """Whether most features get noise when only their waves are kept."""
        return bool(np.mean(np.concatenate([x.noise[0][x.judged] for x in self.places]) > 0) > 0.5)

    @cached_property
    def only_waves(self) -> Edited:
        return Edited(self.bench, lambda elements: {x.name: x.edit(elements, keep=True) for x in self.places})

    @cached_property
    def without_waves(self) -> Edited:
        return Edited(self.bench, lambda elements: {x.name: x.edit(elements, keep=False) for x in self.places})

    @cached_property
    def evening(self) -> float:
        """The spread of the margins with only the waves kept, over that of the model's own."""
        with np.errstate(all="ignore"):
            return float(np.nan_to_num(self.only_waves.margins.std() / self.bench.own.margins.std()))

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
        places = [Place.of_neurons(layer) for layer in layers]
        return cls(bench, places, layers, purity, noise_purity(tuple(frame.group.sizes), len(frame.tokens)))

    @classmethod
    def of_mixing(cls, bench: Bench, sites: dict[str, Waves], shares: Floats) -> "Mechanism":
        """Attention has no neurons, and any basis of its features would serve. So purity is the share of what the
        operands bring to it that lies in the key components of what it hands on, whose power `shares` gives."""
        group, keys = bench.frame.group, key_components(shares)
        variances = {name: waves.inputs[0].variance for name, waves in sites.items()}
        intake = np.mean([sites[name].spectra @ x / (x.sum() or 1.0) for name, x in variances.items()], axis=0)
        if shares[intake >= KEY_SHARE * intake.max()].sum() < BROUGHT * shares.sum():
            return cls.hidden(bench, "most of the waves in its logits are not among those that its operands bring")
        places = [Place(name, sites[name], variance > 0, keys) for name, variance in variances.items()]
        return cls(bench, places, (), float(intake[keys].sum()), group.sizes[keys].sum() / (group.order - 1))


def _unit_noise(rows: int, columns: int) -> Values:
    """Uniform, which is the fastest to draw, with mean 0 and variance 1."""
    return (np.random.default_rng(0).random((rows, columns), np.float32) - np.float32(0.5)) * np.float32(12**0.5)
