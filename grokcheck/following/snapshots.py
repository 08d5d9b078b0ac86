"""Finds a run's snapshots, and puts each one's weights into a model that is bound once."""

import glob
import itertools
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from grokcheck.errors import InputError, integer
from grokcheck.following.steps import pattern, steps_of
from grokcheck.models.binding import Bound, is_module, load, rebind
from grokcheck.models.loading import from_checkpoint, load_state, with_config_beside
from grokcheck.options import ModelOptions
from grokcheck.readers.checkpoints import Checkpoint, from_weights, read_checkpoint, read_series
from grokcheck.readers.configs import Config
from grokcheck.support import files
from grokcheck.support.backends import is_tensor
from grokcheck.training.run import is_run

MAX_SNAPSHOTS = 100_000
NO_STEP = "neither its name nor its contents give a step; put the step in its name, or give {step: file}"
_SUFFIXES = (".pt", ".pth", ".ckpt", ".bin", ".pkl", ".safetensors", ".npz", ".npy", ".msgpack")
_NOT_WEIGHTS = "optim|sched|rng|scaler|training_args"
_OF_SNAPSHOTS = "step|iter|epoch|ckpt|checkpoint|snapshot"  # in a subfolder's name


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


def find(given: Any) -> tuple[list[Snapshot], list[Path]]:
    """In the order of their steps, from a folder, a pattern, files, one file that holds many, or {step: model}.

    The files that give no step come second.
    """
    unplaced: list[Path] = []
    if isinstance(given, Mapping):
        _require_copies(given)
        found = [Snapshot(integer("a step", step, 0), f"step {step}", _weights(x)) for step, x in given.items()]
    elif len(paths := _paths(given)) == 1 and paths[0].is_file():
        found = [Snapshot(step, f"{paths[0]}: {x.snapshot}", x) for step, x in read_series(paths[0])]
    else:
        steps, unplaced = steps_of(paths)
        found = [Snapshot(step, files.name_of(path), path) for path, step in steps.items()]
    if unplaced and not found:
        raise InputError(f"{unplaced[0]}: {NO_STEP if unplaced[0].exists() else 'no such file; check the path'}")
    if not 0 < len(found) <= MAX_SNAPSHOTS:
        raise InputError(f"there must be from 1 to {MAX_SNAPSHOTS:,} snapshots, not {len(found):,}")
    found.sort(key=lambda snapshot: snapshot.step)
    for first, second in itertools.pairwise(found):
        if first.step == second.step:
            raise InputError(f"{first.name} and {second.name} are both at step {first.step}; give one run's snapshots")
    return found, unplaced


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


def _require_copies(given: Mapping[Any, Any]) -> None:
    """A module and its `state_dict()` go on changing, so without copies every step would show the last weights."""
    steps: dict[tuple[int, ...], object] = {}
    for step, value in given.items():
        state = value.state_dict() if is_module(value) else value
        tensors = [x for x in state.values() if is_tensor(x)] if isinstance(state, Mapping) else []
        if tensors and (other := steps.setdefault(tuple(x.data_ptr() for x in tensors), step)) != step:
            raise InputError(f"steps {other} and {step} hold the very same tensors; keep a `copy.deepcopy` at each")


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
    """The one numbered series there, or else in subfolders such as step_100, with any other file of its ending."""
    found = _checkpoints(folder)
    if not _series(found, folder):
        below = [x for x in sorted(folder.iterdir()) if x.is_dir() and re.search(_OF_SNAPSHOTS, x.name.lower())]
        found += [x for subfolder in below if subfolder not in found for x in _checkpoints(subfolder)]
    if len(series := _series(found, folder)) > 1:
        raise InputError(f"{folder} holds several series, {' and '.join(series[:4])}; give the pattern of one")
    if not found:
        raise InputError(f"{folder} holds no checkpoints; for ones in subfolders, give a pattern such as '*/model.pt'")
    if not series:
        return found
    ending = Path(series[0]).suffix
    return [x for x in found if pattern(x.relative_to(folder)) == series[0] or (x.is_file() and x.suffix == ending)]


def _checkpoints(folder: Path) -> list[Path]:
    found = [x for x in sorted(folder.iterdir()) if x.suffix in _SUFFIXES or (x.is_dir() and _is_pretrained(x))]
    found = [x for x in found if not x.name.startswith(".")]
    return [x for x in found if not re.search(_NOT_WEIGHTS, x.name)] or [x for x in found if "model" in x.name]


def _series(paths: Sequence[Path], folder: Path) -> list[str]:
    patterns = Counter(pattern(path.relative_to(folder)) for path in paths)
    return [name for name, count in patterns.items() if count > 1]
