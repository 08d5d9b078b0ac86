"""Builds a model from a file, a factory, or both."""

import inspect
from dataclasses import dataclass, field
from typing import Any

from grokcheck.errors import InputError, one_of
from grokcheck.models.importing import imported
from grokcheck.models.two_layer import read_two_layer
from grokcheck.options import ModelOptions
from grokcheck.readers.checkpoints import State, leftovers, read_checkpoint
from grokcheck.readers.containers import MAX_TABLE_BYTES, kind
from grokcheck.support import files
from grokcheck.support.backends import Floats
from grokcheck.training.run import is_run, load_run


@dataclass
class Loaded:
    """A model, with what its file tells of how to check it."""

    model: Any
    p: int | None = None
    inputs: str | None = None
    embedding: Floats | None = None
    about: dict[str, Any] = field(default_factory=dict)


def load_model(file: files.PathLike | None, options: ModelOptions) -> Loaded:
    p, activation, architecture, factory = options.p, options.activation, options.architecture, options.factory
    snapshot = None if options.snapshot is None else str(options.snapshot)
    if architecture is not None:
        one_of("architecture", architecture, ("mlp", "nanda"))
    if factory and (activation or architecture):
        raise InputError("--model brings its own forward pass; leave out --activation and --architecture")
    about: dict[str, Any] = {"factory": factory} if factory else {}
    if file is None:
        assert factory
        return Loaded(_from_factory(factory, p, None), about=about)
    path = files.readable(file, MAX_TABLE_BYTES)
    if not factory and kind(path) == "safetensors" and is_run(path):
        run = load_run(path)
        if idle := options.given("architecture", "snapshot"):
            raise InputError(f"{path}: this is a saved run, which is one two-layer network; leave out --{idle[0]}")
        if activation not in (None, run.recipe.activation):
            raise InputError(f"{path}: this run was trained with {run.recipe.activation}; leave out --activation")
        return Loaded(run, about={"file": str(path), "sha256": files.sha256(path)})
    checkpoint = read_checkpoint(path, snapshot)
    about |= {"file": str(path), "sha256": files.sha256(path)}
    if checkpoint.snapshot:
        about["snapshot"] = checkpoint.snapshot
    try:
        if checkpoint.table is not None:
            if factory or activation or architecture:
                raise InputError("this is a table of logits, not weights; leave out --model, --activation and the like")
            return Loaded(checkpoint.table, about=about)
        if factory:
            return Loaded(_from_factory(factory, p, checkpoint.state), about=about)
        about["activation"] = activation
        if architecture != "nanda":
            network, embedding = read_two_layer(checkpoint.state, activation, p)
            return Loaded(network, embedding=embedding, about=about)
        from grokcheck.models import nanda

        module = nanda.Nanda(checkpoint.state, activation)
        if p not in (None, module.p):
            raise InputError(f"p = {p} was given, but the shapes say p = {module.p}; correct --p or leave it out")
        return Loaded(module, module.p, nanda.INPUTS, about=about)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _from_factory(name: str, p: int | None, state: State | None) -> Any:
    """Call the factory, with `p` if it asks for it, and load the weights into what it gives."""
    with imported(name) as factory:
        try:
            if not callable(factory):
                raise TypeError("it is not a function or a class")
            wants_p = p is not None and "p" in inspect.signature(factory).parameters
            model = factory(p=p) if wants_p else factory()
        except (Exception, SystemExit) as error:
            raise InputError(f"cannot build the model {name!r}: {type(error).__name__}: {error}") from error
    if state is not None:
        _load_state(model, state)
    return model


def _load_state(module: Any, state: State) -> None:
    import torch

    if not isinstance(module, torch.nn.Module):
        raise InputError(f"the factory gave {type(module).__name__}, but only a torch module can take weights")
    module = getattr(module, "_orig_mod", module)
    wanted = module.state_dict(keep_vars=True)
    wrapper = next(iter(state)).split(".")[0] + "."  # as when a Lightning module holds the network
    if not wanted.keys() & state.keys() and all(name.startswith(wrapper) for name in state):
        state = {name.removeprefix(wrapper): array for name, array in state.items()}
    used = [name for name in wanted if name in state]
    loaded = {id(wanted[name]) for name in used}  # a tied weight need be stored only once
    missing = [name for name, tensor in wanted.items() if id(tensor) not in loaded and "mask" not in name]
    if (unexplained := leftovers(state, used)) or missing:
        raise InputError(
            f"the module does not match the file. Not in the file: {missing[:6]}. Not in the module: {unexplained[:6]}"
        )
    try:
        module.load_state_dict({name: torch.tensor(state[name]) for name in used}, strict=False)
    except RuntimeError as error:
        raise InputError(f"the module does not match the file: {' '.join(str(error).split())[:300]}") from error
