"""From sources to runs."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from grokcheck.errors import InputError, one_of
from grokcheck.readers.containers import kind
from grokcheck.readers.documents import Tree
from grokcheck.readers.logs import folders, names, sources
from grokcheck.readers.logs.columns import Column, columns_in
from grokcheck.readers.logs.copies import copies
from grokcheck.readers.logs.runs import Candidate, NoRun, Options, find_runs, name_of
from grokcheck.readers.logs.series import Log, Logged, Series, diverged_at
from grokcheck.readers.logs.steps import Clocks
from grokcheck.support import files
from grokcheck.training.run import Run, is_run, load_run


def read_logs(
    *logs: Any,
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
            found += _named(name, _of_run(content, options) if isinstance(content, Run) else _runs(content, options))
        except InputError as error:
            refusal = InputError(f"{name}: {error}" if files.is_path(source) or len(given) > 1 else str(error))
            if not (isinstance(error, NoRun) and files.is_path(source)):
                raise refusal from error
            parts[name] = content, refusal
    found += _joined(parts, options) if parts else []
    for one, other in copies(found):
        raise InputError(
            f"{one.name} and {other.name} log the same values, which would count one run twice; give one of them"
            + " (--run chooses within a file)" * bool(one.label or other.label)
        )
    return found


def read_log(source: Any, **options: Any) -> Log:
    """The one run in a source. It takes the options of `read_logs`."""
    first, *others = read_logs(source, **options)
    if others:
        raise InputError(f"there are {len(others) + 1} runs, such as {first.name}; choose one with `run`")
    return first


def log_files(*logs: Any) -> list[files.PathLike]:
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


def _spread(logs: tuple[Any, ...]) -> tuple[Any, ...]:
    """One list stands for its members, unless it is one log's rows."""
    if len(logs) != 1 or not isinstance(logs[0], Sequence) or files.is_path(logs[0]):
        return logs
    if getattr(logs[0], "failures", None):
        raise InputError("some of this sweep's runs failed, and a rate must not leave them out; run it again")
    return tuple(logs[0]) if all(map(_is_log, logs[0])) else logs


def _is_log(item: Any) -> bool:
    if isinstance(item, Mapping):
        return all(map(np.iterable, item.values())) and any(isinstance(x, Sequence | np.ndarray) for x in item.values())
    if isinstance(item, Sequence) and not isinstance(item, str):
        return bool(item) and isinstance(item[0], Mapping)
    return files.is_path(item) or hasattr(item, "history") or hasattr(item, "columns") or isinstance(item, Log)


def _open(source: Any, options: Options) -> Tree:
    if not files.is_path(source):
        if not isinstance(source, Run | Log | Iterable) and not hasattr(source, "history"):
            raise InputError(f"a log is a file, a run, rows or named columns, not {type(source).__name__}")
        return source if isinstance(source, Run) else getattr(source, "history", source)
    path = Path(source)
    if path.is_file() and kind(path) == "safetensors" and is_run(path):
        return load_run(path)
    return sources.open_log(path, options.columns)


def _of_run(run: Run, options: Options) -> list[Log]:
    (log,) = _runs(run.history, options)
    diverged = log.last_step if run.status == "diverged" and log.diverged_at is None else log.diverged_at
    return [replace(log, diverged_at=diverged, label=f"seed={run.recipe.seed}", p=run.recipe.p)]


def _named(source: str, logs: list[Log]) -> list[Log]:
    return [replace(log, name=f"{source}:{log.name}" if log.name else source, origin=source) for log in logs]


def _joined(parts: dict[str, tuple[Tree, InputError]], options: Options) -> list[Log]:
    """Runs from files that hold too little alone, such as train_acc.npy and test_acc.npy. All must be used."""
    refusal = next(iter(parts.values()))[1]
    if len(parts) < 2:
        raise refusal
    paths = {name: Path(os.path.abspath(name)) for name in parts}
    root = Path(os.path.commonpath(list(paths.values())))
    for by_stem in (True, False):  # W&B's exports have the curve's name in the header, and a date in the file's
        held = {}
        for name, (tree, _) in parts.items():
            *folders, file = paths[name].relative_to(root).with_suffix("").parts
            held[name] = list(columns_in(tree, (*folders, *(names.parts_of(file) if by_stem else ()))))
        try:
            logs = _runs_of([column for columns in held.values() for column in columns], options)
        except NoRun:
            continue
        except InputError as error:
            raise InputError(f"{', '.join(parts)}, read together: {error}") from error
        read = {column for log in logs for column in log.columns}
        for name, columns in held.items():
            if not (options.run or any(str(x) in read or any(map(names.clock_of, x.path)) for x in columns)):
                raise parts[name][1]
        if len(logs) == 1:
            return _named(" + ".join(parts), logs)
        return _named(files.name_of(os.path.commonpath(list(parts)) or "."), logs)
    raise refusal


def _runs(tree: Tree, options: Options) -> list[Log]:
    return [replace(tree, name="")] if isinstance(tree, Log) else _runs_of(list(columns_in(tree)), options)


def _runs_of(columns: list[Column], options: Options) -> list[Log]:
    candidates = find_runs(columns, options)
    clocks = Clocks(columns, options.columns[0] if options.columns else None)
    parts = zip(*(candidate.key for candidate in candidates), strict=False)
    shared = len(list(itertools.takewhile(lambda same: len(set(same)) == 1, parts)))  # such as "results"
    wanted = [x for x in candidates if options.run and _is_called(name_of(x.key), options.run)]
    logs: list[Log] = []
    for candidate in wanted or candidates:
        key = candidate.key[shared:]
        try:
            logs += _logs(candidate, key, clocks, options)
        except InputError as error:
            raise InputError(f"run {name_of(key)}: {error}" if key else str(error)) from error
    logs = _without_echoes(logs)
    if options.run and not wanted:
        held = ", ".join(log.name or log.label or "one with no name" for log in logs[:20])
        if not (logs := [log for log in logs if _is_called(log.name, options.run)]):
            raise InputError(f"no run {options.run!r}; it holds {held}")
    return logs


def _is_called(name: str, wanted: str) -> bool:
    """By its whole name, some parts of it, or a part's value: 'adam/seed=3' is 'adam', 'seed=3' and '3'."""
    return any(f"/{wanted}/" in f"/{form}/" for form in (name, re.sub("[^/=]*=", "", name)))


def _without_echoes(logs: list[Log]) -> list[Log]:
    """A source may repeat its one run, at its snapshots or after a restart. The fullest record stays."""
    if len(logs) < 2:
        return logs
    fullest = sorted(logs, key=lambda log: (-log.last_step, -len(log.held_out or log.held_out_loss)))
    numbered = len({log.label for log in logs if re.search(r"[\d=]", log.label)}) > 1
    pairs = copies(fullest, surely=True)
    echoes = {id(other) for one, other in pairs if one.label == other.label or not numbered}
    kept = [log for log in logs if id(log) not in echoes]
    return kept if len(kept) > 1 else [replace(kept[0], name="")]


def _logs(candidate: Candidate, key: names.Path, clocks: Clocks, options: Options) -> Iterator[Log]:
    """The candidate's run, or one for each time that its steps start again."""
    chosen = candidate.chosen(options.held_out)
    train, held_out = (next(x for x in chosen[start::2] if x is not None) for start in (0, 1))
    unit, steps = clocks.of_run(candidate.key, train, held_out, [x for x in chosen if x is not None])
    traces = {
        place: Logged(str(x), steps[x], x.values, x.is_blank, place < 2, x is held_out).traces()
        for place, x in enumerate(chosen)
        if x is not None and x in steps
    }
    count, other = (len(traces[chosen.index(column)]) for column in (held_out, train))
    if count != other or not count:
        raise InputError(f"the steps start {other} times for {str(train)!r} and {count} for {str(held_out)!r}")
    traces = {place: found for place, found in traces.items() if len(found) == count}
    told = tuple(part for part in candidate.key if not (isinstance(part, names.Label) and part.isdigit()))
    label = name_of(told) if key or names.is_labelled(told) else ""  # a place in a list does not make another run
    for index in range(count):
        own = {place: found[index] for place, found in traces.items()}
        curves = [own[place].series if place in own else Series() for place in range(4)]
        if any(not accuracy and loss and loss.values.min() < 0 for accuracy, loss in (curves[::2], curves[1::2])):
            raise InputError("a loss is negative, perhaps a logarithm, so it cannot stand in for accuracy")
        scale = _scale([series for series in curves[:2] if series], options.percent)
        yield Log(
            Series(curves[0].steps, curves[0].values / scale),
            Series(curves[1].steps, curves[1].values / scale),
            curves[2],
            curves[3],
            last_step=max(trace.last_step for trace in own.values()),
            diverged_at=diverged_at(list(own.values()), closing_row=candidate.closes_with_another(chosen)),
            unit=unit,
            name=name_of((*key, str(index + 1)) if count > 1 else key),
            label=label,
            columns=tuple(str(chosen[place]) for place in own),
            notes=(*held_out.table.notes, *(own[chosen.index(held_out)].notes or own[chosen.index(train)].notes)),
        )


def _scale(accuracies: list[Series], percent: bool | None) -> float:
    """100 for percent. An accuracy that stays under 1% is near chance; one that climbs to just under is a share."""
    peak = max((series.values.max() for series in accuracies), default=0)
    if percent is None:
        percent = peak > 1 + 1e-6
        for values in (series.values for series in accuracies if percent):
            if values.max() <= 1 + 1e-6 and (values[-1] >= 0.99 or (values[-1] >= 0.9 and values[0] < 0.2)):
                raise InputError(
                    "one accuracy looks like percent and the other like a share; use one scale, or --percent"
                )
    scale = 100 if percent else 1
    if peak > scale * (1 + 1e-6) or any(series.values.min() < 0 for series in accuracies):
        raise InputError(f"accuracies must lie from 0 to {scale}")
    return scale
