"""Pickles, from `torch.save`, `np.save` or `pickle.dump`. Every class that a file names becomes an inert stand-in,
but for those that torch vouches for in its own files."""

import io
import pickle
import re
import threading
import warnings
import zipfile
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, ClassVar, Self

import numpy as np

from grokcheck.errors import InputError

WHOLE_MODULE = "<a pickled torch.nn.Module>"
QUANTISED = "holds quantised weights; save the float model from before quantising"
_OLD_TORCH = 0x1950A86A20F9469CFC6C  # the first pickle in a file from before torch 1.6
_UNREADABLE = {
    r"_rebuild_qtensor|^torchao\.": QUANTISED,
    r"\.(DTensor|ShardedTensor)$": "holds one process's shard of the weights; gather the full state dict and save that",
}
_TORCH_GLOBALS = threading.Lock()


class StandIn:
    """Keeps the arguments, state and items of a foreign object, and does nothing with them."""

    container: ClassVar[type | None] = None  # dict or list, once an instance has been filled as one
    arguments: tuple[Any, ...]
    entries: list[object]
    state: Any = None

    def __new__(cls, *arguments: object, **keywords: object) -> Self:
        made = super().__new__(cls)
        made.arguments, made.entries = arguments, []
        return made

    def __call__(self, *arguments: object) -> "StandIn":
        return type(self)(*arguments)

    def __setstate__(self, state: object) -> None:
        self.state = state

    def __setitem__(self, key: object, value: object) -> None:
        type(self).container = dict
        self.entries.append((key, value))

    def extend(self, values: list[object]) -> None:
        type(self).container = list
        self.entries += values


class _Inert(pickle.Unpickler):
    """Imports nothing and calls nothing but stand-ins."""

    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__(stream, encoding="latin1")
        self.classes: dict[str, type[StandIn]] = {}

    def find_class(self, module: str, name: str) -> type[StandIn]:
        full = f"{module.replace('__builtin__', 'builtins').replace('copy_reg', 'copyreg')}.{name}"
        full = "builtins.range" if full == "builtins.xrange" else full
        return self.classes.setdefault(full, type(full, (StandIn,), {}))

    def persistent_load(self, storage: object) -> None:
        return None


def load(path: Path) -> object:
    if not zipfile.is_zipfile(path):
        with path.open("rb") as stream:
            return load_stream(stream)
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        if any(name.endswith(("constants.pkl", "archive_format")) for name in names):
            raise InputError("a TorchScript or exported program runs code when loaded; save a state dict")
        scan = _Inert(io.BytesIO(archive.read(next(name for name in names if name.endswith("data.pkl")))))
    scan.load()
    return _load_with_torch(path, scan.classes)


def load_stream(stream: IO[bytes]) -> Any:
    """A plain pickle, several that were dumped one after another, or torch's old format."""
    content = _Inert(stream).load()
    if isinstance(content, int) and content == _OLD_TORCH:
        for _ in ("protocol", "platform", "content"):
            scan = _Inert(stream)
            scan.load()
        stream.seek(0)
        return _load_with_torch(stream, scan.classes)
    dumped = [content]
    while stream.read(1):
        stream.seek(-1, io.SEEK_CUR)
        dumped.append(_Inert(stream).load())
    return _restore(content if len(dumped) == 1 else dumped, {})


def _load_with_torch(file: Path | IO[bytes], classes: dict[str, type[StandIn]]) -> Any:
    for pattern, cause in _UNREADABLE.items():
        if any(re.search(pattern, name) for name in classes):
            raise InputError(cause)
    import torch

    # torch fills nothing but its own dicts and lists, so those stand in for their subclasses.
    makers: dict[type, Callable[..., object]] = {dict: lambda *_: OrderedDict(), list: lambda *_: []}
    stand_ins: list[Any] = [
        (type(name, (), {"__new__": makers[found.container]}) if found.container else found, name)
        for name, found in classes.items()
    ]
    allowed = torch.serialization
    with _TORCH_GLOBALS, warnings.catch_warnings(action="ignore"):
        callers = allowed.get_safe_globals()  # set aside, or chance would decide between one and its stand-in
        allowed.clear_safe_globals()
        try:
            with allowed.safe_globals(stand_ins):
                content = torch.load(file, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            raise InputError(
                "this pickle cannot be loaded without running code; "
                "save `model.state_dict()` with torch.save and its default protocol"
            ) from error
        finally:
            allowed.add_safe_globals(callers)
    return _restore(content, {})


def _restore(item: object, seen: dict[int, object]) -> Any:
    """Rebuild containers and NumPy values, and mark whole modules."""
    if not isinstance(item, dict | list | tuple | StandIn):
        return item
    if id(item) not in seen:
        seen[id(item)] = None  # a container that holds itself ends here
        if isinstance(item, dict):
            seen[id(item)] = {_restore(key, seen): _restore(value, seen) for key, value in item.items()}
        elif isinstance(item, StandIn):
            seen[id(item)] = _from_stand_in(item, seen)
        else:
            seen[id(item)] = (list if isinstance(item, list) else tuple)(_restore(x, seen) for x in item)
    return seen[id(item)]


def _from_stand_in(item: StandIn, seen: dict[int, object]) -> object:
    if item.container:
        return item.container(_restore(item.entries, seen))
    match type(item).__name__.rsplit(".", 1)[-1], item.arguments, item.state:
        case "encode", (str(text), "latin1"), _:
            return text.encode("latin1")
        case "bytes", (), _:
            return b""
        case "range", (int(start), int(stop), int(step)), _:
            return range(start, stop, step)
        case "scalar", (StandIn() as dtype, data), _:
            array = _array(dtype, _restore(data, seen), (), "C")
            return item if array is None else array.item()
        case "_reconstruct", _, (_, shape, StandIn() as dtype, fortran, data):
            array = _array(dtype, _restore(data, seen), shape, "F" if fortran else "C")
            return item if array is None else array if shape else array.item()
        case "_frombuffer", (data, StandIn() as dtype, shape, order), _:
            return _array(dtype, data, shape, order)
        case "_rebuild_tensor_v2", (StandIn(arguments=(data,)), offset, shape, strides, *_), _:
            import torch

            storage = load_stream(io.BytesIO(_restore(data, seen)))
            return torch.empty(0, dtype=storage.dtype).set_(storage).as_strided(shape, strides, offset)
    if isinstance(item.state, dict) and "_parameters" in item.state:
        return WHOLE_MODULE
    seen[-id(item)] = item.state  # kept alive, so that no other object takes its id
    item.state = _restore(item.state, seen)
    return item


def _array(dtype: StandIn, data: Any, shape: tuple[int, ...], order: Any) -> Any:
    code = dtype.arguments[0]
    if code[0] == "O":
        return np.fromiter(data, object, len(data)).reshape(shape)
    if code[0] not in "biufU":
        return None
    return np.frombuffer(data, dtype.state[1] + code).reshape(shape, order=order)
