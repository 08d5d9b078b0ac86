"""Named groups of runs that can be compared, and their pairing."""

import glob
import itertools
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from grokcheck.errors import InputError
from grokcheck.readers.logs import folders
from grokcheck.readers.logs.copies import copies
from grokcheck.readers.logs.reading import read_logs
from grokcheck.readers.logs.series import COUNTED, Log
from grokcheck.support import files

MAX_GROUPS, MAX_RUNS = 24, 2000
ENTRIES = "entries"  # the unit of a log with no steps
_SEED = r"seed[=_ /-]?(\d+)"
Groups = dict[str, list[Log]]


def expand(source: object) -> Any:
    """A group's logs, with each pattern or folder of logs replaced by its files."""
    given = [source] if files.is_path(source) else source
    if not isinstance(given, list | tuple) or not any(map(files.is_path, given)):
        return source
    found = []
    for item in given:
        is_pattern = files.is_path(item) and not os.path.exists(item)
        matches = sorted(glob.glob(os.fspath(item), recursive=True), key=files.name_of) if is_pattern else [item]
        if not matches:
            raise InputError(f"no file matches {str(item)!r}")
        found += folders.opened(matches)
    return found


def read_groups(sources: Mapping[str, object], run: str | int | None = None, **options: Any) -> Groups:
    """It takes the options of `read_logs`. Groups that are given the same files each take the runs of their name."""
    paths = {name: _paths(source) for name, source in sources.items()}
    groups = {}
    for name, source in sources.items():
        shares = run is None and bool(paths[name]) and list(paths.values()).count(paths[name]) > 1
        try:
            if (isinstance(source, list) and not source) or len(paths[name]) > MAX_RUNS:
                raise InputError(f"give from 1 to {MAX_RUNS:,} logs")
            groups[name] = _own(name, read_logs(source, run=name if shares else run, **options))
            _require_independent(groups[name])
            if len(groups[name]) > MAX_RUNS:
                raise InputError(f"it has {len(groups[name]):,} runs, and the most is {MAX_RUNS:,}")
        except InputError as error:
            why = " has the same files as another, so it takes only the runs of its name" if shares else ""
            raise InputError(f"group {name!r}{why}: {error}") from error
    _require_apart(groups, sources)
    _require_one_clock(groups)
    return groups


def _own(group: str, logs: list[Log]) -> list[Log]:
    """Where a file has several runs under the group's name, as in opt=adamw, its other runs are another group's."""
    is_own = [bool(re.search(rf"(^|[/=]){re.escape(group)}(/|$)", log.label)) for log in logs]
    if sum(is_own) < 2 or group.isdigit():  # a run's own name, or a seed
        return logs
    shared = {log.origin for log in itertools.compress(logs, is_own)}
    return [log for log, own in zip(logs, is_own, strict=True) if own or log.origin not in shared]


def _require_independent(logs: list[Log]) -> None:
    """Each seed under several settings is still a few seeds, and the test would count it as many."""
    told = [log.label if log.p else f"{log.name} {log.label}" for log in logs]  # a saved run knows its own
    seeds = [tuple(map(int, re.findall(_SEED, text, re.IGNORECASE))) for text in told]
    seen: dict[tuple[int, ...], Log] = {}
    vary = len(set(seeds)) > 1  # one that all paths share may be the data's
    for seed, log in zip(seeds, logs, strict=True):
        if seed and (log.p or vary) and (other := seen.setdefault(seed, log)) is not log:
            raise InputError(
                f"{other.name} and {log.name} both have seed {seed[-1]}, so they are not independent runs; "
                "give each setting a group of its own, with one run a seed"
            )


def _paths(source: object) -> set[str]:
    return {os.path.realpath(x) for x in source if files.is_path(x)} if isinstance(source, list) else set()


def _require_apart(groups: Groups, sources: Mapping[str, object]) -> None:
    """Coarse logs of two groups may agree by chance, so only their source or many equal values make them one run."""
    owners: dict[object, str] = {}
    for name, source in sources.items():
        members = source if isinstance(source, Sequence) and len(source) == len(groups[name]) else [source]
        identities = [os.path.realpath(x.name) for x in groups[name]] if _paths(source) else list(map(id, members))
        for identity in identities:
            if owners.setdefault(identity, name) != name:
                raise InputError(f"groups {owners[identity]!r} and {name!r} are given the same run; keep it in one")
    logs = [replace(log, name=f"{log.name} of {name!r}") for name, group in groups.items() for log in group]
    for one, other in copies([replace(log, label=str(index)) for index, log in enumerate(logs)]):
        raise InputError(f"{one.name} and {other.name} log the same values, so they are the same run; keep it in one")


def _require_one_clock(groups: Groups) -> None:
    named = [(f"{log.name} of {name!r}", log) for name, group in groups.items() for log in group]
    first, model = named[0]
    for name, log in named:
        if unit_of(log) != unit_of(model):
            raise InputError(
                f"{first} counts {unit_of(model)} and {name} counts {unit_of(log)}, so their times cannot be "
                "compared; log one unit in all, or choose its column with --columns"
            )
        if bool(log.held_out) != bool(model.held_out):
            raise InputError(f"only one of {first} and {name} logs held-out accuracy; a loss is another finishing line")
        if unit_of(log) == ENTRIES and log.last_step != model.last_step:
            raise InputError(
                f"{first} and {name} have no steps and differ in length, so one may be logged more often; add the steps"
            )


def unit_of(log: Log) -> str:
    return {COUNTED: ENTRIES, "entry": ENTRIES, "iteration": "steps", "t": "t"}.get(log.unit, f"{log.unit}s")


def in_pairs(groups: Groups) -> Groups:
    """Each group in one order: by seed where every run has one, or else by what tells its runs' names apart."""
    by_seed = all(_seed(log) for group in groups.values() for log in group)
    keyed: dict[str, dict[str, Log]] = {}
    for name, group in groups.items():
        keyed[name] = {}
        for key, log in zip(map(_seed, group) if by_seed else _own_words(name, group), group, strict=True):
            if (other := keyed[name].setdefault(key, log)) is not log:
                raise InputError(f"cannot pair: {other.name} and {log.name} of {name!r} are both {key!r}")
    keys = sorted({key for runs in keyed.values() for key in runs})
    for name, runs in keyed.items():
        if missing := [key for key in keys if key not in runs]:
            raise InputError(
                f"cannot pair: {name!r} has no run for {', '.join(map(repr, missing[:5]))}; "
                "give every group the same seeds, or do not pair them"
            )
    return {name: [runs[key] for key in keys] for name, runs in keyed.items()}


def _seed(log: Log) -> str:
    found = re.findall(_SEED, f"{log.name} {log.label}", re.IGNORECASE)
    return f"seed {int(found[-1])}" if found else ""


def _own_words(group: str, logs: list[Log]) -> list[str]:
    """Each name, less the words that all of them begin and end with. A place in a list is no name."""
    for log in logs:
        if not log.label and not os.path.exists(log.name):
            raise InputError(f"cannot pair: {log.name} of {group!r} has no seed or name; add a `seed` column")
    in_memory = r"^run \d+:?"
    names = [re.findall(r"\d+|[^\W\d_]+", f"{re.sub(in_memory, '', log.name)} {log.label}") for log in logs]
    for end in (0, -1):
        while all(names) and len({words[end] for words in names}) == 1:
            for words in names:
                del words[end]
    return [" ".join(words) for words in names]
