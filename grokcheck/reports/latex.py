"""LaTeX reports: chooses the template and figures. The templates hold no result."""

import io
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2

from grokcheck.certificates.certificate import rounded_down
from grokcheck.checks.contrasts import Comparison
from grokcheck.checks.data import Dataset
from grokcheck.checks.outcomes import Curve
from grokcheck.reports import comparison, documents, keys, tex
from grokcheck.reports.listing import Listing
from grokcheck.results import Report
from grokcheck.support import outputs
from grokcheck.version import __version__
from grokcheck.views.subject import Subject

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from grokcheck.experiments.study import Study
    from grokcheck.reports.derivation import Paper
    from grokcheck.theory.derivation import Derivation

Drawing = tuple[Callable[[], "Figure"], str]  # with its caption, as LaTeX
MAX_SUBJECTS_DRAWN = 12


def write(report: Report, path: Path, kind: outputs.Kind, *, fragment: bool = False, force: bool = False) -> Path:
    """A .tex file gets its figures in a folder beside it. A fragment has none."""
    if fragment:
        return outputs.write(path, _source(report, [], fragment=True), kind, force=force)
    drawings = _drawings(report)

    def source(names: list[str]) -> str:
        return _source(report, [(name, caption) for name, (_, caption) in zip(names, drawings, strict=True)])

    return documents.write(path, kind, source, [as_pdf(draw()) for draw, _ in drawings], force=force)


def _source(report: Report, pictures: list[tuple[str, str]], *, fragment: bool = False) -> str:
    context: dict[str, object] = {"report": report, "pictures": pictures}
    context["comparisons"] = [comparison.Table(x) for x in report.sources.values() if isinstance(x, Comparison)]
    if report.derivation is None:
        template = "macros.tex" if fragment else "check.tex"
    else:
        template = "theorems.tex" if fragment else "derivation.tex"
        context["paper"] = _paper(report.derivation)
    return render(template, context, Listing(report))


def render(template: str, context: Mapping[str, object], listing: Listing) -> str:
    environment = jinja2.Environment(
        block_start_string="<%",
        block_end_string="%>",
        variable_start_string="<<",
        variable_end_string=">>",
        comment_start_string="<#",
        comment_end_string="#>",
        loader=jinja2.PackageLoader("grokcheck.reports"),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {
        "text": lambda text: tex.text(listing.shorten(text)),
        "rows": listing.rows,
        "value": tex.value,
        "keyed": keys.keyed,
        "bound": rounded_down,
    }
    return environment.get_template(template).render(context, version=__version__)


def _paper(derivation: "Derivation") -> "Paper":
    from grokcheck.reports.derivation import Paper  # it loads SymPy

    return Paper(derivation)


def as_pdf(figure: "Figure") -> bytes:
    from grokcheck.reports.figures.style import house_style

    data = io.BytesIO()
    with house_style():
        figure.savefig(data, format="pdf", metadata={"CreationDate": None})
    return data.getvalue()


def _drawings(report: Report) -> list[Drawing]:
    from grokcheck.reports import figures

    if report.derivation is not None:
        return _paper(report.derivation).drawings()
    drawings: list[Drawing] = []
    listing = Listing(report)
    for name, source in list(report.sources.items())[:MAX_SUBJECTS_DRAWN]:
        found: list[Drawing] = []
        if isinstance(source, Subject):
            found = _of_model(source, report)
        elif isinstance(source, Curve):
            found = [(partial(figures.curves, source.log), "The logged curves.")]
        elif isinstance(source, Comparison):
            found = [(partial(figures.comparison, source), comparison.CAPTION)]
        elif not isinstance(source, Dataset):
            found = _of_study(source)
        prefix = f"{tex.text(listing.shorten(name))}: " if len(report.sources) > 1 else ""
        drawings += [(draw, prefix + caption) for draw, caption in found]
    return drawings


def _of_model(subject: Subject, report: Report) -> list[Drawing]:
    from grokcheck.reports import illustration

    drawn = (
        illustration.of_explanation(report.explanation)
        if report.explanation is not None
        else illustration.of_model(subject)
    )
    return [(partial(_itself, figure), tex.text(caption)) for figure, caption in drawn]


def _of_study(study: "Study") -> list[Drawing]:
    from grokcheck.reports import reproduction  # it loads torch

    return reproduction.drawings(study)


def _itself(figure: "Figure") -> "Figure":
    return figure
