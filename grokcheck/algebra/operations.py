"""The three ways to say what the answer is: an expression modulo p, a table, or a function."""

import ast
import hashlib
import inspect
import math
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grokcheck.algebra import families
from grokcheck.errors import InputError
from grokcheck.support import files
from grokcheck.support.backends import Ints, host, numeric, whole

UNDEFINED = -1
LETTERS = "abcdefgh"  # the operands
MAX_TABLE_P = 4096  # for anything that holds one number a pair
MAX_FILE_BYTES = 2**28


@dataclass(frozen=True)
class Expression:
    """Arithmetic in a, b, c, ... modulo p. Where a divisor has no inverse, there is no answer."""

    name: str

    @cached_property
    def _tree(self) -> ast.expr:
        if len(self.name) > 200:
            raise InputError("op must be an expression of at most 200 characters")
        try:
            return ast.parse(self.name.strip().replace("^", "**"), mode="eval").body
        except (SyntaxError, ValueError) as error:
            raise self._unreadable() from error

    @cached_property
    def operands(self) -> int:
        names = {node.id for node in ast.walk(self._tree) if isinstance(node, ast.Name)}
        count = max(2, len(names))
        if not names <= set(LETTERS[:count]):
            raise self._unreadable()
        return count

    def __call__(self, p: int, *operands: Ints) -> Ints:
        given = dict(zip(LETTERS, operands, strict=False))
        defined = np.ones(np.broadcast_shapes(*(x.shape for x in operands)), bool)

        def value(node: ast.expr) -> Ints:
            match node:
                case ast.Name(name):
                    return given[name] % p
                case ast.Constant(int(constant)):
                    return np.array(constant % p, np.int64)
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
            raise self._unreadable()

        answers = value(self._tree)
        return np.where(defined, answers, UNDEFINED)

    def _unreadable(self) -> InputError:
        return InputError(
            f"cannot read op {self.name!r}: give an expression such as 'a^2+a*b' or 'a+b+c', of operands in "
            "alphabetical order, integers, + - * / and ^ with a whole exponent; a group such as 'S5', 'D59' or "
            "'Z2xZ6'; or a table's .npy file"
        )


@dataclass(frozen=True)
class Tabulated:
    """An answer for each input. Two are equal if their answers are."""

    name: str = field(compare=False)
    table: Ints = field(compare=False, repr=False)
    digest: str = field(init=False)

    def __post_init__(self) -> None:
        content = repr(self.table.shape).encode() + self.table.astype("<i4").tobytes()
        object.__setattr__(self, "digest", hashlib.sha256(content).hexdigest())

    @property
    def operands(self) -> int:
        return self.table.ndim

    def __call__(self, p: int, *operands: Ints) -> Ints:
        return np.asarray(self.table[tuple(x % p for x in operands)])


@dataclass(frozen=True)
class Computed:
    """A user's function of one integer array an operand."""

    name: str
    function: Callable[..., object]
    operands: int

    def __call__(self, p: int, *operands: Ints) -> Ints:
        spread = np.broadcast_arrays(*operands)
        try:
            answers = host(self.function(*(x.ravel() % p for x in spread)))
        except (Exception, SystemExit) as error:
            advice = "it gets whole arrays, so write a choice with np.where"
            raise InputError(f"op raised {type(error).__name__}: {error}; {advice}") from error
        if answers.shape != (spread[0].size,):
            raise InputError(f"op must give one answer for each of {spread[0].size} inputs, not shape {answers.shape}")
        return _answers("op", answers, p, "reduce it modulo p").reshape(spread[0].shape)


Operation = Expression | Tabulated | Computed


def operation(op: object) -> Operation:
    """From an expression, a group's name, a table, a table's .npy file, or a function."""
    if isinstance(op, Operation):
        return op
    if isinstance(op, os.PathLike) or (isinstance(op, str) and op.lower().endswith(".npy")):
        return _tabulated(Path(op).name, read_array(op))
    if isinstance(op, str):
        return Tabulated(op.strip(), families.named_table(op)) if families.is_name(op) else Expression(op)
    if callable(op):
        return Computed(f"the function {getattr(op, '__name__', 'op').strip('<>')}", op, _arguments(op))
    return _tabulated("the table", op)


def read_array(file: files.PathLike) -> NDArray[Any]:
    path = files.readable(file, MAX_FILE_BYTES)
    try:
        with path.open("rb") as stream:
            return np.lib.format.read_array(stream, allow_pickle=False)
    except (ValueError, MemoryError) as error:
        raise InputError(f"{path}: not an array from np.save ({error})") from error


def _tabulated(name: str, values: object) -> Tabulated:
    what = "op" if name == "the table" else f"op {name}"
    try:
        table = host(values)
    except InputError as error:
        raise InputError(f"{what} is no table: its rows differ in length") from error
    if not 2 <= table.ndim <= len(LETTERS) or len(set(table.shape)) > 1 or not 2 <= len(table) <= MAX_TABLE_P:
        raise InputError(f"{what} must be an (n, n) table with n from 2 to {MAX_TABLE_P:,}, not shape {table.shape}")
    return Tabulated(name, _answers(what, table, len(table), "number the elements from 0"))


def _answers(what: str, values: NDArray[Any], p: int, advice: str) -> Ints:
    if values.dtype == bool:
        raise InputError(f"{what} gives True and False, not answers; a mask of inputs goes in domain")
    answers = whole(what, numeric(what, values, values.ndim))
    if (outside := (answers < UNDEFINED) | (answers >= p)).any():
        raise InputError(f"{what} gives {answers[outside][0]}, but an answer is 0 to {p - 1}, or -1 for none; {advice}")
    return answers


def _arguments(function: Callable[..., object]) -> int:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return 2
    if any(x.kind == x.VAR_POSITIONAL for x in parameters):
        return 2
    count = sum(x.default is x.empty and x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD) for x in parameters)
    if not 2 <= count <= len(LETTERS) or "p" in (x.name for x in parameters if x.default is x.empty):
        raise InputError(f"a function for op takes one array an operand, 2 to {len(LETTERS)} of them, and nothing else")
    return count


def _power(base: Ints, exponent: int, p: int) -> Ints:
    """base^exponent modulo p, with 0 for an inverse that does not exist."""
    distinct, where = np.unique(base, return_inverse=True)
    powers = [pow(x, exponent, p) if exponent >= 0 or math.gcd(x, p) == 1 else 0 for x in distinct.tolist()]
    return np.array(powers, np.int64)[where].reshape(np.shape(base))
