"""From whatever the user gives to runs: each source by itself, and then together those that hold too little."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeGuard

import numpy as np

from grokcheck.errors import InputError, one_of
from grokcheck.readers.containers import kind
from grokcheck.readers.documents import Tree
from grokcheck.readers.logs import folders, names, sources
from grokcheck.readers.logs.assembling import assemble
from grokcheck.readers.logs.copies import copies
from grokcheck.readers.logs.runs import NoRun, Options
from grokcheck.readers.logs.series import Log
from grokcheck.readers.logs.walking import columns_in
from grokcheck.support import files

if TYPE_CHECKING:
    from grokcheck.training.run import Run


class _Part(NamedTuple):
    """A file that makes no run by itself."""

    tree: Tree
    refusal: InputError


def read_logs(
    *logs: object,
    columns: str | Sequence[str | int] | None = None,
    run: str | int | None = None,
    held_out: str | None = None,
    percent: bool | None = None,
) -> list[Log]:
    """Every run in files, folders, `Run`s, rows, mappings of columns, or one list of those, each under a name of
    its own. Files that hold one curve each are joined. A run that is given twice is an error."""
    split = held_out and one_of("held-out split", held_out, ("test", "val"))
    options = Options(_columns(columns), split, percent, None if run is None else str(run))
    given = folders.opened(_spread(logs))
    if not given:
        raise InputError("give at least one log")
    identities = [os.path.realpath(log) if files.is_path(log) else id(log) for log in given]
    if len(set(identities)) < len(identities):
        raise InputError("a log is given twice, which would count one run as two")
    found, parts = [], {}
    for index, source in enumerate(given, 1):
        name = files.name_of(source) if files.is_path(source) else f"run {index}"
        content = _open(source, options)
        try:
            found += _named(name, _of_run(content, options) if _is_run(content) else _runs(content, options))
        except InputError as error:
            refusal = InputError(f"{name}: {error}" if files.is_path(source) or len(given) > 1 else str(error))
            if not (isinstance(error, NoRun) and files.is_path(source)):
                raise refusal from error
            parts[name] = _Part(content, refusal)
    found += _joined(parts, options) if parts else []
    for one, other in copies(found):
        raise InputError(
            f"{one.name} and {other.name} log the same values, which would count one run twice; give one of them"
            + (" (--run chooses within a file)" if one.label or other.label else "")
        )
    return found


def read_log(source: object, **options: Any) -> Log:
    """The one run in a source. It takes the options of `read_logs`."""
    first, *others = read_logs(source, **options)
    if others:
        raise InputError(f"there are {len(others) + 1} runs, such as {first.name}; choose one with `run`")
    return first


def log_files(*logs: object) -> list[files.PathLike]:
    """The files that `read_logs` opens."""
    paths = [log for log in folders.opened(_spread(logs)) if files.is_path(log)]
    return [file for path in paths for file in (sources.files_in(Path(path)) if os.path.isdir(path) else [path])]


def _columns(columns: str | Sequence[str | int] | None) -> tuple[str, ...]:
    if columns is None:
        return ()
    if not isinstance(columns, Sequence):
        raise InputError(f"columns must be a list of names or positions, not {columns!r}")
    given = tuple(str(name).strip() for name in (columns.split(",") if isinstance(columns, str) else columns))
    given = ("", *given) if len(given) == 2 else given
    if len(given) not in (3, 5) or not all(given[1:]) or len(set(given)) < len(given):
        raise InputError(
            "columns takes different columns as STEP,TRAIN,TEST; then their two losses; or just TRAIN,TEST"
        )
    return given


def _spread(logs: tuple[object, ...]) -> tuple[object, ...]:
    """One list stands for its members, unless it is one log's rows."""
    if len(logs) != 1 or not isinstance(logs[0], Sequence) or files.is_path(logs[0]):
        return logs
    if getattr(logs[0], "failures", None):
        raise InputError("some of this sweep's runs failed, and a rate must not leave them out; run it again")
    return tuple(logs[0]) if all(map(_is_log, logs[0])) else logs


def _is_log(item: object) -> bool:
    if isinstance(item, Mapping):
        return all(map(np.iterable, item.values())) and any(isinstance(x, Sequence | np.ndarray) for x in item.values())
    if isinstance(item, Sequence) and not isinstance(item, str):
        return bool(item) and isinstance(item[0], Mapping)
    return files.is_path(item) or hasattr(item, "history") or hasattr(item, "columns") or isinstance(item, Log)


def _open(source: object, options: Options) -> Tree:
    if not files.is_path(source):
        if not isinstance(source, Log | Iterable) and not hasattr(source, "history"):
            raise InputError(f"a log is a file, a run, rows or named columns, not {type(source).__name__}")
        return source if _is_run(source) else getattr(source, "history", source)
    path = Path(source)
    if path.is_file() and kind(path) == "safetensors":
        from grokcheck.training.run import is_run, load_run

        if is_run(path):
            return load_run(path)
    return sources.open_log(path, options.columns)


def _is_run(item: object) -> TypeGuard["Run"]:
    """Without importing the class, which would make every audit of a plain log wait for the networks."""
    module = sys.modules.get("grokcheck.training.run")
    return module is not None and isinstance(item, module.Run)


def _of_run(run: "Run", options: Options) -> list[Log]:
    (log,) = _runs(run.history, options)
    diverged = log.last_step if run.status == "diverged" and log.diverged_at is None else log.diverged_at
    return [replace(log, diverged_at=diverged, label=f"seed={run.recipe.seed}", p=run.recipe.p)]


def _named(source: str, logs: list[Log]) -> list[Log]:
    return [replace(log, name=f"{source}:{log.name}" if log.name else source, origin=source) for log in logs]


def _joined(parts: dict[str, _Part], options: Options) -> list[Log]:
    """Runs from files that hold too little alone, such as train_acc.npy and test_acc.npy. All must be used."""
    refusal = next(iter(parts.values())).refusal
    if len(parts) < 2:
        raise refusal
    paths = {name: Path(os.path.abspath(name)) for name in parts}
    root = Path(os.path.commonpath(list(paths.values())))
    for by_stem in (True, False):  # W&B's exports have the curve's name in the header, and a date in the file's
        held = {}
        for name, part in parts.items():
            *above, file = paths[name].relative_to(root).with_suffix("").parts
            held[name] = list(columns_in(part.tree, (*above, *(names.parts_of(file) if by_stem else ()))))
        try:
            logs = assemble([column for columns in held.values() for column in columns], options)
        except NoRun:
            continue
        except InputError as error:
            raise InputError(f"{', '.join(parts)}, read together: {error}") from error
        read = {column for log in logs for column in log.columns}
        for name, columns in held.items():
            if not (options.run or any(str(x) in read or any(map(names.clock_of, x.path)) for x in columns)):
                raise parts[name].refusal
        if len(logs) == 1:
            return _named(" + ".join(parts), logs)
        return _named(files.name_of(os.path.commonpath(list(parts)) or "."), logs)
    raise refusal


def _runs(tree: Tree, options: Options) -> list[Log]:
    return [replace(tree, name="")] if isinstance(tree, Log) else assemble(list(columns_in(tree)), options)
