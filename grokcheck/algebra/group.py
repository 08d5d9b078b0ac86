"""Finite groups, and the real irreducible components of the functions on them.

The components of Z_n are its frequencies. The constant function is never counted as one.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from grokcheck.algebra import naming
from grokcheck.algebra.structure import Structure
from grokcheck.support.backends import Floats, Ints

SEPARATION = 1e3  # the least ratio of a gap between two components' eigenvalues to the scatter within one


@dataclass(frozen=True)
class Component:
    """The span of one real irreducible representation's matrix entries."""

    name: str
    size: int  # its dimension: 2 for a frequency, and d^2 for a real representation by d x d matrices
    frequency: int | None = None  # in a cyclic group


class Group:
    """Elements are 0..order-1. `table` must be a group's; `structure.is_group` tells."""

    def __init__(self, table: Ints) -> None:
        self.order = len(table)
        self.structure = Structure(table)

    @property
    def identity(self) -> int:
        return self.structure.identity

    @property
    def abelian(self) -> bool:
        return self.structure.abelian

    def multiply(self, x: Ints, y: Ints) -> Ints:
        return np.asarray(self.structure.table[x, y])

    def invert(self, x: Ints) -> Ints:
        return self.structure.inverse[x]

    @cached_property
    def _spaces(self) -> dict[str, Floats]:
        return naming.named(self.structure, _isotypic_spaces(self.structure))

    @cached_property
    def components(self) -> tuple[Component, ...]:
        return tuple(Component(name, len(rows)) for name, rows in self._spaces.items())

    @cached_property
    def basis(self) -> Floats:
        """Orthonormal rows, (order - 1, order), that span the functions of mean zero."""
        return np.concatenate(list(self._spaces.values()))

    @cached_property
    def sizes(self) -> Ints:
        return np.array([component.size for component in self.components])

    @cached_property
    def owner(self) -> Ints:
        """The component that each row of `basis` belongs to."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def pool(self, by_row: Floats) -> Floats:
        """Add up, component by component, an array that has a row for each row of `basis`."""
        return np.asarray(np.equal.outer(np.arange(len(self.sizes)), self.owner) @ by_row)

    def power(self, columns: Floats) -> Floats:
        """The (components, n) power of n functions on the group. It sums to their power about their means."""
        return self.pool(np.square(self.basis @ columns))

    @cached_property
    def kernels(self) -> Floats:
        """(components, order): the weighted characters. Projecting on a component is convolution with its row."""
        return self.pool(self.basis * self.basis[:, [self.identity]])

    def project(self, columns: Floats, components: Ints) -> Floats:
        """The part of each function that lies in these components."""
        rows = self.basis[np.isin(self.owner, components)]
        return np.asarray(rows.T @ (rows @ columns))

    def representation(self, component: int) -> Floats:
        """(order, d, d) orthogonal matrices: the real irreducible representation behind a component.

        Multiplication on the right commutes with that on the left, so an eigenspace of a random symmetric sum of
        right multiplications is the smallest space that the left ones keep.
        """
        rows, table, inverse = self.basis[self.owner == component], self.structure.table, self.structure.inverse
        weights = np.random.default_rng(0).standard_normal(self.order)
        values, vectors = np.linalg.eigh(rows @ (weights + weights[inverse])[table[inverse]] @ rows.T)
        space = rows.T @ vectors[:, np.abs(values - values[0]) < 1e-9 * self.order]
        return np.asarray(space[table].transpose(0, 2, 1) @ space)


class Cyclic(Group):
    """Addition modulo `order`, whose components are known without a table."""

    identity = 0
    abelian = True

    def __init__(self, order: int) -> None:
        self.order = order

    @cached_property
    def structure(self) -> Structure:  # type: ignore[override]
        return Structure(self.multiply(np.arange(self.order)[:, None], np.arange(self.order)))

    def multiply(self, x: Ints, y: Ints) -> Ints:
        return (x + y) % self.order

    def invert(self, x: Ints) -> Ints:
        return -x % self.order

    @cached_property
    def components(self) -> tuple[Component, ...]:
        frequencies = range(1, self.order // 2 + 1)
        return tuple(Component(f"frequency {k}", 1 if 2 * k == self.order else 2, k) for k in frequencies)

    @cached_property
    def owner(self) -> Ints:
        """The cosines come first, and then the sines, of which frequency order/2 has none."""
        return np.concatenate([np.arange(self.order // 2), np.arange((self.order - 1) // 2)])

    @cached_property
    def basis(self) -> Floats:
        half, angles = self.order // 2, 2 * np.pi * np.arange(self.order) / self.order
        turns = np.outer(self.owner + 1, np.arange(self.order)) % self.order
        waves = np.concatenate([np.cos(angles)[turns[:half]], np.sin(angles)[turns[half:]]])
        return np.asarray(waves * np.sqrt(self.sizes[self.owner] / self.order)[:, None])

    def pool(self, by_row: Floats) -> Floats:
        pooled, sines = by_row[: self.order // 2].copy(), by_row[self.order // 2 :]
        pooled[: len(sines)] += sines
        return pooled


cyclic = lru_cache(maxsize=4)(Cyclic)  # a basis is built once for all the models of one modulus


def _isotypic_spaces(group: Structure) -> list[Floats]:
    """Orthonormal rows for each component: the eigenspaces of z(x y^-1), for a random z that is constant on
    each conjugacy class and its inverses. There are as many as such classes, so a chance meeting of two
    eigenvalues shows, and z is drawn again."""
    classes = np.minimum(group.conjugacy, group.conjugacy[group.inverse])
    count, quotients = len(np.unique(classes)), group.table[:, group.inverse]
    for seed in range(10):
        values, vectors = np.linalg.eigh(np.random.default_rng(seed).standard_normal(group.order)[classes][quotients])
        gaps = np.diff(values)
        widest = np.argsort(-gaps)
        scatter = max(gaps[widest[count - 1 :]].max(initial=0), 1e-12)
        if gaps[widest[count - 2]] > SEPARATION * scatter:
            spaces = np.split(vectors.T, np.sort(widest[: count - 1]) + 1)
            return [rows for rows in spaces if np.abs(rows.sum(axis=1)).max() < 0.5]  # all but the constant
    raise ArithmeticError(f"cannot tell apart the components of this group of order {group.order}")
