"""The command line. Each command imports what it needs when it runs, so that --help is instant."""

import functools
import inspect
import sys
import traceback
from collections.abc import Callable
from typing import Annotated

import typer

from grokcheck.cli import audits, checking, comparing, following, presenting, training
from grokcheck.cli.destinations import withdraw_reports
from grokcheck.errors import InputError
from grokcheck.version import __version__


def _guarded(command: Callable[..., None]) -> Callable[..., None]:
    """A command ends with `typer.Exit`, so a `SystemExit` comes from a user's code, and must not set the status."""

    @functools.wraps(command)
    def run(**options: object) -> None:
        try:
            command(**options)
        except SystemExit as error:
            raise InputError(f"your code called sys.exit({error.code!r}) before the command had finished") from error

    return run


app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
_WITHOUT_VERDICT = set()  # whose files, if any, are not reports
for command in (
    training.demo,
    checking.explain,
    checking.check,
    following.follow,
    audits.audit_data,
    audits.audit_curves,
    comparing.compare,
    presenting.derive,
    training.train,
    training.sweep,
    training.reproduce,
    presenting.play,
):
    app.command()(_guarded(command))
    if "junit" not in inspect.signature(command).parameters:
        _WITHOUT_VERDICT.add(command.__name__.replace("_", "-"))


def _version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"grokcheck {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Print it.")] = False,
) -> None:
    """Proofs, property tests and model checks for grokking on modular arithmetic.

    Exit status: 0 passed; 1 a check failed; 2 misuse, unreadable input, a crash, or nothing checked.
    """


def main() -> None:
    try:
        if _WITHOUT_VERDICT.isdisjoint(sys.argv[1:2]):
            withdraw_reports(sys.argv[1:])
        app(prog_name="grokcheck")
    except (InputError, OSError) as error:
        from grokcheck.results import printable

        typer.echo(f"error: {printable(str(error))}", err=True)
        sys.exit(2)
    except Exception:
        traceback.print_exc()
        sys.exit(2)
