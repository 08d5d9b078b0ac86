"""The commands that show the theory."""

import importlib.util
import runpy
import sys
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import grokcheck
from grokcheck.cli.options import FORCE, OUTPUTS, with_options
from grokcheck.cli.verdict import deliver
from grokcheck.errors import InputError


@with_options({name: option for name, option in OUTPUTS.items() if name != "report"}, FORCE)
def derive(
    out: Annotated[Path | None, Option(help="Write the derivation, FILE.tex or FILE.pdf.")] = None,
    activation: Annotated[
        str | None, Option(help="relu, abs, gelu, ..., or an expression such as 'z^2 + z^4'. Default: z^OPERANDS.")
    ] = None,
    operands: Annotated[int | None, Option(help="How many residues are added. Default: 2, or those of --op.")] = None,
    power: Annotated[int | None, Option(help="Short for --activation z^POWER.")] = None,
    op: Annotated[str | None, Option(help="The operation: a+b, a-b, a*b, a/b, a+b-c, ...")] = None,
    p: Annotated[int, Option(help="The example's modulus.")] = 23,
    width: Annotated[int, Option(help="The example's number of neurons, N.")] = 460,
    seed: Annotated[int, Option(help="Decides the example's phases.")] = 0,
    **options: object,
) -> None:
    """Derive and check the theory, and write it up. Exits 1 if a theorem fails, or the neuron has no signal."""
    work = partial(
        grokcheck.derive, activation=activation, operands=operands, power=power, op=op, p=p, width=width, seed=seed
    )
    deliver(lambda: work().report, options | {"report": out}, theory=True)


def play(
    port: Annotated[int | None, Option(help="Default: the first free one from 2718.")] = None,
    headless: Annotated[bool, Option("--headless", help="Do not open a browser.")] = False,
) -> None:
    """Open the playground. It listens on this machine only."""
    if importlib.util.find_spec("marimo") is None:
        raise InputError("the playground needs marimo; install grokcheck with its 'play' extra")
    notebook = files("grokcheck.playground") / "notebook.py"
    sys.argv = ["marimo", "run", str(notebook), "--host", "127.0.0.1"]
    if headless:
        sys.argv.append("--headless")
    if port:
        sys.argv += ["--port", str(port)]
    try:
        runpy.run_module("marimo", run_name="__main__")  # in this process, so that no server outlives it
    except SystemExit as ending:
        raise typer.Exit(2 if ending.code else 0) from None
