"""A sweep's work as a worker sees it: stacks of runs, which are saved whatever asks them to stop."""

import contextlib
import math
import os
import signal
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import torch

from grokcheck.support.backends import torch_device
from grokcheck.training.recipe import Recipe
from grokcheck.training.run import Run, load_run
from grokcheck.training.stack import Stack, stack_key

STACK = {"cpu": 2**19, "cuda": 2**26}  # hidden activations in one stack
LOOK_EVERY = 0.5  # seconds between looks for the file that says stop
BASE_MEMORY = {"cpu": 7 * 2**28, "cuda": 6 * 2**30}  # bytes, for Python and torch
BYTES_A_WEIGHT, BYTES_AN_INPUT = 200, 300

Outcome = Run | str  # or the error that it raised


@dataclass(frozen=True)
class Job:
    """A run to train, and the file for it. Its interrupted start is in that file or, with no file, in `run`."""

    recipe: Recipe
    file: Path | None = None
    step: int = 0
    run: Run | None = field(default=None, repr=False)

    def latest(self) -> Run | None:
        return load_run(self.file) if self.file and self.file.exists() else self.run


def stacked(jobs: list[Job], device: torch.device, workers: int) -> list[list[Job]]:
    """The longest stack first."""
    groups: dict[object, list[Job]] = {}
    for job in jobs:
        groups.setdefault((stack_key(job.recipe), job.step), []).append(job)
    stacks = []
    for group in groups.values():
        most = max(1, STACK.get(device.type, STACK["cpu"]) // (group[0].recipe.train_size * group[0].recipe.width))
        count = math.ceil(len(group) / most)
        if len(groups) < 2 * workers:  # too few groups to keep every core busy to the end
            count = min(len(group), workers * math.ceil(count / workers))
        stacks += [group[start::count] for start in range(count)]
    return sorted(stacks, key=work, reverse=True)


def work(jobs: list[Job]) -> int:
    """The multiplications that remain in the forward passes."""
    return sum(x.recipe.multiplications * (x.recipe.steps - x.step) for x in jobs)


def memory(stack: list[Job], device: torch.device) -> int:
    """Bytes that are enough for a process that trains the stack."""
    recipe = stack[0].recipe
    weights, inputs = (recipe.read_out + recipe.p) * recipe.width, recipe.task.table.size
    dropout = 4 * recipe.train_size * recipe.width if recipe.dropout else 0
    each = BYTES_A_WEIGHT * weights + BYTES_AN_INPUT * (inputs + recipe.steps // recipe.interval) + dropout
    return BASE_MEMORY.get(device.type, BASE_MEMORY["cpu"]) + len(stack) * each


def train_stack(jobs: list[Job], device: str, stop: threading.Event) -> list[Outcome]:
    """If a stack fails, its runs are tried one by one. So are those of a job that the scheduler started again,
    if they are no longer at one step."""
    try:
        stored = [job.latest() for job in jobs]
        if all(run and run.status != "interrupted" for run in stored):
            return [run for run in stored if run]
        if len({run and (run.status, run.step) for run in stored}) > 1:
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

    with _signals_deferred(stop):
        threading.Thread(target=watch, daemon=True).start()
        try:
            return train_stack(jobs, device, stop)
        finally:
            stop.set()


@contextlib.contextmanager
def _signals_deferred(stop: threading.Event) -> Iterator[None]:
    """SIGTERM and Ctrl-C take effect after the block. Submitit's warning of the time limit only sets `stop`."""
    received: set[int] = set()

    def note(number: int, frame: object) -> None:
        received.add(number)
        threading.Thread(target=stop.set).start()  # the code that this interrupts may hold the event's lock

    numbers = [signal.SIGINT, signal.SIGTERM]
    if "SUBMITIT_EXECUTOR" in os.environ:
        import submitit

        numbers.append(signal.Signals[f"SIG{submitit.JobEnvironment.USR_SIG}"])
    with contextlib.ExitStack() as undo:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            undo.callback(signal.signal, number, signal.signal(number, note))
        yield
    if signal.SIGTERM in received:
        if signal.getsignal(signal.SIGTERM) is not signal.default_int_handler:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)  # submitit's handler would ignore it
        signal.raise_signal(signal.SIGTERM)
    if signal.SIGINT in received:
        raise KeyboardInterrupt


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
