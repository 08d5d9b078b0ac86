"""Everything that decides a training run, and the data and initial weights that follow from it."""

from dataclasses import MISSING, dataclass, fields
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grokcheck.algebra.families import is_name
from grokcheck.algebra.operations import Expression, Tabulated, operation
from grokcheck.algebra.task import MAX_TABLE_P, Task
from grokcheck.errors import InputError, integer, one_of, real, unknown
from grokcheck.support.backends import Ints

POWERS = {f"z^{n}": n for n in range(3, 7)}
ACTIVATIONS = ("square", "relu", "gelu", "linear", *POWERS)
LOSSES = ("mse", "cross-entropy")
DEFAULTS = {"adamw": {"lr": 0.01, "weight_decay": 1.0}, "sgd": {"lr": 50.0, "weight_decay": 0.0}}
MAX_WEIGHTS = 2**27
_INTEGERS = {  # the least and the most
    "p": (2, MAX_TABLE_P),
    "width": (1, MAX_WEIGHTS),
    "steps": (0, 10**9),
    "seed": (0, 2**63),
    "log_every": (1, 10**9),
}
_SHARES = ("train_fraction", "dropout", "corruption", "momentum", "stop_at")
_REALS = dict.fromkeys(_SHARES, 1) | dict.fromkeys(("lr", "lr_out", "weight_decay"), 1e12)  # the most
_CHOICES = {"activation": ACTIVATIONS, "loss": LOSSES, "optimizer": tuple(DEFAULTS)}
_task = lru_cache(maxsize=8)(Task)  # the runs of a sweep share one table of labels


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The keywords of `train`; docs/training.md describes each. None stands for a derived default."""

    p: int
    width: int
    train_fraction: float
    steps: int
    seed: int = 0
    op: str | Tabulated = "a+b"  # a table stands for a function too, and for any operation on a domain
    activation: str = "square"
    loss: str = "mse"
    optimizer: str = "adamw"
    lr: float | None = None
    lr_out: float | None = None
    weight_decay: float | None = None
    momentum: float | None = None
    dropout: float = 0.0
    corruption: float = 0.0
    log_every: int | None = None
    stop_at: float | None = None

    def __post_init__(self) -> None:
        values = vars(self)  # written through, to hold plain Python numbers whatever was passed
        for field in fields(self):
            name, value = field.name, values[field.name]
            if value is None and field.default is None:
                continue
            if name in _INTEGERS:
                values[name] = integer(name, value, *_INTEGERS[name])
            elif name in _REALS:
                values[name] = real(name, value, 0, _REALS[name])
            elif name in _CHOICES:
                one_of(name, value, _CHOICES[name])
        if 1 in (self.dropout, self.momentum):
            raise InputError("dropout and momentum must be below 1")
        if (weights := (self.read_out + self.p) * self.width) > MAX_WEIGHTS:
            raise InputError(f"{self.task.operands + 1} p width = {weights:,} is over the limit of {MAX_WEIGHTS:,}")
        if not self.train_size:
            raise InputError(f"train_fraction {self.train_fraction:g} leaves no pair to train on")

    @classmethod
    def of(cls, options: dict[str, Any]) -> "Recipe":
        """From the keywords as a user gives them, which may include `domain`."""
        known = [*(field.name for field in fields(cls)), "domain"]
        if strangers := sorted(options.keys() - known):
            raise unknown("training option", strangers[0], known)
        options = _with_task(dict(options))
        if missing := [field.name for field in fields(cls) if field.default is MISSING and field.name not in options]:
            raise InputError(f"training needs {', '.join(missing)}")
        return cls(**options)

    def plain(self) -> dict[str, Any]:
        """As JSON can hold it. A table goes by its name and a hash of its answers."""
        op = self.op if isinstance(self.op, str) else f"{self.op.name} [{self.op.digest[:16]}]"
        return vars(self) | {"op": op}

    @property
    def read_out(self) -> int:
        """The row of the weights at which the read-out starts."""
        return self.task.operands * self.p

    @property
    def task(self) -> Task:
        return _task(self.p, self.op)

    @property
    def train_size(self) -> int:
        return round(self.train_fraction * int(self.task.domain.sum()))

    @property
    def multiplications(self) -> int:
        """In one forward pass over the training set."""
        return self.train_size * self.width * self.p

    @property
    def rates(self) -> tuple[float, float]:
        """The learning rates of the input and output layers."""
        first = DEFAULTS[self.optimizer]["lr"] if self.lr is None else self.lr
        return first, first if self.lr_out is None else self.lr_out

    @property
    def decay(self) -> float:
        return DEFAULTS[self.optimizer]["weight_decay"] if self.weight_decay is None else self.weight_decay

    @property
    def beta(self) -> float:
        """Momentum, which is AdamW's first beta."""
        return (0.9 if self.optimizer == "adamw" else 0.0) if self.momentum is None else self.momentum

    @property
    def interval(self) -> int:
        return self.log_every or max(10, self.steps // 100)

    def data(self) -> tuple[Ints, Ints]:
        """The (n, operands) training inputs in order, and their labels after corruption."""
        task, rng = self.task, np.random.default_rng([self.seed, 0])
        chosen = np.sort(rng.permutation(np.flatnonzero(task.domain))[: self.train_size])
        labels = task.table.ravel()[chosen]
        corrupted = rng.permutation(len(chosen))[: round(self.corruption * len(chosen))]
        labels[corrupted] = (labels[corrupted] + rng.integers(1, self.p, len(corrupted))) % self.p
        return np.stack(np.unravel_index(chosen, task.shape), axis=1), labels

    def initial_weights(self) -> NDArray[np.float32]:
        """p rows for each operand and p for the read-out, by N. For two operands, W ~ N(0, 1/2p) and U ~ N(0, 1/N)."""
        shape = self.read_out + self.p, self.width
        weights = np.random.default_rng([self.seed, 1]).standard_normal(shape, np.float32)
        weights[: self.read_out] /= np.sqrt(self.read_out)
        weights[self.read_out :] /= np.sqrt(self.width)
        return weights


def _with_task(options: dict[str, Any]) -> dict[str, Any]:
    """With `op` and `domain` as one thing that a run can store, and `p` and the activation's power from them."""
    op, domain, p = options.get("op", "a+b"), options.pop("domain", None), options.get("p")
    found = operation(op)
    if p is None and not isinstance(found, Tabulated):
        return options  # for the caller to report
    task = Task(p, found, domain)
    has_text = isinstance(found, Expression) or (isinstance(op, str) and is_name(op))  # from which it can be rebuilt
    if domain is not None or not has_text:
        options["op"] = Tabulated(repr(task), task.table)
    elif isinstance(found, Expression):
        options["op"] = found.name
    if task.operands > 2:  # no lower power can multiply them all
        options.setdefault("activation", f"z^{task.operands}")
    return options | {"p": task.p}
