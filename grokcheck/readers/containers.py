"""Opens .npy, .npz, safetensors, msgpack, torch and pickle files, told apart by content, within size limits."""

import bz2
import contextlib
import gzip
import lzma
import math
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeGuard

import numpy as np
import safetensors

from grokcheck.errors import InputError, concerning
from grokcheck.readers import pickles, trees
from grokcheck.support import files
from grokcheck.support.backends import is_tensor

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from torch import Tensor

MAX_BYTES = 2**31  # on disk, and unpacked
MAX_TABLE_BYTES = 2**34  # a .npy file is mapped, not read
MAX_NUMBERS = 2**28
_NUMPY_TYPES = {"BOOL", "F16", "F32", "F64", *(f"{kind}{bits}" for kind in "IU" for bits in (8, 16, 32, 64))}
_MAGIC = {
    b"\x93NUMPY": "npy",
    b"PK\x03\x04": "zip",
    b"\x80": "pickle",
    b"PAR1": "parquet",
    b":W&B": "wandb",
    b"\x1f\x8b": "gzip",
    b"BZh": "bz2",
    b"\xfd7zXZ": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x89HDF": "hdf5",
    b"\xd0\xcf\x11\xe0": "xls",
    b"ARROW1": "arrow",
    b"SQLite format": "sqlite",
    b"GGUF": "gguf",
    b"\x89PNG": "picture",
    b"%PDF": "picture",
    b"\xff\xd8\xff": "picture",
}
_UNPACKERS: dict[str | None, Callable[[Path], Any]] = {"gzip": gzip.open, "bz2": bz2.open, "xz": lzma.open}
_NOT_ARRAYS = {
    "xlsx": "an Excel workbook, which holds no weights; audit-curves and audit-data read it",
    "parquet": "a Parquet table, which holds no weights; audit-curves and audit-data read it",
    "events": "a TensorBoard event file, which holds no weights; audit-curves reads it",
    "wandb": "a W&B run, which holds no weights; audit-curves reads it",
    "zstd": "compressed with Zstandard; unpack it with `unzstd`",
    "hdf5": "an HDF5 file, which grokcheck does not read; save its arrays with np.savez",
    "xls": "an Excel 97 workbook; save it as .xlsx or CSV",
    "ods": "an OpenDocument spreadsheet; save it as .xlsx or CSV",
    "arrow": "an Arrow file; save it as Parquet or CSV",
    "sqlite": "an SQLite database; export the table as CSV",
    "gguf": "a GGUF file of quantised weights; save the float model as safetensors",
    "picture": "a picture or PDF, not the numbers behind it",
    "archive": "an archive of other files; unpack it and give the one to read",
    "distcp": "one shard of a distributed checkpoint; join it with torch's `dcp_to_torch_save`",
    None: "not a torch, safetensors, .npz or .npy file; save the weights as one of those",
}


def kind(path: Path) -> str | None:
    """The binary format, or None for text and what is unknown."""
    start = files.head(path)
    if path.suffix == ".distcp":
        return "distcp"
    if b"brain.Event" in start and b"\x00" in start[:8]:
        return "events"
    if start[8:9] == b"{" and b"\x00" in start[:8]:
        return "safetensors"
    if trees.is_msgpack(start):
        return "msgpack"
    form = next((name for prefix, name in _MAGIC.items() if start.startswith(prefix)), None)
    if form != "zip":
        return form or ("archive" if path.suffix in (".tar", ".tgz") else None)
    with decoding(files.readable(path, MAX_BYTES)), zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        if (size := sum(member.file_size for member in archive.infolist())) > MAX_BYTES:
            raise InputError(f"it unpacks to {size:,} bytes, over the limit of {MAX_BYTES:,}; save a smaller part")
    if all(name.endswith(".npy") for name in names):
        return "npz"
    marks = {"xl/workbook.xml": "xlsx", "content.xml": "ods", "data.pkl": "zip", "archive_format": "zip"}
    return next((form for mark, form in marks.items() if any(name.endswith(mark) for name in names)), "archive")


@contextlib.contextmanager
def decoding(path: Path) -> Iterator[None]:
    """Turns whatever a library raises for a file into an InputError that names it."""
    with concerning(path):
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # many libraries, each with its own errors for a damaged file
            cause = f"{type(error).__name__}: {str(error).splitlines()[0][:100] if str(error) else 'no detail'}"
            raise InputError(f"truncated or damaged ({cause}); save or download it again") from error


@contextlib.contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """The file itself or, if it is compressed, its content in a temporary file."""
    if (unpack := _UNPACKERS.get(kind(path))) is None:
        yield path
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        plain = Path(folder, path.name if path.suffix == ".tgz" else path.stem)
        with decoding(path), unpack(path) as packed, plain.open("wb") as stream:
            while block := packed.read(2**22):
                if stream.write(block) and stream.tell() > MAX_BYTES:
                    raise InputError(f"it unpacks to over the limit of {MAX_BYTES:,} bytes; save a smaller part")
        try:
            yield plain
        except InputError as error:
            raise InputError(str(error).replace(str(plain), str(path))) from error


def open_container(file: files.PathLike) -> Any:
    """An array, or dicts and lists that hold arrays and tensors."""
    with unpacked(files.readable(file, MAX_TABLE_BYTES)) as path:
        form = kind(path)
        if form != "npy":
            files.readable(path, MAX_BYTES)
        if form in _NOT_ARRAYS:
            raise InputError(f"{path}: {_NOT_ARRAYS[form]}")
        with decoding(path):
            return _open(path, form)


def is_array(item: object) -> TypeGuard["NDArray[Any] | Tensor"]:
    return isinstance(item, np.ndarray) or is_tensor(item)


def within_limit(arrays: list[Any], limit: int = MAX_NUMBERS) -> None:
    """Call this before touching values: a tiny file can hold a view with a huge shape."""
    count = sum(math.prod(array.shape) for array in arrays)
    if count > limit:
        raise InputError(f"the file holds {count:,} numbers, over the limit of {limit:,}; save a smaller part")


def _open(path: Path, form: str | None) -> object:
    if form == "npy":
        with path.open("rb") as stream:
            return _objects(stream) if _holds_objects(stream) else np.load(path, mmap_mode="r", allow_pickle=False)
    if form == "npz":
        with zipfile.ZipFile(path) as archive:
            return {name.removesuffix(".npy"): _member(archive, name) for name in archive.namelist()}
    if form == "safetensors":
        with safetensors.safe_open(path, "numpy") as stored:
            plain = all(stored.get_slice(name).get_dtype() in _NUMPY_TYPES for name in list(stored.keys()))
        with safetensors.safe_open(path, "numpy" if plain else "pt") as stored:
            return {name: stored.get_tensor(name) for name in list(stored.keys())}
    return trees.read_msgpack(path) if form == "msgpack" else pickles.load(path)


def _member(archive: zipfile.ZipFile, name: str) -> object:
    with archive.open(name) as stream:
        if _holds_objects(stream):
            return _objects(stream)
        stream.seek(0)
        return np.lib.format.read_array(stream, allow_pickle=False)


def _holds_objects(stream: IO[bytes]) -> bool:
    """Reads a .npy header. Python objects follow it as a pickle, as after `np.save` of a dict."""
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    return bool(read_header(stream)[2].hasobject)


def _objects(stream: IO[bytes]) -> object:
    content = pickles.load_stream(stream)
    return content.tolist() if isinstance(content, np.ndarray) else content
