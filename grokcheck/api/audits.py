"""`audit_data` and `audit_curves`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

from grokcheck.checks import curves, data
from grokcheck.checks.families import CURVE_CHECKS
from grokcheck.checks.outcomes import LEARNT, Judging
from grokcheck.checks.policy import Policy, PolicyKeywords
from grokcheck.checks.provenance import hashes, provenance
from grokcheck.errors import InputError, real, reusable
from grokcheck.models.tasks import operation_of, task_of
from grokcheck.options import TaskOptions
from grokcheck.readers.examples import Rows, joined
from grokcheck.readers.logs import log_files, read_logs
from grokcheck.readers.rows import read_splits
from grokcheck.results import Report, Status
from grokcheck.support import files


def audit_data(
    train: object,
    test: object = None,
    *,
    p: int | None = None,
    op: object = "a+b",
    domain: object = None,
    corruption: float = 0.0,
    **policy: Unpack[PolicyKeywords],
) -> Report:
    """Audit rows of a, b and label, from files or arrays. `train` may hold both splits. `corruption` is the declared
    share of wrong training labels. Also takes `select`, `limits`, `waive`, `strict` and `extra`, as `check` does."""
    rules = Policy(**policy)
    checks = rules.checks(data.CHECKS)
    with operation_of(TaskOptions(p=p, op=op, domain=domain)) as options:
        if options.p is None:
            raise InputError("the data needs p (p=, --p), unless op is a table or a group")
        task = task_of(options)
        parts = _examples(train, test, task.p, task.operands)
        dataset = data.Dataset(task, joined(parts), len(parts[0]), real("corruption", corruption, 0, 1))
        name = files.name_of(train) if files.is_path(train) else ""
        results = rules.run(checks, dataset, name)
    return rules.report(results, provenance=provenance(**task.about, **hashes(train, test)), sources={name: dataset})


def _examples(train: object, test: object, p: int, operands: int) -> list[Rows]:
    """The training rows, then any held-out ones."""
    name, first = train if files.is_path(train) else "the data", read_splits(train, p, operands, meant="training")
    if not (training := first.train or first.rest):
        raise InputError(f"{name}: there are no training rows")
    parts = [training, first.held_out] if first.held_out else [training]
    if test is not None:
        second = read_splits(test, p, operands, meant="held-out")
        if not (held_out := second.held_out or second.rest):
            raise InputError(f"{test if files.is_path(test) else 'test'}: there are no held-out rows")
        if not (first.held_out and first.held_out.array.tobytes() == held_out.array.tobytes()):
            parts.append(held_out)
    if training.labels is None and len(parts) == 1:
        raise InputError(f"{name}: needs three columns, a, b and label; or the test rows too, to audit the split alone")
    return parts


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
    checks = rules.checks(CURVE_CHECKS)
    judging = Judging.of(accept, p, threshold)
    logs = tuple(reusable("a log", log) for log in logs)
    found = read_logs(*logs, columns=columns, run=run, held_out=held_out, percent=percent)
    runs = {log.name: judging.curve(log) for log in found}
    of_all = [check for check in checks if check in curves.RATE_CHECKS]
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
