"""A run's curves, and how a logged column becomes one: restarts, resumes, repeats and NaN."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from grokcheck.errors import InputError
from grokcheck.support.backends import Floats, Ints, Mask

COUNTED = "counted"  # the unit of a log with no steps, whose entries are numbered from 0
_JUMP, _NOISE = 0.25, 0.05  # in accuracy: across a resume, and between two evaluations of one step
_SEVERAL = "if the file holds several runs, add a `run` column; if the step is another column, give --columns"


@dataclass(frozen=True)
class Series:
    """Values at rising steps. It is empty, and false, where the quantity was not logged."""

    steps: Floats = field(default_factory=lambda: np.zeros(0))
    values: Floats = field(default_factory=lambda: np.zeros(0))

    def __len__(self) -> int:
        return len(self.steps)

    def reaches(self, level: float) -> Mask:
        """Where it is at or above a level, allowing for the rounding of float32 and percent."""
        return self.values >= level - 1e-7

    def first(self, level: float) -> float | None:
        """The first logged step that reaches a level."""
        reached = self.steps[self.reaches(level)]
        return float(reached[0]) if len(reached) else None


@dataclass(frozen=True)
class Log:
    """One run. Accuracies are shares. Each split has an accuracy, a loss or both."""

    train: Series
    held_out: Series
    loss: Series  # on the training set
    held_out_loss: Series
    last_step: float
    diverged_at: float | None = None  # the step from which it logs NaN
    unit: str = "step"  # or "epoch", for example, or COUNTED
    name: str = ""
    origin: str = ""  # the name of its source, which may hold other runs too
    label: str = ""  # what its source calls it, such as "seed=3"
    columns: tuple[str, ...] = ()  # those that were read
    p: int | None = None  # the modulus, where the source is a run
    notes: tuple[str, ...] = ()  # on the rows and lines that do not count

    @property
    def curves(self) -> tuple[Series, Series, Series, Series]:
        return self.train, self.held_out, self.loss, self.held_out_loss


@dataclass(frozen=True)
class Trace:
    """One run's part of a column."""

    series: Series
    last_step: float
    lost_at: float | None  # from here on it is missing, where it used to be logged
    missing: int = 0  # entries
    may_be_unlogged: bool = False  # and not NaN
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Logged:
    """A column as it lies in the file."""

    name: str
    steps: Floats
    values: Floats
    is_blank: Callable[[int], bool]
    is_accuracy: bool
    decisive: bool  # the held-out curve, which may not be in doubt at any step

    def traces(self) -> list[Trace]:
        """One for each time that the steps start again. A resumed run's later rows replace those that they repeat."""
        has_step, has_value = np.isfinite(self.steps), np.isfinite(self.values)
        if has_step.all() and has_value.all() and (self.steps[1:] > self.steps[:-1]).all():
            return [Trace(Series(self.steps, self.values), float(self.steps[-1]), None)]
        if (has_value & ~has_step)[1:-1].any():  # a first or last row may be a summary
            raise InputError(f"a row has {self.name!r} but no step")
        runs: list[Ints] = []
        notes: list[list[str]] = []
        for piece in self._pieces(np.flatnonzero(has_step)):
            if runs and self._resumes(runs[-1], piece):
                runs[-1], note = self._continued(runs[-1], piece)
                notes[-1].append(note)
            else:
                runs.append(piece)
                notes.append([])
        told = zip(runs, map(tuple, notes), strict=True)
        traces = [replace(self._trace(rows), notes=said) for rows, said in told if has_value[rows].any()]
        if traces and (count := self._closing_nans(has_step | has_value)):
            last = traces[-1]
            lost_at = last.last_step if last.lost_at is None else last.lost_at
            traces[-1] = replace(last, lost_at=lost_at, missing=last.missing + count, may_be_unlogged=False)
        return traces

    def _continued(self, run: Ints, piece: Ints) -> tuple[Ints, str]:
        """The rows that count once the steps have gone back, and a note of those that do not. One step is no resume."""
        step, reached = self.steps[piece[0]], self.steps[run].max()
        if (self.steps[piece] == step).all():
            return run, f"not read: a lone row for step {step:.10g}, after step {reached:.10g}"
        old, new = (np.unique(self.steps[self._logged(rows)]) for rows in (run, piece))
        if new[-1] < old[-1] and np.count_nonzero((old >= new[0]) & (old <= new[-1])) > 2 * len(new):
            raise InputError(
                f"the steps go back to {step:g} for {len(new)} rows that are too far apart for a resume; "
                "if they are a summary, remove them"
            )
        note = f"resumed at step {step:.10g}: the earlier rows from there to step {reached:.10g} are dropped"
        return np.concatenate([run[self.steps[run] < step], piece]), note

    def _closing_nans(self, has_number: Mask) -> int:
        """How many last rows have no step either, if they say NaN and are not merely empty."""
        count = int(has_number[::-1].argmax())
        return count if count and not self.is_blank(len(has_number) - count) else 0

    def _logged(self, rows: Ints) -> Ints:
        return rows[np.isfinite(self.values[rows])]

    def _pieces(self, rows: Ints) -> list[Ints]:
        """The rows, cut where the steps go back. Rows that are merely out of order are sorted."""
        logged = self._logged(rows)
        steps = self.steps[logged]
        cuts = np.flatnonzero(steps[1:] < steps[:-1]) + 1
        if len(cuts) and _is_unsorted(steps, cuts):
            return [rows[np.argsort(self.steps[rows], kind="stable")]]
        return np.split(rows, np.searchsorted(rows, logged[cuts]))

    def _resumes(self, run: Ints, piece: Ints) -> bool:
        """A piece that starts within the run goes on with it. One that starts at its beginning is another run."""
        before, step = self._logged(run), self.steps[piece[0]]
        steps = self.steps[before]
        if step <= steps[1 if len(steps) > 3 else 0]:
            return False
        at = int(np.searchsorted(steps, step))
        near, value = self.values[before[max(0, at - 1) : at + 2]], self.values[piece[0]]
        if self.is_accuracy and max(near.min() - value, value - near.max()) > _JUMP * self._scale:
            raise InputError(f"the steps go back to {step:g}, but {self.name!r} does not resume there; {_SEVERAL}")
        return True

    @property
    def _scale(self) -> float:
        return 100.0 if np.nanmax(self.values) > 1.001 else 1.0

    def _trace(self, rows: Ints) -> Trace:
        logged = self._logged(rows)
        steps, values = self.steps[logged], self.values[logged]
        repeated = steps[1:] == steps[:-1]
        clash = repeated & (values[1:] != values[:-1])
        if self.decisive and clash.any():
            slight = self.is_accuracy and np.abs(np.diff(values))[clash].max() <= _NOISE * self._scale
            if clash.sum() > max(1, len(steps) // 10) or (self.is_accuracy and not slight):
                raise InputError(f"step {steps[1:][clash][0]:g} has two values of {self.name!r}; {_SEVERAL}")
        last = np.append(~repeated, True)
        return self._with_ending(Series(steps[last], values[last]), rows)

    def _with_ending(self, series: Series, rows: Ints) -> Trace:
        """Judges the rows after its last value: has the column gone NaN, or was no entry due?"""
        steps = series.steps
        after = rows[self.steps[rows] > steps[-1]]
        if not len(after):
            return Trace(series, float(steps[-1]), None)
        # NaN also fills the rows between a column's entries, so only a longer stretch than those counts.
        usual = int(np.diff(np.flatnonzero(np.isfinite(self.values[rows])), prepend=-1).max()) - 1
        infinite = np.isinf(self.values[after]).any()
        waited = self.steps[after].max() - steps[-1]
        was_due = len(series) > 1 and waited >= np.diff(series.steps).max() * (1 - 1e-9)
        blank = self.is_blank(int(after[0]))
        certain = infinite or (was_due and (self.decisive or not blank))
        lost = certain or len(after) > 2 * usual
        unlogged = not certain and (self.is_accuracy or blank)
        lost_at = float(self.steps[after[0]]) if lost else None
        return Trace(series, float(self.steps[after].max()), lost_at, len(after), unlogged)


def _is_unsorted(steps: Floats, cuts: Ints) -> bool:
    """Whether steps that go back at these `cuts` are one run's, shuffled or sorted as text, and not several runs."""
    if len(np.unique(steps)) < len(steps):
        return len(cuts) > len(steps) / 3
    pieces = np.split(steps, cuts)
    overlapping = all(len(x) > 2 and len(y) > 2 and y[-1] > x[0] for x, y in itertools.pairwise(pieces))
    as_text = [f"{step:.0f}" for step in steps]
    return not overlapping or as_text == sorted(as_text)


def diverged_at(traces: list[Trace], *, closing_row: bool) -> float | None:
    """One missing last entry may be an evaluation that was not due, unless every curve lacks it.
    It says nothing in a `closing_row`, which is there for another column."""
    lost = [trace for trace in traces if trace.lost_at is not None and not (closing_row and trace.missing == 1)]
    if len(lost) < len(traces):
        lost = [trace for trace in lost if trace.missing > 1 or not trace.may_be_unlogged]
    return min((trace.lost_at for trace in lost if trace.lost_at is not None), default=None)
