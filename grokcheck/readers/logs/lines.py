"""Which lines of a text log are measurements: not prose, and not a last line that was cut short."""

import itertools
import re
from collections import Counter
from typing import NamedTuple

from grokcheck.errors import InputError

_STREAK = 3  # lines of one wording in a row, which make it a regular one
_PEERS = 200  # lines, among which the last is compared with its like
_LAST_CELL = re.compile(r"(.*[,;\t =:|])([-+.\deE]*)")
_FIGURE = re.compile(r" *-?\d[\d.]*(e[-+]?\d+)?")


class Shape(NamedTuple):
    """A printed line without its numbers."""

    measured: tuple[str, ...]  # the names of its accuracies and losses
    wording: frozenset[str]  # the words that lead up to those, and to its step
    closing: frozenset[str]  # the words after its last number


def irregular(shapes: list[Shape]) -> set[Shape]:
    """Those with words that the regular lines of a measurement lack. A whole regular line may end in a remark."""
    found = set()
    distinct = set(shapes)
    for name in {name for shape in distinct for name in shape.measured}:
        own = {shape for shape in distinct if name in shape.measured}
        if len(own) < 2:
            continue
        regular = _regular([shape for shape in shapes if name in shape.measured])
        known = {word for shape in regular for word in shape.wording | shape.closing}
        whole = {shape.measured for shape in regular}
        found |= {x for x in own if x.wording - known or (x.closing - known and x.measured not in whole)}
    return found


def _regular(shapes: list[Shape]) -> set[Shape]:
    """The commonest, and those of another run or phase: nearly as common, or several in a row."""
    counts = Counter(shapes)
    most = max(counts.values())
    streaks = {shape for shape, group in itertools.groupby(shapes) if len(list(group)) >= _STREAK}
    return streaks | {shape for shape, count in counts.items() if 2 * count > most}


def require_whole(lines: list[str]) -> None:
    """A file may lack its last newline, but not where its last number is a stub of those above it."""
    if not (last := _LAST_CELL.fullmatch(lines[-1])):
        return
    start = _FIGURE.sub("0", last[1])
    earlier = filter(None, map(_LAST_CELL.fullmatch, lines[-_PEERS:-1]))
    above = [found[2] for found in earlier if _FIGURE.sub("0", found[1]) == start]
    if len(above) > 1 and _is_stub(last[2], above):
        raise InputError(
            f"line {len(lines)}, {lines[-1][-60:]!r}, seems cut short as it was written; "
            "remove it, or if it is whole, end it with a newline"
        )


def _is_stub(cell: str, above: list[str]) -> bool:
    if not cell[-1:].isdigit():
        return all(other[-1:].isdigit() for other in above)
    decimals = {len(other.partition(".")[2]) for other in above}
    padded = len(decimals) == 1 and any(re.search(r"\.\d+0$", other) for other in above)
    return len(cell.partition(".")[2]) < min(decimals) and (padded or cell == "0")
