"""What every command that gives a verdict does with it."""

import shlex
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import typer

from grokcheck.cli.destinations import keep_apart, withdraw_reports
from grokcheck.cli.options import OUTPUTS, given

if TYPE_CHECKING:
    from grokcheck.results import Report

_LISTED = 4  # runs whose columns are named
_COLOURS = {
    "PASS": "blue",
    "FAIL": "red",
    "ERROR": "red",
    "UNDECIDED": "yellow",
    "PASSED:": "blue",
    "FAILED:": "red",
}


def deliver(
    run: Callable[[], "Report"], options: dict[str, Any], inputs: Iterable[Path | None] = (), *, theory: bool = False
) -> NoReturn:
    """Try the outputs first, so that no long run is wasted. Then run, write, print and exit."""
    from grokcheck.reports.formats import load_report, require_destination, save_report

    outputs, baseline, force = given(options, OUTPUTS), options.get("baseline"), bool(options.get("force"))
    used = [path for path in inputs if path]
    keep_apart(outputs, [*used, baseline], force=force)
    for name, path in outputs.items():
        require_destination(path, name, theory=theory, force=force, configs=[x for x in used if x.suffix == ".toml"])
    stored = load_report(baseline) if baseline else None
    report = run()
    if stored is not None:
        from grokcheck.checks.regression import against

        report = against(report, stored)
    report.provenance["command"] = shlex.join(["grokcheck", *sys.argv[1:]])
    try:
        for name, path in outputs.items():
            save_report(report, path, format=name, force=force)
    except BaseException:
        withdraw_reports(sys.argv[1:])  # so that those already written do not say that all went well
        raise
    finally:
        _show(report, metrics=bool(options.get("metrics")))
    raise typer.Exit(report.exit_status)


def _show(report: "Report", *, metrics: bool) -> None:
    from grokcheck.results import printable

    keys = ("file", "snapshot", "config", "architecture", "op", "p", "domain", "inputs", "recovered")
    if read := [f"{key} {report.provenance[key]}" for key in keys if key in report.provenance]:
        typer.echo(printable(", ".join(read)) + "\n")
    if columns := list(dict.fromkeys(", ".join(x) for x in report.provenance.get("columns", {}).values())):
        more = f"; and those of {len(columns) - _LISTED} more runs" if len(columns) > _LISTED else ""
        typer.echo(printable(f"columns {'; '.join(columns[:_LISTED])}{more}") + "\n")
    if report.explanation is not None:
        typer.echo(report.explanation.account() + "\n")
    if metrics:
        typer.echo("".join(f"{printable(name):<24}{x}\n" for name, x in report.metrics.items() if x is not None))
    for line in str(report).splitlines():
        word = next(iter(line.split()), "")
        typer.echo(line.replace(word, typer.style(word, _COLOURS[word], bold=True), 1) if word in _COLOURS else line)
