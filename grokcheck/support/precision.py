"""Torch settings that must never decide a verdict."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch


@contextlib.contextmanager
def full_precision() -> Iterator[None]:
    """No gradients, no autocast, and no TF32 or bfloat16 inside float32 products."""
    backends: Any = torch.backends
    others = [backends.cudnn.conv, backends.cudnn.rnn, backends.mkldnn.conv, backends.mkldnn.rnn]
    with contextlib.ExitStack() as undo:
        for switch in (backends.cuda.matmul, backends.mkldnn.matmul, *others):
            undo.callback(setattr, switch, "fp32_precision", switch.fp32_precision)
        with contextlib.suppress(RuntimeError):  # torch refuses this getter once its newer switches are used
            undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("highest")
        for switch in others:
            switch.fp32_precision = "ieee"
        for device in ("cpu", "cuda", "mps"):
            undo.enter_context(torch.autocast(device, enabled=False))
        undo.enter_context(torch.no_grad())
        yield
