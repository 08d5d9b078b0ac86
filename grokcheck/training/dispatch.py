"""Hands a sweep's stacks to this machine's cores or to the user's executor, and gathers what comes back."""

import contextlib
import queue
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from pathlib import Path

import torch

from grokcheck.errors import InputError
from grokcheck.support.backends import Device, torch_device
from grokcheck.support.precision import kept_thread_count
from grokcheck.support.progress import track
from grokcheck.support.runtime import deferred_interrupt
from grokcheck.training.executors import (
    LAST_WORDS,
    MAX_JOBS,
    AnyExecutor,
    CutShort,
    Rejected,
    as_executor,
    next_finished,
)
from grokcheck.training.jobs import Job, Outcome, memory, stacked, work
from grokcheck.training.recipe import Recipe
from grokcheck.training.slurm import Needs
from grokcheck.training.worker import describe, train_elsewhere, train_stack

WORK_A_JOB = 10**11  # multiplications; several times what a job's start costs

Submit = Callable[[list[Job]], Future[list[Outcome]]]


def workers_device(device: Device, executor: AnyExecutor | None) -> torch.device:
    """The device as the workers must name it."""
    if executor is None or isinstance(executor, ThreadPoolExecutor):
        # With its index, since a thread does not inherit the caller's current CUDA device.
        return torch.empty(0, device=torch_device(device)).device
    try:  # another process has its own current device, and another machine may have a GPU where this has none
        return torch.device("cpu" if device in (None, "numpy") else device)
    except (RuntimeError, TypeError) as error:
        raise InputError(f"{str(device)!r} does not name a device: {error}") from error


def train_jobs(
    jobs: list[Job], executor: AnyExecutor | None, device: torch.device, folder: Path | None, progress: bool
) -> dict[Recipe, Outcome]:
    workers = _workers(executor, jobs) if device.type == "cpu" else 1
    stacks = stacked(jobs, device, workers)
    pool = _here(min(workers, len(stacks)), device) if executor is None else _on(executor, stacks, device, folder)
    with kept_thread_count(), pool as submit:
        return dict(track(_outcomes(stacks, submit, device), len(jobs), "Sweeping", show=progress))


def _workers(executor: AnyExecutor | None, jobs: list[Job]) -> int:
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
            future = submit(stack)
            running[future] = stack
            future.add_done_callback(finished.put)
        future = next_finished(finished)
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

    def submit(stack: list[Job]) -> Future[list[Outcome]]:
        with _submitting(pool):
            return pool.submit(train_stack, stack, str(device), stop)

    try:
        yield submit
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def _on(executor: AnyExecutor, stacks: list[list[Job]], device: torch.device, folder: Path | None) -> Iterator[Submit]:
    """The user's executor. If the block ends early, a file tells its workers to save their runs and stop."""
    stop_file = (folder or Path(tempfile.gettempdir())) / f".stop-{uuid.uuid4().hex}"
    needs = Needs(max(memory(stack, device) for stack in stacks), gpu=device.type == "cuda")
    futures: list[Future[list[Outcome]]] = []
    with as_executor(executor, needs) as pool:

        def submit(stack: list[Job]) -> Future[list[Outcome]]:
            with _submitting(pool):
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


@contextlib.contextmanager
def _submitting(pool: Executor) -> Iterator[None]:
    """Holds Ctrl-C back while a thread starts, which would otherwise begin its work and not be waited for."""
    if not isinstance(pool, ThreadPoolExecutor):  # a forked worker would inherit the handler
        yield
        return
    with deferred_interrupt() as interrupted:
        yield
    if interrupted.is_set():
        raise KeyboardInterrupt
