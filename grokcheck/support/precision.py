"""Torch settings that must never decide a verdict, and that a call must leave as it found them.

Each function imports torch itself, since `kept_settings` is called from within the first import of torch, whichever
module makes it.
"""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from grokcheck.support.runtime import shared

if TYPE_CHECKING:
    from torch import device as Device


@contextlib.contextmanager
def full_precision() -> Iterator[None]:
    """No gradients, no autocast, and no TF32 or bfloat16 inside float32 products."""
    import torch

    with contextlib.ExitStack() as undo:
        undo.enter_context(_exact_products())
        for device in ("cpu", "cuda", "mps"):
            undo.enter_context(torch.autocast(device, enabled=False))
        undo.enter_context(torch.no_grad())
        yield


@shared
def _exact_products() -> Iterator[None]:
    """Unlike autocast and gradients, these switches belong to the whole process."""
    import torch

    with _kept_products(), _products_restored():
        for switch in _switches():
            switch.fp32_precision = "ieee"
        torch.set_float32_matmul_precision("highest")
        # cuDNN's own TF32 switches cannot be put back once written. Without it, torch uses the products above.
        torch._C._set_cudnn_enabled(False)
        yield


@shared
def _kept_products() -> Iterator[None]:
    """Held by all who change them, so that none takes another thread's change for the original."""
    with _products_restored():
        yield


def _switches() -> dict[Any, Any]:
    """Each switch for float32 products, with its parent."""
    import torch

    backends: Any = torch.backends
    parents = {backends.cuda.matmul: backends.cudnn}  # torch keeps all of CUDA's setting under cuDNN's name
    return parents | dict.fromkeys((backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn), backends.mkldnn)


@contextlib.contextmanager
def _products_restored() -> Iterator[None]:
    import torch

    # A switch that is not set shows its parent's value, and must go on following it.
    own = {
        x: "none" if x.fp32_precision == parent.fp32_precision else x.fp32_precision
        for x, parent in _switches().items()
    }

    def put(values: dict[Any, str]) -> None:
        for switch, value in values.items():
            switch.fp32_precision = value

    put(dict.fromkeys(own, "ieee"))  # or torch may refuse to give the older, overall setting
    overall, cudnn = torch.get_float32_matmul_precision(), torch.backends.cudnn.enabled
    put(own)
    try:
        yield
    finally:
        torch._C._set_cudnn_enabled(cudnn)
        torch.set_float32_matmul_precision(overall)
        put(own)


@contextlib.contextmanager
def kept_settings() -> Iterator[None]:
    """Puts back what a training script sets as it starts."""
    import torch

    backends: Any = torch.backends
    cuda: Any = torch.cuda
    with contextlib.ExitStack() as undo:
        undo.enter_context(_kept_products())
        undo.enter_context(kept_thread_count())
        undo.enter_context(torch.random.fork_rng(range(cuda.device_count()) if cuda.is_initialized() else []))
        undo.callback(torch.set_default_dtype, torch.get_default_dtype())
        undo.callback(_put_default_device, torch.get_default_device())
        undo.callback(torch.set_grad_enabled, torch.is_grad_enabled())
        undo.callback(torch.set_anomaly_enabled, torch.is_anomaly_enabled(), torch.is_anomaly_check_nan_enabled())
        undo.callback(_put_determinism, *_determinism())
        for owner, name in (
            (backends, "fp32_precision"),
            (backends.cudnn, "benchmark"),
            (backends.cudnn, "deterministic"),
        ):
            undo.callback(setattr, owner, name, getattr(owner, name))
        yield


def _determinism() -> tuple[bool, bool]:
    import torch

    return torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()


def _put_determinism(enabled: bool, warn_only: bool) -> None:
    import torch

    if _determinism() != (enabled, warn_only):  # setting it imports torch's compiler, which takes seconds
        torch.use_deterministic_algorithms(enabled, warn_only=warn_only)


def _put_default_device(device: "Device") -> None:
    import torch

    if torch.get_default_device() != device:
        torch.set_default_device(None if device.type == "cpu" else device)


@shared
def kept_thread_count() -> Iterator[None]:
    """For work that calls `torch.set_num_threads`, which also sets the count of every thread started later."""
    import torch

    count = torch.get_num_threads()
    try:
        yield
    finally:
        torch.set_num_threads(count)
