"""Turns each kind of model that `check` accepts into a `Subject`."""

import contextlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grokcheck.algebra.task import Task
from grokcheck.errors import InputError, integer
from grokcheck.models.calls import Layout, batched, logits_of, shift_classes
from grokcheck.models.digest import Digest
from grokcheck.models.subject import Subject
from grokcheck.networks.construction import Analytic
from grokcheck.networks.mlp import MLP, Blocks, row_blocks
from grokcheck.readers.rows import read_training
from grokcheck.support.backends import Device, Ints, backend, numeric
from grokcheck.support.runtime import reuse_freed_memory
from grokcheck.training.run import Run


@dataclass(frozen=True)
class Declared:
    """What the user said about a model. None means that they did not say."""

    p: int | None
    op: str | None
    layout: Layout
    train: Any
    embedding: Any
    device: Device
    metrics: bool


def is_module(model: object) -> bool:
    return "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)


def adapt(model: Any, declared: Declared) -> Subject:
    reuse_freed_memory()
    run = model if isinstance(model, Run) else None
    model = run.network if run else model
    if not is_module(model) and declared.layout != Layout(class_offset=declared.layout.class_offset):
        raise InputError("inputs, answer_position and sequence_first describe how to call a torch module")
    if not (callable(model) or isinstance(model, MLP | Analytic)):
        model = numeric("a model that is not a function, module, MLP or run is a logit table, and", model, 3)
    task = Task(_modulus(model, declared.p), declared.op if declared.op is not None else run.task.op if run else "a+b")
    train = run.train_pairs if run and declared.train is None else declared.train
    given: dict[str, Any] = {
        "train": None if train is None else task.mask(read_training(train, task.p).array),
        "embedding": None if declared.embedding is None else _embedding(declared.embedding, task.p),
        "digest": Digest(task.basis) if declared.metrics and task.basis else None,
        "run": run,
    }
    if is_module(model):
        from grokcheck.models.modules import module_subject

        return module_subject(model, task, declared.layout, declared.device, given)
    on, offset = backend(declared.device), declared.layout.class_offset
    if isinstance(model, MLP | Analytic):
        if offset:
            raise InputError("class_offset does not apply to an MLP; put the residues' rows of w_out first")
        network = model.to_mlp() if isinstance(model, Analytic) else model
        finite = {name: bool(np.isfinite(array).all()) for name, array in network.weights.items()}
        return Subject(task, lambda: model.blocks(on), model.classes, on, model, network, finite=finite, **given)
    if callable(model):
        forward = _function(model, task.p, offset)
        classes = forward(*np.argwhere(task.domain)[:2].T.copy()).shape[1]
        return Subject(task, lambda: batched(forward, task), classes, **given)

    def rows() -> Blocks:
        for part in row_blocks(task.p, model[0].size):
            yield part, on.put(shift_classes(model[part], task.p, offset))

    return Subject(task, rows, model.shape[2], on, **given)


def _modulus(model: Any, p: int | None) -> int:
    if not isinstance(model, np.ndarray | MLP | Analytic):
        if p is None:
            raise InputError("give the modulus (p=, --p); a function or module does not show it")
        return p
    if isinstance(model, np.ndarray) and not model.shape[0] == model.shape[1] <= model.shape[2]:
        raise InputError(f"a logit table has shape (p, p, classes) with at least p classes, not {model.shape}")
    own = len(model) if isinstance(model, np.ndarray) else int(model.p)
    if p is not None and integer("p", p, 2) != own:
        raise InputError(f"p = {p} was given, but the model's shapes say p = {own}; correct p or leave it out")
    return own


def _embedding(given: Any, p: int) -> NDArray[np.float64]:
    embedding = numeric("embedding", given, 2)
    if len(embedding) != p or not embedding.size:
        raise InputError(f"embedding must be ({p}, d), a row for each residue and no others, not {embedding.shape}")
    return embedding.astype(np.float64)


def _function(function: Callable[..., Any], p: int, offset: int | None) -> Callable[[Ints, Ints], NDArray[Any]]:
    def forward(a: Ints, b: Ints) -> NDArray[Any]:
        with contextlib.ExitStack() as context:
            if "torch" in sys.modules:
                from grokcheck.support.precision import full_precision

                context.enter_context(full_precision())
            try:
                output = function(a, b)
            except Exception as error:
                raise InputError(f"the function raised {type(error).__name__}: {error}") from error
        logits = numeric("what the function returns", logits_of(output), 2)
        if len(logits) != len(a):
            raise InputError(f"the function must return ({len(a)}, classes) for {len(a)} pairs, not {logits.shape}")
        return shift_classes(logits, p, offset)

    return forward
