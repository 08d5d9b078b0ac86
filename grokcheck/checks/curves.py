"""Did the run grok? Judged on the whole logged curve."""

import math

import numpy as np

from grokcheck.checks.catalogue import NOT_NEGATIVE, SHARE, Check, Finding, declare
from grokcheck.checks.outcomes import Curve, Progress
from grokcheck.readers.logs.series import COUNTED
from grokcheck.results import Evidence, Status
from grokcheck.statistics.rates import exact_interval

OF_RUN: list[Check] = []
OF_ALL: list[Check] = []


@declare(OF_RUN, "curve.outcome", adjustable=False)
def outcome(curve: Curve, limit: None) -> Finding:
    """The run's outcome is one of those accepted, by default only `grokked`.

    Why: generalising at once is not grokking, and neither is a run that later falls apart.

    Failure: the message gives the outcome; docs/audits.md defines each. It also fails where only a
    loss is logged for the held-out set, and ends too high to rule out an output of zero.
    """
    train, held, name = curve.train, curve.held_out, curve.outcome
    end = f"{held.name} {held.shown(-1)} at step {held.series.steps[-1]:.10g}"
    why = {
        "grokked": f"generalised long after fitting; {end}",
        "immediate": f"no delay is shown between fitting and generalising; {end}",
        "unresolved": f"{_too_seldom(curve)}; {end}",
        "partial": f"ends short of {held.goal}, with {end}",
        "memorised": f"fitted but unfinished, with {end}",
        "unfitted": f"{train.name} never reached {train.goal}; {end}",
        "collapsed": f"generalised, then fell to {end}",
        "diverged": f"the log is NaN or empty from step {curve.log.diverged_at or 0:.10g}; {end}",
    }[name]
    accepted = curve.has_accepted_outcome
    notes = [f"{name}: {why}" + ("" if accepted else f" (accepted: {', '.join(curve.accept)})")]
    witness: dict[str, object] = {"fit_step": _step(curve.fit_step), "generalise_step": _step(curve.generalise_step)}
    if by_loss := [part.name for part in (train, held) if part.loss_at_start]:
        witness["judged_by"] = by_loss
        judged = "losses alone" if len(by_loss) == 2 else by_loss[0]
        notes.append(f"judged on {judged}: a loss that falls does not prove an accuracy")
    notes += curve.log.notes
    if curve.log.unit == COUNTED:
        notes.append("the log has no steps, so its entries are counted from 0")
    if accepted and curve.may_be_zero_output:
        advice = "log held-out accuracy" + (", or give p" if curve.p is None else "")
        notes[0] = (
            f"not shown to be {name}: an output of zero also scores a squared error of this size; {advice}\n{end}"
        )
    return Finding(accepted and not curve.may_be_zero_output, name, "\n".join(notes), witness, list(curve.accept))


@declare(OF_RUN, "curve.fit-step", bounds=NOT_NEGATIVE)
def fit_step(curve: Curve, limit: float | None) -> Finding:
    """The first logged step with 99% training accuracy, or your threshold, with the interval since the log before it.

    Why: a step is known only to within that interval. There is no limit unless you set one.

    Failure: the run had not fitted by your limit.
    """
    return _reached(curve.train, limit)


@declare(OF_RUN, "curve.generalise-step", bounds=NOT_NEGATIVE)
def generalise_step(curve: Curve, limit: float | None) -> Finding:
    """The first logged step with 99% held-out accuracy, or your threshold, with the interval since the log before it.

    Why: a run that ends sooner has no such step; it is unfinished, and its outcome says so.

    Failure: the run had not generalised by your limit.
    """
    return _reached(curve.held_out, limit)


@declare(OF_RUN, "curve.delay", needs=("fitted", "generalised"), bounds=NOT_NEGATIVE)
def delay(curve: Curve, limit: float | None) -> Finding:
    """The steps from fitting to generalising.

    Why: the delay is what makes it grokking. There is no limit unless you set a least delay.

    Failure: the delay is shorter than your limit.
    """
    assert curve.fit_step is not None
    assert curve.generalise_step is not None
    steps = curve.generalise_step - curve.fit_step
    return Finding(limit is None or steps >= limit, _step(steps), f"{steps:.10g} steps from fitting to generalising")


@declare(OF_RUN, "curve.dips", needs=("generalised",), bounds=NOT_NEGATIVE)
def dips(curve: Curve, limit: float | None) -> Finding:
    """How often held-out accuracy fell under 90% after generalising, and recovered.

    Why: a checkpoint taken in a dip is a bad model. There is no limit unless you set one.

    Failure: more dips than your limit.
    """
    held = curve.held_out
    start = int(np.searchsorted(held.series.steps, curve.generalise_step or 0))
    steps, low = held.series.steps[start:], held.is_low[start:]
    recoveries = np.flatnonzero(low[:-1] & ~low[1:])
    if not len(recoveries):
        return Finding(True, 0, "no dip and recovery after generalising")
    lowest = int(held.series.values[start:][: recoveries[-1] + 1].argmin())
    worst = held.shown(start + lowest)
    count = "1 dip with recovery, to" if len(recoveries) == 1 else f"{len(recoveries)} dips with recovery; the worst is"
    message = f"{count} {worst} at step {steps[lowest]:.10g}"
    return Finding(limit is None or len(recoveries) <= limit, len(recoveries), message, _step(steps[lowest]))


@declare(OF_RUN, "curve.zero-output", needs=("loss",), adjustable=False)
def zero_output(curve: Curve, limit: None) -> Finding:
    """The training loss does not end stuck at 1/p (MSE) or log p (cross-entropy), at chance accuracy.

    Why: that is the loss of a network that outputs zero, and more steps will not cure it.

    Failure: weight decay is too strong, or the initial weights are too small.
    """
    tail = curve.log.loss.values[-max(2, len(curve.log.loss.values) // 10) :]
    loss, accuracy = float(tail[-1]), curve.log.train.values[-1]
    if 0 < loss < 20 and len(tail) > 1 and np.ptp(tail) <= 0.01 * loss:
        for name, modulus in (("1/p", 1 / loss), ("log p", math.exp(loss))):
            p = curve.p or round(modulus)
            if 2 <= p <= 10**5 and abs(modulus / p - 1) < 0.03 and accuracy <= min(0.75, 0.05 + 3 / p):
                return Finding(False, True, f"the network outputs zero: loss stuck at {loss:.4g}, {name} for p = {p}")
    return Finding(True, False, f"final training loss {loss:.4g} is not that of a zero output")


@declare(OF_RUN, "curve.complete", adjustable=False)
def complete(curve: Curve, limit: None) -> Finding:
    """Held-out accuracy is logged up to the end of the run.

    Why: a run that diverges logs NaN, and its last real value would hide that.

    Failure: the log goes NaN, or goes on for more than one interval after its last held-out value.
    """
    last = curve.held_out.series.steps[-1]
    message = f"{curve.held_out.name} is logged to step {last:.10g} of {curve.log.last_step:.10g}"
    return Finding(curve.complete, _step(last), message + ("" if curve.complete else "; did the run diverge?"))


@declare(OF_ALL, "curve.rate", evidence=Evidence.SAMPLED, bounds=SHARE)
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


CHECKS = [*OF_RUN, *OF_ALL]


def _too_seldom(curve: Curve) -> str:
    low, high = curve.gap or (0, 0)
    return f"logged too seldom to tell whether it grokked: a delay could hide between steps {low:.10g} and {high:.10g}"


def _step(step: float | None) -> float | None:
    """As an integer where it is one."""
    if step is None:
        return None
    return int(step) if float(step).is_integer() else float(step)


def _reached(progress: Progress, limit: float | None) -> Finding:
    if (step := progress.step) is None:
        return Finding(Status.SKIP if limit is None else False, None, progress.shortfall or "")
    before = progress.series.steps[progress.series.steps < step]
    interval = _step(step - before[-1]) if len(before) else None
    known_to = "the first one logged" if interval is None else f"logging interval {interval:.10g}"
    if progress.loss_at_start:
        known_to += f"; {progress.name} at most {progress.goal}"
    return Finding(
        limit is None or step <= limit, _step(step), f"step {step:.10g} ({known_to})", {"interval": interval}
    )
