"""Finds the examples in a file or in arrays, and which of them are for training."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from grokcheck.errors import InputError, concerning
from grokcheck.readers import fields
from grokcheck.readers.cells import normalise
from grokcheck.readers.containers import is_array
from grokcheck.readers.documents import Text, Tree, open_document, unwrapped
from grokcheck.readers.examples import Grid, Rows, Splits, as_array, joined
from grokcheck.readers.logs.names import words_of
from grokcheck.readers.tables import Records
from grokcheck.readers.tabular import holds_rows, of_table, of_text
from grokcheck.support import files

Parts = dict[str, Tree]  # of a mapping: those that have a length, under their normalised names
_OF_A_SPLIT = {*fields.PACKED, *fields.LABELS, *fields.CHOICES, *"abcd"}  # what may follow train_ in a name
_DEPTH = 3


def read_training(source: object, p: int, operands: int = 2, *, any_name: bool = False) -> Rows:
    """The training examples of a mask, rows, flat indices, token rows, records or equations, or of a table or
    checkpoint that holds several splits. The caller checks their range and labels against its task."""
    found = read_splits(source, p, operands, meant=None if any_name else "training")
    if not (rows := found.train or found.rest):
        raise InputError(f"{source if files.is_path(source) else 'train'}: there are no training rows")
    return rows


def read_splits(source: object, p: int, operands: int = 2, *, meant: fields.Role | None = None) -> Splits:
    """With `meant`, a file whose rows do not say what they are for must not be named for the other split."""
    if not files.is_path(source):
        return _splits(source, Grid(p, operands))
    content = open_document(source)
    with concerning(source):
        found = _splits(content, Grid(p, operands))
        if meant and found.rest and (named := fields.role_of_file(Path(source).name)) not in (None, meant):
            raise InputError(
                f"its name says that it holds {named} rows, but it is given as the {meant} rows; "
                "give the other file, or rename this one"
            )
    return found


def _splits(content: Tree, grid: Grid) -> Splits:
    item = unwrapped(content)
    if isinstance(item, Text):
        return of_text(item, grid)
    if isinstance(item, Mapping):
        return _of_mapping(item, grid)
    if not isinstance(item, list) or not item:
        return Splits(rest=grid.rows(item))
    if all(isinstance(row, Mapping) for row in item):
        return of_table(Records.of(item), grid)
    if _is_columns(item, grid):
        return Splits(rest=_of_columns(item, grid))
    if all(map(_is_input_and_label, item)):
        return Splits(rest=grid.rows([row[0] for row in item], [row[1] for row in item]))
    return Splits(rest=grid.rows(item))


def _is_columns(parts: list[Tree], grid: Grid) -> bool:
    """Arrays no longer than a row are rows."""
    if not 1 < len(parts) <= grid.operands + 1 or not all(map(is_array, parts)):
        return False
    return any(part.ndim > 1 or (part.ndim and len(part) > grid.operands + 1) for part in parts)


def _of_columns(parts: list[Tree], grid: Grid) -> Rows:
    """A matrix of inputs beside its labels, or an array for each operand and any label."""
    columns = [as_array(part) for part in parts]
    if len(columns) == 2 and columns[0].ndim > 1:
        return grid.rows(*columns)
    if len(set(map(len, columns))) > 1:
        raise InputError(f"the columns differ in length: {[column.shape for column in columns]}")
    return grid.rows(np.column_stack(columns))


def _is_input_and_label(row: object) -> bool:
    """As in ([a, b], label)."""
    return isinstance(row, list | tuple) and len(row) == 2 and holds_rows(row) and not holds_rows(row[1:])


def _of_mapping(mapping: Mapping[object, Tree], grid: Grid) -> Splits:
    whole = _holder(mapping, grid, depth=0)
    if whole is None:
        if len(mapping) == 1:
            return _splits(next(iter(mapping.values())), grid)
        raise InputError(f"expected arrays named a, b and label, or such as train_indices, not {list(mapping)[:8]}")
    by_split = {split: _chosen(parts, grid, whole) for split, parts in _by_split(whole).items()}
    if not by_split:
        return _chosen(whole, grid, {})
    rows = {split: found.rest or found.train or found.held_out for split, found in by_split.items()}
    held_out = [part for split, part in rows.items() if split != "train" and part]
    return Splits(rows.get("train"), joined(held_out) if held_out else None)


def _holder(mapping: Mapping[object, Tree], grid: Grid, depth: int) -> Parts | None:
    """The parts of the mapping that holds the examples: this one, or the only such one within it."""
    every = {normalise(str(key)): unwrapped(value) for key, value in mapping.items()}
    parts = {name: x for name, x in every.items() if _has_length(x)}
    if _by_split(parts) or fields.operand_names(parts, grid.operands):
        return parts
    nested = (x for x in parts.values() if isinstance(x, Mapping) and depth < _DEPTH)
    within = [found for x in nested if (found := _holder(x, grid, depth + 1)) is not None]
    if len(within) > 1:
        raise InputError("it holds several sets of examples; save the one that is meant by itself")
    if within:
        return within[0]
    return parts if depth == 0 and parts.keys() & {*fields.PACKED, *fields.CHOICES} else None


def _has_length(item: object) -> bool:
    return isinstance(item, Mapping | list | range | Text) or (is_array(item) and item.ndim > 0)


def _by_split(parts: Parts) -> dict[str, Parts]:
    """X_train and train_labels become {"train": {"x": ..., "labels": ...}}. Labels alone make no split."""
    found: dict[str, Parts] = {}
    for name, value in parts.items():
        words = name.replace("held_out", "heldout").split("_")
        rest = "_".join(word for word in words if not words_of(word).split)
        is_history = isinstance(value, Mapping) and any(words_of(str(key)).quantity for key in value)
        if (split := words_of(name).split) and rest in _OF_A_SPLIT and not is_history:
            found.setdefault(split, {})[rest] = value
    return {split: own for split, own in found.items() if own.keys() - fields.LABELS}


def _chosen(parts: Parts, grid: Grid, whole: Parts) -> Splits:
    """Indices or a mask choose from the examples beside them, or from those of the `whole`, or else from the grid."""
    choice = next((as_array(parts[name]) for name in fields.CHOICES if name in parts), None)
    own = _examples(parts, grid)
    if choice is None:
        if own is None:
            raise InputError(f"expected {grid.operands} operands, not {list(parts)[:8]}")
        return own
    if own is not None and (not own.rest or (choice.dtype != bool and len(own.rest) <= len(choice))):
        return own  # they are the chosen ones already, and the indices only say where they came from
    source = own or _examples({name: x for name, x in whole.items() if not isinstance(x, Mapping)}, grid)
    if source is None or not source.rest or choice.ndim > 1:
        return Splits(rest=grid.rows(choice))
    try:
        return Splits(rest=source.rest[choice])
    except IndexError as error:
        raise InputError(f"its indices do not fit the {len(source.rest)} examples beside them: {error}") from error


def _examples(parts: Parts, grid: Grid) -> Splits | None:
    names = [name for name in parts if name != "set" or len(parts) == 1]  # beside others, `set` is a split column
    found = fields.find_fields(names, grid, packed_x="x" in parts and holds_rows(parts["x"]))
    if not found.inputs:
        return None
    if found.inputs == ("x", "y") and found.label is None:
        raise InputError("x and y alone may be two operands, or an input and a label; name them a, b and label")
    first = parts[found.inputs[0]]
    size = None if isinstance(first, Text) else len(first)
    as_long = {name: x for name, x in parts.items() if isinstance(x, list) and len(x) == size}
    splits = [name for name, cells in as_long.items() if any(map(fields.names_a_split, cells))]
    if len(found.inputs) > 1 or splits or parts.keys() & {"split", "is_train"}:
        wanted = [name for name in parts if name in (*found.names, *splits) or fields.is_split_column(name)]
        return of_table(_as_table({name: parts[name] for name in wanted}), grid)
    return Splits(rest=grid.rows(first, parts[found.label])) if found.label else _splits(first, grid)


def _as_table(columns: Parts) -> Records:
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        raise InputError(f"the columns differ in length: {lengths}")
    return Records(columns, max(lengths.values()))
