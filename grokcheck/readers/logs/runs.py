"""Which columns make up each run."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from grokcheck.errors import InputError
from grokcheck.readers.cells import normalise
from grokcheck.readers.logs import names
from grokcheck.readers.logs.columns import Column
from grokcheck.readers.logs.names import ACCURACY, LOSS, Label, Path, Role

Slot = tuple[str | None, str]  # a split and a quantity
_GIVEN_SLOTS = (("train", ACCURACY), ("test", ACCURACY), ("train", LOSS), ("test", LOSS))  # after the step
ADVICE = "choose with --columns STEP,TRAIN,TEST (names, paths, or positions from 1)"


class NoRun(InputError):
    """The columns make up no run, though with another file's they may."""


@dataclass(frozen=True)
class Options:
    columns: tuple[str, ...] = ()  # step (or ""), training, held out, and perhaps their two losses
    held_out: str | None = None
    percent: bool | None = None
    run: str | None = None


class Chosen(NamedTuple):
    """The columns that are read for a run. Each split has an accuracy, a loss or both."""

    train_accuracy: Column | None
    held_out_accuracy: Column | None
    train_loss: Column | None
    held_out_loss: Column | None

    @property
    def present(self) -> list[Column]:
        return [column for column in self if column is not None]

    @property
    def train(self) -> Column:
        """The one by which that split is judged."""
        return next(filter(None, (self.train_accuracy, self.train_loss)))

    @property
    def held_out(self) -> Column:
        return next(filter(None, (self.held_out_accuracy, self.held_out_loss)))


@dataclass
class Candidate:
    """The columns that seem to belong to one run, with the rank of each."""

    key: Path
    slots: dict[Slot, list[tuple[int, Column]]] = field(default_factory=dict)

    def add(self, role: Role, column: Column) -> None:
        self.slots.setdefault((role.split, role.quantity), []).append((role.rank, column))

    def has(self, quantity: str, *splits: str | None) -> bool:
        return any(column.size for split in splits for _, column in self.slots.get((split, quantity), ()))

    def is_whole(self, quantity: str) -> bool:
        """Whether it has both splits. An accuracy of no split is the training one only beside a held-out accuracy."""
        training = ("train", None) if quantity == ACCURACY else ("train",)
        trained = self.has(ACCURACY, *training) or self.has(LOSS, "train", None)
        return self.has(quantity, "test", "val") and trained

    @property
    def has_unplaced_accuracy(self) -> bool:
        """Whether a curve of accuracy names no split, and no held-out one shows that it is the training one."""
        bare = any(column.size > 1 for _, column in self.slots.get((None, ACCURACY), ()))
        return bare and self.has(LOSS, "test", "val") and not self.has(ACCURACY, "test", "val")

    def best(self, quantity: str, *splits: str | None) -> Column | None:
        """A curve before a lone final value; then the first split; then the whole set before one batch."""
        rivals = [
            ((size < 2, order, rank), column)
            for order, split in enumerate(splits)
            for rank, column in self.slots.get((split, quantity), ())
            if (size := column.size)
        ]
        if not rivals:
            return None
        least = min(merit for merit, _ in rivals)
        first, *others = (column for merit, column in rivals if merit == least)
        if others := [other for other in others if not np.array_equal(first.values, other.values, equal_nan=True)]:
            if quantity == LOSS and self.is_whole(ACCURACY) and self.has(ACCURACY, "train", None):
                return None
            raise InputError(f"two columns, {str(first)!r} and {str(others[0])!r}, hold the same quantity; {ADVICE}")
        return first

    def closes_with_another(self, chosen: Chosen) -> bool:
        """Whether the last row is there for a column that is not read, such as one final test."""
        others = (x for rivals in self.slots.values() for _, x in rivals if x not in chosen and x.size == 1)
        return any(not np.isnan(column.values[-1]) for column in others)

    def chosen(self, held_out: str | None) -> Chosen:
        quantity = ACCURACY if self.is_whole(ACCURACY) else LOSS
        found = {split: column for split in ("test", "val") if (column := self.best(quantity, split))}
        if held_out and held_out not in found:
            raise InputError(f"no held-out {quantity} called {held_out}, only {[str(x) for x in found.values()]}")
        curves = {split: column for split, column in found.items() if column.size > 1} or found
        if not held_out and len(curves) > 1 and not np.array_equal(found["test"].values, found["val"].values):
            raise InputError(f"both test and validation {quantity} are logged; choose with --held-out test or val")
        split = held_out or next(iter(curves))
        train = self.best(ACCURACY, "train", None) if quantity == ACCURACY else self.best(ACCURACY, "train")
        return Chosen(train, self.best(ACCURACY, split), self.best(LOSS, "train", None), self.best(LOSS, split))


def find_runs(columns: list[Column], options: Options) -> list[Candidate]:
    """Runs with accuracies under their usual names; failing that, under any; failing that, with losses."""
    curves = [column for column in columns if not column.summary]
    usual = _by_name(curves, loosely=False)
    for candidates, quantity in _readings(curves, usual, options):
        candidates = _without_summaries(candidates)
        if whole := [candidate for candidate in candidates.values() if candidate.is_whole(quantity)]:
            for candidate in whole:
                _borrow_losses(candidate, usual, only=len(whole) == 1)
            if not options.run:
                _leave_none_out(whole, candidates, curves)
            if options.columns or all(x.has(ACCURACY, "train", None) for x in whole) or not _hides_accuracy(curves):
                return whole
    raise NoRun(_refusal(columns, usual))


def _without_summaries(candidates: dict[Path, Candidate]) -> dict[Path, Candidate]:
    """Final values under a key such as "summary" are not a run beside the curves."""
    sizes = {key: max(len(x) for rivals in one.slots.values() for _, x in rivals) for key, one in candidates.items()}
    if max(sizes.values(), default=0) < 2:
        return candidates
    return {key: x for key, x in candidates.items() if sizes[key] > 1 or names.is_labelled(key[-1:])}


def _readings(
    curves: list[Column], usual: dict[Path, Candidate], options: Options
) -> Iterator[tuple[dict[Path, Candidate], str]]:
    if options.columns:
        given = _as_given(curves, options.columns)
        yield from ((given, quantity) for quantity in (ACCURACY, LOSS))
        return
    yield usual, ACCURACY
    loose = _by_name(curves, loosely=True)
    yield loose, ACCURACY
    unplaced = any(
        x.has_unplaced_accuracy or (x.has(ACCURACY, "train") and x.has(ACCURACY, None)) for x in usual.values()
    )
    if not (unplaced or _hides_accuracy(curves)):
        yield from ((candidates, LOSS) for candidates in (usual, loose))


def _by_name(columns: list[Column], *, loosely: bool) -> dict[Path, Candidate]:
    found: dict[Path, Candidate] = {}
    for column in columns:
        if (role := names.role_of(column.path, loosely=loosely)) and not names.clock_of(column.path[-1]):
            found.setdefault(role.run, Candidate(role.run)).add(role, column)
    return found


def _hides_accuracy(columns: list[Column]) -> bool:
    """Whether an accuracy is logged under a name that is not understood. Losses are then no substitute."""
    unknown = (column.path[-1] for column in columns if not names.role_of(column.path))
    return any(names.words_of(name).quantity == ACCURACY and not names.is_derived(name) for name in unknown)


def _as_given(columns: list[Column], wanted: tuple[str, ...]) -> dict[Path, Candidate]:
    found: dict[Path, Candidate] = {}
    for name, (split, quantity) in zip(wanted[1:], _GIVEN_SLOTS, strict=False):
        for key, column in matching(columns, name):
            is_loss = any(names.words_of(part).quantity == LOSS for part in column.path[-2:])
            role = Role(split, LOSS if is_loss else quantity, 0, key)
            found.setdefault(key, Candidate(key)).add(role, column)
    return found


def matching(columns: list[Column], name: str) -> list[tuple[Path, Column]]:
    """The columns at a position or whose path ends in a name, each with the run that the rest of its path names."""
    if name.isdigit():
        found = [(names.run_of(x.path[:-1]), x) for x in columns if _position(x) == name]
    else:
        ends = [(x.path[:at], "/".join(x.path[at:]), x) for x in columns for at in range(len(x.path))]
        plain = {normalise(name), normalise(f"{name}/value")} - {"", "value"}
        chosen = [end for end in ends if end[1] == name] or [end for end in ends if normalise(end[1]) in plain]
        found = [(names.run_of(start), column) for start, _, column in chosen]
    if not found:
        raise NoRun(f"no column {name!r}; it holds {listed(columns)}")
    return found


def _position(column: Column) -> str:
    return str(column.index + 1) if column.table.has_header else column.path[-1]


def _borrow_losses(candidate: Candidate, usual: dict[Path, Candidate], *, only: bool) -> None:
    """A run whose accuracies have odd names may still have losses with usual ones, and they show if it diverged."""
    donor = usual.get(candidate.key) or (usual.get(candidate.key[:-1]) if only else None)
    if donor and donor is not candidate and not candidate.has(LOSS, "train", "test", "val", None):
        candidate.slots |= {slot: columns for slot, columns in donor.slots.items() if slot[1] == LOSS}


def _leave_none_out(whole: list[Candidate], candidates: dict[Path, Candidate], columns: list[Column]) -> None:
    """A run that logged too little, or nothing, must not vanish from a rate."""
    keys = {candidate.key for candidate in whole}
    slots = {slot for candidate in whole for slot in candidate.slots}
    lacking = [key for key, candidate in candidates.items() if slots & candidate.slots.keys()]
    empty = [names.run_of(column.path) for column in columns if not len(column)]
    siblings = {(key[:at], key[at + 1 :]) for key in keys for at in range(len(key))}
    for key in (key for key in (*lacking, *empty) if key not in keys):
        for at in range(len(key)):
            is_run = names.is_labelled(key[at : at + 1]) or (len(whole) > 1 and key in lacking)
            if is_run and (key[:at], key[at + 1 :]) in siblings:
                raise InputError(f"run {name_of(key)!r} lacks a curve that the others have; choose one with --run")


def name_of(key: Path) -> str:
    return "/".join(key)


def listed(columns: list[Column]) -> str:
    """The likeliest columns first, each once however many runs have it."""
    paths = dict.fromkeys("/".join(x for x in column.path if not isinstance(x, Label)) for column in columns)

    def unlikely(path: str) -> bool:
        words = names.words_of(path)
        return not (words.quantity or words.split or names.clock_of(path))

    shown = sorted(paths, key=unlikely)
    more = f" and {len(shown) - 20} more" if len(shown) > 20 else ""
    return ", ".join(repr(x[:60]) for x in shown[:20]) + more if shown else "no column"


def _refusal(columns: list[Column], usual: dict[Path, Candidate]) -> str:
    if not columns:
        return "it holds no series of numbers, so it is not a training log"
    if any(column.summary and names.role_of(column.path) for column in columns):
        return "it has one row for each run, so it is a summary and not a log; give the runs' own logs"
    if not any(column.table.has_header for column in columns):
        return (
            f"its {len(columns)} columns have no header; say which is which, as in --columns 1,2,3 (step, train, test)"
        )
    if unplaced := next((x for x in usual.values() if x.has_unplaced_accuracy and not x.has(ACCURACY, "train")), None):
        return (
            f"{str(unplaced.slots[None, ACCURACY][0][1])!r} may be training or held-out accuracy; {ADVICE}, "
            f"with the other split's loss in its place. It holds {listed(columns)}"
        )
    missing = "training" if any(x.has(ACCURACY, "test", "val") for x in usual.values()) else "held-out"
    splits = ("train",) if missing == "training" else ("test", "val")
    named = [x for run in usual.values() for split in splits for _, x in run.slots.get((split, ACCURACY), ())]
    if named and not any(column.size for column in named):
        return f"no {missing} accuracy, since {str(named[0])!r} holds no number; log it, or {ADVICE}"
    return f"no {missing} accuracy among {listed(columns)}; {ADVICE}"
