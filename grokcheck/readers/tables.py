"""Tables: what every one offers, and those whose columns are Python values or arrays."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from grokcheck.errors import InputError
from grokcheck.readers.cells import marks_thousands, number
from grokcheck.readers.containers import is_array, within_limit
from grokcheck.support.backends import Floats, Ints, host

MAX_ROWS = 2**23


class Table(ABC):
    """Columns of one length. In a table with no header, their names are their positions from 1."""

    names: list[str]
    has_header = True
    notes: tuple[str, ...] = ()  # on what was left out of it

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def text(self, column: int) -> list[str]: ...

    @abstractmethod
    def _numbers(self, column: int, count: bool) -> Floats: ...

    def rows_with(self, column: int) -> Ints | None:
        """The rows that have this key at all, where not all do."""
        return None

    def repeated_header(self) -> int | None:
        """The number of a line that has the header again, between two rows."""
        return None

    def numbers(self, column: int, *, count: bool = False) -> Floats:
        """NaN where a cell is empty. A `count`, such as a step, may have marks between its thousands."""
        if (column, count) not in self._parsed:
            self._parsed[column, count] = self._numbers(column, count)
        return self._parsed[column, count]

    @cached_property
    def _parsed(self) -> dict[tuple[int, bool], Floats]:
        return {}


class Records(Table):
    """Columns of Python values. A column that only some rows have maps their numbers to its cells."""

    def __init__(self, columns: Mapping[str, Any], length: int, *, has_header: bool = True) -> None:
        self.names, self.has_header = list(columns), has_header
        self._columns, self._length = list(columns.values()), length

    @classmethod
    def of(cls, rows: Sequence[Mapping[Any, object]]) -> Self:
        columns: dict[str, list[object] | dict[int, object]] = {}
        for name in dict.fromkeys(itertools.chain.from_iterable(rows)):
            try:
                columns[str(name)] = [row[name] for row in rows]
            except KeyError:
                columns[str(name)] = {index: row[name] for index, row in enumerate(rows) if name in row}
        return cls(columns, len(rows))

    def __len__(self) -> int:
        return self._length

    def rows_with(self, column: int) -> Ints | None:
        cells = self._columns[column]
        return np.fromiter(cells, np.int64) if isinstance(cells, dict) else None

    def cells(self, column: int) -> Any:
        cells = self._columns[column]
        if is_array(cells):
            within_limit([cells], 2 * MAX_ROWS)
            return host(cells)
        return list(map(cells.get, range(len(self)))) if isinstance(cells, dict) else cells

    def text(self, column: int) -> list[str]:
        return ["" if cell is None else str(cell) for cell in self.cells(column)]

    def _numbers(self, column: int, count: bool) -> Floats:
        cells = self.cells(column)
        if isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf":
            return cells.astype(float).reshape(len(self))
        try:
            if set(map(type, cells)) <= {int, float, type(None)}:
                return np.array(cells, float)
            thousands = count and marks_thousands((cell for cell in cells if isinstance(cell, str)), ".")
            plain = (host(cell).item() if is_array(cell) else cell for cell in cells)
            return np.array([number(x, thousands=thousands) if isinstance(x, str) else x for x in plain], float)
        except (ValueError, TypeError, OverflowError) as error:
            raise InputError(f"column {self.names[column]!r} holds something that is not a number: {error}") from error
