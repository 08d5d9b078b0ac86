"""Reduces a model's logits, block by block, to a few numbers for each input."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from grokcheck.algebra.task import UNDEFINED, Task
from grokcheck.networks.mlp import Blocks
from grokcheck.support.backends import NUMPY, Array, Backend, Floats, Ints, Mask
from grokcheck.support.progress import track


@dataclass(frozen=True, eq=False)
class Table:
    """Arrays with an axis of length p for each operand; or, where inputs are `listed`, with an entry for each.

    Entries that are not `counted` mean nothing.
    """

    task: Task
    labels: Ints
    right: Floats  # the right class's logit
    margin: Floats  # that, less the best wrong logit; NaN where any logit is NaN
    rival: Ints  # the best wrong class
    rounding: float  # a margin no larger than this cannot be told from a tie
    listed: Ints | None = None  # (n, operands)

    @property
    def counted(self) -> Mask:
        return np.not_equal(self.labels, UNDEFINED)

    @property
    def correct(self) -> Mask:
        return (self.margin > self.rounding) & self.counted

    @property
    def answers(self) -> Ints:
        return np.where(self.correct, self.labels, self.rival)

    @property
    def accuracy(self) -> float:
        return float(self.correct.sum() / self.counted.sum())

    def inputs(self, among: Mask) -> Ints:
        """(n, operands)."""
        return np.argwhere(among) if self.listed is None else self.listed[among]

    def worst(self, among: Mask) -> tuple[tuple[int, ...], float]:
        """The input with the smallest margin, and that margin. NaN counts as smallest."""
        place = np.flatnonzero(among)[np.argmin(self.margin[among])]
        operands = np.unravel_index(place, self.labels.shape) if self.listed is None else self.listed[place]
        return tuple(map(int, operands)), float(self.margin.flat[place])


class Tally:
    """A `Table` in the making. Places count its entries in row-major order."""

    def __init__(self, task: Task, on: Backend = NUMPY, listed: Ints | None = None) -> None:
        self.task, self.on, self.listed = task, on, listed
        self.labels = task.table if listed is None else task.labels(*listed.T)
        self.targets = np.maximum(self.labels, 0).reshape(-1, 1)
        self.right, self.margin = np.full((2, self.labels.size), np.nan)
        self.rival = np.zeros(self.labels.size, np.int64)

    def inputs(self, places: slice | Ints) -> Ints:
        if self.listed is not None:
            return self.listed[places]
        flat = np.arange(*places.indices(self.labels.size)) if isinstance(places, slice) else places
        return np.stack(np.unravel_index(flat, self.labels.shape), axis=1)

    def add(self, places: slice | Ints, logits: Array) -> None:
        """`logits` is (n, classes), on the backend."""
        on, xp = self.on, self.on.xp
        target = on.put(self.targets[places])
        wrong = xp.where(xp.arange(logits.shape[-1], device=on.device) == target, -np.inf, logits)
        best = xp.argmax(wrong, axis=-1, keepdims=True)  # a NaN counts as the largest
        right = on.get(xp.take_along_axis(logits, target, axis=-1))[:, 0].astype(np.float64)
        with np.errstate(all="ignore"):
            self.margin[places] = right - on.get(xp.take_along_axis(wrong, best, axis=-1))[:, 0]
        self.right[places], self.rival[places] = right, on.get(best)[:, 0]

    def table(self, rounding: float) -> Table:
        shape = self.labels.shape
        right, margin, rival = self.right.reshape(shape), self.margin.reshape(shape), self.rival.reshape(shape)
        return Table(self.task, self.labels, right, margin, rival, rounding, self.listed)


def flattened(blocks: Blocks, on: Backend) -> Iterator[tuple[slice, Array]]:
    """Blocks of whole values of a, as places and (n, classes) logits."""
    for rows, logits in blocks:
        each = math.prod(logits.shape[1:-1])
        yield slice(rows.start * each, rows.stop * each), on.xp.reshape(logits, (-1, logits.shape[-1]))


def evaluate(blocks: Blocks, task: Task, on: Backend = NUMPY, *, rounding: float) -> Table:
    tally = Tally(task, on)

    def finished_rows() -> Iterator[int]:
        for places, logits in flattened(blocks, on):
            tally.add(places, logits)
            yield from range((places.stop - places.start) * task.p // tally.labels.size)

    with np.errstate(all="ignore"):
        for _ in track(finished_rows(), task.p, "Trying every pair"):
            pass
    return tally.table(rounding)
