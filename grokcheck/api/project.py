"""`check_project`: runs what `[tool.grokcheck]` lists."""

import contextlib
import glob
from dataclasses import replace
from pathlib import Path
from typing import Any

from grokcheck.api.audits import audit_curves, audit_data
from grokcheck.api.checking import check
from grokcheck.checks import data
from grokcheck.checks.catalogue import Check
from grokcheck.checks.curves import Curve
from grokcheck.checks.families import CATALOGUE, CURVE_CHECKS, MODEL_CHECKS
from grokcheck.checks.policy import Waiver, apply_waivers, known, known_limits
from grokcheck.checks.provenance import provenance
from grokcheck.checks.regression import against
from grokcheck.config import Entry, Project, read_project
from grokcheck.errors import InputError
from grokcheck.models.loading import resolve
from grokcheck.reports.formats import load_report
from grokcheck.results import Report, Result, Status
from grokcheck.support import files
from grokcheck.support.backends import Device


def check_project(file: files.PathLike | None = None, *, strict: bool = False, device: Device = None) -> Report:
    """Run `[tool.grokcheck]` of this pyproject.toml, or of the nearest one. Its paths are relative to it."""
    nearby = (folder / "pyproject.toml" for folder in (Path.cwd(), *Path.cwd().parents))
    path = Path(file) if file else next((x for x in nearby if x.is_file()), None)
    if path is None:
        raise InputError("nothing to check: give a file or --model, or add [tool.grokcheck] to pyproject.toml")
    project = read_project(path)
    with contextlib.chdir(path.parent):
        extra = [resolve(name) for name in project.checks]
        if not all(isinstance(check, Check) for check in extra):
            raise InputError("checks must name grokcheck.Check objects, as pkg.mod:NAME")
        known_limits(project.limits, [*CATALOGUE, *extra])
        known([waiver.id for waiver in project.waivers], [*CATALOGUE, *extra])
        parts = _run(project, extra, device or project.device)
        whole = Report([], strict=strict or project.strict, provenance=provenance())
        for name, part in parts.items():
            # A log goes by its file's name, however many others its pattern matches.
            renamed = {old: old if isinstance(part.sources.get(old), Curve) else name for old in part.by_subject()}
            whole.results += [replace(result, subject=renamed[result.subject]) for result in part]
            if all(result.status == Status.SKIP for result in part):
                whole.results.append(Result("nothing-checked", Status.ERROR, message=part.summary, subject=name))
            whole.metrics |= {name: part.metrics} if part.metrics else {}
            whole.sources |= {renamed[old]: source for old, source in part.sources.items() if old in renamed}
            whole.provenance[name] = {key: x for key, x in part.provenance.items() if key != "versions"}
        whole.results = apply_waivers(whole.results, [Waiver(**dict(waiver)) for waiver in project.waivers])
        return against(whole, load_report(project.baseline)) if project.baseline else whole


def _run(project: Project, extra: list[Check], device: Device) -> dict[str, Report]:
    parts: dict[str, Report] = {}

    def options(entry: Entry, family: list[Check], *without: str) -> dict[str, Any]:
        """The entry's keys, over the project's."""
        shared = {key: getattr(project, key) for key in ("p", "op") if key in type(entry).model_fields}
        given = {key: value for key, value in (*shared.items(), *entry) if value is not None}
        limits = {check.id: project.limits[check.id] for check in family if check.id in project.limits}
        return {key: x for key, x in given.items() if key not in ("name", *without)} | {"limits": limits | entry.limits}

    def add(name: str, report: Report) -> None:
        if name in parts:
            raise InputError(f"two entries are called {name!r}; give each a name")
        parts[name] = report

    for model in project.models:
        settings = options(model, [*MODEL_CHECKS, *extra], "file")
        for file in _expand([model.file]) if model.file else [None]:
            label = model.name if model.name and file == model.file else file or model.factory
            add(str(label), check(file, device=device, extra=extra, **settings))
    for dataset in project.data:
        if "p" not in (settings := options(dataset, data.CHECKS)):
            raise InputError(f"the data entry {dataset.train!r} needs p")
        add(dataset.name or dataset.train, audit_data(**settings))
    for logs in project.curves:
        report = audit_curves(*_expand(logs.files), **options(logs, CURVE_CHECKS, "files"))
        add(logs.name or ", ".join(logs.files), report)
    return parts


def _expand(patterns: list[str]) -> list[Any]:
    found = []
    for pattern in patterns:
        names = [pattern] if Path(pattern).exists() else sorted(glob.glob(pattern, recursive=True))
        if not names:
            raise InputError(f"no file matches {pattern!r}")
        found += names
    return list(dict.fromkeys(found))
