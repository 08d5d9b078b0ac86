"""JAX's trees of parameters, and the msgpack files in which Flax saves them."""

from pathlib import Path

import msgpack
import numpy as np

_ARRAY, _SCALAR = 1, 3  # Flax's extension types
_MATRICES = {"kernel", "embedding", "embeddings", "w"}


def is_msgpack(start: bytes) -> bool:
    """Whether these bytes open a map whose first key is text."""
    key = start[1:2] if b"\x81" <= start[:1] <= b"\x8f" else start[3:4] if start[:1] == b"\xde" else b""
    return b"\xa1" <= key <= b"\xbf" or key == b"\xd9"


def read_msgpack(path: Path) -> object:
    return msgpack.unpackb(path.read_bytes(), ext_hook=_array, strict_map_key=False)


def flattened(item: object) -> object:
    """A dict of layers as a state dict, with names such as Dense_0.kernel. Anything else as it is."""
    return _leaves(item, "") if isinstance(item, dict) and any(map(_is_layer, item.values())) else item


def _array(code: int, data: bytes) -> object:
    if code not in (_ARRAY, _SCALAR):
        return None
    shape, dtype, values = msgpack.unpackb(data)
    if dtype == "bfloat16":  # the upper half of a float32
        return (np.frombuffer(values, np.uint16).astype(np.uint32) << 16).view(np.float32).reshape(shape)
    array = np.frombuffer(values, dtype).reshape(shape)
    return array.item() if code == _SCALAR else array


def _is_layer(item: object) -> bool:
    if not isinstance(item, dict) or len(names := item.keys() - {"bias", "b"}) != 1:
        return False
    return names <= _MATRICES and getattr(item[names.pop()], "ndim", 0) > 1


def _leaves(tree: dict[object, object], prefix: str) -> dict[str, object]:
    found: dict[str, object] = {}
    for key, item in tree.items():
        found |= _leaves(item, f"{prefix}{key}.") if isinstance(item, dict) else {f"{prefix}{key}": item}
    return found
