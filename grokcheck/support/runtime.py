"""Settings of the whole process: how threads share one, interrupts, and two that decide the speed of array code."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from functools import cache, wraps
from typing import Any

import numpy as np


def shared(setting: Callable[[], Iterator[None]]) -> Callable[[], contextlib.AbstractContextManager[None]]:
    """Like `contextmanager`, for a setting of the whole process. The first thread in makes it, and the last
    one out undoes it, so that none takes another's change for the original."""
    lock, undo, users = threading.Lock(), contextlib.ExitStack(), 0

    @contextlib.contextmanager
    @wraps(setting)
    def hold() -> Iterator[None]:
        nonlocal users
        with lock:
            if not users:
                undo.enter_context(contextlib.contextmanager(setting)())
            users += 1
        try:
            yield
        finally:
            with lock:
                users -= 1
                if not users:
                    undo.close()

    return hold


@contextlib.contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """The first Ctrl-C sets the event, so that work can stop at a sound point. A second one interrupts."""
    asked = threading.Event()

    def note(number: int, frame: object) -> None:
        if asked.is_set():
            raise KeyboardInterrupt
        asked.set()

    with contextlib.ExitStack() as undo:
        for number in (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) is signal.default_int_handler:  # any other handler is left alone
                undo.callback(signal.signal, number, signal.signal(number, note))
        yield asked


@cache
def reuse_freed_memory() -> None:
    """Stop glibc from returning each block's temporaries to the kernel, only to fault them in again.

    It keeps up to twice the largest allocation that it has seen freed, to a limit of 32 MiB (mallopt(3)).
    The pages are never touched, and other allocators are unaffected.
    """
    np.empty(31 * 2**20, np.uint8)


@shared
def one_numpy_thread() -> Iterator[None]:
    """For work beside torch. Idle OpenBLAS threads spin, and take cores from torch's own."""
    with _numpy_blas().limit(limits=1):
        yield


@cache
def _numpy_blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(prefix="libscipy_openblas")  # the copy in NumPy's wheels, not torch's
