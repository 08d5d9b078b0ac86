"""The step of each snapshot's file: from its name, or from what it holds."""

import json
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from grokcheck.errors import InputError
from grokcheck.readers.checkpoints import stored_step
from grokcheck.support import files
from grokcheck.training.run import is_run, load_run

_OF_TIME = ("step", "iteration", "iter", "it", "epoch", "ep")  # in the order of preference
_OF_RUNS = ("seed", "run", "version", "trial", "fold", "rank", "lr", "wd", "decay", "frac", "fraction", "dropout")
_DIGITS = r"\d{1,3}(?:,\d{3})+(?!\d)|\d+(?:\.\d+)?(?:e[-+]?\d\d?(?!\d)|[kKM])?"
_NUMBER = rf"((?>{_DIGITS}))(?:(?![a-z])|(?={'|'.join(_OF_TIME)}))"
_CLOCK = r"(?<!\d)(20\d\d-?[01]\d-?[0-3]\d[-_T ]?\d\d[-_:]?\d\d([-_:]?\d\d)?|1[6-9]\d{5}(?!000)\d{3})(?!\d)"


def pattern(path: Path) -> str:
    """With a star for each number, and for a date and time in the file's name."""
    return re.sub(_NUMBER, "*", _undated(path)).replace("\0", "*")


def steps_of(paths: Sequence[Path]) -> tuple[dict[Path, int], list[Path]]:
    """The files that have a place, and those that have none. One such as final.pt is dropped if its step is taken."""
    named, says_unit = _in_names(paths)
    others = {path: _within(path) for path in paths if path not in named}
    has_others = any(step is not None for step in others.values())
    if named and (has_others or not says_unit) and (stored := _stored_otherwise(named)):
        if len(set(stored.values())) < len(stored):  # such as an epoch that several share, which places nothing
            others = dict.fromkeys(others)
        elif has_others or not _is_finer(named, stored):
            named, others = stored, others | {path: None for path in named if path not in stored}
            says_unit = False
    placed, unplaced = dict(named), []
    for path, stored_there in others.items():
        step = _named_like(path, list(named)) if stored_there is None and says_unit else stored_there
        if step is None:
            unplaced.append(path)
        elif not named or step not in placed.values():
            placed[path] = step
    return placed, unplaced


def _undated(path: Path) -> str:
    return str(path.parent / re.sub(_CLOCK, "\0", path.name))


def _value(number: str) -> float:
    return float(number.replace(",", "").lower().replace("k", "e3").replace("m", "e6"))


def _labels(path: Path) -> list[str]:
    """The word before each number. A folder's name does not label a number in the file's."""
    folder, name = os.path.split(_undated(path))
    before = [part for text in (folder, name) for part in re.split(_NUMBER, text)[:-1:2]]
    return [re.findall("[a-z]+|$", part.lower())[-2:][0].removesuffix("s") for part in before]


def _in_names(paths: Sequence[Path]) -> tuple[dict[Path, int], bool]:
    """By the number that varies among most of the names, and whether a word such as `step` comes before it."""
    patterns = {path: pattern(path) for path in paths}
    usual = Counter(patterns.values()).most_common(1)
    alike = {path: re.findall(_NUMBER, _undated(path)) for path in paths if patterns[path] == usual[0][0]}
    if len(alike) < 2:
        return {}, False
    labels, columns = _labels(next(iter(alike))), list(zip(*alike.values(), strict=False))
    varying = [i for i, column in enumerate(columns) if len(set(column)) > 1]
    if other := [labels[i] for i in varying if labels[i] in _OF_RUNS]:
        raise InputError(f"the files differ in their {other[0]}, so they are several runs; give one run's snapshots")
    timed = [i for word in _OF_TIME for i in varying if labels[i] == word]
    whole = [i for i in varying if not any(re.search(r"\.\d+$|e-", number) for number in columns[i])]
    if not (timed or len(whole) == 1):
        return {}, False
    return {path: round(_value(x)) for path, x in zip(alike, columns[(timed or whole)[0]], strict=True)}, bool(timed)


def _named_like(path: Path, series: Sequence[Path]) -> int | None:
    """The step of best_step_440.pt, beside step_400.pt."""
    word = next(word for word in _OF_TIME if word in _labels(series[0]))
    found = re.search(rf"(?<![a-z]){word}s?[-_= ]?{_NUMBER}", path.name)
    return round(_value(found[1])) if found and re.search("best|final|last|latest", path.name) else None


def _stored_otherwise(named: dict[Path, int]) -> dict[Path, int]:
    """The steps that the files hold, if the first or the last holds another than its name gives."""
    ends = min(named, key=named.__getitem__), max(named, key=named.__getitem__)
    if all((step := _within(path)) is None or abs(step - named[path]) <= 1 for path in ends):
        return {}
    return {path: step for path in named if (step := _within(path)) is not None}


def _is_finer(named: dict[Path, int], stored: dict[Path, int]) -> bool:
    """Whether the names count steps and the contents epochs. If not, the names only number the files."""
    in_order = sorted(stored, key=named.__getitem__) == sorted(stored, key=stored.__getitem__)
    return in_order and all(named[path] >= step for path, step in stored.items())


def _within(path: Path) -> int | None:
    """None for a file that cannot be read too, which is reported when its weights are."""
    try:
        if not path.is_dir():
            return load_run(path).step if is_run(files.readable(path, 2**34)) else stored_step(path)
        state = json.loads(files.read_text(path / "trainer_state.json", 2**28))
    except (InputError, ValueError):
        return None
    return state.get("global_step") if isinstance(state, dict) else None
