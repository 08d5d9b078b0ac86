"""Finds one run that is given as two: a copy, another format, a part, a rounded printout, or with other steps."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from grokcheck.readers.logs.series import COUNTED, Log, Series
from grokcheck.support.backends import Floats, Mask

TELLING = 8  # distinct values, beyond which two runs do not agree by chance
TELLING_IF_EXACT = 4  # where nothing is rounded, and nothing names the runs as two
_PROBES = 24
_SIX_DIGITS = 5.3e-6  # the relative error of %g, on top of float32's
_IN_DECIMALS = 10.0 ** -np.arange(2, 7)[:, None]  # the last place of %.2f to %.6f
_IN_DIGITS = 10.0 ** -np.arange(1, 5)[:, None]  # and that of %.2g to %.5g, as a share of the first
Alignment = Callable[[Series, Series], tuple[Floats, Floats]]


def copies(logs: list[Log], *, surely: bool = False) -> Iterator[tuple[Log, Log]]:
    """Pairs of an earlier log and a later one that are the same run. `surely` leaves out a coarse log that
    is only part of another, and one whose steps were changed."""
    if len(logs) < 2:
        return
    by_step, by_place = _probes(logs)
    sizes = np.array([len(_judged(log)) for log in logs])
    for index, log in enumerate(logs):
        apart = [_far_apart(x[:index], x[index]).any(axis=1) for x in (by_step, by_place)]
        near = np.asarray(~(apart[0] & apart[1]))
        twice_as_long = 2 * np.minimum(sizes[:index], sizes[index]) <= np.maximum(sizes[:index], sizes[index]) + 1
        for earlier in np.flatnonzero(near | twice_as_long):
            thinnings = [] if surely or not twice_as_long[earlier] else _thinnings(logs[earlier], log)
            if (near[earlier] or thinnings) and _is_same_run(logs[earlier], log, thinnings, surely):
                yield logs[earlier], log


def _judged(log: Log) -> Series:
    return log.held_out or log.held_out_loss


def _far_apart(one: Floats, other: Floats) -> Mask:
    """Further than rounding to two decimals, or to two digits, could move them."""
    return np.abs(one - other) > np.where(other > 1, other / 10, 0.0102)


def _thinnings(one: Log, other: Log) -> list[Alignment]:
    """The ways in which the shorter log may be every so many rows of the longer, whatever its steps say."""
    short, long = sorted((_judged(one).values, _judged(other).values), key=len)
    if len(short) < TELLING_IF_EXACT:
        return []
    strides = {len(long) // len(short), -(-len(long) // len(short)), (len(long) - 1) // (len(short) - 1)} - {1}
    slices = [slice(start, None, stride) for stride in strides for start in {0, 1, stride - 1}]
    fitting = [rows for rows in slices if len(long[rows]) == len(short) and not _far_apart(long[rows], short).any()]
    return [partial(_thinned, rows) for rows in fitting]


def _probes(logs: list[Log]) -> tuple[Floats, Floats]:
    """A few values of each log, by step and by position, which rule out most pairs at once."""
    longest = max(map(_judged, logs), key=len)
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


def _is_same_run(one: Log, other: Log, thinnings: list[Alignment], surely: bool) -> bool:
    """Logs that agree in many values are one run. Coarse logs can agree by chance, so they are one run only
    if one is the start of the other, and nothing names them as two."""
    pairs = [(x, y) for x, y in zip(one.curves, other.curves, strict=True) if x and y]
    if not ((one.held_out and other.held_out) or (one.held_out_loss and other.held_out_loss)):
        return False
    named_apart = bool(one.label and other.label and one.label != other.label)
    alignments: list[Alignment] = [_at_shared_steps, *thinnings]
    if one.unit != other.unit or not surely:  # such as epochs for steps, or steps counted from 1
        alignments.append(_from_the_start)
    for align in alignments:
        aligned = [align(*pair) for pair in pairs]
        if any(_far_apart(x, y).any() for x, y in aligned):
            continue
        distinct = np.unique(np.concatenate([x[(x != 0) & (x != 1)] for x, _ in aligned]))
        if len(distinct) >= TELLING and all(_agree(x, y, 0) or _agree(x, y, _rounding(x, y)) for x, y in aligned):
            return True
        if named_apart or surely or not _tell_if_exact(distinct):
            continue
        whole = all(len(x) == min(map(len, pair)) for (x, _), pair in zip(aligned, pairs, strict=True))
        if whole and all(_agree(x, y, 0) for x, y in aligned):
            return True
    if named_apart or (surely and one.last_step != other.last_step):
        return False
    return all(_is_start(x, y, by_place=(one.unit == COUNTED) != (other.unit == COUNTED)) for x, y in pairs)


def _tell_if_exact(distinct: Floats) -> bool:
    """One fewer will do where none is a round number."""
    unround = np.count_nonzero(np.abs(distinct - distinct.round(3)) > 1e-6)
    return bool(len(distinct) >= TELLING_IF_EXACT or unround >= TELLING_IF_EXACT - 1)


def _at_shared_steps(one: Series, other: Series) -> tuple[Floats, Floats]:
    if np.array_equal(one.steps, other.steps):
        return one.values, other.values
    _, first, second = np.intersect1d(one.steps, other.steps, assume_unique=True, return_indices=True)
    return one.values[first], other.values[second]


def _from_the_start(one: Series, other: Series) -> tuple[Floats, Floats]:
    length = min(len(one), len(other))
    return one.values[:length], other.values[:length]


def _thinned(rows: slice, one: Series, other: Series) -> tuple[Floats, Floats]:
    short, long = sorted((one.values, other.values), key=len)
    length = min(len(short), len(long[rows]))
    return long[rows][:length], short[:length]


def _is_start(one: Series, other: Series, *, by_place: bool) -> bool:
    length = min(len(one), len(other))
    if length < 3 and len(one) != len(other):
        return False
    same_steps = by_place or np.array_equal(one.steps[:length], other.steps[:length])
    return same_steps and _agree(*_from_the_start(one, other), 0)


def _rounding(one: Floats, other: Floats) -> Floats:
    """For each value, half a unit of the last place printed, whether in decimals (%.4f) or in digits (%.4g)."""
    found = np.zeros(len(one))
    for values in (one, other):
        leading = 10.0 ** np.floor(np.log10(np.maximum(np.abs(values), 1e-200)) + 1e-7)
        for units in (_IN_DECIMALS, leading * _IN_DIGITS):  # a row for each precision, the coarsest first
            rounded = np.round(values / units) * units
            fitting = np.flatnonzero((np.abs(values - rounded) <= 1e-7 * np.abs(rounded)).all(axis=1))
            if len(fitting):
                found = np.maximum(found, 0.5001 * units[fitting[0]])
    return found


def _agree(one: Floats, other: Floats, within: Floats | float) -> bool:
    """Also to within six digits, the default of many a printer, and so of float32, in which trackers store values."""
    return bool((np.abs(one - other) <= within + _SIX_DIGITS * np.abs(other)).all())
