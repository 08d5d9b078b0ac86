"""A report's metrics and provenance for a reader: names for keys, and no path of the machine that made it."""

import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import PureWindowsPath
from typing import NamedTuple

from grokcheck.results import Report

NAMES = {
    "ipr": "Inverse participation ratio",
    "ipr_full_fft": "The same, with the full FFT",
    "gini": "Gini coefficient",
    "without_key": "Accuracy without the key frequencies",
    "without_control": "Accuracy without the control ones",
    "pairs": "Inputs tried",
    "p": "Modulus",
    "op": "Operation",
    "sha256": "SHA-256",
    "config": "Configuration",
    "recovered": "Recovered network",
}
_VERBATIM = ("arguments", "columns", "sha256", "versions")  # whose keys are the user's own, or packages
_FOLDERS = re.compile(r"""(?<![^\s"'=(])(?:~|[A-Za-z]:|\.\.)?[/\\](?:[^\s/\\"']+[/\\])+(?=[^\s/\\])""")


class Row(NamedTuple):
    """A row whose value is None heads the deeper ones after it."""

    depth: int
    name: str
    value: object


class Listing:
    def __init__(self, report: Report | None = None) -> None:
        self.subjects = set() if report is None else set(report.by_subject())
        named = [] if report is None else [*self.subjects, report.provenance]
        paths = {text for text in _strings(named) if _is_local(text)}
        # The longest first, since one path may begin another.
        self.short = {path: _tail(path, paths) for path in sorted(paths, key=lambda x: (-len(x), x))}

    def shorten(self, text: object) -> str:
        """A file goes by as little of its path as tells it from the report's others."""
        found = str(text)
        for path, short in self.short.items():
            found = found.replace(path, short)
        return _FOLDERS.sub("", found)

    def rows(self, items: Mapping[str, object], depth: int = 0, *, verbatim: bool = False) -> list[Row]:
        rows = []
        for key, item in items.items():
            name = self.shorten(key) if verbatim or key in self.subjects else _name(self.shorten(key))
            if isinstance(item, Mapping):
                parts = self.rows(item, depth + 1, verbatim=verbatim or key in _VERBATIM)
                rows += [Row(depth, name, None), *parts] if parts else []
            elif key == "command":
                rows.append(Row(depth, name, shlex.join(map(self.shorten, shlex.split(str(item))))))
            elif item is not None:
                rows.append(Row(depth, name, self._shortened(item)))
        return rows

    def _shortened(self, item: object) -> object:
        if isinstance(item, list | tuple):
            return list(map(self._shortened, item))
        return self.shorten(item) if isinstance(item, str) else item


def _name(key: str) -> str:
    return NAMES.get(key) or (key.replace("_", " ").capitalize() if re.fullmatch("[a-z_]+", key) else key)


def _strings(item: object) -> Iterator[str]:
    if isinstance(item, str):
        yield item
    elif isinstance(item, Mapping):
        for key, entry in item.items():
            words = [word.split("=")[-1] for word in shlex.split(str(entry))] if key == "command" else entry
            yield from _strings([key, words])
    elif isinstance(item, list | tuple):
        for entry in item:
            yield from _strings(entry)


def _is_local(text: str) -> bool:
    """A path that starts outside the working directory. Windows' rules read both kinds of separator."""
    path = PureWindowsPath(text)
    return len(path.parts) > 1 and bool(path.root or path.parts[0] in ("~", ".."))


def _tail(path: str, others: set[str]) -> str:
    parts = PureWindowsPath(path).parts
    rivals = [PureWindowsPath(other).parts for other in others if PureWindowsPath(other).parts != parts]
    count = next((n for n in range(1, len(parts)) if all(x[-n:] != parts[-n:] for x in rivals)), len(parts) - 1)
    return "/".join(parts[-count:])
