"""The command that judges someone's models."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import grokcheck
from grokcheck.cli.options import DEVICE, GATE, Table, given, policy, with_options
from grokcheck.cli.verdict import deliver
from grokcheck.errors import InputError

MODEL: Table = {
    "activation": (str, "square, relu, gelu, gelu-tanh, silu, abs or linear. Never guessed."),
    "architecture": (str, "mlp (the default) or nanda."),
    "model": (str, "pkg.mod:factory, which builds your model. FILE's weights are loaded into it."),
    "inputs": (str, "How the module is fed: one-hot, or tokens such as 'a b p'."),
    "p": (int, "The modulus, where shapes do not show it."),
    "op": (str, "The operation, such as a*b. Default: a+b."),
    "train": (Path, "The training pairs, or a mask of them."),
    "snapshot": (str, "Which weights in FILE: a key, an epoch, or -1 for the last."),
    "answer_position": (int, "The output position that holds the answer. Default: the last."),
    "class_offset": (int, "The class that stands for residue 0. Default: 0."),
    "sequence_first": (bool, "Feed tokens as (T, n) without probing."),
}


@with_options(MODEL, DEVICE, GATE, {"metrics": (bool, "Print the published metrics too.")})
def check(
    file: Annotated[Path | None, Argument(help="A checkpoint, a saved run or a table of logits.")] = None,
    config: Annotated[Path | None, Option(help="The pyproject.toml to run. Default: the nearest.")] = None,
    **options: Any,
) -> None:
    """Check a model, or with no FILE or --model, everything in [tool.grokcheck]."""
    settings, rules = given(options, MODEL, DEVICE), policy(options)
    if file is None and "model" not in settings:
        if given(options, MODEL) or rules["select"] or rules["limits"] or rules["waive"]:
            raise InputError("these options need a FILE or --model; for a project, set them in pyproject.toml")
        deliver(lambda: grokcheck.check_project(config, strict=rules["strict"], **settings), options, [config])
    if config:
        raise InputError("--config runs a whole project; leave out FILE and --model")
    settings["factory"] = settings.pop("model", None)
    settings["metrics"] = any(options[name] for name in ("metrics", "json", "report", "fragment"))
    deliver(lambda: grokcheck.check(file, **settings, **rules), options, [file, options["train"]])
