"""Describes the part of a table that a dataset leaves out."""

import itertools
import string
from collections.abc import Iterator

import numpy as np

from grokcheck.support.backends import Mask

_CHANCE = 1e-4  # that a random sample of the same size would miss a whole region


def absent_patterns(seen: Mask, domain: Mask) -> list[str]:
    """The regions of which nothing was seen, such as "all with b > a", and how many other pairs are absent."""
    absent, patterns = domain & ~seen, []
    if not absent.any():
        return []
    missed = absent.sum() / domain.sum()
    for name, region in _regions(seen, domain):
        size = int((region & absent).sum())
        if size and not (region & seen).any() and (missed**size < _CHANCE or size == absent.sum()):
            patterns.append(f"all with {name}")
            absent = absent & ~region
    if absent.any():
        patterns.append(f"{absent.sum()} others" if patterns else "they follow no simple pattern")
    return patterns


def _regions(seen: Mask, domain: Mask) -> Iterator[tuple[str, Mask]]:
    operands = {string.ascii_lowercase[axis]: x for axis, x in enumerate(np.ix_(*map(range, seen.shape)))}
    for (first, x), (second, y) in itertools.combinations(operands.items(), 2):
        for relation, holds in {">=": y >= x, "<=": y <= x, ">": y > x, "<": y < x, "=": y == x}.items():
            yield f"{second} {relation} {first}", holds
    for axis, (name, values) in enumerate(operands.items()):
        others = tuple(x for x in range(seen.ndim) if x != axis)
        unused = np.flatnonzero(domain.any(axis=others) & ~seen.any(axis=others))
        if len(unused) > 2 and unused[-1] - unused[0] == len(unused) - 1:
            yield f"{name} from {unused[0]} to {unused[-1]}", np.isin(values, unused)
        elif len(unused):
            more = ", ..." if len(unused) > 8 else ""
            yield f"{name} = {', '.join(map(str, unused[:8]))}{more}", np.isin(values, unused)
