"""The command that follows a run through its snapshots."""

from pathlib import Path
from typing import Annotated

import typer

import grokcheck
from grokcheck.cli.destinations import keep_apart
from grokcheck.cli.options import DEVICE, FORCE, MODEL, Table, given, model_files, model_keywords, with_options

FILES: Table = {
    "csv": (Path, "Write a row for each snapshot."),
    "json": (Path, "Write the timeline as JSON."),
    "report": (Path, "Write a report with the figure, FILE.tex or FILE.pdf."),
}


@with_options(MODEL, DEVICE, FILES, FORCE)
def follow(
    snapshots: Annotated[list[Path], typer.Argument(help="A folder, files, or one file that holds many snapshots.")],
    **options: object,
) -> None:
    """Follow a run through training, and date its phases. Exits 1 if a snapshot had to be left out."""
    from grokcheck.reports.timeline import require_destination

    wanted, force = given(options, FILES), bool(options["force"])
    keep_apart(wanted, [*snapshots, *model_files(options)], force=force)
    for format, path in wanted.items():
        require_destination(path, format, force=force)
    timeline = grokcheck.follow(snapshots, **model_keywords(options))
    try:
        for format, path in wanted.items():
            timeline.save(path, format=format, force=force)
    finally:
        typer.echo(timeline)
    raise typer.Exit(bool(timeline.problems))
