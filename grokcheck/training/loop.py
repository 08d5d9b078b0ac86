"""`train` and `resume`."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from grokcheck.errors import InputError, integer, reusable
from grokcheck.support.backends import Device, numeric, torch_device, whole
from grokcheck.support.runtime import deferred_interrupt
from grokcheck.training.recipe import Recipe
from grokcheck.training.run import Run
from grokcheck.training.stack import Stack

Neurons = ArrayLike | Iterable[int]  # their numbers, or a mask
CHANGEABLE = ("lr", "lr_out", "weight_decay", "momentum", "dropout", "log_every", "stop_at")


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during training. `run` is the run so far, which can be saved and resumed."""

    def __init__(self, run: Run) -> None:
        super().__init__(f"stopped at step {run.step}; this exception's `run` holds the work so far")
        self.run = run


def train(
    *,
    device: Device = None,
    progress: bool = True,
    on_log: Callable[[Run], None] | None = None,
    **options: Any,
) -> Run:
    """Train f(x) = U act(W x) on a share of a task's pairs.

    `p`, `width`, `train_fraction` and `steps` are required; `Recipe` lists the other options.
    `on_log` gets the run so far at each logged step.
    """
    return train_from(Run.untrained(Recipe.of(options)), device, progress, on_log)


def resume(
    run: Run,
    *,
    steps: int,
    prune: Neurons = (),
    device: Device = None,
    progress: bool = True,
    on_log: Callable[[Run], None] | None = None,
    **changes: Any,
) -> Run:
    """A new run that goes on for `steps` more, with the neurons in `prune` removed for good."""
    return train_from(continued(run, steps=steps, prune=prune, **changes), device, progress, on_log)


def continued(run: Run, *, steps: int, prune: Neurons = (), **changes: Any) -> Run:
    """The start of a resumed run."""
    if fixed := sorted(changes.keys() - CHANGEABLE):
        raise InputError(f"{', '.join(fixed)} cannot change on resuming; these can: {', '.join(CHANGEABLE)}")
    stop_at = run.recipe.stop_at if run.status == "interrupted" else None  # any other run was asked to go past its end
    options = vars(run.recipe) | {"stop_at": stop_at, "steps": run.step + integer("steps", steps, 0)} | changes
    chosen = numeric("prune", reusable("prune", prune), 1)
    neurons = np.flatnonzero(chosen) if chosen.dtype == bool else whole("prune", chosen)
    if ((neurons < 0) | (neurons >= run.recipe.width)).any():
        raise InputError(f"prune must list neurons from 0 to {run.recipe.width - 1}")
    pruned = run.pruned | np.isin(np.arange(run.recipe.width), neurons)
    # A neuron whose weights and moments are all zero has no gradient, so it stays removed.
    weights, moments = np.where(pruned, 0, run.weights), np.where(pruned, 0, run.moments)
    start = replace(run, recipe=Recipe.of(options), weights=weights, moments=moments, pruned=pruned)
    return replace(start, status="finished", ancestors=(*run.ancestors, run.identity))


def train_from(
    start: Run, device: Device = None, progress: bool = True, on_log: Callable[[Run], None] | None = None
) -> Run:
    """Train to the end of the run's recipe."""
    stack = Stack([start], torch_device(device))
    with deferred_interrupt() as stop:
        for _ in stack.advance(stop, watched=on_log is not None, progress=progress):
            try:
                if on_log:
                    on_log(stack.run(0))
            except KeyboardInterrupt:
                stop.set()
                break
            except SystemExit as error:
                raise InputError(f"on_log called sys.exit({error.code!r}); stop_at ends a run early") from error
    if stop.is_set():
        raise Interrupted(stack.outcome(0))
    run = stack.run(0)
    if run.status == "diverged":
        warnings.warn(f"training diverged by step {run.step}; lower the learning rate", RuntimeWarning, 3)
    return run
