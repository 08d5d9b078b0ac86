"""What a check is."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from grokcheck.errors import InputError, unknown
from grokcheck.results import Evidence, Result, Status


@dataclass(frozen=True)
class Finding:
    """What a check function returns. `status` is True for a pass, False for a failure, or a `Status`."""

    status: Any
    value: Any = None
    message: str = ""
    witness: Any = None
    limit: Any = None  # where the limit that applied is not the one that was given
    evidence: Evidence | None = None  # where it is not the check's usual kind


Judge = Callable[[Any, Any], Finding]
ANY_NUMBER, SHARE, NOT_NEGATIVE = (-math.inf, math.inf), (0.0, 1.0), (0.0, math.inf)


@dataclass(frozen=True)
class Check:
    """`judge(subject, limit)` gives a `Finding`, and its docstring describes the check.

    `needs` names what the subject must have; see `Subject.lacks`. `slack` is the share by which the
    value may fall below a stored report's before that is a regression; None compares statuses only.
    """

    id: str
    judge: Judge
    limit: float | None = None
    needs: tuple[str, ...] = ()
    evidence: Evidence = Evidence.EXHAUSTIVE
    slack: float | None = None
    adjustable: bool = True  # whether it takes a limit
    bounds: tuple[float, float] = ANY_NUMBER  # the limits that make sense, ends included

    def __post_init__(self) -> None:
        object.__setattr__(self, "needs", (self.needs,) if isinstance(self.needs, str) else tuple(self.needs))

    @property
    def description(self) -> str:
        return inspect.getdoc(self.judge) or ""

    def run(self, subject: Any, limit: float | None = None) -> Result:
        limit = self.limit if limit is None else limit
        known = getattr(subject, "NEEDS", ())
        if strange := [need for need in self.needs if need not in known]:
            raise unknown(f"need of {self.id}:", strange[0], known or ["none"])
        try:
            lack = next((reason for need in self.needs if (reason := subject.lacks(need))), None)
            found = Finding(Status.SKIP, message=lack) if lack else self.judge(subject, limit)
            status = _status(found)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            found, status = Finding(None, message=f"crashed: {type(error).__name__}: {error}"), Status.ERROR
        limit = limit if found.limit is None else found.limit
        return Result(
            self.id, status, found.value, limit, found.witness, found.evidence or self.evidence, found.message
        )


def _status(found: Finding) -> Status:
    if not isinstance(found, Finding):
        raise TypeError(f"a check must return a Finding, not {type(found).__name__}")
    if isinstance(found.status, str):
        return Status(found.status)
    if found.status not in (True, False):
        raise TypeError(f"a Finding's status is True, False or a Status, not {found.status!r}")
    return Status.PASS if found.status else Status.FAIL


def declare(family: list[Check], id: str, **details: Any) -> Callable[[Judge], Judge]:
    """A decorator that adds a function to a family of checks."""

    def add(judge: Judge) -> Judge:
        family.append(Check(id, judge, **details))
        return judge

    return add
