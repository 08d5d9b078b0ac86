"""Opens .npy, .npz, safetensors and torch files, told apart by their content, within size limits."""

import math
import pickle
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from grokcheck.errors import InputError
from grokcheck.support import files
from grokcheck.support.backends import is_tensor

MAX_BYTES = 2**31  # on disk, and unpacked
MAX_TABLE_BYTES = 2**34  # a .npy file is mapped, not read
MAX_NUMBERS = 2**28
_NUMPY_TYPES = {"BOOL", "F16", "F32", "F64", *(f"{kind}{bits}" for kind in "IU" for bits in (8, 16, 32, 64))}


def kind(path: Path) -> str | None:
    start = files.head(path)
    magic = {b"\x93NUMPY": "npy", b"PK\x03\x04": "zip", b"\x80": "pickle"}
    if start[8:9] == b"{" and b"\x00" in start[:8]:
        return "safetensors"
    return next((name for prefix, name in magic.items() if start.startswith(prefix)), None)


def open_container(file: files.PathLike) -> Any:
    """An array, or dicts and lists that hold arrays and tensors."""
    path = files.readable(file, MAX_TABLE_BYTES)
    form = kind(path)
    if form != "npy":
        files.readable(path, MAX_BYTES)
    if form is None:
        raise InputError(f"{path}: not a torch, safetensors, .npz or .npy file; save the weights as one of those")
    try:
        return _open(path, form)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path}: this pickle cannot be loaded without running code, or is damaged; "
            "save `model.state_dict()` with torch.save and its default protocol"
        ) from error
    except Exception as error:  # four libraries, each with its own errors for a damaged file
        cause = f"{type(error).__name__}: {str(error).splitlines()[0][:100] if str(error) else 'no detail'}"
        raise InputError(f"{path}: truncated or damaged ({cause}); save or download it again") from error


def is_array(item: object) -> bool:
    return isinstance(item, np.ndarray) or is_tensor(item)


def within_limit(arrays: list[Any], limit: int = MAX_NUMBERS) -> None:
    """Call this before touching values: a tiny file can hold a view with a huge shape."""
    count = sum(math.prod(array.shape) for array in arrays)
    if count > limit:
        raise InputError(f"the file holds {count:,} numbers, over the limit of {limit:,}; save a smaller part")


def _open(path: Path, form: str) -> Any:
    if form == "npy":
        return np.load(path, mmap_mode="r", allow_pickle=False)
    if form == "safetensors":
        with safetensors.safe_open(path, "numpy") as stored:
            plain = all(stored.get_slice(name).get_dtype() in _NUMPY_TYPES for name in list(stored.keys()))
        with safetensors.safe_open(path, "numpy" if plain else "pt") as stored:
            return {name: stored.get_tensor(name) for name in list(stored.keys())}
    if form == "zip":
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
        if (unpacked := sum(member.file_size for member in members)) > MAX_BYTES:
            raise InputError(f"it unpacks to {unpacked:,} bytes, over the limit of {MAX_BYTES:,}; save a smaller part")
        if all(member.filename.endswith(".npy") for member in members):
            return _open_npz(path)
    from grokcheck.readers import pickles

    return pickles.load(path)


def _open_npz(path: Path) -> dict[str, Any]:
    arrays = {}
    with np.load(path, allow_pickle=False) as stored:
        for name in stored:
            try:
                arrays[name] = stored[name]
            except ValueError as error:  # a pickled config object is passed over, as in a torch file
                if "allow_pickle" not in str(error):
                    raise
    return arrays
