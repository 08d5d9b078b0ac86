"""Reports as JSON, JUnit XML and Markdown, and the way back from JSON."""

import json
import math
import re
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree import ElementTree

import numpy as np

from grokcheck.errors import InputError, one_of
from grokcheck.reports import documents, kinds
from grokcheck.results import Evidence, Report, Result, Status, printable
from grokcheck.support import files, outputs

if TYPE_CHECKING:
    from grokcheck.reports.explanation import Explanation
    from grokcheck.reports.timeline import Timeline
    from grokcheck.theory.derivation import Derivation

SCHEMA = 1
MAX_BYTES = 2**27
_OWN_KEYS = ("seal", "schema", "passed", "strict", "results", "metrics", "provenance", "verdict")
_BY_SUFFIX = {".json": "json", ".xml": "junit", ".md": "markdown", ".tex": "report", ".pdf": "report"}


def save_report(
    report: "Report | Explanation | Derivation | Timeline",
    file: files.PathLike,
    *,
    format: str | None = None,
    force: bool = False,
) -> Path:
    """Write it to a file. The suffix gives the format, unless `format` names one of
    json, junit, markdown, report (LaTeX or PDF) and fragment.

    Only an earlier output of the same kind is replaced, and never a project's baseline, unless `force`.
    """
    if not isinstance(report, Report):
        from grokcheck.reports.timeline import Timeline

        if isinstance(report, Timeline):  # which has kinds of file of its own
            return report.save(file, format=format, force=force)
        if not hasattr(report, "report"):
            raise InputError(f"expected a report, explanation, derivation or timeline, not {type(report).__name__}")
        report = report.report
    path = Path(file)
    format = format or _BY_SUFFIX[one_of("report suffix", path.suffix.lower(), _BY_SUFFIX)]
    one_of("format", format, kinds.REPORT)
    kind = require_destination(path, format, theory=report.derivation is not None, force=force)
    renderers = {"json": to_json, "junit": to_junit, "markdown": to_markdown}
    if format in renderers:
        return outputs.write(path, renderers[format](report), kind, force=force)
    from grokcheck.reports import latex

    return latex.write(report, path, kind, fragment=format == "fragment", force=force)


def require_destination(
    path: Path, format: str, *, theory: bool = False, force: bool = False, configs: Iterable[Path] = ()
) -> outputs.Kind:
    """Raise unless a report, or with `theory` a derivation, can be saved there. Gives its kind."""
    kind = (kinds.DERIVATION if theory else kinds.REPORT)[format]
    if not force and files.located(path).exists() and (config := kinds.baseline_of(path, configs)):
        raise InputError(f"will not overwrite {path}, which is the baseline of {config}; {outputs.OVERRIDE}")
    if format in ("report", "fragment"):
        documents.require(path, kind, fragment=format == "fragment", force=force)
    else:
        outputs.require(path, kind, force=force)
    return kind


def plain(value: object) -> object:
    """As strict JSON can hold it: NaN and infinity become None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


def to_json(report: Report) -> str:
    content = {
        "schema": SCHEMA,
        "passed": report.passed,
        "strict": report.strict,
        "results": [asdict(result) for result in report],
        "metrics": report.metrics,
        "provenance": report.provenance,
        **report.details,
    }
    if answers := report.answers:
        content["verdict"] = [{"subject": name, **asdict(x)} for name, found in answers.items() for x in found]
    return json.dumps(plain(content), indent=2, allow_nan=False) + "\n"


def load_report(file: files.PathLike) -> Report:
    """Open a JSON report."""
    text = files.read_text(file, MAX_BYTES)
    try:
        content = json.loads(text)
        if content["schema"] != SCHEMA:
            raise ValueError(f"schema {content['schema']!r} is from a later grokcheck; upgrade")
        results = [
            Result(**row | {"status": Status(row["status"]), "evidence": Evidence(row["evidence"])})
            for row in content["results"]
        ]
        details = {key: value for key, value in content.items() if key not in _OWN_KEYS}
        return Report(results, content["metrics"], content["provenance"], content["strict"], details=details)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{file}: not a JSON report from grokcheck ({type(error).__name__}: {error})") from error


def to_junit(report: Report) -> str:
    results = list(report)
    if not report.passed and not report.failures:
        results.append(Result("nothing-checked", Status.ERROR, message=report.summary))
    suite = ElementTree.Element("testsuite", name="grokcheck", tests=str(len(results)))
    for result in results:
        case = ElementTree.SubElement(suite, "testcase", classname=printable(result.subject) or "grokcheck")
        case.set("name", printable(result.id))
        if result.status != Status.PASS:
            tag = "error" if result.status == Status.ERROR else "failure" if report.fails(result) else "skipped"
            ElementTree.SubElement(case, tag, message=printable(result.message)).text = printable(str(result))
    for count, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(count, str(len(suite.findall(f"testcase/{tag}"))))
    if report.answers:
        ElementTree.SubElement(suite, "system-out").text = report.verdict
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def to_markdown(report: Report) -> str:
    def text(content: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~#$]|:(?=\S)|(?<=www)\.", r"\\\g<0>", printable(content)).replace("\n", "<br>")

    lines = [f"## grokcheck {report.summary}"]
    for subject, results in report.by_subject().items():
        lines += ["", f"### {text(subject)}"] if subject else []
        lines += ["", "| Status | Check | Result |", "|---|---|---|"]
        for result in results:
            status = f"**{result.status.upper()}**" if report.fails(result) else result.status
            lines.append(f"| {status} | {text(result.id)} | {text(result.message)} |")
        for answer in report.answers.get(subject, ()):
            lines += ["", f"> {text(str(answer))}"]
    return "\n".join(lines) + "\n"
