"""The task and the training inputs that a user's options describe, with any files read."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from grokcheck.algebra.operations import Tabulated, operation
from grokcheck.algebra.task import Task, task_for
from grokcheck.errors import InputError
from grokcheck.models.importing import imported
from grokcheck.options import TaskOptions
from grokcheck.support import files
from grokcheck.support.backends import Ints
from grokcheck.training.run import Run

Options = TypeVar("Options", bound=TaskOptions)


@contextlib.contextmanager
def operation_of(options: Options) -> Iterator[Options]:
    """The options with `op` read, and with `p` where that gives it. A function of the user's works in the block."""
    with imported(options.op if names_function(options.op) else None) as function:
        if options.op is not None:
            found = operation(function or options.op)
            p = Task(options.p, found).p if isinstance(found, Tabulated) else options.p
            options = replace(options, op=found, p=p)
        yield options


def names_function(op: object) -> bool:
    return isinstance(op, str) and ":" in op and not op.lower().endswith(".npy")


def task_of(options: TaskOptions, own: Task | None = None, operands: int = 2) -> Task:
    """As `task_for`, with a domain in any file that training inputs can be read from."""
    domain = options.domain
    if files.is_path(domain) and "." in str(domain) and not str(domain).lower().endswith(".npy"):
        domain = _inputs(domain, task_for(options.p, options.op, None, own, operands), "domain")
    return task_for(options.p, options.op, domain, own, operands)


def training_inputs(given: Any, task: Task, run: Run | None) -> Ints | None:
    """Distinct inputs, with any outside the domain, whose twins may lie inside it.

    A run knows its own, and others that contradict them are refused.
    """
    own = None if run is None else _distinct(run.train_pairs, task)
    if given is None:
        return own
    inputs = _distinct(_inputs(given, task, "train"), task)
    if not len(task.counted(inputs)):
        raise InputError(f"train holds none of the task's {task.noun}; leave it out if the split is not known")
    if own is not None and not np.array_equal(task.counted(own), task.counted(inputs)):
        raise InputError(
            f"this run was trained on {len(own)} {task.noun}, which are not the {len(inputs)} in train; leave train out"
        )
    return inputs


def _inputs(source: Any, task: Task, what: str) -> Ints:
    from grokcheck.readers.rows import read_training  # with every reader of tables, which most checks never need

    rows = read_training(source, task.p, task.operands, any_name=what == "domain")
    return task.rows(rows.array, f"{what} ({source})" if files.is_path(source) else what)


def _distinct(inputs: Ints, task: Task) -> Ints:
    if task.sampled:
        return np.unique(inputs, axis=0)
    mask = np.zeros(task.shape, bool)
    mask[tuple(inputs.T)] = True
    return np.argwhere(mask)
