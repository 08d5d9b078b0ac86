"""A training run as data, and its file format."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from grokcheck.algebra.operations import Expression, Tabulated
from grokcheck.algebra.task import Task
from grokcheck.errors import InputError
from grokcheck.networks.mlp import MLP
from grokcheck.networks.waves import dominant_components
from grokcheck.support import files, outputs
from grokcheck.support.backends import Ints, Mask
from grokcheck.training.recipe import Recipe

FORMAT = 2  # which adds tables of answers and more operands; a run with neither is still written as format 1
MAX_BYTES = 2**31
COLUMNS = (
    *("step", "train_loss", "test_loss", "train_acc", "test_acc"),
    *("purity", "frequency_match", "phase_lock", "weight_norm"),
)
Status = Literal["finished", "stopped", "interrupted", "diverged"]
_ARRAYS = ("weights", "moments", "train_pairs", "train_labels", "pruned")


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """`history` maps COLUMNS to arrays. A run is "stopped" when it reaches its recipe's `stop_at`."""

    recipe: Recipe
    status: Status
    history: dict[str, NDArray[Any]]
    weights: NDArray[np.float32]  # (3p, N) for two operands
    moments: NDArray[np.float32]  # the optimiser's state: two arrays of that shape
    train_pairs: Ints
    train_labels: Ints
    pruned: Mask
    ancestors: tuple[str, ...] = ()  # the `identity` of each run that this one was resumed from

    @classmethod
    def untrained(cls, recipe: Recipe) -> "Run":
        weights = recipe.initial_weights()
        history = {name: np.zeros(0, np.int64 if name == "step" else np.float64) for name in COLUMNS}
        moments = np.zeros((2, *weights.shape), np.float32)
        return cls(recipe, "finished", history, weights, moments, *recipe.data(), np.zeros(recipe.width, bool))

    @property
    def task(self) -> Task:
        return self.recipe.task

    @property
    def step(self) -> int:
        return int(self.history["step"][-1]) if len(self.history["step"]) else 0

    @property
    def network(self) -> MLP:
        w_in, w_out = np.split(self.weights, [self.recipe.read_out])
        return MLP(w_in.T, w_out, activation=self.recipe.activation, operands=self.task.operands)

    @property
    def corrupted(self) -> Mask:
        """For each training pair, whether its label is wrong."""
        return np.not_equal(self.train_labels, self.task.labels(*self.train_pairs.T))

    @property
    def final(self) -> dict[str, float]:
        """The last row of the history."""
        return {name: column[-1].item() for name, column in self.history.items()}

    def least_periodic(self, count: int) -> Ints:
        """The `count` unpruned neurons of lowest purity."""
        if (frame := self.task.frame) is None:
            raise InputError(f"{self.task.op} has no Fourier basis, so its neurons have no purity")
        order = np.argsort(dominant_components(self.weights, frame).purity, kind="stable")
        return order[~self.pruned[order]][:count]

    def __repr__(self) -> str:
        last = self.final
        return (
            f"Run({self.task!r}, width {self.recipe.width}, {self.status} at step "
            f"{self.step}: train {last['train_acc']:.1%}, held out {last['test_acc']:.1%})"
        )

    @property
    def identity(self) -> str:
        """The same for the same training up to the same step, on any machine."""
        return self._identity_at(self.step)

    def _identity_at(self, step: int) -> str:
        settings = {name: value for name, value in self.recipe.plain().items() if value is not None}
        facts = [settings, step, np.flatnonzero(self.pruned).tolist(), self.ancestors]
        return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:16]

    def replaceable(self, *, at_end: bool = False) -> outputs.Kind:
        """The files that this run may replace, now or once it is finished: those of itself, at most as far on."""

        def recognises(path: Path) -> bool:
            stored = load_run(path)
            if stored.identity == self._identity_at(stored.step):
                return at_end or stored.step <= self.step
            return stored.identity in self.ancestors and (at_end or self.status != "diverged")

        return outputs.Kind("this run at an earlier step, or a run that it was resumed from", recognises)

    def save(self, file: files.PathLike, *, force: bool = False) -> Path:
        """Write the run atomically, as safetensors. Without `force`, no other run or file is replaced."""
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        arrays |= {f"history.{name}": column for name, column in self.history.items()}
        recipe = dict(vars(self.recipe))
        if isinstance(op := self.recipe.op, Tabulated):
            arrays["answers"], recipe["op"] = op.table.astype(np.int16), op.name
        is_first_format = (
            isinstance(op, str) and isinstance(self.task.operation, Expression) and self.task.operands == 2
        )
        version = 1 if is_first_format else FORMAT
        about = {"format": version, "status": self.status, "recipe": recipe, "ancestors": self.ancestors}
        packed = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        content = safetensors.numpy.save(packed, {"grokcheck": json.dumps(about)})
        return outputs.write(file, content, self.replaceable(), force=force)


def is_run(path: Path) -> bool:
    try:
        with safetensors.safe_open(path, "numpy") as stored:
            return "grokcheck" in (stored.metadata() or {})
    except safetensors.SafetensorError:
        return False


def load_run(file: files.PathLike) -> Run:
    """Open what `Run.save` wrote."""
    path = files.readable(file, MAX_BYTES)
    if not is_run(path):
        raise InputError(f"{path}: not a run saved by grokcheck, or cut short")
    try:
        with safetensors.safe_open(path, "numpy") as stored:
            about = json.loads(stored.metadata()["grokcheck"])
            if about["format"] not in (1, FORMAT):
                raise InputError(f"it has format {about['format']!r}, from a later grokcheck; upgrade")
            if "answers" in list(stored.keys()):
                about["recipe"]["op"] = Tabulated(about["recipe"]["op"], stored.get_tensor("answers").astype(np.int64))
            recipe = Recipe.of(about["recipe"])
            history = {name: stored.get_tensor(f"history.{name}") for name in COLUMNS}
            arrays = {name: stored.get_tensor(name) for name in _ARRAYS}
            run = Run(recipe, about["status"], history, **arrays, ancestors=tuple(about.get("ancestors", ())))
        if run.weights.shape != (recipe.read_out + recipe.p, recipe.width):
            raise InputError("its weights do not have the shape that its recipe gives")
    except (ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
        raise InputError(f"{path}: cannot open this run: {error}") from error
    return run
