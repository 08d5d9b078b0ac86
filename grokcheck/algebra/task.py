"""A task is an arithmetic expression in a and b, read modulo p."""

import ast
import math
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from grokcheck.errors import InputError, integer
from grokcheck.support.backends import Ints, Mask, host, numeric, whole

MAX_P = 2**31 - 1  # products of two residues fit in int64
MAX_TABLE_P = 4096  # for anything that holds one number a pair
UNDEFINED = -1
COMMON_OPERATIONS = (
    *("a+b", "a-b", "b-a", "a*b", "a/b", "b/a", "a^2+b^2", "a^2-b^2", "a^2+b", "a+b^2", "(a+b)^2"),
    *("a^3+b^3", "a^2+a*b+b^2", "a^2+a*b+b^2+a", "a^3+a*b", "a^3+a*b^2+b", "a^3+a*b^2+a", "a*b+a+b"),
    *("a+b+1", "a+b-1", "a+2*b", "2*a+b", "-a-b"),
)


@dataclass(frozen=True)
class Basis:
    """An order of tokens in which the task is addition: op(a[x], b[y]) = c[(x + y) % order]."""

    a: Ints
    b: Ints
    c: Ints

    @property
    def order(self) -> int:
        return len(self.c)


@dataclass(frozen=True)
class Task:
    """Pairs whose divisor has no inverse modulo p, such as b = 0 in a/b, are outside the task."""

    p: int
    op: str = "a+b"

    def __post_init__(self) -> None:
        object.__setattr__(self, "p", integer("p", self.p, 2, MAX_P))
        self.labels(np.zeros(1, np.int64), np.zeros(1, np.int64))

    @cached_property
    def _tree(self) -> ast.expr:
        if not isinstance(self.op, str) or len(self.op) > 200:
            raise InputError("op must be an expression in a and b of at most 200 characters")
        try:
            return ast.parse(self.op.strip().replace("^", "**"), mode="eval").body
        except (SyntaxError, ValueError) as error:
            raise _bad_operation(self.op) from error

    def labels(self, a: Ints, b: Ints) -> Ints:
        """The answer for each pair, or UNDEFINED."""
        p = self.p
        defined = np.ones(np.broadcast_shapes(a.shape, b.shape), bool)

        def value(node: ast.expr) -> Any:
            match node:
                case ast.Name("a" | "b" as name):
                    return (a if name == "a" else b) % p
                case ast.Constant(int(constant)):
                    return np.int64(constant % p)
                case ast.UnaryOp(ast.USub(), operand):
                    return -value(operand) % p
                case ast.BinOp(left, ast.Add(), right):
                    return (value(left) + value(right)) % p
                case ast.BinOp(left, ast.Sub(), right):
                    return (value(left) - value(right)) % p
                case ast.BinOp(left, ast.Mult(), right):
                    return value(left) * value(right) % p
                case ast.BinOp(left, ast.Pow(), ast.Constant(int(exponent))):
                    return _power(value(left), exponent, p)
                case ast.BinOp(left, ast.Div(), right):
                    inverse = _power(value(right), -1, p)
                    defined[...] &= inverse != 0
                    return value(left) * inverse % p
            raise _bad_operation(self.op)

        answers = value(self._tree)
        return np.where(defined, answers, UNDEFINED)

    @cached_property
    def table(self) -> Ints:
        """The (p, p) table of labels."""
        if self.p > MAX_TABLE_P:
            raise InputError(f"p = {self.p:,} is over the limit of {MAX_TABLE_P:,} for work on every pair")
        table = self.labels(np.arange(self.p)[:, None], np.arange(self.p)[None, :])
        if (table == UNDEFINED).all():
            raise InputError(f"{self.op} is defined for no pair modulo {self.p}")
        return table

    @cached_property
    def domain(self) -> Mask:
        return np.not_equal(self.table, UNDEFINED)

    @cached_property
    def basis(self) -> Basis | None:
        """Found from the table: for sums of permutations, and by discrete logarithm for products."""
        if (additive := _as_addition(self.table)) is not None:
            return additive
        powers = _powers_of_generator(self.p)
        if powers is None:
            return None
        logarithm = np.full(self.p + 1, UNDEFINED)  # the last entry serves the label UNDEFINED
        logarithm[powers] = np.arange(self.p - 1)
        found = _as_addition(logarithm[self.table[np.ix_(powers, powers)]])
        return found and Basis(powers[found.a], powers[found.b], powers[found.c])

    def name(self, a: int, b: int) -> str:
        """A pair as people write it: 9+9, or (9, 9) for a longer expression."""
        simple = re.fullmatch(r"a([-+*/])b", self.op.replace(" ", ""))
        return f"{a}{simple[1]}{b}" if simple else f"({a}, {b})"

    def mask(self, pairs: Any) -> Mask:
        """A (p, p) mask from a boolean mask, or from rows of (a, b) or (a, b, label)."""
        p = self.p
        given = host(list(pairs) if isinstance(pairs, set | frozenset) else pairs)
        if given.dtype == bool and given.shape == (p, p):
            return np.asarray(given & self.domain)
        if given.dtype == bool or given.ndim != 2 or given.shape[1] not in (2, 3) or not len(given):
            raise InputError(f"train must be (n, 2) pairs or a ({p}, {p}) boolean mask, not shape {given.shape}")
        rows = whole("train", numeric("train", given, 2))
        a, b = rows[:, 0], rows[:, 1]
        outside = (a < 0) | (a >= p) | (b < 0) | (b >= p)
        if outside.any():
            raise InputError(f"train holds {rows[outside][0].tolist()}, outside 0..{p - 1}; is p right?")
        if rows.shape[1] == 3 and np.mean(rows[:, 2] == self.table[a, b]) <= 0.5:
            raise InputError(f"train has three columns that are not a, b and {self.op}; give the pairs alone")
        mask = np.zeros((p, p), bool)
        mask[a, b] = True
        return mask & self.domain

    def other_fit(self, a: Ints, b: Ints, answers: Ints) -> tuple[str, float] | None:
        """Another common operation that explains most of the answers, and more than this one does."""
        some = np.random.default_rng(0).choice(len(a), min(len(a), 1024), replace=False)

        def share(op: str, rows: Any) -> float:
            labels = Task(self.p, op).labels(a[rows], b[rows])
            defined = labels != UNDEFINED
            return float(np.mean((labels == answers[rows])[defined])) if defined.mean() > 0.25 else 0.0

        best = max(COMMON_OPERATIONS, key=lambda op: share(op, some))
        fit = share(best, ...)
        return (best, fit) if fit > max(0.5, share(self.op, ...)) else None


def twin_free(train: Mask) -> Mask:
    """The pairs with neither (a, b) nor (b, a) in training."""
    return ~(train | train.T)


def _bad_operation(op: str) -> InputError:
    return InputError(
        f"cannot read op {op!r}: use a, b, integers, + - * / and ^ with a whole exponent, such as 'a^2+a*b'"
    )


def _power(base: Any, exponent: int, p: int) -> Any:
    """base^exponent modulo p, with 0 for an inverse that does not exist."""
    distinct, where = np.unique(base, return_inverse=True)
    powers = [pow(x, exponent, p) if exponent >= 0 or math.gcd(x, p) == 1 else 0 for x in distinct.tolist()]
    return np.array(powers, np.int64)[where].reshape(np.shape(base))


def _powers_of_generator(p: int) -> Ints | None:
    """1, g, g^2, ... for the least primitive root of an odd prime."""
    if any(p % d == 0 for d in range(2, math.isqrt(p) + 1)):
        return None
    for g in range(2, p):
        powers = [pow(g, x, p) for x in range(p - 1)]
        if len(set(powers)) == p - 1:
            return np.array(powers)
    return None


def _as_addition(table: Ints) -> Basis | None:
    order = len(table)
    x, y = (table[:, 0] - table[0, 0]) % order, (table[0] - table[0, 0]) % order
    if len(set(x)) < order or len(set(y)) < order:
        return None
    if not np.array_equal(table, (x[:, None] + y + table[0, 0]) % order):
        return None
    return Basis(np.argsort(x), np.argsort(y), (np.arange(order) + table[0, 0]) % order)
