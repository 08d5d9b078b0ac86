"""Opens any file of logs or data, as lines of text or as a tree of dicts, lists, arrays and tables."""

import importlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from grokcheck.errors import InputError, reusable
from grokcheck.readers import containers, sheets, tables
from grokcheck.readers.pickles import StandIn
from grokcheck.support import files

MAX_TEXT_BYTES = 2**27
# The start of an object, or of a list of text, lists or numbers. A printed line such as [12] loss 0.3 is none.
_JSON = re.compile(r'^[ \t]*(\[\s*)*(\{\s*("|\}|$)|\[\s*("|$|[-\d.]+\s*(,\s*[-\d.]+\s*[,\]]|\]\s*$)))', re.MULTILINE)
_WORD = re.compile(r"\S")
_TITLE_LINES = 2
Tree = Any  # dicts, lists, arrays, tensors, tables and plain values, nested in any way


@dataclass(frozen=True)
class Text:
    lines: list[str]

    def __str__(self) -> str:
        return "\n".join(self.lines[: sheets.HEADER_WITHIN]).lstrip()[:80]


def open_document(file: files.PathLike) -> Tree:
    """JSON is parsed. Other text, and each sheet of a workbook, is left as `Text`."""
    with containers.unpacked(files.readable(file, containers.MAX_BYTES)) as path:
        form = containers.kind(path)
        if form is None:
            text = files.read_text(path, MAX_TEXT_BYTES)
            with containers.decoding(path):
                return _parse(text)
        if form not in ("xlsx", "parquet", "events", "wandb"):
            content = containers.open_container(path)
            if isinstance(content, StandIn) and type(content).__name__.startswith("pandas."):
                raise InputError(f"{path}: a pickle of pandas runs code when loaded; save it with to_csv or to_parquet")
            return content
        from grokcheck.readers import trackers

        reader = {"xlsx": _workbook, "parquet": _parquet, "events": trackers.events, "wandb": trackers.wandb}[form]
        with containers.decoding(path):
            return reader(path)


def optional(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(f"reading it needs {module.split('.')[0]}: pip install 'grokcheck[{extra}]'") from error


def unwrapped(item: Tree) -> Tree:
    """A dict for anything with named parts, and a list for any other sequence that is not an array of numbers."""
    item = reusable("a column", item)
    if isinstance(item, StandIn):
        return item.state if isinstance(item.state, dict) else None
    if isinstance(item, np.ndarray) and item.dtype.names:
        return {name: item[name] for name in item.dtype.names}
    if isinstance(item, np.ndarray) and item.dtype.kind in "OU":
        return item.tolist()
    if hasattr(item, "reset_index") and hasattr(item, "columns"):  # a DataFrame
        frame = item if item.index.names == [None] else item.reset_index()
        return {name: column.to_numpy() for name, column in frame.items()}
    if type(item).__name__ in ("TensorDataset", "Subset"):
        return vars(item)
    if isinstance(item, Mapping):
        names, rows = item.get("columns"), item.get("data")  # a table, as pandas and W&B write one in JSON
        if isinstance(names, list) and isinstance(rows, list) and all(isinstance(row, list) for row in rows):
            return [dict(zip(map(str, names), row, strict=False)) for row in rows]
        return item
    if containers.is_array(item) or isinstance(item, list | range | str | bytes) or not hasattr(item, "__len__"):
        return item
    if hasattr(item, "__array__"):
        return np.asarray(item)
    return list(item) if hasattr(item, "__iter__") else item


def _parse(text: str) -> Tree:
    """One JSON document, or one after another, perhaps with a title. Amid more lines of figures, JSON is text."""
    lines = sheets.lines_of(text)
    start = "\n".join(lines[: sheets.HEADER_WITHIN])
    if not (("{" in start or "[" in start) and _JSON.search(start)):
        return Text(lines)
    documents: list[Tree] = []
    decoder, position, figures = json.JSONDecoder(), 0, 0
    while found := _WORD.search(text, position):
        if _JSON.match(text[found.start() : found.start() + 200]):
            try:
                document, position = decoder.raw_decode(text, found.start())
            except (json.JSONDecodeError, RecursionError) as error:
                raise InputError(f"not valid JSON, perhaps cut short: {error}") from error
            documents.append(document)
            continue
        position = end if (end := text.find("\n", found.start())) > 0 else len(text)
        if not sheets.is_comment(line := text[found.start() : position]) and re.search(r"\d", line):
            figures += 1
            if figures > _TITLE_LINES or (documents and "}" in line):
                return Text(lines)
    return documents[0] if len(documents) == 1 else documents


def _workbook(path: Path) -> Tree:
    def line(cells: tuple[object, ...]) -> str:
        return "\t".join("" if cell is None else " ".join(str(cell).split()) for cell in cells)

    found = {}
    with path.open("rb") as stream:
        for sheet in optional("openpyxl", "tables").load_workbook(stream, read_only=True, data_only=True).worksheets:
            rows = list(sheet.iter_rows(values_only=True))
            width = max(map(len, rows), default=0)
            if lines := [line((*row, *[None] * (width - len(row)))) for row in rows]:
                found[sheet.title] = Text([*lines, ""])
    return next(iter(found.values())) if len(found) == 1 else found


def _parquet(path: Path) -> Tree:
    stored = optional("pyarrow.parquet", "tables").ParquetFile(path)
    if stored.metadata.num_rows > 2 * tables.MAX_ROWS:
        raise InputError(f"over the limit of {2 * tables.MAX_ROWS:,} rows")
    table = stored.read()
    columns = table.to_pydict()
    for index in (table.schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and index["name"]:  # pandas stores an evenly spaced index as its ends
            columns[index["name"]] = range(index["start"], index["stop"], index["step"])
    return columns
