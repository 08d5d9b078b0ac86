"""Delimited text as spreadsheets and scripts save it."""

import csv
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from grokcheck.errors import InputError
from grokcheck.support.backends import Floats

MAX_BYTES = 2**27
MAX_ROWS = 2**23
HEADER_WITHIN = 100  # lines
_DELIMITERS = (",", ";", "\t", "|", " ")
_MISSING = {"", "na", "n/a", "#n/a", "none", "null", "-"}
_BLANK = ' \t,;|"\xa0'


def normalise(name: object) -> str:
    """'Train Acc (%)' and 'train/acc' are both 'train_acc'; so is 'trainAcc'."""
    return "_".join(re.findall("[a-z0-9]+", re.sub("(?<=[a-z])(?=[A-Z][a-z])", "_", str(name)).lower()))


def number(cell: object, *, count: bool = False) -> float:
    """A cell's value, NaN if empty. 1,000 is a thousand in a column of counts, and otherwise one."""
    text = str(cell).strip().replace("\u2212", "-")
    if text.lower() in _MISSING:
        return math.nan
    if text.endswith("%"):
        return number(text[:-1]) / 100
    if count and re.fullmatch(r"[1-9]\d{0,2}([,.'\s]\d{3})+", text):
        return float(re.sub(r"\D", "", text))
    if re.fullmatch(r"-?\d{1,3}([,.'\s])\d{3}(\1\d{3})*(?!\1)[.,]\d+", text):  # 1,234.5 or 1.234,5
        text = re.sub(r"[,.'\s](?=\d{3}\D)", "", text)
    return float(text.replace(",", "."))


@dataclass(frozen=True)
class Sheet:
    """The rows under a header. Blank rows, comments and repeats of the header are passed over."""

    names: list[str]
    lines: list[str]
    first: int  # the index in `lines` of the first row
    delimiter: str

    @cached_property
    def _plain(self) -> Floats | None:
        """Every cell at once, if all are plain numbers."""
        try:
            cells = np.loadtxt(self.lines[self.first :], delimiter=self.delimiter, comments=None, ndmin=2)
        except ValueError:
            return None
        return cells if cells.shape[1] == len(self.names) else None

    @cached_property
    def _rows(self) -> dict[int, list[str]]:
        """Cells by line number."""
        header = self.lines[self.first - 1] if self.first else None
        rows = {}
        for index, line in enumerate(self.lines[self.first :], self.first + 1):
            if line.strip(_BLANK) and not is_comment(line) and line != header:
                cells = split(line, self.delimiter)
                if len(cells) < len(self.names) or any(cells[len(self.names) :]):
                    raise InputError(f"line {index} has {len(cells)} cells, but there are {len(self.names)} columns")
                rows[index] = cells
        return rows

    def text(self, name: str) -> list[str]:
        if self.names.count(name) > 1:
            raise InputError(f"two columns are named {name!r}; rename one")
        column = self.names.index(name)
        return [cells[column] for cells in self._rows.values()]

    def numbers(self, name: str, *, count: bool = False) -> Floats:
        if self._plain is not None and self.names.count(name) == 1:
            values = self._plain[:, self.names.index(name)]
            if not count or (np.diff(values) >= 0).all() or (values == np.round(values)).all():
                return values
        found = []
        for line, cell in zip(self._rows, self.text(name), strict=True):
            try:
                found.append(number(cell, count=count))
            except ValueError:
                raise InputError(f"line {line}: {cell[:40]!r} in column {name!r} is not a number") from None
        return np.array(found)


def is_comment(line: str) -> bool:
    """A row that starts with a spreadsheet's #DIV/0! or #N/A is not one."""
    return bool(re.match(r"#(?![A-Z][A-Z/0]+)", line))


def split(line: str, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error as error:
        raise InputError(f"cannot read the line that starts {line[:40]!r}: {error}") from error
    return [cell.strip() for cell in cells]


def lines_of(text: str) -> list[str]:
    if text.count("\n") > MAX_ROWS:
        raise InputError(f"over the limit of {MAX_ROWS:,} lines")
    return text.split("\n")


def find_sheet(lines: list[str], is_header: Callable[[list[str]], bool]) -> Sheet | None:
    """The sheet under the first line that, with some delimiter, has the wanted column names."""
    for index, line in enumerate(lines[:HEADER_WITHIN]):
        for delimiter in _DELIMITERS:
            cells = split(line.lstrip("# ").rstrip(_BLANK.replace('"', "")), delimiter)
            names = [normalise(cell) for cell in cells]
            if is_header(names):
                if not any(row.strip(_BLANK) for row in lines[index + 1 :]):
                    raise InputError("there is a header but no rows")
                return Sheet(names, lines, index + 1, delimiter)
    return None


def headless_sheet(lines: list[str], names: list[str]) -> Sheet | None:
    """A sheet that starts at the first line of numbers, provided that nothing above it looks like a row."""
    for index, line in enumerate(lines[:HEADER_WITHIN]):
        for delimiter in _DELIMITERS:
            cells = [cell for cell in split(line, delimiter) if cell]
            numeric = [bool(re.fullmatch(r"[-+]?\d[\d.,e+]*", cell)) for cell in cells]
            if 1 < len(cells) <= len(names) and all(numeric):
                return Sheet(names[: len(cells)], lines, index, delimiter)
            if len(cells) > 1 and delimiter != " " and not is_comment(line) and (len(cells) > 2 or any(numeric)):
                return None
    return None
