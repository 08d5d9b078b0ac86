"""Finds the examples in a file or in arrays, and which of them are for training."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from grokcheck.errors import InputError
from grokcheck.readers import equations, tables
from grokcheck.readers.containers import is_array
from grokcheck.readers.documents import Text, Tree, open_document, unwrapped
from grokcheck.readers.examples import Grid, Rows, as_array, integers
from grokcheck.readers.logs.names import words_of
from grokcheck.readers.tables import Records, Table, normalise
from grokcheck.support import files
from grokcheck.support.backends import Mask

Role = Literal["training", "held-out"]
_OPERANDS = (
    *(tuple("abcdef"), tuple("xyzw"), ("left", "right"), ("lhs", "rhs")),
    *(
        tuple(f"{stem}{at}" for at in range(first, 7))
        for stem in ("x", "x_", "a", "operand", "operand_")
        for first in (0, 1)
    ),
)
_LABELS = (
    "label",
    "labels",
    "target",
    "targets",
    "answer",
    "answers",
    "result",
    "output",
    "outputs",
    "completion",
    "sum",
)
_INPUTS = (
    *("inputs", "input", "pairs", "x", "xs", "tokens", "input_ids", "rows", "data", "dataset", "all_data", "set"),
    *("tensors", "examples", "equations", "equation", "text", "prompt", "question", ""),
)
_CHOICES = ("indices", "idx", "idxs", "index", "inds", "ids", "mask")
_SPLIT_COLUMN = re.compile("split|set|subset|partition|phase|((is|in)_)?(train|training|test|val)(_mask)?")
_TRUTH = {"true": True, "1": True, "1_0": True, "yes": True, "false": False, "0": False, "0_0": False, "no": False}
_DEPTH = 3


@dataclass(frozen=True)
class Splits:
    """What a source holds. `rest` is the rows of one that does not say."""

    train: Rows | None = None
    held_out: Rows | None = None
    rest: Rows | None = None


def read_training(source: Any, p: int, operands: int = 2, *, any_name: bool = False) -> Rows:
    """The training examples of a mask, rows, flat indices, token rows, records or equations, or of a table or
    checkpoint that holds several splits. The caller checks their range and labels against its task."""
    found = read_splits(source, p, operands, meant=None if any_name else "training")
    if not (rows := found.train or found.rest):
        raise InputError(f"{source if files.is_path(source) else 'train'}: there are no training rows")
    return rows


def read_splits(source: Any, p: int, operands: int = 2, *, meant: Role | None = None) -> Splits:
    """With `meant`, a file whose rows do not say what they are for must not be named for the other split."""
    if not files.is_path(source):
        return _splits(source, Grid(p, operands))
    content = open_document(source)
    try:
        found = _splits(content, Grid(p, operands))
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    if meant and found.rest and (named := _role_in(Path(source).name)) not in (None, meant):
        raise InputError(
            f"{source}: its name says that it holds {named} rows, but it is given as the {meant} rows; "
            "give the other file, or rename this one"
        )
    return found


def _role_in(name: str) -> Role | None:
    """'test_idx.npy' and 'valset2.csv' are held out. 'train_test.npz' and 'latest.pt' do not say."""
    words = (re.sub("(set|data|idx|indices|pairs|mask)$", "", word) for word in re.split(r"[_\d]", normalise(name)))
    text = "_".join(words).replace("held_out", "heldout").replace("hold_out", "holdout")
    splits = {words_of(word).split for word in text.split("_") if len(word) > 2} - {None}
    return "training" if splits == {"train"} else "held-out" if splits and "train" not in splits else None


def joined(parts: list[Rows]) -> Rows:
    labels = [part.labels for part in parts if part.labels is not None]
    if 0 < len(labels) < len(parts):
        raise InputError("one split has labels and another has none")
    return Rows(np.concatenate([part.inputs for part in parts]), np.concatenate(labels) if labels else None)


def _splits(content: Tree, grid: Grid) -> Splits:
    item = unwrapped(content)
    if isinstance(item, Text):
        return _of_text(item, grid)
    if isinstance(item, Mapping):
        return _of_mapping(item, grid)
    if isinstance(item, list) and item and all(isinstance(row, Mapping) for row in item):
        return _of_table(Records.of(item), grid)
    if isinstance(item, list) and _is_columns(item, grid):
        arrays = [as_array(part) for part in item]
        return Splits(rest=grid.rows(*arrays) if arrays[0].ndim > 1 and len(item) == 2 else grid.rows(_stacked(arrays)))
    if isinstance(item, list) and item and all(map(_is_input_and_label, item)):
        return Splits(rest=grid.rows([row[0] for row in item], [row[1] for row in item]))
    return Splits(rest=grid.rows(item))


def _is_columns(parts: list[Any], grid: Grid) -> bool:
    """Arrays no longer than a row are rows."""
    if not 1 < len(parts) <= grid.operands + 1 or not all(map(is_array, parts)):
        return False
    return any(part.ndim > 1 or (part.ndim and len(part) > grid.operands + 1) for part in parts)


def _is_input_and_label(row: Any) -> bool:
    return isinstance(row, list | tuple) and len(row) == 2 and _holds_rows(row) and not _holds_rows(row[1:])


def _holds_rows(values: Any) -> bool:
    first = next(iter(values), None) if isinstance(values, list | tuple) or is_array(values) else None
    return isinstance(first, list | tuple) or (first is not None and is_array(first) and first.ndim > 0)


def _stacked(columns: list[Any]) -> Any:
    if len({column.shape[:1] for column in columns}) > 1:
        raise InputError(f"the columns differ in length: {[column.shape for column in columns]}")
    return np.column_stack(columns)


def _of_text(text: Text, grid: Grid) -> Splits:
    def is_header(cells: list[str]) -> bool:
        names = [normalise(cell) for cell in cells]
        return bool(_operand_names(names, 2) or {"equation", "text", "prompt"} & set(names)) and "=" not in "".join(
            cells
        )

    if (sheet := tables.find_sheet(text.lines, is_header)) is not None:
        return _of_table(sheet, grid)
    lines = [(at, line) for at, line in enumerate(text.lines, 1) if line.strip() and not tables.is_comment(line)]
    for start, (_, line) in enumerate(lines[:2]):  # under a title, or a header such as "text"
        if equations.is_equation(line) and not (start and re.search(r"\d\s*[-+*/=]", lines[0][1])):
            return Splits(rest=grid.rows(equations.parse(lines[start:], grid.operands)))
    indexed = bool(lines) and bool(re.fullmatch(r"[,;\t]0[,;\t]1([,;\t]\d)*\s*", lines[0][1]))  # pandas' header
    if (sheet := tables.headless_sheet(text.lines[lines[0][0] :] if indexed else text.lines)) is None:
        raise InputError(f"found no columns a, b and label; it starts {str(text)!r}. Name them in a header")
    rows = integers(np.column_stack([sheet.numbers(at, count=True) for at in range(indexed, len(sheet.names))]))
    return Splits(rest=grid.rows(rows if indexed else _without_numbered_header(rows)))


def _without_numbered_header(rows: Any) -> Any:
    """pandas names unnamed columns 0, 1, 2, which is also the row 0 + 1 = 2."""
    if len(rows) < 2 or rows.shape[1] < 2 or not np.array_equal(rows[0], np.arange(rows.shape[1])):
        return rows
    if (rows[1:, :2] == (0, 1)).all(axis=1).any() and rows.shape[1] < 4:
        return rows[1:]
    if not np.array_equal(np.lexsort(rows.T[::-1]), np.arange(len(rows))):
        raise InputError(f"line 1, {rows[0].tolist()}, may be a header or a row; put a header such as a,b,label there")
    return rows


def _operand_names(names: list[str], operands: int) -> tuple[str, ...]:
    """Every column in the first naming scheme that has enough, such as a, b and c."""
    for scheme in _OPERANDS:
        if len(scheme) >= operands and set(scheme[:operands]) <= set(names):
            return scheme[: next((at for at, name in enumerate(scheme) if name not in names), len(scheme))]
    return ()


def _fields(names: list[str], grid: Grid, *, packed_x: bool) -> tuple[tuple[str, ...], str | None]:
    """The names of the inputs and of the label. With `packed_x`, x holds all the operands and y is the label."""
    inputs = () if packed_x else _operand_names(names, grid.operands)
    inputs = inputs or tuple(name for name in _INPUTS if name in names)[:1]
    label = next((name for name in (*_LABELS, "y", "ys") if name in names and name not in inputs), None)
    if len(inputs) > grid.operands + (label is None):
        raise grid.too_many(len(inputs) - (label is None))
    if not label and len(inputs) <= grid.operands:
        label = next((name for name in ("c", "z") if name in names and name not in inputs), None)
    return inputs, label


def _of_table(table: Table, grid: Grid) -> Splits:
    names = [normalise(name) or "index" for name in table.names]
    packed_x = isinstance(table, Records) and "x" in names and _holds_rows(table.cells(names.index("x")))
    inputs, label = _fields([x for x in names if not _SPLIT_COLUMN.fullmatch(x)], grid, packed_x=packed_x)
    if not inputs:
        raise InputError(f"expected {grid.operands} operands, in columns a, b and so on, not {table.names[:8]}")
    if twice := [name for name in (*inputs, label) if name and names.count(name) > 1]:
        raise InputError(f"two columns are named {twice[0]!r}; rename one")
    if len(inputs) > 1:
        wanted = (*inputs, label) if label else inputs
        examples = np.column_stack([table.numbers(names.index(name), count=True) for name in wanted])
        columns = integers(examples)
        rows = Rows(columns[:, : grid.operands], columns[:, -1] if len(wanted) > grid.operands else None)
    else:
        packed = names.index(inputs[0])
        labels = None if label is None else table.numbers(names.index(label), count=True)
        rows = grid.rows(table.cells(packed) if isinstance(table, Records) else table.text(packed), labels)
    others = (at for at, name in enumerate(names) if name not in (*inputs, label))
    named = [at for at, name in enumerate(names) if _SPLIT_COLUMN.fullmatch(name)]
    if not (by := named[:1] or [at for at in others if any(map(_is_split, set(table.text(at))))]):
        return Splits(rest=rows)
    training, *rivals = (_is_training(names[at], table.text(at)) for at in by)
    if any((rival != training).any() for rival in rivals):
        raise InputError(f"the columns {[table.names[at] for at in by]} split the rows differently; name one `split`")
    return Splits(rows[training] or None, rows[~training] or None)


def _is_split(cell: object) -> bool:
    if not isinstance(cell, str) or not cell.strip()[:1].isalpha():
        return False
    words = words_of(cell)
    return bool(words.split) and not words.rest


def _is_training(column: str, cells: list[str]) -> Mask:
    flags, meaning = words_of(column).split, {}
    for cell in set(cells):
        if flags and normalise(cell) in _TRUTH:
            meaning[cell] = _TRUTH[normalise(cell)] == (flags == "train")
        elif _is_split(cell):
            meaning[cell] = words_of(cell).split == "train"
        else:
            raise InputError(f"{cell!r} in column {column!r} is not train, test or val")
    return np.array([meaning[cell] for cell in cells], bool)


def _of_mapping(mapping: Mapping[Any, Any], grid: Grid) -> Splits:
    named = _holder(mapping, grid, 0)
    if named is None:
        if len(mapping) == 1:
            return _splits(next(iter(mapping.values())), grid)
        raise InputError(f"expected arrays named a, b and label, or such as train_indices, not {list(mapping)[:8]}")
    parts = {split: _of_arrays(arrays, grid, named) for split, arrays in _by_split(named).items()}
    if not parts:
        return _of_arrays(named, grid, {})
    rows = {split: part.rest or part.train or part.held_out for split, part in parts.items()}
    held_out = [part for split, part in rows.items() if split != "train" and part]
    return Splits(rows.get("train"), joined(held_out) if held_out else None)


def _holder(mapping: Mapping[Any, Any], grid: Grid, depth: int) -> dict[str, Any] | None:
    """The dict that holds the examples, by plain names: this one, or the only such one within it."""
    parts = {normalise(str(key)): unwrapped(value) for key, value in mapping.items()}
    named = {name: x for name, x in parts.items() if _has_length(x)}
    if _by_split(named) or _operand_names(list(named), grid.operands):
        return named
    nested = (x for x in named.values() if isinstance(x, Mapping) and depth < _DEPTH)
    within = [found for x in nested if (found := _holder(x, grid, depth + 1)) is not None]
    if len(within) > 1:
        raise InputError("it holds several sets of examples; save the one that is meant by itself")
    if not within and not depth and named.keys() & {*_INPUTS, *_CHOICES}:
        return named
    return within[0] if within else None


def _has_length(item: Any) -> bool:
    return isinstance(item, Mapping | list | range | Text) or (is_array(item) and item.ndim > 0)


def _by_split(named: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """X_train and train_labels become {"train": {"x": ..., "labels": ...}}."""
    found: dict[str, dict[str, Any]] = {}
    for name, value in named.items():
        words = name.replace("held_out", "heldout").split("_")
        rest = "_".join(word for word in words if not words_of(word).split)
        is_history = isinstance(value, Mapping) and any(words_of(str(key)).quantity for key in value)
        known = rest in (*_INPUTS, *_LABELS, *_CHOICES, *"abcdy", "ys")
        if (split := words_of(name).split) and known and not is_history:
            found.setdefault(split, {})[rest] = value
    return {split: arrays for split, arrays in found.items() if arrays.keys() - {*_LABELS, "y", "ys"}}


def _of_arrays(named: dict[str, Any], grid: Grid, whole: dict[str, Any]) -> Splits:
    """Indices or a mask choose from the examples beside them, or from those of the `whole`, or else from the grid."""
    choice = next((as_array(named[name]) for name in _CHOICES if name in named), None)
    found = _examples(named, grid)
    if choice is None:
        if found is None:
            raise InputError(f"expected {grid.operands} operands, not {list(named)[:8]}")
        return found
    own = found and found.rest
    if found and not (own and (choice.dtype == bool or len(own) > len(choice))):
        return found
    shared = None if found else _examples({name: x for name, x in whole.items() if not isinstance(x, Mapping)}, grid)
    if not (rows := own or (shared and shared.rest)) or choice.ndim > 1:
        return Splits(rest=grid.rows(choice))
    try:
        return Splits(rest=rows[choice])
    except IndexError as error:
        raise InputError(f"its indices do not fit the {len(rows)} examples beside them: {error}") from error


def _examples(named: dict[str, Any], grid: Grid) -> Splits | None:
    packed_x = "x" in named and _holds_rows(named["x"])
    inputs, label = _fields([x for x in named if x != "set" or len(named) == 1], grid, packed_x=packed_x)
    if inputs == ("x", "y") and not label:
        raise InputError("x and y alone may be two operands, or an input and a label; name them a, b and label")
    size = len(named[inputs[0]]) if inputs and not isinstance(named[inputs[0]], Text) else None
    splits = [name for name, x in named.items() if isinstance(x, list) and len(x) == size and any(map(_is_split, x))]
    if len(inputs) > 1 or (inputs and (splits or named.keys() & {"split", "is_train"})):
        wanted = [name for name in named if name in (*inputs, label, *splits) or _SPLIT_COLUMN.fullmatch(name)]
        if len(sizes := {len(named[name]) for name in wanted}) > 1:
            raise InputError(f"the columns differ in length: { {name: len(named[name]) for name in wanted} }")
        return _of_table(Records({name: named[name] for name in wanted}, sizes.pop()), grid)
    if inputs and label:
        return Splits(rest=grid.rows(named[inputs[0]], named[label]))
    return _splits(named[inputs[0]], grid) if inputs else None
