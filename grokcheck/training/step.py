"""The network's passes for a stack of runs: row look-ups, three matrix products, and a gradient by hand.

Weights are (runs, rows, N): p rows for each operand, and then p for the read-out. Hidden units are
(runs, examples, N). Logits are (runs, p, examples), since with few classes the products are faster that way round.
"""

import math
from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from grokcheck.training.dropout import Dropout
from grokcheck.training.examples import Block
from grokcheck.training.products import linear
from grokcheck.training.recipe import POWERS, Recipe

_POWERS = {"linear": 1, "square": 2} | POWERS


class Gradient:
    """A call writes the gradient of each run's mean loss, at the weights as they then are, into `out`."""

    def __init__(self, weights: Tensor, data: list[Block], recipe: Recipe, out: Tensor) -> None:
        self._weights, self._data, self._recipe = weights, data, recipe
        self._read_out = weights[:, recipe.read_out :]
        self._out_inputs, self._out_read_out = out[:, : recipe.read_out], out[:, recipe.read_out :]
        self._minus_ones = weights.new_full(data[0].labels.shape, -1)  # no block is longer than the first
        scale = (2 / recipe.p if recipe.loss == "mse" else 1) / sum(block.size for block in data)
        power = _POWERS.get(recipe.activation, 1)
        self._input_scale, self._read_out_scale = weights.new_tensor([scale * power, scale])

    def __call__(self, dropout: Dropout | None = None) -> None:
        by_inputs, by_read_out = self._sums_over(self._data[0], dropout)
        for block in self._data[1:]:
            more_by_inputs, more_by_read_out = self._sums_over(block, dropout)
            by_inputs += more_by_inputs
            by_read_out += more_by_read_out
        torch.mul(by_inputs, self._input_scale, out=self._out_inputs)
        torch.mul(by_read_out, self._read_out_scale, out=self._out_read_out)

    def _sums_over(self, block: Block, dropout: Dropout | None) -> tuple[Tensor, Tensor]:
        """For the input weights and for the read-out, each short of its scale."""
        hidden, back_through = _activate(block.operands.sums(self._weights), self._recipe.activation)
        if dropout:
            kept = dropout(block.size)
            hidden = hidden * kept
        logits = linear(self._read_out, hidden)
        errors = logits if self._recipe.loss == "mse" else logits.softmax(dim=1)
        errors.scatter_add_(1, block.labels, self._minus_ones)  # less the one-hot target
        by_read_out = linear(errors, hidden.mT)
        del hidden  # the next product takes its place in the cache
        by_hidden = linear(errors.mT, self._read_out.mT)
        if dropout:
            by_hidden *= kept
        return block.readers.sums(back_through(by_hidden)), by_read_out


def score(snapshots: Sequence[Tensor], data: list[Block], recipe: Recipe) -> Tensor:
    """The mean loss and the accuracy at several weights, as (2, snapshots, runs).

    A tie is wrong, and no data gives NaN.
    """
    sums = snapshots[0].new_zeros((2, len(snapshots), len(snapshots[0])), dtype=torch.float64)
    loss, correct = sums
    for block in data:
        logits = torch.stack([_logits(weights, block, recipe) for weights in snapshots])
        labels = block.labels.expand(len(snapshots), -1, -1, -1)
        right = logits.gather(2, labels)
        best_wrong = logits.scatter_(2, labels, -math.inf).amax(2, keepdim=True)
        correct += (right > best_wrong).sum((2, 3))
        if recipe.loss == "mse":
            loss += logits.scatter_(2, labels, right - 1).square_().sum((2, 3)) / recipe.p
        else:
            loss += F.softplus(logits.logsumexp(2, keepdim=True) - right).sum((2, 3))  # a tiny one keeps its digits
    return sums / sum(block.size for block in data)


def _logits(weights: Tensor, block: Block, recipe: Recipe) -> Tensor:
    hidden, _ = _activate(block.operands.sums(weights), recipe.activation)
    return linear(weights[:, recipe.read_out :], hidden)


def _activate(z: Tensor, activation: str) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """The hidden units, and what takes a gradient at them back to z. Both may overwrite what they are given.

    For z^n the way back lacks the factor n, which is cheaper to apply once, to the sum over examples.
    """
    if activation == "relu":
        hidden = z.relu_()
        return hidden, lambda slope: torch.ops.aten.threshold_backward.grad_input(slope, hidden, 0, grad_input=slope)
    if activation == "gelu":
        return F.gelu(z), lambda slope: torch.ops.aten.gelu_backward.grad_input(slope, z, grad_input=slope)
    if activation == "linear":
        return z, lambda slope: slope
    one_power_lower = z
    for _ in range(_POWERS[activation] - 2):  # torch's own power is slow above the cube
        one_power_lower = one_power_lower * z
    return one_power_lower * z, lambda slope: slope.mul_(one_power_lower)
