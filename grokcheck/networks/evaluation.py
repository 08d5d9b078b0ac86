"""Reduces a model's logits, block by block, to a few numbers for each pair."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from grokcheck.algebra.task import Task
from grokcheck.networks.mlp import Blocks
from grokcheck.support.backends import NUMPY, Backend, Floats, Ints, Mask
from grokcheck.support.progress import track


@dataclass(frozen=True)
class Table:
    """Arrays of shape (p, p). Entries outside the task's domain mean nothing."""

    task: Task
    right: Floats  # the right class's logit
    margin: Floats  # that, less the best wrong logit; NaN where any logit is NaN
    rival: Ints  # the best wrong class
    rounding: float  # a margin no larger than this cannot be told from a tie

    @property
    def correct(self) -> Mask:
        return (self.margin > self.rounding) & self.task.domain

    @property
    def answers(self) -> Ints:
        return np.where(self.correct, self.task.table, self.rival)

    def worst(self, among: Mask) -> tuple[tuple[int, int], float]:
        """The pair with the smallest margin, and that margin. NaN counts as smallest."""
        pairs = np.flatnonzero(among)
        a, b = divmod(int(pairs[np.argmin(self.margin[among])]), self.task.p)
        return (a, b), float(self.margin[a, b])


def evaluate(blocks: Blocks, task: Task, on: Backend = NUMPY, *, rounding: float) -> Table:
    p, xp = task.p, on.xp
    labels = on.put(np.maximum(task.table, 0)[..., None])
    right, margin, rival = np.full((p, p), np.nan), np.full((p, p), np.nan), np.zeros((p, p), np.int64)

    def finished_rows() -> Iterator[int]:
        for rows, logits in blocks:
            target = labels[rows, ...]
            is_target = xp.arange(logits.shape[-1], device=on.device) == target
            wrong = xp.where(is_target, -np.inf, logits)
            best = xp.argmax(wrong, axis=-1, keepdims=True)  # a NaN counts as the largest
            right[rows] = on.get(xp.take_along_axis(logits, target, axis=-1))[..., 0]
            margin[rows] = right[rows] - on.get(xp.take_along_axis(wrong, best, axis=-1))[..., 0]
            rival[rows] = on.get(best)[..., 0]
            yield from range(rows.start, rows.stop)

    with np.errstate(all="ignore"):
        for _ in track(finished_rows(), p, "Trying every pair"):
            pass
    return Table(task, right, margin, rival, rounding)
