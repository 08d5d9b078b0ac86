"""Reading within size limits, and writing so that a crash never leaves half a file."""

import hashlib
import os
import uuid
from pathlib import Path, PurePath
from typing import TypeGuard

from grokcheck.errors import InputError

PathLike = str | os.PathLike[str]


def is_path(source: object) -> TypeGuard[PathLike]:
    return isinstance(source, str | os.PathLike)


def name_of(file: PathLike) -> str:
    """What a report calls a file: its path as given, with forward slashes on every system."""
    return file.as_posix() if isinstance(file, PurePath) else os.fspath(file).replace(os.sep, "/")


def readable(file: PathLike, max_bytes: int) -> Path:
    """The path of a file that exists, is within the limit and holds its own content."""
    path = Path(file)
    if not path.is_file():
        raise InputError(f"{path}: {'is not a file' if path.exists() else 'no such file'}; check the path")
    size = path.stat().st_size
    if size == 0:
        raise InputError(f"{path}: the file is empty; save or download it again")
    if size > max_bytes:
        raise InputError(f"{path}: {size:,} bytes is over the limit of {max_bytes:,}; save a smaller part")
    if head(path).startswith(b"version https://git-lfs"):
        raise InputError(f"{path}: this is a Git LFS pointer, not the file itself; run `git lfs pull`")
    return path


def head(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(64)


def read_text(file: PathLike, max_bytes: int) -> str:
    path = readable(file, max_bytes)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text ({error.reason}); save it with UTF-8 encoding") from error


def sha256(file: PathLike) -> str:
    with open(file, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def encoded(content: str | bytes) -> bytes:
    return content.encode(errors="backslashreplace") if isinstance(content, str) else content


def is_stream(path: Path) -> bool:
    """Such as /dev/stdout, which is written to and never replaced."""
    return path.is_char_device() or path.is_fifo()


def located(file: PathLike) -> Path:
    """The path that a write reaches, and so the one to judge. `missing/../x`, or a link to it, does not exist and
    yet stands for `x`. Any other path stays as it was given."""
    path = Path(file)
    if os.path.exists(path):
        return path
    real = Path(os.path.realpath(path))
    return real if os.path.exists(real) or ".." in path.parts else path


def write(file: PathLike, content: str | bytes) -> Path:
    """Replace a file atomically, making its folder if need be. `outputs.write` first asks whose file it is."""
    path = located(file)
    data = encoded(content)
    if is_stream(path):
        path.write_bytes(data)
        return path
    target = path.resolve()
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as stream:
                stream.write(data)
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    return path
