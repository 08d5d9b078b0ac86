"""A sweep's work as a worker sees it: a stack of runs, which is saved whatever asks it to stop."""

import threading
from pathlib import Path

from grokcheck.support.backends import torch_device
from grokcheck.training.jobs import Job, Outcome
from grokcheck.training.run import Run
from grokcheck.training.signals import signals_deferred
from grokcheck.training.stack import Stack

LOOK_EVERY = 0.5  # seconds between looks for the file that says stop


def train_stack(jobs: list[Job], device: str, stop: threading.Event) -> list[Outcome]:
    """If a stack fails, its runs are tried one by one. So are those of a job that the scheduler started again,
    if they are no longer at one step."""
    try:
        stored = [job.latest() for job in jobs]
        if all(run and run.status != "interrupted" for run in stored):
            return [run for run in stored if run]
        if len({(run.status, run.step) if run else None for run in stored}) > 1:
            return _one_by_one(jobs, device, stop)
        starts = [run or Run.untrained(job.recipe) for job, run in zip(jobs, stored, strict=True)]
        stack = Stack(starts, torch_device(device))
        for _ in stack.advance(stop):
            pass
        runs = [stack.outcome(index) for index in range(len(jobs))]
    except Exception as error:
        return [describe(error)] if len(jobs) == 1 else _one_by_one(jobs, device, stop)
    for job, run in zip(jobs, runs, strict=True):
        if job.file:
            run.save(job.file)
    return list(runs)


def _one_by_one(jobs: list[Job], device: str, stop: threading.Event) -> list[Outcome]:
    return [outcome for job in jobs for outcome in train_stack([job], device, stop)]


def train_elsewhere(jobs: list[Job], device: str, stop_file: Path) -> list[Outcome]:
    """`train_stack` for a worker that may be on another machine. It stops at a signal, or once the file appears."""
    stop = threading.Event()

    def watch() -> None:
        while not stop_file.exists() and not stop.wait(LOOK_EVERY):
            pass
        stop.set()

    with signals_deferred(stop):
        threading.Thread(target=watch, daemon=True).start()
        try:
            return train_stack(jobs, device, stop)
        finally:
            stop.set()


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
