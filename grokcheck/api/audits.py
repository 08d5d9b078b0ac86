"""`audit_data` and `audit_curves`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from grokcheck.algebra.task import Task
from grokcheck.checks import curves, data
from grokcheck.checks.families import CURVE_CHECKS
from grokcheck.checks.policy import Policy
from grokcheck.checks.provenance import hashes, provenance
from grokcheck.errors import InputError, integer, one_of, real
from grokcheck.readers.logs import read_log
from grokcheck.readers.rows import read_rows
from grokcheck.results import Report, Status
from grokcheck.support import files


def audit_data(
    train: Any, test: Any = None, *, p: int, op: str = "a+b", corruption: float = 0.0, **policy: Any
) -> Report:
    """Audit rows of a, b and label, from files or arrays. `corruption` is the declared share of wrong
    training labels. Also takes `select`, `limits`, `waive`, `strict` and `extra`, as `check` does."""
    rules, task = Policy(**policy), Task(p, op)
    checks = rules.checks(data.CHECKS)
    parts = [read_rows(source) for source in (train, test) if source is not None]
    dataset = data.Dataset(task, np.concatenate(parts), len(parts[0]), real("corruption", corruption, 0, 1))
    results = rules.run(checks, dataset, str(train) if files.is_path(train) else "")
    return rules.report(results, provenance=provenance(p=task.p, op=op, **hashes(train, test)))


def audit_curves(
    *logs: Any,
    accept: Sequence[str] = ("grokked",),
    min_rate: float | None = None,
    p: int | None = None,
    held_out: str | None = None,
    percent: bool | None = None,
    **policy: Any,
) -> Report:
    """Audit training logs: files, runs, lists of rows or mappings of columns.

    With `min_rate`, the gate is on the grokking rate and not on single runs. Also takes `select`,
    `limits`, `waive`, `strict` and `extra`, as `check` does.
    """
    if len(logs) == 1 and isinstance(logs[0], Sequence) and not files.is_path(logs[0]) and not _is_rows(logs[0]):
        if getattr(logs[0], "failures", None):
            raise InputError("some of this sweep's runs failed, and a rate must not leave them out; run it again")
        logs = tuple(logs[0])
    if not logs:
        raise InputError("give at least one log")
    rules = Policy(**policy)
    if min_rate is not None:
        rules = replace(rules, limits={**rules.limits, "curve.rate": real("min_rate", min_rate, 0, 1)})
    checks = rules.checks(CURVE_CHECKS)
    accepted = tuple(one_of("outcome", x, curves.OUTCOMES) for x in ([accept] if isinstance(accept, str) else accept))
    modulus = None if p is None else integer("p", p, 2)
    paths = [os.path.realpath(log) for log in logs if files.is_path(log)]
    if len(set(paths)) < len(paths):
        raise InputError("a log is given twice, which would count one run as two")
    runs = {
        str(log) if files.is_path(log) else f"run {index}": curves.Curve(
            read_log(log, held_out=held_out, percent=percent), accepted, modulus
        )
        for index, log in enumerate(logs, 1)
    }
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
    return rules.report(results, provenance=provenance(**hashes(*logs)), sources=runs)


def _is_rows(log: Sequence[Any]) -> bool:
    return bool(log) and isinstance(log[0], Mapping) and not all(map(np.iterable, log[0].values()))
