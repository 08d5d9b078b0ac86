"""The playground's one run. It trains in the background and belongs to the server, so it outlives a reload."""

import atexit
import itertools
import os
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

import grokcheck
from grokcheck.errors import InputError
from grokcheck.playground import exhibits, lesson
from grokcheck.playground.settings import DEFAULTS, SETTINGS, Choices
from grokcheck.training.loop import CHANGEABLE, Interrupted
from grokcheck.training.run import Run

Place = Literal["training", "pruning"]  # where on the page a button stands
LOG_EVERY = 10
# Figures are redrawn after 30, 150, 750, ... steps, since a run changes fastest at first, and after a long wait.
FIRST_DRAWING, DRAWING_RATIO, LONGEST_WAIT = 30, 5, 10.0


@dataclass(frozen=True)
class State:
    """Everything that a page shows of the bench."""

    run: Run | None = None  # the last one that ended
    choices: Choices | None = None  # what the controls showed when the latest run began
    activity: str = ""  # empty unless a run is under way
    done: float = 0.0  # the share of its steps taken
    notice: str = ""
    pressed_at: Place = "training"
    pruning: str = ""  # what pruning did to the last run
    results: str = ""  # HTML
    saved: Path | None = None


class Bench:
    """An action that cannot be carried out raises InputError, and changes nothing."""

    def __init__(self) -> None:
        self.state = State()
        self._changed = threading.Condition()  # its lock is re-entrant
        self._stop = threading.Event()
        self._worker: threading.Thread | None = None

    @property
    def choices(self) -> Choices:
        """Where a new page's controls start."""
        return self.state.choices or DEFAULTS

    def press(self, action: Callable[[], None], place: Place = "training") -> None:
        """Carry out a button's action, one at a time, and turn its refusal into a notice."""
        with self._changed:
            self._update(pressed_at=place, notice="")
            try:
                action()
            except (InputError, OSError) as error:
                self._update(notice=str(error))

    def train(self, choices: Choices) -> None:
        self._require_idle()
        self._start(partial(grokcheck.train, **choices), choices)  # type: ignore[arg-type]

    def prune(self, choices: Choices, least: float | None, named: str) -> None:
        """Remove the `least` periodic neurons and those `named`, and train on."""
        run = self._ended_run("prune")
        if run.status == "diverged":
            raise InputError("This run diverged, so it cannot go on. Lower the learning rates and press Train.")
        onward = {name: value for name, value in choices.items() if name in (*CHANGEABLE, "steps")}
        own = run.recipe.plain()
        if moved := [name for name in choices if name not in onward and choices[name] != self.choices[name]]:
            kept = " and ".join(SETTINGS[name].shown(own[name]) for name in moved)
            raise InputError(f"This run has {kept}, which training on cannot change. Set that back, or press Train.")
        job = partial(grokcheck.resume, run, prune=_to_prune(run, least, named), **onward)  # type: ignore[arg-type]
        self._start(job, choices, start=run)

    def stop(self) -> None:
        if not self.state.activity:
            raise InputError("Nothing is training.")
        self._stop.set()

    def save(self) -> None:
        """Into the working folder, under a name that nothing has."""
        run, path = self._ended_run("save"), self.state.saved
        if path is None or not path.exists():
            stem = f"run-p{run.recipe.p}-step{run.step}"
            names = (f"{stem}{f'-{n}' if n > 1 else ''}.safetensors" for n in itertools.count(1))
            path = run.save(next(name for name in names if not os.path.lexists(name))).absolute()
        self._update(saved=path, notice=f"Saved as {path}")

    def after(self, seen: State, timeout: float) -> State:
        """The state, once it is another than `seen` or the time is up."""
        with self._changed:
            self._changed.wait_for(lambda: self.state is not seen, timeout)
            return self.state

    def close(self) -> None:
        """End any training. Python aborts if it exits while a thread is inside torch."""
        self._stop.set()
        if self._worker:
            self._worker.join()

    def _update(self, **changes: object) -> None:
        with self._changed:
            self.state = replace(self.state, **changes)  # type: ignore[arg-type]
            self._changed.notify_all()

    def _require_idle(self) -> None:
        if self.state.activity:
            raise InputError("A run is under way. Wait for it, or press Stop.")

    def _ended_run(self, verb: str) -> Run:
        self._require_idle()
        if self.state.run is None:
            raise InputError(f"There is no run to {verb} yet. Press Train first.")
        return self.state.run

    def _start(self, job: Callable[..., Run], choices: Choices, start: Run | None = None) -> None:
        self._stop.clear()
        self._update(activity="Starting", done=0.0, notice="", pruning="")
        self._worker = threading.Thread(target=self._work, args=(job, choices, start), daemon=True)
        self._worker.start()

    def _work(self, job: Callable[..., Run], choices: Choices, start: Run | None) -> None:
        before, first = self.state, start.step if start else 0
        try:
            try:
                run = job(on_log=self._watcher(choices, first), progress=False, log_every=LOG_EVERY)
            except Interrupted as stopped:
                run = stopped.run
            self._update(run=run, saved=None, activity="Checking every pair")
            pruning = lesson.pruning(start, run) if start else ""
            self._update(results=exhibits.ended(run), pruning=pruning, activity="", notice="")
        except InputError as error:
            self._update(results=before.results, activity="", notice=f"That cannot be trained: {error}")
        except Exception as error:  # the buttons would otherwise wait for this thread for ever
            traceback.print_exc()
            self._update(activity="", notice=f"grokcheck crashed: {error!r}. The terminal has the details.")

    def _watcher(self, choices: Choices, first: int) -> Callable[[Run], None]:
        due, drawn_at = FIRST_DRAWING, time.monotonic()

        def watch(run: Run) -> None:
            nonlocal due, drawn_at
            taken, last = run.step - first, run.recipe.steps
            activity = f"Training: step {run.step} of {last}"
            self._update(choices=choices, activity=activity, done=taken / (last - first))
            if self._stop.is_set():
                raise KeyboardInterrupt  # at which `train` hands over the run so far
            if run.step < last and (taken >= due or time.monotonic() - drawn_at > LONGEST_WAIT):
                self._update(results=exhibits.under_way(run))
                due, drawn_at = max(due, taken * DRAWING_RATIO), time.monotonic()

        return watch


def _to_prune(run: Run, least: float | None, named: str) -> list[int]:
    width, left = run.recipe.width, int((~run.pruned).sum())
    if least is None or least < 0 or least != int(least):
        raise InputError("The number of neurons to prune must be a whole number, or 0 for none.")
    numbers = {str(neuron): neuron for neuron in range(width)}
    words = named.replace(",", " ").split()
    if strange := [word for word in words if word not in numbers]:
        raise InputError(f"This run has no neuron {strange[0]}. Its neurons are numbered 0 to {width - 1}.")
    chosen = {numbers[word] for word in words} | set(run.least_periodic(int(least)).tolist() if least else ())
    if sum(not run.pruned[neuron] for neuron in chosen) >= left:
        raise InputError(f"That would prune all {left} neurons that are left. Keep at least one.")
    return sorted(chosen)


BENCH = Bench()
atexit.register(BENCH.close)
