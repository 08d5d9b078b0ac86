"""The smallest lattice of phases on which every phased term of a neuron sums to zero.

A lattice is a finite subgroup of the torus. A term cancels on it unless its signature is one of the lattice's
relations: the whole vectors whose product with every point is a multiple of 2 pi. Relations form a subgroup
of Z^n whose index is the number of points, so the search runs through Hermite normal forms by index.
"""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from grokcheck.support.backends import Ints, Mask

Vector = tuple[int, ...]
WORK = 30_000_000  # numbers that the exhaustive search may handle, about a second's worth
STEP_COST = 4000  # what one step costs beside its arrays, in the same unit
COMPARED = 16  # lattices of the least size, of which the simplest is kept


@dataclass(frozen=True)
class Lattice:
    """The phases 2 pi x / size, for x in the group that `generators` span modulo `size`."""

    size: int
    generators: tuple[Vector, ...]
    least: int  # no lattice with fewer points works; equal to `size` if the search finished

    @cached_property
    def points(self) -> Ints:
        """Of shape (size, operands)."""
        return np.array(sorted(_span(self.generators, self.size)))


def signature(form: Vector, lock: Vector) -> Vector:
    """The coefficients of the input phases in a term, where the read-out's phase is `lock` times those."""
    return tuple(own + form[-1] * locked for own, locked in zip(form[:-1], lock, strict=True))


def smallest(signatures: Iterable[Vector]) -> Lattice:
    """For the signatures that are not zero."""
    return _smallest(tuple(sorted({x for x in signatures if any(x)})))


@lru_cache
def _smallest(signatures: tuple[Vector, ...]) -> Lattice:
    search = _Search(np.array(signatures))
    for size in itertools.count(1):
        try:
            found = [_dual(basis) for basis in itertools.islice(search.bases(len(signatures[0]), size), COMPARED)]
        except _Spent:
            return _geometric(search.signatures, size)
        if found:
            return Lattice(size, min(found, key=lambda generators: (len(generators), generators)), size)
    raise AssertionError


class _Spent(Exception):
    """The search has used up its work."""


class _Search:
    def __init__(self, signatures: Ints) -> None:
        self.signatures, self.work = signatures, 0
        self.known: dict[tuple[int, int], list[Ints]] = {(0, 1): [np.zeros((0, 0), np.int64)]}
        # Those whose last non-zero entry is at each place. The first k rows of a basis decide the first k groups.
        ends = [(signatures[:, k] != 0) & ~signatures[:, k + 1 :].any(axis=1) for k in range(signatures.shape[1])]
        self.ending = [signatures[here, : k + 1] for k, here in enumerate(ends)]

    def bases(self, rank: int, index: int) -> Iterator[Ints]:
        """Each lower triangular basis of this rank and index whose span holds no signature."""
        for diagonal in (d for d in range(1, index + 1) if index % d == 0 and rank):
            key = rank - 1, index // diagonal
            if key not in self.known:
                self.known[key] = list(self.bases(*key))
            threats = self.ending[rank - 1][self.ending[rank - 1][:, -1] % diagonal == 0]
            for above in self.known[key]:
                rows = _residues(above)
                self.work += STEP_COST + rows.size * len(threats)
                if self.work > WORK:
                    raise _Spent
                left = threats[:, :-1] - threats[:, -1:] // diagonal * rows[:, None]
                for row in rows[~_spanned(left, above).any(axis=1)]:
                    basis = np.zeros((rank, rank), np.int64)
                    basis[:-1, :-1], basis[-1] = above, (*row, diagonal)
                    yield basis


def _residues(basis: Ints) -> Ints:
    return np.array(list(itertools.product(*map(range, basis.diagonal()))), np.int64)


def _spanned(vectors: Ints, basis: Ints) -> Mask:
    for k in reversed(range(len(basis))):
        vectors = vectors - vectors[..., k : k + 1] // basis[k, k] * basis[k]
    return np.asarray(~vectors.any(axis=-1))


def _dual(basis: Ints) -> tuple[Vector, ...]:
    """Few and small generators of the lattice that has these relations."""
    size = int(basis.diagonal().prod())
    columns = np.rint(size * np.linalg.inv(basis)).astype(np.int64).T % size
    points = sorted(_span(tuple(map(tuple, columns.tolist())), size), key=lambda x: (math.gcd(size, *x), x))
    generators = [points[0]]
    while len(spanned := _span(generators, size)) < size:
        generators.append(next(point for point in points if point not in spanned))
    return tuple(generators)


def _span(generators: Iterable[Vector], size: int) -> set[Vector]:
    generators = list(generators)
    points = {(0,) * len(generators[0])}
    for step in generators:
        turns = range(size // math.gcd(size, *step))
        points = {
            tuple((x + i * y) % size for x, y in zip(point, step, strict=True)) for point in points for i in turns
        }
    return points


def _geometric(signatures: Ints, least: int) -> Lattice:
    """The smallest lattice generated by some (1, g, g^2, ...). One exists, since a large g reads off digits."""
    for size in itertools.count(least):
        steps = np.array([[pow(g, k, size) for k in range(signatures.shape[1])] for g in range(size)])
        works = (steps @ signatures.T % size).all(axis=1)
        if works.any():
            return Lattice(size, (tuple(steps[works.argmax()].tolist()),), least)
    raise AssertionError
