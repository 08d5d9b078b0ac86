"""`[tool.grokcheck]` in pyproject.toml: everything that a repository wants checked."""

import glob
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import pydantic

from grokcheck.errors import InputError, unknown
from grokcheck.options import ModelOptions, TaskOptions
from grokcheck.support import files

_FILES = ("train", "test")  # the keys whose text is a path
_MAYBE_FILES = ModelOptions.naming_files()  # and those whose text is one if such a file exists


def _flatten(limits: object) -> object:
    """TOML reads an unquoted accuracy.table as a table within a table."""
    if not isinstance(limits, dict):
        return limits
    flat: dict[str, object] = {}
    for key, value in limits.items():
        flat |= {f"{key}.{inner}": x for inner, x in value.items()} if isinstance(value, dict) else {key: value}
    return flat


Limits = Annotated[dict[str, float], pydantic.BeforeValidator(_flatten)]


class _Table(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(strict=True, alias_generator=lambda name: name.replace("_", "-"))

    @pydantic.model_validator(mode="before")
    @classmethod
    def _no_unknown_key(cls, given: object) -> object:
        return _known_keys(cls, given)


def _known_keys(table: type[pydantic.BaseModel], given: object) -> object:
    keys = [str(field.alias) for field in table.model_fields.values()]
    for key in given if isinstance(given, dict) else ():
        if key not in keys:
            raise unknown("key", key, keys)
    return given


class Entry(_Table):
    name: str | None = None
    p: int | None = None
    select: list[str] | None = None
    limits: Limits = {}


class _ModelEntry(Entry):
    file: str | None = None

    @pydantic.model_validator(mode="before")
    @classmethod
    def _no_unknown_key(cls, given: object) -> object:
        """`model`, as the flag is called, stands for `factory`."""
        if isinstance(given, dict) and "model" in given and "factory" not in given:
            given = {"factory" if key == "model" else key: value for key, value in given.items()}
        return _known_keys(cls, given)


def _keys_of(options: type[TaskOptions]) -> dict[str, Any]:
    return {keyword: (spelling.kind | None, None) for keyword, spelling in options.spellings().items()}


if TYPE_CHECKING:

    class ModelEntry(_ModelEntry):
        factory: str | None
        train: str | None
        op: str | None
        hidden: str | None
else:
    ModelEntry = pydantic.create_model("ModelEntry", __base__=_ModelEntry, **_keys_of(ModelOptions))


class DataEntry(Entry):
    train: str
    test: str | None = None
    op: str | None = None
    domain: str | None = None
    corruption: float = 0.0


class _LogsEntry(Entry):
    accept: list[str] = ["grokked"]
    threshold: float | None = None
    columns: str | list[str | int] | None = None
    run: str | int | None = None
    held_out: str | None = None
    percent: bool | None = None


class CurvesEntry(_LogsEntry):
    files: list[str]
    min_rate: float | None = None


class ComparisonEntry(_LogsEntry):
    groups: dict[str, str | list[str]]
    faster: str | None = None
    paired: bool = False
    alpha: float | None = None


class WaiverEntry(_Table):
    id: str
    reason: str = pydantic.Field(pattern=r"\S")
    subject: str | None = None


class Project(_Table):
    p: int | None = None
    op: str | None = None
    domain: str | None = None
    strict: bool = False
    device: str | None = None
    baseline: str | None = None
    checks: list[str] = []
    limits: Limits = {}
    models: list[ModelEntry] = []
    data: list[DataEntry] = []
    curves: list[CurvesEntry] = []
    comparisons: list[ComparisonEntry] = []
    waivers: list[WaiverEntry] = []


@dataclass(frozen=True)
class Folder:
    """The absolute folder of a project, to which its paths are relative."""

    path: Path

    def locate(self, name: str) -> str:
        return os.path.join(self.path, name)

    def matches(self, pattern: str) -> list[str]:
        if os.path.exists(self.locate(pattern)):
            return [self.locate(pattern)]
        found = sorted(map(files.name_of, glob.glob(pattern, root_dir=self.path, recursive=True)))
        return list(map(self.locate, found))

    def expand(self, patterns: Iterable[str]) -> list[str]:
        found = []
        for pattern in patterns:
            if not (names := self.matches(pattern)):
                raise InputError(f"no file matches {pattern!r}")
            found += names
        return list(dict.fromkeys(found))

    def files_among(self, settings: Mapping[str, object]) -> dict[str, str]:
        """Those of an entry's settings that name a file, located."""
        located = {key: self.locate(value) for key, value in settings.items() if isinstance(value, str)}
        return {key: x for key, x in located.items() if key in _FILES or (key in _MAYBE_FILES and os.path.isfile(x))}

    def as_written(self, value: object) -> Any:
        """Text, or a mapping of it, without this folder in its paths: a report is the same in every clone."""
        if isinstance(value, dict):
            return {self.as_written(key): self.as_written(item) for key, item in value.items()}
        if not isinstance(value, str):
            return value
        with_either_slash = re.escape(f"{self.path.as_posix().rstrip('/')}/").replace("/", r"[/\\]")
        return re.sub(rf"(?<![\w./\\-]){with_either_slash}", "", value)


def find_project(file: files.PathLike | None, start: Path) -> Path:
    """The given pyproject.toml, or the one nearest to `start`."""
    nearby = (folder / "pyproject.toml" for folder in (start, *start.parents))
    path = start / file if file else next((x for x in nearby if x.is_file()), None)
    if path is None:
        raise InputError("nothing to check: give a file or --model, or add [tool.grokcheck] to pyproject.toml")
    return path


def read_project(path: Path) -> Project:
    try:
        table = tomllib.loads(files.read_text(path, 2**22)).get("tool", {}).get("grokcheck")
        project = Project.model_validate(table or {})
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: {error}") from error
    except pydantic.ValidationError as error:
        problems = (
            f"{'.'.join(map(str, ('tool.grokcheck', *x['loc'])))}: {x['msg'].removeprefix('Value error, ')}"
            for x in error.errors()
        )
        raise InputError(f"{path}: {'; '.join(problems)}") from error
    if not (project.models or project.data or project.curves or project.comparisons):
        raise InputError(
            f"nothing to check: give a file or --model, or list models, data, curves or comparisons "
            f"under [tool.grokcheck] in {path}"
        )
    return project
