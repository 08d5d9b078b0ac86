"""The formula that a model's logits follow, from their key components."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from grokcheck.algebra.frame import Frame
from grokcheck.algebra.operations import LETTERS
from grokcheck.support.backends import Ints
from grokcheck.views.logits import Logits

if TYPE_CHECKING:
    from grokcheck.neurons.formula import Expr

DIGITS = 4


@dataclass(frozen=True)
class Formula:
    expression: "Expr"  # in the operands and the class
    margin: float  # its value at the right class, less its largest at a wrong one
    notation: str  # what its symbols stand for


def formula(logits: Logits) -> Formula:
    import sympy

    frame, keys = logits.frame, logits.keys
    group, amplitudes = frame.group, logits.amplitudes[keys]
    profile = logits.fitted_profile
    margin = profile[group.identity] - np.delete(profile, group.identity).max()
    *operands, answer = sympy.symbols(list((LETTERS + "y")[: len(frame.tokens) + 1]))
    notation = f"{answer} is the class"
    if frame.is_cyclic:
        places = [_place(frame, tokens, x) for tokens, x in zip(frame.tokens, operands, strict=True)]
        offset = sympy.Add(*places) - _place(frame, frame.classes, answer)
        turns = (sympy.Rational(2 * (int(k) + 1), group.order) for k in keys)
        waves = [sympy.cos(sympy.Mul(turn * sympy.pi, offset), evaluate=False) for turn in turns]
        notation += _notation(frame, [*operands, answer], {call.func.__name__ for call in offset.atoms(sympy.Function)})
    else:
        product = sympy.Mul(*(sympy.Symbol(x.name, commutative=False) for x in operands))
        quotient = product * sympy.Symbol(answer.name, commutative=False) ** -1
        names = (re.sub(r"\W+", "_", group.components[k].name).strip("_") for k in keys)
        waves = [sympy.Function(f"chi_{name}")(quotient) for name in names]
        notation += ", tokens stand for their elements, and each chi is a character scaled to 1 at the identity"
    terms = (sympy.Float(float(f"{x:.{DIGITS}g}"), DIGITS) * wave for x, wave in zip(amplitudes, waves, strict=True))
    return Formula(sympy.Add(*terms), float(margin), notation)


def _place(frame: Frame, tokens: Ints, symbol: "Expr") -> "Expr":
    """The element that a token stands for: linear in it, or in its discrete logarithm, or else just named."""
    import sympy

    order = len(tokens)
    counts = {symbol: np.arange(order)} if order == frame.p else {}
    if order < frame.p and (root := _root(frame)):
        counts = {sympy.Function("ind")(symbol): np.array([pow(root, x, frame.p) for x in range(order)])}
    for variable, counted in counts.items():
        if np.array_equal(np.sort(counted), np.sort(tokens)):
            elements = np.argsort(tokens)[np.searchsorted(np.sort(tokens), counted)]
            start, step = int(elements[0]), int(elements[1] - elements[0]) % order
            if np.array_equal(elements, (start + step * np.arange(order)) % order):
                return (step - order * (2 * step > order)) * variable + start
    return sympy.Function(f"n_{symbol}")(symbol)


def _root(frame: Frame) -> int | None:
    import sympy

    root = sympy.primitive_root(frame.p)
    return int(root) if root and sympy.totient(frame.p) == frame.group.order else None


def _notation(frame: Frame, symbols: list["Expr"], functions: set[str]) -> str:
    logarithm = f", and ind is the discrete logarithm to base {_root(frame)}" if "ind" in functions else ""
    cycles = dict(zip(map(str, symbols), (*frame.tokens, frame.classes), strict=True))
    listed = [f"n_{x} counts from 0 along {_listed(cycle)}" for x, cycle in cycles.items() if f"n_{x}" in functions]
    return logarithm + "".join(f"; {text}" for text in listed)


def _listed(tokens: Ints) -> str:
    return ", ".join(map(str, tokens))
