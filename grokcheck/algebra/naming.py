"""Names for a group's components that a reader knows, found from the table alone."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from grokcheck.algebra.structure import Structure
from grokcheck.support.backends import Floats


@dataclass(frozen=True, eq=False)
class _Irreducible:
    rows: Floats  # an orthonormal basis of the component
    degree: int  # of the complex representation
    character: Floats  # its real part


def named(group: Structure, spaces: list[Floats]) -> dict[str, Floats]:
    """Each component's rows under its name, the smallest first. Those that share a name get a number."""
    found = [_irreducible(group, rows) for rows in spaces]
    found.sort(key=lambda x: (x.degree, len(x.rows), (-x.character).round(6).tolist()))
    names = [_frequencies(group, x) if group.abelian else _name(group, x, found) for x in found]
    repeats, seen = Counter(names), Counter[str]()
    numbered = {}
    for name, irreducible in zip(names, found, strict=True):
        seen[name] += 1
        plain = repeats[name] == 1 or (seen[name] == 1 and name.startswith("standard"))
        numbered[name if plain else f"{name} ({seen[name]})"] = irreducible.rows
    return numbered


def _irreducible(group: Structure, rows: Floats) -> _Irreducible:
    kernel = rows[:, group.identity] @ rows
    is_complex = abs(kernel[group.table.diagonal()].sum()) < 0.5  # the Frobenius-Schur indicator is zero
    degree = math.isqrt(len(rows) // 2 if is_complex else len(rows))
    return _Irreducible(rows, degree, degree * kernel / kernel[group.identity])


def _frequencies(group: Structure, irreducible: _Irreducible) -> str:
    """How far the wave turns at each generator. For a named product these are its factors' frequencies."""
    generators = group.generators[::-1]
    wave = np.array([1, 1j])[: len(irreducible.rows)] @ irreducible.rows
    orders = group.orders[generators]
    turns = np.rint(np.angle(wave[generators] / wave[group.identity]) / (2 * np.pi) * orders).astype(int)
    return f"frequency ({', '.join(map(str, min((turns % orders).tolist(), (-turns % orders).tolist())))})"


def _name(group: Structure, irreducible: _Irreducible, everyone: list[_Irreducible]) -> str:
    degree, character = irreducible.degree, irreducible.character
    signs = [x.character for x in everyone if len(x.rows) == 1]
    if len(irreducible.rows) == 1:
        return "sign"
    if degree > 1 and math.factorial(degree + 1) in (group.order, 2 * group.order):
        if _counts_fixed_points(group, character):
            return "standard"
        if any(_counts_fixed_points(group, character * sign) for sign in signs):
            return "standard x sign"
    if degree == 2 and (rotation := _rotation(group)) is not None:
        turn = math.acos(min(1, max(-1, character[rotation] / 2))) / (2 * math.pi)
        return f"frequency {round(turn * group.order / 2)}"
    return f"dimension {degree}" + (", complex" if len(irreducible.rows) != degree * degree else "")


def _counts_fixed_points(group: Structure, character: Floats) -> bool:
    """The standard representation's character is a permutation's number of fixed points, less one. A square
    fixes whatever its root does."""
    fixed = character.round() + 1
    grows = (fixed[group.table.diagonal()] >= fixed).all()
    return bool(np.allclose(character + 1, fixed, atol=1e-6) and fixed.min() >= 0 and grows)


def _rotation(group: Structure) -> int | None:
    """In a dihedral group, the first rotation that gives all the others."""
    candidates = np.flatnonzero(2 * group.orders == group.order)
    if not len(candidates):
        return None
    reflections = ~group.span([int(candidates[0])])
    return int(candidates[0]) if (group.orders[reflections] == 2).all() else None
