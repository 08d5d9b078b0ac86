"""The commands that judge and explain someone's models."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import grokcheck
from grokcheck.cli.options import DEVICE, GATE, MODEL, given, model_files, model_keywords, policy, with_options
from grokcheck.cli.verdict import deliver
from grokcheck.errors import InputError

File = Annotated[Path | None, Argument(help="A checkpoint, a saved run or a table of logits.")]


@with_options(MODEL, DEVICE, GATE, {"metrics": (bool, "Print the published metrics too.")})
def check(
    file: File = None,
    config: Annotated[Path | None, Option(help="The pyproject.toml to run. Default: the nearest.")] = None,
    **options: object,
) -> None:
    """Check a model, or with no FILE or --model, everything in [tool.grokcheck]."""
    settings, rules = model_keywords(options), policy(options)
    if file is None and "factory" not in settings:
        if given(options, MODEL) or rules["select"] or rules["limits"] or rules["waive"]:
            raise InputError("these options need a FILE or --model; for a project, set them in pyproject.toml")
        deliver(lambda: grokcheck.check_project(config, strict=rules["strict"], **settings), options, [config])
    if config:
        raise InputError("--config runs a whole project; leave out FILE and --model")
    settings["metrics"] = any(options[name] for name in ("metrics", "json", "report", "fragment"))
    deliver(lambda: grokcheck.check(file, **settings, **rules), options, [file, *model_files(options)])


@with_options(MODEL, DEVICE, GATE)
def explain(file: File = None, **options: object) -> None:
    """Find a model's key frequencies, formula, layers and attention. It ends with the verdict of `check`."""
    settings = model_keywords(options) | policy(options)
    deliver(lambda: grokcheck.explain(file, **settings).report, options, [file, *model_files(options)])
