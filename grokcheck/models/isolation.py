"""Evaluates a user's module, and leaves it as it was."""

import contextlib
from collections.abc import Iterator

import torch

from grokcheck.support.precision import full_precision


@contextlib.contextmanager
def borrowed(module: torch.nn.Module) -> Iterator[None]:
    """Eval mode for the duration. Modes, parameters, buffers and random state come back afterwards."""
    parts = list(module.modules())
    modes = [part.training for part in parts]
    buffers = [dict(part._buffers) for part in parts]
    tensors = [*module.parameters(), *module.buffers()]
    values = [tensor.detach().clone() for tensor in tensors]
    gpus = {tensor.device.index for tensor in tensors if tensor.is_cuda}
    try:
        with torch.random.fork_rng(gpus), full_precision():
            module.eval()
            yield
    finally:
        module.train(modes[0])
        for part, mode, held in zip(parts, modes, buffers, strict=True):
            part.training = mode
            part._buffers.update(held)
        for tensor, value in zip(tensors, values, strict=True):
            if not torch.equal(tensor, value):
                tensor.data = value if tensor.shape != value.shape else tensor.data.copy_(value)
