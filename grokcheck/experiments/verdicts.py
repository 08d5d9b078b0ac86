"""How measured figures, and the ranges in which a claim puts them, become a result."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from grokcheck.checks.catalogue import Check, Finding
from grokcheck.experiments.estimates import Estimate
from grokcheck.experiments.study import Study
from grokcheck.results import Evidence, Status

_SEEDS_SAY = {Status.PASS: "support it", Status.FAIL: "contradict it", Status.UNDECIDED: "leave it open"}


def claim(name: str) -> Callable[[Callable[[Study], Finding]], Check]:
    """A decorator that makes a function a check. Its docstring's first line states the claim."""

    def as_check(measure: Callable[[Study], Finding]) -> Check:
        statement = (measure.__doc__ or "").partition("\n")[0]

        def judge(study: Study, limit: None) -> Finding:
            found = measure(study)
            return replace(found, message=f"{found.message}\nthe claim: {statement}")

        judge.__doc__ = measure.__doc__
        return Check(f"claim.{name}", judge, evidence=Evidence.SAMPLED, adjustable=False)

    return as_check


@dataclass(frozen=True)
class Condition:
    """A figure, and the open range in which a claim puts it."""

    what: str
    found: Estimate
    above: float = -math.inf
    below: float = math.inf

    @property
    def status(self) -> Status:
        """Pass if the whole interval lies within the range, fail if it lies outside, and else undecided."""
        if self.above < self.found.low and self.found.high < self.below:
            return Status.PASS
        if self.found.high <= self.above or self.found.low >= self.below:
            return Status.FAIL
        return Status.UNDECIDED

    def __str__(self) -> str:
        if self.below == math.inf:
            claimed = f"above {self.above:.3g}"
        elif self.above == -math.inf:
            claimed = f"below {self.below:.3g}"
        else:
            claimed = f"{self.above:.3g} to {self.below:.3g}"
        return f"{self.what}: {self.found} (claim: {claimed})"

    def plain(self) -> dict[str, object]:
        return {
            "what": self.what,
            "status": self.status.value,
            "value": self.found.mean,
            "interval": [self.found.low, self.found.high],
            "limit": [self.above, self.below],
            "by_seed": list(self.found.by_seed),
        }


def verdict(*conditions: Condition, note: str = "") -> Finding:
    """A claim passes if every condition does, and fails if any does. The first gives its value and limit."""
    statuses = {condition.status for condition in conditions}
    status = next(x for x in (Status.FAIL, Status.UNDECIDED, Status.PASS) if x in statuses)
    first = conditions[0]
    message = "\n".join(filter(None, [*map(str, conditions), note]))
    witness = {"interval": [first.found.low, first.found.high], "conditions": [x.plain() for x in conditions]}
    return Finding(status, first.found.mean, message, witness, [first.above, first.below])


def not_established(condition: Condition, note: str = "") -> Finding:
    """The evidence on a claim that is not borne out as stated. Whatever these seeds say, it is no pass or failure."""
    judged = verdict(condition, note=note)
    message = f"not established; these seeds {_SEEDS_SAY[condition.status]}\n{judged.message}"
    return replace(judged, status=Status.FINDING, message=message)
