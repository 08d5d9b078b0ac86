"""Finds one run that is given as two: a copy, another format, a part, or a rounded printout."""

from collections.abc import Iterator

import numpy as np

from grokcheck.readers.logs.series import COUNTED, Log, Series
from grokcheck.support.backends import Floats

TELLING = 8  # distinct values, beyond which two runs do not agree by chance
_PROBES = 24
_COARSEST = 0.0051  # the error of rounding to two decimals


def copies(logs: list[Log], *, surely: bool = False) -> Iterator[tuple[Log, Log]]:
    """Pairs of an earlier log and a later one that are the same run. `surely` leaves out a coarse log that
    is only the start of another."""
    if len(logs) < 2:
        return
    by_step, by_place = _probes(logs)
    for index, log in enumerate(logs):
        apart = [(np.abs(x[:index] - x[index]) > 2 * _COARSEST).any(axis=1) for x in (by_step, by_place)]
        for earlier in np.flatnonzero(~(apart[0] & apart[1])):
            if _is_same_run(logs[earlier], log, surely):
                yield logs[earlier], log


def _probes(logs: list[Log]) -> tuple[Floats, Floats]:
    """A few values of each log, by step and by position, which rule out most pairs at once."""
    longest = max((log.held_out or log.held_out_loss for log in logs), key=len)
    places = np.unique(np.geomspace(1, len(longest), _PROBES).astype(int)) - 1
    steps = longest.steps[places]
    by_step, by_place = np.full((2, len(logs), 4, len(places)), np.nan)
    for row, log in enumerate(logs):
        for column, series in enumerate(log.curves):
            if series:
                values = series.values[np.minimum(places, len(series) - 1)]
                by_place[row, column] = np.where(places < len(series), values, np.nan)
                at = np.minimum(np.searchsorted(series.steps, steps), len(series) - 1)
                by_step[row, column] = np.where(series.steps[at] == steps, series.values[at], np.nan)
    return by_step.reshape(len(logs), -1), by_place.reshape(len(logs), -1)


def _is_same_run(one: Log, other: Log, surely: bool) -> bool:
    """Logs that agree in many values are one run. Coarse logs can agree by chance, so they are one run only
    if one is the start of the other, and nothing names them as two."""
    pairs = [(x, y) for x, y in zip(one.curves, other.curves, strict=True) if x and y]
    if not ((one.held_out and other.held_out) or (one.held_out_loss and other.held_out_loss)):
        return False
    alignments = [_at_shared_steps]
    if one.unit != other.unit:  # such as steps in one file, and epochs or none in the other
        alignments.append(_from_the_start)
    for align in alignments:
        aligned = [align(*pair) for pair in pairs]
        distinct = np.unique(np.concatenate([x[(x != 0) & (x != 1)] for x, _ in aligned]))
        if len(distinct) >= TELLING and all(_agree(x, y, _rounding(x, y)) for x, y in aligned):
            return True
    if (one.label and other.label and one.label != other.label) or (surely and one.last_step != other.last_step):
        return False
    return all(_is_start(x, y, by_place=(one.unit == COUNTED) != (other.unit == COUNTED)) for x, y in pairs)


def _at_shared_steps(one: Series, other: Series) -> tuple[Floats, Floats]:
    _, first, second = np.intersect1d(one.steps, other.steps, assume_unique=True, return_indices=True)
    return one.values[first], other.values[second]


def _from_the_start(one: Series, other: Series) -> tuple[Floats, Floats]:
    length = min(len(one), len(other))
    return one.values[:length], other.values[:length]


def _is_start(one: Series, other: Series, *, by_place: bool) -> bool:
    length = min(len(one), len(other))
    if length < 3 and len(one) != len(other):
        return False
    same_steps = by_place or np.array_equal(one.steps[:length], other.steps[:length])
    return same_steps and _agree(*_from_the_start(one, other), 0)


def _rounding(one: Floats, other: Floats) -> float:
    """Half a unit of the last decimal that the coarser of two series was printed with."""
    for decimals in range(2, 7):
        if any(np.allclose(x, x.round(decimals), rtol=1e-7, atol=0) for x in (one, other)):
            return float(0.5001 * 10.0**-decimals)
    return 0.0


def _agree(one: Floats, other: Floats, within: float) -> bool:
    """Also to within float32, in which trackers store values."""
    return bool(np.allclose(one, other, rtol=2e-7, atol=within))
