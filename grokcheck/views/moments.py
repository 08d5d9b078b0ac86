"""The running sums that a Fourier analysis of features needs, in memory that does not grow with the inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from grokcheck.algebra.frame import Form, Frame
from grokcheck.models.model import Values
from grokcheck.support.backends import Floats, Ints

if TYPE_CHECKING:
    from scipy.sparse import csc_array


@dataclass(frozen=True, eq=False)
class Moments:
    """Of d features, over a frame's inputs."""

    mean: Floats  # (d,)
    variance: Floats  # (d,)
    by_form: dict[Form, Floats]  # (order, d): the mean, less `mean`, at each value of a form; absent if zero

    @classmethod
    def of_sum(cls, tables: Sequence[Floats], frame: Frame) -> "Moments":
        """For features that are a sum of one (p, d) table an operand, which need no pass over the inputs."""
        parts = [table[tokens] for table, tokens in zip(tables, frame.tokens, strict=True)]
        means = [part.mean(axis=0) for part in parts]
        for part, mean in zip(parts, means, strict=True):
            part -= mean
        variance = np.sum([np.einsum("xj,xj->j", part, part) for part in parts], axis=0) / frame.group.order
        return cls(np.sum(means, axis=0), variance, dict(zip(frame.forms, parts, strict=False)))


class Grouping:
    """A block's inputs, sorted by the value that each form takes at them. Inputs outside the frame are left out."""

    def __init__(self, frame: Frame, inputs: Ints) -> None:
        elements = frame.elements(inputs)
        inside = (elements >= 0).all(axis=1)
        self.frame, self.elements = frame, elements[inside]
        self.inside = slice(None) if inside.all() else inside

    @cached_property
    def answers(self) -> Ints:
        return self.frame.word(self.frame.forms[-1], self.elements)

    @cached_property
    def by_every_form(self) -> "csc_array":
        order, forms = self.frame.group.order, self.frame.forms
        rows = [self.frame.word(form, self.elements) + i * order for i, form in enumerate(forms)]
        return _indicator(np.stack(rows, axis=1), len(forms) * order)

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.by_every_form.indices, minlength=self.by_every_form.shape[0])


class Sums:
    """`Moments` in the making. Values are taken from a first estimate of their mean, so that float32 loses nothing."""

    def __init__(self, frame: Frame, width: int) -> None:
        self.frame, self.origin = frame, np.zeros(0)
        rows = len(frame.forms) * frame.group.order
        self.totals, self.counts, self.squares = np.zeros((rows, width)), np.zeros(rows), np.zeros(width)

    def add(self, grouping: Grouping, values: Values) -> None:
        values = values[grouping.inside]
        if not len(values):
            return
        if not len(self.origin):
            self.origin = values[:64].mean(axis=0, dtype=np.float64).astype(values.dtype)
        shifted = values - self.origin
        self.totals += grouping.by_every_form @ shifted
        self.squares += np.einsum("nj,nj->j", shifted, shifted)
        self.counts += grouping.counts

    def moments(self) -> Moments:
        order, count = self.frame.group.order, self.counts.sum() / len(self.frame.forms)
        offset = self.totals[:order].sum(axis=0) / count
        means = (self.totals - np.outer(self.counts, offset)) / np.maximum(self.counts, 1)[:, None]
        by_form = dict(zip(self.frame.forms, np.split(means, len(self.frame.forms)), strict=True))
        return Moments(self.origin + offset, np.maximum(self.squares / count - offset**2, 0), by_form)


def _indicator(rows: Ints, size: int) -> "csc_array":
    """A sparse (size, n) matrix whose column i has a one in each of `rows[i]`."""
    from scipy.sparse import csc_array

    starts = np.arange(len(rows) + 1) * rows.shape[1]
    return csc_array((np.ones(rows.size, np.float32), rows.ravel(), starts), (size, len(rows)))
