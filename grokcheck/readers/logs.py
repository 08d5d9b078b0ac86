"""Training logs: CSV or JSON Lines, with a row for each step, or for each step and split."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from grokcheck.errors import InputError, one_of
from grokcheck.readers import tables
from grokcheck.support import files
from grokcheck.support.backends import Floats

_STEPS = ("step", "steps", "global_step", "iteration", "iter", "epoch", "epochs")
_SPLIT_COLUMNS = ("split", "phase", "mode", "set")
_SPLITS = {
    "train": "train|training",
    "test": "test|testing|held_?out",
    "val": "val|valid|validation|eval",
}
_ACCURACY = "acc|accuracy"


@dataclass(frozen=True)
class Series:
    steps: Floats
    values: Floats

    def first(self, level: float) -> float | None:
        """The first logged step at or above a level, allowing for the rounding of float32 and percent."""
        reached = self.steps[self.values >= level - 1e-7]
        return float(reached[0]) if len(reached) else None


@dataclass(frozen=True)
class Log:
    """Accuracies are shares. Steps at which a value was not logged are left out of its series."""

    train: Series
    held_out: Series
    loss: Series | None  # on the training set
    held_out_loss: Series | None
    last_step: float


class _Columns(Protocol):
    @property
    def names(self) -> list[str]: ...
    def text(self, name: str) -> list[str]: ...
    def numbers(self, name: str, *, count: bool = False) -> Floats: ...


class _Records:
    """Columns that came as Python values."""

    def __init__(self, content: Any) -> None:
        if isinstance(content, list) and all(isinstance(row, Mapping) for row in content):
            content = {key: [row.get(key) for row in content] for key in {k: 0 for row in content for k in row}}
        if not hasattr(content, "items"):
            raise InputError(f"a log is a file, a run, rows or named columns, not {type(content).__name__}")
        self.columns = {tables.normalise(name): cells for name, cells in content.items() if np.iterable(cells)}
        self.names = list(self.columns)

    def text(self, name: str) -> list[str]:
        return [str(cell) for cell in self.columns[name]]

    def numbers(self, name: str, *, count: bool = False) -> Floats:
        try:
            cells = self.columns[name]
            return np.array([tables.number(x, count=count) if isinstance(x, str) else x for x in cells], float)
        except (ValueError, TypeError) as error:
            raise InputError(f"column {name!r} holds something that is not a number: {error}") from error


def read_log(source: Any, *, held_out: str | None = None, percent: bool | None = None) -> Log:
    """`held_out` chooses "test" or "val" where a log has both. `percent` overrides the detected scale."""
    if not isinstance(source, str | os.PathLike):
        return _log(_Records(getattr(source, "history", source)), held_out, percent)
    text = files.read_text(source, tables.MAX_BYTES)
    try:
        return _log(_parse(text), held_out, percent)
    except InputError as error:
        raise InputError(f"{source}: {error}") from error


def _parse(text: str) -> _Columns:
    lines = tables.lines_of(text)
    if not any(re.match(r"\s*(\[\s*)?({|\[$)", line) for line in lines[: tables.HEADER_WITHIN]):
        sheet = tables.find_sheet(lines, lambda x: bool(set(x) & set(_STEPS)) and any("acc" in n for n in x))
        if sheet is None:
            raise InputError(f"found no header with a step or epoch and an accuracy; it starts {text.lstrip()[:80]!r}")
        return sheet
    text = "\n".join("" if tables.is_comment(line) else line for line in lines)
    rows, decoder, position, more = [], json.JSONDecoder(), 0, re.compile(r"\S")
    try:
        while start := more.search(text, position):  # one document, or one after another
            row, position = decoder.raw_decode(text, start.start())
            rows.append(row)
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"not valid JSON, perhaps cut short: {error}") from error
    return _Records(rows[0] if len(rows) == 1 else rows)


def _log(columns: _Columns, held_out: str | None, percent: bool | None) -> Log:
    name = next((name for name in _STEPS if name in columns.names), None)
    if name is None:
        raise InputError(f"no step or epoch column among {columns.names[:12]}")
    steps = columns.numbers(name, count=True)
    train = _series(columns, steps, "train", _ACCURACY)
    choices = [one_of("held-out split", held_out, ("test", "val"))] if held_out else ["test", "val"]
    found = {split: series for split in choices if (series := _series(columns, steps, split, _ACCURACY))}
    found = {split: series for split, series in found.items() if len(series.steps) > 1} or found
    if train is None or not found:
        missing = "training" if train is None else "held-out"
        raise InputError(f"no {missing} accuracy; expected values in train_acc and test_acc, not {columns.names[:12]}")
    if len(found) > 1:
        raise InputError("both test and validation accuracy are logged; choose with --held-out test or val")
    split, held = found.popitem()
    both = train, held
    peaks = [series.values.max() for series in both]
    if max(peaks) == np.inf:
        raise InputError("an accuracy is infinite")
    if percent is None:
        percent = max(peaks) > 1 + 1e-6
        if percent and any(0.99 <= peak <= 1 + 1e-6 for peak in peaks):
            raise InputError("one accuracy looks like percent and the other like a share; use one scale, or --percent")
    scale = 100 if percent else 1
    if max(peaks) > scale * (1 + 1e-6) or min(series.values.min() for series in both) < 0:
        raise InputError(f"accuracies must lie from 0 to {scale}")
    train, held = (Series(series.steps, series.values / scale) for series in both)
    loss, held_loss = (_series(columns, steps, part, "loss") for part in ("train", split))
    return Log(train, held, loss, held_loss, float(np.nanmax(steps)))


def _series(columns: _Columns, steps: Floats, split: str, quantity: str) -> Series | None:
    part = _SPLITS[split]
    wide = f"(({part})_?({quantity})|({quantity})_({part}))(_pct|_percent|_epoch)?"
    names = [name for name in columns.names if re.fullmatch(wide, name)]
    chosen = np.ones(len(steps), bool)
    if not names and (by := next((name for name in _SPLIT_COLUMNS if name in columns.names), None)):
        names = [name for name in columns.names if re.fullmatch(quantity, name)]
        chosen = np.array([bool(re.fullmatch(part, tables.normalise(cell))) for cell in columns.text(by)])
    if not names:
        return None
    if len(names) > 1:
        raise InputError(f"columns {names} hold the same quantity; keep one")
    values = columns.numbers(names[0])
    if values.shape != steps.shape:
        raise InputError(f"{names[0]!r} has {len(values)} values for {len(steps)} steps")
    logged = chosen & ~np.isnan(values)
    if not np.isfinite(steps[logged]).all():
        raise InputError(f"a row has {names[0]!r} but no step")
    order = np.argsort(steps[logged], kind="stable")
    steps, values = steps[logged][order], values[logged][order]
    fresh = np.diff(steps, prepend=-np.inf) > 0
    if (clash := ~fresh[1:] & (values[1:] != values[:-1])).any():
        raise InputError(
            f"step {steps[1:][clash][0]:g} has two values of {names[0]!r}; "
            "if the file holds several runs or a restart, give each run its own file"
        )
    return Series(steps[fresh], values[fresh]) if len(steps) else None
