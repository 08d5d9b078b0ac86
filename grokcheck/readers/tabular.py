"""Examples that lie a row each: in a table, or in lines of text."""

import re

import numpy as np

from grokcheck.errors import InputError
from grokcheck.readers import equations, fields, sheets
from grokcheck.readers.cells import normalise
from grokcheck.readers.containers import is_array
from grokcheck.readers.documents import Text
from grokcheck.readers.examples import Grid, Rows, Splits, integers
from grokcheck.readers.tables import Records, Table
from grokcheck.support.backends import Ints, Mask

_INDEXED_HEADER = re.compile(r"[,;\t]0[,;\t]1([,;\t]\d)*\s*")  # what pandas writes for an index and unnamed columns


def of_text(text: Text, grid: Grid) -> Splits:
    """A sheet with a header, or else equations, or else rows of numbers."""
    if (sheet := sheets.find_sheet(text.lines, _is_header)) is not None:
        return of_table(sheet, grid)
    lines = {at: line for at, line in enumerate(text.lines, 1) if line.strip() and not sheets.is_comment(line)}
    if found := _equations(list(lines.items())):
        return Splits(rest=grid.rows(equations.parse(found, grid.operands)))
    first, line = next(iter(lines.items()), (0, ""))
    is_indexed = bool(_INDEXED_HEADER.fullmatch(line))
    if (sheet := sheets.headless_sheet(text.lines[first:] if is_indexed else text.lines)) is None:
        raise InputError(f"found no columns a, b and label; it starts {str(text)!r}. Name them in a header")
    rows = _counts(sheet, list(range(1 if is_indexed else 0, len(sheet.names))))
    return Splits(rest=grid.rows(rows if is_indexed else _without_numbered_header(rows)))


def of_table(table: Table, grid: Grid) -> Splits:
    names = [normalise(name) or "index" for name in table.names]
    packed_x = isinstance(table, Records) and "x" in names and holds_rows(table.cells(names.index("x")))
    found = fields.find_fields([name for name in names if not fields.is_split_column(name)], grid, packed_x=packed_x)
    if not found.inputs:
        raise InputError(f"expected {grid.operands} operands, in columns a, b and so on, not {table.names[:8]}")
    if twice := [name for name in found.names if names.count(name) > 1]:
        raise InputError(f"two columns are named {twice[0]!r}; rename one")
    columns = list(map(names.index, found.names))
    if len(found.inputs) > 1:
        cells = _counts(table, columns)
        rows = Rows(cells[:, : grid.operands], cells[:, -1] if len(columns) > grid.operands else None)
    else:
        labels = None if found.label is None else table.numbers(columns[1], count=True)
        rows = grid.rows(table.cells(columns[0]) if isinstance(table, Records) else table.text(columns[0]), labels)
    training = _training_rows(table, names, columns)
    return Splits(rest=rows) if training is None else Splits(rows[training] or None, rows[~training] or None)


def holds_rows(values: object) -> bool:
    """Whether it is a sequence of sequences, and not of numbers."""
    first = next(iter(values), None) if isinstance(values, list | tuple) or is_array(values) else None
    return isinstance(first, list | tuple) or (is_array(first) and first.ndim > 0)


def _is_header(cells: list[str]) -> bool:
    names = {normalise(cell) for cell in cells}
    has_inputs = fields.operand_names(names, 2) or names & {"equation", "text", "prompt"}
    return bool(has_inputs) and "=" not in "".join(cells)


def _equations(lines: list[tuple[int, str]]) -> list[tuple[int, str]]:
    """These numbered lines if they are equations, without any title or a header such as "text". Otherwise none."""
    if lines and equations.is_equation(lines[0][1]):
        return lines
    if len(lines) < 2 or re.search(r"\d\s*[-+*/=]", lines[0][1]):  # a broken equation is no title
        return []
    return lines[1:] if equations.is_equation(lines[1][1]) else []


def _counts(table: Table, columns: list[int]) -> Ints:
    return integers(np.column_stack([table.numbers(at, count=True) for at in columns]))


def _without_numbered_header(rows: Ints) -> Ints:
    """pandas names unnamed columns 0, 1, 2, which is also the row 0 + 1 = 2."""
    if len(rows) < 2 or rows.shape[1] < 2 or not np.array_equal(rows[0], np.arange(rows.shape[1])):
        return rows
    comes_again = (rows[1:, :2] == (0, 1)).all(axis=1).any()
    if comes_again and rows.shape[1] < 4:
        return rows[1:]
    is_sorted = np.array_equal(np.lexsort(rows.T[::-1]), np.arange(len(rows)))
    if not is_sorted:
        raise InputError(f"line 1, {rows[0].tolist()}, may be a header or a row; put a header such as a,b,label there")
    return rows


def _training_rows(table: Table, names: list[str], used: list[int]) -> Mask | None:
    """By the first column that is named for the split, or else by all whose cells name one."""
    named = [at for at, name in enumerate(names) if fields.is_split_column(name)]
    others = (at for at in range(len(names)) if at not in used)
    columns = named[:1] or [at for at in others if any(map(fields.names_a_split, set(table.text(at))))]
    if not columns:
        return None
    training, *rivals = (fields.is_training(names[at], table.text(at)) for at in columns)
    if any((rival != training).any() for rival in rivals):
        listed = [table.names[at] for at in columns]
        raise InputError(f"the columns {listed} split the rows differently; name one `split`")
    return training
