"""Did the run grok? Judged on the whole logged curve."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from grokcheck.checks.catalogue import NOT_NEGATIVE, SHARE, Check, Finding, declare
from grokcheck.readers.logs import Log, Series
from grokcheck.results import Evidence, Status

CHECKS: list[Check] = []
RATE_CHECKS: list[Check] = []
OUTCOMES = ("grokked", "immediate", "memorised", "unfitted", "collapsed")
LEARNT, LOST = 0.99, 0.9  # accuracies
DELAY = 2.0  # the least ratio of the generalisation step to the fit step
CONFIDENCE = 0.95


@dataclass(frozen=True)
class Curve:
    log: Log
    accept: tuple[str, ...] = ("grokked",)
    p: int | None = None

    def lacks(self, need: str) -> str | None:
        if need == "generalised" and self.generalise_step is None:
            return f"held-out accuracy never reached 99% (best: {self.log.held_out.values.max():.1%})"
        if need == "fitted" and self.fit_step is None:
            return f"training accuracy never reached 99% (best: {self.log.train.values.max():.1%})"
        return "the log has no training loss" if need == "loss" and self.log.loss is None else None

    @cached_property
    def fit_step(self) -> float | None:
        return self.log.train.first(LEARNT)

    @cached_property
    def generalise_step(self) -> float | None:
        return self.log.held_out.first(LEARNT)

    @cached_property
    def outcome(self) -> str:
        fit, generalise, held = self.fit_step, self.generalise_step, self.log.held_out
        if generalise is None:
            return "unfitted" if fit is None else "memorised"
        if held.values[-1] < LOST:
            return "collapsed"
        if fit is None:
            return "immediate"
        # A delay needs a logged step, after the fit, at which the model had still not generalised.
        seen_waiting = ((held.steps > fit) & (held.steps < generalise) & (held.values < LOST)).any()
        return "grokked" if seen_waiting and generalise >= DELAY * fit else "immediate"

    @property
    def accepted(self) -> bool:
        return self.outcome in self.accept and self.complete

    @property
    def complete(self) -> bool:
        steps = self.log.held_out.steps
        return bool(self.log.last_step - steps[-1] <= np.diff(steps).max(initial=0))


@declare(CHECKS, "curve.outcome", adjustable=False)
def outcome(curve: Curve, limit: None) -> Finding:
    """The run's outcome is one of those accepted, by default only `grokked`.

    Why: generalising at once is not grokking, and neither is a run that later falls apart.

    Failure: the message gives the outcome; docs/audits.md defines each.
    """
    log, fit, generalise = curve.log, curve.fit_step, curve.generalise_step
    end = f"held-out accuracy {log.held_out.values[-1]:.1%} at step {log.held_out.steps[-1]:.10g}"
    why = {
        "grokked": f"generalised long after fitting; {end}",
        "immediate": f"no delay is shown between fitting and generalising; {end}",
        "memorised": f"fitted but unfinished, with {end}",
        "unfitted": f"training accuracy never reached 99%; {end}",
        "collapsed": f"generalised, then fell to {end}",
    }[curve.outcome]
    message = f"{curve.outcome}: {why}" + f" (accepted: {', '.join(curve.accept)})" * (
        curve.outcome not in curve.accept
    )
    witness = {"fit_step": _step(fit), "generalise_step": _step(generalise)}
    return Finding(curve.outcome in curve.accept, curve.outcome, message, witness, list(curve.accept))


@declare(CHECKS, "curve.fit-step", bounds=NOT_NEGATIVE)
def fit_step(curve: Curve, limit: float | None) -> Finding:
    """The first logged step with 99% training accuracy, with the interval since the log before it.

    Why: a step is known only to within that interval. There is no limit unless you set one.

    Failure: the run had not fitted by your limit.
    """
    return _reached(curve.log.train, curve.fit_step, limit, curve.lacks("fitted"))


@declare(CHECKS, "curve.generalise-step", bounds=NOT_NEGATIVE)
def generalise_step(curve: Curve, limit: float | None) -> Finding:
    """The first logged step with 99% held-out accuracy, with the interval since the log before it.

    Why: a run that ends sooner has no such step; it is unfinished, and its outcome says so.

    Failure: the run had not generalised by your limit.
    """
    return _reached(curve.log.held_out, curve.generalise_step, limit, curve.lacks("generalised"))


@declare(CHECKS, "curve.delay", needs=("fitted", "generalised"), bounds=NOT_NEGATIVE)
def delay(curve: Curve, limit: float | None) -> Finding:
    """The steps from fitting to generalising.

    Why: the delay is what makes it grokking. There is no limit unless you set a least delay.

    Failure: the delay is shorter than your limit.
    """
    assert curve.fit_step is not None
    assert curve.generalise_step is not None
    steps = curve.generalise_step - curve.fit_step
    return Finding(limit is None or steps >= limit, _step(steps), f"{steps:.10g} steps from fitting to generalising")


@declare(CHECKS, "curve.dips", needs=("generalised",), bounds=NOT_NEGATIVE)
def dips(curve: Curve, limit: float | None) -> Finding:
    """How often held-out accuracy fell under 90% after generalising, and recovered.

    Why: a checkpoint taken in a dip is a bad model. There is no limit unless you set one.

    Failure: more dips than your limit.
    """
    after = curve.log.held_out.steps >= (curve.generalise_step or 0)
    steps, values = curve.log.held_out.steps[after], curve.log.held_out.values[after]
    recoveries = np.flatnonzero((values[:-1] < LOST) & (values[1:] >= LOST))
    if not len(recoveries):
        return Finding(True, 0, "no dip and recovery after generalising")
    lowest = values[: recoveries[-1] + 1].argmin()
    message = f"{len(recoveries)} dips with recovery; the lowest is {values[lowest]:.1%} at step {steps[lowest]:.10g}"
    return Finding(limit is None or len(recoveries) <= limit, len(recoveries), message, _step(steps[lowest]))


@declare(CHECKS, "curve.zero-output", needs=("loss",), adjustable=False)
def zero_output(curve: Curve, limit: None) -> Finding:
    """The training loss does not end stuck at 1/p (MSE) or log p (cross-entropy), at chance accuracy.

    Why: that is the loss of a network that outputs zero, and more steps will not cure it.

    Failure: weight decay is too strong, or the initial weights are too small.
    """
    assert curve.log.loss is not None
    tail = curve.log.loss.values[-max(2, len(curve.log.loss.values) // 10) :]
    loss, accuracy = float(tail[-1]), curve.log.train.values[-1]
    if 0 < loss < 20 and len(tail) > 1 and np.ptp(tail) <= 0.01 * loss:
        for name, modulus in (("1/p", 1 / loss), ("log p", math.exp(loss))):
            p = curve.p or round(modulus)
            if 2 <= p <= 10**5 and abs(modulus / p - 1) < 0.03 and accuracy <= min(0.75, 0.05 + 3 / p):
                return Finding(False, True, f"the network outputs zero: loss stuck at {loss:.4g}, {name} for p = {p}")
    return Finding(True, False, f"final training loss {loss:.4g} is not that of a zero output")


@declare(CHECKS, "curve.complete", adjustable=False)
def complete(curve: Curve, limit: None) -> Finding:
    """Held-out accuracy is logged up to the end of the run.

    Why: a run that diverges logs NaN, and its last real value would hide that.

    Failure: the log goes on for more than one interval after its last held-out value.
    """
    last = curve.log.held_out.steps[-1]
    message = f"held-out accuracy is logged to step {last:.10g} of {curve.log.last_step:.10g}"
    return Finding(curve.complete, _step(last), message + "; did the run diverge?" * (not curve.complete))


@declare(RATE_CHECKS, "curve.rate", evidence=Evidence.SAMPLED, bounds=SHARE)
def rate(curves: list[Curve], limit: float | None) -> Finding:
    """The share of runs with an accepted outcome, with an exact 95% interval. Unfinished runs count against it.

    Why: one seed proves little. With a limit, the interval's lower end must reach it, and single runs
    no longer fail the gate. Without one, every run must be accepted.

    Failure: too few runs grokked, or there are too few runs to show that enough do.
    """
    good, total = sum(curve.accepted for curve in curves), len(curves)
    unfinished = sum(curve.generalise_step is None for curve in curves)
    low, high = exact_interval(good, total)
    wanted = "all" if limit is None else f"lower end at least {limit:g}"
    message = (
        f"{good} of {total} runs {' or '.join(curves[0].accept)}, {unfinished} unfinished; "
        f"95% interval {low:.3f} to {high:.3f} (limit: {wanted})"
    )
    witness = {"accepted": good, "runs": total, "unfinished": unfinished, "interval": [low, high]}
    return Finding(good == total if limit is None else low >= limit, good / total, message, witness)


def exact_interval(successes: int, trials: int) -> tuple[float, float]:
    """The Clopper-Pearson interval."""
    from scipy.special import betaincinv

    tail, failures = (1 - CONFIDENCE) / 2, trials - successes
    low = betaincinv(successes, failures + 1, tail) if successes else 0.0
    return float(low), float(betaincinv(successes + 1, failures, 1 - tail) if failures else 1.0)


def _step(step: float | None) -> Any:
    return step if step is None else int(step) if float(step).is_integer() else float(step)


def _reached(series: Series, step: float | None, limit: float | None, never: str | None) -> Finding:
    if step is None:
        return Finding(Status.SKIP if limit is None else False, None, never or "")
    before = series.steps[series.steps < step]
    interval = _step(step - before[-1]) if len(before) else None
    known_to = "the first one logged" if interval is None else f"logging interval {interval:.10g}"
    return Finding(
        limit is None or step <= limit, _step(step), f"step {step:.10g} ({known_to})", {"interval": interval}
    )
