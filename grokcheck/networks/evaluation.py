"""Reduces a model's logits, block by block, to a few numbers for each input."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from grokcheck.algebra.task import UNDEFINED, Task
from grokcheck.networks.mlp import Blocks
from grokcheck.support.backends import NUMPY, Array, Backend, Floats, Ints, Mask
from grokcheck.support.progress import track


@dataclass(frozen=True, eq=False, repr=False)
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

    @cached_property
    def counted(self) -> Mask:
        return np.not_equal(self.labels, UNDEFINED)

    @cached_property
    def correct(self) -> Mask:
        return (self.margin > self.rounding) & self.counted

    @property
    def answers(self) -> Ints:
        return np.where(self.correct, self.labels, self.rival)

    @property
    def rough_answers(self) -> Ints:
        """For hints. Where two wrong classes are very close, this may name the second best."""
        return self.answers

    @property
    def accuracy(self) -> float:
        return float(self.correct.sum() / self.counted.sum())

    def inputs(self, among: Mask) -> Ints:
        """(n, operands)."""
        return np.argwhere(among) if self.listed is None else self.listed[among]

    def worst(self, among: Mask) -> tuple[tuple[int, ...], float]:
        """The input with the smallest margin, and that margin. NaN counts as smallest."""
        return self._worst_of(np.flatnonzero(among), self.margin[among])

    def _worst_of(self, places: Ints, margins: Floats) -> tuple[tuple[int, ...], float]:
        place = places[least := np.argmin(margins)]
        operands = np.unravel_index(place, self.labels.shape) if self.listed is None else self.listed[place]
        return tuple(map(int, operands)), float(margins[least])


class Contest(NamedTuple):
    """For each row of some logits, on their backend."""

    right: Array  # the right class's logit
    wrong: Array  # the best other one; a NaN counts as the best
    rival: Array  # its class

    @classmethod
    def of(cls, logits: Array, targets: Array, on: Backend = NUMPY) -> "Contest":
        """`logits` is (n, classes), and `targets` (n, 1)."""
        others = on.replaced(logits, targets, -np.inf)
        rival = on.xp.argmax(others, axis=-1, keepdims=True)
        right, wrong = on.xp.take_along_axis(logits, targets, axis=-1), on.xp.take_along_axis(others, rival, axis=-1)
        return cls(right[:, 0], wrong[:, 0], rival[:, 0])


class Tally:
    """A `Table` in the making. Places count its entries in row-major order.

    What each block gives stays on the backend until the table is asked for, so a GPU is never waited for in between.
    """

    def __init__(self, task: Task, on: Backend = NUMPY, listed: Ints | None = None) -> None:
        self.task, self.on, self.listed = task, on, listed
        self.labels = task.table if listed is None else task.labels(*listed.T)
        self.targets = on.put(np.maximum(self.labels, 0).reshape(-1, 1))
        self._places: list[slice | Ints] = []
        self._contests: list[Contest] = []

    def flat(self, places: slice | Ints) -> Ints:
        return np.arange(*places.indices(self.labels.size)) if isinstance(places, slice) else places

    def inputs(self, places: slice | Ints) -> Ints:
        if self.listed is not None:
            return self.listed[places]
        return np.stack(np.unravel_index(self.flat(places), self.labels.shape), axis=1)

    def add(self, places: slice | Ints, logits: Array) -> None:
        """`logits` is (n, classes), on the backend."""
        self._places.append(places)
        self._contests.append(Contest.of(logits, self.targets[places, :], self.on))

    def table(self, rounding: float) -> Table:
        right, wrong = np.full((2, self.labels.size), np.nan)
        rival = np.zeros(self.labels.size, np.int64)
        if self._places:
            places = np.concatenate([self.flat(block) for block in self._places])
            for whole, blocks in zip((right, wrong, rival), zip(*self._contests, strict=True), strict=True):
                whole[places] = self.on.get(self.on.xp.concat(blocks))
        with np.errstate(all="ignore"):
            margin = (right - wrong).reshape(shape := self.labels.shape)
        return Table(self.task, self.labels, right.reshape(shape), margin, rival.reshape(shape), rounding, self.listed)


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
