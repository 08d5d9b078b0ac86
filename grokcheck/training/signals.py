"""Signals that ask a command or a worker to stop, and that must not cost it its work."""

import contextlib
import functools
import os
import signal
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def stopping_as_interrupt() -> Iterator[None]:
    """A scheduler's SIGTERM acts as Ctrl-C does, and so does a closed terminal's SIGHUP, except under nohup."""
    with contextlib.ExitStack() as undo:
        undo.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
            terminals = [descriptor for descriptor in (1, 2) if os.isatty(descriptor)]
            signal.signal(signal.SIGHUP, functools.partial(_hang_up, terminals))
            undo.callback(_stop_handling_hang_up)
        yield


def _hang_up(terminals: list[int], number: int, frame: object) -> None:
    """The signal may come twice, and printing to the lost terminal would raise. Neither may cost the run."""
    signal.signal(number, signal.SIG_IGN)
    with open(os.devnull, "wb") as nowhere:
        for descriptor in terminals:
            os.dup2(nowhere.fileno(), descriptor)
    signal.raise_signal(signal.SIGTERM)


def _stop_handling_hang_up() -> None:
    """Once it has come it stays ignored, so that the run can be saved."""
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.SIG_DFL)


@contextlib.contextmanager
def signals_deferred(stop: threading.Event) -> Iterator[None]:
    """SIGTERM and Ctrl-C take effect after the block. Submitit's warning of the time limit only sets `stop`."""
    received: set[int] = set()

    def note(number: int, frame: object) -> None:
        received.add(number)
        threading.Thread(target=stop.set).start()  # the code that this interrupts may hold the event's lock

    numbers = [signal.SIGINT, signal.SIGTERM]
    if "SUBMITIT_EXECUTOR" in os.environ:
        import submitit

        numbers.append(signal.Signals[f"SIG{submitit.JobEnvironment.USR_SIG}"])
    with contextlib.ExitStack() as undo:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            undo.callback(signal.signal, number, signal.signal(number, note))
        yield
    if signal.SIGTERM in received:
        if signal.getsignal(signal.SIGTERM) is not signal.default_int_handler:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)  # submitit's handler would ignore it
        signal.raise_signal(signal.SIGTERM)
    if signal.SIGINT in received:
        raise KeyboardInterrupt
