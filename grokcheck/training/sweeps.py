"""Many runs at once: stacked, spread over cores or any executor, and kept on disk as they finish."""

import contextlib
import itertools
import math
import queue
import tempfile
import threading
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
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
from grokcheck.training.executors import LAST_WORDS, MAX_JOBS, CutShort, Rejected, as_executor
from grokcheck.training.jobs import Job, Outcome, describe, memory, stacked, train_elsewhere, train_stack, work
from grokcheck.training.recipe import Recipe
from grokcheck.training.run import Run
from grokcheck.training.slurm import Needs

MAX_RUNS = 100_000
WORK_A_JOB = 10**11  # several times what a job's start costs

Submit = Callable[[list[Job]], Future[list[Outcome]]]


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
    if executor is None:  # with its index, since a new thread does not inherit the current CUDA device
        place = torch.empty(0, device=torch_device(device)).device
    else:
        place = torch.device("cpu" if device in (None, "numpy") else device)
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
        workers = _workers(executor, jobs) if place.type == "cpu" else 1
        stacks = stacked(jobs, place, workers)
        pool = _here(min(workers, len(stacks)), place) if executor is None else _on(executor, stacks, place, folder)
        with kept_thread_count(), pool as submit:
            done.update(track(_outcomes(stacks, submit, place), len(jobs), "Sweeping", show=progress))
    found = [(recipe, done[recipe]) for recipe in recipes]
    failures = [(recipe, why) for recipe, why in found if isinstance(why, str)]
    if failures:
        warnings.warn(f"{len(failures)} of {len(found)} runs failed; the first: {failures[0][1]}", RuntimeWarning, 3)
    return Sweep([run for _, run in found if isinstance(run, Run)], failures)


def _workers(executor: object, jobs: list[Job]) -> int:
    """How many ways to split the work. This machine's cores say nothing of a cluster's."""
    if executor is None:
        return torch.get_num_threads()
    pool_size: int | None = getattr(executor, "_max_workers", None)  # the standard pools have no public name for it
    return pool_size or min(MAX_JOBS, 1 + work(jobs) // WORK_A_JOB)


def _outcomes(stacks: list[list[Job]], submit: Submit, device: torch.device) -> Iterator[tuple[Recipe, Outcome]]:
    """As they come. A run that ran out of time is submitted again, as long as it gets further each time."""
    running: dict[Future[list[Outcome]], list[Job]] = {}
    finished: queue.SimpleQueue[Future[list[Outcome]]] = queue.SimpleQueue()
    while stacks or running:
        for stack in stacks:
            running[future := submit(stack)] = stack
            future.add_done_callback(finished.put)
        future = finished.get()
        stack, unfinished = running.pop(future), []
        for job, outcome in zip(stack, _results(future, stack), strict=True):
            if isinstance(outcome, str) or outcome.status != "interrupted":
                yield job.recipe, outcome
            elif outcome.step > job.step:
                unfinished.append(replace(job, step=outcome.step, run=None if job.file else outcome))
            else:
                yield job.recipe, f"the job ran out of time before step {job.step + 1}; raise its time limit"
        stacks = stacked(unfinished, device, 1)


def _results(future: Future[list[Outcome]], stack: list[Job]) -> list[Outcome]:
    error = future.exception()
    if error is None:
        return future.result()
    if isinstance(error, Rejected):
        raise error
    return [(job.latest() if isinstance(error, CutShort) else None) or describe(error) for job in stack]


@contextlib.contextmanager
def _here(workers: int, device: torch.device) -> Iterator[Submit]:
    """Threads that share out torch's cores. Torch releases the GIL, and nothing need be pickled."""
    cores, stop = torch.get_num_threads(), threading.Event()
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(max(1, cores // workers),))
    try:
        yield lambda stack: pool.submit(train_stack, stack, str(device), stop)
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def _on(executor: object, stacks: list[list[Job]], device: torch.device, folder: Path | None) -> Iterator[Submit]:
    """The user's executor. If the block ends early, a file tells its workers to save their runs and stop."""
    stop_file = (folder or Path(tempfile.gettempdir())) / f".stop-{uuid.uuid4().hex}"
    needs = Needs(max(memory(stack, device) for stack in stacks), gpu=device.type == "cuda")
    futures: list[Future[list[Outcome]]] = []
    with as_executor(executor, needs) as pool:

        def submit(stack: list[Job]) -> Future[list[Outcome]]:
            futures.append(pool.submit(train_elsewhere, stack, str(device), stop_file))
            return futures[-1]

        try:
            yield submit
        finally:
            if in_flight := [future for future in futures if not future.cancel() and not future.done()]:
                try:
                    stop_file.parent.mkdir(parents=True, exist_ok=True)
                    stop_file.touch()
                    wait(in_flight, LAST_WORDS)
                finally:
                    stop_file.unlink(missing_ok=True)
