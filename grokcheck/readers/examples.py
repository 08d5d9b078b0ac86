"""What an array of examples stands for: rows, token rows, one-hots, a mask or flat indices."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grokcheck.errors import InputError
from grokcheck.readers import equations
from grokcheck.readers.containers import is_array, within_limit
from grokcheck.support.backends import Ints, Mask, host, numeric, whole

MAX_ROWS = 2**24  # every pair at the largest p


@dataclass(frozen=True)
class Rows:
    inputs: Ints  # (n, operands)
    labels: Ints | None = None

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, chosen: Mask | Ints) -> "Rows":
        return Rows(self.inputs[chosen], None if self.labels is None else self.labels[chosen])

    @property
    def array(self) -> Ints:
        """The operands, then any label."""
        return self.inputs if self.labels is None else np.column_stack([self.inputs, self.labels])


@dataclass(frozen=True)
class Splits:
    """What a source holds. `rest` is the rows of one that does not say."""

    train: Rows | None = None
    held_out: Rows | None = None
    rest: Rows | None = None


@dataclass(frozen=True)
class Grid:
    """Every input of a task."""

    p: int
    operands: int

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.p,) * self.operands

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def rows(self, examples: object, labels: object = None) -> Rows:
        if isinstance(examples, list) and examples and equations.is_equation(examples[0]):
            examples = equations.parse(enumerate(map(str, examples), 1), self.operands)
        array = as_array(examples)
        if not array.size:
            raise InputError("there are no rows")
        found = self._rows(array)
        if labels is None:
            return found
        answers = as_array(labels)
        if len(answers) != len(found):
            raise InputError(f"the columns differ in length: {len(found)} inputs and {len(answers)} labels")
        if answers.shape[1:] == (self.p,) and _is_one_hot(answers):
            answers = answers.argmax(axis=1)
        answers = integers(answers.reshape(len(answers), -1))
        if answers.shape[1] > 1:
            raise InputError(f"expected one label a row, not shape {answers.shape}")
        if found.labels is not None and not np.array_equal(found.labels, answers[:, 0]):
            raise self.too_many(self.operands + 1)
        return Rows(found.inputs, answers[:, 0])

    def too_many(self, operands: int) -> InputError:
        return InputError(f"the rows have {operands} operands, but the operation has {self.operands}; is op right?")

    def _rows(self, array: NDArray[Any]) -> Rows:
        if self._is_mask(array):
            return Rows(np.argwhere(array.reshape(self.shape)))
        if array.shape[1:] in ((self.operands * self.p,), (self.operands, self.p)):
            by_operand = array.reshape(len(array), self.operands, self.p)
            if _is_one_hot(by_operand):
                return Rows(by_operand.argmax(axis=2))
        if array.dtype == bool:
            raise InputError(f"a boolean mask must have shape {self.shape}, not {array.shape}; is p right?")
        if array.ndim == 1 or array.shape[1:] == (1,):
            return self._of_indices(integers(array.reshape(-1, 1))[:, 0])
        rows = integers(array)
        if len(rows) > 3 and rows[0].max() >= self.p:  # a token such as + or = is the same in every row
            rows = rows[:, (rows[0] < self.p) | (rows != rows[0]).any(axis=0)]
        if rows.shape[1] < self.operands:
            raise InputError(f"expected {self.operands} operands under {self.p} in each row, not {array[0].tolist()}")
        if rows.shape[1] > self.operands + 1:
            raise self.too_many(rows.shape[1] - 1)
        return Rows(rows[:, : self.operands], rows[:, self.operands] if rows.shape[1] > self.operands else None)

    def _is_mask(self, array: NDArray[Any]) -> bool:
        """Zeros and ones count too, unless p is so small that the same shape could be rows."""
        if array.shape not in (self.shape, (self.size,)):
            return False
        return array.dtype == bool or (self.p > self.operands + 1 and bool(np.isin(array, (0, 1)).all()))

    def _of_indices(self, indices: Ints) -> Rows:
        """Index a*p + b stands for (a, b)."""
        last, grid = int(indices.max()), " x ".join(map(str, self.shape))
        if indices.min() < 0 or last >= self.size:
            raise InputError(f"the indices run from {indices.min()} to {last}, outside the {grid} table; is p right?")
        share = len(np.unique(indices)) / (last + 1)
        chance_of_no_later_index = (1 - share) ** (self.size - 1 - last)
        if share < 1 and chance_of_no_later_index < 1e-3 and len(indices) > self.p:
            raise InputError(
                f"the indices stop at {last}, so they seem to count within a smaller table than {grid}, "
                "such as one without 0; give the operands themselves"
            )
        return Rows(np.column_stack(np.unravel_index(indices, self.shape)))


def joined(parts: list[Rows]) -> Rows:
    labels = [part.labels for part in parts if part.labels is not None]
    if 0 < len(labels) < len(parts):
        raise InputError("one split has labels and another has none")
    return Rows(np.concatenate([part.inputs for part in parts]), np.concatenate(labels) if labels else None)


def as_array(values: object) -> NDArray[Any]:
    if is_array(values):
        within_limit([values], 5 * MAX_ROWS)
    elif isinstance(values, list) and values and is_array(values[0]):
        values = [host(row) for row in values]
    if not (array := host(values)).ndim:
        raise InputError(f"expected an array of examples, not {str(values)[:40]!r}")
    return array


def integers(array: NDArray[Any]) -> Ints:
    rows = numeric("the data", array, 2)
    if rows.dtype.kind == "f" and len(bad := np.flatnonzero(((rows != np.round(rows)) | np.isinf(rows)).any(axis=1))):
        kind = "infinite" if np.isinf(rows[bad[0]]).any() else "empty or fractional"
        raise InputError(f"data row {bad[0] + 1} has an {kind} cell: {rows[bad[0]].tolist()}")
    return whole("the data", rows)


def _is_one_hot(array: NDArray[Any]) -> bool:
    return bool(np.isin(array, (0, 1)).all() and (array.sum(axis=-1) == 1).all())
