"""Builds a model from a file, a factory, or both."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from grokcheck.errors import InputError, concerning, one_of
from grokcheck.models.factories import from_factory, load_state
from grokcheck.models.layouts import pretrained
from grokcheck.models.layouts.families import FAMILIES
from grokcheck.models.layouts.reading import ARCHITECTURES, read_layout
from grokcheck.models.stored_task import require_no_other_operation
from grokcheck.options import ModelOptions
from grokcheck.readers import configs
from grokcheck.readers.checkpoints import Checkpoint, read_checkpoint
from grokcheck.readers.containers import MAX_TABLE_BYTES, kind
from grokcheck.support import files
from grokcheck.support.backends import Floats
from grokcheck.training.run import is_run, load_run

__all__ = ["Loaded", "from_checkpoint", "load_model", "load_state", "with_config_beside"]


@dataclass
class Loaded:
    """A model, with what its file tells of how to check it."""

    model: Any
    p: int | None = None
    inputs: str | None = None
    embedding: Floats | None = None
    about: dict[str, Any] = field(default_factory=dict)
    answers_alone: bool = False  # whether the model gives only the position that `answer_position` names


def load_model(file: files.PathLike | None, options: ModelOptions) -> Loaded:
    _require_consistent(options)
    if file is None:
        return _own_class(options, configs.Config())
    if Path(file).is_dir():
        return _from_folder(Path(file), options)
    path = files.readable(file, MAX_TABLE_BYTES)
    if not options.factory and kind(path) == "safetensors" and is_run(path):
        loaded = _from_run(path, options)
    else:
        loaded = _from_file(path, options)
    return replace(loaded, about={"file": files.name_of(path), "sha256": files.sha256(path)} | loaded.about)


def from_checkpoint(checkpoint: Checkpoint, options: ModelOptions, *, doubting: bool = True) -> Loaded:
    """The step after reading, for one of many snapshots. It touches no file but a factory's.

    `doubting` tries a layout's defaults against their rivals, which is most of the cost. Once a run is enough.
    """
    _require_consistent(options)
    if (options.arguments or {}).get("config") is not False:
        require_no_other_operation(checkpoint.config, options.op, options.p)
    about = {"snapshot": checkpoint.snapshot} if checkpoint.snapshot else {}
    if checkpoint.table is not None:
        if options.given("factory", "activation", "architecture", "heads", "arguments"):
            raise InputError("this is a table of logits, not weights; leave out --model, --activation and the like")
        return Loaded(checkpoint.table, about=about)
    if options.factory:
        loaded = _own_class(options, checkpoint.config)
        load_state(loaded.model, checkpoint.state)
        return replace(loaded, about=loaded.about | about)
    built, settings = read_layout(checkpoint.state, checkpoint.config, options, doubting)
    described: dict[str, Any] = {"activation": settings.pop("activation", None)}
    if options.architecture or settings:
        described |= {"architecture": options.architecture or "mlp", "arguments": settings}
    is_transformer = options.architecture in FAMILIES
    return Loaded(built.model, built.p, built.inputs, built.embedding, about | described, is_transformer)


def with_config_beside(checkpoint: Checkpoint, path: Path, options: ModelOptions, always: bool = False) -> Checkpoint:
    """A built-in transformer whose file stores no config takes the one that lies beside it."""
    wanted = always or (options.architecture in FAMILIES and (options.arguments or {}).get("config", True))
    if not wanted or checkpoint.config.describes_a_model or not (config := configs.beside(path)).tables:
        return checkpoint
    return replace(checkpoint, config=replace(config, tables=checkpoint.config.tables + config.tables))


def _require_consistent(options: ModelOptions) -> None:
    if options.architecture is not None:
        one_of("architecture", options.architecture, ARCHITECTURES)
    if options.factory and options.given("activation", "architecture", "heads"):
        raise InputError(
            "--model brings its own forward pass; leave out --activation, --architecture and --heads, "
            "and give its arguments with --arg"
        )
    arguments = options.arguments
    if arguments is not None and not (isinstance(arguments, Mapping) and all(isinstance(x, str) for x in arguments)):
        raise InputError(f"arguments must map names to values, not {arguments!r}")


def _own_class(options: ModelOptions, config: configs.Config) -> Loaded:
    assert options.factory
    model, keywords = from_factory(options.factory, options.p, options.arguments or {}, config)
    shown = {name: x if isinstance(x, configs.Setting) else repr(x) for name, x in keywords.items() if name != "p"}
    return Loaded(model, about={"factory": options.factory} | ({"arguments": shown} if shown else {}))


def _from_run(path: Path, options: ModelOptions) -> Loaded:
    run = load_run(path)
    if idle := options.given("architecture", "snapshot", "heads", "arguments"):
        raise InputError(f"{path}: this is a saved run, which is one two-layer network; leave out {_flag(idle[0])}")
    if options.activation not in (None, run.recipe.activation):
        raise InputError(f"{path}: this run was trained with {run.recipe.activation}; leave out --activation")
    return Loaded(run)


def _from_file(path: Path, options: ModelOptions, in_folder: bool = False) -> Loaded:
    checkpoint = read_checkpoint(path, None if options.snapshot is None else str(options.snapshot))
    with concerning(path):
        configured = with_config_beside(checkpoint, path, options, in_folder)
        about = {} if configured is checkpoint else {"config": configured.config.source}
        try:
            loaded = from_checkpoint(configured, options)
        except InputError as error:
            if options.factory or options.architecture or not pretrained.is_part_of_a_folder(path):
                raise
            raise InputError("if this is part of a `save_pretrained` folder, give the folder") from error
    return replace(loaded, about=loaded.about | about)


def _from_folder(folder: Path, options: ModelOptions) -> Loaded:
    weights = pretrained.weight_files(folder)
    digests = "".join(map(files.sha256, [folder / "config.json", *weights]))
    about = {"file": files.name_of(folder), "sha256": hashlib.sha256(digests.encode()).hexdigest()}
    if options.factory or options.architecture:
        loaded = _from_file(weights[0], options, in_folder=True)
        return replace(loaded, about=about | loaded.about)
    with concerning(folder):
        if idle := options.given("activation", "snapshot", "heads", "arguments"):
            raise InputError(f"its config.json declares the model; leave out {_flag(idle[0])}")
        model = pretrained.read_pretrained(folder)
    return Loaded(model, about=about | {"architecture": type(model).__name__})


def _flag(keyword: str) -> str:
    return f"--{ModelOptions.spellings()[keyword].name or keyword}"
