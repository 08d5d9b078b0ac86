"""What is measured of one snapshot, in one pass."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from grokcheck.metrics import kept_in_training
from grokcheck.models.binding import Bound
from grokcheck.models.model import Values
from grokcheck.support.backends import Floats, Ints, Mask
from grokcheck.views.layers import Layer
from grokcheck.views.logits import Logits
from grokcheck.views.mechanism import Mechanism
from grokcheck.views.passing import DRAWN
from grokcheck.views.subject import Missing, Subject

ABSORBED = 2.0**-24  # a loss below this is exactly zero in float32


@dataclass(frozen=True)
class Focus:
    """What the last live snapshot decides for all of them."""

    step: int
    keys: tuple[int, ...]  # the key components
    layers: tuple[str, ...]  # the leading ones


@dataclass(frozen=True)
class Reading:
    step: int
    scalars: dict[str, float]  # those that need no `Focus`
    layers: dict[str, tuple[float, float]]  # each one's purity and importance
    shares: Floats | None  # of every component
    restricted_loss: float = math.nan
    excluded_loss: float = math.nan

    @property
    def is_dead(self) -> bool:
        """Whether its logits are not finite, or the same for all inputs, so that it has no key components."""
        return math.isnan(self.scalars["loss"]) or (self.shares is not None and not self.shares.any())

    def purity(self, layers: Sequence[str]) -> float:
        """NaN where these layers do nothing yet."""
        found = np.array([self.layers[name] for name in layers if name in self.layers]).reshape(-1, 2)
        return float(found[:, 0] @ found[:, 1] / found[:, 1].sum()) if found[:, 1].sum() else math.nan

    def under(self, keys: Sequence[int], logits: Logits | None) -> "Reading":
        """With the losses under these key components. `logits` keeps the training inputs only."""
        if logits is None or not keys:
            return self
        chosen = np.array(keys, np.int64)
        excluded = logits.excluded_loss(chosen, np.ones(len(logits.kept), bool))
        return replace(self, restricted_loss=logits.restricted_loss(chosen), excluded_loss=excluded)


class Measurement:
    """Of a model that is in use."""

    def __init__(self, bound: Bound) -> None:
        task = bound.model.task
        self._log_sums = np.zeros(DRAWN if task.sampled else task.table.size)
        # A method as the reader would make a cycle, and keep each snapshot's arrays until a full collection.
        readers = [] if bound.model.gives_probabilities else [partial(_read, self._log_sums)]
        self.subject = Subject(bound, recovering=False, readers=readers)

    def focus(self, step: int) -> Focus:
        logits, mechanism = self.subject.logits, self.subject.mechanism
        layers = (mechanism.layers if isinstance(mechanism, Mechanism) else ()) or self._layers
        keys = () if isinstance(logits, Missing) else tuple(logits.keys.tolist())
        return Focus(step, keys, tuple(layer.name for layer in layers))

    def reading(self, step: int) -> Reading:
        subject = self.subject
        table, split, logits = subject.table, subject.split, subject.logits
        right = np.log(table.right) if subject.model.gives_probabilities else table.right
        losses, nothing = self._log_sums.reshape(right.shape) - right, np.zeros_like(table.counted)
        trained, held_out = (nothing, nothing) if isinstance(split, Missing) else (split.trained, split.held_out)
        scalars = {
            "train_acc": _mean(table.correct, trained),
            "test_acc": _mean(table.correct, held_out),
            "train_loss": _mean(losses, trained),
            "test_loss": _mean(losses, held_out),
            "weight_norm": subject.model.weight_norm(),
            "accuracy": table.accuracy,
            "loss": _mean(losses, table.counted),
            "zero_losses": _mean(losses < ABSORBED, trained),
        }
        layers = {layer.name: (layer.purity, layer.importance) for layer in self._layers}
        return Reading(step, scalars, layers, None if isinstance(logits, Missing) else logits.shares)

    def under(self, focus: Focus, step: int) -> Reading:
        return self.reading(step).under(focus.keys, self.training_logits())

    def training_logits(self) -> Logits | None:
        if isinstance(logits := self.subject.logits, Missing):
            return None
        among = (
            np.zeros(len(logits.kept), bool) if self.subject.train is None else kept_in_training(logits, self.subject)
        )
        return replace(
            logits,
            kept=logits.kept[among],
            kept_inputs=logits.kept_inputs[among],
            kept_answers=logits.kept_answers[among],
        )

    @property
    def _layers(self) -> Sequence[Layer]:
        return () if isinstance(self.subject.layers, Missing) else self.subject.layers


def _read(log_sums: Floats, places: slice | Ints, logits: Values) -> None:
    top = logits.max(axis=1, keepdims=True)
    log_sums[places] = top[:, 0] + np.log(np.exp(logits - top).sum(axis=1, dtype=np.float64))


def _mean(values: Floats | Mask, among: Mask) -> float:
    return float(values[among].mean()) if among.any() else math.nan
