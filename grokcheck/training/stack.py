"""Runs of one shape, advanced together."""

import contextlib
import itertools
import threading
from array import array
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from grokcheck.support.precision import full_precision, kept_thread_count
from grokcheck.support.progress import track
from grokcheck.support.runtime import one_numpy_thread, reuse_freed_memory
from grokcheck.training.dropout import Dropout
from grokcheck.training.examples import blocks
from grokcheck.training.measures import measure
from grokcheck.training.optimiser import Optimiser
from grokcheck.training.recipe import Recipe
from grokcheck.training.run import COLUMNS, Run, Status
from grokcheck.training.step import Gradient

DIVERGED_LOSS = 1e8
WORK_A_THREAD = 650_000  # multiplications in a forward pass; with fewer, a thread costs more than it gives
STEPS_AT_ONCE, WORK_AT_ONCE = 160, 2**30  # the most that is done before any of it is measured


class _Snapshot(NamedTuple):
    step: int
    weights: Tensor
    moments: Tensor


def stack_key(recipe: Recipe) -> Hashable:
    """Runs with the same key can share a stack."""
    shape = recipe.p, recipe.width, recipe.op, recipe.train_size, recipe.steps, recipe.interval
    return *shape, recipe.activation, recipe.loss, recipe.optimizer, recipe.dropout > 0


class Stack:
    """Runs with one `stack_key` and at one step. No number passes from one run to another."""

    def __init__(self, starts: Sequence[Run], device: torch.device) -> None:
        reuse_freed_memory()
        self.starts, self.recipe, self.step = starts, starts[0].recipe, starts[0].step
        self.recipes = [run.recipe for run in starts]  # which differ from `recipe` only outside the key
        self.weights = torch.from_numpy(np.stack([run.weights for run in starts])).to(device)
        self.moments = torch.from_numpy(np.stack([run.moments for run in starts], axis=1)).to(device)
        self.optimiser = Optimiser(self.recipes, self.weights, self.moments)
        task = self.recipe.task
        pairs = np.stack([run.train_pairs for run in starts])
        held = np.stack([np.argwhere(task.domain & ~task.mask(given)) for given in pairs])
        self.train = blocks(pairs, np.stack([run.train_labels for run in starts]), self.recipe, device)
        self.held_out = blocks(held, task.table[tuple(np.moveaxis(held, -1, 0))], self.recipe, device)
        self.gradient = Gradient(self.weights, self.train, self.recipe, out=self.optimiser.slope)
        self._logs = [array("d") for _ in starts]  # each run's new rows of COLUMNS, end to end
        self._last_snapshot: int | None = None
        self._ended: dict[int, Run] = {}

    def advance(self, stop: threading.Event, *, watched: bool = False, progress: bool = False) -> Iterator[None]:
        """Train to the end, with pauses. Once `stop` is set, log the step reached and end.

        If `watched`, there is a pause at each logged step.
        """
        schedule, at_once = _schedule(self.starts[0]), 1 if watched else self._rows_at_once()
        firsts = range(0, len(schedule), at_once)
        for first in track(firsts, len(firsts), "Training", show=progress):
            with self._computing():
                snapshots = list(self._train_through(schedule[first : first + at_once], stop))
                if not snapshots:
                    return
                self._log(snapshots)
            yield
            if len(self._ended) == len(self.starts):
                return

    def _train_through(self, rows_due: range, stop: threading.Event) -> Iterator[_Snapshot]:
        for due in rows_due:
            while self.step < min(due, self.recipe.steps) and not stop.is_set():
                self.take_step()
            if self.step != self._last_snapshot:
                self._last_snapshot = self.step
                yield _Snapshot(self.step, self.weights.clone(), self.moments.clone())

    def _rows_at_once(self) -> int:
        """To measure a small run is mostly overhead, which several rows can share. The cost is that a run is
        found to have ended some steps late, and that its state is kept for each row until then."""
        p, width, inputs = self.recipe.p, self.recipe.width, self.recipe.task.table.size
        work_a_step = len(self.starts) * p * max(width, p) * max(inputs, 2**10)  # which bounds a row's memory too
        return max(1, min(STEPS_AT_ONCE, WORK_AT_ONCE // work_a_step) // self.recipe.interval)

    def take_step(self) -> None:
        self.step += 1
        self.gradient(Dropout(self.recipes, self.step, self.weights) if self.recipe.dropout else None)
        self.optimiser.update(self.step)

    def outcome(self, index: int) -> Run:
        """A run, once `advance` has ended."""
        return self.run(index, "finished" if self.step == self.recipe.steps else "interrupted")

    def run(self, index: int, status: Status = "finished") -> Run:
        """A copy of a run, in a pause."""
        return self._ended.get(index) or self._run_at(_Snapshot(self.step, self.weights, self.moments), index, status)

    def _run_at(self, last: _Snapshot, index: int, status: Status) -> Run:
        start = self.starts[index]
        columns = np.array(self._logs[index]).reshape(-1, len(COLUMNS)).T
        history = {  # the first new row replaces the last old one, which pruning may have outdated
            name: np.concatenate([start.history[name][:-1], column.astype(start.history[name].dtype)])
            for name, column in zip(COLUMNS, columns, strict=True)
        }
        weights, moments = (x.numpy(force=True).copy() for x in (last.weights[index], last.moments[:, index]))
        return replace(start, status=status, history=history, weights=weights, moments=moments)

    def _log(self, snapshots: list[_Snapshot]) -> None:
        """Add their rows to each history, and set aside the runs that end at one of them."""
        columns = measure([snapshot.weights for snapshot in snapshots], self.train, self.held_out, self.recipe)
        for (moment, snapshot), (index, start) in itertools.product(enumerate(snapshots), enumerate(self.starts)):
            if index in self._ended:
                continue
            row = {"step": snapshot.step} | {name: column[moment, index] for name, column in columns.items()}
            self._logs[index].extend(row[name] for name in COLUMNS)
            goal = start.recipe.stop_at
            if not row["train_loss"] < DIVERGED_LOSS:
                self._ended[index] = self._run_at(snapshot, index, "diverged")
            elif goal is not None and row["test_acc"] >= goal:
                self._ended[index] = self._run_at(snapshot, index, "stopped")

    @contextlib.contextmanager
    def _computing(self) -> Iterator[None]:
        """The settings under which steps are taken. They are undone in each pause, where the user's code may run."""
        with contextlib.ExitStack() as undo:
            for setting in (torch.inference_mode(), full_precision(), one_numpy_thread(), np.errstate(all="ignore")):
                undo.enter_context(setting)
            threads = torch.get_num_threads()
            useful = max(1, len(self.starts) * self.recipe.multiplications // WORK_A_THREAD)
            if useful < threads:
                undo.enter_context(kept_thread_count())
                undo.callback(torch.set_num_threads, threads)
                torch.set_num_threads(useful)
            yield


def _schedule(start: Run) -> range:
    """The steps at which a row is due. One before the start stands for the start, and one past the end for the end."""
    every = start.recipe.interval
    overdue = start.step % every
    first = start.step - overdue
    if overdue and start.status == "interrupted":  # the unbroken run would have no row here
        first += every
    return range(first, start.recipe.steps + every, every)
