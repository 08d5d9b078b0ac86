"""An activation as a SymPy expression in z. The text is parsed, and never run."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import lru_cache, partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import sympy as sp

from grokcheck.errors import InputError, unknown

Expr = Any  # SymPy has no type annotations
Number = TypeVar("Number")
z = sp.Symbol("z", real=True)
MAX_LENGTH, MAX_DEGREE, MAX_CALLS = 200, 24, 6
MAX_EXPANDED = 200  # terms, where like ones cannot be collected
MAX_IRRATIONAL = 32  # terms of a polynomial with such coefficients as pi, each of which a closed form must carry
SMALLEST, LARGEST = 1e-12, 1e12  # a number in the text, unless it is 0


def _relu(x: Expr) -> Expr:
    return (x + sp.Abs(x)) / 2


def _sigmoid(x: Expr) -> Expr:
    return (1 + sp.tanh(x / 2)) / 2


# Written so that even and odd parts fall apart by expansion alone.
FUNCTIONS: dict[str, Callable[[Expr], Expr]] = {
    "square": lambda x: x**2,
    "linear": lambda x: x,
    "relu": _relu,
    "gelu": lambda x: x * (1 + sp.erf(x / sp.sqrt(2))) / 2,
    "gelu_tanh": lambda x: x * (1 + sp.tanh(sp.sqrt(2 / sp.pi) * (x + sp.Rational("0.044715") * x**3))) / 2,
    "silu": lambda x: x * _sigmoid(x),
    "elu": lambda x: _relu(x) + sp.exp(-_relu(-x)) - 1,
    "sigmoid": _sigmoid,
    "softplus": lambda x: x / 2 + sp.log(sp.exp(x / 2) + sp.exp(-x / 2)),
    "abs": sp.Abs,
    **{name: getattr(sp, name) for name in ("tanh", "erf", "exp", "log", "sqrt", "sin", "cos")},
}
_OF_TWO: dict[str, Callable[[Expr, Expr], Expr]] = {
    "max": lambda x, y: y + _relu(x - y),
    "min": lambda x, y: x - _relu(x - y),
}
_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}
_GRAMMAR = "use z, numbers, pi, + - * / and ^ with a whole exponent, and functions, as in 'relu(z - 1/2)^2'"


class Piece(NamedTuple):
    """An interval on which a function has no kink, and its formula there."""

    low: Expr
    high: Expr
    formula: Expr


def parse(text: object) -> Expr:
    """A function's name, such as "relu", or an expression in z."""
    if not isinstance(text, str) or len(text) > MAX_LENGTH:
        raise InputError(f"activation must be a name or an expression in z, of at most {MAX_LENGTH} characters")
    return _parse(text.strip())


@lru_cache
def _parse(text: str) -> Expr:
    if (name := text.lower().replace("-", "_")) in FUNCTIONS:
        return FUNCTIONS[name](z)
    try:
        tree = ast.parse(source := text.replace("^", "**"), mode="eval").body
    except (SyntaxError, ValueError) as error:
        raise InputError(f"cannot read activation {text!r}: {_GRAMMAR}") from error
    if _size(tree) > MAX_DEGREE or sum(isinstance(node, ast.Call) for node in ast.walk(tree)) > MAX_CALLS:
        raise InputError(f"activation {text!r} is over the limit of degree {MAX_DEGREE} and {MAX_CALLS} functions")
    formula = _convert(tree, source)
    if formula.has(sp.zoo, sp.nan, sp.oo, sp.I, sp.re, sp.im):
        raise InputError(f"activation {text!r} is not a real function")
    return formula


def _size(node: ast.expr, number: int = 0) -> int:
    """A bound on the degree, taken before any power is worked out. Under a power, a number counts as z does."""
    match node:
        case ast.BinOp(base, ast.Pow(), ast.Constant(int(n)) | ast.UnaryOp(ast.USub(), ast.Constant(int(n)))):
            variable = any(isinstance(x, ast.Name) and x.id == "z" for x in ast.walk(base))
            return max(n, 1) * max(1, _size(base, int(not variable)))
        case ast.BinOp(left, op, right):
            sizes = _size(left, number), _size(right, number)
            return sum(sizes) if isinstance(op, ast.Mult | ast.Div) else max(sizes)
        case ast.UnaryOp(_, operand):
            return _size(operand, number)
        case ast.Call(_, arguments):
            return max((_size(argument, number) for argument in arguments), default=0)
    return 1 if isinstance(node, ast.Name) and node.id == "z" else number


def _convert(node: ast.expr, source: str) -> Expr:
    convert = partial(_convert, source=source)
    match node:
        case ast.Name("z" | "pi" as name):
            return z if name == "z" else sp.pi
        case ast.Constant(int(number) | float(number)) if not isinstance(number, bool):
            exact = Decimal(number if isinstance(number, int) else str(ast.get_source_segment(source, node)))
            if exact and not SMALLEST <= number <= LARGEST:
                raise InputError(f"a number in an activation must be 0, or from {SMALLEST:g} to {LARGEST:g}")
            return sp.Rational(*exact.as_integer_ratio())
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
            return -convert(operand) if isinstance(sign, ast.USub) else convert(operand)
        case ast.BinOp(base, ast.Pow(), (ast.Constant(int()) | ast.UnaryOp(ast.USub(), ast.Constant(int()))) as n):
            return convert(base) ** convert(n)
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](convert(left), convert(right))
        case ast.Call(ast.Name(name), [argument], []) if name.lower() in FUNCTIONS:
            return FUNCTIONS[name.lower()](convert(argument))
        case ast.Call(ast.Name(name), [first, second], []) if name in _OF_TWO:
            return _OF_TWO[name](convert(first), convert(second))
        case ast.Name(name) if len(name) == 1:
            advice = "write exp(z) for a power of e" if name == "e" else "the variable is z, and a constant is a number"
            raise InputError(f"unknown activation or variable {name!r}; {advice}")
        case ast.Name(name) | ast.Call(ast.Name(name)) if name not in FUNCTIONS | _OF_TWO:
            raise unknown("activation or variable", name, ["z", *FUNCTIONS, *_OF_TWO])
    raise InputError(f"cannot read {ast.unparse(node)!r} in an activation: {_GRAMMAR}")


def evaluate(
    formula: Expr, at: Number, rules: Mapping[Expr, Callable[..., Number]], number: Callable[[Expr], Number]
) -> Number:
    """The formula in another arithmetic: `rules` has its functions and powers, and `number` its constants."""
    known = {z: at}  # an activation of an activation repeats its parts

    def value(part: Expr) -> Number:
        if part not in known:
            known[part] = work_out(part)
        return known[part]

    def work_out(part: Expr) -> Number:
        if not part.has(z):
            return number(part)
        if part.is_Pow and not part.exp.has(z):
            return rules[sp.Pow](value(part.base), part.exp)
        if part.is_Add or part.is_Mul:
            return reduce(rules.get(part.func, operator.add if part.is_Add else operator.mul), map(value, part.args))
        if part.func not in rules or part.is_Pow:
            raise InputError(f"cannot evaluate {part}")
        return rules[part.func](*map(value, part.args))

    return value(formula)


def pieces(formula: Expr, low: Expr, high: Expr) -> list[Piece]:
    """Cut [low, high] at the kinks, innermost first, so that no piece's formula has an absolute value of z."""
    low, high = sp.S(low), sp.S(high)
    kink = next((x for x in sp.postorder_traversal(formula) if x.func is sp.Abs and x.has(z)), None)
    if kink is None:
        return [Piece(low, high, formula)]
    inside = sp.expand(kink.args[0])
    rational = inside.is_polynomial(z) and all(x.is_Rational for x in sp.Poly(inside, z).coeffs())
    roots = sorted({x for x in sp.Poly(inside, z).real_roots() if low < x < high}) if rational else []
    if not rational or not all(root.is_Rational for root in roots):
        raise InputError(
            f"cannot place the kink at {inside} = 0, or its mirror image: what relu, abs, elu, max or min tests for "
            "its sign must be a polynomial with rational coefficients and roots"
        )
    found = []
    for start, end in pairwise([low, *roots, high]):
        sign = sp.sign(inside.subs(z, (start + end) / 2))
        found += pieces(formula.xreplace({kink: sign * inside}), start, end)
    return found


def is_expandable(formula: Expr) -> bool:
    """Would multiplying it out stay small? A polynomial with rational coefficients always does."""

    def terms(part: Expr) -> int:
        counts = list(map(terms, part.args))
        if part.is_Pow and part.exp.is_Integer:
            return math.comb(counts[0] + abs(int(part.exp)) - 1, counts[0] - 1)
        return math.prod(counts) if part.is_Mul else max(1, sum(counts))

    rational = all(part.is_Rational for part in sp.preorder_traversal(formula) if part.is_number)
    if formula.is_polynomial(z):
        return rational or terms(formula) <= MAX_IRRATIONAL
    return terms(formula) <= MAX_EXPANDED


def coefficients(formula: Expr) -> list[Expr] | None:
    """Those of 1, z, z^2, ..., or None if the formula is no polynomial that can be multiplied out."""
    return sp.Poly(formula, z).all_coeffs()[::-1] if formula.is_polynomial(z) and is_expandable(formula) else None
