"""A submitit executor as a `concurrent.futures.Executor`. Its own jobs are not futures."""

from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
MAX_JOBS = 64  # in the queue at once


class SubmititExecutor(Executor):
    def __init__(self, cluster: Any) -> None:
        self._cluster = cluster
        self._waiters = ThreadPoolExecutor(MAX_JOBS)  # each submits one job and waits for it
        self._running: set[Any] = set()

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        def wait() -> T:
            job = self._cluster.submit(fn, *args, **kwargs)
            self._running.add(job)
            try:
                result: T = job.result()
            finally:
                self._running.discard(job)
            return result

        return self._waiters.submit(wait)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Cancel any job that is still running, as after an interrupt."""
        self._waiters.shutdown(wait=False, cancel_futures=True)
        for job in list(self._running):
            job.cancel(check=False)


def as_executor(executor: Any) -> AbstractContextManager[Executor]:
    """One of submitit's is wrapped for the length of a block. Any other is left as it is."""
    is_submitit = type(executor).__module__.startswith("submitit")
    return SubmititExecutor(executor) if is_submitit else nullcontext(executor)
