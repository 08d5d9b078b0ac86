"""Intercepts each torch function that a module calls."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

Key = tuple[Any, int]  # a function, and how often the forward pass has called it before


@dataclass(frozen=True)
class Call:
    function: Any
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]

    @property
    def name(self) -> str:
        return str(getattr(self.function, "__name__", "function"))

    @property
    def in_place(self) -> bool:
        """Whether it writes into its first argument."""
        name = self.name
        special = name in ("__setitem__", "__iadd__", "__isub__", "__imul__", "__itruediv__", "__ipow__")
        return special or (name.endswith("_") and not name.endswith("__")) or bool(self.kwargs.get("inplace"))

    @property
    def tensors(self) -> list[Tensor]:
        """Its distinct tensor arguments, those in lists included."""
        found = {id(x): x for item in (*self.args, *self.kwargs.values()) for x in tensors_in(item)}
        return list(found.values())

    def run(self, replacements: Mapping[int, Tensor] | None = None) -> Any:
        """Call it, with other tensors in the place of those with these ids."""
        call = self.with_tensors(replacements) if replacements else self
        return call.function(*call.args, **call.kwargs)

    def with_tensors(self, replacements: Mapping[int, Tensor]) -> "Call":
        kwargs = {key: _swapped(x, replacements) for key, x in self.kwargs.items()}
        return Call(self.function, _swapped(self.args, replacements), kwargs)

    def run_apart(self, replacements: Mapping[int, Tensor]) -> list[Tensor]:
        """The tensors that it would give, without writing into any argument."""
        if not self.in_place or not isinstance(self.args[0], Tensor):
            return tensors_in(self.run(replacements))
        target = replacements.get(id(self.args[0]), self.args[0]).clone()
        self.run({**replacements, id(self.args[0]): target})
        return [target]


def _swapped(item: Any, replacements: Mapping[int, Tensor]) -> Any:
    if type(item) in (list, tuple):
        return type(item)(_swapped(part, replacements) for part in item)
    return replacements.get(id(item), item)


def tensors_in(item: Any) -> list[Tensor]:
    if isinstance(item, list | tuple):
        return [x for part in item for x in tensors_in(part)]
    return [item] if isinstance(item, Tensor) else []


class Finished(BaseException):
    """Ends a forward pass early, past any `except Exception` of the module's."""


class Watch(TorchFunctionMode):
    """Hands each call to `handle`, which makes it. While any such mode is on, torch's fused encoder layers take
    their ordinary path, so their activations show."""

    def __init__(self, handle: Callable[[Key, Call], Any]) -> None:
        super().__init__()
        self.handle, self.counts = handle, Counter[Any]()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.glu:  # which hides a layer of gated neurons
            with self:
                return _gated(*args, **(kwargs or {}))
        self.counts[func] += 1
        return self.handle((func, self.counts[func]), Call(func, args, kwargs or {}))


def _gated(input: Tensor, dim: int = -1) -> Tensor:
    values, gates = input.chunk(2, dim)
    return values * torch.sigmoid(gates)


@dataclass(frozen=True)
class Batching:
    """Where the batch lies in a tensor. Its axis may be merged with another, as in (n * T, d)."""

    axis: int
    merged: int  # the other axis's length
    major: bool  # whether the batch varies the slower of the two

    def rows(self, tensor: Tensor) -> Tensor:
        """(n, slices, features), where the features are the last axis that is not the batch's."""
        moved = self._split(torch.view_as_real(tensor.resolve_conj()).flatten(-2) if tensor.is_complex() else tensor)
        return moved.reshape(len(moved), -1, moved.shape[-1] if tensor.ndim > 1 else 1)

    def restored(self, rows: Tensor, like: Tensor) -> Tensor:
        """The inverse of `rows`."""
        real = torch.view_as_real(like.resolve_conj()).flatten(-2) if like.is_complex() else like
        moved = rows.reshape(self._split(real).shape).to(real.dtype)
        tensor = (moved if self.major else moved.transpose(0, 1)).flatten(0, 1).movedim(0, self.axis).contiguous()
        return torch.view_as_complex(tensor.reshape(*like.shape, 2)) if like.is_complex() else tensor

    def _split(self, tensor: Tensor) -> Tensor:
        moved = tensor.movedim(self.axis, 0)
        if self.major:
            return moved.reshape(-1, self.merged, *moved.shape[1:])
        return moved.reshape(self.merged, -1, *moved.shape[1:]).transpose(0, 1)
