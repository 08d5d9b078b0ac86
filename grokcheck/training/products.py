"""The matrix products of a training step, each sent to the library that is fastest for it."""

import torch
from torch import Tensor

# Torch sends a CPU's products to MKL, which leaves half of an AMD processor unused. It also ships oneDNN, which
# uses all of any processor, but takes 10 microseconds to start. The operator is the one that torch.compile emits.
_ONEDNN = getattr(torch.ops.mkldnn, "_linear_pointwise", None)
ONEDNN_FROM = 2**20  # multiplications in one run's product


def product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right`, for (runs, m, k) and (runs, k, n)."""
    runs, m, k = left.shape
    large = m * k * right.shape[2] >= ONEDNN_FROM
    if not (large and _ONEDNN and left.is_cpu and left.dtype == torch.float32):
        return torch.bmm(left, right)
    left, right = left.contiguous(), right.mT
    each = [_ONEDNN.default(left[run], right[run], None, "none", [], "") for run in range(runs)]
    return each[0][None] if runs == 1 else torch.stack(each)
