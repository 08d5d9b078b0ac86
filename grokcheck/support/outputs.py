"""An output replaces only an earlier output of the same kind.

Declare a `Kind` for each sort of file. Call `require` before the work, and `write` after it.
"""

import csv
import hashlib
import os
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from grokcheck.errors import InputError
from grokcheck.support import files

MAX_BYTES = 2**27  # a larger file is not read whole to see whose it is
OVERRIDE = "give another path, or replace it with --force (force=True)"
_MARK = b"grokcheck seal "
_SEAL = re.compile(rb'^(?:% |<!-- |  "seal": ")(grokcheck seal [0-9a-f]{16})(?: -->|",)?\r?\n', re.MULTILINE)
# The line that holds a seal, in each syntax.
TEX, MARKUP, JSON = b"%% %s\n", b"<!-- %s -->\n", b'  "seal": "%s",\n'


@dataclass(frozen=True)
class Kind:
    """`name` completes "it is not ...". `recognises` may raise on a file of another kind."""

    name: str
    recognises: Callable[[Path], bool]
    seal_line: bytes | None = None

    def holds(self, path: Path) -> bool:
        path = files.located(path)
        try:
            return path.is_file() and self.recognises(path)
        except (OSError, ValueError, RecursionError, csv.Error):
            return False


def require(file: files.PathLike, kind: Kind, *, force: bool = False) -> Path:
    """Raise unless this kind of output can be written there with nothing lost. It changes nothing.

    Gives the path to use from then on.
    """
    path = files.located(file)
    if files.is_stream(path):
        return path
    if path.is_dir():
        raise InputError(f"{path} is a folder; give a file name")
    if path.exists() and not force:
        if path.stat().st_size and not kind.holds(path):
            raise InputError(f"will not overwrite {path}, which is not {kind.name}; {OVERRIDE}")
        if not os.access(path, os.W_OK):
            raise InputError(f"will not overwrite {path}, which is read-only; {OVERRIDE}")
    require_folder(path.resolve().parent)
    return path


def require_folder(folder: Path) -> None:
    """Raise unless files can be made in the folder, which need not exist yet."""
    folder = files.located(folder)
    nearest = next(x for x in (folder, *folder.absolute().parents) if x.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"cannot write in {folder}: {error.strerror}") from error


def write(file: files.PathLike, content: str | bytes, kind: Kind, *, force: bool = False) -> Path:
    data = files.encoded(content)
    if kind.seal_line:
        data = _with_seal(data, kind.seal_line % _seal(data, kind.name))
    return files.write(require(file, kind, force=force), data)


def remove(path: Path, kind: Kind, *, force: bool = False) -> None:
    """Delete an outdated output, and no other file. With `force`, also one that is edited or read-only."""
    path = files.located(path)
    if (kind.holds(path) or _ONCE_OURS.holds(path)) if force else (kind.holds(path) and os.access(path, os.W_OK)):
        path.resolve().unlink()


def contents(path: Path) -> bytes:
    """For a `Kind` to look at."""
    return files.readable(path, MAX_BYTES).read_bytes()


_ONCE_OURS = Kind("an output, edited or not", lambda path: bool(_SEAL.search(contents(path))))


def csv_kind(name: str, columns: Sequence[str], is_own: Callable[[Mapping[str, str]], bool]) -> Kind:
    """A table with exactly this header, and only rows such as grokcheck writes. CSV has no place for a seal."""

    def recognises(path: Path) -> bool:
        with path.open(encoding="utf-8-sig", newline="") as stream:
            if next(csv.reader([stream.readline(2**16)])) != list(columns):
                return False
            return all(is_own(dict(zip(columns, row, strict=True))) for row in csv.reader(stream) if row)

    return Kind(name, recognises)


def sealed_kind(name: str, unsealed: Callable[[bytes], bool] | None = None, line: bytes = TEX) -> Kind:
    """One line holds a hash of the name and the rest of the file, so a copy that someone has edited is theirs.
    `unsealed` recognises what 0.1.0 wrote."""

    def recognises(path: Path) -> bool:
        data = contents(path)
        if not (seal := _SEAL.search(data)):
            return unsealed is not None and unsealed(data)
        return seal[1] == _seal(data[: seal.start()] + data[seal.end() :], name)

    return Kind(name, recognises, line)


def _seal(data: bytes, name: str) -> bytes:
    """White space is left out, since Git and editors change it."""
    return _MARK + hashlib.sha256(name.encode() + b"".join(data.split())).hexdigest()[:16].encode()


def _with_seal(data: bytes, line: bytes) -> bytes:
    """As the second line; or in a PDF, after everything whose offset is recorded."""
    at = data.rindex(b"startxref") if data.startswith(b"%PDF") else data.index(b"\n") + 1
    return data[:at] + line + data[at:]
