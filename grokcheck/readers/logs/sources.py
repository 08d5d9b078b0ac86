"""A file or folder of logs as a tree."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from grokcheck.errors import concerning
from grokcheck.readers import sheets
from grokcheck.readers.cells import normalise
from grokcheck.readers.documents import Text, Tree, open_document
from grokcheck.readers.logs import names, printed
from grokcheck.readers.logs.lines import require_whole

_EVENTS, _WANDB = "*tfevents*", "*.wandb"
_SERIES = (".npy", ".pt", ".pkl", ".json", ".csv", ".txt")


def files_in(folder: Path) -> list[Path]:
    """A tracker's files at any depth, or else the files that are named for one curve each."""
    for pattern in (_WANDB, _EVENTS):
        if found := sorted(path for path in folder.rglob(pattern) if path.is_file()):
            return found
    curves = [path for path in sorted(folder.iterdir()) if path.suffix in _SERIES and _names_a_curve(path.stem)]
    return curves if any(names.words_of(path.stem).quantity for path in curves) else []


def _names_a_curve(stem: str) -> bool:
    return bool(names.words_of(stem).quantity or names.clock_of(stem))


def open_log(path: Path, wanted: tuple[str, ...]) -> Tree:
    """`wanted` names columns that the user asked for, which help to find a header."""
    if not path.is_dir():
        content = open_document(path)
        with concerning(path):
            return _parsed(content, wanted)
    tree: dict[str, Tree] = {}
    for file in files_in(path):
        content, folder = open_log(file, wanted), file.parent.relative_to(path).parts
        if file.match(_EVENTS):  # a resumed run has several in one folder
            for tag, rows in content.items():
                tree.setdefault("/".join((*folder, tag)), []).extend(rows)
        elif file.match(_WANDB):  # and a resumed W&B run keeps its id
            tree.setdefault(names.Label(file.stem), []).extend(content)
        else:
            tree[file.stem] = content
    return tree


def _parsed(content: Tree, wanted: tuple[str, ...]) -> Tree:
    if isinstance(content, Mapping) and content and all(isinstance(sheet, Text) for sheet in content.values()):
        return {name: _table(sheet.lines, wanted) for name, sheet in content.items()}
    return _table(content.lines, wanted) if isinstance(content, Text) else content


def _table(lines: list[str], wanted: tuple[str, ...]) -> Tree:
    """A sheet with a telling header; printed lines; rows of numbers; a sheet with any header."""
    require_whole(lines)
    asked = {normalise(name) for name in wanted if name and not name.isdigit()}

    def is_metric(name: str) -> bool:
        return bool(names.words_of(name).quantity) or normalise(name) in asked

    def is_header(cells: list[str]) -> bool:
        has_step = any(cell and names.clock_of(cell) for cell in cells)
        return sum(map(is_metric, cells)) + has_step > 1 or (has_step and "value" in map(str.lower, cells))

    if (sheet := sheets.find_sheet(lines, is_header, printed=True)) is not None:
        return sheet
    if (sheet := sheets.headless_sheet(lines)) is not None and not any(map(is_metric, lines[: sheets.HEADER_WITHIN])):
        return _matrix(sheet)
    rows = printed.parse(lines)
    if len(rows) > 1 and any(map(is_metric, rows.names)):
        return rows
    if sheet is not None:
        return _matrix(sheet)
    sheet = sheets.find_sheet(lines, lambda cells: len(cells) > 1, printed=True)
    return sheet if sheet is not None or len(rows) < 2 else rows


def _matrix(sheet: sheets.Sheet) -> Tree:
    width = len(sheet.names)
    matrix = np.column_stack([sheet.numbers(index, count=width > 1 and not index) for index in range(width)])
    if len(matrix) == 1:
        return matrix[0]
    has_numbered_header = width > 2 and (matrix[0] == np.arange(width)).all()  # as pandas writes for unnamed columns
    return matrix[1:] if has_numbered_header else matrix
