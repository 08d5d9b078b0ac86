"""`train` and `resume`, on one loop that advances a stack of runs together."""

import contextlib
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from grokcheck.errors import InputError, integer, reusable
from grokcheck.networks.waves import dominant_components, dominant_waves
from grokcheck.support.backends import NUMPY, Device, Floats, backend, numeric, torch_device, whole
from grokcheck.support.precision import full_precision, kept_thread_count
from grokcheck.support.progress import track
from grokcheck.support.runtime import deferred_interrupt, one_numpy_thread, reuse_freed_memory
from grokcheck.training.recipe import Recipe
from grokcheck.training.run import COLUMNS, Run
from grokcheck.training.step import CONVOLUTION_FROM, Optimiser, blocks, gradient, score

DIVERGED_LOSS = 1e8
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
    prune: Any = (),
    device: Device = None,
    progress: bool = True,
    on_log: Callable[[Run], None] | None = None,
    **changes: Any,
) -> Run:
    """A new run that goes on for `steps` more, with the neurons in `prune` removed for good."""
    return train_from(continued(run, steps=steps, prune=prune, **changes), device, progress, on_log)


def continued(run: Run, *, steps: int, prune: Any = (), **changes: Any) -> Run:
    """The start of a resumed run."""
    if fixed := sorted(changes.keys() - CHANGEABLE):
        raise InputError(f"{', '.join(fixed)} cannot change on resuming; these can: {', '.join(CHANGEABLE)}")
    options = vars(run.recipe) | {
        "stop_at": None,
        **changes,
        "steps": run.step + integer("steps", steps, 0),
    }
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
        for _ in track(stack.advance(stop), len(stack.schedule), "Training", show=progress):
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


def stack_key(recipe: Recipe) -> tuple[Any, ...]:
    """Runs with the same key can share a stack."""
    shape = recipe.p, recipe.width, recipe.op, recipe.train_size, recipe.steps, recipe.interval
    return *shape, recipe.activation, recipe.loss, recipe.optimizer, recipe.dropout > 0


class Stack:
    """Runs with one `stack_key` and at one step. No number passes from one run to another."""

    def __init__(self, starts: Sequence[Run], device: torch.device) -> None:
        reuse_freed_memory()
        self.starts, self.recipe, self.device = starts, starts[0].recipe, device
        self.on = NUMPY if device.type == "cpu" else backend(device)  # for the Fourier measures
        self.task, self.step = self.recipe.task, starts[0].step
        self.weights = torch.from_numpy(np.stack([run.weights for run in starts])).to(device)
        self.moments = torch.from_numpy(np.stack([run.moments for run in starts], axis=1)).to(device)
        self.optimiser = Optimiser([run.recipe for run in starts], self.moments)
        pairs = np.stack([run.train_pairs for run in starts])
        self.train = blocks(pairs, np.stack([run.train_labels for run in starts]), self.recipe, device)
        held = np.stack([np.argwhere(self.task.domain & ~self.task.mask(given)) for given in pairs])
        self.held_out = blocks(held, self.task.table[tuple(np.moveaxis(held, -1, 0))], self.recipe, device)
        every = self.recipe.interval
        later = range(self.step - self.step % every + every, self.recipe.steps, every)
        self.schedule = sorted({self.step, *later, self.recipe.steps})
        if starts[0].status == "interrupted" and self.step % every:
            del self.schedule[0]  # a row that the unbroken run would not have
        self.log: list[Floats] = []
        self.ended: dict[int, Run] = {}

    def advance(self, stop: threading.Event | None = None) -> Iterator[None]:
        """Train to the end, pausing after each logged step. Once `stop` is set, log the step reached and end."""
        stop = stop or threading.Event()
        for target in self.schedule:
            logged = self.step if self.log else None
            with self.computing():
                while self.step < target and not stop.is_set():
                    self.take_step()
                if self.step == logged:
                    return
                self.log.append(self._measure())
            for index, start in enumerate(self.starts):
                row = dict(zip(COLUMNS, self.log[-1][:, index], strict=True))
                goal = start.recipe.stop_at
                if not row["train_loss"] < DIVERGED_LOSS:
                    self.ended[index] = self.run(index, "diverged")
                elif goal is not None and row["test_acc"] >= goal:
                    self.ended[index] = self.run(index, "stopped")
            yield
            if len(self.ended) == len(self.starts):
                return

    @contextlib.contextmanager
    def computing(self) -> Iterator[None]:
        """The settings under which steps are taken. A small run is faster on one thread than on two."""
        with (
            torch.inference_mode(),
            full_precision(),
            one_numpy_thread(),
            kept_thread_count(),
            np.errstate(all="ignore"),
        ):
            threads = torch.get_num_threads()
            spare = threads > 1 and self.weights.numel() * self.train[0].size < 3 * CONVOLUTION_FROM
            try:
                if spare:
                    torch.set_num_threads(1)
                yield
            finally:
                if spare:
                    torch.set_num_threads(threads)

    def take_step(self) -> None:
        self.step += 1
        slope = gradient(self.weights, self.train, self.recipe, self._keep() if self.recipe.dropout else ())
        self.optimiser.update(self.weights, slope, self.step)

    def outcome(self, index: int) -> Run:
        """A run, once `advance` has ended."""
        return self.run(index, "finished" if self.step == self.recipe.steps else "interrupted")

    def run(self, index: int, status: str = "finished") -> Run:
        if index in self.ended:
            return self.ended[index]
        start = self.starts[index]
        columns = np.stack([row[:, index] for row in self.log], axis=1)
        history = {  # the first new row replaces the last old one, which pruning may have outdated
            name: np.concatenate([start.history[name][:-1], column.astype(start.history[name].dtype)])
            for name, column in zip(COLUMNS, columns, strict=True)
        }
        weights, moments = (x.numpy(force=True).copy() for x in (self.weights[index], self.moments[:, index]))
        return replace(start, status=status, history=history, weights=weights, moments=moments)

    def _keep(self) -> list[Tensor]:
        """Dropout factors for each block. They depend on the run's seed and the step alone."""
        sizes = [block.size for block in self.train]
        keep = self.weights.new_empty((len(self.starts), sum(sizes), self.recipe.width))
        for factors, start in zip(keep, self.starts, strict=True):
            seed = np.random.SeedSequence([start.recipe.seed, 2, self.step]).generate_state(1)[0]
            factors.uniform_(generator=torch.Generator(self.device).manual_seed(int(seed)))
            factors.ge_(start.recipe.dropout).div_(1 - start.recipe.dropout)
        return list(keep.split(sizes, dim=1))  # type: ignore[no-untyped-call]

    def _measure(self) -> Floats:
        """One value of each of COLUMNS for each run."""
        fitted, held = (score(self.weights, data, self.recipe).cpu() for data in (self.train, self.held_out))
        step, norm = np.full(len(self.starts), self.step), self.weights.flatten(1).norm(dim=1).cpu()
        return np.array([step, fitted[0], held[0], fitted[1], held[1], *self._fourier(), norm], np.float64)

    def _fourier(self) -> Floats:
        """Purity, frequency match and phase lock, with neurons weighted by the product of their norms."""
        runs, p, frame, on = len(self.starts), self.recipe.p, self.task.frame, self.on
        if frame is None:
            return np.full((3, runs), np.nan)
        rows = on.xp.asarray(self.weights.transpose(0, 1).flatten(1))  # every run's neurons side by side
        if basis := frame.basis:
            waves = dominant_waves([rows[on.put(x)] for x in (basis.a, basis.b + p, basis.c + 2 * p)], on)
            size, values = waves.size, [waves.purity, waves.matched, waves.lock]
        else:  # which has no phases
            found = dominant_components(on.get(rows), frame)
            size, values = found.size, [found.purity, found.matched, np.nan * found.size]
        sizes = size.reshape(runs, -1)
        return np.asarray((np.reshape(values, (3, runs, -1)) * sizes).sum(axis=-1) / sizes.sum(axis=-1))
