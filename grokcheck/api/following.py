"""`follow` and `Monitor`: a run through training, from its snapshots or from inside its loop."""

import contextlib
import gc
import math
import pickle
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from grokcheck.algebra.task import Task
from grokcheck.errors import InputError, integer
from grokcheck.following.readings import Focus, Measurement, Reading
from grokcheck.following.snapshots import NO_STEP, Problem, Snapshot, find, swapped
from grokcheck.models.binding import Bound, bind
from grokcheck.options import ModelOptions, takes
from grokcheck.reports.timeline import Timeline
from grokcheck.support import files
from grokcheck.support.progress import track
from grokcheck.training.executors import as_executor, as_finished
from grokcheck.views.logits import Logits

MAX_JOBS = 64  # each binds the model once
FEWEST_A_JOB = 4  # snapshots


@takes(ModelOptions)
def follow(snapshots: Any, *, executor: Any = None, progress: bool = True, **options: Any) -> Timeline:
    """Measure each snapshot of a run, under the last one's key frequencies. Takes the keywords of `check`.

    `snapshots` is a folder, a pattern, a list of files, one file that holds many, or {step: model}. `executor` is
    any `concurrent.futures.Executor`, or one of submitit's.
    """
    given = ModelOptions.of(options)
    (waiting, unplaced), problems = find(snapshots), list[Problem]()
    with contextlib.ExitStack() as context:
        last, bound, measurement = _last_live(waiting, given, problems, context)
        task, focus = bound.model.task, measurement.focus(last.step)
        outcomes: list[Reading | Problem] = [measurement.under(focus, last.step)]
        del measurement
        if executor is None:
            outcomes += track(_each(bound, waiting, given, focus), len(waiting), "Following", show=progress)
        strays = list(_each(bound, [Snapshot(0, files.name_of(path), path) for path in unplaced], given, focus))
    if executor is not None and waiting:
        outcomes += _in_parallel(executor, last, waiting, given, focus, progress)
    readings = sorted((x for x in outcomes if isinstance(x, Reading)), key=lambda reading: reading.step)
    problems += [x for x in outcomes if isinstance(x, Problem)]
    problems += _left_out(dict(zip(unplaced, strays, strict=True)), readings)
    return Timeline.of(task, readings, focus, sorted(problems, key=lambda problem: (problem.step or 0, problem.name)))


def _left_out(strays: Mapping[Path, Reading | Problem], readings: Sequence[Reading]) -> Iterator[Problem]:
    """Of the files with no step, nothing is lost with one that holds no weights, or repeats a snapshot's."""
    losses = np.array([x.scalars["loss"] for x in readings])
    for path, stray in strays.items():
        if isinstance(stray, Problem):
            if not stray.reason.startswith("no weights"):
                yield replace(stray, step=None)
        elif not np.isclose(losses, stray.scalars["loss"], rtol=1e-9, atol=0).any():
            yield Problem(files.name_of(path), NO_STEP)


def _last_live(
    waiting: list[Snapshot], options: ModelOptions, problems: list[Problem], context: contextlib.ExitStack
) -> tuple[Snapshot, Bound, Measurement]:
    """The last snapshot that can have key components, which leaves the list."""
    dead: list[Snapshot] = []
    while True:
        with contextlib.ExitStack() as attempt:
            last, bound = _bind_last(waiting, options, problems, attempt)
            measurement = Measurement(bound)
            if not (waiting and measurement.reading(last.step).is_dead):
                context.enter_context(attempt.pop_all())
                waiting += reversed(dead)
                return last, bound, measurement
        dead.append(last)


def _bind_last(
    waiting: list[Snapshot], options: ModelOptions, problems: list[Problem], context: contextlib.ExitStack
) -> tuple[Snapshot, Bound]:
    """The last snapshot that can be read, which leaves the list. Two that fail alike show a wrong option."""
    reasons: dict[str, InputError] = {}
    while True:
        last = waiting.pop()
        try:
            return last, context.enter_context(bind(last.source, options))
        except InputError as error:
            problems.append(_problem(last, error))
            is_damage = any(word in problems[-1].reason for word in ("damaged", "empty", "cut short", "LFS", "no such"))
            if not waiting or (problems[-1].reason in reasons and not is_damage):
                raise reasons.get(problems[-1].reason, error) from None
            reasons.setdefault(problems[-1].reason, error)


def _each(
    bound: Bound, snapshots: Sequence[Snapshot], given: ModelOptions, focus: Focus
) -> Iterator[Reading | Problem]:
    options = replace(given, p=bound.model.task.p, op=bound.options.op)
    for snapshot in snapshots:
        try:
            current = swapped(bound, snapshot, options)
            with current.model.in_use() if current is not bound else contextlib.nullcontext():
                yield Measurement(current).under(focus, snapshot.step)
        except InputError as error:
            yield _problem(snapshot, error)
        gc.collect(1)  # reading a file leaves cycles, and Python counts objects and not bytes


def _job(last: Snapshot, snapshots: Sequence[Snapshot], options: ModelOptions, focus: Focus) -> list[Reading | Problem]:
    with bind(last.source, options) as bound:
        return list(_each(bound, snapshots, options, focus))


def _in_parallel(
    executor: Any, last: Snapshot, waiting: list[Snapshot], options: ModelOptions, focus: Focus, progress: bool
) -> list[Reading | Problem]:
    count, outcomes = min(MAX_JOBS, math.ceil(len(waiting) / FEWEST_A_JOB)), list[Reading | Problem]()
    with as_executor(executor) as pool, contextlib.ExitStack() as context:
        futures = {
            pool.submit(_job, last, part, options, focus): part for part in (waiting[i::count] for i in range(count))
        }
        for future in futures:
            context.callback(future.cancel)
        for future in track(as_finished(futures), count, "Following", show=progress):
            error = future.exception()
            outcomes += [_problem(snapshot, error) for snapshot in futures[future]] if error else future.result()
    return outcomes


def _problem(snapshot: Snapshot, error: BaseException) -> Problem:
    reason = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return Problem(snapshot.name, reason.removeprefix(f"{snapshot.name}: "), snapshot.step)


class _Call(NamedTuple):
    reading: Reading
    focus: Focus
    place: int  # of its logits in the monitor's file


class Monitor:
    """Call it with the step, inside your own training loop. Takes the keywords of `check`.

    It leaves the model, its gradients and every random state as they were. The final key frequencies are not known
    until the end, so each step's training logits wait in a temporary file, and `timeline` reads them back.
    """

    @takes(ModelOptions)
    def __init__(self, model: Any, **options: Any) -> None:
        self.model, self._options = model, ModelOptions.of(options)
        with bind(model, self._options) as bound:  # so that a wrong option shows now
            self._task: Task = bound.model.task
            self._options = replace(self._options, train=bound.train)
        self._calls: list[_Call] = []
        self._dropped: list[Problem] = []
        self._open(b"")

    def _open(self, content: bytes) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._file.write(content)
        weakref.finalize(self, self._file.close)

    def __getstate__(self) -> dict[str, Any]:
        """So that a module or a callback that holds a monitor can still be copied, or sent to another process."""
        self._file.seek(0)
        return vars(self) | {"_file": self._file.read()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open(state["_file"])

    def __call__(self, step: int) -> dict[str, float]:
        """The measures at this step, for any tracker. Going back to an earlier step drops what came after it."""
        step = integer("step", step.item() if hasattr(step, "item") else step, 0)
        with bind(self.model, self._options) as bound:
            measurement = Measurement(bound)
            reading, focus = measurement.reading(step), measurement.focus(step)
            logits = measurement.training_logits()
        if later := [call.reading.step for call in self._calls if call.reading.step > step]:
            reason = f"the monitor was called again at step {step}, as in a resumed run"
            self._dropped.append(Problem(f"steps {later[0]} to {later[-1]}", reason, later[0]))
        self._calls = [call for call in self._calls if call.reading.step < step]
        self._calls.append(_Call(reading, focus, self._file.seek(0, 2)))
        pickle.dump(logits and {name: x for name, x in vars(logits).items() if name in _STORED}, self._file)
        measures = reading.scalars | {"purity": reading.purity(focus.layers)}
        if reading.shares is not None:
            measures |= {
                "explained": float(reading.shares[list(focus.keys)].sum()),
                "key_count": float(len(focus.keys)),
            }
        return {name: value for name, value in measures.items() if not math.isnan(value) or name == "loss"}

    def timeline(self) -> Timeline:
        """What `follow` gives for snapshots at the same steps."""
        if not self._calls:
            raise InputError("the monitor has not been called yet")
        focus = next((x for x in reversed(self._calls) if not x.reading.is_dead), self._calls[0]).focus
        readings = []
        for reading, _, place in self._calls:
            self._file.seek(place)
            stored = pickle.load(self._file)
            logits = Logits(self._task.frame, **stored) if stored and self._task.frame else None
            readings.append(reading.under(focus.keys, logits))
        return Timeline.of(self._task, readings, focus, list(self._dropped))


_STORED = ("by_answer", "power", "kept", "kept_inputs", "kept_answers")
