"""One forward pass on a small batch, recorded as steps that are each classified by how they behave."""

import itertools
import math
import sys
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from grokcheck.algebra.task import Task
from grokcheck.models.probing import Caller
from grokcheck.models.tracing.watching import Batching, Call, Key, Watch, tensors_in
from grokcheck.support.backends import Floats, Ints, host

_CLEAR = 0.1  # of a tensor's largest value; well above what bfloat16 rounds away
_ROUNDING_STEPS = ("to", "type", "type_as", "float", "double", "half", "bfloat16")


@dataclass(eq=False)
class Value:
    """A tensor that varies with the input, as one step received it."""

    slot: int  # among the step's tensors
    tensor: Tensor
    source: "Step | None"


@dataclass(eq=False)
class Step:
    key: Key
    name: str  # of the function
    inputs: list[Value]
    output: Tensor  # the first, where there are several
    linear: bool  # or affine, in all its varying inputs together
    elementwise: bool
    weighted: bool  # whether it also takes a float tensor that does not vary
    where: str = ""  # the path of the layer that made the call
    is_answer: bool = False
    readers: list["Step"] = field(default_factory=list)

    @property
    def is_unary(self) -> bool:
        """Whether it takes one varying tensor, apart from indices and masks."""
        return sum(_is_continuous(value.tensor) for value in self.inputs) == 1

    @property
    def is_matrix(self) -> bool:
        return self.linear and self.weighted and not self.elementwise


class Graph:
    """The batch is groups of rows: an input, that input with each operand changed in turn, and then with all changed.
    Its last row repeats its first. Its length is a prime that divides none of the module's sizes, so that its axis
    shows."""

    def __init__(self, caller: Caller, task: Task) -> None:
        self.caller, self.operands = caller, task.operands
        self.size = batch_size(caller, 4 * (task.operands + 2) + 1)
        self.steps: list[Step] = []
        self.lookups: list[str] = []  # the layers that index a table by several operands at once
        self.batch = self._batch(task)
        self._sources: dict[int, tuple[Tensor, Step]] = {}  # which holds each tensor, so that no id is reused
        self._paths = {id(layer): path for path, layer in caller.module.named_modules()}
        self._generator = torch.Generator().manual_seed(0)
        arguments = caller.arguments(self.batch)
        with Watch(self._record):
            output = caller.raw(arguments)
        if id(output) in self._sources:
            self._sources[id(output)][1].is_answer = True

    def batching(self, tensor: Tensor) -> Batching:
        axis = next(i for i, size in enumerate(tensor.shape) if size % self.size == 0)
        major = Batching(axis, tensor.shape[axis] // self.size, True)
        if major.merged == 1:
            return major
        rows = major.rows(tensor).double()
        return major if torch.allclose(rows[0], rows[-1], 1e-2, 1e-4) else Batching(axis, major.merged, False)

    def dependence(self, tensor: Tensor) -> NDArray[np.bool_]:
        """(operands, slices, features): whether each feature changes with each operand."""
        change = np.abs(self._changes(tensor)[:, :-1]).max(axis=0)
        return np.asarray(change > 1e-5 * change.max(axis=0))

    def interacts(self, tensor: Tensor) -> bool:
        """Whether it is clearly more than a sum of one term an operand, in most of the groups."""
        changes = self._changes(tensor).reshape(self._groups, self.operands + 1, -1)
        rest = np.abs(changes[:, -1] - changes[:, :-1].sum(axis=1)).max(axis=1)
        return bool(np.mean(rest > _CLEAR * float(tensor.abs().nan_to_num(0, 0, 0).max())) > 0.5)

    @property
    def _groups(self) -> int:
        return (self.size - 1) // (self.operands + 2)

    def _changes(self, tensor: Tensor) -> Floats:
        """(groups, operands + 1, slices, features): each row of a group, less its first."""
        rows = np.nan_to_num(host(self.batching(tensor).rows(tensor)).astype(np.float64), posinf=0, neginf=0)
        groups = rows[: self._groups * (self.operands + 2)].reshape(self._groups, -1, *rows.shape[1:])
        return np.asarray(groups[:, 1:] - groups[:, :1])

    def _is_joint_lookup(self, tensors: list[Tensor], output: Tensor) -> bool:
        """Whether a call reads a fixed table at places that several operands choose together."""
        if not (_is_continuous(output) and any(_is_continuous(x) and x.numel() > 1 for x in tensors)):
            return False
        indices = [x for x in tensors if not _is_continuous(x) and x.dtype != torch.bool and self._has_batch(x)]
        indices = [x for x in indices if torch.equal(*self.batching(x).rows(x)[[0, -1]])]  # not a count of the rows
        together = [self.dependence(x.double()) for x in indices if x.shape == indices[0].shape]
        return bool(together and (np.any(together, axis=0).sum(axis=0) > 1).any())

    def _has_batch(self, tensor: Tensor) -> bool:
        return bool(tensor.numel()) and sum(size % self.size == 0 for size in tensor.shape) == 1

    def _batch(self, task: Task) -> Ints:
        """Where it can, a group uses no value twice, since equal operands may be encoded in a way of their own."""
        stride, rng = self.operands + 2, np.random.default_rng(0)
        batch, pool = task.draw(self.size, rng), task.draw(256, rng)
        for start in range(0, self._groups * stride, stride):
            first, last = batch[start], batch[start + stride - 1]
            first[:] = max(rng.permutation(pool)[:32], key=lambda row: len(set(row)))
            last[:] = first
            for operand in range(self.operands):
                others = pool[pool[:, operand] != first[operand], operand]  # of the values that it does take
                unused = np.setdiff1d(others, [first, last])
                last[operand] = rng.choice(unused if len(unused) else others) if len(others) else first[operand]
                batch[start + 1 + operand] = np.where(np.arange(self.operands) == operand, last, first)
        batch[-1] = batch[0]
        return batch

    def _varies(self, tensor: Tensor) -> bool:
        if tensor.is_sparse or not self._has_batch(tensor):
            return False
        if id(tensor) in self._sources:
            return True
        rows = self.batching(tensor).rows(tensor)
        return _is_continuous(tensor) and not torch.equal(rows[1:], rows[:-1])

    def _record(self, key: Key, call: Call) -> Any:
        tensors = call.tensors
        inputs = [
            Value(slot, x.clone() if call.in_place else x, self._sources.get(id(x), (x, None))[1])
            for slot, x in enumerate(tensors)
            if self._varies(x)
        ]
        before = Call(call.function, (call.args[0].clone(), *call.args[1:]), call.kwargs) if _writes(call) else call
        result = call.run()
        outputs = [call.args[0]] if _writes(call) else tensors_in(result)
        outputs = [x for x in outputs if self._has_batch(x)]
        if outputs and not inputs and self._is_joint_lookup(tensors, outputs[0]):
            self.lookups.append(self._layer() or "the forward pass")
        if not inputs or not outputs or (not call.in_place and any(outputs[0] is x for x in tensors)):
            return result
        varying = [before.tensors[value.slot] for value in inputs]
        linear, elementwise = self._behaviour(before, varying, outputs[0])
        weighted = any(_is_continuous(x) and x.numel() > 1 for x in tensors if all(x is not y for y in varying))
        step = Step(key, call.name.strip("_"), inputs, outputs[0].clone(), linear, elementwise, weighted)
        step.where = "" if linear else self._layer()
        for value in inputs:
            if value.source:
                value.source.readers.append(step)
        written_through = [x._base for x in outputs if call.in_place and x._base is not None]
        self._sources |= {id(x): (x, step) for x in (*outputs, *written_through)}
        self.steps.append(step)
        return result

    def _behaviour(self, call: Call, varying: list[Tensor], output: Tensor) -> tuple[bool, bool]:
        """Whether a call is linear, and whether it is elementwise, from what it gives on other values."""
        same_shape = all(x.shape == output.shape and x.is_complex() <= output.is_complex() for x in varying)
        continuous = [x for x in varying if _is_continuous(x)]
        if not call.in_place and output.untyped_storage().data_ptr() == varying[0].untyped_storage().data_ptr():
            return True, False  # a view
        if not continuous or call.name in _ROUNDING_STEPS:
            return True, same_shape
        wide = {id(x): _widened(x) for x in call.tensors if _is_continuous(x)}  # rounding would hide a mild bend
        shifts = {id(x): self._noise(wide[id(x)]) for x in continuous}

        def at(amount: float | Tensor) -> Tensor:
            moved = {key: wide[key] + amount * shift for key, shift in shifts.items()}
            with torch.autocast(output.device.type, enabled=False):
                return call.run_apart(wide | moved)[0]

        try:
            start, once, twice = output if output is _widened(output) else at(0.0), at(1.0), at(2.0)
            linear = len(continuous) == len(varying) and self._close(start + twice, 2 * once, start)
            if not same_shape:
                return linear, False
            half = torch.rand(output.shape, generator=self._generator).to(output.device) < 0.5
            return linear, self._close(at(half), torch.where(half, once, start), once)
        except Exception:  # it does not take such values, as a Cholesky factorisation would not
            return False, False

    def _noise(self, like: Tensor) -> Tensor:
        scale = 1 + 2 * like.abs().nan_to_num(0, 0, 0).max().clamp(max=math.sqrt(torch.finfo(like.dtype).max) / 32)
        return scale * torch.randn(like.shape, generator=self._generator).to(like)

    def _close(self, first: Tensor, second: Tensor, reference: Tensor) -> bool:
        """Leaving out entries where the reference is not finite, as masked scores are not."""
        gap, size = (torch.where(reference.isfinite(), x.abs(), 0).max() for x in (first - second, second))
        return bool(gap <= 1e-4 * size and size.isfinite())

    def _layer(self) -> str:
        frame: FrameType | None = sys._getframe()
        while frame is not None:
            if frame.f_code.co_varnames[:1] == ("self",) and id(frame.f_locals.get("self")) in self._paths:
                return str(self._paths[id(frame.f_locals["self"])])
            frame = frame.f_back
        return ""


def batch_size(caller: Caller, least: int) -> int:
    """A prime that divides none of the module's sizes."""
    tensors = (*caller.module.parameters(), *caller.module.buffers())
    sizes = {size for x in tensors for size in x.shape if size} | set(range(max(1, caller.p - 1), caller.p + 5))
    primes = (n for n in itertools.count(max(least, 17)) if all(n % d for d in range(2, math.isqrt(n) + 1)))
    return next(n for n in primes if all(size % n for size in sizes))


def _writes(call: Call) -> bool:
    return call.in_place and bool(call.args) and isinstance(call.args[0], Tensor)


def _is_continuous(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def _widened(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))
