"""The commands that judge someone's data and logs."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import grokcheck
from grokcheck.cli.options import GATE, TASK, Table, at_commas, given, model_files, policy, with_options
from grokcheck.cli.verdict import deliver


@with_options(TASK, GATE)
def audit_data(
    train: Annotated[Path, Argument(help="Rows of a, b, label, or a file that holds both splits.")],
    test: Annotated[Path | None, Argument(help="The held-out rows.")] = None,
    corruption: Annotated[float, Option(help="The declared share of wrong training labels.")] = 0.0,
    **options: object,
) -> None:
    """Audit a dataset's labels, ranges and split."""
    settings = given(options, TASK) | policy(options)
    deliver(
        lambda: grokcheck.audit_data(train, test, corruption=corruption, **settings),
        options,
        [train, test, *model_files(options)],
    )


CURVES: Table = {
    "accept": (list[str], "An outcome that passes. Default: grokked. May be repeated."),
    "min_rate": (float, "Gate on the grokking rate: its 95% interval must lie above this."),
    "threshold": (float, "The accuracy at which a run has fitted or generalised. Default: 0.99."),
    "columns": (str, "STEP,TRAIN,TEST: names, paths into JSON, or positions from 1."),
    "run": (str, "Which of several runs in a file, such as its seed."),
    "p": (int, "The modulus, which helps to recognise a zero output."),
    "held_out": (str, "test or val, where a log has both."),
    "percent": (bool, "Accuracies are percent, even if none is above 1."),
}


@with_options(CURVES, GATE)
def audit_curves(
    files: Annotated[list[Path], Argument(help="Training logs: tables, JSON, arrays, printouts or trackers' folders.")],
    **options: object,
) -> None:
    """Audit training logs: did the runs grok?"""
    settings = log_keywords(options, CURVES)
    deliver(lambda: grokcheck.audit_curves(*files, **settings), options, files)


def log_keywords(options: dict[str, Any], table: Table) -> dict[str, Any]:
    """For a command that judges logs."""
    settings = given(options, table) | policy(options)
    if "accept" in settings:
        settings["accept"] = at_commas(settings["accept"])
    return settings
