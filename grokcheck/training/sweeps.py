"""Many runs at once: stacked, spread over cores or any executor, and kept on disk as they finish."""

import contextlib
import itertools
import math
import threading
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path
from typing import Any, overload

import numpy as np
import torch

from grokcheck.errors import InputError, reusable
from grokcheck.support import files, outputs
from grokcheck.support.backends import Device, torch_device
from grokcheck.support.precision import kept_thread_count
from grokcheck.support.progress import track
from grokcheck.training import store, table
from grokcheck.training.loop import Stack, stack_key
from grokcheck.training.recipe import Recipe
from grokcheck.training.run import Run, load_run
from grokcheck.training.slurm import as_executor

MAX_RUNS = 100_000
STACK = {"cpu": 2**19, "cuda": 2**26}  # hidden activations in one stack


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

    def rows(self, *, history: bool = False) -> list[dict[str, Any]]:
        """A row for each run, or for each logged step of each run. A failed run has a row too."""
        rows = [row for run in self.runs for row in table.rows_of(run)[0 if history else -1 :]]
        return rows + [table.failure(recipe, why) for recipe, why in self.failures]

    def to_csv(self, file: files.PathLike, *, history: bool = False, keep: bool = False, force: bool = False) -> Path:
        """It replaces only an earlier sweep's table, unless `force`. With `keep`, that table's other runs stay."""
        return table.write(file, self.rows(history=history), history=history, keep=keep, force=force)


@dataclass(frozen=True)
class _Job:
    """A run to train, and the file for it. Past step 0, that file holds its interrupted start."""

    recipe: Recipe
    file: Path | None = None
    step: int = 0

    def start(self) -> Run:
        return load_run(self.file) if self.file and self.step else Run.untrained(self.recipe)


def sweep(
    *,
    executor: Any = None,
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


def _axis(name: str, values: object) -> list[Any]:
    values = reusable(name, values, MAX_RUNS)
    if not isinstance(values, list | tuple | range | np.ndarray) or _is_one_table(name, values):
        return [values]
    if len(values[: MAX_RUNS + 1]) > MAX_RUNS:  # a range may be too long even to count
        raise InputError(f"a sweep must have from 1 to {MAX_RUNS:,} runs, and {name} alone gives more")
    return list(values)


def _is_one_table(name: str, values: Any) -> bool:
    """Rows of numbers are a table or a domain. Several tables go in a list."""
    first = values[0] if name in ("op", "domain") and len(values) else ""
    is_row = isinstance(first, list | tuple | np.ndarray) and len(first) > 0 and np.ndim(first[0]) == 0
    return is_row or (name in ("op", "domain") and isinstance(values, np.ndarray) and values.ndim > 1)


def run_all(
    recipes: Sequence[Recipe],
    executor: Any = None,
    directory: files.PathLike | None = None,
    device: Device = None,
    progress: bool = True,
) -> Sweep:
    place = torch.device("cpu" if device in (None, "numpy") else device) if executor else torch_device(device)
    folder = None if directory is None else Path(directory).resolve()
    done: dict[Recipe, Run | str] = {}
    jobs = []
    for recipe in dict.fromkeys(recipes):
        file, stored = store.find(folder, recipe) if folder else (None, None)
        if stored and stored.status != "interrupted":
            done[recipe] = stored
        else:
            jobs.append(_Job(recipe, file, stored.step if stored else 0))
    if folder and jobs:
        outputs.require_folder(folder)
    workers = torch.get_num_threads() if place.type == "cpu" else 1
    stacks = _stacks(jobs, place, workers)
    with contextlib.ExitStack() as context:
        stop = None
        context.enter_context(kept_thread_count())
        if executor is None:
            executor, stop = context.enter_context(_threads(min(workers, len(stacks)) or 1))
        else:
            executor = context.enter_context(as_executor(executor))
        futures = {executor.submit(_train_stack, stack, str(place), stop): stack for stack in stacks}
        for future in futures:
            context.callback(future.cancel)
        for future in track(as_completed(futures), len(futures), "Sweeping", show=progress):
            error, stack = future.exception(), [job.recipe for job in futures[future]]
            done |= zip(stack, [_describe(error)] * len(stack) if error else future.result(), strict=True)
    found = [(recipe, done[recipe]) for recipe in recipes]
    failures = [(recipe, why) for recipe, why in found if isinstance(why, str)]
    if failures:
        warnings.warn(f"{len(failures)} of {len(found)} runs failed; the first: {failures[0][1]}", RuntimeWarning, 3)
    return Sweep([run for _, run in found if isinstance(run, Run)], failures)


@contextlib.contextmanager
def _threads(workers: int) -> Iterator[tuple[Executor, threading.Event]]:
    """Threads that share out torch's cores. Torch releases the GIL, and nothing need be pickled."""
    cores, stop = torch.get_num_threads(), threading.Event()
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(max(1, cores // workers),))
    try:
        yield pool, stop
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


def _stacks(jobs: list[_Job], device: torch.device, workers: int) -> list[list[_Job]]:
    groups: dict[Any, list[_Job]] = {}
    for job in jobs:
        groups.setdefault((stack_key(job.recipe), job.step), []).append(job)
    stacks = []
    for group in groups.values():
        most = max(1, STACK.get(device.type, STACK["cpu"]) // (group[0].recipe.train_size * group[0].recipe.width))
        count = math.ceil(len(group) / most)
        if len(groups) < 2 * workers:  # too few groups to keep every core busy to the end
            count = min(len(group), workers * math.ceil(count / workers))
        stacks += [group[start::count] for start in range(count)]
    return sorted(stacks, key=_work, reverse=True)


def _work(stack: list[_Job]) -> int:
    recipe = stack[0].recipe
    return len(stack) * recipe.train_size * recipe.width * recipe.p * recipe.steps


def _train_stack(jobs: list[_Job], device: str, stop: threading.Event | None) -> list[Run | str]:
    """Each run, or the error that it raised. If a stack fails, its runs are tried one by one."""
    try:
        stack = Stack([job.start() for job in jobs], torch_device(device))
        for _ in stack.advance(stop):
            pass
        runs = [stack.outcome(index) for index in range(len(jobs))]
    except Exception as error:
        if len(jobs) == 1:
            return [_describe(error)]
        return [outcome for job in jobs for outcome in _train_stack([job], device, stop)]
    for job, run in zip(jobs, runs, strict=True):
        if job.file:
            run.save(job.file)
    return list(runs)


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
