"""Walks a tree of dicts, lists and arrays, and gives every column of numbers in it with the path that leads there."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from grokcheck.readers.containers import is_array, within_limit
from grokcheck.readers.documents import Tree, unwrapped
from grokcheck.readers.logs import names
from grokcheck.readers.logs.columns import Column, columns_of, labels_of
from grokcheck.readers.logs.names import Label, Path
from grokcheck.readers.tables import MAX_ROWS, Records, Table
from grokcheck.support.backends import Array, host

_DEPTH = 12
_WIDEST = 32  # of an array that is taken for a table with no header
_MOST_SERIES_AS_ROWS = 8  # a wide array with no more rows than this has a series in each row
_PLAIN = (int, float, str, bool, type(None))


class _Record(NamedTuple):
    """A mapping's values, by their paths in it."""

    cells: dict[str, object]  # the single ones
    nested: dict[str, Tree]  # all others


def columns_in(tree: Tree, path: Path = ()) -> Iterator[Column]:
    item = unwrapped(tree)
    if len(path) > _DEPTH:
        return
    if isinstance(item, Table):
        yield from columns_of(item, path)
    elif isinstance(item, Mapping):
        yield from _of_mapping(item, path)
    elif _is_series(item):
        yield from columns_of(Records({"value": item}, len(item)), path)
    elif is_array(item) and item.ndim == 2:
        yield from _of_matrix(item, path)
    elif isinstance(item, list):
        yield from _of_list([unwrapped(x) for x in item], path)


def _is_scalar(item: object) -> bool:
    return isinstance(item, (*_PLAIN, np.generic)) or (is_array(item) and item.ndim < 2 and item.shape in ((), (1,)))


def _is_series(item: object) -> bool:
    if is_array(item):
        return bool(item.ndim == 1 or item.shape[1:] == (1,))
    return isinstance(item, range) or (isinstance(item, list) and all(map(_is_scalar, item[:1] + item[-1:])))


def _of_mapping(mapping: Mapping[object, Tree], path: Path) -> Iterator[Column]:
    parts = {key: unwrapped(value) for key, value in mapping.items()}
    if (table := _keyed_by_step(parts)) is not None:
        yield from columns_of(table, path)
        return
    by_length: dict[int, dict[str, Tree]] = {}
    for key, part in parts.items():
        if _is_series(part):
            by_length.setdefault(len(part), {})[str(key)] = part
        elif not _is_scalar(part):
            name = key if isinstance(key, str) else str(key)  # a Label stays one
            yield from columns_in(part, (*path, *names.parts_of(name)))
    for length, columns in by_length.items():
        yield from columns_of(Records(columns, length), path)


def _keyed_by_step(parts: Mapping[object, Tree]) -> Table | None:
    """Whole numbers are steps if each holds single values. If they hold curves, they are seeds."""
    if len(parts) < 2 or not all(re.fullmatch(r"\d+", str(key)) for key in parts):
        return None
    steps = [int(str(key)) for key in parts]
    if all(map(_is_scalar, parts.values())):
        return Records({"index": steps, "value": list(parts.values())}, len(steps))
    if not all(isinstance(part, Mapping) for part in parts.values()):
        return None
    records = list(map(_flatten, parts.values()))
    if any(record.nested for record in records):
        return None
    return Records.of([{"index": step, **record.cells} for step, record in zip(steps, records, strict=True)])


def _flatten(mapping: Mapping[object, Tree], prefix: str = "") -> _Record:
    record = _Record({}, {})
    for key, value in mapping.items():
        if type(value) in _PLAIN or (_is_scalar(value) and np.ndim(value) == 0):
            record.cells[f"{prefix}{key}"] = value
        elif isinstance(value, Mapping) and prefix.count("/") < _DEPTH and not any(str(x).isdigit() for x in value):
            inner = _flatten(value, f"{prefix}{key}/")
            record.cells.update(inner.cells)
            record.nested.update(inner.nested)
        else:
            record.nested[f"{prefix}{key}"] = value
    return record


def _of_list(items: list[Tree], path: Path) -> Iterator[Column]:
    if all(isinstance(item, Mapping) for item in items):
        yield from _of_records(items, path)
    elif not all(map(_is_series, items)):
        for index, item in enumerate(items):
            yield from columns_in(item, (*path, Label(index)))
    elif len({len(item) for item in items}) > 1:
        yield from _side_by_side(items, path)
    elif len(header := items[0]) and all(isinstance(cell, str) for cell in header):
        yield from columns_of(Records.of([dict(zip(header, row, strict=True)) for row in items[1:]]), path)
    elif any(map(is_array, items)):
        yield from _side_by_side(items, path)
    else:
        yield from _of_matrix(np.array(items, object), path)


def _of_records(items: list[Mapping[object, Tree]], path: Path) -> Iterator[Column]:
    """Their single values make a table. A record that holds more may be a run, with its curves."""
    if {type(cell) for item in items for cell in item.values()} <= set(_PLAIN):  # the usual case, made fast
        yield from columns_of(Records.of(items), path)
        return
    records = list(map(_flatten, items))
    table = Records.of([record.cells for record in records])
    yield from columns_of(table, path)
    holders = [index for index, record in enumerate(records) if record.nested]
    if len(holders) < 2 or not _has_a_row_a_step(table):
        for index, label in zip(holders, labels_of(table, holders), strict=True):
            yield from columns_in(records[index].nested, (*path, label) if len(items) > 1 else path)


def _has_a_row_a_step(table: Table) -> bool:
    """Then the lists in a row are that step's details, and not a run's curves."""
    steps = (set(table.text(i)) for i, name in enumerate(table.names) if name in ("step", "epoch", "iteration", "iter"))
    return any(len(distinct) > max(1, len(table) / 2) for distinct in steps)


def _of_matrix(matrix: Array, path: Path) -> Iterator[Column]:
    """Under a name such as train_acc: pairs of step and value, or a row a run. Otherwise a table with no header."""
    rows, width = matrix.shape
    if not names.is_quantity(path):
        if 1 < min(rows, width) <= _WIDEST and len(path) < 3:
            yield from _side_by_side(list(matrix if rows < width and rows <= _MOST_SERIES_AS_ROWS else matrix.T), path)
        return
    within_limit([matrix], 2 * MAX_ROWS)
    matrix = host(matrix)
    if width == 2 and rows > 2 and all(map(_is_whole, matrix[:, 0].tolist())):
        yield from columns_of(Records({"step": matrix[:, 0], "value": matrix[:, 1]}, rows), path)
    elif rows < width:
        yield from _side_by_side(list(matrix), path)


def _is_whole(cell: object) -> bool:
    return isinstance(cell, int | float) and cell % 1 == 0


def _side_by_side(series: Sequence[Tree], path: Path) -> Iterator[Column]:
    """Under a name such as train_acc or step, each is a run's. Otherwise they are columns with no header."""
    if names.is_quantity(path) or (path and names.clock_of(path[-1])):
        for index, one in enumerate(series):
            yield from columns_of(Records({path[-1]: one}, len(one)), (*path[:-1], Label(index)))
        return
    for length in {len(one) for one in series}:
        columns = {str(at): one for at, one in enumerate(series, 1) if len(one) == length}
        yield from columns_of(Records(columns, length, has_header=False), path)
