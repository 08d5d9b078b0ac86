"""The kinds of file that a report is written as, and how an earlier one is recognised."""

import re
import zlib
from collections.abc import Iterable
from pathlib import Path

from grokcheck.support import outputs
from grokcheck.support.outputs import Kind


def _is_junit(path: Path) -> bool:
    data = outputs.contents(path)
    return data.count(b"<testsuite ") == 1 and b'<testsuite name="grokcheck"' in data


def _is_summary(path: Path) -> bool:
    """Its title, and then only headings, table rows and quotations: notes that someone added are theirs."""
    title, *lines = outputs.contents(path).decode().splitlines()
    ours = re.match(r"## grokcheck (PASSED|FAILED|NOTHING CHECKED): ", title)
    return bool(ours) and all(line.startswith(("### ", "|", "> ")) for line in lines if line)


def _document(name: str, title: bytes) -> Kind:
    def from_first_release(data: bytes) -> bool:
        if data.startswith(b"%PDF"):
            return bool(re.match(rb"%s.{0,80}grokcheck0\.1\.0" % title.replace(b" ", b""), _first_page(data)))
        return bool(re.match(rb"\\documentclass.{,400}\\Large %s[^\n]*\ngrokcheck 0\.1\.0\s" % title, data, re.DOTALL))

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
    "json": outputs.json_kind("a JSON report from grokcheck", ("schema", "passed", "strict", "results", "provenance")),
    "junit": Kind("a JUnit report from grokcheck", _is_junit),
    "markdown": Kind("an unedited summary from grokcheck", _is_summary),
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
