"""Options that several commands share, each declared once."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from grokcheck.errors import InputError
from grokcheck.options import ModelOptions, TaskOptions, parsed_arguments

Command = TypeVar("Command", bound=Callable[..., None])
Table = dict[str, tuple[Any, str]]  # name -> type and help

OUTPUTS: Table = {
    "json": (Path, "Write the results as JSON."),
    "junit": (Path, "Write them as JUnit XML."),
    "markdown": (Path, "Write them as a Markdown summary."),
    "report": (Path, "Write a report, FILE.tex or FILE.pdf."),
    "fragment": (Path, "Write LaTeX to \\input into a paper."),
}
FORCE: Table = {"force": (bool, "Replace whatever is at an output's path, even an input or a baseline.")}
GATE: Table = {
    **OUTPUTS,
    **FORCE,
    "baseline": (Path, "Fail on a regression from this stored JSON report."),
    "select": (list[str], "Run only checks with this id or prefix. May be repeated."),
    "limit": (list[str], "Set a check's limit, as ID=NUMBER. May be repeated."),
    "waive": (list[str], "Let a check fail, as ID=REASON. May be repeated."),
    "strict": (bool, "Fail on undecided results too."),
}
DEVICE: Table = {"device": (str, "Where to compute: cpu, cuda, cuda:1, ...")}
_SPELLINGS = ModelOptions.spellings()
MODEL: Table = {x.name or keyword: (x.flag, x.help) for keyword, x in _SPELLINGS.items()}
TASK: Table = {keyword: MODEL[keyword] for keyword in TaskOptions.spellings()}


def with_options(*tables: Table) -> Callable[[Command], Command]:
    """Give a command these options too. They reach its **options, as None where not given."""

    def extend(command: Command) -> Command:
        signature = inspect.signature(command)
        added = [
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=None,
                annotation=Annotated[kind | None, typer.Option(f"--{name.replace('_', '-')}", help=text)],
            )
            for table in tables
            for name, (kind, text) in table.items()
        ]
        own = [x for x in signature.parameters.values() if x.kind != x.VAR_KEYWORD]
        vars(command)["__signature__"] = signature.replace(parameters=[*own, *added])
        command.__annotations__ |= {parameter.name: parameter.annotation for parameter in added}
        return command

    return extend


def given(options: dict[str, Any], *tables: Table) -> dict[str, Any]:
    """Those of the tables' options that the user gave."""
    return {name: options[name] for table in tables for name in table if options.get(name) not in (None, [])}


def at_commas(values: list[str]) -> list[str]:
    """The items of a flag that may be repeated, or list several."""
    return [item for value in values for item in value.split(",")]


def model_keywords(options: dict[str, Any]) -> dict[str, Any]:
    """The keywords that the MODEL and DEVICE flags stand for."""
    found = {keyword: options.get(x.name or keyword) for keyword, x in _SPELLINGS.items()}
    found["arguments"] = parsed_arguments(found["arguments"] or []) or None
    return {keyword: x for keyword, x in found.items() if x not in (None, [])} | given(options, DEVICE)


def model_files(options: dict[str, Any]) -> list[Path]:
    """The files that the MODEL flags may name."""
    return [Path(x) for keyword, x in model_keywords(options).items() if keyword in ModelOptions.naming_files()]


def policy(options: dict[str, Any]) -> dict[str, Any]:
    """The keywords that --select, --limit, --waive and --strict stand for."""
    try:
        limits = {id: float(number) for id, number in (x.split("=") for x in options["limit"] or ())}
        waive = dict(x.split("=", 1) for x in options["waive"] or ())
    except ValueError as error:
        raise InputError("write --limit as ID=NUMBER, and --waive as ID=REASON") from error
    if len(limits) < len(set(options["limit"] or ())):
        raise InputError("--limit gives one check two limits")
    select = at_commas(options["select"] or []) or None
    return {"select": select, "limits": limits, "waive": waive, "strict": bool(options["strict"])}
