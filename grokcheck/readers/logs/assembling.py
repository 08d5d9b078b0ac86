"""From the columns of one source to its runs."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

from grokcheck.errors import InputError
from grokcheck.readers.logs import names
from grokcheck.readers.logs.columns import Column
from grokcheck.readers.logs.copies import copies
from grokcheck.readers.logs.runs import Candidate, Chosen, Options, find_runs, name_of
from grokcheck.readers.logs.series import Log, Logged, Series, Trace, diverged_at
from grokcheck.readers.logs.steps import Clocks
from grokcheck.support.backends import Floats


def assemble(columns: list[Column], options: Options) -> list[Log]:
    candidates = find_runs(columns, options)
    clocks = Clocks(columns, options.columns[0] if options.columns else None)
    parts = zip(*(candidate.key for candidate in candidates), strict=False)
    shared = len(list(itertools.takewhile(lambda same: len(set(same)) == 1, parts)))  # such as "results"
    wanted = [x for x in candidates if options.run and _is_called(name_of(x.key), options.run)]
    logs: list[Log] = []
    for candidate in wanted or candidates:
        key = candidate.key[shared:]
        try:
            logs += _logs(candidate, key, clocks, options)
        except InputError as error:
            raise InputError(f"run {name_of(key)}: {error}" if key else str(error)) from error
    logs = _without_echoes(logs)
    if options.run and not wanted:
        held = ", ".join(log.name or log.label or "one with no name" for log in logs[:20])
        if not (logs := [log for log in logs if _is_called(log.name, options.run)]):
            raise InputError(f"no run {options.run!r}; it holds {held}")
    return logs


def _is_called(name: str, wanted: str) -> bool:
    """By its whole name, some parts of it, or a part's value: 'adam/seed=3' is 'adam', 'seed=3' and '3'."""
    return any(f"/{wanted}/" in f"/{form}/" for form in (name, re.sub("[^/=]*=", "", name)))


def _without_echoes(logs: list[Log]) -> list[Log]:
    """A source may repeat its one run, at its snapshots or after a restart. The fullest record stays."""
    if len(logs) < 2:
        return logs
    fullest = sorted(logs, key=lambda log: (-log.last_step, -len(log.held_out or log.held_out_loss)))
    numbered = len({log.label for log in logs if re.search(r"[\d=]", log.label)}) > 1
    pairs = copies(fullest, surely=True)
    echoes = {id(other) for one, other in pairs if one.label == other.label or not numbered}
    kept = [log for log in logs if id(log) not in echoes]
    return kept if len(kept) > 1 else [replace(kept[0], name="")]


def _logs(candidate: Candidate, key: names.Path, clocks: Clocks, options: Options) -> Iterator[Log]:
    """The candidate's run, or one for each time that its steps start again."""
    chosen = candidate.chosen(options.held_out)
    unit, steps = clocks.of_run(candidate.key, chosen.train, chosen.held_out, chosen.present)
    passes = _passes(chosen, steps)
    told = tuple(part for part in candidate.key if not (isinstance(part, names.Label) and part.isdigit()))
    label = name_of(told) if key or names.is_labelled(told) else ""  # a place in a list does not make another run
    for number, traces in enumerate(passes, 1):
        train, held_out, loss, held_out_loss = (traces[x].series if x in traces else Series() for x in chosen)
        _require_stand_in(train, loss)
        _require_stand_in(held_out, held_out_loss)
        scale = _scale([series for series in (train, held_out) if series], options.percent)
        yield Log(
            Series(train.steps, train.values / scale),
            Series(held_out.steps, held_out.values / scale),
            loss,
            held_out_loss,
            last_step=max(trace.last_step for trace in traces.values()),
            diverged_at=diverged_at(list(traces.values()), closing_row=candidate.closes_with_another(chosen)),
            unit=unit,
            name=name_of((*key, str(number)) if len(passes) > 1 else key),
            label=label,
            columns=tuple(map(str, traces)),
            notes=(*chosen.held_out.table.notes, *(traces[chosen.held_out].notes or traces[chosen.train].notes)),
        )


def _passes(chosen: Chosen, steps: dict[Column, Floats]) -> list[dict[Column, Trace]]:
    """Each column's part of each run through the steps. A loss that does not start as often is left out."""
    traces = {}
    for column in (column for column in chosen.present if column in steps):
        is_accuracy = column in (chosen.train_accuracy, chosen.held_out_accuracy)
        is_decisive = column is chosen.held_out
        logged = Logged(str(column), steps[column], column.values, column.is_blank, is_accuracy, is_decisive)
        traces[column] = logged.traces()
    count, other = len(traces[chosen.held_out]), len(traces[chosen.train])
    if count != other or not count:
        raise InputError(
            f"the steps start {other} times for {str(chosen.train)!r} and {count} for {str(chosen.held_out)!r}"
        )
    return [{column: found[index] for column, found in traces.items() if len(found) == count} for index in range(count)]


def _require_stand_in(accuracy: Series, loss: Series) -> None:
    if not accuracy and loss and loss.values.min() < 0:
        raise InputError("a loss is negative, perhaps a logarithm, so it cannot stand in for accuracy")


def _scale(accuracies: list[Series], percent: bool | None) -> float:
    """100 for percent, and otherwise 1."""
    peak = max((series.values.max() for series in accuracies), default=0)
    if percent is None:
        percent = peak > 1 + 1e-6
        if percent and any(map(_looks_like_a_share, accuracies)):
            raise InputError("one accuracy looks like percent and the other like a share; use one scale, or --percent")
    scale = 100 if percent else 1
    if peak > scale * (1 + 1e-6) or any(series.values.min() < 0 for series in accuracies):
        raise InputError(f"accuracies must lie from 0 to {scale}")
    return scale


def _looks_like_a_share(accuracy: Series) -> bool:
    """An accuracy that stays under 1% is near chance; one that climbs to just under is a share."""
    first, last = accuracy.values[0], accuracy.values[-1]
    return bool(accuracy.values.max() <= 1 + 1e-6 and (last >= 0.99 or (last >= 0.9 and first < 0.2)))
