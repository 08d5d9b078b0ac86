"""Formulas as a person writes them: one fraction bar at most, constants first, and angles in their natural order."""

import math
import re

import sympy as sp

from grokcheck.theory.symbols import Activated, Enclosed, Expr, Gcd, Multiple, Named, PhaseMean

SHOWN_DIGITS = 10
_ORDER = (
    *("beta", "V", "P", "Q", "S", "R", "q", "r", "ell", "h", "i", "j", "k", "N", "t", "t_j", "a", "b", "c", "m", "p"),
    *("A", "B", "C", "X", "Y", "U", "mu", "phi", "psi", "u", "v", "x", "y", "z"),
)
_GREEK = re.compile(r"(alpha|beta|gamma|mu|phi|psi|sigma|theta|Sigma|ell)(?![a-z])")
_RELATIONS = {"==": "=", "<=": r"\le", "!=": r"\ne"}
_TALL = (sp.Sum, sp.Integral, sp.Limit, PhaseMean)


def inline(expr: Expr) -> str:
    """For a sentence, with its dollar signs."""
    return f"${show(expr, flat=True)}$"


def definition(name: Named, *, flat: bool = True) -> str:
    return f"{show(name)} = {show(name.body, flat=flat)}"


def show(expr: Expr, *, flat: bool = False) -> str:
    """LaTeX. A flat formula divides with a slash, as does everything inside a fraction or a function."""
    expr = sp.S(expr)
    if expr.is_Relational:
        return f"{show(expr.lhs, flat=flat)} {_RELATIONS[expr.rel_op]} {show(expr.rhs, flat=flat)}"
    if expr.is_Add:
        return _sum(expr, flat)
    if expr.is_Mul or (expr.is_Rational and not expr.is_Integer) or (expr.is_Pow and expr.exp.is_negative):
        return _product(expr, flat)
    if expr.is_Pow:
        return _power(expr, flat)
    if expr.is_Symbol:
        return _GREEK.sub(r"\\\1", expr.name, count=1) if _GREEK.match(expr.name) else str(expr.name)
    if expr.is_Atom:
        return str(sp.latex(expr))
    return _call(expr, flat)


def _call(expr: Expr, flat: bool) -> str:
    first = expr.args[0]
    match expr:
        case Named():
            return show(first)
        case Enclosed():
            digits, place = rounded(float(first), float(expr.args[1]))
            return rf"{digits} \pm 10^{{{place}}}"
        case Activated():
            return show(first, flat=flat)
        case PhaseMean():
            return rf"\mathbb{{E}}[{show(first, flat=True)}]"
        case Multiple():
            return rf"[{show(first)} \mid {show(expr.args[1])}]"
        case Gcd():
            return rf"\gcd({show(first)}, {show(expr.args[1])})"
        case sp.Tuple():
            return f"({', '.join(show(item, flat=True) for item in expr)})"
        case sp.Sum():
            signs = (
                rf"\sum_{{{show(v)}={show(low)}}}^{{{show(high, flat=True)}}}" for v, low, high in expr.limits[::-1]
            )
            return f"{''.join(signs)} {_factor(first, flat)}"
        case sp.Integral():
            variable, low, high = (show(part, flat=True) for part in expr.limits[0])
            return rf"\int_{{{low}}}^{{{high}}} {_factor(first, flat)} \, d{variable}"
        case sp.Limit():
            return rf"\lim_{{{show(expr.args[1])} \to \infty}} {_factor(first, flat)}"
        case sp.Abs():
            inside = show(first, flat=True)
            return rf"\Bigl| {inside} \Bigr|" if _shows(first, sp.Sum) else rf"\lvert {inside} \rvert"
        case sp.floor():
            return rf"\lfloor {show(first, flat=True)} \rfloor"
        case sp.exp():
            return f"e^{{{show(first, flat=True)}}}"
    return _function(expr, "")


def _function(expr: Expr, power: str) -> str:
    name, argument = expr.func.__name__, expr.args[0]
    if expr.func is sp.cos and _in_order(argument)[0].could_extract_minus_sign():
        argument = -argument
    head = (r"\operatorname{erf}" if name == "erf" else f"\\{name}") + power
    bare = name != "erf" and (argument.is_Symbol or isinstance(argument, Named))
    return f"{head} {show(argument)}" if bare else f"{head}({show(argument, flat=True)})"


def _power(expr: Expr, flat: bool) -> str:
    base, exponent = expr.args
    if exponent == sp.S.Half:
        return rf"\sqrt{{{show(base, flat=True)}}}"
    raised = f"^{{{show(exponent, flat=True)}}}"
    if base.func in (sp.cos, sp.sin, sp.tanh):
        return _function(base, raised)
    simple = base.is_Symbol or base.is_Integer or base == sp.pi or isinstance(base, Named | PhaseMean | sp.Abs)
    return (show(base) if simple else _bracket(show(base, flat=flat))) + raised


def _sum(expr: Expr, flat: bool) -> str:
    terms = _in_order(expr)
    terms.insert(0, terms.pop(next((n for n, term in enumerate(terms) if not _is_negative(term)), 0)))
    signed = (f"- {show(-term, flat=flat)}" if _is_negative(term) else f"+ {show(term, flat=flat)}" for term in terms)
    return " ".join(signed).removeprefix("+ ")


def _in_order(expr: Expr) -> list[Expr]:
    """A number leads a sum of other things, and ends a count such as 2N + 1."""
    terms = sp.Add.make_args(expr)
    count = not expr.has(sp.Function, sp.Pow)

    def place(term: Expr) -> tuple[object, ...]:
        ranks = _ranks(term)
        return (count and not ranks, bool(ranks) and _shows(term, sp.cos), ranks, _degree(term), show(term))

    return sorted(terms, key=place)


def _product(expr: Expr, flat: bool) -> str:
    coefficient, factors = expr.as_coeff_mul()
    if coefficient.is_negative:
        return "-" + _factor(sp.Mul(-coefficient, *factors) if coefficient != -1 else sp.Mul(*factors), flat)
    over = [x for x in factors if x.is_Pow and x.exp.is_negative]
    top = _factors([coefficient.p, *(x for x in factors if x not in over)])
    bottom = _factors([coefficient.q, *(x.base**-x.exp for x in over)])
    if not bottom:
        return _joined(top, flat)
    if flat:
        below = _joined(bottom, True)
        above = re.sub(r"(\\(?:cos|sin|tanh|log)(?:\^{\d+})?) (\S+)$", r"\1(\2)", _joined(top, True))  # not cos C/N
        return f"{above}/{below if len(bottom) == 1 else f'({below})'}"
    waves = not any(_shows(x, sp.sin, sp.cos) for x in bottom)
    after = [x for x in top if _shows(x, *_TALL) or (waves and x.func in (sp.cos, sp.sin))]
    above, below = (_joined(part, True, alone=True) for part in ([x for x in top if x not in after], bottom))
    return rf"\frac{{{above}}}{{{below}}}" + (f" {_joined(after, False)}" if after else "")


def _factors(factors: list[Expr]) -> list[Expr]:
    def place(factor: Expr) -> tuple[object, ...]:
        wave = _shows(factor, sp.cos, sp.sin, sp.tanh, sp.erf, sp.exp)
        ranks = _ranks(factor)
        return not factor.is_Number, _shows(factor, *_TALL), wave, bool(ranks), ranks, show(factor)

    return sorted((sp.S(x) for x in factors if x != 1), key=place)


def _joined(factors: list[Expr], flat: bool, *, alone: bool = False) -> str:
    if alone and len(factors) == 1:
        return show(factors[0], flat=flat)
    return " ".join(_factor(x, flat) for x in factors) or "1"


def _factor(expr: Expr, flat: bool) -> str:
    text = show(expr, flat=flat)
    return _bracket(text) if expr.is_Add else text


def _bracket(text: str) -> str:
    if r"\frac" in text or r"\sum" in text:
        return rf"\Bigl({text}\Bigr)"
    return rf"\bigl({text}\bigr)" if "(" in text else f"({text})"


def _is_negative(term: Expr) -> bool:
    return bool(term.as_coeff_Mul()[0].is_negative)


def _visible(expr: Expr) -> list[Expr]:
    """The expression and its parts, without looking behind names."""
    parts = expr.args[:1] if isinstance(expr, Named | PhaseMean) else expr.args
    return [expr, *(x for part in parts for x in _visible(part))]


def _shows(expr: Expr, *kinds: type) -> bool:
    return any(isinstance(part, kinds) for part in _visible(expr))


def _ranks(expr: Expr) -> list[tuple[int, str]]:
    names = {part.name for part in _visible(expr) if part.is_Symbol}
    stems = {name: name if name in _ORDER else name.split("_")[0] for name in names}
    return sorted((_ORDER.index(stem) if stem in _ORDER else -1, name) for name, stem in stems.items())


def _degree(term: Expr) -> float:
    return float(sum(part.exp for part in _visible(term) if part.is_Pow and part.exp.is_Number))


def rounded(centre: float, radius: float) -> tuple[str, int]:
    """An enclosure's digits, and their last place. One unit there covers both the radius and the rounding."""
    size = math.floor(math.log10(abs(centre))) if centre else 0
    place = max(math.ceil(math.log10(2.01 * radius)), size + 1 - SHOWN_DIGITS)
    return f"{round(centre, -place) + 0.0:.{max(0, -place)}f}", place
