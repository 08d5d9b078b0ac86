"""The margin of any quadratic network in O(p^2 N), from each neuron's dominant wave.

With the layers centred, f(a, b, c) = P(a, c) + Q(b, c) + 2 sum_j A_j(a) B_j(b) U_j(c) plus a term that
is the same for every class. Each of A, B and U is a wave w and a residual r, and

    A B U = wA wB U + rA wB wU + wA rB wU + (rA rB U + rA wB rU + wA rB rU).

A product of two waves is a sum of two waves, so the first three terms are six (p, p) tables, each one
matrix product. The bracket is bounded by products of absolute values. `theory.decomposition` proves
the identities. The bound holds for any choice of waves; a good choice only makes it tight.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from grokcheck.algebra.frame import Basis
from grokcheck.algebra.task import UNDEFINED, Task
from grokcheck.certificates.budget import Budget, NotCovered
from grokcheck.networks.mlp import MLP
from grokcheck.networks.waves import dominant_waves, harmonics, in_basis
from grokcheck.support.backends import CPU_BLOCK, UNIT_ROUNDOFF, Array, Backend, Complexes, Floats, Ints

# The absolute values in one margin add up to less than 256 times `MLP.magnitude`, as docs/certificates.md
# counts. A further factor of 4 covers second-order terms.
GROWTH = 1024
NEURONS_AT_ONCE = 512  # on a CPU


@dataclass(frozen=True, kw_only=True)
class TrainedBudget(Budget):
    """With what the bound knows of each pair. The (p, p) arrays are in the task's basis, and are of the logits
    that the network has once its read-out weights are centred over the classes."""

    ceilings: Floats  # by a and b: no wrong logit is larger, but for the cost of rounding
    by_a: Floats  # P, with the output bias
    by_b: Floats  # Q


class _Range(NamedTuple):
    """For each pair, or for all of them: the least that a term adds to the right logit, and the most to a wrong one."""

    right: Floats
    wrong: Floats

    def swapped(self) -> "_Range":
        """With the operands exchanged."""
        return _Range(self.right.T, self.wrong.T)


def trained_budget(network: MLP, task: Task, on: Backend) -> TrainedBudget:
    basis = _covered_basis(network, task)
    t = _summed_tables(in_basis(network, basis), on)
    t["P"] = t["P"] + network.b_out[basis.c]
    p = network.p
    x, y = np.ogrid[:p, :p]
    plus, minus = (x + y) % p, (x - y) % p

    def of_both(by_sum: Floats, by_difference: Floats) -> list[_Range]:
        """Of tables with a row for each a + b or a - b, and a column for each class."""
        right, wrong = _known_column(by_sum, x)
        return [_Range(right[plus, 0], wrong[plus, 0]), _Range(by_difference[minus, plus], by_difference.max(1)[minus])]

    waves = t["waves"]
    signal = float(waves[0, 0] - waves[1:, 0].max())
    pure_terms = [
        _any_column(t["P"], plus),
        _any_column(t["Q"], plus).swapped(),
        *of_both(waves[minus, 0] + waves[plus, 1], waves[minus, 2] + waves[plus, 3]),
    ]
    # Row a of "a minus" and "a plus" is read at b - c and b + c, so on target at -a and a + 2b; and likewise for b.
    negated, doubled = -x % p, (x + 2 * y) % p
    terms = [
        _any_column(t["P"], plus, t["slack a"]),
        _any_column(t["Q"], plus, t["slack b"]).swapped(),
        *of_both(t["sum"], t["difference"]),
        _known_column(t["a minus"], negated),
        _known_column(t["b minus"], negated).swapped(),
        _any_column(t["a plus"], doubled),
        _any_column(t["b plus"], doubled).swapped(),
    ]
    pure = float(np.min(sum(term.right - term.wrong for term in pure_terms)))
    least = float(np.min(sum(term.right - term.wrong for term in terms) - t["slack ab"]))
    costs = {
        "interference": signal - pure,
        "residual": pure - least,
        "rounding": GROWTH * (network.width + 256) * UNIT_ROUNDOFF * network.magnitude(),
    }
    ceilings = sum((term.wrong for term in terms), t["slack of one logit"])
    return TrainedBudget(source="signal", lead=signal, costs=costs, ceilings=ceilings, by_a=t["P"], by_b=t["Q"])


def _covered_basis(network: MLP, task: Task) -> Basis:
    if network.activation != "square":
        raise NotCovered(f"the bound covers the square activation, not {network.activation}; use exhaustive search")
    p, basis = network.p, task.basis
    if basis is None or network.arity != 2 or not basis.order == task.p == p == network.classes:
        raise NotCovered("the bound covers sums and differences of two operands with p classes; use exhaustive search")
    x, y = np.ogrid[:p, :p]
    labels = task.table[basis.a[x], basis.b[y]]
    if not ((labels == basis.c[(x + y) % p]) | (labels == UNDEFINED)).all():
        raise NotCovered("the task is not addition on every pair that counts; use exhaustive search")
    return basis


def _summed_tables(layers: tuple[Floats, Floats, Floats], on: Backend) -> dict[str, Floats]:
    step, sums = NEURONS_AT_ONCE * max(1, on.block // CPU_BLOCK), dict[str, Array]()
    for start in range(0, layers[0].shape[1], step):
        for name, table in tables(*(on.put(layer[:, start : start + step]) for layer in layers), on=on).items():
            if name in sums:
                sums[name] += table
            else:
                sums[name] = table
    waves = on.get(sums.pop("waves"))
    return dict(zip(sums, on.get_together(list(sums.values())), strict=True)) | {"waves": waves}


def tables(first: Array, second: Array, read_out: Array, *, on: Backend) -> dict[str, Array]:
    """What some neurons add to each table. The arguments have shape (p, neurons)."""
    xp, p = on.xp, first.shape[0]
    means = [xp.mean(layer, axis=0) for layer in (first, second, read_out)]
    a, b, u = first - means[0], second - means[1], read_out - means[2]
    offset = means[0] + means[1]
    found = dominant_waves((a, b, u), on)
    za, zb, zu = found.coefficient
    cos, sin = (on.put(values.take(found.frequency - 1, axis=1)) for values in harmonics(p))

    def wave(z: Complexes) -> Array:
        values = cos * on.put(z.real)
        values -= sin * on.put(z.imag)
        return values

    ra, rb, ru = a - wave(za), b - wave(zb), u - wave(zu)
    size_a, size_b, size_u = xp.abs(ra), xp.abs(rb), xp.abs(ru).T
    highest, lowest = xp.max(u, axis=0), xp.min(u, axis=0)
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
        "slack ab": (size_a * (2 * (highest - lowest))) @ size_b.T,
        "slack of one logit": (size_a * (2 * xp.maximum(highest, -lowest))) @ size_b.T,
    }


def _any_column(table: Floats, columns: Ints, slack: Floats | float = 0.0) -> _Range:
    """For a table with a row for each a, known to within `slack`, whose entry on target is at `columns[a, b]`."""
    return _Range(np.take_along_axis(table - slack, columns, 1), (table + slack).max(1, keepdims=True))


def _known_column(table: Floats, column: Ints) -> _Range:
    """For a table that has each row's entry on target in one `column`, where no wrong class reads it."""
    others = np.where(np.arange(len(table)) == column, -np.inf, table)
    return _Range(np.take_along_axis(table, column, 1), others.max(1, keepdims=True))
