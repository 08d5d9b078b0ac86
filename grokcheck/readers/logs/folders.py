"""A folder that holds a log for each run, such as a sweep's."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from grokcheck.errors import InputError
from grokcheck.readers.logs.sources import files_in
from grokcheck.support import files

_TEXT = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".log", ".txt", ".out")
_ARRAYS = (".npy", ".npz")
_NOT_A_LOG = r"(.*[-_.])?(config|cfg|args|h?params|meta(data)?|readme|notes|licen[cs]e|requirements|report)"
_SWEEP = "sweep.csv"


def opened(logs: Iterable[object]) -> list[object]:
    """With each such folder replaced by its logs. A tracker's folder, or one of single curves, is itself a log."""
    found: list[object] = []
    for log in logs:
        if files.is_path(log) and os.path.isdir(log) and not files_in(Path(log)):
            found += map(str, _logs_in(Path(log)))
        else:
            found.append(log)
    return found


def _logs_in(folder: Path) -> list[Path]:
    """All that could be one, at any depth: a run that cannot be read must be an error, and never left out."""
    from grokcheck.training.run import is_run

    held = [x for x in sorted(folder.rglob("*")) if x.is_file() and not _is_aside(x.relative_to(folder))]
    runs = [x for x in held if x.suffix == ".safetensors" and (is_run(x) or re.match(r"p\d+-width", x.name))]
    tables = [x for x in held if x.name == _SWEEP and any(run.parent == x.parent for run in runs)]
    for table in tables:
        _require_all_ran(table)
    found = runs + [x for x in held if x.suffix.lower() in _TEXT and x not in tables]
    if not (found := found or [x for x in held if x.suffix in _ARRAYS]):
        raise InputError(f"{folder}: no logs or saved runs in this folder; give the files themselves")
    return found


def _is_aside(path: Path) -> bool:
    return any(part.startswith(".") for part in path.parts) or bool(re.fullmatch(_NOT_A_LOG, path.stem.lower()))


def _require_all_ran(table: Path) -> None:
    if re.search(r"\bfailed\b", files.read_text(table, 2**28)):  # a status, however a spreadsheet has saved it
        raise InputError(f"{table}: some of this sweep's runs failed, and a rate must not leave them out; run it again")
