"""Many runs at once: stacked, spread over cores or any executor, and kept on disk as they finish."""

import itertools
import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from grokcheck.errors import InputError, reusable
from grokcheck.support import files, outputs
from grokcheck.support.backends import Device
from grokcheck.training import store, table
from grokcheck.training.dispatch import train_jobs, workers_device
from grokcheck.training.executors import AnyExecutor
from grokcheck.training.jobs import Job, Outcome
from grokcheck.training.recipe import Recipe
from grokcheck.training.run import Run

MAX_RUNS = 100_000


@dataclass(frozen=True)
class Sweep(Sequence[Run]):
    """The runs in the order of their combinations. `failures` holds those that raised, with the error."""

    runs: list[Run]
    failures: list[tuple[Recipe, str]]

    @overload
    def __getitem__(self, index: int) -> Run: ...
    @overload
    def __getitem__(self, index: slice) -> list[Run]: ...
    def __getitem__(self, index: int | slice) -> Run | list[Run]:
        return self.runs[index]

    def __len__(self) -> int:
        return len(self.runs)

    def rows(self, *, history: bool = False) -> list[table.Row]:
        """A row for each run, or for each logged step of each run. A failed run has a row too."""
        rows = [row for run in self.runs for row in table.rows_of(run, history=history)]
        return rows + [table.failure(recipe, why) for recipe, why in self.failures]

    def to_csv(self, file: files.PathLike, *, history: bool = False, keep: bool = False, force: bool = False) -> Path:
        """It replaces only an earlier sweep's table, unless `force`. With `keep`, that table's other runs stay."""
        return table.write(file, self.rows(history=history), history=history, keep=keep, force=force)


def sweep(
    *,
    executor: AnyExecutor | None = None,
    directory: files.PathLike | None = None,
    device: Device = None,
    progress: bool = True,
    **options: Any,
) -> Sweep:
    """`train` once for each combination of the options that are given as lists.

    `executor` is any `concurrent.futures.Executor`, or one of submitit's.
    With `directory`, each run is saved as it finishes, and runs already there are not repeated.
    """
    axes = {name: _axis(name, values) for name, values in options.items()}
    if not 0 < (count := math.prod(map(len, axes.values()))) <= MAX_RUNS:
        raise InputError(f"a sweep must have from 1 to {MAX_RUNS:,} runs, not {count:,}")
    recipes = [Recipe.of(dict(zip(axes, values, strict=True))) for values in itertools.product(*axes.values())]
    return run_all(recipes, executor, directory, device, progress)


def _axis(name: str, values: object) -> list[object]:
    """The values that an option takes in turn."""
    values = reusable(name, values, MAX_RUNS)
    if not isinstance(values, list | tuple | range | np.ndarray) or _is_one_table(name, values):
        return [values]
    if len(values[: MAX_RUNS + 1]) > MAX_RUNS:  # a range may be too long even to count
        raise InputError(f"a sweep must have from 1 to {MAX_RUNS:,} runs, and {name} alone gives more")
    return list(values)


def _is_one_table(name: str, values: Sequence[Any] | NDArray[Any]) -> bool:
    """Rows of numbers are one table of answers, or one domain. Several of those go in a list."""
    if name not in ("op", "domain") or not len(values):
        return False
    if isinstance(values, np.ndarray) and values.ndim > 1:
        return True
    first = values[0]
    return isinstance(first, list | tuple | np.ndarray) and len(first) > 0 and np.ndim(first[0]) == 0


def run_all(
    recipes: Sequence[Recipe],
    executor: AnyExecutor | None = None,
    directory: files.PathLike | None = None,
    device: Device = None,
    progress: bool = True,
) -> Sweep:
    """`sweep`, for any recipes."""
    place = workers_device(device, executor)
    folder = None if directory is None else Path(directory).resolve()
    done: dict[Recipe, Outcome] = {}
    jobs = []
    for recipe in dict.fromkeys(recipes):
        file, stored = store.find(folder, recipe) if folder else (None, None)
        if stored and stored.status != "interrupted":
            done[recipe] = stored
        else:
            jobs.append(Job(recipe, file, stored.step if stored else 0))
    if folder and jobs:
        outputs.require_folder(folder)
    if jobs:
        done |= train_jobs(jobs, executor, place, folder, progress)
    found = [(recipe, done[recipe]) for recipe in recipes]
    failures = [(recipe, why) for recipe, why in found if isinstance(why, str)]
    if failures:
        warnings.warn(f"{len(failures)} of {len(found)} runs failed; the first: {failures[0][1]}", RuntimeWarning, 3)
    return Sweep([run for _, run in found if isinstance(run, Run)], failures)
