"""Delimited text as spreadsheets and scripts save it: where its table starts, and its cells."""

import csv
import re
from collections.abc import Callable
from functools import cached_property

import numpy as np

from grokcheck.errors import InputError
from grokcheck.readers.cells import is_missing, is_number, marks_thousands, number, without_wrappers
from grokcheck.readers.tables import MAX_ROWS, Table
from grokcheck.support.backends import Floats

HEADER_WITHIN = 100  # lines
_WIDE = "  "  # columns lined up with spaces, whose names may hold one
_DELIMITERS = (",", ";", "\t", "|", _WIDE, " ")
_PADDING = " \t,;|\xa0"  # what empty cells leave at the end of a line
_RULE = _PADDING + '"-=+:`─'  # a line of only these holds nothing


class Sheet(Table):
    """The rows under a header. Blank rows, rules, comments and repeats of the header are passed over, and so is
    prose in a `printed` table."""

    def __init__(
        self, names: list[str], lines: list[str], first: int, delimiter: str, *, printed: bool, has_header: bool
    ) -> None:
        """The rows start at `lines[first]`."""
        self.names, self.has_header = names, has_header
        self._lines, self._first, self._delimiter = lines, first, delimiter
        self._header = lines[first - 1] if has_header else None
        self._has_prose = printed and delimiter in ("|", _WIDE, " ")

    def __len__(self) -> int:
        return len(self._rows if self._plain is None else self._plain)

    @cached_property
    def _plain(self) -> Floats | None:
        """Every cell at once, if all are plain numbers."""
        delimiter = self._delimiter.strip(" ") or None
        try:
            cells = np.loadtxt(self._lines[self._first :], delimiter=delimiter, comments=None, ndmin=2)
        except ValueError:
            return None
        return cells if cells.shape[1] == len(self.names) else None

    @cached_property
    def _rows(self) -> dict[int, list[str]]:
        """Cells by line number."""
        rows = {}
        for index, line in enumerate(self._lines[self._first :], self._first + 1):
            if not _is_content(line) or line == self._header:
                continue
            cells = _split(line, self._delimiter)
            if self._delimiter == _WIDE and len(cells) != len(self.names):
                cells = line.split()
            if self._has_prose and not _is_row(cells):
                continue
            if len(cells) < len(self.names) or any(cells[len(self.names) :]):
                raise InputError(f"line {index} has {len(cells)} cells, but there are {len(self.names)} columns")
            rows[index] = cells
        return rows

    def repeated_header(self) -> int | None:
        if self._plain is not None or not self.has_header or not self._rows:
            return None
        between = range(min(self._rows), max(self._rows))
        return next((at + 1 for at in between if self._lines[at] == self._header), None)

    def text(self, column: int) -> list[str]:
        if self._plain is None:
            return [cells[column] for cells in self._rows.values()]
        distinct, where = np.unique(self._plain[:, column], return_inverse=True)
        return list(np.array([f"{x:.15g}" for x in distinct], object)[where])

    def _numbers(self, column: int, count: bool) -> Floats:
        if self._plain is not None and not (count and self._wraps_at_a_thousand(self._plain[:, column])):
            return self._plain[:, column]
        cells = [cells[column] for cells in self._rows.values()]
        decimal_marks = ",." if self._delimiter == ";" else "."
        thousands = count and all(marks_thousands(cells, mark) for mark in decimal_marks)
        found = []
        for line, cell in zip(self._rows, cells, strict=True):
            try:
                found.append(number(cell, thousands=thousands))
            except ValueError:
                name = self.names[column]
                raise InputError(f"line {line}: {cell[:40]!r} in column {name!r} is not a number") from None
        return np.array(found)

    def _wraps_at_a_thousand(self, counts: Floats) -> bool:
        """Whether 500, 1.000 may have been read as 500, 1."""
        return bool(counts.max() < 1000 and (counts[1:] < counts[:-1]).any() and self._has_three_decimals)

    @cached_property
    def _has_three_decimals(self) -> bool:
        return bool(re.search(r"\.\d{3}(?!\d)", "\n".join(self._lines[self._first :])))


def is_comment(line: str) -> bool:
    """A row that starts with a spreadsheet's #DIV/0! or #N/A is not one."""
    return line.startswith("#") and not re.match(r"#[A-Z][A-Z/0]+", line)


def _is_content(line: str) -> bool:
    return bool(line.strip(_RULE)) and not is_comment(line)


def _is_row(cells: list[str]) -> bool:
    """Whether at least half of the filled cells are numbers."""
    filled = [cell for cell in cells if not is_missing(cell)]
    return 2 * sum(map(is_number, filled)) >= len(filled) > 0


def _split(line: str, delimiter: str) -> list[str]:
    line = without_wrappers(line)
    if delimiter == _WIDE:
        return re.split(" {2,}", line.strip())
    if '"' not in line:
        return line.split() if delimiter == " " else list(map(str.strip, line.split(delimiter)))
    try:
        cells = next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error as error:
        raise InputError(f"cannot read the line that starts {line[:40]!r}: {error}") from error
    return [cell.strip() for cell in cells]


def lines_of(text: str) -> list[str]:
    if text.count("\n") > MAX_ROWS:
        raise InputError(f"over the limit of {MAX_ROWS:,} lines")
    return text.split("\n")


def find_sheet(lines: list[str], is_header: Callable[[list[str]], bool], *, printed: bool = False) -> Sheet | None:
    """The sheet under the first line that, with some delimiter, has the wanted column names. Among `printed`
    lines, a header must also have a row of numbers under it."""
    for index, line in enumerate(lines[:HEADER_WITHIN]):
        header = line.lstrip("# ").rstrip(_PADDING)
        for delimiter in (x for x in _DELIMITERS if x in header):
            names = _split(header, delimiter)
            if not is_header(names):
                continue
            row = next((lines[at] for at in range(index + 1, len(lines)) if _is_content(lines[at])), None)
            if row is None and not printed:
                raise InputError("there is a header but no rows")
            if not printed or (row and _lies_under(names, row, delimiter)):
                return Sheet(names, lines, index + 1, delimiter, printed=printed, has_header=True)
    return None


def _lies_under(names: list[str], row: str, delimiter: str) -> bool:
    """Whether these are names, and not a printed line of results, and the row has numbers for them."""
    if any(is_number(name) or re.search(r"[=:] *[-\d.]+$", name) for name in names):
        return False
    if delimiter.isspace() and delimiter != "\t":
        return any(len(cells) == len(names) and _is_row(cells) for cells in (_split(row, delimiter), row.split()))
    return any(map(is_number, _split(row, delimiter)))


def headless_sheet(lines: list[str]) -> Sheet | None:
    """A sheet that starts at the first line of numbers, provided that nothing above it looks like a row."""
    for index, line in enumerate(lines[:HEADER_WITHIN]):
        if not _is_content(line):
            continue
        for delimiter in [x for x in (";", "\t", "|", ",", " ") if x in line.strip()] or [" "]:
            cells = _split(line.rstrip(_PADDING), delimiter)
            numeric = list(map(is_number, cells))
            if all(numeric):
                positions = [str(at) for at in range(1, len(cells) + 1)]
                return Sheet(positions, lines, index, delimiter, printed=False, has_header=False)
            if delimiter != " " and (len(cells) > 2 or any(numeric)) and not _is_row(line.split()):
                return None
    return None
