"""What `explain` finds in a model, as plain records."""

import math
from dataclasses import dataclass, field

import numpy as np

from grokcheck.algebra.frame import Frame
from grokcheck.algebra.operations import LETTERS
from grokcheck.models.calls import words
from grokcheck.support.backends import Floats
from grokcheck.views.corner import corner_of
from grokcheck.views.layers import Layer
from grokcheck.views.logits import Logits
from grokcheck.views.mechanism import Mechanism
from grokcheck.views.moments import Grouping, Sums
from grokcheck.views.subject import Subject
from grokcheck.views.waves import Waves

CLUSTER_PURITY = 0.85  # a neuron with more of its variance in one family is that component's (Nanda et al.)
LISTED_SHARE = 0.01  # of a layer's read-out; components with less are not listed


@dataclass(frozen=True)
class ComponentSummary:
    name: str
    frequency: int | None
    share: float  # of the logits' variance
    similarity: float
    amplitude: float  # what it adds to the right logit
    neurons: int | None  # in the leading layer; None where the layers cannot be seen
    accuracy_without: float | None  # with it taken out of the logits; only for key components


@dataclass(frozen=True)
class LayerSummary:
    name: str
    width: int
    purity: float
    importance: float  # its share of all the layers'
    leading: bool
    clusters: dict[str, list[int]]  # the neurons of each component that has any
    clustered_by: str  # "output" or "input"
    read_out: dict[str, float]  # each component's share of the read-out's power


@dataclass(frozen=True)
class HeadSummary:
    layer: str
    head: int
    attention: dict[str, float]  # from the answer's position, to each operand and to the other tokens
    component: str | None  # the strongest in its attention to a; None if that does not vary
    purity: float | None
    pattern: Floats = field(repr=False, compare=False)  # its attention to a, on the subject's `corner`


def components(logits: Logits, layers: list[LayerSummary]) -> list[ComponentSummary]:
    """All of them, strongest first."""
    leading, keys, found = [layer for layer in layers if layer.leading], set(logits.keys.tolist()), []
    similarities, amplitudes = logits.similarities, logits.amplitudes
    for index in np.argsort(-logits.shares, kind="stable"):
        component = logits.frame.group.components[index]
        measures = float(logits.shares[index]), float(similarities[index]), float(amplitudes[index])
        neurons = sum(len(layer.clusters.get(component.name, ())) for layer in leading) if leading else None
        without = logits.accuracy_without(np.array([index])) if index in keys else None
        found.append(ComponentSummary(component.name, component.frequency, *measures, neurons, without))
    return found


def layers(subject: Subject) -> list[LayerSummary]:
    if not isinstance(subject.layers, list) or not isinstance(subject.mechanism, Mechanism):
        return []
    total, found = sum(layer.importance for layer in subject.layers) or 1.0, []
    for layer in subject.layers:
        clusters = _clusters(layer, subject.output_waves(layer.name))
        measures = len(layer.weights), layer.purity, layer.importance / total, layer in subject.mechanism.layers
        found.append(LayerSummary(layer.name, *measures, *clusters, _read_out(layer)))
    return found


def read_out_spectrum(layer: Layer) -> Floats:
    """Each component's share of the power in the gradients at a layer, scaled by the spread of each neuron."""
    spread = layer.response.output.std(axis=0) * layer.waves.joint
    power = np.nan_to_num(layer.waves.frame.group.power(layer.read_out * spread).sum(axis=1))
    return np.asarray(power / (power.sum() or 1.0))


def scope(frame: Frame) -> str:
    """What a reader must know where the frame is not simply every token in its own order."""
    left_out = np.setdiff1d(np.arange(frame.p), frame.tokens[0]).tolist()
    listed = ", ".join(map(str, left_out[:8])) + ", ..." * (len(left_out) > 8)
    parts = [f"Inputs that hold {listed} lie outside the task's group: only their accuracy is checked."] * bool(
        left_out
    )
    if any((np.diff(x) < 0).any() for x in (*frame.tokens, frame.classes)):
        parts.append("Figures put tokens and classes in the group's own order, such as that of discrete logarithms.")
    return " ".join(parts)


def heads(subject: Subject) -> list[HeadSummary]:
    frame, template = subject.frame, subject.model.about().get("inputs", "")
    if not isinstance(frame, Frame) or not subject.model.attention((corner := corner_of(frame))[:2]):
        return []
    blocks = [subject.model.attention(block) for block in subject.model.batches(corner)]
    operands = LETTERS[: subject.task.operands]
    holds = np.array([[letter in word for word in words(template)] for letter in operands])
    found = []
    for name in blocks[0]:
        weights = np.concatenate([block[name] for block in blocks]).astype(np.float64)
        to_operands, to_others = weights @ holds.T, weights @ ~holds.any(axis=0)
        waves = _waves_of(to_operands[:, :, 0], subject, frame)
        for head in range(weights.shape[1]):
            shares = dict(zip(operands, to_operands[:, head].mean(axis=0).tolist(), strict=True))
            shares["other"] = float(to_others[:, head].mean())
            pattern = to_operands[:, head, 0].reshape(math.isqrt(len(corner)), -1)
            if waves is None or not pattern.std() > 1e-3:
                found.append(HeadSummary(name, head, shares, None, None, pattern))
            else:
                component = frame.group.components[waves.component[head]].name
                found.append(HeadSummary(name, head, shares, component, float(waves.purity[head]), pattern))
    return found


def _waves_of(values: Floats, subject: Subject, frame: Frame) -> Waves | None:
    """Of features on the corner, if that is the whole frame."""
    if len(values) != frame.group.order ** len(frame.tokens):
        return None
    sums = Sums(frame, values.shape[1])
    sums.add(Grouping(frame, corner_of(frame)), values)
    return Waves(frame, [sums.moments()])


def _clusters(layer: Layer, after: Waves | None) -> tuple[dict[str, list[int]], str]:
    """Counted after the activation, as Nanda et al. count them. A square puts a fifth of a pure neuron's output at
    twice its frequency, so where the activation loses most pure neurons, or a whole cluster, they are counted before
    it."""

    def pure(waves: Waves) -> np.typing.NDArray[np.bool_]:
        return (waves.purity > CLUSTER_PURITY) & (layer.waves.joint if waves is layer.waves else waves.joint)

    def keeps_them(after: Waves) -> bool:
        before = pure(layer.waves)
        lost = before & ~np.isin(layer.waves.component, after.component[pure(after)])
        return bool(2 * pure(after).sum() >= before.sum() and layer.mean(lost.astype(float)) < LISTED_SHARE)

    waves = after if after is not None and keeps_them(after) else layer.waves
    members, group = pure(waves), waves.frame.group
    clusters = {
        group.components[index].name: np.flatnonzero(members & (waves.component == index)).tolist()
        for index in np.unique(waves.component[members])
    }
    return clusters, "output" if waves is after else "input"


def _read_out(layer: Layer) -> dict[str, float]:
    shares, group = read_out_spectrum(layer), layer.waves.frame.group
    return {group.components[k].name: float(shares[k]) for k in np.argsort(-shares) if shares[k] >= LISTED_SHARE}
