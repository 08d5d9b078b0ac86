"""What the checks see of a model. Each expensive part is computed at most once."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from grokcheck.algebra.task import Task
from grokcheck.certificates.certificate import Certificate, by_fourier, by_search
from grokcheck.errors import InputError
from grokcheck.models.digest import Digest
from grokcheck.networks.construction import Analytic
from grokcheck.networks.evaluation import Table, evaluate
from grokcheck.networks.mlp import MLP, Blocks
from grokcheck.networks.waves import Structure, structure
from grokcheck.support.backends import NUMPY, Backend, Floats, Mask
from grokcheck.training.run import Run


@dataclass(eq=False)
class Subject:
    task: Task
    blocks: Callable[[], Blocks]  # the model's logits, on the backend `on`
    classes: int
    on: Backend = NUMPY
    exact: MLP | Analytic | None = None  # the network, where `blocks` is our own forward pass of it
    network: MLP | None = None  # two-layer weights, given or recovered
    embedding: Floats | None = None  # (p, d), a row for each value of a
    train: Mask | None = None
    finite: dict[str, bool] | None = None  # for each weight tensor
    symmetricity: float | None = None
    digest: Digest | None = None  # filled as the table is evaluated
    run: Run | None = None
    about: dict[str, Any] = field(default_factory=dict)  # how the model was read

    @cached_property
    def table(self) -> Table:
        blocks = self.digest.watch(self.blocks(), self.on) if self.digest else self.blocks()
        table = evaluate(blocks, self.task, self.on, rounding=self.exact.rounding() if self.exact else 0.0)
        if self.classes > self.task.p and not table.correct[self.task.domain].all():
            self._refuse_misreading(table)
        return table

    @cached_property
    def structure(self) -> Structure:
        assert self.network is not None
        assert self.task.basis is not None
        with np.errstate(all="ignore"):
            return structure(self.network, self.task.basis)

    def certificate(self, above: float) -> Certificate:
        """The Fourier bound if it proves a margin above this one, and otherwise the search."""
        network = self.exact or self.network
        assert network is not None
        if (bound := by_fourier(network, self.task, self.on)).margin > max(above, 0):
            return bound
        if self.exact:
            return by_search(network, self.table)
        return by_search(network, evaluate(network.blocks(self.on), self.task, self.on, rounding=network.rounding()))

    def lacks(self, need: str) -> str | None:
        """Why a check with this need cannot run, or None if it can."""
        task, network = self.task, self.network
        match need:
            case "spectrum" if task.basis is None:
                return f"no order of the tokens makes {task.op} mod {task.p} addition, so it has no Fourier basis"
            case "spectrum" if task.basis is not None and task.basis.order <= 3:
                return "there is only one frequency, so a spectrum says nothing"
            case "train" if self.train is None:
                return "needs the training pairs (train=, --train)"
            case "weights" if self.finite is None:
                return "needs the model's weights"
            case "network" if network is None:
                return "needs a two-layer network"
            case "quadratic" if network is None or network.activation != "square":
                return "needs a two-layer network with the square activation"
            case "embedding" if self.embedding is None:
                return "needs an embedding (embedding=)" if network is None else "the first layer is the embedding"
        return None

    def _refuse_misreading(self, table: Table) -> None:
        """A model that is exactly right with shifted classes, or another modulus, was declared wrongly."""
        p, domain = self.task.p, self.task.domain
        answers = table.answers[domain]
        shifts = np.unique(answers - self.task.table[domain])
        if len(shifts) == 1 and shifts[0] > 0 and not np.isnan(table.margin[domain]).any():
            raise InputError(
                f"every answer is {shifts[0]} classes above the label; if residue 0 is not the first "
                "class, give its index with class_offset= (--class-offset)"
            )
        if answers.max() >= p:
            a, b = np.nonzero(domain)
            for modulus in range(max(p + 1, self.classes - 3), self.classes + 1):
                if np.array_equal(Task(modulus, self.task.op).labels(a, b), answers):
                    raise InputError(f"the model computes {self.task.op} modulo {modulus}, not {p}; correct p")
