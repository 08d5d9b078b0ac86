"""Whether a model bears out its split: right on the held-out inputs, and less sure of them than of the others.

A model that was trained on its held-out inputs too is right on them, but just as sure.
"""

import math
from dataclasses import dataclass

import numpy as np

from grokcheck.algebra.frame import Frame
from grokcheck.networks.evaluation import Table
from grokcheck.support.backends import Floats, Ints, Mask
from grokcheck.support.chance import sampler
from grokcheck.views.split import Split


@dataclass(frozen=True)
class Unseen:
    count: int  # of the held-out inputs whose answer no trained twin gives away
    right: int  # of those
    lag: float  # how far the held-out margins rank below the others, in standard errors

    @classmethod
    def of(cls, table: Table, split: Split, frame: Frame) -> "Unseen":
        elements = frame.elements(table.inputs(table.counted))
        inside = np.zeros_like(table.counted)
        inside[table.counted] = (elements >= 0).all(axis=1)
        elements = elements[inside[table.counted]]
        unseen = inside & (split.twin_free | (split.held_out & _differs_from_twin(table)))
        lag = _lag(table.margin[inside], split.held_out[inside], [frame.word(x, elements) for x in frame.forms])
        return cls(int(unseen.sum()), int((unseen & table.correct).sum()), lag)


def _differs_from_twin(table: Table) -> Mask | bool:
    """Where (b, a) has another answer than (a, b), having seen it gives nothing away."""
    return table.labels.ndim == 2 and np.not_equal(table.labels, table.labels.T)


def _lag(margins: Floats, held_out: Mask, forms: list[Ints]) -> float:
    """A rank-sum test. What goes with an operand, a sum or a difference is taken out first, since margins vary with
    those in any model, and a split may follow them too."""
    shuffled = sampler().permutation(len(margins))  # so that ties fall at random
    ranks = np.empty(len(margins))
    ranks[shuffled[np.argsort(margins[shuffled], kind="stable")]] = np.arange(len(margins))
    spread = ranks.std()
    for values in forms:
        ranks -= (np.bincount(values, ranks) / np.maximum(np.bincount(values), 1))[values]
    error = max(ranks.std(), 1e-3 * spread) * math.sqrt(held_out.sum() * (1 - held_out.mean()))
    return float(-ranks[held_out].sum() / error) if error else 0.0
