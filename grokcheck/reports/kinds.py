"""The kinds of file that a report is written as, and how an earlier one is recognised."""

import json
import re
import zlib
from collections.abc import Iterable
from pathlib import Path

from grokcheck.results import Status
from grokcheck.support import outputs
from grokcheck.support.outputs import Kind

_FIRST_KEYS = ["schema", "passed", "strict", "results", "metrics", "provenance"]
_FIRST_RESULT_KEYS = ["id", "status", "value", "limit", "witness", "evidence", "message", "subject"]


def _is_first_json(data: bytes) -> bool:
    """As 0.1.0 wrote it, with no key added."""
    content = json.loads(data)
    if not isinstance(content, dict) or list(content) != _FIRST_KEYS or not isinstance(content["results"], list):
        return False
    return all(isinstance(row, dict) and list(row) == _FIRST_RESULT_KEYS for row in content["results"])


def _is_first_junit(data: bytes) -> bool:
    """As 0.1.0 wrote it: one suite, with as many cases as it counts, and no other element or comment."""
    suite = re.search(rb'<testsuite name="grokcheck" tests="(\d+)"', data)
    tags = [x for x in re.findall(rb"<([^/?\s>][^\s>]*)", data) if x not in (b"error", b"failure", b"skipped")]
    if not suite or not data.rstrip().endswith(b"</testsuites>"):
        return False
    return (
        tags[:2] == [b"testsuites", b"testsuite"] and set(tags[2:]) <= {b"testcase"} and len(tags) == 2 + int(suite[1])
    )


def _is_first_summary(data: bytes) -> bool:
    """As 0.1.0 wrote it: its title, then only tables under headings, with as many results as the title counts."""
    title, _, body = data.decode().replace("\r\n", "\n").partition("\n")
    result = rf"\| (?:\*\*[A-Z]+\*\*|{'|'.join(Status)}) \| .* \|\n"
    tables = rf"(?:(?:\n### .*\n)?\n\| Status \| Check \| Result \|\n\|---\|---\|---\|\n(?:{result})+)*\s*"
    ours = re.match(r"## grokcheck (PASSED|FAILED|NOTHING CHECKED): ", title) and re.fullmatch(tables, body)
    return bool(ours) and len(re.findall(result, body)) == sum(map(int, re.findall(r"\d+", title)))


def _document(name: str, title: bytes) -> Kind:
    def from_first_release(data: bytes) -> bool:
        if data.startswith(b"%PDF"):
            return bool(re.match(rb"%s.{0,80}grokcheck0\.1\.0" % title.replace(b" ", b""), _first_page(data)))
        return bool(re.match(rb"\\documentclass.{,800}\\Large %s[^\n]*\ngrokcheck 0\.1\.0\s" % title, data, re.DOTALL))

    return outputs.sealed_kind(name, from_first_release)


def _first_page(pdf: bytes) -> bytes:
    """Its letters without spaces, as pdfTeX sets them."""
    try:
        page = zlib.decompressobj().decompress(pdf.partition(b"stream\n")[2], 2**16)
    except zlib.error:
        return b""
    return b"".join(re.findall(rb"\(((?:\\.|[^\\)])*)\)", page)).replace(rb"\014", b"fi")


def _fragment(name: str, opening: bytes) -> Kind:
    first_line = b"% Written by grokcheck 0.1.0. " + opening
    return outputs.sealed_kind(name, lambda data: data.startswith(first_line) and rb"\begin{document}" not in data)


# A sealed kind's name is part of its seal, and so can never change.
REPORT = {
    "json": outputs.sealed_kind("an unedited JSON report from grokcheck", _is_first_json, outputs.JSON),
    "junit": outputs.sealed_kind("an unedited JUnit report from grokcheck", _is_first_junit, outputs.MARKUP),
    "markdown": outputs.sealed_kind("an unedited summary from grokcheck", _is_first_summary, outputs.MARKUP),
    "report": _document("an unedited report from grokcheck", b"Verification report"),
    "fragment": _fragment("an unedited fragment of values from grokcheck", b"It prints nothing"),
}
DERIVATION = REPORT | {
    "report": _document("an unedited derivation from grokcheck", b"A Fourier network for"),
    "fragment": _fragment("an unedited fragment of theory from grokcheck", b"Needs amsmath"),
}
# A figure that someone saves with matplotlib has a date, and those of 0.1.0 have none.
FIGURE = outputs.sealed_kind("a figure from grokcheck", lambda x: b"Matplotlib" in x and b"/CreationDate" not in x)


def baseline_of(path: Path, configs: Iterable[Path] = ()) -> Path | None:
    """The project file that names this one as its baseline: one of `configs`, or one above it or above here.

    Each is searched as text, so that a typing error elsewhere in it does not cost the baseline.
    """
    folders = (*path.resolve().parents, Path.cwd(), *Path.cwd().parents)
    for config in filter(Path.is_file, (*configs, *(folder / "pyproject.toml" for folder in folders))):
        names = re.findall(r"""(?m)^[^#\n]*baseline["']?\s*=\s*["']+([^"'\n]+)""", config.read_text("utf-8", "replace"))
        if any((config.parent / name).resolve() == path.resolve() for name in names):
            return config
    return None
