"""Where a command's files go: tried before the work, and cleared of an earlier verdict."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from grokcheck.cli.options import OUTPUTS
from grokcheck.errors import InputError


def keep_apart(wanted: Mapping[str, Path], inputs: Iterable[Path | None], *, force: bool) -> None:
    """No two outputs, by their flags, may be one file. Nor may one be an input, unless forced."""
    from grokcheck.support import files

    used, earlier = [path for path in inputs if path], list[Path]()
    for flag, path in wanted.items():
        if files.is_stream(files.located(path)):
            continue
        if any(_same(path, other) for other in earlier):
            raise InputError(f"--{flag} would overwrite {path}, which this command also writes; give another path")
        if not force and any(_same(path, other) for other in used):
            raise InputError(f"--{flag} would overwrite {path}, which this command also uses; give another path")
        earlier.append(path)


def withdraw_reports(arguments: Sequence[str]) -> None:
    """Remove the earlier reports that this command line is to replace, so that none outlives an error or a kill.

    It comes before parsing, since that can fail too. So it spares any file that the line names twice, such as
    a baseline, and any that a project names as its baseline. An edited report goes only with --force.
    """
    words = list(_flags_and_values(arguments))
    theory = "derive" in arguments[:1]
    formats = {f"--{name}": name for name in OUTPUTS} | ({"--out": "report"} if theory else {})
    wanted = [(formats[flag], Path(value)) for flag, value in words if flag in formats]
    wanted = [(name, path) for name, path in wanted if os.path.isfile(os.path.realpath(path))]
    if not wanted or "--help" in arguments:
        return
    from grokcheck.reports import kinds
    from grokcheck.support import outputs

    others = [Path(value) for flag, value in words if flag not in formats]
    configs = [Path(value) for flag, value in words if flag == "--config" or value.endswith(".toml")]
    for name, path in wanted:
        with contextlib.suppress(OSError):  # the command will say that it cannot write there
            if not any(_same(path, other) for other in others) and not kinds.baseline_of(path, configs):
                outputs.remove(path, (kinds.DERIVATION if theory else kinds.REPORT)[name], force="--force" in arguments)


def _flags_and_values(arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each value, after the word that comes before it."""
    for before, word in zip(["", *arguments], arguments, strict=False):
        flag, equals, value = word.partition("=")
        yield (flag, value) if equals and word.startswith("--") else (before, word)


def _same(first: Path, second: Path) -> bool:
    if os.path.exists(first) and os.path.exists(second):
        return first.samefile(second)
    return os.path.realpath(first) == os.path.realpath(second)
