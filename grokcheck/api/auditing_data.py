"""`audit_data`."""

from typing import Unpack

from grokcheck.checks import data
from grokcheck.checks.policy import Policy, PolicyKeywords
from grokcheck.checks.provenance import hashes, provenance
from grokcheck.errors import InputError, real
from grokcheck.models.tasks import operation_of, task_of
from grokcheck.options import TaskOptions
from grokcheck.readers.examples import Rows, joined
from grokcheck.readers.rows import read_splits
from grokcheck.results import Report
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
