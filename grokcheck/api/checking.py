"""`check`: is a model right, and how?"""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

from grokcheck.checks.catalogue import Check
from grokcheck.checks.families import MODEL_CHECKS
from grokcheck.checks.policy import Policy
from grokcheck.checks.provenance import provenance
from grokcheck.errors import InputError
from grokcheck.metrics import measure
from grokcheck.models.adapters import Declared, adapt, is_module
from grokcheck.models.calls import Layout
from grokcheck.models.importing import imported
from grokcheck.models.loading import Loaded, load_model
from grokcheck.results import Report, Status
from grokcheck.support import files
from grokcheck.support.backends import Device
from grokcheck.support.runtime import one_numpy_thread


def check(
    model: Any = None,
    *,
    p: int | None = None,
    op: str | None = None,
    inputs: str | None = None,
    train: Any = None,
    embedding: Any = None,
    device: Device = None,
    select: Sequence[str] | None = None,
    answer_position: int | None = None,
    class_offset: int | None = None,
    sequence_first: bool | None = None,
    activation: str | None = None,
    architecture: str | None = None,
    factory: str | None = None,
    snapshot: str | int | None = None,
    limits: Mapping[str, float] | None = None,
    waive: Mapping[str, str] | None = None,
    strict: bool = False,
    extra: Sequence[Check] = (),
    metrics: bool = True,
) -> Report:
    """Check a logit table, function, torch module, `MLP`, construction, run or checkpoint file.

    `op` is a run's own operation, and otherwise "a+b". docs/models.md describes every keyword.
    """
    policy = Policy(select, limits or {}, waive or {}, strict, extra)
    checks = policy.checks(MODEL_CHECKS)
    with imported(factory):
        if files.is_path(model) or (model is None and factory):
            chosen = None if snapshot is None else str(snapshot)
            loaded = load_model(
                model, p=p, activation=activation, architecture=architecture, factory=factory, snapshot=chosen
            )
        elif model is None or {activation, architecture, factory, snapshot} != {None}:
            raise InputError("give a model, or a file; activation, architecture, factory and snapshot are for files")
        else:
            loaded = Loaded(model)
        layout = Layout(inputs or loaded.inputs, answer_position, class_offset, sequence_first)
        embedding = loaded.embedding if embedding is None else embedding
        declared = Declared(loaded.p or p, op, layout, train, embedding, device, metrics)
        name = loaded.about.get("file", factory or "")
        with one_numpy_thread() if is_module(loaded.model) else contextlib.nullcontext():
            subject = adapt(loaded.model, declared)
            results = policy.run(checks, subject, name)
            measured = measure(subject) if metrics and not any(r.status == Status.ERROR for r in results) else {}
    about = {
        "p": subject.task.p,
        "op": subject.task.op,
        "device": subject.on.name,
        **loaded.about,
        **subject.about,
    }
    return policy.report(results, metrics=measured, provenance=provenance(**about), sources={name: subject})
