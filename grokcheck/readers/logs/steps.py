"""The step at which each entry of a column was logged."""

import numpy as np

from grokcheck.errors import InputError
from grokcheck.readers.logs import names, runs
from grokcheck.readers.logs.columns import Column
from grokcheck.readers.logs.names import Clock, Path
from grokcheck.readers.logs.series import COUNTED
from grokcheck.support.backends import Floats


class Clocks:
    """The columns of steps in a source: those with a usual name, or the one that the user `given`."""

    def __init__(self, columns: list[Column], given: str | None) -> None:
        self._columns, self._given = columns, given
        if given is None:
            found = [(names.run_of(x.path[:-1]), clock, x) for x in columns if (clock := _clock(x))]
        else:
            found = [(key, Clock("step", None), x) for key, x in (runs.matching(columns, given) if given else ())]
        self._by_table: dict[int, dict[int, Clock]] = {}
        self._by_run: dict[Path, list[tuple[Clock, Column]]] = {}
        for key, clock, column in found:
            if names.clock_of(column.table.names[column.index]) or given:
                self._by_table.setdefault(id(column.table), {})[column.index] = clock
            self._by_run.setdefault(key, []).append((clock, column))

    def of_run(
        self, key: Path, train: Column, held_out: Column, others: list[Column]
    ) -> tuple[str, dict[Column, Floats]]:
        """The unit that both curves share, and the steps in it of each column that has them."""
        options = {column: self._options(key, column) for column in (train, held_out, *others)}
        shared = [unit for unit in names.UNITS if unit in options[train] and unit in options[held_out]]
        if not any(options[column] for column in (train, held_out)):
            self._require_no_steps(train, held_out)
            return COUNTED, {x: np.arange(len(x), dtype=float) for x in options if len(x) == len(held_out)}
        unit = _steadiest(shared or list(options[held_out]), options[held_out], held_out)
        steps = {column: found[unit] for column, found in options.items() if unit in found}
        for column in (x for x in options if not options[x] and held_out in steps):
            if _is_logged_at_every_step(column, steps[held_out]):
                steps[column] = np.arange(len(column), dtype=float)
        for column, other in ((held_out, train), (train, held_out)):
            if column not in steps:
                sizes = f"{str(column)!r} has {len(column)} values, and {str(other)!r} {len(other)}"
                raise InputError(f"{sizes}, with no steps to line them up; log the steps of each")
        return unit, steps

    def _options(self, key: Path, column: Column) -> dict[str, Floats]:
        """By unit: a column of its own table, or else the nearest one that is as long."""
        own = self._by_table.get(id(column.table), {})
        found = [(clock, column.of_rows(column.table.numbers(index, count=True))) for index, clock in own.items()]
        for length in range(len(key), -1, -1):
            near = self._by_run.get(key[:length], ())
            for clock, other in (x for x in near if x[1].table is not column.table and len(x[1]) == len(column)):
                found.append((clock, other.of_rows(other.table.numbers(other.index, count=True))))
        role = names.role_of(column.path)
        found.sort(key=lambda x: x[0].split not in (None, role and role.split))
        logged = ~np.isnan(column.values)
        options: dict[str, Floats] = {}
        for clock, steps in found:
            if 2 * np.count_nonzero(np.isnan(steps) & logged) < np.count_nonzero(logged):
                options.setdefault(clock.unit, steps)
        return options

    def _require_no_steps(self, train: Column, held_out: Column) -> None:
        if self._given:
            raise InputError(f"{self._given!r} is not as long as {str(held_out)!r}, which has {len(held_out)} values")
        if len(train) != len(held_out):
            sizes = f"{str(train)!r} has {len(train)} values and {str(held_out)!r} {len(held_out)}"
            raise InputError(f"{sizes}, with no steps to line them up; log the steps of each")
        if line := held_out.table.repeated_header() or train.table.repeated_header():
            raise InputError(
                f"line {line} repeats the header, and there are no steps to tell a new run from a resumed one; "
                "give each run its own file, or log the steps"
            )
        beside = (x for x in self._columns if x.table is held_out.table and not names.role_of(x.path, loosely=True))
        if self._given is None and (other := next(filter(_counts_up, beside), None)):
            raise InputError(
                f"no step column, unless it is {str(other)!r}; {runs.ADVICE}, or TRAIN,TEST if it has none"
            )


def _clock(column: Column) -> Clock | None:
    path = column.path[:-1] if column.path[-1] == "value" and len(column.path) > 1 else column.path
    return names.clock_of(path[-1])


def _counts_up(column: Column) -> bool:
    try:
        values = column.values
    except InputError:
        return False
    return len(values) > 2 and bool((values % 1 == 0).all() and (np.diff(values) > 0).all())


def _steadiest(units: list[str], options: dict[str, Floats], column: Column) -> str:
    """The first unit, unless its steps repeat or go back where another's do not: a step may count within an epoch."""
    if len(units) < 2:
        return units[0] if units else ""
    logged = ~np.isnan(column.values)
    moves = {unit: np.diff(options[unit][logged]) for unit in units}
    goes_back = (moves[units[0]] < 0).any()  # then a count of entries would join several runs into one
    rising = [unit for unit in units if (moves[unit] > 0).all() and not (goes_back and unit == "entry")]
    onward = [unit for unit in units if unit != "entry" and moves[unit].any() and (moves[unit] >= 0).all()]
    nearly_rising = np.count_nonzero(moves[units[0]] == 0) <= len(moves[units[0]]) / 10 and not goes_back
    return units[0] if nearly_rising else (rising or onward or units)[0]


def _is_logged_at_every_step(column: Column, steps: Floats) -> bool:
    return len(column) > len(steps) > 1 and bool(0 <= len(column) - steps[-1] <= steps[-1] - steps[-2])
