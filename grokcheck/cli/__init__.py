"""The command line. Each command imports what it needs when it runs, so that --help is instant."""

import sys
import traceback
from typing import Annotated

import typer

from grokcheck.cli import audits, checking, presenting, training
from grokcheck.errors import InputError
from grokcheck.version import __version__

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in (
    training.demo,
    checking.check,
    audits.audit_data,
    audits.audit_curves,
    presenting.derive,
    training.train,
    training.sweep,
    training.reproduce,
    presenting.play,
):
    app.command()(command)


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
        app(prog_name="grokcheck")
    except (InputError, OSError) as error:
        from grokcheck.results import printable

        typer.echo(f"error: {printable(str(error))}", err=True)
        sys.exit(2)
    except Exception:
        traceback.print_exc()
        sys.exit(2)
