"""Builds a model with the user's own class or function, and loads weights into it."""

import dataclasses
import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any

from grokcheck.errors import InputError, unknown
from grokcheck.models.importing import imported
from grokcheck.readers.checkpoints import State, leftovers
from grokcheck.readers.configs import Config

_CONFIG_NAMES = ("config", "cfg", "conf", "args", "hparams")
_OF_THE_MACHINE = ("device", "dtype")  # a stored value is not for here
Parameters = Mapping[str, inspect.Parameter]


class _Bag(dict[str, Any]):
    """A config for a class that names no type for it. It answers as a dict and as a Namespace."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"its config has no {name}; give --arg {name}=VALUE")
        return self[name]


def from_factory(name: str, p: int | None, given: Mapping[str, Any], config: Config) -> tuple[Any, dict[str, Any]]:
    """What the factory gives, and the arguments that it got."""
    with imported(name) as factory:
        try:
            if not callable(factory):
                raise TypeError("it is not a function or a class")
            return _call(factory, p, given, config)
        except (Exception, SystemExit) as error:
            cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            raise InputError(f"cannot build the model {name!r}: {cause}") from error


def _call(
    factory: Callable[..., Any], p: int | None, given: Mapping[str, Any], config: Config
) -> tuple[Any, dict[str, Any]]:
    """Where the factory needs a config object, the arguments that are not its own go into that."""
    parameters = inspect.signature(factory).parameters
    holder = next((x for x in _required(parameters) if x in _CONFIG_NAMES and x not in given), None)
    if holder is None:
        keywords = _keywords(parameters, p, given, config)
        return factory(**keywords), keywords
    others = {name: x for name, x in parameters.items() if name != holder}
    keywords = _keywords(others, p, {name: x for name, x in given.items() if name in others}, config)
    inner = {name: x for name, x in given.items() if name not in others}
    if kind := _config_class(factory, parameters[holder]):
        inner = _keywords(inspect.signature(kind).parameters, p, inner, config)
        return factory(**keywords, **{holder: kind(**inner)}), keywords | inner
    stored = {key: values[0] for table in config.tables for key in table if len(values := config.values(key)) == 1}
    bag = _Bag(stored | {"device": "cpu"} | ({} if p is None else {"p": p}) | inner)
    return factory(**keywords, **{holder: bag}), keywords | inner


def _keywords(parameters: Parameters, p: int | None, given: Mapping[str, Any], config: Config) -> dict[str, Any]:
    """What the user gave; then p, and what the file's config has under each other parameter's name."""
    if not any(x.kind == x.VAR_KEYWORD for x in parameters.values()):
        for name in given.keys() - parameters.keys():
            raise unknown("argument", name, parameters)
    keywords = {"p": p} if p is not None and "p" in parameters else {}
    found: dict[str, Any] = keywords | dict(given)
    for name, parameter in parameters.items():
        stored = [x for x in config.values(name) if _suits(x, parameter)]
        if stored and name not in found and name not in _OF_THE_MACHINE:
            if len(stored) > 1:
                raise InputError(f"{config.source} gives {name} as each of {stored}; choose with --arg {name}=VALUE")
            found[name] = stored[0]
    if missing := [name for name in _required(parameters) if name not in found]:
        raise InputError(f"it needs {' '.join(f'--arg {name}=VALUE' for name in missing)}")
    return found


def _suits(value: object, parameter: inspect.Parameter) -> bool:
    """A stored "relu" is no value for a parameter whose default is nn.ReLU."""
    default = parameter.default
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        return False
    alike = isinstance(value, int | float if isinstance(default, float) else type(default))
    return alike or default is parameter.empty or default is None or (value is None and isinstance(default, str))


def _required(parameters: Parameters) -> list[str]:
    return [
        name
        for name, x in parameters.items()
        if x.default is x.empty and x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)
    ]


def _config_class(factory: object, parameter: inspect.Parameter) -> type | None:
    """The dataclass that the parameter's annotation names, or without one, the only one beside the factory."""
    beside = vars(sys.modules.get(getattr(factory, "__module__", ""), inspect))
    named = parameter.annotation
    if named is parameter.empty:
        found = [x for name, x in beside.items() if name.endswith("Config") and dataclasses.is_dataclass(x)]
        named = found[0] if len(found) == 1 else None
    named = beside.get(named) if isinstance(named, str) else named
    return named if isinstance(named, type) and dataclasses.is_dataclass(named) else None


def load_state(module: Any, state: State) -> None:
    """Put a file's weights into a module, if each of the two explains the other."""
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
