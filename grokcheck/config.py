"""`[tool.grokcheck]` in pyproject.toml: everything that a repository wants checked."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

import pydantic

from grokcheck.errors import InputError, unknown
from grokcheck.support import files


def _flatten(limits: Any) -> Any:
    """TOML reads an unquoted accuracy.table as a table within a table."""
    if not isinstance(limits, dict):
        return limits
    flat: dict[str, Any] = {}
    for key, value in limits.items():
        flat |= {f"{key}.{inner}": x for inner, x in value.items()} if isinstance(value, dict) else {key: value}
    return flat


Limits = Annotated[dict[str, float], pydantic.BeforeValidator(_flatten)]


class _Table(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(strict=True, alias_generator=lambda name: name.replace("_", "-"))

    @pydantic.model_validator(mode="before")
    @classmethod
    def _no_unknown_key(cls, given: Any) -> Any:
        keys = [str(field.alias) for field in cls.model_fields.values()]
        for key in given if isinstance(given, dict) else ():
            if key not in keys:
                raise unknown("key", key, keys)
        return given


class Entry(_Table):
    name: str | None = None
    p: int | None = None
    select: list[str] | None = None
    limits: Limits = {}


class ModelEntry(Entry):
    file: str | None = None
    factory: str | None = pydantic.Field(None, alias="model")
    op: str | None = None
    activation: str | None = None
    architecture: str | None = None
    snapshot: str | int | None = None
    inputs: str | None = None
    answer_position: int | None = None
    class_offset: int | None = None
    sequence_first: bool | None = None
    train: str | None = None


class DataEntry(Entry):
    train: str
    test: str | None = None
    op: str | None = None
    corruption: float = 0.0


class CurvesEntry(Entry):
    files: list[str]
    accept: list[str] = ["grokked"]
    min_rate: float | None = None
    held_out: str | None = None
    percent: bool | None = None


class WaiverEntry(_Table):
    id: str
    reason: str = pydantic.Field(pattern=r"\S")
    subject: str | None = None


class Project(_Table):
    p: int | None = None
    op: str | None = None
    strict: bool = False
    device: str | None = None
    baseline: str | None = None
    checks: list[str] = []
    limits: Limits = {}
    models: list[ModelEntry] = []
    data: list[DataEntry] = []
    curves: list[CurvesEntry] = []
    waivers: list[WaiverEntry] = []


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
    if not (project.models or project.data or project.curves):
        raise InputError(
            f"nothing to check: give a file or --model, or list models, data or curves under [tool.grokcheck] in {path}"
        )
    return project
