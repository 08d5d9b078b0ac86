"""The matrix products of a training step, each sent to the library that is fastest for it."""

from typing import Any

import torch
from torch import Tensor

# Torch sends a CPU's products to MKL, which runs at half speed on recent AMD processors. It also ships oneDNN, which
# does not, but takes 10 microseconds to start. The operator is the one that torch.compile emits for a linear layer.
_ONEDNN: Any = getattr(torch.ops.mkldnn, "_linear_pointwise", None)
ONEDNN_FROM = 2**20  # multiplications in one run's product


def linear(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right.mT`, for (runs, m, k) and (runs, n, k)."""
    runs, m, k = left.shape
    large = m * k * right.shape[1] >= ONEDNN_FROM
    if not (large and _ONEDNN and left.is_cpu and left.dtype == torch.float32):
        return torch.bmm(left, right.mT)
    if runs == 1:
        return _by_onednn(left.contiguous(), right[0])
    return torch.stack(list(map(_by_onednn, left.contiguous(), right)))


def _by_onednn(left: Tensor, right: Tensor) -> Tensor:
    product: Tensor = _ONEDNN.default(left, right, None, "none", [], "")  # with no bias, and no activation
    return product
