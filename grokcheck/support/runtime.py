"""Two things about the process that decide the speed of blocked array code."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np


@cache
def reuse_freed_memory() -> None:
    """Stop glibc from returning each block's temporaries to the kernel, only to fault them in again.

    It keeps up to twice the largest allocation that it has seen freed, to a limit of 32 MiB (mallopt(3)).
    The pages are never touched, and other allocators are unaffected.
    """
    np.empty(31 * 2**20, np.uint8)


def one_numpy_thread() -> AbstractContextManager[Any]:
    """For work beside torch. Idle OpenBLAS threads spin, and take cores from torch's own."""
    limit: AbstractContextManager[Any] = _numpy_blas().limit(limits=1)
    return limit


@cache
def _numpy_blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(prefix="libscipy_openblas")  # the copy in NumPy's wheels, not torch's
