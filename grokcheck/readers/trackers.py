"""TensorBoard's event files and W&B's run files, decoded by those libraries. Nothing is sent anywhere."""

import json
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

from grokcheck.errors import InputError
from grokcheck.readers.documents import optional

_WANDB_HEADER, _BLOCK = 7, 32768
_FRAME = struct.Struct("<IHB")  # checksum, length, part
_WHOLE, _LAST = 1, 4


def events(path: Path) -> dict[str, list[dict[str, float]]]:
    """Each scalar's steps and values, by tag."""
    loader = optional("tensorboard.backend.event_processing.event_file_loader", "tensorboard")
    tensors = optional("tensorboard.util.tensor_util", "tensorboard")
    scalars: dict[str, list[dict[str, float]]] = {}
    size = 0
    for record in loader.RawEventFileLoader(str(path)).Load():
        size += len(record) + 16  # with its length and two checksums
        event = loader.event_pb2.Event.FromString(record)
        for entry in event.summary.value:
            if entry.HasField("simple_value"):
                value = entry.simple_value
            elif entry.HasField("tensor") and not entry.tensor.tensor_shape.dim and not entry.tensor.string_val:
                value = float(tensors.make_ndarray(entry.tensor))
            else:
                continue
            scalars.setdefault(entry.tag, []).append({"step": event.step, "value": value})
    if size < path.stat().st_size:  # TensorBoard stops there in silence
        raise InputError(f"truncated or damaged after {size:,} bytes; if the run is still writing, wait for it")
    return scalars


def wandb(path: Path) -> list[dict[str, object]]:
    """The rows of the run's history."""
    record_type = optional("wandb.proto.wandb_internal_pb2", "wandb").Record
    records = map(record_type.FromString, _wandb_records(path.read_bytes()))
    return [
        {"/".join(item.nested_key) or item.key: json.loads(item.value_json) for item in record.history.item}
        for record in records
        if record.HasField("history")
    ]


def _wandb_records(data: bytes) -> Iterator[bytes]:
    """The file is a LevelDB log, for which wandb has no reader in Python."""
    position, record = _WANDB_HEADER, b""
    while position < len(data):
        if (room := _BLOCK - position % _BLOCK) < _FRAME.size:
            position += room
            continue
        checksum, length, part = _FRAME.unpack_from(data, position)
        start = position + _FRAME.size
        piece = data[start : start + length]
        if zlib.crc32(bytes([part]) + piece) != checksum:
            raise InputError(f"truncated or damaged after {position:,} bytes; if the run is still writing, wait for it")
        position, record = start + length, record + piece
        if part in (_WHOLE, _LAST):
            yield record
            record = b""
