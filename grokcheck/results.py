"""Results are plain data. `grokcheck.reports` turns them into files."""

import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from grokcheck import questions

if TYPE_CHECKING:
    from grokcheck.reports.explanation import Explanation
    from grokcheck.theory.derivation import Derivation


class Status(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    UNDECIDED = "undecided"
    FINDING = "finding"  # evidence on a claim that is not established: never a pass, and never a failure
    SKIP = "skip"
    WAIVED = "waived"
    ERROR = "error"


class Evidence(StrEnum):
    SYMBOLIC = "symbolic"
    CERTIFIED = "certified"
    EXHAUSTIVE = "exhaustive"
    SAMPLED = "sampled"


@dataclass(frozen=True)
class Result:
    """What one check found. `subject` names the model or file where a report covers several."""

    id: str
    status: Status
    value: Any = None
    limit: Any = None
    witness: Any = None
    evidence: Evidence = Evidence.EXHAUSTIVE
    message: str = ""
    subject: str = ""

    def __str__(self) -> str:
        first, *rest = printable(self.message).splitlines() or [""]
        return "\n".join([f"{self.status.upper():<9} {self.id:<24} {first}", *(" " * 10 + x for x in rest)])


@dataclass(repr=False)
class Report:
    """The results of a run of checks, with metrics that never decide the verdict."""

    results: list[Result]
    metrics: dict[str, Any] = field(default_factory=dict)
    provenance: dict[str, Any] = field(default_factory=dict)
    strict: bool = False
    # What was examined, by subject name. Figures are drawn from it; it is not saved.
    sources: dict[str, Any] = field(default_factory=dict, compare=False)
    # For the report of `explain`: what it found, as data that is saved, and as the object that figures need.
    details: dict[str, Any] = field(default_factory=dict)
    explanation: "Explanation | None" = field(default=None, compare=False)
    # For the report of `derive`: the theorems, which LaTeX prints in place of the results.
    derivation: "Derivation | None" = field(default=None, compare=False)

    def fails(self, result: Result) -> bool:
        return result.status in (Status.FAIL, Status.ERROR) or (self.strict and result.status == Status.UNDECIDED)

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.results if self.fails(result)]

    @property
    def passed(self) -> bool:
        """No check failed or crashed, and at least one passed."""
        return not self.failures and any(result.status == Status.PASS for result in self.results)

    @property
    def exit_status(self) -> int:
        """0 passed; 1 a check failed; 2 a check crashed, or nothing was checked."""
        if self.passed:
            return 0
        return 1 if self.failures and all(r.status != Status.ERROR for r in self.results) else 2

    @property
    def summary(self) -> str:
        counts = Counter(result.status for result in self.results)
        verdict = "PASSED" if self.passed else "FAILED" if self.failures else "NOTHING CHECKED"
        return f"{verdict}: " + (", ".join(f"{counts[s]} {s}" for s in Status if counts[s]) or "no results")

    def by_subject(self) -> dict[str, list[Result]]:
        groups: dict[str, list[Result]] = {}
        for result in self.results:
            groups.setdefault(result.subject, []).append(result)
        return groups

    @property
    def answers(self) -> dict[str, list[questions.Answer]]:
        """For each subject that is a model: is it right, did it generalise, and does it use the task's waves?"""
        found = {subject: questions.answers(results) for subject, results in self.by_subject().items()}
        return {subject: answers for subject, answers in found.items() if answers}

    def raise_for_failures(self) -> None:
        if not self.passed:
            raise AssertionError(f"{self.summary}\n{Report(self.failures or self.results)._table()}\n{self.verdict}")

    def __getitem__(self, key: str | tuple[str, str]) -> Result:
        """By id, or by (id, subject) where the report covers several subjects."""
        found = [result for result in self.results if key in (result.id, (result.id, result.subject))]
        if len(found) > 1:
            raise KeyError(f"{key!r} was checked {len(found)} times; use report[{key!r}, {found[0].subject!r}]")
        if not found:
            raise KeyError(f"{key!r} is not in this report: {sorted({r.id for r in self.results})}")
        return found[0]

    def __contains__(self, id: object) -> bool:
        return any(result.id == id for result in self.results)

    def __iter__(self) -> Iterator[Result]:
        return iter(self.results)

    def __bool__(self) -> bool:
        """So that `assert check(...)` cannot pass on a failed report."""
        return self.passed

    def _table(self) -> str:
        groups = self.by_subject()
        parts = []
        for subject, results in groups.items():
            rows = "\n".join(map(str, results))
            named = len(groups) > 1 and subject
            parts.append(f"{printable(subject)}\n{textwrap.indent(rows, '  ')}" if named else rows)
        return "\n".join(parts)

    @property
    def verdict(self) -> str:
        """The answers in words, a line each, under their subject's name where there are several."""
        several, lines = len(self.by_subject()) > 1, []
        for subject, answers in self.answers.items():
            if several and subject:
                lines.append(subject)
            lines += [f"  {answer}" if several else str(answer) for answer in answers]
        return printable("\n".join(lines))

    def __repr__(self) -> str:
        return "\n".join(filter(None, [self._table() + "\n", self.verdict, self.summary]))

    def _repr_html_(self) -> str:
        import html

        colours = {Status.PASS: "#0072b2", Status.FAIL: "#d55e00", Status.ERROR: "#d55e00"}
        rows = "".join(
            f'<tr><th style="color:{colours.get(r.status, "gray")}">{r.status.upper()}</th>'
            + "".join(
                f'<td style="text-align:left;white-space:pre-line">{html.escape(text)}</td>'
                for text in (r.subject, r.id, r.message)
            )
            + "</tr>"
            for r in self.results
        )
        verdict = f'<p style="white-space:pre-wrap">{html.escape(self.verdict)}</p>' if self.answers else ""
        return f"<table><caption>{self.summary}</caption>{rows}</table>{verdict}"


def portable(subject: str) -> str:
    """For matching a subject that was typed, or stored by 0.1.0, on Windows."""
    return subject.replace("\\", "/")


def printable(text: str) -> str:
    """The text with control characters other than the newline spelt out."""
    return "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in text)
