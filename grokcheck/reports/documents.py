"""Writes LaTeX with its figures, or the PDF of it, and replaces nothing of anyone else's."""

import hashlib
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from grokcheck.errors import InputError
from grokcheck.reports.kinds import FIGURE
from grokcheck.support import files, outputs
from grokcheck.support.outputs import Kind


def require(path: Path, kind: Kind, *, fragment: bool = False, force: bool = False) -> None:
    """`outputs.require`, for the document and its figures."""
    suffixes = (".tex",) if fragment else (".tex", ".pdf")
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: the name must end in {' or '.join(suffixes)}")
    if path.suffix.lower() == ".pdf" and not shutil.which("pdflatex"):
        raise InputError(
            "a PDF needs pdflatex: install TeX Live (on Debian, texlive-latex-base and "
            "texlive-latex-recommended), or write FILE.tex, which needs nothing"
        )
    outputs.require(path, kind, force=force)
    if path.suffix.lower() == ".tex" and not fragment:
        outputs.require_folder(path.parent / _figure_folder(path))
        for figure in _earlier_figures(path):
            outputs.require(figure, FIGURE, force=force)


def write(
    path: Path, kind: Kind, source: Callable[[list[str]], str], figures: Sequence[bytes], *, force: bool = False
) -> Path:
    """`source` gives the LaTeX from the names of the figures, which are PDFs. Those of a .tex go beside it."""
    require(path, kind, force=force)
    if path.suffix.lower() == ".pdf":
        with tempfile.TemporaryDirectory() as folder:
            tex = write(Path(folder, "report.tex"), kind, source, figures)
            compile_pdf(tex)
            return outputs.write(path, tex.with_suffix(".pdf").read_bytes(), kind, force=force)
    names = [f"{_figure_folder(path)}/figure-{number}.pdf" for number in range(1, len(figures) + 1)]
    text = source(names)
    for earlier in _earlier_figures(path):
        outputs.remove(earlier, FIGURE)
    for name, figure in zip(names, figures, strict=True):
        outputs.write(path.parent / name, figure, FIGURE, force=force)
    return outputs.write(path, text, kind, force=force)


def compile_pdf(source: Path) -> None:
    """Run pdflatex beside the source: twice, since tables find their widths in the first run."""
    command = ["pdflatex", "-no-shell-escape", "-interaction=nonstopmode", "-halt-on-error", source.name]
    for _ in range(2):
        done = subprocess.run(command, cwd=source.parent, capture_output=True, stdin=subprocess.DEVNULL)
        if done.returncode:
            log = done.stdout.decode(errors="replace").split("\n!", 1)[-1][:600]  # from the first error on
            raise InputError(f"pdflatex failed; are the recommended TeX packages installed?\n{log}")


def _earlier_figures(path: Path) -> list[Path]:
    found = files.located(path.parent / _figure_folder(path)).glob("figure-*.pdf")
    return [figure for figure in found if re.fullmatch(r"figure-[1-9]\d*", figure.stem)]


def _figure_folder(path: Path) -> str:
    """A name that TeX reads as it is, and that differs for different reports."""
    safe = re.sub(r"[^A-Za-z0-9_-]", "-", path.stem)
    if safe == path.stem:
        return f"{safe}-figures"
    return f"{safe}-figures-{hashlib.sha256(ascii(path.stem).encode()).hexdigest()[:8]}"
