"""Finds the one set of weights, or the logit table, in a checkpoint."""

import glob
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grokcheck.errors import InputError
from grokcheck.readers import configs, trees
from grokcheck.readers.containers import is_array, open_container, within_limit
from grokcheck.readers.pickles import QUANTISED
from grokcheck.support import files
from grokcheck.support.backends import host, is_tensor

Weights = NDArray[Any]  # in the precision in which they were saved
State = dict[str, Weights]
Place = tuple[str, ...]  # the keys that lead to a part of a file
WRAPPERS = ("model", "model_state_dict", "model_state", "state_dict", "params")
_PREFIX = re.compile(r"^(module\.)+|(?<![^.])_orig_mod\.")
_PARAMETER = re.compile(
    r"(?i:(.*[._/])?(weights?|kernel|params?))|(.*[./])?[Ww](\d+|_\w+)?|[A-Za-z_]\w*(\.\w+)*\.[A-Za-z_]\w*"
)
_STEP = ("global_step", "step", "iter_num", "iteration", "iter", "epoch")
_STEPS = re.compile(r"(\w+_)?(steps|epochs|iters|iterations)")
_SHARD = re.compile(r"(.+)-\d{5}-of-(\d{5})(\.\w+)")
_BOOKKEEPING = re.compile(
    r"(\w+_)?(loss|acc|accuracy|norm|epoch|step|lr|seed|idx|indices|pairs|frac|fraction|decay)(es|s)?|p|modulus"
)


@dataclass(frozen=True)
class Checkpoint:
    state: State
    snapshot: str  # where in the file it was found
    table: Weights | None = None
    config: configs.Config = field(default_factory=configs.Config)


def read_checkpoint(file: files.PathLike, snapshot: str | None = None) -> Checkpoint:
    """Without `snapshot`: the weights under a usual key, or else the last of a numbered series."""
    content = _open_shards(Path(file))
    if snapshot is None and (table := _logit_table(content)) is not None:
        return Checkpoint({}, "", table)
    reached = dict(_walk(content, ()))
    found = {path: item for path, item in reached.items() if _holds_weights(item)}
    if not found:
        if any(_is_quantised(item) for item in reached.values()):
            raise InputError(f"{file}: {QUANTISED}")
        if any(isinstance(item, str) and "torch.nn.Module" in item for item in reached.values()):
            raise InputError(f"{file}: a pickled module runs code when loaded; save `model.state_dict()` instead")
        held = f"keys {list(content)[:8]}" if isinstance(content, dict) else f"one {type(content).__name__}"
        raise InputError(f"{file}: no weights or (p, p, classes) logits, only {held}; save `model.state_dict()`")
    path = _choose(list(found), snapshot, file)
    return from_weights(found[path], file, "/".join(path), configs.stored_in(content, path))


def read_series(file: files.PathLike) -> list[tuple[int, Checkpoint]]:
    """The numbered sets of weights in one file, with their steps: from a list beside them, a step that each
    holds, or their keys."""
    content = _open_shards(Path(file))
    reached = dict(_walk(content, ()))
    series = _series([path for path, item in reached.items() if _holds_weights(item)])
    if len(series) < 2 or not _is_in_time(series[0]):
        raise InputError(f"{file}: holds no series of snapshots; give a folder, a pattern or several files")
    if (steps := _steps_of(series, reached)) is None:
        raise InputError(f"{file}: the steps of its {len(series)} snapshots are not in it; give {{step: weights}}")
    config = configs.stored_in(content, series[-1])
    return [(step, from_weights(reached[x], file, "/".join(x), config)) for step, x in zip(steps, series, strict=True)]


def _steps_of(series: list[Place], reached: Mapping[Place, object]) -> list[int] | None:
    depth = next(at for at, (x, y) in enumerate(zip(series[0], series[1], strict=False)) if x != y)
    to_holder = series[0][:depth]  # the list or dict of the snapshots
    beside = reached[to_holder[:-1]]
    for key, listed in beside.items() if isinstance(beside, dict) else ():
        is_list = isinstance(listed, list | tuple) or (is_array(listed) and listed.ndim > 0)
        if _STEPS.fullmatch(str(key)) and is_list and len(listed) == len(series):
            return [int(step) for step in host(listed)]
    inside = [step for path in series if (step := step_in(reached[path[: depth + 1]])) is not None]
    if len(inside) == len(series):
        return inside
    return [_numbers(path)[-1] for path in series] if isinstance(reached[to_holder], dict) else None


def stored_step(file: files.PathLike) -> int | None:
    return step_in(_open_shards(Path(file)))


def step_in(item: object) -> int | None:
    """The step that is stored beside some weights."""
    if not isinstance(item, dict):
        return None
    for key in _STEP:
        if isinstance(value := item.get(key), int) or (is_array(value) and value.ndim == 0):
            return int(value)
    return None


def from_weights(weights: Mapping[Any, object], file: files.PathLike, where: str, config: configs.Config) -> Checkpoint:
    if _is_quantised(weights):
        raise InputError(f"{file}: {QUANTISED}")
    arrays = {str(name): value for name, value in weights.items() if is_array(value)}
    within_limit(list(arrays.values()))
    try:
        state = {_PREFIX.sub("", name): host(value) for name, value in arrays.items()}
    except (TypeError, RuntimeError) as error:
        raise InputError(f"{file}: holds sparse, quantised or meta tensors; save dense float weights") from error
    if len(state) < len(arrays):
        raise InputError(f"{file}: two tensors have the same name but for a prefix; save one model a file")
    return Checkpoint(state, where, config=config)


def is_stray(name: str, array: Weights, used: list[Weights]) -> bool:
    """Whether a tensor that a forward pass leaves out is known not to be part of the model."""
    last = name.rsplit(".", 1)[-1].lower()
    if "mask" in last:  # unless it could be pruning a weight or a neuron
        fits = any(array.squeeze().shape in (x.shape, x.shape[::-1], x.shape[:1], x.shape[-1:]) for x in used)
        return not fits or bool(array.all())
    if last == "bias" and array.ndim == 4:  # as nanoGPT calls its causal mask
        return np.array_equal(array, np.tril(np.ones_like(array)))
    if "basis" in last or last == "ignore" or array.dtype.kind in "SU":
        return True
    if _BOOKKEEPING.fullmatch(name.lower()) and (array.ndim < 2 or array.dtype.kind != "f"):
        return "norm" not in name.lower() or not any(array.shape in (x.shape[:1], x.shape[-1:]) for x in used)
    return any(np.array_equal(array, x) or np.array_equal(array, x.T) for x in used if x.ndim > 1)


def leftovers(state: State, used: list[str]) -> list[str]:
    """The names of tensors that are neither used nor stray."""
    arrays = [state[name] for name in used]
    return [name for name, array in state.items() if name not in used and not is_stray(name, array, arrays)]


def _logit_table(content: object) -> Weights | None:
    """A file's one array of three axes, unless it is named like a weight."""
    key, lone = next(iter(content.items())) if isinstance(content, dict) and len(content) == 1 else ("", content)
    if not is_array(lone) or lone.ndim != 3 or _PARAMETER.fullmatch(str(key)):
        return None
    if is_tensor(lone):  # a NumPy table is mapped, and may be larger
        within_limit([lone])
    return host(lone)


def _open_shards(path: Path) -> Any:
    """A file's content. One of a set of shards, or their index, stands for the whole set."""
    if path.name.endswith(".index.json"):
        whole = path.with_name(path.name.removesuffix(".index.json"))
        pattern = f"{glob.escape(whole.stem)}-?????-of-?????{glob.escape(whole.suffix)}"
        path = min(path.parent.glob(pattern), default=path)
        if not _SHARD.fullmatch(path.name):
            raise InputError(f"{path}: the index of sharded weights, but no shard lies beside it")
    if not (match := _SHARD.fullmatch(path.name)) or not path.exists():
        return open_container(path)
    stem, count, suffix = match.groups()
    shards = [path.with_name(f"{stem}-{index:05}-of-{count}{suffix}") for index in range(1, int(count) + 1)]
    if absent := [shard.name for shard in shards if not shard.exists()]:
        raise InputError(f"{path}: the weights are sharded, and {absent[0]} is missing")
    parts = [open_container(shard) for shard in shards]
    if not all(isinstance(part, dict) for part in parts):
        raise InputError(f"{path}: named as a shard, but the shards are not state dicts")
    return {name: array for part in parts for name, array in part.items()}


def _is_quantised(item: object) -> bool:
    """Matrices of integers or 8-bit floats mean nothing without their scales."""
    return isinstance(item, dict) and any(
        str(name).endswith("weight") and is_array(x) and x.ndim > 1 and re.search("int|float8", str(x.dtype))
        for name, x in item.items()
    )


def _walk(item: object, path: Place) -> Iterator[tuple[Place, Any]]:
    item = trees.flattened(item)
    yield path, item
    if len(path) < 4 and isinstance(item, dict | list | tuple):
        for key, value in item.items() if isinstance(item, dict) else enumerate(item):
            nested = isinstance(value, dict | list | tuple | str)
            if nested and not re.search(r"optim|^opt(_|$)", str(key)):
                yield from _walk(value, (*path, str(key)))


def _holds_weights(item: object) -> bool:
    if not isinstance(item, dict) or item.keys() & {"exp_avg", "momentum_buffer"}:
        return False
    return any(is_array(value) and value.ndim > 1 and "float" in str(value.dtype) for value in item.values())


def _numbers(path: Place) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", "/".join(path))]


def _is_in_time(path: Place) -> bool:
    """Whether its number could be a step."""
    return not re.search("seed|run|layer", "/".join(path))


def _series(paths: list[Place]) -> list[Place]:
    """Those that differ only in their numbers, in order; none if there are several kinds."""
    numbered = sorted(filter(_numbers, paths), key=_numbers)
    return numbered if len({re.sub(r"\d+", "", "/".join(path)) for path in numbered}) == 1 else []


def _choose(paths: list[Place], snapshot: str | None, file: files.PathLike) -> Place:
    series = _series(paths)
    if snapshot is None:
        usual = [path for path in paths if path and path[-1] in WRAPPERS and not _numbers(path)]
        usual = [path for path in usual if path[-1] != "params"] or usual
        in_time = len(series) == len(paths) and _is_in_time(paths[0])
        matches = usual or (series[-1:] if in_time else paths)
    elif re.fullmatch(r"-\d+", snapshot):
        matches = series[int(snapshot) :][:1] if -int(snapshot) <= len(series) else []
    else:
        matches = [path for path in paths if snapshot == "/".join(path)]
        matches = matches or [path for path in paths if snapshot in (*path, *map(str, _numbers(path)))]
    if len(matches) != 1:
        names = ["/".join(path) for path in paths]
        listed = names if len(names) < 9 else [*names[:4], "...", *names[-4:]]
        problem = "several sets of weights" if matches else f"no snapshot {snapshot!r}"
        raise InputError(f"{file}: {problem}; choose with --snapshot from {listed}")
    return matches[0]
