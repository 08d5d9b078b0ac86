"""Torch settings that must never decide a verdict, and that a call must leave as it found them."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from grokcheck.support.runtime import shared


@contextlib.contextmanager
def full_precision() -> Iterator[None]:
    """No gradients, no autocast, and no TF32 or bfloat16 inside float32 products."""
    with contextlib.ExitStack() as undo:
        undo.enter_context(_exact_products())
        for device in ("cpu", "cuda", "mps"):
            undo.enter_context(torch.autocast(device, enabled=False))
        undo.enter_context(torch.no_grad())
        yield


@shared
def _exact_products() -> Iterator[None]:
    """Unlike autocast and gradients, these switches belong to the whole process."""
    backends: Any = torch.backends
    parents = {backends.cuda.matmul: backends.cudnn}  # torch keeps all of CUDA's setting under cuDNN's name
    parents |= dict.fromkeys((backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn), backends.mkldnn)
    with contextlib.ExitStack() as undo:
        for switch, parent in parents.items():
            # A switch that is not set shows its parent's value, and must go on following it.
            own = "none" if switch.fp32_precision == parent.fp32_precision else switch.fp32_precision
            undo.callback(setattr, switch, "fp32_precision", own)
            switch.fp32_precision = "ieee"
        undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("highest")
        # cuDNN's own TF32 switches cannot be put back once written. Without it, torch uses the products above.
        undo.callback(torch._C._set_cudnn_enabled, backends.cudnn.enabled)
        torch._C._set_cudnn_enabled(False)
        yield


@shared
def kept_thread_count() -> Iterator[None]:
    """For work that calls `torch.set_num_threads`, which also sets the count of every thread started later."""
    count = torch.get_num_threads()
    try:
        yield
    finally:
        torch.set_num_threads(count)
