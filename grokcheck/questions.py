"""The three questions that a check of a model answers, read off its results."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from grokcheck.results import Result

State = Literal["shown", "refuted", "not examined"]
_RIGHT = ("accuracy.table", "accuracy.margin", "certificate.margin")
_GENERALISED = ("accuracy.held-out", "accuracy.twin-free")
_WAVES = ("fourier.purity", "fourier.sufficient", "fourier.necessary")
_ANOTHER_ALGORITHM = "If it is right by another algorithm, waive fourier."


@dataclass(frozen=True)
class Answer:
    question: str
    state: State
    reason: str

    def __str__(self) -> str:
        return f"{self.question} {self.state.capitalize()}: {self.reason}"


def answers(results: Sequence["Result"]) -> list[Answer]:
    """For one subject; none unless it is a model."""
    found = {result.id: result for result in results}
    if not any(id.startswith(("accuracy.", "fourier.")) or id in _RIGHT for id in found):
        return []
    return [_right(found), _generalised(found), _waves(found)]


def _right(found: dict[str, "Result"]) -> Answer:
    question = "Is it right?"
    if against := _against(found, _RIGHT):
        margins = found.get("accuracy.table")
        if margins and margins.status == "pass" and margins.value == 1:
            return Answer(question, "refuted", f"every answer is right, but not by the margin asked{_waived(against)}.")
        return Answer(question, "refuted", f"{_first_line(against[0])}{_waived(against)}.")
    passed = [found[id] for id in _RIGHT if id in found and found[id].status == "pass"]
    if not passed:
        return Answer(question, "not examined", _why_not(found, _RIGHT))
    if passed[0].id == "accuracy.table" and passed[0].value != 1:
        return Answer(question, "shown", f"only to your limit; {_first_line(passed[0])}.")
    proof = ", and a certificate proves it" if len(passed) > 1 and passed[-1].id == "certificate.margin" else ""
    sample = ", which is a sample" if passed[0].evidence == "sampled" else ""
    return Answer(question, "shown", f"{_first_line(passed[0])}{sample}{proof}.")


def _generalised(found: dict[str, "Result"]) -> Answer:
    question = "Did it generalise?"
    if against := _against(found, _GENERALISED):
        if against[0].value is None:
            trained = _first_line(against[0]).partition(",")[0]
            reason = f"{trained}, and its mechanism cannot be examined{_waived(against)}."
            return Answer(question, "not examined", reason)
        return Answer(question, "refuted", f"{_first_line(against[0])}{_waived(against)}.")
    if passed := [found[id] for id in _GENERALISED if id in found and found[id].status == "pass"]:
        lowered = "only to your limit; " if any(result.value != 1 for result in passed) else ""
        sample = ", which is a sample" if passed[0].evidence == "sampled" else ""
        return Answer(question, "shown", f"{lowered}{', and '.join(map(_first_line, passed))}{sample}.")
    return Answer(question, "not examined", _why_not(found, _GENERALISED))


def _waves(found: dict[str, "Result"]) -> Answer:
    question = "Does it use the task's waves?"
    if against := _against(found, [id for id in found if id.startswith("fourier.")]):
        failed = [result.id for result in against if result.status != "undecided"] or [against[0].id]
        advice = "" if _waived(against) else f" {_ANOTHER_ALGORITHM}"
        unclear = [result.message.partition("not shown: ")[2].partition("\n")[0] for result in against]
        reason = f"no waves could be shown; {unclear[0]}" if all(unclear) else f"it fails {', '.join(failed)}"
        return Answer(question, "refuted", f"{reason}{_waived(against)}.{advice}")
    passed = [found[id] for id in _WAVES if id in found and found[id].status == "pass"]
    if len(passed) == len(_WAVES):
        return Answer(question, "shown", f"the waves in {passed[0].witness} are pure, sufficient and necessary.")
    return Answer(question, "not examined", _why_not(found, [id for id in _WAVES if found.get(id) not in passed]))


def _against(found: dict[str, "Result"], ids: Sequence[str]) -> list["Result"]:
    """Failures, waived or not. An undecided result goes neither way."""
    return [found[id] for id in ids if id in found and found[id].status in ("fail", "waived")]


def _waived(against: Sequence["Result"]) -> str:
    return " (waived)" if all(result.status == "waived" for result in against) else ""


def _why_not(found: dict[str, "Result"], ids: Sequence[str]) -> str:
    ran = [found[id] for id in ids if id in found]
    return f"{_first_line(ran[0])}." if ran else f"{ids[0]} was not run."


def _first_line(result: "Result") -> str:
    return result.message.partition("\n")[0].partition(" (limit")[0]
