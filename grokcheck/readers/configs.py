"""Finds the settings that a checkpoint stores beside its weights, or that a JSON file beside it does."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from grokcheck.errors import InputError
from grokcheck.readers.pickles import StandIn
from grokcheck.support import files

Setting = str | int | float | bool | None
_HOLDER = re.compile(r"(?i)conf|cfg|args|param|setting|option|meta|^(model|arch\w*|task|hps?)$")
_OF_TRAINING = re.compile(r"(?i)optim|^opt(_|$)|sched|tokeni[sz]er|history|metric|result")
_BESIDE = ("{}.json", "{}_config.json", "{}.config.json", "config.json", "cfg.json", "args.json", "model_config.json")
_DEPTH = 4


@dataclass(frozen=True)
class Config:
    """Each table holds the settings that were stored together."""

    tables: list[dict[str, Setting]] = field(default_factory=list)
    source: str = "the file's config"

    @property
    def describes_a_model(self) -> bool:
        """Whether it holds more than an epoch and a loss."""
        return any(re.search("head|layer|d_model|embd", key) for table in self.tables for key in table)

    def values(self, key: str) -> list[Setting]:
        """The distinct values under a key, in any table."""
        return list(dict.fromkeys(table[key] for table in self.tables if key in table))


def stored_in(content: object, path: tuple[str, ...]) -> Config:
    """The configs at each level on the way to the weights at `path`."""
    tables: list[dict[str, Setting]] = []
    for step in path:
        level = _entries(content)
        tables += [_settings(level)]
        for key, item in level.items():
            if key != step and _HOLDER.search(key) and not _OF_TRAINING.search(key):
                tables += _tables(item, _DEPTH)
        content = content[int(step)] if isinstance(content, list | tuple) else level.get(step)
    return Config([table for table in tables if table])


def beside(checkpoint: Path) -> Config:
    """The JSON file that is named after the checkpoint, or else the folder's."""
    for path in (checkpoint.with_name(name.format(checkpoint.stem)) for name in _BESIDE):
        if path != checkpoint and path.is_file():
            try:
                return Config(list(_tables(json.loads(files.read_text(path, 2**26)), _DEPTH)), path.name)
            except (ValueError, RecursionError) as error:
                raise InputError(f"{path.name} beside it cannot be read as its config: {error}") from error
    return Config()


def _tables(item: object, depth: int) -> Iterator[dict[str, Setting]]:
    entries = _entries(item)
    if settings := _settings(entries):
        yield settings
    for key, inner in entries.items() if depth else ():
        if not _OF_TRAINING.search(key):
            yield from _tables(inner, depth - 1)


def _entries(item: object) -> dict[str, object]:
    """Of a dict, or of what stands in for a Namespace, a dataclass (with slots or without) or a pydantic model."""
    if isinstance(item, StandIn):
        item = item.state[-1] if isinstance(item.state, tuple) and item.state else item.state
    return {str(key): _plain(value) for key, value in item.items()} if isinstance(item, dict) else {}


def _plain(item: object) -> object:
    """The value of an Enum's member, or of one of OmegaConf's nodes."""
    if isinstance(item, StandIn) and isinstance(item.state, dict) and "_val" in item.state:
        return item.state["_val"]
    if isinstance(item, StandIn) and item.state is None and len(item.arguments) == 1:
        return item.arguments[0]
    return item


def _settings(entries: dict[str, object]) -> dict[str, Setting]:
    return {key: value for key, value in entries.items() if isinstance(value, Setting)}
