"""The logits, by component. Inputs and classes are the frame's, and are numbered as its group's elements."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from grokcheck.algebra.frame import Frame
from grokcheck.models.model import Values
from grokcheck.support.backends import NUMPY, Array, Backend, Floats, Ints, Mask
from grokcheck.support.chance import sampler
from grokcheck.views.moments import Grouping

KEPT = 2**21  # logits; enough for every pair up to p = 128
KEY_SHARE = 0.01  # of the strongest component's


@dataclass(frozen=True, eq=False)
class Logits:
    frame: Frame
    by_answer: Floats  # (order, order): each class's mean logit over the inputs with each answer
    power: float  # the mean square of the logits, once centred over classes
    kept: Values  # (n, order): the logits of some inputs, evenly spread
    kept_inputs: Ints
    kept_answers: Ints

    @cached_property
    def profile(self) -> Floats:
        """The mean logit at each quotient of the answer by the class: for Z_p, at each a + b - c."""
        order = self.frame.group.order
        return np.bincount(self._quotients().ravel(), self.by_answer.ravel(), order) / order

    @property
    def formula(self) -> Floats:
        """(order, order): the part of `by_answer` that `profile` gives."""
        return self.profile[self._quotients()]

    @property
    def bump(self) -> float:
        """What is added to the right logit alone, as by a table. Its spectrum is flat, so where few components are
        key, the median amplitude measures it."""
        group = self.frame.group
        return max(0.0, float(np.median(self.amplitudes / group.sizes)) * group.order)

    @property
    def fitted_profile(self) -> Floats:
        """What the key components make of `profile`."""
        group = self.frame.group
        return np.asarray((self.amplitudes * group.order / group.sizes)[self.keys] @ group.kernels[self.keys])

    @cached_property
    def _overlaps(self) -> Floats:
        """The mean over inputs and classes of the logit times each component's pattern of unit mean square."""
        return np.asarray(self.frame.group.kernels @ self.profile / np.sqrt(self.frame.group.sizes))

    @cached_property
    def shares(self) -> Floats:
        """Of the variance of the logits, centred over classes and over inputs, that each component explains."""
        variance = self.power - self.by_answer.mean(axis=0).var()
        return self._overlaps**2 / variance if variance > 1e-9 * self.power else np.zeros_like(self._overlaps)

    @property
    def similarities(self) -> Floats:
        """The cosine between the class-centred logits and each component's pattern (Chughtai et al.)."""
        return np.asarray(self._overlaps / (np.sqrt(self.power) or 1.0))

    @property
    def amplitudes(self) -> Floats:
        """What each component adds to the right logit. For a frequency it multiplies cos(w (a + b - c))."""
        return np.asarray(self._overlaps * np.sqrt(self.frame.group.sizes))

    @cached_property
    def keys(self) -> Ints:
        return key_components(self.shares)

    def part(self, components: Ints) -> Floats:
        """(order, order): what these components of the answer add to each class."""
        return self.frame.group.project(self.by_answer, components)

    def accuracy_without(self, components: Ints) -> float:
        return float(np.mean(self._without(components, slice(None)).argmax(axis=1) == self.kept_answers))

    def restricted_loss(self, components: Ints) -> float:
        """Cross-entropy of the mean logits and these components alone."""
        return cross_entropy(self.by_answer.mean(axis=0) + self.part(components), np.arange(len(self.by_answer)))

    def excluded_loss(self, components: Ints, among: Mask) -> float:
        """Cross-entropy with these components taken out, on some of the kept inputs."""
        return cross_entropy(self._without(components, among), self.kept_answers[among])

    def _quotients(self) -> Ints:
        group = self.frame.group
        elements = np.arange(group.order)
        return group.multiply(elements[:, None], group.invert(elements))

    def _without(self, components: Ints, among: Mask | slice) -> Values:
        removed = self.part(components).astype(self.kept.dtype)[self.kept_answers[among]]
        return np.subtract(self.kept[among], removed, out=removed)


class LogitSums:
    """`Logits` in the making, for a pass over `total` inputs. The sums stay on the backend until the end."""

    def __init__(self, frame: Frame, total: int, *, logarithms: bool = False, on: Backend = NUMPY) -> None:
        order = frame.group.order
        self.frame, self.logarithms, self.on, self.share = frame, logarithms, on, kept_share(frame, total)
        self.classes = None if np.array_equal(frame.classes, np.arange(order)) else on.put(frame.classes)
        self.sums, self.counts = on.put(np.zeros((order, order))), np.zeros(order)
        self.squares = on.put(np.zeros(1))
        self.kept: list[tuple[Array, Ints, Ints]] = []
        self.rng = sampler()

    def add_inputs(self, inputs: Ints, counted: Mask, logits: Array) -> None:
        self.add(Grouping(self.frame, inputs[counted]), self._rows(logits, counted))

    def add(self, grouping: Grouping, logits: Array) -> None:
        xp, order, answers = self.on.xp, self.frame.group.order, grouping.answers
        if not len(answers):
            return
        logits = self._rows(logits, grouping.inside)
        logits = logits[:, :order] if self.classes is None else xp.take(logits, self.classes, axis=1)
        logits = xp.log(xp.clip(logits, xp.finfo(logits.dtype).tiny, None)) if self.logarithms else logits
        centred = logits - xp.mean(logits, axis=1, keepdims=True)
        counts = np.bincount(answers, minlength=order)
        self.sums += self._by_answer(centred, answers, counts)
        self.counts += counts
        self.squares += xp.sum(xp.vecdot(centred, centred), dtype=xp.float64)
        chosen = slice(None) if self.share >= 1 else self.rng.random(len(answers)) < self.share
        self.kept.append((self._rows(centred, chosen), self.frame.inputs(grouping.elements[chosen]), answers[chosen]))

    def logits(self) -> Logits | None:
        """None if some answer never came up, or some logit is not finite."""
        squares = float(self.on.get(self.squares)[0])
        if not self.counts.all() or not np.isfinite(squares):
            return None
        power = squares / (self.counts.sum() * self.frame.group.order)
        blocks, inputs, answers = zip(*self.kept, strict=True)
        by_answer, kept = self.on.get(self.sums) / self.counts[:, None], self.on.get(self.on.xp.concat(blocks))
        return Logits(self.frame, by_answer, float(power), kept, np.concatenate(inputs), np.concatenate(answers))

    def _rows(self, values: Array, chosen: Mask | np.bool_ | slice) -> Array:
        if isinstance(chosen, slice) or chosen.all():
            return values
        return self.on.xp.take(values, self.on.put(np.flatnonzero(chosen)), axis=0)

    def _by_answer(self, values: Array, answers: Ints, counts: Ints) -> Array:
        """(order, order): the sum of the rows with each answer. They are dealt into layers of one row an answer."""
        xp, ranked = self.on.xp, np.argsort(answers, kind="stable")
        layers = np.full((counts.max(), len(counts)), len(answers))  # a gap reads a last row of zeros
        layers[np.arange(len(answers)) - np.repeat(np.cumsum(counts) - counts, counts), answers[ranked]] = ranked
        if layers.size > len(answers):
            values = xp.concat([values, xp.zeros_like(values[:1, :])])
        dealt = xp.reshape(xp.take(values, self.on.put(layers.ravel()), axis=0), (*layers.shape, -1))
        return dealt[0, ...] if len(layers) == 1 else xp.sum(dealt, axis=0)


def key_components(shares: Floats) -> Ints:
    """Those that matter, strongest first."""
    ranked = np.argsort(-shares, kind="stable")
    return ranked[shares[ranked] >= max(KEY_SHARE * shares.max(), 1e-12)]


def kept_share(frame: Frame, total: int) -> float:
    """The chance that each of `total` inputs has its logits kept."""
    return KEPT / (total * frame.group.order)


def logarithms(probabilities: Values) -> Values:
    return np.asarray(np.log(np.maximum(probabilities, np.finfo(probabilities.dtype).tiny)))


def losses(logits: Values, labels: Ints) -> Floats:
    """Each row's cross-entropy."""
    shifted = logits - logits.max(axis=1, keepdims=True)
    return np.asarray(np.log(np.exp(shifted).sum(axis=1, dtype=float)) - shifted[np.arange(len(labels)), labels])


def cross_entropy(logits: Values, labels: Ints) -> float:
    return float(losses(logits, labels).mean()) if len(labels) else float("nan")
