"""Is the dataset what it is said to be?"""

import functools
import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from grokcheck.algebra.task import UNDEFINED, Task
from grokcheck.checks.catalogue import NOT_NEGATIVE, SHARE, Check, Finding, declare
from grokcheck.checks.coverage import absent_patterns
from grokcheck.readers.examples import MAX_ROWS, Rows
from grokcheck.results import Status
from grokcheck.support.backends import Ints, Mask

CHECKS: list[Check] = []
FALSE_ALARM = 1e-3  # of the test against a declared share of corrupted labels


@dataclass(frozen=True)
class Dataset:
    """The training rows, then any test rows."""

    task: Task
    examples: Rows
    train_size: int
    corruption: float

    NEEDS: ClassVar = ("test", "labels")

    def lacks(self, need: str) -> str | None:
        return {
            "test": "needs the test rows" if len(self.examples) == self.train_size else None,
            "labels": "the rows have no labels" if self.examples.labels is None else None,
        }.get(need)

    @cached_property
    def rows(self) -> Ints:
        """The operands, then any label."""
        return self.examples.array

    @cached_property
    def in_train(self) -> Mask:
        return np.arange(len(self.examples)) < self.train_size

    @cached_property
    def expected(self) -> Ints:
        return self.task.labels(*self.examples.inputs.T)

    @cached_property
    def wrong(self) -> Mask:
        return np.not_equal(self.expected, UNDEFINED) & np.not_equal(self.rows[:, -1], self.expected)

    @cached_property
    def residues(self) -> Ints:
        """(operands, n)"""
        return np.ascontiguousarray(self.examples.inputs.T) % self.task.p

    @cached_property
    def keys(self) -> Ints:
        """One number for each input modulo p."""
        return self.keys_in_order(range(len(self.residues)))

    def keys_in_order(self, order: Iterable[int]) -> Ints:
        return functools.reduce(lambda keys, operand: keys * self.task.p + operand, (self.residues[x] for x in order))

    @cached_property
    def corrupted_range(self) -> tuple[int, int]:
        """The counts of wrong training labels that the declared share explains. A label drawn afresh
        can come out right, so the low end allows for a share of corruption (1 - 1/p)."""
        if not self.corruption:
            return 0, 0
        from scipy.stats import binom

        low = binom.ppf(FALSE_ALARM / 2, self.train_size, self.corruption * (1 - 1 / self.task.p))
        return int(low), int(binom.isf(FALSE_ALARM / 2, self.train_size, self.corruption))


@declare(CHECKS, "data.labels", needs=("labels",), adjustable=False)
def labels(data: Dataset, limit: None) -> Finding:
    """The share of labels that equal the declared operation. Only declared corruption may lower it.

    Why: datasets have been published under the name of one operation and computed with another.

    Failure: labels are wrong. If they fit another common operation, or floor division, that is named.
    """
    total, wrong = int((data.expected != UNDEFINED).sum()), int(data.wrong.sum())
    message = f"{total - wrong} of {total} labels equal {data.task!r}"
    other = _other_fit(data) if wrong else None
    allowed = not data.wrong[data.train_size :].any() and wrong <= data.corrupted_range[1]
    if total and allowed and not other:
        return Finding(True, 1 - wrong / total, message)
    hint = f"\nthe labels fit {other[0]} on {other[1]:.1%} of rows" if other else ""
    found = _rows(data, data.wrong, 0, "wrong")
    return Finding(False, 1 - wrong / total if total else None, f"{message}\n{found.message}{hint}", found.witness)


@declare(CHECKS, "data.corruption", needs=("labels",), adjustable=False)
def corruption(data: Dataset, limit: None) -> Finding:
    """The share of training labels that are wrong agrees with the declared share, 0 by default.

    Why: too little corruption spoils an experiment as surely as too much. The range is a binomial
    interval with a false-alarm probability of 0.001.

    Failure: the labels were not corrupted as declared.
    """
    count, (low, high) = int(data.wrong[: data.train_size].sum()), data.corrupted_range
    share = count / data.train_size
    span = f", so {low} to {high}" if high else ""
    message = f"{count} of {data.train_size} training labels wrong, {share:.1%} (declared: {data.corruption:.1%}{span})"
    return Finding(low <= count <= high, share, message, limit=data.corruption)


@declare(CHECKS, "data.range", limit=0, bounds=NOT_NEGATIVE)
def in_range(data: Dataset, limit: float) -> Finding:
    """The number of rows with an operand or label outside 0..p-1.

    Why: an operand equal to p is a second copy of 0, or collides with the = token.

    Failure: an off-by-one in the generator, or the wrong p.
    """
    outside = (data.rows < 0) | (data.rows >= data.task.p)
    return _rows(data, functools.reduce(np.logical_or, outside.T), limit, f"outside 0..{data.task.p - 1}")


@declare(CHECKS, "data.domain", limit=0, bounds=NOT_NEGATIVE)
def domain(data: Dataset, limit: float) -> Finding:
    """The number of rows where the operation is undefined, such as b = 0 in a/b.

    Why: their labels are made up.

    Failure: leave those rows out.
    """
    return _rows(data, data.expected == UNDEFINED, limit, f"where {data.task!r} is undefined")


@declare(CHECKS, "data.duplicates", limit=0, bounds=NOT_NEGATIVE)
def duplicates(data: Dataset, limit: float) -> Finding:
    """The number of rows that repeat an earlier pair of the same file, modulo p.

    Why: repeats overstate the training fraction.

    Failure: pairs were drawn with replacement.
    """
    keys = 2 * data.keys + data.in_train
    repeated = np.zeros(len(keys), bool)
    if not np.diff(np.sort(keys)).all():
        repeated[:] = True
        repeated[np.unique(keys, return_index=True)[1]] = False
    return _rows(data, repeated, limit, "repeated")


@declare(CHECKS, "data.overlap", limit=0, bounds=NOT_NEGATIVE, needs=("test",))
def overlap(data: Dataset, limit: float) -> Finding:
    """The number of test rows whose pair is in training, modulo p.

    Why: memorising them looks like generalising.

    Failure: the split was made after drawing with replacement, or from two different shuffles.
    """
    keys = data.keys
    return _rows(data, ~data.in_train & np.isin(keys, keys[: data.train_size]), limit, "in both test and training")


@declare(CHECKS, "data.twins", bounds=SHARE, needs=("test",))
def twins(data: Dataset, limit: float | None) -> Finding:
    """The share of test pairs (a, b) with a != b whose twin (b, a) is in training.

    Why: for a symmetric operation, look-up alone reaches that held-out accuracy. Every random split
    has twins, so there is no limit unless you set one.

    Failure: more twins than your limit.
    """
    train, test = np.split(data.keys, [data.train_size])
    found = np.zeros(len(test), bool)
    for order in list(itertools.permutations(range(len(data.residues))))[1:]:
        swapped = data.keys_in_order(order)[data.train_size :]
        found |= np.isin(swapped, train) & (swapped != test)
    message = f"{found.sum()} of {len(found)} test pairs, {found.mean():.1%}, have their twin in training"
    return Finding(Status.PASS if limit is None else found.mean() <= limit, float(found.mean()), message)


@declare(CHECKS, "data.coverage", bounds=SHARE, needs=("test",))
def coverage(data: Dataset, limit: float | None) -> Finding:
    """The share of the operation's table that is in one split or the other, with the pattern of what is absent.

    Why: a generator that makes only b <= a leaves half the table untested. A sample of the table can be
    meant, so there is no limit unless you set a least share.

    Failure: the splits cover less than your limit.
    """
    total, patterns = data.task.p ** len(data.residues), []
    if total > MAX_ROWS:
        covered = len(np.unique(data.keys))
    else:
        domain = data.task.domain
        seen = np.zeros(total, bool)
        seen[data.keys] = True
        seen = seen.reshape(domain.shape) & domain
        covered, total, patterns = int(seen.sum()), int(domain.sum()), absent_patterns(seen, domain)
    message = f"the splits cover {covered} of {total} pairs, {covered / total:.1%}"
    if covered < total:
        message += f"; {total - covered} are in neither split" + (f": {'; '.join(patterns)}" if patterns else "")
    return Finding(limit is None or covered / total >= limit, covered / total, message, patterns or None)


def _other_fit(data: Dataset) -> tuple[str, float] | None:
    """Another operation that the labels fit better, with its share of them."""
    if len(data.residues) != 2:
        return None
    a, b, answers = data.rows.T
    fits = [data.task.other_fit(a, b, answers)]
    for name, top, bottom in (("a//b", a, b), ("b//a", b, a)):
        defined = bottom != 0
        share = float(np.mean(top[defined] // bottom[defined] == answers[defined])) if defined.any() else 0.0
        if share > max(0.75, 1 - data.wrong.mean()):  # half of all floor quotients are 0
            fits.append((f"floor division, {name},", share))
    return max(filter(None, fits), key=lambda fit: fit[1], default=None)


def _rows(data: Dataset, bad: Mask, limit: float, what: str) -> Finding:
    count = int(bad.sum())
    witness = [
        {"split": "train" if index < data.train_size else "test", "row": data.rows[index].tolist()}
        for index in np.flatnonzero(bad)[:20]
    ]
    examples = ", ".join(f"{x['split']} {x['row']}" for x in witness[:3])
    message = f"{count} of {len(bad)} rows {what}" + (f", such as {examples}" if count else "")
    return Finding(count <= limit, count, message, witness or None)
