"""A table's columns, each cut into the runs, splits and metrics that its rows belong to."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from grokcheck.errors import InputError
from grokcheck.readers.cells import normalise
from grokcheck.readers.logs import names
from grokcheck.readers.logs.names import Label, Path
from grokcheck.readers.tables import Table
from grokcheck.support.backends import Floats, Ints

Cells = list[str]  # of one column, for every row of its table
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
        row = entry if self.rows is None else self.rows[entry]
        return self.table.text(self.index)[row].lower().lstrip("+-") != "nan"


def columns_of(table: Table, path: Path) -> Iterator[Column]:
    """Each column once for each run in the table. Where rows say which split or metric they hold, once for each."""
    pivots = _pivots(table)
    runs = _grouped(_run_labels(table, pivots), None)
    is_summary = len(runs) == len(table) > 1
    pivot_cells = [table.text(index) for index in pivots]
    for run, rows in runs.items():
        by_pivot = _grouped(pivot_cells, rows)
        for index, name in enumerate(table.names):
            if index in pivots:
                continue
            filled = table.rows_with(index)
            for pivot, part in ({(): rows} if pivots and _is_beyond_pivots(name) else by_pivot).items():
                kept = _common(part, filled)
                if kept is None or len(kept):
                    said = (word for cell in pivot for word in names.parts_of(cell))
                    where = (*path, *map(Label, run), *said, *names.parts_of(name))
                    yield Column(where, table, index, kept, is_summary)


def labels_of(table: Table, rows: list[int]) -> list[Label]:
    """Names for the runs in a list: their seeds or names where those tell them apart, or else their indices."""
    for pattern in (_RUN_ID, _RUN_NAME):
        for index, name in enumerate(table.names):
            if pattern.fullmatch(normalise(leaf := name.rsplit("/", 1)[-1])):
                cells = table.text(index)
                if len({cells[row] for row in rows} - {""}) == len(rows):
                    return [Label(f"{leaf}={cells[row]}") for row in rows]
    return [Label(row) for row in rows]


def _is_beyond_pivots(name: str) -> bool:
    """Steps serve every split, and a column such as train_acc names its own."""
    return bool(names.clock_of(name)) or any(names.words_of(part).split for part in names.parts_of(name))


def _common(rows: Ints | None, others: Ints | None) -> Ints | None:
    """None stands for every row."""
    if rows is None or others is None:
        return others if rows is None else rows
    return rows[np.isin(rows, others)]


def _grouped(columns: Sequence[Cells], rows: Ints | None) -> dict[Path, Ints | None]:
    """These rows, or all, by their cells in the columns. With no column they are one group."""
    if not columns:
        return {(): rows}
    indices = range(len(columns[0])) if rows is None else rows.tolist()
    keys = zip(*(map(cells.__getitem__, indices) for cells in columns), strict=True)
    found = defaultdict[Path, list[int]](list)
    for row, key in zip(indices, keys, strict=True):
        found[key].append(row)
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


def _run_labels(table: Table, pivots: list[int]) -> list[Cells]:
    """For each column that tells runs apart, every row's label, such as seed=3."""
    plain = [normalise(name.rsplit("/", 1)[-1]) for name in table.names]
    found: dict[int, Cells] = {}
    for index, name in enumerate(plain):
        is_repeat = plain.index(name) < index  # a summary may repeat the seed
        if index not in pivots and not is_repeat and (_RUN_ID.fullmatch(name) or _RUN_NAME.fullmatch(name)):
            cells = _filled_down(table.text(index))
            if _RUN_ID.fullmatch(name) or len(set(cells)) <= len(table) / 2:  # a name for each row is no run's
                found[index] = cells
    found |= _settings(table, [*found, *pivots])
    varying = [index for index, cells in found.items() if len(set(cells)) > 1]
    chosen = varying or [index for index, cells in found.items() if cells and _RUN_ID.fullmatch(plain[index])]
    return [[f"{plain[index]}={cell}" for cell in found[index]] for index in chosen]


def _filled_down(cells: Cells) -> Cells:
    """A blank cell takes the value above it."""
    last = next(filter(None, cells), "")
    return [last := cell or last for cell in cells]


def _settings(table: Table, known: list[int]) -> dict[int, Cells]:
    """Columns such as weight_decay, which tell runs apart where the first step is logged once for each value."""
    clocks = {index: clock for index, name in enumerate(table.names) if (clock := names.clock_of(name))}
    metrics = [i for i, name in enumerate(table.names) if names.is_quantity(names.parts_of(name)) or name == "value"]
    if not clocks or not metrics or len(table) < 4:
        return {}
    best = min(clocks, key=lambda index: (_is_sparse(table, index), names.UNITS.index(clocks[index].unit)))
    steps = table.numbers(best, count=True)
    starts = np.flatnonzero(steps == np.fmin.reduce(steps)).tolist()
    if len(starts) < 2 or not _is_logged_twice(table, starts, metrics, known):
        return {}
    found = {}
    for index, name in enumerate(table.names):
        if index not in (*known, *metrics, *clocks) and not _NOT_A_RUN.fullmatch(normalise(name)):
            cells = _filled_down(table.text(index))
            if len(set(cells)) == len({cells[row] for row in starts}) > 1:
                found[index] = cells
    return found


def _is_sparse(table: Table, column: int) -> bool:
    return (rows := table.rows_with(column)) is not None and len(rows) < len(table) / 2


def _is_logged_twice(table: Table, rows: list[int], metrics: list[int], known: list[int]) -> bool:
    """Whether two of these rows give one metric, and the `known` columns do not tell them apart."""
    labels = [table.text(index) for index in known]
    for cells in map(table.text, metrics):
        owners = [tuple(column[row] for column in labels) for row in rows if cells[row]]
        if len(set(owners)) < len(owners):
            return True
    return False
