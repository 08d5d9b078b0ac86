"""Does one group of runs generalise sooner than another?"""

import math
from collections import Counter
from collections.abc import Callable

from grokcheck.checks.catalogue import NOT_NEGATIVE, SHARE, Check, Finding, declare
from grokcheck.checks.contrasts import Cohort, Comparison, Contrast
from grokcheck.readers.logs.groups import ENTRIES
from grokcheck.results import Evidence, Status
from grokcheck.statistics.times import NEVER, Estimate

OF_GROUP: list[Check] = []
OF_TWO: list[Check] = []
OF_ALL: list[Check] = []
FASTER = "compare.faster"


@declare(OF_GROUP, "compare.rate", evidence=Evidence.SAMPLED, bounds=SHARE)
def rate(group: Cohort, limit: float | None) -> Finding:
    """The share of a group's runs that grokked, or have an outcome that you accept, with an exact 95% interval.

    Why: a short median says little of a method that often fails. There is no limit unless you set one.

    Failure: the interval's lower end is under your limit.
    """
    found, outcomes = group.rate, Counter(curve.outcome for curve in group.curves)
    message = f"{group.accepted} of {len(group.curves)} runs {' or '.join(group.curves[0].accept)}; "
    message += interval_words(found, "{:.3f}".format) + _wanted("lower end at least", limit)
    if group.accepted < len(group.curves):
        message += "\noutcomes: " + ", ".join(f"{count} {name}" for name, count in outcomes.items())
    witness = _witness(found) | {"runs": len(group.curves), "outcomes": dict(outcomes)}
    return Finding(limit is None or found.low >= limit, found.value, message, witness)


@declare(OF_GROUP, "compare.median", evidence=Evidence.SAMPLED, bounds=NOT_NEGATIVE)
def median(group: Cohort, limit: float | None) -> Finding:
    """The median step at which a group's runs generalised, with its interval. Unfinished runs are censored.

    Why: leaving out the runs that did not finish flatters a slow method. There is no limit unless you set one.

    Failure: the 95% interval does not end by your limit, or the runs are too few to give one.
    """
    found = group.median
    counts = {
        "unfinished, and censored": sum(time.is_unfinished for time in group.times),
        "diverged, and never generalised": group.times.count(NEVER),
        "reached the threshold, but not for good": sum(time.retracted < math.inf for time in group.times),
    }
    value = "not reached" if found.value is None else f"{steps(found.value)} {group.unit}"
    lines = [f"{value}; {interval_words(found, steps)}{_wanted('95% upper end at most', limit)}"]
    lines += [f"{count} of {len(group.times)} {what}" for what, count in counts.items() if count]
    runs = {x.log.name: [max(t.after, 0), t.by] for x, t in zip(group.curves, group.times, strict=True)}
    status = (found.value is not None or Status.SKIP) if limit is None else found.is_full and found.high <= limit
    whole = int(found.value) if found.value is not None and found.value.is_integer() else found.value
    return Finding(status, whole, "\n".join(lines), _witness(found) | {"unit": group.unit, "times": runs})


@declare(OF_TWO, "compare.speed-up", evidence=Evidence.SAMPLED, bounds=NOT_NEGATIVE)
def speed_up(two: Contrast, limit: float | None) -> Finding:
    """The rival's median time over the group's own, with an interval for a factor that is the same for every run.

    Why: a lead can be significant and still small. There is no limit unless you set one.

    Failure: the 95% interval's lower end is under your limit, or the runs are too few to give one.
    """
    found = two.speed_up
    value = "no estimate without both medians" if found.value is None else f"{factor(found.value)} times as fast"
    message = f"{value}; {interval_words(found, factor)}{_wanted('95% lower end at least', limit)}"
    if found.value is not None and not two.same_steps:
        message += "\nthe runs were logged at different steps, so the estimate reads all at the coarsest log's"
    known = found.value is not None or found.low > 0 or found.high < math.inf
    status = (known or Status.SKIP) if limit is None else found.is_full and found.low >= limit
    return Finding(status, found.value, message, _witness(found))


@declare(OF_TWO, "compare.lead", evidence=Evidence.SAMPLED, adjustable=False)
def lead(two: Contrast, limit: None) -> Finding:
    """One group of two generalises significantly sooner, by a permutation test that is corrected for the others.

    Why: seeds differ so much that a gap between a few is often chance.

    Failure: it is undecided where no lead is shown, which does not show that the groups are alike.
    """
    study, p = two.study, f"p = {two.p:.3g} (limit: under {two.study.alpha:g})"
    if two.significant:
        message = f"{two.ahead.name} generalises sooner; {p}"
    elif two.too_few:
        needed = f"; run at least {study.runs_needed} in each group" if study.runs_needed else ""
        sizes = f"{len(two.own.times)} and {len(two.rival.times)} runs"
        message = f"too few seeds to tell; {p}\n{sizes} can give no p under {two.least_p:.3g}{needed}"
    else:
        message = f"no lead is shown{f' for {study.faster}' if study.faster else ''}; {p}"
    ahead = two.ahead.name if two.significant else None
    witness = {"ahead": ahead, "uncorrected_p": two.raw_p, "least_p": two.least_p, "too_few": two.too_few}
    status = two.significant or Status.UNDECIDED
    return Finding(status, two.p, f"{message}\n{study.method}", witness, study.alpha)


@declare(OF_ALL, "compare.runs", adjustable=False)
def runs(study: Comparison, limit: None) -> Finding:
    """Some run generalised, so there are times to compare. It says what else sets the groups' logs apart.

    Why: a comparison of runs that all failed shows nothing.

    Failure: no run reached the threshold and stayed. Train for longer, or lower `threshold`.
    """
    finished, first = sum(group.finished for group in study.cohorts), study.cohorts[0].curves[0]
    goal = f"{100 * first.threshold:g}% held-out accuracy" if first.log.held_out else "the goal for held-out loss"
    lines = [f"{finished} of {sum(len(group.times) for group in study.cohorts)} runs reached {goal} and stayed"]
    if len({time.after for group in study.cohorts for time in group.times if time.is_unfinished}) > 1:
        lines.append("unfinished runs end at different steps; a run counts as slower only as far as it was watched")
    if not first.log.held_out:
        lines.append("judged on losses: each run's goal is a share of its own first loss, and proves no accuracy")
    if study.cohorts[0].unit == ENTRIES:
        lines.append("the logs have no steps, so this holds only if all were logged equally often")
    return Finding(finished > 0, finished, "\n".join(lines))


@declare(OF_ALL, FASTER, evidence=Evidence.SAMPLED, adjustable=False)
def faster(study: Comparison, limit: None) -> Finding:
    """The group named as `faster` has a significant lead over every other. It skips where none is named.

    Why: this is the claim that a paper makes. Name the group before you see the runs.

    Failure: a lead is not shown, or the seeds are too few ever to show it; the message says which.
    """
    if study.faster is None:
        return Finding(Status.SKIP, message="no group is named as faster, so a pass does not say that any is")
    lacking = [two for two in study.contrasts if not two.significant]
    rivals = ", ".join(
        two.rival.name + (" (too few seeds)" if two.too_few else "") for two in lacking or study.contrasts
    )
    worst = max(two.p for two in study.contrasts)
    message = f"{study.faster} is {'not shown to be faster' if lacking else 'faster'} than {rivals}"
    return Finding(not lacking, worst, message, [two.rival.name for two in lacking] or None, study.alpha)


CHECKS = [*OF_GROUP, *OF_TWO, *OF_ALL]


def steps(value: float) -> str:
    return f"{value:,.10g}"


def factor(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def level(found: Estimate) -> str:
    return f"{math.floor(1000 * found.confidence + 1e-6) / 10:g}%"


def interval_words(found: Estimate, shown: Callable[[float], str]) -> str:
    if found.high < math.inf:
        span = f"{shown(found.low)} to {shown(found.high)}"
    elif 0 < found.low < math.inf:
        span = f"{shown(found.low)} or more"
    else:
        span = "infinite" if found.low else "unbounded"
    return f"{level(found)} interval {span}" + ("" if found.is_full else " (too few runs for 95%)")


def _wanted(rule: str, limit: float | None) -> str:
    return "" if limit is None else f" (limit: {rule} {limit:g})"


def _witness(found: Estimate) -> dict[str, object]:
    return {"interval": [found.low, found.high], "confidence": found.confidence}
