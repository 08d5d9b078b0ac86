"""Dates the phases of Nanda et al. (2023) in a history, by the rules of docs/follow.md."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from grokcheck.support.backends import Floats, Mask

LEARNT = 0.99  # an accuracy
ONSET = 0.25  # of the way from held-out accuracy at the fit to 1
PROGRESS = 0.1  # of the way from the restricted loss at the fit to its least
EMERGED = 0.5  # of a component's final share
COLLAPSED = 0.5  # of the training losses
STUCK = 0.02  # held-out accuracy that a run gains, at most, once it has collapsed
History = Mapping[str, Floats]


@dataclass(frozen=True)
class Moment:
    """An event came after one snapshot, and by the next. `after` is None if the first already shows it."""

    after: int | None
    by: int

    def __str__(self) -> str:
        return f"by step {self.by}, the first" if self.after is None else f"between steps {self.after} and {self.by}"


@dataclass(frozen=True)
class Phase:
    """`start` and `end` are the first snapshots that show its two events; `end` is None if it is unfinished."""

    name: str
    start: int
    end: int | None
    too_sparse: bool  # whether fewer than two snapshots lie inside it, so that its dates say little
    note: str


def first(steps: Floats, holds: Mask) -> Moment | None:
    if not holds.any():
        return None
    index = int(holds.argmax())
    return Moment(int(steps[index - 1]) if index else None, int(steps[index]))


def dated(history: History) -> tuple[list[Phase], list[str]]:
    """The phases that are seen, and remarks on the others."""
    steps, train, test = history["step"], history["train_acc"], history["test_acc"]
    if np.isnan(train).all():
        return [], ["Dating the phases takes training pairs and held-out pairs; give train= (--train)."]
    if np.isnan(test).all():
        return [], ["Dating the phases takes held-out pairs, and every pair is among the training pairs."]
    opening, fit = Moment(None, int(steps[0])), first(steps, train >= LEARNT)
    if fit is None:
        doubt = "If it should, check the operation, p and the training pairs."
        return [], [f"It never fits its training pairs; the best is {np.nanmax(train):.1%}. {doubt}"]
    at_fit = int(np.flatnonzero(steps == fit.by)[0])
    falls = [f"Held-out accuracy falls again, and ends at {test[-1]:.1%}."] if test[-1] < LEARNT <= test.max() else []
    if test[at_fit] >= LEARNT:
        at_once = f"It fits and generalises {fit}: there is no delay, or the snapshots are too sparse to show it."
        already = f"The first snapshot, at step {fit.by}, has generalised already, so no phase is seen."
        return [], [at_once if at_fit else already, *falls]
    found, later = [_phase("memorisation", steps, opening, fit)] if at_fit else [], steps >= fit.by
    remarks = [] if at_fit else ["The first snapshot fits already, so memorisation is not seen."]
    onset = first(steps, later & (test >= test[at_fit] + ONSET * (1 - test[at_fit])))
    if onset is None:
        return found, [*remarks, f"Clean-up has not begun: held-out accuracy ends at {test[-1]:.1%}."]
    restricted = history["restricted_loss"]
    before = later & (steps < onset.by)
    fallen = restricted[at_fit] - restricted
    if before.sum() > 1 and (fallen[before] > PROGRESS * np.nan_to_num(fallen[later]).max()).any():
        found.append(_phase("circuit formation", steps, fit, onset))
    elif before.sum() > 1 and np.isfinite(restricted[at_fit]):
        remarks.append("The restricted loss does not fall before clean-up, so no phase of circuit formation is seen.")
    elif np.isfinite(restricted[at_fit]):
        remarks.append(f"The snapshots are too sparse to show circuit formation: none lies {onset}.")
    found.append(_phase("clean-up", steps, onset, first(steps, later & (test >= LEARNT))))
    return found, remarks + falls


def divergence(history: History) -> str | None:
    steps, broken = history["step"], np.isnan(history["loss"])
    if since := first(steps, np.logical_and.accumulate(broken[::-1])[::-1]):
        return f"It diverges {since}: from there on, its logits are not finite."
    if broken.any():
        return f"The logits are not finite at {broken.sum()} of the snapshots, first at step {steps[broken][0]}."
    return None


def emergence(steps: Floats, shares: Floats) -> Moment | None:
    """From when a component's share stays above half of its last."""
    above = ~(shares < EMERGED * shares[-1])
    return first(steps, np.logical_and.accumulate(above[::-1])[::-1])


def collapse(history: History) -> str | None:
    """Softmax collapse (Prieto et al.): most training losses are exactly zero in float32, and the run is stuck."""
    steps, test, zero = history["step"], history["test_acc"], history["zero_losses"]
    lasting = np.logical_and.accumulate((zero >= COLLAPSED)[::-1])[::-1]
    since = first(steps, lasting)
    if since is None or not test[-1] < LEARNT or test[-1] - test[lasting][0] > STUCK:
        return None
    return (
        f"Softmax collapse, {since}: {zero[-1]:.0%} of the training losses are exactly zero in float32, and held-out "
        f"accuracy stays at {test[-1]:.1%}. Those pairs give no gradient; try float64 logits or more weight decay."
    )


def _phase(name: str, steps: Floats, start: Moment, end: Moment | None) -> Phase:
    inside = int(np.sum((steps >= start.by) & (steps < (end.by if end else np.inf))))
    opens = f"from step {start.by}" if start.after is None else f"starts {start}"
    note = f"{opens}, and " + (f"ends {end}" if end else "is unfinished")
    if sparse := inside < 2:
        note += "; the snapshots are too sparse to date it"
    return Phase(name, start.by, end.by if end else None, sparse, note)
