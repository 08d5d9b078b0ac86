"""`check_project`: runs what `[tool.grokcheck]` lists."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from grokcheck.api.auditing_curves import audit_curves
from grokcheck.api.auditing_data import audit_data
from grokcheck.api.checking import check
from grokcheck.api.comparing import compare
from grokcheck.checks import comparison, curves, data
from grokcheck.checks.catalogue import Check
from grokcheck.checks.families import CATALOGUE
from grokcheck.checks.of_models import MODEL_CHECKS
from grokcheck.checks.outcomes import Curve
from grokcheck.checks.policy import UNCHECKED, Policy, Waiver, apply_waivers, known, known_limits
from grokcheck.checks.provenance import provenance
from grokcheck.checks.regression import against
from grokcheck.config import (
    ComparisonEntry,
    CurvesEntry,
    DataEntry,
    Entry,
    Folder,
    ModelEntry,
    Project,
    find_project,
    read_project,
)
from grokcheck.errors import InputError
from grokcheck.models import importing
from grokcheck.models.tasks import names_function
from grokcheck.readers.rows import read_training
from grokcheck.reports.formats import load_report
from grokcheck.results import Report, Result, Status
from grokcheck.support import files
from grokcheck.support.backends import Device


def check_project(file: files.PathLike | None = None, *, strict: bool = False, device: Device = None) -> Report:
    """Run `[tool.grokcheck]` of this pyproject.toml, or of the nearest one. Its paths are relative to it."""
    path = find_project(file, importing.working_directory())
    project, folder = read_project(path), Folder(path.parent)
    stored = load_report(folder.locate(project.baseline)) if project.baseline else None
    with contextlib.ExitStack() as context:
        if _runs_code(project):
            context.enter_context(importing.at_home(path.parent))
        named = [context.enter_context(importing.imported(name)) for name in project.checks]
        extra = [check for check in named if isinstance(check, Check)]
        if len(extra) < len(named):
            raise InputError("checks must name grokcheck.Check objects, as pkg.mod:NAME")
        if extra and not project.models:
            raise InputError("checks run on models, and this project lists none")
        known_limits(project.limits, [*CATALOGUE, *extra])
        known([waiver.id for waiver in project.waivers], [*CATALOGUE, *extra])
        whole = _Runner(project, folder, extra, device or project.device).run()
    whole.strict = strict or project.strict
    whole.results = apply_waivers(whole.results, [Waiver(**dict(waiver)) for waiver in project.waivers])
    return whole if stored is None else against(whole, stored, extra)


def _runs_code(project: Project) -> bool:
    operations = (project.op, *(entry.op for entry in project.models), *(entry.op for entry in project.data))
    named = (*project.checks, *(entry.factory or entry.hidden for entry in project.models))
    return any(named) or any(map(names_function, operations))


class _Runner:
    """Runs a project's entries into one report, in which files go by the names that the project gives them."""

    def __init__(self, project: Project, folder: Folder, extra: list[Check], device: Device) -> None:
        self.project, self.folder, self.extra, self.device = project, folder, extra, device
        self.entries: set[str] = set()
        self.subjects: set[str] = set()
        self.overridden: set[tuple[str, str]] = set()  # the ids and subjects that have an entry's own limit
        self.mislabelled: dict[str, tuple[int, int]] = {}  # files whose labels failed, with their p and operands

    def run(self) -> Report:
        audits = [self._data(entry) for entry in self.project.data]  # first, since a model may train on them
        models = [self._models(entry) for entry in self.project.models]
        logs = [*map(self._curves, self.project.curves), *map(self._comparison, self.project.comparisons)]
        whole = _joined([*models, *audits, *logs])
        whole.provenance = provenance() | whole.provenance
        whole.results += Policy(limits=self.project.limits).unchecked(whole.results, self.overridden)
        return whole

    def _models(self, entry: ModelEntry) -> Report:
        family = [*MODEL_CHECKS, *self.extra]
        settings = self._settings(entry, family, "file")
        if settings.get("train") in self.mislabelled:  # the audit has said so, and the pairs are still the model's
            settings["train"] = read_training(settings["train"], *self.mislabelled[settings["train"]]).inputs
        parts = []
        for file in self.folder.expand([entry.file]) if entry.file else [None]:
            written = self.folder.as_written(file)
            is_pattern = written != entry.file  # whose files cannot share one name
            name = entry.name if entry.name and not is_pattern else files.name_of(written or str(entry.factory))
            with _blaming(name, entry.train):
                parts.append(self._named(name, check(file, device=self.device, extra=self.extra, **settings)))
        return self._judged(entry, parts)

    def _data(self, entry: DataEntry) -> Report:
        name = entry.name or files.name_of(entry.train)
        settings = self._settings(entry, data.CHECKS)
        with _blaming(name):
            report = audit_data(**settings)
        if any(result.id == "data.labels" for result in report.failures):
            task = next(iter(report.sources.values())).task
            self.mislabelled[settings["train"]] = task.p, task.operands
        return self._judged(entry, [self._named(name, report)])

    def _curves(self, entry: CurvesEntry) -> Report:
        name, logs = entry.name or ", ".join(map(files.name_of, entry.files)), self.folder.expand(entry.files)
        with _blaming(name):
            report = audit_curves(*logs, **self._settings(entry, curves.CHECKS, "files"))
        return self._judged(entry, [self._named(name, report)])

    def _comparison(self, entry: ComparisonEntry) -> Report:
        name = entry.name or ", ".join(entry.groups)
        with _blaming(name):
            groups = {group: self.folder.expand([x] if isinstance(x, str) else x) for group, x in entry.groups.items()}
            report = compare(groups, **self._settings(entry, comparison.CHECKS, "groups"))
        report.results = [replace(result, witness=self.folder.as_written(result.witness)) for result in report]
        return self._judged(entry, [self._named(name, report, nested=True)])

    def _settings(self, entry: Entry, family: Sequence[Check], *without: str) -> dict[str, Any]:
        """The entry's keys, over the project's."""
        shared = {key: getattr(self.project, key) for key in ("p", "op", "domain") if key in type(entry).model_fields}
        given = {key: x for key, x in (*shared.items(), *entry) if x is not None and key not in ("name", *without)}
        chosen = {check.id for check in Policy(entry.select).checks(family)}
        limits = {id: limit for id, limit in self.project.limits.items() if id in chosen - _own_limits(entry)}
        return given | self.folder.files_among(given) | {"limits": limits | entry.limits}

    def _named(self, name: str, part: Report, *, nested: bool = False) -> Report:
        """One subject's report, ready to be joined to others. A `nested` one keeps its subjects, under its name."""
        if name in self.entries:
            raise InputError(f"two entries are called {name!r}; give each a name")
        self.entries.add(name)
        written = self.folder.as_written
        new = {old: self._subject(name, old, part, nested) for old in part.by_subject()}
        self.subjects.update(new.values())
        results = [
            replace(result, subject=new[result.subject], message=written(result.message))
            for result in part
            if result.id != UNCHECKED  # which is judged over the whole entry, or the whole project
        ]
        if all(result.status == Status.SKIP for result in results):
            results.append(Result("nothing-checked", Status.ERROR, message=Report(results).summary, subject=name))
        return Report(
            results,
            metrics={name: part.metrics} if part.metrics else {},
            provenance={name: written({key: x for key, x in part.provenance.items() if key != "versions"})},
            sources={new[old]: source for old, source in part.sources.items() if old in new},
        )

    def _subject(self, entry: str, subject: str, part: Report, nested: bool) -> str:
        """What the project's report calls one of an entry's subjects."""
        if nested:
            name = entry if subject in part.sources else f"{entry}/{subject}"
        elif isinstance(part.sources.get(subject), Curve):  # a log goes by its file, however many its pattern matches
            name = self.folder.as_written(subject)
        else:
            name = entry
        # One that an earlier entry has audited, perhaps for another outcome, is still another subject.
        return f"{name} ({entry})" if name in self.subjects else name

    def _judged(self, entry: Entry, parts: list[Report]) -> Report:
        report = _joined(parts)
        self.overridden.update((id, subject) for id in _own_limits(entry) for subject in report.by_subject())
        report.results += Policy(entry.select, entry.limits).unchecked(report.results)
        return report


def _own_limits(entry: Entry) -> set[str]:
    has_rate = isinstance(entry, CurvesEntry) and entry.min_rate is not None
    return {*entry.limits, "curve.rate"} if has_rate else set(entry.limits)


def _joined(parts: Sequence[Report]) -> Report:
    whole = Report([])
    for part in parts:
        whole.results += part.results
        whole.metrics |= part.metrics
        whole.provenance |= part.provenance
        whole.sources |= part.sources
    return whole


@contextlib.contextmanager
def _blaming(name: str, train: str | None = None) -> Iterator[None]:
    """Say which files an error is about."""
    try:
        yield
    except InputError as error:
        if all(file in str(error) for file in (name, train or "")):
            raise
        raise InputError(f"{name}{f' (train = {train})' if train else ''}: {error}") from error
