"""A submitit executor as a `concurrent.futures.Executor`. Its own jobs are not futures."""

import atexit
import logging
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Executor, Future, InvalidStateError
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ParamSpec, TypeAlias, TypeVar, Union, cast

from grokcheck.errors import InputError
from grokcheck.training import slurm

if TYPE_CHECKING:
    import submitit

AnyExecutor: TypeAlias = Union[Executor, "submitit.Executor"]
P = ParamSpec("P")
T = TypeVar("T")
MAX_JOBS = 64  # in the queue at once
LOOK_EVERY = 0.5  # seconds between looks for results
ASK_EVERY = 2, 30  # the least and the most seconds between questions to Slurm
LATE_RESULT = 60  # seconds for which a shared file system may hide a new file
LAST_WORDS = 60  # seconds for cancelled jobs to save their work


class Rejected(InputError):
    """The cluster will not run such a job."""


class CutShort(RuntimeError):
    """A job lost its time or its node. The same work may be submitted again."""


@dataclass
class _Submitted:
    job: "submitit.Job[Any]"
    future: Future[Any]
    ended: float | None = None  # when it was first seen to have ended


class SubmititExecutor(Executor):
    """One thread submits the jobs and follows them all."""

    def __init__(self, cluster: "submitit.Executor", needs: slurm.Needs) -> None:
        self._on_slurm = slurm.is_slurm(cluster)
        self._cluster = slurm.with_defaults(cluster, needs) if self._on_slurm else cluster
        self._waiting: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._submitted: dict[str, _Submitted] = {}
        self._room = MAX_JOBS
        self._last_submission = self._last_question = time.monotonic()
        self._reasons_told: set[str] = set()
        self._closing, self._cancelled = threading.Event(), threading.Event()
        threading.Thread(target=self._serve, daemon=True).start()
        atexit.register(self._close)  # a second Ctrl-C may cut the way to `shutdown` short

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()
        self._waiting.append((partial(fn, *args, **kwargs), future))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Cancel every job that is left, as after an interrupt, and let each save its work."""
        self._close()
        left, self._submitted = self._submitted, {}
        deadline = time.monotonic() + LAST_WORDS
        while wait and left and time.monotonic() < deadline:
            time.sleep(2 * LOOK_EVERY)
            if self._on_slurm:
                over = [name for name, status in slurm.statuses(left).items() if status.state in slurm.ENDED]
            else:
                over = [name for name, submitted in left.items() if submitted.job.done()]
            left = {name: submitted for name, submitted in left.items() if name not in over}

    def _close(self) -> None:
        self._closing.set()
        self._cancelled.wait()  # a join that was interrupted once would return at once the next time
        atexit.unregister(self._close)

    def _serve(self) -> None:
        """Cancels on this thread, which no interrupt reaches."""
        try:
            self._follow()
            self._cancel()
        finally:
            self._cancelled.set()

    def _cancel(self) -> None:
        for future in [future for _, future in self._waiting] + [x.future for x in self._submitted.values()]:
            future.cancel()
        if self._submitted and self._on_slurm:
            slurm.cancel(self._submitted)
        else:
            for submitted in self._submitted.values():
                submitted.job.cancel(check=False)

    def _follow(self) -> None:
        while not self._closing.wait(LOOK_EVERY):
            try:
                while self._waiting and len(self._submitted) < self._room and not self._closing.is_set():
                    self._submit_next()
                self._collect()
                if self._on_slurm and self._submitted:
                    self._ask_slurm()
            except Exception as error:  # or the caller would wait for ever
                for future in [x.future for x in self._submitted.values()] + [x for _, x in self._waiting.copy()]:
                    _fail(future, error)

    def _submit_next(self) -> None:
        from submitit.core.utils import FailedJobError

        call, future = self._waiting.popleft()
        if future.done():
            return
        try:
            job = self._cluster.submit(call)
        except FailedJobError as error:
            self._waiting.appendleft((call, future))
            if not self._submitted:
                raise Rejected(f"the cluster rejected the job: {' '.join(str(error).split())}") from error
            self._room = len(self._submitted)  # others were accepted, so this may be a limit on their number
        except Exception as error:
            _fail(future, error)
        else:
            job.paths.result_pickle.unlink(missing_ok=True)  # of an earlier job with this number
            self._submitted[job.job_id] = _Submitted(job, future)
            self._last_submission = time.monotonic()

    def _collect(self) -> None:
        for name, submitted in list(self._submitted.items()):
            job, future = submitted.job, submitted.future
            if job.paths.result_pickle.exists() if self._on_slurm else job.done():
                del self._submitted[name]
                self._room = min(MAX_JOBS, self._room + 1)
                try:
                    future.set_result(job.result())
                except Exception as error:
                    _fail(future, error)
                else:
                    job.paths.submitted_pickle.unlink(missing_ok=True)
                    job.paths.result_pickle.unlink(missing_ok=True)

    def _ask_slurm(self) -> None:
        """About jobs that have left no result, less often as they age."""
        now, (least, most) = time.monotonic(), ASK_EVERY
        if now - self._last_question < min(most, max(least, (now - self._last_submission) / 10)):
            return
        self._last_question = now
        for name, status in slurm.statuses(self._submitted).items():
            submitted = self._submitted[name]
            if status.never_starts:
                raise Rejected(f"Slurm would never start job {name} as it was asked for: {status.reason}")
            if status.is_held_up and status.reason not in self._reasons_told:
                self._reasons_told.add(status.reason)
                logging.getLogger(__name__).warning("Slurm job %s is waiting: %s", name, status.reason)
            if status.state not in slurm.ENDED or submitted.job.paths.result_pickle.exists():
                continue
            submitted.ended = submitted.ended or now
            if status.state not in ("COMPLETED", "FORGOTTEN") or now - submitted.ended > LATE_RESULT:
                del self._submitted[name]
                kind = CutShort if status.state in slurm.CUT_SHORT else RuntimeError
                log = submitted.job.paths.stderr
                _fail(submitted.future, kind(f"Slurm job {name} ended as {status.state} with no result; see {log}"))


def _fail(future: Future[Any], error: Exception) -> None:
    with suppress(InvalidStateError):  # it was cancelled, or has failed already
        future.set_exception(error)


def next_finished(finished: queue.SimpleQueue[Future[T]]) -> Future[T]:
    """Wakes now and then. A signal that lands on another thread, as one of two may, does not end a wait."""
    while True:
        with suppress(queue.Empty):
            return finished.get(timeout=LOOK_EVERY)


def as_finished(futures: Collection[Future[T]]) -> Iterator[Future[T]]:
    """`as_completed`, for a caller that must hear Ctrl-C."""
    finished: queue.SimpleQueue[Future[T]] = queue.SimpleQueue()
    for future in futures:
        future.add_done_callback(finished.put)
    return (next_finished(finished) for _ in futures)


def as_executor(executor: AnyExecutor, needs: slurm.Needs | None = None) -> AbstractContextManager[Executor]:
    """One of submitit's is wrapped for the length of a block. Any other is left as it is."""
    is_submitit = any(kind.__module__.startswith("submitit") for kind in type(executor).__mro__)
    if is_submitit:
        return SubmititExecutor(cast("submitit.Executor", executor), needs or slurm.Needs())
    return nullcontext(cast(Executor, executor))
