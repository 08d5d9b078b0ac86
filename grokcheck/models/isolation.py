"""Evaluates a user's module, and leaves it as it was."""

import contextlib
import threading
from collections.abc import Iterator

import torch

from grokcheck.support.precision import full_precision
from grokcheck.support.runtime import shared

_RETURNED = threading.Condition()
_LOANS: list[tuple[int, set[int]]] = []  # a thread, and the ids of the layers that it holds


@contextlib.contextmanager
def borrowed(module: torch.nn.Module) -> Iterator[None]:
    """Eval mode for the duration. Modes, parameters, buffers and random state come back afterwards.

    Threads that share a module, or some of its layers, take turns.
    """
    with _exclusive(module), _kept_random_state(), _restored(module), full_precision():
        module.eval()
        yield


@contextlib.contextmanager
def _exclusive(module: torch.nn.Module) -> Iterator[None]:
    loan = thread, layers = threading.get_ident(), set(map(id, module.modules()))
    with _RETURNED:
        _RETURNED.wait_for(lambda: all(other == thread or layers.isdisjoint(held) for other, held in _LOANS))
        _LOANS.append(loan)
    try:
        yield
    finally:
        with _RETURNED:
            _LOANS.remove(loan)
            _RETURNED.notify_all()


@shared
def _kept_random_state() -> Iterator[None]:
    with torch.random.fork_rng([]):
        yield


@contextlib.contextmanager
def _restored(module: torch.nn.Module) -> Iterator[None]:
    parts = list(module.modules())
    modes = [part.training for part in parts]
    slots = [(dict(part._parameters), dict(part._buffers)) for part in parts]
    tensors = [*module.parameters(), *module.buffers()]
    values = [tensor.detach().clone() for tensor in tensors]
    gpus = {tensor.device.index for tensor in tensors if tensor.is_cuda}
    try:
        with torch.random.fork_rng(gpus) if gpus else contextlib.nullcontext():
            yield
    finally:
        module.train(modes[0])
        for part, mode, (parameters, buffers) in zip(parts, modes, slots, strict=True):
            part.training = mode
            part._parameters.update(parameters)
            part._buffers.update(buffers)
        for tensor, value in zip(tensors, values, strict=True):
            if not torch.equal(tensor, value):
                tensor.data = value if tensor.shape != value.shape else tensor.data.copy_(value)
