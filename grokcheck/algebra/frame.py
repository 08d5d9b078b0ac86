"""Finds the group behind a table, and the relabelling that makes the task that group's product."""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from grokcheck.algebra.group import Cyclic, Group, cyclic
from grokcheck.algebra.operations import UNDEFINED
from grokcheck.support.backends import Ints

Form = tuple[int, ...]  # a product of the operands, by their exponents: (1, -1) is a - b
MAX_ROUNDS = 400  # of filling in a table with gaps
VERIFIED_INPUTS = 2**16


@dataclass(frozen=True)
class Basis:
    """An order of tokens in which a task of two operands is addition: op(a[x], b[y]) = c[(x + y) % order]."""

    a: Ints
    b: Ints
    c: Ints

    @property
    def order(self) -> int:
        return len(self.c)


@dataclass(frozen=True, eq=False)
class Frame:
    """op(tokens[0][x], tokens[1][y], ...) = classes[x y ...], for elements x, y, ... of the group."""

    group: Group
    tokens: tuple[Ints, ...]
    classes: Ints
    p: int

    @property
    def basis(self) -> Basis | None:
        return Basis(self.tokens[0], self.tokens[1], self.classes) if self.is_cyclic and len(self.tokens) == 2 else None

    @property
    def is_cyclic(self) -> bool:
        return isinstance(self.group, Cyclic)

    @cached_property
    def element_of(self) -> Ints:
        """(operands, p): the element that each token stands for, or UNDEFINED, as for 0 in a product."""
        return np.array([_positions(tokens, self.p) for tokens in self.tokens])

    def elements(self, inputs: Ints) -> Ints:
        return self.element_of[np.arange(len(self.tokens)), inputs]

    def inputs(self, elements: Ints) -> Ints:
        return np.stack([tokens[column] for tokens, column in zip(self.tokens, elements.T, strict=True)], axis=1)

    @cached_property
    def forms(self) -> tuple[Form, ...]:
        """What a wave may be a function of: each operand first, and the product of them all last.

        Between them are the products of neighbouring operands, and in an abelian group with up to three operands,
        every sum and difference. Functions of two different forms are orthogonal, but for the real characters,
        which take the same value at a - b as at a + b.
        """
        count = len(self.tokens)
        spans = itertools.combinations(range(count + 1), 2)
        forms = [tuple(int(start <= i < end) for i in range(count)) for start, end in spans]
        if self.group.abelian and count <= 3:
            forms = [form for form in itertools.product((1, 0, -1), repeat=count) if form > (0,) * count]
        return tuple(sorted(forms, key=lambda form: (np.count_nonzero(form), min(form))))

    def word(self, form: Form, elements: Ints) -> Ints:
        """The value of a form at each row of elements."""
        factors = (x if power > 0 else self.group.invert(x) for power, x in zip(form, elements.T, strict=True) if power)
        return functools.reduce(self.group.multiply, factors)


def frame_of_table(table: Ints) -> Frame | None:
    """For sums of permutations, for products of units, and for any group's table, also with gaps."""
    p = len(table)
    if (found := _as_addition(table, np.arange(p), p)) is not None:
        return found
    units = np.flatnonzero(np.gcd(np.arange(p), p) == 1)
    defined = table != UNDEFINED
    used = np.flatnonzero(defined.any(axis=1)), np.flatnonzero(defined.any(axis=0))
    if not _absorbs(table):  # so that the units, which may form a group by chance, do not stand for the whole
        return _as_group(table, *used)
    if (powers := _powers_of_generator(p, units)) is not None and (found := _as_addition(table, powers, p)):
        return found
    return _as_group(table, *used) or _as_group(table, units, units)


def frame_of_operands(labels: Callable[..., Ints], p: int, operands: int) -> Frame | None:
    """For three or more operands: read off the first two with the others held, and verified on drawn inputs."""
    tokens = np.arange(p)
    for held in (0, 1):
        rest = [np.array([held])] * (operands - 2)
        if (pair := frame_of_table(labels(tokens[:, None], tokens, *rest))) is None:
            continue
        neutral = [x[[pair.group.identity]] for x in pair.tokens] + rest
        element_of_class = _positions(pair.classes, p + 1)  # the last entry serves the label UNDEFINED
        later = [element_of_class[labels(*neutral[:i], tokens, *neutral[i + 1 :])] for i in range(2, operands)]
        if any(not np.array_equal(np.sort(x[x >= 0]), np.arange(pair.group.order)) for x in later):
            continue
        others = (np.argsort(x)[-pair.group.order :] for x in later)
        frame = Frame(pair.group, (*pair.tokens, *others), pair.classes, p)
        drawn = np.random.default_rng(0).integers(pair.group.order, size=(VERIFIED_INPUTS, operands))
        if np.array_equal(labels(*frame.inputs(drawn).T), frame.classes[frame.word(frame.forms[-1], drawn)]):
            return frame
    return None


def _positions(values: Ints, size: int) -> Ints:
    found = np.full(size, UNDEFINED)
    found[values] = np.arange(len(values))
    return found


def _absorbs(table: Ints) -> bool:
    """Whether 0 gives one answer with everything, as in a product, so that only the units can form a group."""
    return len(np.setdiff1d(table[0], [UNDEFINED])) <= 1 or len(np.setdiff1d(table[:, 0], [UNDEFINED])) <= 1


def _powers_of_generator(p: int, units: Ints) -> Ints | None:
    """1, g, g^2, ... for the least primitive root, if there is one."""
    size = len(units)
    parts = [size // d for d in range(2, size + 1) if size % d == 0]
    roots = (g for g in units[1:].tolist() if all(pow(g, part, p) != 1 for part in parts))
    root = next(roots, None)
    return None if root is None else np.array([pow(root, x, p) for x in range(size)])


def _as_addition(table: Ints, tokens: Ints, p: int) -> Frame | None:
    """Where, counting along `tokens`, the answer is a sum of a permutation of a and a permutation of b.

    Frequencies are then those of the answer, as papers number them.
    """
    order = len(tokens)
    counted = _positions(tokens, p + 1)[table if order == p else table[np.ix_(tokens, tokens)]]
    x, y = (counted[:, 0] - counted[0, 0]) % order, (counted[0] - counted[0, 0]) % order
    if len(set(x)) < order or len(set(y)) < order:
        return None
    if not np.array_equal(counted, (x[:, None] + y + counted[0, 0]) % order):
        return None
    classes = tokens[(np.arange(order) + counted[0, 0]) % order]
    return Frame(cyclic(order), (tokens[np.argsort(x)], tokens[np.argsort(y)]), classes, p)


def _as_group(table: Ints, rows: Ints, columns: Ints) -> Frame | None:
    """Name each operand by its answer against one fixed partner. If any relabelling gives a group, this one does."""
    p, part = len(table), table[np.ix_(rows, columns)]
    classes = np.setdiff1d(part, [UNDEFINED])
    if not 2 <= len(rows) == len(columns) == len(classes):
        return None
    square = _completed(_positions(classes, p + 1)[part])
    if square is None:
        return None
    count = np.arange(len(square))
    # Where the table has an identity, take it, so that elements keep their numbers.
    row, column = np.argmax((square == count).all(axis=1)), np.argmax((count == square.T).all(axis=1))
    a, b = np.argsort(square[:, column]), np.argsort(square[row])
    group = Group(square[np.ix_(a, b)])
    if not group.structure.is_group:
        return None
    if len(generators := np.flatnonzero(group.structure.orders == group.order)):
        count, group = group.structure.powers(generators[0]), cyclic(group.order)
    return Frame(group, (rows[a[count]], columns[b[count]]), classes[count], p)


def _completed(square: Ints) -> Ints | None:
    """A Latin square, with its gaps filled as a group would fill them; None if it is not one.

    In a group's table, two rectangles that agree at three corners agree at the fourth.
    """
    order, rng = len(square), np.random.default_rng(0)
    square = np.pad(square, (0, 1), constant_values=UNDEFINED)  # so that an unknown index reads an unknown value
    for _ in range(min(MAX_ROUNDS, math.ceil(2**27 / order**2))):
        x, y = np.nonzero(square != UNDEFINED)
        column_of, row_of = np.full_like(square, UNDEFINED), np.full_like(square, UNDEFINED)
        column_of[x, square[x, y]], row_of[y, square[x, y]] = y, x
        if min((column_of != UNDEFINED).sum(), (row_of != UNDEFINED).sum()) < len(x):
            return None  # an answer stands twice in a row or a column
        a, b = np.nonzero(square[:order, :order] == UNDEFINED)
        if not len(a):
            return square[:order, :order]
        other_a, other_b, c = rng.integers(order, size=(3, len(a)))
        other_d = column_of[c, square[a, other_b]]
        other_c = row_of[other_d, square[other_a, other_b]]
        square[a, b] = square[c, column_of[other_c, square[other_a, b]]]
    return None
