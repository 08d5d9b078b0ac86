"""Finds a run's snapshots and their steps, and puts each one's weights into a model that is bound once."""

import glob
import itertools
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from grokcheck.errors import InputError, integer
from grokcheck.models.binding import Bound, load, rebind
from grokcheck.models.loading import from_checkpoint, load_state, with_config_beside
from grokcheck.options import ModelOptions
from grokcheck.readers.checkpoints import Checkpoint, from_weights, read_checkpoint, read_series, stored_step
from grokcheck.readers.configs import Config
from grokcheck.support import files
from grokcheck.training.run import is_run, load_run

MAX_SNAPSHOTS = 100_000
_SUFFIXES = (".pt", ".pth", ".ckpt", ".bin", ".pkl", ".safetensors", ".npz", ".npy", ".msgpack")
_NUMBER = r"(\d+(?:\.\d+)?k?)(?![a-z])"
_OF_TIME = ("step", "iter", "it", "epoch", "ep")  # in the order of preference


@dataclass(frozen=True)
class Snapshot:
    step: int
    name: str
    source: Any  # a path, a `Checkpoint` or a model


@dataclass(frozen=True)
class Problem:
    """A snapshot that was left out."""

    name: str
    reason: str
    step: int | None = None


def find(given: Any) -> tuple[list[Snapshot], list[Problem]]:
    """In the order of their steps, from a folder, a pattern, files, one file that holds many, or {step: model}."""
    problems: list[Problem] = []
    if isinstance(given, Mapping):
        found = [Snapshot(integer("a step", step, 0), f"step {step}", _weights(x)) for step, x in given.items()]
    elif len(paths := _paths(given)) == 1 and paths[0].is_file():
        found = [Snapshot(step, f"{paths[0]}: {x.snapshot}", x) for step, x in read_series(paths[0])]
    else:
        found, problems = _placed(paths)
    if not 0 < len(found) <= MAX_SNAPSHOTS:
        cause = f"; {problems[0].name}: {problems[0].reason}" if problems else ""
        raise InputError(f"there must be from 1 to {MAX_SNAPSHOTS:,} snapshots, not {len(found):,}{cause}")
    found.sort(key=lambda snapshot: snapshot.step)
    for first, second in itertools.pairwise(found):
        if first.step == second.step:
            raise InputError(f"{first.name} and {second.name} are both at step {first.step}; give one run's snapshots")
    return found, problems


def swapped(bound: Bound, snapshot: Snapshot, options: ModelOptions) -> Bound:
    """The bound model with this snapshot's weights. A factory's module takes them in place."""
    source = snapshot.source
    if files.is_path(source) and Path(source).is_file() and not is_run(Path(source)):
        chosen = None if options.snapshot is None else str(options.snapshot)
        source = with_config_beside(read_checkpoint(source, chosen), Path(source), options)
    if not isinstance(source, Checkpoint):
        return rebind(bound, load(source, options).model)
    if options.factory:
        load_state(getattr(bound.model, "module", None), source.state)
        return bound
    return rebind(bound, from_checkpoint(source, options, doubting=False).model)


def _weights(value: Any) -> Any:
    return from_weights(dict(value), "a snapshot", "", Config()) if isinstance(value, Mapping) else value


def _paths(given: Any) -> list[Path]:
    names = [given] if files.is_path(given) else given
    if not isinstance(names, Sequence) and hasattr(names, "__iter__"):
        names = list(names)
    if not isinstance(names, Sequence) or not all(map(files.is_path, names)):
        raise InputError("snapshots must be a folder, a pattern, files, or a mapping from steps to models")
    paths: list[Path] = []
    for name in names:
        if Path(name).is_dir() and not _is_pretrained(Path(name)):
            paths += _in_folder(Path(name))
        elif Path(name).exists() or not glob.has_magic(str(name)):
            paths.append(Path(name))
        elif matches := sorted(glob.glob(str(name), recursive=True)):
            paths += map(Path, matches)
        else:
            raise InputError(f"no file matches {str(name)!r}")
    return list(dict.fromkeys(paths))


def _is_pretrained(folder: Path) -> bool:
    return (folder / "config.json").is_file() and any(folder.glob("*model*")) and not any(folder.glob("*[0-9].p*"))


def _in_folder(folder: Path) -> list[Path]:
    """The one numbered series there, with any other file that has its ending."""
    found = [x for x in sorted(folder.iterdir()) if x.suffix in _SUFFIXES or (x.is_dir() and _is_pretrained(x))]
    found = [x for x in found if not x.name.startswith(".") and not re.search("optim|sched|rng", x.name)]
    patterns = Counter(_pattern(x) for x in found if re.search(r"\d", x.name))
    if len(series := [pattern for pattern, count in patterns.items() if count > 1]) > 1:
        raise InputError(f"{folder} holds several series, {' and '.join(series[:4])}; give the pattern of one")
    if series:
        return [x for x in found if _pattern(x) == series[0] or (x.is_file() and x.suffix == Path(series[0]).suffix)]
    if not found:
        raise InputError(f"{folder} holds no checkpoints")
    return found


def _pattern(path: Path) -> str:
    return re.sub(_NUMBER, "*", path.name)


def _placed(paths: list[Path]) -> tuple[list[Snapshot], list[Problem]]:
    """By the number that varies in their names; and where a name does not tell, by what the file holds."""
    named, found, problems = _steps_in_names(paths), [], []
    taken = set(named.values())
    for path in paths:
        try:
            step = named[path] if path in named else _step_within(path)
        except InputError as error:
            problems.append(Problem(str(path), str(error).removeprefix(f"{path}: ")))
            continue
        if step is None:
            problems.append(Problem(str(path), "neither its name nor its contents give a step"))
        elif path in named or step not in taken:  # a final.pt is often a copy of the last numbered file
            found.append(Snapshot(step, str(path), path))
    return found, problems


def _steps_in_names(paths: list[Path]) -> dict[Path, int]:
    patterns = {path: re.sub(_NUMBER, "*", str(path)) for path in paths}
    pattern, count = Counter(patterns.values()).most_common(1)[0] if paths else ("", 0)
    alike = {path: re.findall(_NUMBER, str(path)) for path in paths if patterns[path] == pattern}
    labels = [re.findall("[a-z]+|$", part.lower().rstrip("-_=. "))[-2:][0] for part in pattern.split("*")[:-1]]
    varying = [i for i in range(len(labels)) if len({numbers[i] for numbers in alike.values()}) > 1]
    if other := [labels[i] for i in varying if labels[i] in ("seed", "run", "version", "lr", "wd", "frac")]:
        raise InputError(f"the files differ in their {other[0]}, so they are several runs; give one run's snapshots")
    timed = [i for word in _OF_TIME for i in varying if labels[i].removesuffix("s") in (word, f"{word}ation")]
    whole = [i for i in varying if not any("." in numbers[i] and "k" not in numbers[i] for numbers in alike.values())]
    if count < 2 or not (timed or len(whole) == 1):
        return {}
    chosen = (timed or whole)[0]
    return {path: round(float(numbers[chosen].replace("k", "e3"))) for path, numbers in alike.items()}


def _step_within(path: Path) -> int | None:
    if path.is_dir():
        state = path / "trainer_state.json"
        return json.loads(files.read_text(state, 2**28)).get("global_step") if state.is_file() else None
    return load_run(path).step if is_run(files.readable(path, 2**34)) else stored_step(path)
