"""What the logit metrics need, gathered in the model's one pass without holding p^3 numbers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from grokcheck.algebra.task import Basis
from grokcheck.networks.mlp import Blocks
from grokcheck.support.backends import Backend

KEPT = 2**21  # logits; enough for every pair up to p = 128


class Digest:
    """Logits in the task's basis, indexed by x, by the right class s = x + y, and by class."""

    def __init__(self, basis: Basis) -> None:
        self.basis, order = basis, basis.order
        self.by_sum = np.zeros((order, order))  # the mean over x
        self.kept: dict[int, NDArray[Any]] = {}  # evenly spaced values of x

    def watch(self, blocks: Blocks, on: Backend) -> Blocks:
        basis, order = self.basis, self.basis.order
        place = {int(a): x for x, a in enumerate(basis.a)}
        every = -(-(order**3) // KEPT)
        in_order = np.array_equal(basis.c, np.arange(order))
        twice = np.concatenate([basis.b, basis.b])
        for rows, block in blocks:
            for a, logits in zip(range(rows.start, rows.stop), on.get(block), strict=True):
                if (x := place.get(a)) is not None:
                    sheared = logits[twice[order - x : 2 * order - x]]
                    sheared = sheared[:, :order] if in_order else sheared[:, basis.c]
                    self.by_sum += sheared
                    if x % every == 0:
                        self.kept[x] = sheared
            yield rows, block
        self.by_sum /= order
