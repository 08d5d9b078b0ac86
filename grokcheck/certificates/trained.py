"""The margin of any quadratic network in O(p^2 N), from each neuron's dominant wave.

With the layers centred, f(a, b, c) = P(a, c) + Q(b, c) + 2 sum_j A_j(a) B_j(b) U_j(c) plus a term that
is the same for every class. Each of A, B and U is a wave w and a residual r, and

    A B U = wA wB U + rA wB wU + wA rB wU + (rA rB U + rA wB rU + wA rB rU).

A product of two waves is a sum of two waves, so the first three terms are six (p, p) tables, each one
matrix product. The bracket is bounded by products of absolute values. `theory.decomposition` proves
the identities. The bound holds for any choice of waves; a good choice only makes it tight.
"""

from typing import Any

import numpy as np

from grokcheck.algebra.task import UNDEFINED, Task
from grokcheck.certificates.budget import Budget, NotCovered
from grokcheck.networks.mlp import MLP
from grokcheck.networks.waves import circle, dominant_waves, in_basis
from grokcheck.support.backends import UNIT_ROUNDOFF, Array, Backend, Floats

# The absolute values in one margin add up to less than 256 times `MLP.magnitude`, as docs/certificates.md
# counts. A further factor of 4 covers second-order terms.
GROWTH = 1024
NEURONS_AT_ONCE = 512


def trained_budget(network: MLP, task: Task, on: Backend) -> Budget:
    if network.activation != "square":
        raise NotCovered(f"the bound covers the square activation, not {network.activation}; use exhaustive search")
    p, basis = network.p, task.basis
    if basis is None or network.arity != 2 or not basis.order == task.p == p == network.classes:
        raise NotCovered("the bound covers sums and differences of two operands with p classes; use exhaustive search")
    x, y = np.arange(p)[:, None], np.arange(p)[None, :]
    plus, minus = (x + y) % p, (x - y) % p
    labels = task.table[basis.a[x], basis.b[y]]
    if not ((labels == basis.c[plus]) | (labels == UNDEFINED)).all():
        raise NotCovered("the task is not addition on every pair that counts; use exhaustive search")
    layers = in_basis(network, basis)
    sums: dict[str, Any] = {}
    for start in range(0, network.width, NEURONS_AT_ONCE):
        part = tuple(on.put(layer[:, start : start + NEURONS_AT_ONCE]) for layer in layers)
        for name, table in tables(*part, on=on).items():
            sums[name] = sums[name] + table if name in sums else table
    t = {name: on.get(table) for name, table in sums.items()}
    t["P"] = t["P"] + network.b_out[basis.c]

    waves = t["waves"]
    signal = float(waves[0, 0] - waves[1:, 0].max())
    by_sum, by_difference = waves[minus, 0] + waves[plus, 1], waves[minus, 2] + waves[plus, 3]
    pure = float(np.min(_least_margins(t["P"], t["Q"], by_sum, by_difference)))

    margins = _least_margins(t["P"], t["Q"], t["sum"], t["difference"], t["slack a"], t["slack b"])
    margins -= t["slack ab"]
    # Row a of these is read at b - c or b + c, so on target at -a or a + 2b; and likewise for b.
    margins += _lead(t["a minus"], -x % p) + _lead(t["b minus"], -x % p).T
    margins += _shortfall(t["a plus"], (x + 2 * y) % p) + _shortfall(t["b plus"], (x + 2 * y) % p).T
    costs = {
        "interference": signal - pure,
        "residual": pure - float(np.min(margins)),
        "rounding": GROWTH * (network.width + 256) * UNIT_ROUNDOFF * network.magnitude(),
    }
    return Budget(source="signal", lead=signal, costs=costs)


def tables(first: Array, second: Array, read_out: Array, *, on: Backend) -> dict[str, Array]:
    """What some neurons add to each table. The arguments have shape (p, neurons)."""
    xp, p = on.xp, first.shape[0]
    means = [xp.mean(layer, axis=0) for layer in (first, second, read_out)]
    a, b, u = first - means[0], second - means[1], read_out - means[2]
    offset = means[0] + means[1]
    found = dominant_waves((a, b, u), on)
    za, zb, zu = found.coefficient
    index = np.arange(p)[:, None] * found.frequency % p
    cos, sin = (on.put(values[index]) for values in circle(p))

    def wave(z: Any) -> Array:
        values = cos * on.put(z.real)
        values -= sin * on.put(z.imag)
        return values

    ra, rb, ru = a - wave(za), b - wave(zb), u - wave(zu)
    size_a, size_b, size_u = xp.abs(ra), xp.abs(rb), xp.abs(ru).T
    # The four tables of three waves, read at a+b-c, a+b+c, a-b-c and a-b+c.
    triples = np.stack([za * b_ * u_ / 2 for b_ in (zb, zb.conj()) for u_ in (zu.conj(), zu)], axis=1)
    return {
        "P": ((a + offset) * (a + offset)) @ u.T,
        "Q": (b * (b + 2 * offset)) @ u.T,
        "waves": cos @ on.put(triples.real) - sin @ on.put(triples.imag),
        "sum": wave(za * zb) @ u.T,
        "difference": wave(za * zb.conj()) @ u.T,
        "a minus": ra @ wave(zb * zu.conj()).T,
        "a plus": ra @ wave(zb * zu).T,
        "b minus": rb @ wave(za * zu.conj()).T,
        "b plus": rb @ wave(za * zu).T,
        "slack a": (size_a * on.put(2 * np.abs(zb))) @ size_u,
        "slack b": (size_b * on.put(2 * np.abs(za))) @ size_u,
        "slack ab": (size_a * (2 * (xp.max(u, axis=0) - xp.min(u, axis=0)))) @ size_b.T,
    }


def _least_margins(
    by_a: Floats, by_b: Floats, by_sum: Floats, by_difference: Floats, slack_a: Any = 0.0, slack_b: Any = 0.0
) -> Floats:
    """For each (a, b), a bound on the margin of by_a[a, c] + by_b[b, c] + by_sum[a + b, c] +
    by_difference[a - b, c], where the first two are known only to within their slack."""
    p = len(by_a)
    a, b = np.arange(p)[:, None], np.arange(p)[None, :]
    target, difference = (a + b) % p, (a - b) % p
    return np.asarray(
        _shortfall(by_a, target, slack_a)
        + _shortfall(by_b, target, slack_b).T
        + _lead(by_sum, a)[target, 0]
        + by_difference[difference, target]
        - by_difference.max(axis=1)[difference]
    )


def _shortfall(table: Floats, columns: Any, slack: Any = 0.0) -> Floats:
    """Each row's entries at `columns`, less the row's largest."""
    return np.asarray(np.take_along_axis(table - slack, columns, 1) - (table + slack).max(1, keepdims=True))


def _lead(table: Floats, column: Any) -> Floats:
    """Each row's entry at its one `column`, less the largest of its other entries."""
    others = np.where(np.arange(len(table)) == column, -np.inf, table)
    return np.asarray(np.take_along_axis(table, column, 1) - others.max(1, keepdims=True))
