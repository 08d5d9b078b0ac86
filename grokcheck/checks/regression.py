"""Comparison with a stored report."""

from collections.abc import Sequence
from dataclasses import replace

from grokcheck.checks.catalogue import Check
from grokcheck.checks.families import CATALOGUE
from grokcheck.errors import InputError
from grokcheck.results import Report, Result, Status, portable

REGRESSION = "baseline.regression"


def against(report: Report, stored: Report, extra: Sequence[Check] = ()) -> Report:
    """The report, plus `baseline.regression`. That fails if a check that passed no longer does, or is
    gone, or if a value fell by more than its check's slack."""
    if not stored.results:
        raise InputError("the baseline holds no results")
    if not report.passed and not report.failures:
        return report  # nothing was checked, and a comparison must not turn that into a pass
    # One subject on each side is the same model, even under another file name.
    alone = all(len({r.subject for r in side if r.subject}) <= 1 for side in (report, stored))
    now = {(r.id, "" if alone else r.subject): r for r in report}
    slack = {check.id: check.slack for check in (*CATALOGUE, *extra)}
    compared = [r for r in stored if r.id != REGRESSION]
    worse = []
    for before in compared:
        subject = "" if alone else before.subject
        after = now.get((before.id, subject)) or now.get((before.id, portable(subject)))
        if change := _change(before, after, slack.get(before.id)):
            worse.append(f"{before.id}: {change}" if alone else f"{before.id} of {subject}: {change}")
    message = "\n".join([f"{len(worse)} of {len(compared)} stored results got worse", *worse])
    verdict = Result(REGRESSION, Status.FAIL if worse else Status.PASS, len(worse), 0, worse or None)
    subject = report.results[0].subject if alone else ""
    return replace(report, results=[*report, replace(verdict, message=message, subject=subject)])


def _change(before: Result, after: Result | None, slack: float | None) -> str | None:
    if before.status == Status.PASS and (after is None or after.status != Status.PASS):
        return f"was pass, is {after.status if after else 'not checked'}"
    old = before.value
    if slack is None or after is None or not isinstance(old, int | float):
        return None
    kept = after.value is not None and after.value >= old - slack * abs(old)
    return None if kept else f"fell from {old:.5g} to {after.value if after.value is None else f'{after.value:.5g}'}"
