"""The margin of an analytic network from its nine tables, in O(N + p log p)."""

import math

import numpy as np

from grokcheck.algebra.operations import Expression
from grokcheck.algebra.task import Task
from grokcheck.certificates.budget import Budget, NotCovered
from grokcheck.networks.analytic import Analytic, Quadratic
from grokcheck.networks.neuron import SIGNAL
from grokcheck.support.backends import Floats


def analytic_budget(network: Analytic, task: Task) -> Budget:
    if not isinstance(network, Quadratic):
        raise NotCovered("the bound covers the square activation with two operands; use exhaustive search")
    if task.p != network.p or not isinstance(task.operation, Expression) or task.op.replace(" ", "") != "a+b":
        raise NotCovered(f"the construction computes a+b modulo {network.p}")
    p, index = network.p, np.arange(network.p)
    tables = dict(network.tables)
    signal = tables.pop(SIGNAL)
    # On target, c = a + b, so a term reads its table at (alpha + gamma) a + (beta + gamma) b.
    # Terms whose forms are proportional move together, and their sum has a higher least value.
    on_target: dict[tuple[int, int], Floats] = {}
    for (alpha, beta, gamma), table in tables.items():
        x, y = alpha + gamma, beta + gamma
        step = math.gcd(x, y) if (x, y) > (0, 0) else -math.gcd(x, y)
        direction = (x // step, y // step)
        on_target[direction] = on_target.get(direction, 0) + table[step * index % p]
    highest_wrong = sum(table.max() for table in tables.values())
    lowest_right = sum(table.min() for table in on_target.values())
    costs = {"interference": float(highest_wrong - lowest_right), "rounding": network.rounding()}
    return Budget(source="signal", lead=float(signal[0] - signal[1:].max()), costs=costs)
