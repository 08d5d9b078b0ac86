"""A progress bar on standard error that appears only once a job has proved slow."""

import itertools
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
PATIENCE = 1.0  # seconds


def track(items: Iterable[T], total: int, label: str, *, show: bool = True) -> Iterator[T]:
    remaining = iter(items)
    deadline = time.monotonic() + PATIENCE
    for done, item in enumerate(remaining):
        if show and time.monotonic() > deadline:
            import rich.console
            import rich.progress

            console = rich.console.Console(stderr=True)
            yield from rich.progress.track(
                itertools.chain([item], remaining),
                label,
                total=total,
                completed=done,
                console=console,
                transient=True,
                disable=not (console.is_terminal or console.is_jupyter),
            )
            return
        yield item
