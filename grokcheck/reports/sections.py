"""An account in words and cells, which text, HTML and LaTeX all print."""

import base64
import html
import io
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from grokcheck.results import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from grokcheck.neurons.formula import Expr


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    formula: "Expr" = None

    @property
    def latex(self) -> str:
        return latex_of(self.formula)


def latex_of(expression: "Expr") -> str:
    import sympy

    return str(sympy.latex(expression))


def as_text(sections: Iterable[Section]) -> str:
    return "\n\n".join(map(_as_text, sections))


def as_html(sections: Iterable[Section], figures: Iterable[tuple["Figure", str]]) -> str:
    parts = list(map(_as_html, sections))
    for figure, caption in figures:
        source, text = as_image_source(figure, dpi=110), html.escape(caption)
        parts.append(f'<figure><img src="{source}" alt="{text}"><figcaption>{text}</figcaption></figure>')
    return "".join(parts)


def as_image_source(figure: "Figure", dpi: int) -> str:
    """For the `src` of an HTML image."""
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=dpi)
    return f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"


def _as_text(section: Section) -> str:
    lines = [section.title, *(f"  {x}" for line in section.text.splitlines() for x in textwrap.wrap(line, 110))]
    if section.formula is not None:
        lines += [f"    {'+' if i else ' '} {term}" for i, term in enumerate(section.formula.as_ordered_terms())]
    table = [section.header, *section.rows] if section.rows else []
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines += [("    " + "  ".join(map(str.ljust, row, widths))).rstrip() for row in table]
    return printable("\n".join(lines))


def _as_html(section: Section) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"

    parts = [f"<h4>{section.title}</h4><p style='white-space:pre-line'>{html.escape(section.text)}</p>"]
    if section.formula is not None:
        parts.append(f"<p>\\({html.escape(section.latex)}\\)</p>")
    if section.rows:
        parts.append(f"<table>{row(section.header, 'th')}{''.join(row(cells, 'td') for cells in section.rows)}</table>")
    return "".join(parts)
