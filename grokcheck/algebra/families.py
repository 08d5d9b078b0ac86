"""The tables of named groups. docs/tasks.md gives the order of their elements."""

import functools
import itertools
import math
import re

import numpy as np

from grokcheck.errors import InputError
from grokcheck.support.backends import Ints

MAX_ORDER = 4096
_FACTOR = r"([SADQZC])_?(\d{1,9})"
_TIMES = r"\s*[x*\u00d7]\s*"


def is_name(text: str) -> bool:
    return bool(re.fullmatch(rf"{_FACTOR}({_TIMES}{_FACTOR})*", text.strip()))


@functools.lru_cache(maxsize=4)
def named_table(name: str) -> Ints:
    """The table of "S5", "A5", "D59", "Q8", "Z12", or a direct product such as "Z2xZ6"."""
    factors = [(letter, int(n)) for letter, n in re.findall(_FACTOR, name)]
    if not 2 <= math.prod(_order(*factor) for factor in factors) <= MAX_ORDER:
        raise InputError(f"a group must have from 2 to {MAX_ORDER:,} elements, and {name} does not")
    table = functools.reduce(_direct_product, (_table(*factor) for factor in factors))
    table.flags.writeable = False
    return table


def _order(letter: str, n: int) -> int:
    if n < (2 if letter == "A" else 1) or (letter == "Q" and (n < 8 or n % 4)):
        raise InputError(f"there is no group {letter}{n}; D59 has 118 elements, and Q takes its order: Q8, Q12, Q16")
    return {"S": math.factorial(min(n, 9)), "A": math.factorial(min(n, 9)) // 2, "D": 2 * n}.get(letter, n)


def _table(letter: str, n: int) -> Ints:
    if letter in "SA":
        return _permutations(n, even_only=letter == "A")
    if letter == "D":
        return _flipped_cycle(n, square_of_flip=0)
    if letter == "Q":
        return _flipped_cycle(n // 2, square_of_flip=n // 4)
    return np.add.outer(np.arange(n), np.arange(n)) % n


def _permutations(n: int, *, even_only: bool) -> Ints:
    """In lexicographic order, with (a b)(i) = a(b(i))."""
    elements = np.array(list(itertools.permutations(range(n))))
    if even_only:
        inversions = np.triu(elements[:, :, None] > elements[:, None, :]).sum(axis=(1, 2))
        elements = elements[inversions % 2 == 0]
    places = n ** np.arange(n)[::-1]
    codes = elements @ places
    return np.array([np.searchsorted(codes, a[elements] @ places) for a in elements])


def _flipped_cycle(n: int, square_of_flip: int) -> Ints:
    """r^i s^j at i + n j, where r^n = 1, s r = r^-1 s and s^2 is the given power of r."""
    flips, turns = np.divmod(np.arange(2 * n), n)
    turn = turns[:, None] + (1 - 2 * flips[:, None]) * turns + square_of_flip * (flips[:, None] & flips)
    return np.asarray(turn % n + n * (flips[:, None] ^ flips))


def _direct_product(first: Ints, second: Ints) -> Ints:
    """(x, y) at x * len(second) + y."""
    size = len(first) * len(second)
    return (first[:, None, :, None] * len(second) + second[None, :, None, :]).reshape(size, size)
