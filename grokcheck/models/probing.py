"""Finds how a module wants to be called, by its behaviour on a few pairs."""

import inspect
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from grokcheck.algebra.task import Task
from grokcheck.errors import InputError, integer, one_of
from grokcheck.models.calls import Layout, logits_of, shift_classes, tokens
from grokcheck.support.backends import Ints, host

ONE_HOTS = ("one-hot-concatenated", "one-hot-stacked", "one-hot-summed")  # (n, 2p), (n, 2, p), (n, p)


@dataclass(frozen=True)
class Caller:
    """One fully decided way to call a module."""

    module: torch.nn.Module
    p: int
    inputs: str
    sequence_first: bool
    device: torch.device
    dtype: torch.dtype
    batch_axis: int = 0  # of the output
    position: int = -1
    offset: int = 0

    @property
    def epsilon(self) -> float:
        """The precision of the module's arithmetic."""
        return torch.finfo(self.dtype).eps

    def raw(self, a: Ints, b: Ints) -> Tensor:
        if self.inputs in ONE_HOTS:
            ids = torch.from_numpy(np.stack([a, b], axis=1)).to(self.device)
            hot = torch.zeros((len(a), 2, self.p), dtype=self.dtype, device=self.device)
            hot.scatter_(2, ids[:, :, None], 1.0)
            arguments = [(hot.flatten(1), hot, hot.sum(1))[ONE_HOTS.index(self.inputs)]]
        else:
            ids = torch.from_numpy(tokens(self.inputs, self.p, a, b)).to(self.device)
            whole = ids.T.contiguous() if self.sequence_first else ids
            arguments = list(ids.T.contiguous()) if _required(self.module) == ids.shape[1] else [whole]
        try:
            output = logits_of(self.module(*arguments))
        except Exception as error:
            fed = f"{self.inputs!r} as {tuple(arguments[0].shape)}"
            raise InputError(f"fed {fed}, it raised {type(error).__name__}: {error}") from error
        if not isinstance(output, Tensor) or output.ndim not in (2, 3):
            found = f"shape {tuple(output.shape)}" if isinstance(output, Tensor) else type(output).__name__
            raise InputError(f"it returns {found}, not logits of shape (n, classes) or (n, T, classes)")
        return output

    def sequence(self, a: Ints, b: Ints) -> Tensor:
        """(n, positions, classes)."""
        output = self.raw(a, b)
        return output[:, None] if output.ndim == 2 else output.movedim(self.batch_axis, 0)

    def __call__(self, a: Ints, b: Ints) -> NDArray[Any]:
        return shift_classes(host(self.sequence(a, b)[:, self.position]), self.p, self.offset)


def find_caller(module: torch.nn.Module, task: Task, layout: Layout) -> Caller:
    inputs = layout.inputs
    if not isinstance(inputs, str):
        raise InputError("say how the module is fed (inputs=, --inputs): 'one-hot', or tokens such as 'a b p'")
    tensors = [x for x in (*module.parameters(), *module.buffers()) if x.is_floating_point()] or [torch.zeros(0)]
    base = Caller(module, task.p, inputs, bool(layout.sequence_first), tensors[0].device, tensors[0].dtype)
    pairs = np.random.default_rng(0).choice(np.argwhere(task.domain), 37)
    a, b = pairs[:, 0].copy(), pairs[:, 1].copy()
    if inputs.startswith("one-hot"):
        forms = ONE_HOTS if inputs == "one-hot" else [one_of("inputs", inputs, ("one-hot", *ONE_HOTS))]
        ways = [replace(base, inputs=form) for form in forms]
    else:
        tokens(inputs, task.p, a, b)
        ways = [base] if layout.sequence_first is not None else [base, replace(base, sequence_first=True)]

    working, problems = [], []
    for way in ways:
        try:
            working.append(_tried(way, a, b))
        except InputError as error:
            problems.append(error)
        if working and inputs != "one-hot":
            break  # a module that treats rows apart is batch-first, or ignores its input
    if not working:
        raise InputError(f"cannot call the module: {'; '.join(map(str, problems))}") from problems[0]
    if len(working) > 1 and not all(_close(way(a, b), working[0](a, b), way) for way in working[1:]):
        raise InputError(f"the module takes several forms of one-hot; choose from {[w.inputs for w in working]}")
    return _with_answer(working[0], task, layout, a, b)


def _required(module: torch.nn.Module) -> int:
    """How many arguments `forward` must have, so that forward(a, b) gets a token each."""
    try:
        parameters = inspect.signature(module.forward).parameters.values()
    except ValueError:  # a traced module has no signature
        return 1
    return sum(x.default is x.empty and x.kind == x.POSITIONAL_OR_KEYWORD for x in parameters)


def _close(first: NDArray[Any], second: NDArray[Any], caller: Caller) -> bool:
    scale = np.abs(first[np.isfinite(first)]).max(initial=0)
    tolerance = max(8 * caller.epsilon, 1e-3) * scale
    return first.shape == second.shape and np.allclose(first, second, 0, tolerance, equal_nan=True)


def _tried(caller: Caller, a: Ints, b: Ints) -> Caller:
    """The caller with the output's batch axis filled in, if each pair's logits depend on that pair alone."""
    some = np.arange(len(a))[:7:-1]
    full, part = host(caller.raw(a, b)), host(caller.raw(a[some], b[some]))
    axes = [i for i in range(full.ndim - 1) if (full.shape[i], part.shape[i]) == (len(a), len(some))]
    if len(axes) != 1 or (caller.inputs in ONE_HOTS and full.size != len(a) * full.shape[-1]):
        raise InputError(f"for {len(a)} pairs as {caller.inputs!r} it returns shape {full.shape}")
    if not _close(full.take(some, axes[0]), part, caller):
        raise InputError("a pair's logits change from batch to batch in eval mode (dropout? batch statistics?)")
    return replace(caller, batch_axis=axes[0])


def _with_answer(caller: Caller, task: Task, layout: Layout, a: Ints, b: Ints) -> Caller:
    """Fill in the answer's position and class offset. Defaults stand unless there is reason to doubt them."""
    answers = host(caller.sequence(a, b))
    _, positions, classes = answers.shape
    position = -1 if layout.answer_position is None else layout.answer_position
    position = integer("answer_position", position, -positions, positions - 1)
    right = (shift_classes(answers, task.p, layout.class_offset).argmax(-1) == task.table[a, b][:, None]).mean(0)
    if layout.answer_position is None and right[-1] < 0.9 and right.max() == 1:
        raise InputError(
            f"the last position does not hold the answer, but position {right.argmax()} seems to; "
            "say which with answer_position= (--answer-position)"
        )
    if layout.class_offset is None and caller.inputs not in ONE_HOTS and right[position] < 0.9:
        at_zero, at_one = tokens(caller.inputs, task.p, np.arange(2), np.arange(2))
        shift = int(at_zero[at_zero != at_one].min(initial=classes))
        if 0 < shift <= classes - task.p:
            raise InputError(
                f"the operands are shifted by {shift}, and the {classes} classes may be too; "
                f"say which class is residue 0 with class_offset= (--class-offset), 0 or {shift}"
            )
    return replace(caller, position=position, offset=layout.class_offset or 0)
