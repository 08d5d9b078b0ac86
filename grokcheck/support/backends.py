"""Where arrays live. Code that is written against the array API runs on any `Backend`."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from grokcheck.errors import InputError

if TYPE_CHECKING:
    import torch

Array = Any  # an array of any backend
Floats = NDArray[np.float64]
Complexes = NDArray[np.complex128]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

UNIT_ROUNDOFF = 2.0**-53
# Numbers in one block of work. A CPU's should stay in cache. A GPU's should dwarf the cost of launching a kernel.
CPU_BLOCK, GPU_BLOCK = 2**19, 2**25


@dataclass(frozen=True)
class Backend:
    """An array namespace and one of its devices."""

    name: str
    xp: ModuleType
    device: object = None  # as the namespace names it
    block: int = CPU_BLOCK

    def row_blocks(self, rows: int, row_size: int) -> list[slice]:
        """As many whole rows at a time as make a block, and at least one."""
        step = max(1, self.block // row_size)
        return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]

    def put(self, values: NDArray[Any]) -> Array:
        return self.xp.asarray(np.require(values, requirements=["C", "W"]), device=self.device)

    def get(self, values: Array) -> NDArray[Any]:
        return host(values)

    def get_together(self, arrays: Sequence[Array]) -> Sequence[NDArray[Any]]:
        """Arrays of one shape and type, in one transfer, since each makes the host wait for the device."""
        return arrays if self.xp is np else list(self.get(self.xp.stack(list(arrays))))

    def replaced(self, rows: Array, columns: Array, value: float) -> Array:
        """A copy of an (n, m) array with one entry of each row replaced, at the (n, 1) `columns`."""
        if self.xp is not np:  # the array API has no scatter
            return self.xp.where(self.xp.arange(rows.shape[1], device=self.device) == columns, value, rows)
        copy = rows.astype(np.result_type(rows, value), order="C")
        copy[np.arange(len(copy)), columns[:, 0]] = value
        return copy


NUMPY = Backend("numpy", np)
Device: TypeAlias = "str | torch.device | None"  # None and "numpy" are the same


def backend(device: "Device | Backend") -> Backend:
    """NumPy for None or "numpy", otherwise torch on that device. A missing device is an error."""
    if isinstance(device, Backend):
        return device
    if device is None or device == "numpy":
        return NUMPY
    found = torch_device(device)
    if found.type == "mps":
        raise InputError("grokcheck needs float64, which MPS lacks; use device='cpu'")
    import array_api_compat.torch

    return Backend(str(found), array_api_compat.torch, found, CPU_BLOCK if found.type == "cpu" else GPU_BLOCK)


def backend_beside(module_device: "torch.device", asked: Device) -> Backend:
    """For float64 work on a module's weights: its own GPU, or the device asked for. MPS has no float64."""
    is_default = asked is None or asked == "numpy"
    if module_device.type == "cuda" or (not is_default and module_device.type != "mps"):
        return backend(module_device)
    return NUMPY


def torch_device(device: Device) -> "torch.device":
    import torch

    try:
        found = torch.device("cpu" if device is None or device == "numpy" else device)
        torch.empty(0, device=found)
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"device {str(device)!r} is not available here: {reason}") from error
    return found


def available() -> list[str]:
    """The name of every backend that this machine has."""
    import torch

    return ["numpy", "cpu", *(["cuda"] if torch.cuda.is_available() else [])]


def is_tensor(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def host(values: Any) -> NDArray[Any]:
    """Any array, tensor or nested list as a NumPy array. Narrow floats widen exactly to float32."""
    if is_tensor(values):
        narrow = values.is_floating_point() and values.element_size() < 4
        values = (values.float() if narrow else values).numpy(force=True)
    try:
        return np.asarray(values)
    except (ValueError, TypeError) as error:
        raise InputError(f"expected an array of numbers: {error}") from error


def numeric(name: str, values: object, ndim: int) -> NDArray[Any]:
    """`host`, for a real array that must have `ndim` axes."""
    array = host(values)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}")
    if array.ndim != ndim:
        raise InputError(f"{name} must have {ndim} {'axis' if ndim == 1 else 'axes'}, not shape {array.shape}")
    return array


def whole(name: str, values: NDArray[Any]) -> Ints:
    """The array as int64, where that changes no value."""
    if values.dtype.kind == "f" and not np.all((values == np.round(values)) & (np.abs(values) < 2.0**53)):
        raise InputError(f"{name} must hold whole numbers")
    return values.astype(np.int64)
