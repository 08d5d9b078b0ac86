"""`audit_curves`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

from grokcheck.checks import curves
from grokcheck.checks.outcomes import LEARNT, Judging
from grokcheck.checks.policy import Policy, PolicyKeywords
from grokcheck.checks.provenance import hashes, provenance
from grokcheck.errors import InputError, real, reusable
from grokcheck.readers.logs import log_files, read_logs
from grokcheck.results import Report, Status


def audit_curves(
    *logs: object,
    accept: Sequence[str] = ("grokked",),
    min_rate: float | None = None,
    threshold: float = LEARNT,
    p: int | None = None,
    columns: str | Sequence[str | int] | None = None,
    run: str | int | None = None,
    held_out: str | None = None,
    percent: bool | None = None,
    **policy: Unpack[PolicyKeywords],
) -> Report:
    """Audit training logs: files, trackers' folders, runs, lists of rows or mappings of columns.

    `threshold` is the accuracy at which a run has fitted or generalised. `columns` gives the step, training and
    held-out columns where their names do not, and `run` one of several in a file. With `min_rate`, the gate is on
    the grokking rate and not on single runs. Also takes `select`, `limits`, `waive`, `strict` and `extra`, as
    `check` does.
    """
    rules = Policy(**policy)
    if min_rate is not None:
        if (limit := rules.limits.get("curve.rate", min_rate)) != min_rate:
            raise InputError(f"curve.rate has two limits, {limit!r} and a min-rate of {min_rate!r}; give one")
        rules = replace(rules, limits={**rules.limits, "curve.rate": real("min_rate", min_rate, 0, 1)})
    checks = rules.checks(curves.CHECKS)
    judging = Judging.of(accept, p, threshold)
    logs = tuple(reusable("a log", log) for log in logs)
    found = read_logs(*logs, columns=columns, run=run, held_out=held_out, percent=percent)
    runs = {log.name: judging.curve(log) for log in found}
    of_all = [check for check in checks if check in curves.OF_ALL]
    gated = "curve.rate" in rules.limits and bool(of_all)
    results = []
    for name, curve in runs.items():
        for result in rules.run([check for check in checks if check not in of_all], curve, name):
            if gated and result.status == Status.FAIL and not curve.accepted:
                result = replace(result, status=Status.WAIVED, message=f"{result.message}\ncounted in curve.rate")
            results.append(result)
    if gated or len(runs) > 1:
        results += rules.run(of_all, list(runs.values()), "all runs")
    read = {"threshold": judging.threshold, "columns": {log.name: list(log.columns) for log in found}}
    return rules.report(results, provenance=provenance(**read, **hashes(*log_files(*logs))), sources=runs)
