"""The one exception for misuse, and the argument tests that raise it."""

import contextlib
import difflib
import itertools
import math
import numbers
from collections.abc import Iterable, Iterator
from typing import Any

_MAX_ITEMS = 2**23


class InputError(ValueError):
    """Misuse or unreadable input. A model that violates a check gives a failed result instead."""


@contextlib.contextmanager
def concerning(name: object) -> Iterator[None]:
    """Put this name, such as a file's, before the message of an InputError from the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from error


def unknown(kind: str, given: object, known: Iterable[str]) -> InputError:
    """An error for a name that is not one of `known`, with the nearest one as a suggestion."""
    names = list(known)
    near = difflib.get_close_matches(str(given), names, n=1)
    choice = f"choose from {', '.join(names)}" if names else "there is none here"
    advice = f"did you mean {near[0]!r}?" if near else choice
    return InputError(f"unknown {kind} {given!r}; {advice}")


def one_of(kind: str, given: object, known: Iterable[str]) -> str:
    names = list(known)
    if not isinstance(given, str) or given not in names:
        raise unknown(kind, given, names)
    return given


def reusable(name: str, value: object, most: int = _MAX_ITEMS) -> Any:
    """A list for a generator or the like, which would be empty the second time that it is read. Else the value."""
    if not isinstance(value, Iterator):
        return value
    if len(items := list(itertools.islice(value, most + 1))) > most:
        raise InputError(f"{name} gives more than the limit of {most:,} items")
    return items


def integer(name: str, value: object, low: int, high: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not low <= int(value) <= high:
        span = f"of at least {low}" if high == math.inf else f"from {low} to {high:,}"
        raise InputError(f"{name} must be an integer {span}, not {value!r}")
    return int(value)


def real(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}")
    if not low <= float(value) <= high:
        raise InputError(f"{name} must be from {low:g} to {high:g}, not {value!r}")
    return float(value)
