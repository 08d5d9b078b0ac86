"""What became of a run, judged on its whole log."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from grokcheck.errors import InputError, integer, one_of, real
from grokcheck.readers.logs import Log, Series
from grokcheck.support.backends import Mask

GENERALISED = ("grokked", "immediate", "unresolved")
OUTCOMES = (*GENERALISED, "partial", "memorised", "unfitted", "collapsed", "diverged")
LEARNT, NEARLY = 0.99, 0.9  # accuracies
DELAY = 1.5  # the least ratio of the generalisation step to the fit step
LONG_INTERVAL = 1000  # steps; in a longer one, a fit that nobody saw may have come well before generalising
_CHANCE_LOSS = 5.0  # about log p; a larger first loss shows large weights, not a harder task
_LARGE_P = 1000  # assumed where p is not given


@dataclass(frozen=True)
class Progress:
    """One split's accuracy or, where only its loss is logged, the share of the first loss that is gone."""

    name: str
    series: Series
    threshold: float
    loss_at_start: float | None = None

    @cached_property
    def step(self) -> float | None:
        """The first logged step at the threshold."""
        return self.series.first(self.threshold)

    @cached_property
    def is_low(self) -> Mask:
        """Where it is under 90%, and at least 5 points under the threshold."""
        return ~self.series.reaches(min(NEARLY, self.threshold - 0.05))

    @property
    def goal(self) -> str:
        return f"{self.loss(self.threshold):.3g}" if self.loss_at_start else f"{100 * self.threshold:g}%"

    @property
    def shortfall(self) -> str | None:
        best = self.shown(int(self.series.values.argmax()))
        return f"{self.name} never reached {self.goal} (best: {best})" if self.step is None else None

    def loss(self, value: float) -> float:
        return (1 - value) * (self.loss_at_start or 0)

    def shown(self, entry: int) -> str:
        value = self.series.values[entry]
        return f"{self.loss(value):.3g}" if self.loss_at_start else f"{value:.1%}"


@dataclass(frozen=True)
class Curve:
    log: Log
    accept: tuple[str, ...] = ("grokked",)
    p: int | None = None
    threshold: float = LEARNT

    NEEDS: ClassVar = ("fitted", "generalised", "loss")

    def lacks(self, need: str) -> str | None:
        if need == "loss":
            logged = self.log.loss and self.log.train
            return None if logged else f"the log has no training {'accuracy' if self.log.loss else 'loss'}"
        progress = {"fitted": self.train, "generalised": self.held_out}.get(need)
        return progress.shortfall if progress else None

    @cached_property
    def train(self) -> Progress:
        return self._progress("training", self.log.train, self.log.loss)

    @cached_property
    def held_out(self) -> Progress:
        return self._progress("held-out", self.log.held_out, self.log.held_out_loss)

    def _progress(self, split: str, accuracy: Series, loss: Series) -> Progress:
        if accuracy:
            return Progress(f"{split} accuracy", accuracy, self.threshold)
        first = max(float(series.values[0]) for series in (self.log.loss, self.log.held_out_loss) if series)
        start = min(max(first, 1e-30), _CHANCE_LOSS)
        return Progress(f"{split} loss", Series(loss.steps, 1 - loss.values / start), self.threshold, start)

    @property
    def fit_step(self) -> float | None:
        return self.train.step

    @property
    def generalise_step(self) -> float | None:
        return self.held_out.step

    @cached_property
    def outcome(self) -> str:
        fit, generalise, held = self.fit_step, self.generalise_step, self.held_out.series
        if self.log.diverged_at is not None:
            return "diverged"
        if generalise is None:
            if held.reaches(NEARLY)[-1]:
                return "partial"
            return "unfitted" if fit is None else "memorised"
        if self.held_out.is_low[-1]:
            return "collapsed"
        if fit is None:
            return "immediate"
        # A delay needs a logged step, after the fit, at which the model had still not generalised.
        seen_waiting = ((held.steps > fit) & (held.steps < generalise) & self.held_out.is_low).any()
        if seen_waiting and generalise >= DELAY * fit:
            return "grokked"
        return "immediate" if self.gap is None else "unresolved"

    @property
    def gap(self) -> tuple[float, float] | None:
        """The ends of a stretch with too little logged, in which a delay could hide."""
        fit, generalise, steps = self.fit_step, self.generalise_step, self.held_out.series.steps
        if fit is None or generalise is None:
            return None
        after = int(np.searchsorted(steps, fit, "right"))
        if generalise > fit and self._may_be_low(fit) and steps[after] >= DELAY * fit:
            return float(steps[after - 1]) if after else fit, float(steps[after])
        unfitted = float(self.train.series.steps[self.train.series.steps < fit].max(initial=0))
        is_long = min(fit, generalise) - unfitted > LONG_INTERVAL
        return (unfitted, fit) if is_long and self._may_be_low(unfitted) and generalise >= DELAY * unfitted else None

    def _may_be_low(self, step: float) -> bool:
        """Held-out accuracy was low when last logged by this step, or had not been logged."""
        logged = int(np.searchsorted(self.held_out.series.steps, step, "right"))
        return not logged or bool(self.held_out.is_low[logged - 1])

    @property
    def may_be_zero_output(self) -> bool:
        """A log does not say which loss it holds, and an output of zero has a mean squared error of 1/p."""
        claimed = not self.log.held_out and self.outcome in (*GENERALISED, "partial")
        return claimed and bool(self.log.held_out_loss.values[-1] >= 0.5 / (self.p or _LARGE_P))

    @property
    def has_accepted_outcome(self) -> bool:
        """An unresolved run is either grokked or immediate, so whoever accepts both accepts it."""
        either = self.outcome == "unresolved" and {"grokked", "immediate"} <= set(self.accept)
        return either or self.outcome in self.accept

    @property
    def accepted(self) -> bool:
        return self.has_accepted_outcome and self.complete and not self.may_be_zero_output

    @property
    def complete(self) -> bool:
        steps = self.held_out.series.steps
        return self.log.diverged_at is None and bool(self.log.last_step - steps[-1] <= np.diff(steps).max(initial=0))


@dataclass(frozen=True)
class Judging:
    """What a user says about how logs are to be judged."""

    accept: tuple[str, ...]
    p: int | None
    threshold: float

    @classmethod
    def of(cls, accept: Sequence[str], p: int | None, threshold: float) -> Self:
        accepted = tuple(one_of("outcome", x, OUTCOMES) for x in ([accept] if isinstance(accept, str) else accept))
        return cls(accepted, None if p is None else integer("p", p, 2), real("threshold", threshold, 0.5, 1))

    def curve(self, log: Log) -> Curve:
        if self.p and log.p not in (None, self.p):
            raise InputError(f"{log.name} was trained with p = {log.p}, not {self.p}; correct p, or leave it out")
        return Curve(log, self.accept, self.p or log.p, self.threshold)
