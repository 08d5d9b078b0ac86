"""A timeline, and how it shows itself: as text, HTML, CSV, JSON, a figure and a report."""

import csv
import io
import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from grokcheck.errors import one_of
from grokcheck.following.course import COLUMNS, Course
from grokcheck.reports import documents, sections
from grokcheck.reports.formats import plain
from grokcheck.reports.sections import Section
from grokcheck.support import files, outputs

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SCHEMA = 1
ROWS = 16  # of the history in a table, and of key components; the files have them all
_SHOWN = {
    "train_acc": ("train", ".1%"),
    "test_acc": ("held out", ".1%"),
    "train_loss": ("train loss", ".3g"),
    "test_loss": ("held-out loss", ".3g"),
    "accuracy": ("accuracy", ".1%"),
    "purity": ("purity", ".3f"),
    "restricted_loss": ("restricted", ".3g"),
    "excluded_loss": ("excluded", ".3g"),
}


def _is_table(path: Path) -> bool:
    """With our header, and then only numbers: a table that someone has added to is theirs."""
    header, *rows = csv.reader(outputs.contents(path).decode().splitlines())
    ours = tuple(header[: len(COLUMNS)]) == COLUMNS and all(x.startswith("share of ") for x in header[len(COLUMNS) :])
    return ours and np.array(rows, float).shape == (len(rows), len(header))


KINDS = {
    "csv": outputs.Kind("an unedited timeline from grokcheck", _is_table),
    "json": outputs.sealed_kind("an unedited timeline from grokcheck", line=outputs.JSON),
    "report": outputs.sealed_kind("an unedited timeline report from grokcheck"),
}
_BY_SUFFIX = {".csv": "csv", ".json": "json", ".tex": "report", ".pdf": "report"}


def require_destination(path: Path, format: str, *, force: bool = False) -> None:
    (documents.require if format == "report" else outputs.require)(path, KINDS[format], force=force)


class Timeline(Course):
    def save(self, file: files.PathLike, *, format: str | None = None, force: bool = False) -> Path:
        """As .csv, .json, .tex or .pdf. Only an earlier timeline is replaced, unless `force`."""
        path = Path(file)
        format = one_of("format", format or _BY_SUFFIX[one_of("suffix", path.suffix.lower(), _BY_SUFFIX)], KINDS)
        if format != "report":
            return outputs.write(path, self._csv() if format == "csv" else self._json(), KINDS[format], force=force)
        from grokcheck.reports import latex
        from grokcheck.reports.listing import Listing

        def source(names: list[str]) -> str:
            context = {"sections": self.sections(), "pictures": [(names[0], self._caption)]}
            return latex.render("timeline.tex", context, Listing())

        return documents.write(path, KINDS[format], source, [latex.as_pdf(self.figure())], force=force)

    def to_csv(self, file: files.PathLike, *, force: bool = False) -> Path:
        return self.save(file, format="csv", force=force)

    def figure(self) -> "Figure":
        from grokcheck.reports import figures

        return figures.timeline(self)

    def sections(self) -> list[Section]:
        parts = [self._of_history(), self._of_components(), self._of_phases()]
        if self.problems:
            parts.append(Section("Left out", "\n".join(f"{x.name}: {x.reason}" for x in self.problems)))
        return [section for section in parts if section]

    def __repr__(self) -> str:
        return sections.as_text(self.sections())

    def _repr_html_(self) -> str:
        return sections.as_html(self.sections(), [(self.figure(), self._caption)])

    @property
    def _caption(self) -> str:
        return f"The run. Restricted and excluded loss use the key components of step {self.key_step} at every step."

    def _of_history(self) -> Section:
        steps = self.history["step"]
        names = [name for name in _SHOWN if np.isfinite(self.history[name]).any()]
        names = [name for name in names if name != "accuracy" or "test_acc" not in names]
        chosen = np.unique(np.linspace(0, len(steps) - 1, ROWS).round().astype(int))
        rows = [[str(steps[i]), *(f"{self.history[name][i]:{_SHOWN[name][1]}}" for name in names)] for i in chosen]
        listed = f", of which {len(chosen)} are listed" if len(chosen) < len(steps) else ""
        text = f"{len(steps)} snapshots of {self.task}{listed}. Losses are cross-entropies."
        if self.layers:
            text += f"\nPurity is that of layer {' and '.join(self.layers)}."
        return Section("History", text, ("step", *(_SHOWN[name][0] for name in names)), rows)

    def _of_components(self) -> Section | None:
        if not self.key_components:
            return None
        rows = [[name, f"{self.shares[name][self.key_row]:.1%}", str(when)] for name, when in self.emerged.items()]
        text = f"Step {self.key_step} has {len(rows)}." + (f" The first {ROWS} are listed." if len(rows) > ROWS else "")
        text += " One has emerged once its share of the logits stays above half of its last."
        return Section("Key components", text, ("", "last share", "emerged"), rows[:ROWS])

    def _of_phases(self) -> Section:
        dated = [f"{phase.name.capitalize()}: {phase.note}." for phase in self.phases]
        return Section("Phases", "\n".join(dated + self.remarks))

    def _csv(self) -> str:
        columns = self.history | {f"share of {name}": column for name, column in self.shares.items()}
        text = io.StringIO()
        csv.writer(text).writerows(
            [list(columns), *zip(*(column.tolist() for column in columns.values()), strict=True)]
        )
        return text.getvalue()

    def _json(self) -> str:
        content = {
            "timeline_schema": SCHEMA,
            **vars(self),
            "problems": list(map(asdict, self.problems)),
            "phases": list(map(asdict, self.phases)),
            "remarks": self.remarks,
            "collapse": self.collapse,
            "emerged": {name: asdict(moment) for name, moment in self.emerged.items()},
        }
        return json.dumps(plain(content), indent=2, allow_nan=False) + "\n"
