"""How a list of checks is selected, limited and waived."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypedDict

from grokcheck.checks.catalogue import Check
from grokcheck.errors import InputError, real, reusable, unknown
from grokcheck.results import Report, Result, Status, portable

UNCHECKED = "request.unchecked"
WAIVABLE = (Status.FAIL, Status.UNDECIDED, Status.FINDING)


def matches(id: str, pattern: str) -> bool:
    """Whether a pattern is the id, its family ("fourier" or "fourier."), or a prefix and a star."""
    if pattern.endswith("*"):
        return len(pattern) > 1 and id.startswith(pattern[:-1])
    return id == pattern or id.startswith(pattern.rstrip(".") + ".")


def known(patterns: Iterable[str], checks: Sequence[Check]) -> None:
    ids = [check.id for check in checks]
    for pattern in patterns:
        if not isinstance(pattern, str) or not any(matches(id, pattern) for id in ids):
            raise unknown("check", pattern, [*dict.fromkeys(id.split(".")[0] for id in ids), *ids])


def known_limits(limits: Mapping[str, float], checks: Sequence[Check]) -> None:
    if not isinstance(limits, Mapping):
        raise InputError("limits must map each check's id to a number")
    bounds = {check.id: check.bounds for check in checks if check.adjustable}
    for id, limit in limits.items():
        if id not in bounds:
            raise unknown("check with a limit", id, bounds)
        real(f"the limit of {id}", limit, *bounds[id])


class PolicyKeywords(TypedDict, total=False):
    """The fields of a `Policy`, for a function that takes them as keywords."""

    select: Sequence[str] | str | None
    limits: Mapping[str, float]
    waive: Mapping[str, str]
    strict: bool
    extra: Sequence[Check]


@dataclass(frozen=True)
class Policy:
    """Which checks run, and how their results are judged."""

    select: Sequence[str] | str | None = None
    limits: Mapping[str, float] = field(default_factory=dict)
    waive: Mapping[str, str] = field(default_factory=dict)  # id or prefix -> reason
    strict: bool = False
    extra: Sequence[Check] = ()

    def __post_init__(self) -> None:
        for name in ("select", "extra"):
            object.__setattr__(self, name, reusable(name, getattr(self, name)))

    def checks(self, family: Sequence[Check]) -> list[Check]:
        """The chosen checks, once every id in the policy is known to exist."""
        if not isinstance(self.extra, Iterable) or not all(isinstance(check, Check) for check in self.extra):
            raise InputError("extra must list grokcheck.Check objects")
        checks = [*family, *self.extra]
        if len({check.id for check in checks}) < len(checks):
            raise InputError("each extra check needs an id of its own")
        if not isinstance(self.waive, Mapping) or not all(
            isinstance(reason, str) and reason.strip() for reason in self.waive.values()
        ):
            raise InputError("waive must map each check to the reason for waiving it")
        ids = [check.id for check in checks]
        select = self._patterns(ids)
        known([*select, *self.waive], checks)
        known_limits(self.limits, checks)
        chosen = [check for check in checks if self.select is None or any(matches(check.id, x) for x in select)]
        if left_out := [id for id in self.limits if all(check.id != id for check in chosen)]:
            raise InputError(f"{left_out[0]} has a limit but is not selected; select it, or drop the limit")
        return chosen

    def _patterns(self, ids: Sequence[str]) -> list[str]:
        """Selecting by any prefix is safe, where waiving by one is not."""
        select = [self.select] if isinstance(self.select, str) else self.select or ()
        return [f"{x}*" if x not in ids and any(id.startswith(str(x)) for id in ids) else x for x in select]

    def unchecked(self, results: Sequence[Result], overridden: Collection[tuple[str, str]] = ()) -> list[Result]:
        """An error, if a check with a limit, or every check of a selection, ran for no subject.

        Its witness lists the ids. A report's other results stand, and no waiver covers it. A result whose id and
        subject are in `overridden` was held to another limit, and so does not count.
        """
        asked = {id: [result for result in results if result.id == id] for id in self.limits}
        for id, found in asked.items():
            passed_over = Result(id, Status.SKIP, message="each entry that runs it sets its own limit")
            asked[id] = [passed_over if (id, result.subject) in overridden else result for result in found]
        for pattern in self._patterns([result.id for result in results]):
            asked[pattern.rstrip("*")] = [result for result in results if matches(result.id, pattern)]
        idle = {name: found for name, found in asked.items() if all(x.status == Status.SKIP for x in found)}
        if not idle or all(result.status == Status.SKIP for result in results):  # that is an error already
            return []
        lines = [f"{name}: {found[0].message if found else 'applies to nothing here'}" for name, found in idle.items()]
        message = "\n".join(["these have a limit or were selected, but could not be checked", *lines])
        ids = sorted({*idle, *(result.id for found in idle.values() for result in found)})
        subjects = {result.subject for result in results}
        subject = subjects.pop() if len(subjects) == 1 else ""
        return [Result(UNCHECKED, Status.ERROR, len(idle), witness=ids, message=message, subject=subject)]

    def run(self, checks: Sequence[Check], subject: object, name: str = "") -> list[Result]:
        return [replace(check.run(subject, self.limits.get(check.id)), subject=name) for check in checks]

    def report(self, results: list[Result], **details: Any) -> Report:
        waivers = [Waiver(id, reason) for id, reason in self.waive.items()]
        return Report(apply_waivers([*results, *self.unchecked(results)], waivers), strict=self.strict, **details)


@dataclass(frozen=True)
class Waiver:
    id: str
    reason: str
    subject: str | None = None

    def covers(self, result: Result) -> bool:
        """A crash is never waived."""
        is_subject = self.subject is None or portable(self.subject) == portable(result.subject)
        return is_subject and matches(result.id, self.id) and result.status in WAIVABLE


def apply_waivers(results: list[Result], waivers: Sequence[Waiver]) -> list[Result]:
    judged = []
    for result in results:
        waiver = next((waiver for waiver in waivers if waiver.covers(result)), None)
        message = f"{result.message}\nwaived: {waiver.reason}" if waiver else ""
        judged.append(replace(result, status=Status.WAIVED, message=message) if waiver else result)
    if unused := [waiver.id for waiver in waivers if not any(map(waiver.covers, results))]:
        message = f"nothing failed that these waivers cover; remove them: {', '.join(unused)}"
        judged.append(Result("waivers.unused", Status.UNDECIDED, len(unused), witness=unused, message=message))
    return judged
