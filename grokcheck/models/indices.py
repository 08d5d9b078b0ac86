"""Stops a module before it reads past the end of a table. On a GPU that read would end the user's CUDA context."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
_ALONG_AN_AXIS = (aten.index_select, aten.gather, aten.scatter, aten.scatter_)


class IndexGuard(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """Raises the `IndexError` that a CPU would, at the cost of one wait for the device a look-up."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        for index, least, size in _look_ups(func.overloadpacket, args):
            if index.numel() and not least <= int(index.min()) <= int(index.max()) < size:
                raise IndexError(f"ids {int(index.min())} to {int(index.max())} index a table of {size} rows")
        return func(*args, **(kwargs or {}))


def _look_ups(operator: Any, args: Sequence[Any]) -> Iterator[tuple[Tensor, int, int]]:
    """Each tensor of indices that a call takes, the least index allowed, and the length of the axis."""
    if operator in (aten.embedding, aten.embedding_bag, aten._embedding_bag, aten._embedding_bag_forward_only):
        yield args[1], 0, len(args[0])
    elif operator is aten.one_hot and len(args) > 1 and args[1] > 0:
        yield args[0], 0, args[1]
    elif operator in _ALONG_AN_AXIS and args[0].ndim:
        yield args[2], 0, args[0].shape[args[1]]
    elif operator in (aten.index, aten.index_put, aten.index_put_):
        axis = 0
        for index in args[1]:
            is_mask = index is not None and index.dtype in (torch.bool, torch.uint8)
            if index is not None and not is_mask:
                yield index, -args[0].shape[axis], args[0].shape[axis]
            axis += index.ndim if is_mask else 1
