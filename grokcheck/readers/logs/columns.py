"""Every column of numbers in a tree or table, with the path that leads to it."""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from grokcheck.errors import InputError
from grokcheck.readers.containers import is_array, within_limit
from grokcheck.readers.documents import Tree, unwrapped
from grokcheck.readers.logs import names
from grokcheck.readers.logs.names import Label, Path
from grokcheck.readers.tables import MAX_ROWS, Records, Table, normalise
from grokcheck.support.backends import Floats, Ints, host

_DEPTH = 12
_WIDEST = 32  # of an array that is taken for a table with no header
_PLAIN = (int, float, str, bool, type(None))
_RUN_ID = re.compile(r"((\w+_)?seed|run|trial|fold|rep|repeat|replicate)(_(id|idx|index|name|num|number))?")
_RUN_NAME = re.compile(
    r"(experiment|exp|model|config|job)(_(id|name|type))?|name|label|version|optimi[sz]er|method|variant|condition|arm"
    "|arch|architecture|task|op|operation|group"
)
_NOT_A_RUN = re.compile(r"(\w+_)?(batch|rank|layer|head|neuron|freq|frequency|class)(_(id|idx|index|num))?|k")
_SPLIT = re.compile(r"(\w+_)?(split|phase|mode|set|subset|stage|dataset|partition|loader|type|kind|event|context|data)")
_METRIC = re.compile(r"(metric|tag|key|variable|series|name)(_name)?")


@dataclass(frozen=True, eq=False)
class Column:
    path: Path
    table: Table
    index: int
    rows: Ints | None = None  # those of the table that it has, where not all
    summary: bool = False  # its table has one row a run

    def __len__(self) -> int:
        return len(self.table if self.rows is None else self.rows)

    def __str__(self) -> str:
        return "/".join(self.path)

    def of_rows(self, cells: Floats) -> Floats:
        return cells if self.rows is None else cells[self.rows]

    @property
    def values(self) -> Floats:
        return self.of_rows(self.table.numbers(self.index))

    @functools.cached_property
    def size(self) -> int:
        """How many numbers it holds. A column of words, such as the name of the loss, holds none."""
        try:
            return int(np.count_nonzero(~np.isnan(self.values)))
        except InputError:
            if any(re.match(r"[-.]?\d", cell) for cell in self.table.text(self.index)):
                raise
            return 0

    def is_blank(self, entry: int) -> bool:
        """An empty cell, as against one that says NaN."""
        return (
            self.table.text(self.index)[entry if self.rows is None else self.rows[entry]].lower().lstrip("+-") != "nan"
        )


def columns_in(tree: Tree, path: Path = ()) -> Iterator[Column]:
    item = unwrapped(tree)
    if len(path) > _DEPTH:
        return
    if isinstance(item, Table):
        yield from _of_table(item, path)
    elif isinstance(item, Mapping):
        yield from _of_mapping(item, path)
    elif _is_series(item):
        yield from _of_table(Records({"value": item}, len(item)), path)
    elif is_array(item) and item.ndim == 2:
        yield from _of_matrix(item, path)
    elif isinstance(item, list):
        yield from _of_list([unwrapped(x) for x in item], path)


def _is_scalar(item: Any) -> bool:
    return isinstance(item, (*_PLAIN, np.generic)) or (is_array(item) and item.ndim < 2 and item.shape in ((), (1,)))


def _is_series(item: Any) -> bool:
    if is_array(item):
        return bool(item.ndim == 1 or item.shape[1:] == (1,))
    return isinstance(item, range) or (isinstance(item, list) and all(map(_is_scalar, item[:1] + item[-1:])))


def _of_mapping(mapping: Mapping[Any, Any], path: Path) -> Iterator[Column]:
    parts = {key: unwrapped(value) for key, value in mapping.items()}
    if len(parts) > 1 and all(re.fullmatch(r"\d+", str(key)) for key in parts):  # keyed by step, or by seed
        steps = [int(key) for key in parts]
        if all(map(_is_scalar, parts.values())):
            yield from _of_table(Records({"index": steps, "value": list(parts.values())}, len(steps)), path)
            return
        rows = [_flatten(x) if isinstance(x, Mapping) else ({}, {"": x}) for x in parts.values()]
        if not any(nested for _, nested in rows):
            yield from _of_table(Records.of([{"index": s} | x for s, (x, _) in zip(steps, rows, strict=True)]), path)
            return
    by_length: dict[int, dict[str, Any]] = {}
    for key, part in parts.items():
        if _is_series(part):
            by_length.setdefault(len(part), {})[str(key)] = part
        elif not _is_scalar(part):
            yield from columns_in(part, (*path, *names.parts_of(key if isinstance(key, str) else str(key))))
    for length, columns in by_length.items():
        yield from _of_table(Records(columns, length), path)


def _flatten(record: Mapping[Any, Any], prefix: str = "") -> tuple[dict[str, Any], dict[str, Any]]:
    """A record's single values, and what else it holds, by their paths."""
    cells: dict[str, Any] = {}
    nested: dict[str, Any] = {}
    for key, value in record.items():
        if type(value) in _PLAIN or (_is_scalar(value) and np.ndim(value) == 0):
            cells[f"{prefix}{key}"] = value
        elif isinstance(value, Mapping) and prefix.count("/") < _DEPTH and not any(str(x).isdigit() for x in value):
            inner = _flatten(value, f"{prefix}{key}/")
            cells |= inner[0]
            nested |= inner[1]
        else:
            nested[f"{prefix}{key}"] = value
    return cells, nested


def _of_list(items: list[Any], path: Path) -> Iterator[Column]:
    if all(isinstance(item, Mapping) for item in items):
        if {type(cell) for item in items for cell in item.values()} <= set(_PLAIN):
            yield from _of_table(Records.of(items), path)
            return
        records = [_flatten(item) for item in items]
        table = Records.of([cells for cells, _ in records])
        yield from _of_table(table, path)
        holders = [index for index, (_, nested) in enumerate(records) if nested]
        if len(holders) < 2 or not _has_a_row_a_step(table):
            for index, label in zip(holders, _labels(table, holders), strict=True):
                yield from columns_in(records[index][1], (*path, label) if len(items) > 1 else path)
    elif not all(map(_is_series, items)):
        for index, item in enumerate(items):
            yield from columns_in(item, (*path, Label(index)))
    elif len({len(item) for item in items}) > 1:
        yield from _side_by_side(items, path)
    elif len(items[0]) and all(isinstance(cell, str) for cell in items[0]):
        yield from _of_table(Records.of([dict(zip(items[0], row, strict=True)) for row in items[1:]]), path)
    elif all(not is_array(item) for item in items):
        yield from _of_matrix(np.array(items, object), path)
    else:
        yield from _side_by_side(items, path)


def _has_a_row_a_step(table: Table) -> bool:
    """Then the lists in a row are that step's details, and not a run's curves."""
    steps = (set(table.text(i)) for i, name in enumerate(table.names) if name in ("step", "epoch", "iteration", "iter"))
    return any(len(distinct) > max(1, len(table) / 2) for distinct in steps)


def _labels(table: Table, rows: list[int]) -> list[Label]:
    """Names for the runs in a list: their seeds or names where those tell them apart, or else their indices."""
    for pattern in (_RUN_ID, _RUN_NAME):
        for index, name in enumerate(table.names):
            if pattern.fullmatch(normalise(leaf := name.rsplit("/", 1)[-1])):
                cells = table.text(index)
                if len({cells[row] for row in rows} - {""}) == len(rows):
                    return [Label(f"{leaf}={cells[row]}") for row in rows]
    return [Label(row) for row in rows]


def _is_quantity(path: Path) -> bool:
    return any(names.words_of(part).quantity for part in path[-2:])


def _of_matrix(matrix: Any, path: Path) -> Iterator[Column]:
    """Under a name such as train_acc: pairs of step and value, or a row a run. Otherwise a table with no header."""
    rows, width = matrix.shape
    if not _is_quantity(path):
        if 1 < min(rows, width) <= _WIDEST and len(path) < 3:
            yield from _side_by_side(list(matrix if rows < width and rows <= 8 else matrix.T), path)
        return
    within_limit([matrix], 2 * MAX_ROWS)
    matrix = host(matrix)
    if width == 2 and rows > 2 and all(isinstance(x, int | float) and x % 1 == 0 for x in matrix[:, 0].tolist()):
        yield from _of_table(Records({"step": matrix[:, 0], "value": matrix[:, 1]}, rows), path)
    elif rows < width:
        yield from _side_by_side(list(matrix), path)


def _side_by_side(series: Sequence[Any], path: Path) -> Iterator[Column]:
    if _is_quantity(path) or (path and names.clock_of(path[-1])):
        for index, one in enumerate(series):
            yield from _of_table(Records({path[-1]: one}, len(one)), (*path[:-1], Label(index)))
        return
    for length in {len(one) for one in series}:
        columns = {str(at): one for at, one in enumerate(series, 1) if len(one) == length}
        yield from _of_table(Records(columns, length, has_header=False), path)


def _of_table(table: Table, path: Path) -> Iterator[Column]:
    """A table's columns, once for each run in it. Where rows say which split or metric they hold, once for each."""
    pivots = _pivots(table)
    labels = _run_labels(table, pivots)
    runs = _groups(labels, None) if labels else {(): None}
    summary = len(runs) == len(table) > 1
    pivot_cells = [np.array(table.text(index), object) for index in pivots]
    for run, rows in runs.items():
        parts = _groups(pivot_cells, rows) if pivots else {}
        for index, name in enumerate(table.names):
            if index in pivots:
                continue
            own, leaf = table.rows_with(index), names.parts_of(name)
            whole = not pivots or names.clock_of(name) or any(names.words_of(part).split for part in leaf)
            for held, chosen in ({(): rows} if whole else parts).items():
                kept = own if chosen is None else chosen if own is None else chosen[np.isin(chosen, own)]
                if kept is not None and not len(kept):
                    continue
                where = (*path, *map(Label, run), *(part for x in held for part in names.parts_of(x)), *leaf)
                yield Column(where, table, index, kept, summary)


def _groups(labels: list[Any], rows: Ints | None) -> dict[Path, Ints | None]:
    found: dict[Path, list[int]] = {}
    indices = range(len(labels[0])) if rows is None else rows.tolist()
    for row, key in zip(indices, zip(*(x if rows is None else x[rows] for x in labels), strict=True), strict=True):
        found.setdefault(key, []).append(row)
    return {key: np.array(members) for key, members in found.items()}


def _pivots(table: Table) -> list[int]:
    """The columns whose cells name a split, or the metric in a `value` column."""
    plain = [normalise(name) for name in table.names]
    has_value = any(name in ("value", "values", "metric_value") for name in plain)
    found = []
    for index, name in enumerate(plain):
        if _SPLIT.fullmatch(name) or _METRIC.fullmatch(name):
            cells = [names.words_of(cell) for cell in set(table.text(index))]
            if any((words.split and not words.rest) or (has_value and words.quantity) for words in cells):
                found.append(index)
    return found


def _run_labels(table: Table, pivots: list[int]) -> list[list[str]]:
    """For each column that tells runs apart, every row's label. A blank cell takes the label above it."""
    plain = [normalise(name.rsplit("/", 1)[-1]) for name in table.names]
    known = [i for i, x in enumerate(plain) if (_RUN_ID.fullmatch(x) or _RUN_NAME.fullmatch(x)) and i not in pivots]
    known = [index for index in known if plain.index(plain[index]) == index]  # a summary may repeat the seed
    cells = {index: _filled_down(table.text(index)) for index in known}
    cells = {i: x for i, x in cells.items() if _RUN_ID.fullmatch(plain[i]) or len(set(x)) <= len(table) / 2}
    cells |= _settings(table, [*cells, *pivots])
    varying = {index: column for index, column in cells.items() if len(set(column)) > 1}
    varying = varying or {index: column for index, column in cells.items() if _RUN_ID.fullmatch(plain[index])}
    return [[f"{plain[index]}={cell}" for cell in column] for index, column in varying.items() if column]


def _filled_down(cells: list[str]) -> list[str]:
    last = next(filter(None, cells), "")
    return [last := cell or last for cell in cells]


def _is_sparse(table: Table, column: int) -> bool:
    return (rows := table.rows_with(column)) is not None and len(rows) < len(table) / 2


def _settings(table: Table, known: list[int]) -> dict[int, list[str]]:
    """Columns such as weight_decay, which tell runs apart where the first step is logged once for each value."""
    clocks = [(names.UNITS.index(x.unit), i) for i, name in enumerate(table.names) if (x := names.clock_of(name))]
    metrics = [i for i, name in enumerate(table.names) if _is_quantity(names.parts_of(name)) or name == "value"]
    if not clocks or not metrics or len(table) < 4:
        return {}
    steps = table.numbers(min(clocks, key=lambda x: (_is_sparse(table, x[1]), x))[1], count=True)
    if len(first := np.flatnonzero(steps == np.fmin.reduce(steps))) < 2:
        return {}
    labels = [table.text(index) for index in known]
    logged = [
        (i, *(x[row] for x in labels)) for i in metrics if (cells := table.text(i)) for row in first if cells[row]
    ]
    if len(set(logged)) == len(logged):
        return {}
    others = set(range(len(table.names))) - {*known, *metrics, *(index for _, index in clocks)}
    found = {
        i: _filled_down(table.text(i)) for i in sorted(others) if not _NOT_A_RUN.fullmatch(normalise(table.names[i]))
    }
    return {index: cells for index, cells in found.items() if len(set(cells)) == len({cells[row] for row in first}) > 1}
