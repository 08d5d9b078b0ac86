"""LaTeX reports: chooses the template and figures, and runs pdflatex. The templates hold no result."""

import hashlib
import io
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np

from grokcheck.certificates.certificate import rounded_down
from grokcheck.checks.curves import Curve
from grokcheck.errors import InputError
from grokcheck.models.subject import Subject
from grokcheck.reports import tex
from grokcheck.results import Report
from grokcheck.support import files
from grokcheck.version import __version__

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Drawing = tuple[Callable[[], "Figure"], str]  # with its caption, as LaTeX
MAX_SUBJECTS_DRAWN = 12


def require_writable(path: Path, *, fragment: bool) -> None:
    suffixes = (".tex",) if fragment else (".tex", ".pdf")
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: the name must end in {' or '.join(suffixes)}")
    if path.suffix.lower() == ".pdf" and not shutil.which("pdflatex"):
        raise InputError(
            "a PDF needs pdflatex: install TeX Live (on Debian, texlive-latex-base and "
            "texlive-latex-recommended), or write FILE.tex, which needs nothing"
        )


def write(report: Report, path: Path, *, fragment: bool = False) -> Path:
    """A .tex file gets its figures in a folder beside it. A fragment has none."""
    require_writable(path, fragment=fragment)
    if path.suffix.lower() == ".tex":
        return _write_source(report, path, fragment)
    with tempfile.TemporaryDirectory() as folder:
        source = _write_source(report, Path(folder, "report.tex"), fragment=False)
        compile_pdf(source)
        return files.write(path, source.with_suffix(".pdf").read_bytes())


def compile_pdf(source: Path) -> None:
    """Run pdflatex beside the source: twice, since tables find their widths in the first run."""
    command = ["pdflatex", "-no-shell-escape", "-interaction=nonstopmode", "-halt-on-error", source.name]
    for _ in range(2):
        done = subprocess.run(command, cwd=source.parent, capture_output=True, stdin=subprocess.DEVNULL)
        if done.returncode:
            log = done.stdout.decode(errors="replace").split("\n!", 1)[-1][:600]  # from the first error on
            raise InputError(f"pdflatex failed; are the recommended TeX packages installed?\n{log}")


def _write_source(report: Report, path: Path, fragment: bool) -> Path:
    derivation = next((x for x in report.sources.values() if hasattr(x, "theorems")), None)
    pictures = []
    for number, (draw, caption) in enumerate([] if fragment else _drawings(report), 1):
        name = f"{_figure_folder(path)}/figure-{number}.pdf"
        files.write(path.parent / name, _as_pdf(draw()))
        pictures.append((name, caption))
    environment = jinja2.Environment(
        *("<%", "%>", "<<", ">>", "<#", "#>"),
        loader=jinja2.PackageLoader("grokcheck.reports"),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {
        "text": tex.text,
        "value": tex.value,
        "formula": tex.formula,
        "key": _key,
        "bound": rounded_down,
    }
    context: dict[str, Any] = {"report": report, "pictures": pictures, "version": __version__}
    if derivation is None:
        template = "macros.tex" if fragment else "check.tex"
    else:
        from grokcheck.theory import laurent, numeric, symbols

        template = "theorems.tex" if fragment else "derivation.tex"
        context |= {
            "d": derivation,
            "digits": numeric.DIGITS,
            "argument": partial(laurent.combine, angles=(symbols.A, symbols.B, symbols.C)),
        }
    return files.write(path, environment.get_template(template).render(context))


def _key(name: str) -> str:
    """Safe within \\csname."""
    return re.sub(r"[^A-Za-z0-9./-]", "-", name)


def _figure_folder(path: Path) -> str:
    """A name that TeX reads as it is, and that differs for different reports."""
    safe = re.sub(r"[^A-Za-z0-9_-]", "-", path.stem)
    return f"{safe}-figures" + f"-{hashlib.sha256(ascii(path.stem).encode()).hexdigest()[:8]}" * (safe != path.stem)


def _as_pdf(figure: "Figure") -> bytes:
    import matplotlib

    from grokcheck.reports.figures.style import STYLE

    data = io.BytesIO()
    with matplotlib.rc_context(STYLE):
        figure.savefig(data, format="pdf", metadata={"CreationDate": None})
    return data.getvalue()


def _drawings(report: Report) -> list[Drawing]:
    from grokcheck.reports import figures

    drawings: list[Drawing] = []
    for name, source in list(report.sources.items())[:MAX_SUBJECTS_DRAWN]:
        found: list[Drawing] = []
        if isinstance(source, Subject):
            found = _of_model(source)
        elif isinstance(source, Curve):
            found = [(partial(figures.curves, source.log), "The logged curves.")]
        elif hasattr(source, "theorems"):
            p, width = source.example.p, source.example.width
            found = [(figures.interference, "Unit waves added head to tail, as their phases align.")]
            if source.ansatz == type(source.ansatz)():
                growth = partial(figures.logit_growth, p, (max(1, width // 10), width, 10 * width))
                found.append((growth, f"One pair's logits at $p = {p}$, as the width grows."))
                found.append((partial(figures.loss_law, p), f"Loss against width at $p = {p}$, with the exact law."))
        else:
            wanted: dict[str, list[tuple[Any, str]]] = {
                "run": [
                    (figures.curves, "The first seed's run: generalisation comes after the fit."),
                    (figures.components, "Its residues on two principal components of the output layer."),
                ],
                "scan": [(lambda scan: figures.transition(scan.runs), "The transition in the training fraction.")],
                "corrupted": [(figures.table, "A run with corrupted labels, judged by the true ones.")],
            }
            found = [(partial(f, item), text) for key, item in source.shown.items() for f, text in wanted[key]]
        prefix = f"{tex.text(name)}: " if len(report.sources) > 1 else ""
        drawings += [(draw, prefix + caption) for draw, caption in found]
    return drawings


def _of_model(subject: Subject) -> list[Drawing]:
    from grokcheck.reports import figures

    found: list[Drawing] = [(partial(figures.curves, subject.run), "Training.")] if subject.run else []
    found.append((partial(figures.table, subject), "The operation's table."))
    usable = (
        subject.network.finite
        if subject.network
        else subject.embedding is not None and np.isfinite(subject.embedding).all()
    )
    if not usable or subject.lacks("spectrum"):
        return found
    layer = "output layer" if subject.network else "embedding"
    found.append((partial(figures.spectra, subject), "Fourier spectra."))
    if subject.network:
        found.append((partial(figures.neurons, subject), "Pre-activations over $(a, b)$, from large neurons to small."))
        found.append((partial(figures.phases, subject), "The phase lock. A dot's area is its neuron's size."))
    return [
        *found,
        (partial(figures.components, subject), f"The residues on two principal components of the {layer}."),
    ]
