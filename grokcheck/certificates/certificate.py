"""`certify`: chooses a route, and turns a bound into a verdict."""

import math
from dataclasses import dataclass, field
from decimal import ROUND_FLOOR, Context

import numpy as np

from grokcheck.algebra.task import MAX_TABLE_P, Task, task_for
from grokcheck.certificates.analytic import analytic_budget
from grokcheck.certificates.budget import Budget, NotCovered
from grokcheck.certificates.trained import trained_budget
from grokcheck.errors import InputError, one_of
from grokcheck.networks.construction import Analytic
from grokcheck.networks.evaluation import Table
from grokcheck.networks.mlp import MLP
from grokcheck.networks.screening import search
from grokcheck.support.backends import Backend, Device, backend
from grokcheck.support.runtime import reuse_freed_memory

METHODS = ("auto", "fourier", "exhaustive")


@dataclass(frozen=True)
class Certificate:
    """`margin` is a rigorous lower bound on every right logit less every wrong one.

    `budget` shows where it goes: the first entry, less all the others, is `margin`.
    `witness` is a pair that the network gets wrong, or that is too close to call.
    """

    status: str  # proved, refuted or undecided
    margin: float
    method: str
    budget: dict[str, float] = field(default_factory=dict)
    witness: tuple[int, ...] | None = None
    reason: str = ""

    def __bool__(self) -> bool:
        return self.status == "proved"

    def __str__(self) -> str:
        parts = " - ".join(f"{name} {value:.4g}" for name, value in self.budget.items())
        route = "the Fourier bound" if self.method == "fourier" else "exhaustive search"
        first = f"{self.status} by {route}: margin at least {rounded_down(self.margin)}"
        return "\n".join(line for line in (first, parts, self.reason) if line)


def certify(
    network: object, *, method: str = "auto", op: object = None, domain: object = None, device: Device = None
) -> Certificate:
    """Prove or refute that an analytic network, an `MLP` or a run is right on every input.

    "fourier" never enumerates, "exhaustive" always does, and "auto" enumerates only where the bound
    leaves the question open. `op` and `domain` are as for `check`; by default, a run's own operation,
    and otherwise the sum of the operands.
    """
    one_of("method", method, METHODS)
    on = backend(device)
    reuse_freed_memory()
    own, network = getattr(network, "task", None), getattr(network, "network", network)
    if not isinstance(network, Analytic | MLP):
        raise InputError(f"certify takes an MLP or what construct or train gives, not {type(network).__name__}")
    task = task_for(network.p, op, domain, own, network.arity)
    if task.operands != network.arity:
        raise InputError(f"{task.op} has {task.operands} operands, and the network takes {network.arity}")
    if method != "exhaustive":
        bound = by_fourier(network, task, on)
        if bound or method == "fourier" or task.p > MAX_TABLE_P:
            return bound
    return by_search(network, search(network, task, on))


def fourier_budget(network: Analytic | MLP, task: Task, on: Backend) -> Budget | str:
    """Or why the bounds do not cover this network."""
    try:
        with np.errstate(all="ignore"):
            return trained_budget(network, task, on) if isinstance(network, MLP) else analytic_budget(network, task)
    except NotCovered as refusal:
        return str(refusal)


def by_fourier(network: Analytic | MLP, task: Task, on: Backend) -> Certificate:
    return by_budget(fourier_budget(network, task, on))


def by_budget(budget: Budget | str) -> Certificate:
    if isinstance(budget, str):
        return Certificate("undecided", -math.inf, "fourier", reason=budget)
    return Certificate("proved" if budget.margin > 0 else "undecided", budget.margin, "fourier", budget.entries)


def by_search(network: Analytic | MLP, table: Table) -> Certificate:
    """From the margins of the network's own `blocks`. Its own rounding term applies, whatever the table allows."""
    if table.task.shape != (network.p,) * network.arity:
        raise NotCovered(f"the table is for p = {table.task.p}, and not for the inputs of {network!r}")
    if table.listed is not None:
        raise NotCovered("the table holds only some of the inputs")
    pair, smallest = table.worst(table.task.domain)
    rounding = float(np.maximum(table.rounding, network.rounding()))
    with np.errstate(all="ignore"):
        logits, label = network.at(*pair), table.task.table[pair]
        if abs(logits[label] - np.delete(logits, label).max() - smallest) > 2 * rounding:
            raise NotCovered("the table does not hold this network's margins")
    found = Budget(source="smallest margin", lead=smallest, costs={"rounding": rounding})
    margin, budget = found.margin, found.entries
    if margin > 0:
        return Certificate("proved", margin, "exhaustive", budget)
    name = table.task.name(*pair)
    if isinstance(network, MLP) and not network.finite:
        return Certificate("refuted", margin, "exhaustive", {}, pair, "the weights hold NaN or infinity")
    if math.isfinite(margin) and smallest < -rounding:
        return Certificate("refuted", margin, "exhaustive", budget, pair, f"{name} is wrong")
    if not math.isfinite(rounding):
        return Certificate("undecided", margin, "exhaustive", budget, pair, "the rounding error has no finite bound")
    return Certificate("undecided", margin, "exhaustive", budget, pair, f"{name} is within rounding of a tie")


def rounded_down(bound: float) -> str:
    """A lower bound to four digits, so that what is printed is still a lower bound."""
    return f"{float(Context(4, ROUND_FLOOR).create_decimal(bound)):.4g}"
