"""`bind`: from whatever the user hands over to a `Model` of a `Task`. It reads and probes once."""

import contextlib
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from grokcheck.algebra.task import Task
from grokcheck.errors import InputError, integer
from grokcheck.models.calls import Numbering
from grokcheck.models.importing import imported
from grokcheck.models.loading import Loaded, from_checkpoint, load_model
from grokcheck.models.model import Model
from grokcheck.models.plain import Function, LogitTable, Network
from grokcheck.models.tasks import operation_of, task_of, training_inputs
from grokcheck.networks.analytic import Analytic
from grokcheck.networks.exact import ExactNetwork
from grokcheck.networks.mlp import MLP
from grokcheck.options import FILE_OPTIONS, MODULE_OPTIONS, ModelOptions
from grokcheck.readers.checkpoints import Checkpoint
from grokcheck.support import files
from grokcheck.support.backends import Floats, Ints, backend, host, numeric
from grokcheck.support.runtime import one_numpy_thread, reuse_freed_memory
from grokcheck.training.run import Run


@dataclass(frozen=True, eq=False)
class Bound:
    """A model, with what else is known of it."""

    model: Model
    train: Ints | None  # (n, operands), distinct; some may lie outside the domain
    embedding: Floats | None  # where it was given, or read from a file
    run: Run | None
    about: dict[str, Any]
    options: ModelOptions  # with the operation and `hidden` read, and with what the file told

    @property
    def name(self) -> str:
        return str(self.about.get("file", self.about.get("factory", "")))


@contextlib.contextmanager
def bind(source: Any, options: ModelOptions) -> Iterator[Bound]:
    """Use the model within the block, where a user's code can import its neighbours and a module is in eval mode."""
    reuse_freed_memory()
    with contextlib.ExitStack() as context:
        context.enter_context(imported(options.factory))
        if isinstance(options.hidden, str):
            options = replace(options, hidden=context.enter_context(imported(options.hidden)))
        options = context.enter_context(operation_of(options))
        loaded = load(source, options)
        if is_module(loaded.model):
            context.enter_context(one_numpy_thread())
        context.enter_context(np.errstate(all="ignore"))
        bound = bind_loaded(loaded, options)
        context.enter_context(bound.model.in_use())
        yield bound


def load(source: Any, options: ModelOptions) -> Loaded:
    if isinstance(source, Checkpoint):
        return from_checkpoint(source, options)
    if files.is_path(source) or (source is None and options.factory):
        return load_model(source, options)
    if source is None:
        raise InputError("give a model, or a file")
    if isinstance(source, type):
        raise InputError(f"{source.__name__} is a class; give an instance of it, with its trained weights")
    if misplaced := options.given(*FILE_OPTIONS):
        raise InputError(f"{', '.join(misplaced)}: such options are for files, and this model is already built")
    return Loaded(source)


def bind_loaded(loaded: Loaded, options: ModelOptions) -> Bound:
    options = replace(options, p=loaded.p or options.p, inputs=options.inputs or loaded.inputs)
    if loaded.answers_alone:
        options = replace(options, answer_position=None)
    run = loaded.model if isinstance(loaded.model, Run) else None
    source = run.network if run else loaded.model
    if not (callable(source) or isinstance(source, MLP | Analytic)):
        source = _logit_table(source)
    own = loaded.model.task if isinstance(loaded.model, Run | ExactNetwork) else None
    task = task_of(replace(options, p=_modulus(source, options.p)), own, _operands(source))
    embedding = loaded.embedding if options.embedding is None else options.embedding
    return Bound(
        _model(source, task, options),
        training_inputs(options.train, task, run),
        None if embedding is None else _embedding(embedding, task.p),
        run,
        loaded.about,
        options,
    )


def rebind(bound: Bound, source: Any) -> Bound:
    """The same model with other weights, which is not probed or traced again."""
    run = source if isinstance(source, Run) else None
    source, task = run.network if run else source, bound.model.task
    if run and bound.run and run.identity not in bound.run.ancestors:
        settings = [x.recipe.plain() | {"steps": 0, "log_every": 0} for x in (run, bound.run)]
        if settings[0] != settings[1]:
            raise InputError("it is another run than the last snapshot's")
    if is_module(source) and hasattr(bound.model, "like"):
        return replace(bound, model=bound.model.like(source, bound.options.device), run=run)
    if not (callable(source) or isinstance(source, MLP | Analytic)):
        source = _logit_table(source)
    _modulus(source, task.p)
    return replace(bound, model=_model(source, task, bound.options), run=run)


def is_module(model: object) -> bool:
    return "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)


def _model(source: Any, task: Task, options: ModelOptions) -> Model:
    is_network = isinstance(source, MLP | Analytic)
    if options.hidden is not None and (is_module(source) or is_network or not callable(source)):
        raise InputError("hidden goes with a function; a module's or a network's layers are found without it")
    if is_module(source):
        from grokcheck.models.modules import Module

        return Module(source, task, options)
    if options.given(*MODULE_OPTIONS):
        raise InputError("inputs, answer_position and sequence_first describe how to call a torch module")
    on = backend(options.device)
    if options.vocabulary is not None and (is_network or not callable(source)):
        raise InputError("a vocabulary goes with a module or a function; put the residues of anything else in order")
    if is_network:
        if options.class_offset:
            raise InputError("class_offset does not apply to an MLP; put the residues' rows of w_out first")
        return Network(source, task, on)
    numbering = Numbering.of(task.p, options.vocabulary, options.class_offset)
    if callable(source):
        return Function(source, options.hidden, task, numbering)
    if source.ndim != task.operands + 1:
        raise InputError(f"a logit table for {task.op} has {task.operands + 1} axes, not shape {source.shape}")
    return LogitTable(source, task, numbering, on)


def _logit_table(source: Any) -> Any:
    axes = max(3, host(source).ndim)
    table = numeric("a model that is not a function, module, MLP or run is a logit table, and", source, axes)
    if len(set(table.shape[:-1])) > 1 or table.shape[-1] < len(table):
        raise InputError(f"a logit table has shape (p, p, classes) with at least p classes, not {table.shape}")
    return table


def _modulus(source: Any, p: int | None) -> int:
    if not isinstance(source, np.ndarray | MLP | Analytic):
        if p is None:
            raise InputError("give the modulus (p=, --p); a function or module does not show it")
        return p
    own = len(source) if isinstance(source, np.ndarray) else int(source.p)
    if p is not None and integer("p", p, 2) != own:
        raise InputError(f"the task has p = {p}, but the model's shapes say p = {own}; correct p or op")
    return own


def _operands(source: Any) -> int:
    """How many operands the default task, their sum, has."""
    return (
        source.ndim - 1 if isinstance(source, np.ndarray) else source.arity if isinstance(source, MLP | Analytic) else 2
    )


def _embedding(given: Any, p: int) -> Floats:
    embedding = numeric("embedding", given, 2)
    if len(embedding) != p or not embedding.size:
        raise InputError(f"embedding must be ({p}, d), a row for each residue and no others, not {embedding.shape}")
    return embedding.astype(np.float64)
