"""Tables: delimited text as spreadsheets and scripts save it, and columns of Python values."""

import csv
import functools
import itertools
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from grokcheck.errors import InputError
from grokcheck.readers.containers import is_array, within_limit
from grokcheck.support.backends import Floats, Ints, host

MAX_ROWS = 2**23
HEADER_WITHIN = 100  # lines
_WIDE = "  "  # columns lined up with spaces, whose names may hold one
_DELIMITERS = (",", ";", "\t", "|", _WIDE, " ")
_MISSING = {"", "na", "n/a", "#n/a", "<na>", "none", "null", "-"}
_BLANK = ' \t,;|"\xa0'
_RULE = _BLANK + "-=+:`─"
_NUMBER = re.compile(r"[-+−]?(\.?\d[\d.,]*(e[-+]?\d+)?|nan|inf) ?%?", re.IGNORECASE)  # noqa: RUF001
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([,.'\s]\d{3})+")
_WRAPPED = re.compile(r"\b(?:(?:tf\.)?[tT]ensor|np\.\w+|[aA]rray)\(\[?([-+.\w]+)\]?(?:, *\w+=(?:[^(),]|\(\))*)*\)")


def without_wrappers(text: str) -> str:
    """tensor(0.98, device='cuda:0') and np.float64(0.98) are both 0.98."""
    return _WRAPPED.sub(r"\1", text) if "(" in text else text


@functools.lru_cache(4096)
def normalise(name: str) -> str:
    """'Train Acc (%)' and 'train/acc' are both 'train_acc'; so is 'trainAcc'."""
    return "_".join(re.findall("[a-z0-9]+", re.sub("(?<=[a-z])(?=[A-Z][a-z])", "_", name).lower()))


def number(cell: str, *, thousands: bool = False) -> float:
    """A cell's value, NaN if empty. 1,000 is a thousand with `thousands`, and otherwise one."""
    text = without_wrappers(cell).strip().replace("\u2212", "-")
    if thousands and _THOUSANDS.fullmatch(text):
        return float(re.sub(r"\D", "", text))
    try:
        return float(text)
    except ValueError:
        if text.lower() in _MISSING:
            return math.nan
    if text.endswith("%"):
        return number(text[:-1]) / 100
    if re.fullmatch(r"-?\d{1,3}([,.'\s])\d{3}(\1\d{3})*(?!\1)[.,]\d+", text):  # 1,234.5 or 1.234,5
        text = re.sub(r"[,.'\s](?=\d{3}\D)", "", text)
    return float(text.replace(",", "."))


def _marks_thousands(cells: Iterable[str], decimal: str) -> bool:
    """Whether 1.000 is a thousand in a column of counts. It is one beside 0.500, or where every cell has decimals."""
    given = {cell.strip() for cell in cells} - _MISSING
    with_point = [cell for cell in given if decimal in cell]
    if with_point and all(re.fullmatch(rf"\d+[{decimal}]\d+", cell) for cell in given):
        return False
    return all(_THOUSANDS.fullmatch(cell) for cell in with_point) or not any(map(_THOUSANDS.fullmatch, with_point))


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
    def of(cls, rows: Sequence[Mapping[Any, Any]]) -> "Records":
        columns: dict[str, Any] = {}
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
            thousands = count and _marks_thousands((cell for cell in cells if isinstance(cell, str)), ".")
            plain = (host(cell).item() if is_array(cell) else cell for cell in cells)
            return np.array([number(x, thousands=thousands) if isinstance(x, str) else x for x in plain], float)
        except (ValueError, TypeError, OverflowError) as error:
            raise InputError(f"column {self.names[column]!r} holds something that is not a number: {error}") from error


class Sheet(Table):
    """The rows under a header. Blank rows, rules, comments and repeats of the header are passed over, and so is
    prose in a `printed` table."""

    def __init__(self, names: list[str], lines: list[str], first: int, delimiter: str, printed: bool = False) -> None:
        self.names, self._lines, self._first, self._delimiter = names, lines, first, delimiter
        self._printed = printed and delimiter in ("|", _WIDE, " ")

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
        header = self._lines[self._first - 1] if self._first and self.has_header else None
        rows = {}
        for index, line in enumerate(self._lines[self._first :], self._first + 1):
            if _is_content(line) and line != header:
                cells = split(line, self._delimiter)
                if self._delimiter == _WIDE and len(cells) != len(self.names):
                    cells = line.split()
                if self._printed and not _is_row(cells):
                    continue
                if len(cells) < len(self.names) or any(cells[len(self.names) :]):
                    raise InputError(f"line {index} has {len(cells)} cells, but there are {len(self.names)} columns")
                rows[index] = cells
        return rows

    def repeated_header(self) -> int | None:
        if self._plain is not None or not (self._first and self.has_header and self._rows):
            return None
        between = range(min(self._rows), max(self._rows))
        return next((at + 1 for at in between if self._lines[at] == self._lines[self._first - 1]), None)

    def text(self, column: int) -> list[str]:
        if self._plain is None:
            return [cells[column] for cells in self._rows.values()]
        distinct, where = np.unique(self._plain[:, column], return_inverse=True)
        return list(np.array([f"{x:.15g}" for x in distinct], object)[where])

    def _numbers(self, column: int, count: bool) -> Floats:
        if self._plain is not None and not (count and self._wraps_at_a_thousand(self._plain[:, column])):
            return self._plain[:, column]
        cells = [cells[column] for cells in self._rows.values()]
        thousands = count and _marks_thousands(cells, "," if self._delimiter == ";" else ".")
        thousands &= self._delimiter != ";" or _marks_thousands(cells, ".")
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
    filled = [cell for cell in cells if cell.lower() not in _MISSING]
    return 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in filled) >= len(filled) > 0


def split(line: str, delimiter: str) -> list[str]:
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
        header = line.lstrip("# ").rstrip(_BLANK.replace('"', ""))
        for delimiter in (x for x in _DELIMITERS if x in header):
            names = split(header, delimiter)
            if not is_header(names):
                continue
            row = next((lines[at] for at in range(index + 1, len(lines)) if _is_content(lines[at])), None)
            if row is None and not printed:
                raise InputError("there is a header but no rows")
            if not printed or (row and _lies_under(names, row, delimiter)):
                return Sheet(names, lines, index + 1, delimiter, printed)
    return None


def _lies_under(names: list[str], row: str, delimiter: str) -> bool:
    if any(_NUMBER.fullmatch(name) or re.search(r"[=:] *[-\d.]+$", name) for name in names):
        return False
    if delimiter.isspace() and delimiter != "\t":
        return any(len(cells) == len(names) and _is_row(cells) for cells in (split(row, delimiter), row.split()))
    return any(map(_NUMBER.fullmatch, split(row, delimiter)))


def headless_sheet(lines: list[str]) -> Sheet | None:
    """A sheet that starts at the first line of numbers, provided that nothing above it looks like a row."""
    for index, line in enumerate(lines[:HEADER_WITHIN]):
        if not _is_content(line):
            continue
        for delimiter in [x for x in (";", "\t", "|", ",", " ") if x in line.strip()] or [" "]:
            cells = split(line.rstrip(_BLANK.replace('"', "")), delimiter)
            numeric = [bool(_NUMBER.fullmatch(cell)) for cell in cells]
            if all(numeric):
                sheet = Sheet([str(at) for at in range(1, len(cells) + 1)], lines, index, delimiter)
                sheet.has_header = False
                return sheet
            if delimiter != " " and (len(cells) > 2 or any(numeric)) and not _is_row(line.split()):
                return None
    return None
