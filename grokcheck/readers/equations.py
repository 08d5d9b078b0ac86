"""Data written as text, such as `3 + 5 = 8` or `(3 * 5) mod 7 = 1`."""

import re
from collections.abc import Iterable

from grokcheck.errors import InputError

_BESIDE = re.compile(r"<[^<>]*>|(mod(ulo)?|%)[\s_]*(\d+|p)|(\^|\*\*)\s*\d+", re.IGNORECASE)  # tokens, modulus, powers
_INTEGER = re.compile(r"(?:(?:^|(?<=[-+*/(]))\s*(-))?(\d+)")
_EQUATION = re.compile(r"\d[^=\d]+\d[^=]*=")


def is_equation(line: object) -> bool:
    return isinstance(line, str) and line.count("=") == 1 and bool(_EQUATION.search(line))


def parse(lines: Iterable[tuple[int, str]], operands: int) -> list[list[int]]:
    """The operands of each numbered line, then its answer if it has one."""
    rows: list[list[int]] = []
    for number, line in lines:
        left, equals, right = _BESIDE.sub(" ", line).partition("=")
        inputs, answers = ([int(sign + digits) for sign, digits in _INTEGER.findall(side)] for side in (left, right))
        if not equals or len(inputs) != operands or len(answers) > 1:
            raise InputError(f"line {number} is not an equation in {operands} operands: {line[:40]!r}")
        if rows and len(rows[0]) != operands + len(answers):
            raise InputError(f"line {number} has {'an' if answers else 'no'} answer, unlike the first")
        rows.append(inputs + answers)
    return rows
