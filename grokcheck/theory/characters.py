"""A finite group's irreducible characters in exact arithmetic, from its table alone (Burnside's method)."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import sympy

from grokcheck.algebra.families import named_table
from grokcheck.algebra.structure import Structure


@dataclass(frozen=True)
class Characters:
    classes: tuple[int, ...]  # the first element of each conjugacy class; the identity's comes first
    class_sizes: tuple[int, ...]
    values: sympy.ImmutableMatrix  # a row for each character, and a column for each class

    @property
    def degrees(self) -> sympy.ImmutableMatrix:
        return self.values[:, 0].T

    def weighted_sum(self, weights: sympy.ImmutableMatrix | None = None) -> list[sympy.Expr]:
        """At each class, the sum of weight * character / order. The weights are the degrees unless given."""
        summed = (self.degrees if weights is None else weights) * self.values / sum(self.class_sizes)
        return [sympy.simplify(value) for value in summed]


@cache
def characters(name: str) -> Characters:
    """Sums over conjugacy classes commute, and each character gives a common eigenvector of multiplying by them.
    Its scale comes from its having norm one, and so owes nothing to the sum that it is then used in."""
    group = Structure(named_table(name))
    firsts, kind, sizes = np.unique(group.conjugacy, return_inverse=True, return_counts=True)
    # products[i, j, k]: the ways to write class k's first element as one of class i times one of class j.
    products = np.zeros((len(firsts),) * 3, int)
    for k, element in enumerate(firsts):
        np.add.at(products[..., k], (kind, kind[group.table[group.inverse, element]]), 1)
    generic = sympy.Matrix(np.tensordot(group.order ** np.arange(len(firsts)), products, 1))
    rows = []
    for _, multiplicity, (vector, *_) in generic.eigenvects():
        if multiplicity > 1:
            raise ArithmeticError(f"two characters of {name} share an eigenvalue")
        shape = [sympy.radsimp(x / (vector[0] * int(size))) for x, size in zip(vector, sizes, strict=True)]
        norm = sympy.simplify(sum(int(size) * abs(x) ** 2 for x, size in zip(shape, sizes, strict=True)) / group.order)
        rows.append([sympy.simplify(x / sympy.sqrt(norm)) for x in shape])
    return Characters(tuple(firsts.tolist()), tuple(sizes.tolist()), sympy.ImmutableMatrix(rows))
