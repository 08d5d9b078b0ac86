"""Rows of a, b and label, from a file or from arrays."""

import json
import math
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grokcheck.errors import InputError
from grokcheck.readers import tables
from grokcheck.readers.containers import MAX_BYTES, is_array, kind, open_container, within_limit
from grokcheck.support import files
from grokcheck.support.backends import Ints, host, numeric, whole

_OPERANDS = (("a", "b"), ("x", "y"), ("x1", "x2"), ("left", "right"))
_LABELS = ("label", "labels", "target", "targets", "answer", "result", "c", "z", "y")
_INPUTS = ("inputs", "pairs", "x")
MAX_ROWS = 2**24  # every pair at the largest p


def read_rows(source: Any) -> Ints:
    """An (n, 3) array of a, b and label."""
    rows = read_pairs(source)
    if rows.dtype == bool or rows.shape[1] != 3:
        name = source if isinstance(source, str | os.PathLike) else "the data"
        raise InputError(f"{name}: needs three columns, a, b and label, not shape {rows.shape}")
    return rows


def read_pairs(source: Any) -> NDArray[Any]:
    """A boolean mask, or integer rows of a, b and perhaps a label."""
    if not isinstance(source, str | os.PathLike):
        return _as_rows(source)
    path = files.readable(source, MAX_BYTES)
    content = open_container(path) if kind(path) else files.read_text(path, tables.MAX_BYTES)
    try:
        return _as_rows(_parse(content) if isinstance(content, str) else content)
    except (InputError, json.JSONDecodeError) as error:
        raise InputError(f"{path}: {error}") from error


def _columns(names: list[str]) -> list[str]:
    for operands in _OPERANDS:
        if set(operands) <= set(names):
            return [*operands, *[name for name in _LABELS if name in names and name not in operands][:1]]
    return []


def _parse(text: str) -> Any:
    if text.lstrip().startswith(("[", "{")):
        return json.loads(text)
    lines = tables.lines_of(text)
    sheet = tables.find_sheet(lines, lambda names: bool(_columns(names)))
    sheet = sheet or tables.headless_sheet(lines, ["a", "b", "label"])
    if sheet is None:
        raise InputError(f"found no columns a, b and label; it starts {text.lstrip()[:60]!r}. Name them in a header")
    return np.column_stack([sheet.numbers(name, count=True) for name in _columns(sheet.names)])


def _as_rows(content: Any) -> NDArray[Any]:
    if isinstance(content, dict):
        named = {tables.normalise(key): value for key, value in content.items()}
        inputs = [name for name in _INPUTS if name in named][:1]
        wanted = _columns(list(named)) or (inputs and [*inputs, *[x for x in _LABELS if x in named][:1]])
        if wanted == ["x", "y"] and np.ndim(named["x"]) == 1:
            raise InputError("x and y alone may be two operands, or an input and a label; name them a, b and label")
        if not wanted and len(named) != 1:
            raise InputError(f"expected arrays named a, b and label, not {list(content)[:8]}")
        parts = [named[name] for name in wanted or named]
    else:
        columns = isinstance(content, tuple | list) and 1 < len(content) <= 3 and all(map(is_array, content))
        columns = columns and any(x.ndim > 1 or math.prod(x.shape) > 3 for x in content)  # or else they are rows
        parts = list(content) if columns else [list(content) if isinstance(content, set) else content]
    within_limit([part for part in parts if is_array(part)], 3 * MAX_ROWS)
    arrays = [host(part) for part in parts]
    if len(arrays) > 1 and len({x.shape[:1] for x in arrays}) > 1:
        raise InputError(f"the columns differ in length: {[x.shape for x in arrays]}")
    rows = numeric("the data", np.column_stack(arrays) if len(arrays) > 1 else arrays[0], 2)
    if not len(rows):
        raise InputError("there are no rows")
    if rows.dtype.kind == "f" and len(bad := np.flatnonzero((rows != np.round(rows)).any(axis=1))):
        raise InputError(f"data row {bad[0] + 1} has an empty or fractional cell: {rows[bad[0]].tolist()}")
    return rows if rows.dtype == bool else whole("the data", rows)
