"""A model's layers of neurons: how pure each neuron is, and how much it matters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from grokcheck.algebra.frame import Frame
from grokcheck.models.model import Response, Site, Values
from grokcheck.support.backends import Floats, Ints, Mask
from grokcheck.support.chance import sampler
from grokcheck.views.waves import Waves

SENSED = 256  # about how many inputs gradients are taken on, if there are as many
PURITY_BINS, TWIN_RESOLUTION = 20, 1e3
SELDOM = 0.02  # the share of the inputs that a neuron must vary on, by its participation ratio
CANCELLING = 0.25  # like neurons count less once their summed effect is under this share of independent ones'


@dataclass(frozen=True, eq=False)
class Layer:
    site: Site
    waves: Waves
    response: Response  # on the inputs of `sensed`

    @property
    def name(self) -> str:
        return self.site.name

    @cached_property
    def weights(self) -> Floats:
        """Each neuron's importance: the spread of its output, times the root mean square gradient at it.

        Dead neurons, neurons that nothing reads, and neurons that see one operand get none. Neither do large neurons
        that cancel each other, which would otherwise lend their purity to a memoriser beside them.
        """
        output, slope = self.response.output, self.response.slope
        centred = output - output.mean(axis=0)
        weights = _root_mean_square(centred) * self.waves.joint
        if np.isnan(slope).all() or not slope.any():  # no gradient reaches the layer
            return np.nan_to_num(weights, posinf=0) * np.isnan(slope).all()
        return np.nan_to_num(weights * _root_mean_square(slope) * self._uncancelled(centred, slope), posinf=0)

    @property
    def importance(self) -> float:
        return float(self.weights.sum())

    @property
    def purity(self) -> float:
        return self.mean(self.purities)

    @cached_property
    def purities(self) -> Floats:
        """Each neuron's. One that fires or is read on hardly any pair is an entry of a table, whatever its key."""
        frame, slope = self.waves.frame, np.nan_to_num(self.response.slope, posinf=0, neginf=0)
        shares = slope / np.maximum(np.abs(slope).max(axis=1, keepdims=True), np.finfo(slope.dtype).tiny)
        is_entry = are_entries(self.response.output, frame) | are_entries(shares, frame)
        if self.site.competes:  # only the gradient shows that a neuron was ever chosen
            is_entry |= ~slope.any(axis=0)
        return np.where(is_entry, 0.0, self.waves.purity)

    @property
    def answer_spectrum(self) -> Floats:
        """Each component's power in what the neurons take in of the answer, by importance."""
        return np.asarray(self.waves.spectra_in(self.waves.frame.forms[-1]) @ self.weights)

    @property
    def ready_made(self) -> float:
        """The share of its inputs' variance that is a function of the answer already."""
        return self.mean(self.waves.share_in(self.waves.frame.forms[-1]))

    @property
    def additive(self) -> float:
        """The share of its inputs' variance that is a sum of one term an operand."""
        return self.mean(self.waves.additive)

    @property
    def read_out(self) -> Floats:
        """(order, d): the mean gradient of the right logit at each neuron, by answer. In a last layer, its weights."""
        slope, order = np.nan_to_num(self.response.slope), self.waves.frame.group.order
        return np.asarray(slope.reshape(-1, order, slope.shape[1]).mean(axis=0, dtype=np.float64))

    def mean(self, values: Floats) -> float:
        """Over the neurons, by importance. Zero where none has any."""
        return float(values @ self.weights / self.importance) if self.importance else 0.0

    def linearised(self, inputs: Sequence[Values], output: Values) -> Values:
        """The output, with each neuron that sees both operands replaced by its best straight line.

        Neurons that compete cannot be made linear one by one, so they are held at their means.
        """
        if self.site.competes:
            return self.silenced(self.waves.joint, inputs, output)
        intercept, slopes = self._line
        return np.where(self.waves.joint, intercept + sum(x * s for x, s in zip(inputs, slopes, strict=True)), output)

    def silenced(self, neurons: Mask, inputs: Sequence[Values], output: Values) -> Values:
        """The output, with those of these neurons that see both operands held at their means."""
        return np.where(neurons & self.waves.joint, self.response.output.mean(axis=0), output)

    @cached_property
    def _line(self) -> tuple[Values, list[Values]]:
        """Fitted to one input after another, since two may be the same but for their scale."""
        rest, slopes = self.response.output, []
        for values in self.response.inputs:
            centred = values - values.mean(axis=0)
            slopes.append(np.nan_to_num(np.einsum("nj,nj->j", centred, rest) / np.einsum("nj,nj->j", centred, centred)))
            rest = rest - values * slopes[-1]
        return rest.mean(axis=0), slopes

    def _uncancelled(self, centred: Values, slope: Values) -> Floats:
        """For each neuron, a factor of at most 1. Neurons can cancel only if they are alike, so what they add to the
        right logit is summed over those with one output but for its scale, and then over those of one component
        and purity."""
        effects, direction = centred * slope, np.random.default_rng(0).standard_normal(len(centred))
        signature = np.nan_to_num(np.abs(direction.astype(centred.dtype) @ centred) / _root_mean_square(centred))
        as_twins = _share_left(
            effects, np.rint(signature * TWIN_RESOLUTION) * len(self.waves.spectra) + self.waves.component
        )
        bins = self.waves.component * (PURITY_BINS + 1) + (self.waves.purity * PURITY_BINS + 0.499).astype(int)
        return as_twins * _share_left(effects * as_twins.astype(effects.dtype), bins)


def are_entries(outputs: Values, frame: Frame) -> Mask:
    """The neurons that fire on hardly any input."""
    squares = np.square(outputs - outputs.mean(axis=0))
    spread = _root_mean_square(squares)
    support = np.divide(squares.mean(axis=0), spread, out=np.ones(len(spread)), where=spread > 0) ** 2
    one_input = frame.group.order ** -float(len(frame.tokens))
    return np.asarray(support < max(SELDOM, min(1.5 * one_input, 0.1)))


def _share_left(effects: Values, kinds: Floats | Ints) -> Floats:
    order = np.argsort(kinds, kind="stable")
    _, starts, kind = np.unique(kinds[order], return_index=True, return_inverse=True)
    factors = np.ones(len(kinds))
    if len(starts) < len(kinds):
        summed = _root_mean_square(np.add.reduceat(effects.take(order, axis=1), starts, axis=1))
        independent = np.sqrt(np.bincount(kind, _root_mean_square(effects)[order] ** 2))
        factors[order] = np.minimum(1, np.nan_to_num(summed / (CANCELLING * independent), nan=1))[kind]
    return factors


def sensed(frame: Frame) -> tuple[Ints, Ints]:
    """Inputs and labels that run through every answer in turn, some number of times: all of them, if they are few."""
    group, operands = frame.group, len(frame.tokens)
    if group.order**operands <= SENSED:
        elements = np.indices((group.order,) * operands).reshape(operands, -1).T.copy()
    else:
        rounds = max(1, round(SENSED / group.order))
        elements = sampler().integers(group.order, size=(rounds * group.order, operands))
    answers = np.arange(len(elements)) % group.order
    before_last = frame.word((1,) * (operands - 1) + (0,), elements)
    elements[:, -1] = group.multiply(group.invert(before_last), answers)
    return frame.inputs(elements), frame.classes[answers]


def _root_mean_square(values: Values) -> Floats:
    return np.asarray(np.sqrt(np.einsum("nj,nj->j", values, values, dtype=np.float64) / len(values)))
