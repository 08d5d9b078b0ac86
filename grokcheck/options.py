"""What a user may say about a task and a model. Each option is declared here once, and the Python keyword, the
flag and the key in pyproject.toml all come from that. None means that the user did not say."""

import ast
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from types import UnionType
from typing import Any, Self, TypeVar, get_origin

from grokcheck.errors import InputError, unknown

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Spelling:
    """How an option is given outside Python."""

    help: str
    kind: Any = str  # its type in pyproject.toml
    name: str | None = None  # of its flag, where that is not the keyword with dashes
    is_file: bool = False  # whether it may name a file, which is then one of the command's inputs

    @property
    def flag(self) -> Any:
        """Its type on the command line, where a choice of types is text, and a table is KEY=VALUE repeated."""
        if get_origin(self.kind) is dict:
            return list[str]
        return str if isinstance(self.kind, UnionType) else self.kind


def _option(help: str, kind: object = str, **details: Any) -> Any:
    return field(default=None, metadata={"spelling": Spelling(help, kind, **details)})


@dataclass(frozen=True, kw_only=True, eq=False)
class TaskOptions:
    p: int | None = _option("The modulus, where shapes or the operation do not show it.", int)
    op: Any = _option(
        "An expression (a*b, a+b+c), a group (S5), a table's .npy file, or file.py:function. Default: a+b.",
        is_file=True,
    )
    domain: Any = _option("The inputs that count: nonzero, units, or a file of pairs or a mask.", is_file=True)

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        names = [option.name for option in fields(cls)]
        if strange := [name for name in keywords if name not in names]:
            raise unknown("option", strange[0], names)
        return cls(**keywords)

    @classmethod
    def spellings(cls) -> dict[str, Spelling]:
        """By keyword, for the options that can be given outside Python."""
        return {option.name: option.metadata["spelling"] for option in fields(cls) if option.metadata}

    @classmethod
    def naming_files(cls) -> list[str]:
        return [keyword for keyword, spelling in cls.spellings().items() if spelling.is_file]

    def given(self, *names: str) -> list[str]:
        """Those of these options that the user gave."""
        return [name for name in names if getattr(self, name) is not None]


@dataclass(frozen=True, kw_only=True, eq=False)
class ModelOptions(TaskOptions):
    # How to read a file.
    activation: str | None = _option("square, relu, gelu, gelu-tanh, silu, abs or linear. Never guessed.")
    architecture: str | None = _option("mlp (the default), deep-mlp, nanda, pizza, lens, nanogpt or transformer.")
    heads: int | None = _option("Attention heads, where neither shapes nor a stored config show them.", int)
    factory: str | None = _option(
        "pkg.mod:Name or path/to/file.py:Name, which builds your model. FILE's weights are loaded into it.",
        name="model",
    )
    arguments: Mapping[str, Any] | None = _option(
        "KEY=VALUE, for your --model or for a built-in layout. May be repeated.", dict[str, Any], name="arg"
    )
    snapshot: str | int | None = _option("Which weights in FILE: a key, an epoch, or -1 for the last.", str | int)
    # How to call a module or a function.
    inputs: str | None = _option("How the module is fed: one-hot, or tokens such as 'a b p'.")
    vocabulary: Any = _option(
        "A JSON file with each residue's token id, which is also its class.",
        str | list[int] | dict[str, int],
        is_file=True,
    )
    answer_position: int | None = _option("The output position that holds the answer. Default: the last.", int)
    class_offset: int | None = _option("The class that stands for residue 0. Default: 0.", int)
    sequence_first: bool | None = _option("Feed tokens as (T, n) without probing.", bool)
    # What else is known of it.
    train: Any = _option("The training pairs, or a mask of them.", is_file=True)
    hidden: Any = _option("For a model outside torch: file.py:function, which gives its pre-activations by name.")
    embedding: Any = None
    device: Any = None


FILE_OPTIONS = ("activation", "architecture", "heads", "factory", "arguments", "snapshot")
MODULE_OPTIONS = ("inputs", "answer_position", "sequence_first")


def takes(record: type[TaskOptions]) -> Callable[[Function], Function]:
    """Show a record's fields as the keywords behind a function's **options, for `help` and for editors."""

    def extend(function: Function) -> Function:
        signature = inspect.signature(function)
        own = [x for x in signature.parameters.values() if x.kind != x.VAR_KEYWORD]
        added = [
            inspect.Parameter(option.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option.type)
            for option in fields(record)
        ]
        vars(function)["__signature__"] = signature.replace(parameters=[*own, *added])
        return function

    return extend


def parsed_arguments(pairs: list[str]) -> dict[str, object]:
    """The `arguments` of a model, from KEY=VALUE words."""
    found = {}
    for key, equals, text in (pair.partition("=") for pair in pairs):
        if not equals or not key.isidentifier():
            raise InputError(f"write --arg as KEY=VALUE, not {key + equals + text!r}")
        if key in found:
            raise InputError(f"--arg gives {key} twice")
        found[key] = _typed(text)
    return found


def _typed(text: str) -> object:
    """A Python literal, or true, false or null. Anything else is text."""
    try:
        return ast.literal_eval({"true": "True", "false": "False", "null": "None"}.get(text, text))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text
