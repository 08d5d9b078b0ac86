"""A quadratic network with zero loss for any group's product.

The identity's indicator is a weighted sum of characters. A character at a b c^-1 is the sum over i, j and k of
r(a)_ij r(b)_jk r(c)_ik, and each product x y is ((x + y)^2 - (x - y)^2) / 4: two neurons.
"""

import numpy as np

from grokcheck.algebra.task import Task
from grokcheck.errors import InputError
from grokcheck.networks.mlp import MAX_LOGITS, MLP
from grokcheck.support.backends import Floats


class ExactNetwork(MLP):
    """An `MLP` that knows its task."""

    task: Task

    def to_mlp(self) -> MLP:
        return MLP(self.w_in, self.w_out, activation=self.activation)

    def mse(self) -> float:
        """The mean squared error against the one-hot, over the pairs that count and every class."""
        total, hot = 0.0, np.eye(self.p)
        for rows, logits in self.blocks():
            total += float(np.square(logits - hot[self.task.table[rows]])[self.task.domain[rows]].sum())
        return total / (int(self.task.domain.sum()) * self.p)


def exact_network(task: Task) -> ExactNetwork:
    frame = task.frame
    if frame is None or task.operands != 2:
        raise InputError(f"{task!r} is no group's product of two operands, so it has no exact network")
    if (frame.elements(np.argwhere(task.domain)) < 0).any():
        raise InputError(f'{task!r} is a group\'s product only on the units; give domain="units"')
    group = frame.group
    if 6 * task.p * np.sum(group.sizes**1.5) > MAX_LOGITS / 4:
        raise InputError(f"the exact network for {task!r} has over {MAX_LOGITS // 4:,} weights")
    parts = [_neurons(np.ones((group.order, 1, 1)), 1)]
    parts += [_neurons(group.representation(index), int(size)) for index, size in enumerate(group.sizes)]
    first, second, read_out = (np.hstack(layers) for layers in zip(*parts, strict=True))
    w_in, w_out = np.zeros((2 * task.p, first.shape[1])), np.zeros((task.p, first.shape[1]))
    w_in[frame.tokens[0]], w_in[task.p + frame.tokens[1]], w_out[frame.classes] = first, second, read_out
    network = ExactNetwork(w_in.T, w_out, activation="square")
    vars(network)["task"] = task
    return network


def _neurons(matrices: Floats, size: int) -> tuple[Floats, Floats, Floats]:
    """(order, 2 d^3) weights for a, for b and for the read-out, from a representation of a component of this size."""
    order, degree, _ = matrices.shape
    i, j, k = np.indices((degree,) * 3).reshape(3, -1)
    x, y, read_out = matrices[:, i, j], matrices[:, j, k], matrices[:, i, k] * size / (4 * order * degree)
    return np.hstack([x, x]), np.hstack([y, -y]), np.hstack([read_out, -read_out])
