"""One full-batch step for a stack of runs: row look-ups, three matrix products, a gradient by hand."""

import math
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.grad import conv2d_weight

from grokcheck.support.backends import Ints
from grokcheck.training.recipe import POWERS, Recipe

BLOCK = 2**20  # hidden activations in one block, so that they stay in cache
BETA2, EPSILON = 0.98, 1e-8
# On a CPU, torch's matmul goes to MKL, which runs at half speed on AMD processors. So a product of this
# many multiplications is run as a 1x1 convolution, which goes to oneDNN, and any other goes to NumPy.
CONVOLUTION_FROM = 2**23


class Block:
    """The same number of examples from each run, indexed for look-ups in both directions."""

    def __init__(self, pairs: Ints, labels: Ints, p: int, device: torch.device) -> None:
        runs, self.size = labels.shape
        operands = pairs.shape[-1]
        height = (operands + 1) * p  # of one run's weights
        rows = (pairs + p * np.arange(operands) + height * np.arange(runs)[:, None, None]).reshape(-1, operands)
        order = np.argsort(rows.ravel(), kind="stable")
        starts = np.searchsorted(rows.ravel()[order], np.arange(runs * height))
        self.rows, self.readers, self.starts, self.labels = (
            torch.from_numpy(x).to(device) for x in (rows, order // operands, starts, labels[:, None, :].copy())
        )
        self.minus_one = torch.full(self.labels.shape, -1.0, device=device)


def blocks(pairs: Ints, labels: Ints, recipe: Recipe, device: torch.device) -> list[Block]:
    """Split (runs, n, operands) inputs. The split does not depend on the number of runs, nor does dropout."""
    size = labels.shape[1]
    count = min(size, math.ceil(size * max(recipe.width, recipe.p) / BLOCK))
    parts = np.array_split(np.arange(size), count) if size else []
    return [Block(pairs[:, part], labels[:, part], recipe.p, device) for part in parts]


def gradient(weights: Tensor, data: list[Block], recipe: Recipe, keep: Sequence[Tensor] = ()) -> Tensor:
    """The gradient of each run's mean loss. `weights` is (runs, rows, N); `keep` scales each block's
    hidden units, for dropout."""
    p, width, split = recipe.p, recipe.width, recipe.read_out
    read_out = weights[:, split:]
    total = None
    for index, block in enumerate(data):
        inputs, hidden = _hidden(weights, block, recipe.activation)
        if keep:
            hidden = hidden * keep[index]
        errors = _logits(read_out, hidden)
        if recipe.loss == "cross-entropy":
            errors = errors.softmax(dim=1)
        errors.scatter_add_(1, block.labels, block.minus_one.to(errors.dtype))
        by_read_out, back = _backward(errors, read_out, hidden)
        if keep:
            back *= keep[index]
        if recipe.activation == "square":
            back *= inputs  # the factor of 2 is applied once, below
        elif recipe.activation == "relu":
            back *= hidden.sign_()
        elif recipe.activation == "gelu":
            back = torch.ops.aten.gelu_backward(back, inputs)
        elif power := POWERS.get(recipe.activation):
            back *= power * inputs ** (power - 1)
        part = F.embedding_bag(block.readers, back.reshape(-1, width), block.starts, mode="sum").view_as(weights)
        part[:, split:] = by_read_out
        total = part if total is None else total.add_(part)
    assert total is not None
    if recipe.activation == "square":
        total[:, :split] *= 2
    return total.mul_((2 / p if recipe.loss == "mse" else 1) / sum(block.size for block in data))


def score(weights: Tensor, data: list[Block], recipe: Recipe) -> Tensor:
    """Each run's mean loss and accuracy, as (2, runs). A tie is wrong, and no data gives NaN."""
    sums = weights.new_zeros((2, len(weights)), dtype=torch.float64)
    for block in data:
        logits = _logits(weights[:, recipe.read_out :], _hidden(weights, block, recipe.activation)[1])
        right = logits.gather(1, block.labels)
        if recipe.loss == "mse":
            sums[0] += logits.scatter_(1, block.labels, right - 1).square().sum((1, 2)) / recipe.p
        else:
            sums[0] += (logits.logsumexp(1, keepdim=True) - right).sum((1, 2))
        sums[1] += (right > logits.scatter_(1, block.labels, -math.inf).amax(1, keepdim=True)).sum((1, 2))
    return sums / sum(block.size for block in data)


class Optimiser:
    """AdamW, or gradient descent with momentum, as in torch.optim but with settings for each run."""

    def __init__(self, recipes: Sequence[Recipe], moments: Tensor) -> None:
        p, self.adaptive = recipes[0].p, recipes[0].optimizer == "adamw"
        self.first, self.second = moments
        rates = np.repeat([recipe.rates for recipe in recipes], [recipes[0].read_out, p], axis=1)[:, :, None]
        decay, beta = np.array([[recipe.decay, recipe.beta] for recipe in recipes]).T[:, :, None, None]
        self.rates, self.decay, self.shrink, self.beta, self.fresh = (
            torch.from_numpy(x.copy()).to(moments) for x in (rates, decay, 1 - rates * decay, beta, 1 - beta)
        )

    def update(self, weights: Tensor, slope: Tensor, step: int) -> None:
        """Take step number `step`, counted from 1. `slope` is overwritten."""
        if not self.adaptive:
            self.first.mul_(self.beta).add_(slope.addcmul_(weights, self.decay))
            weights.addcmul_(self.first, self.rates, value=-1)
            return
        root = math.sqrt(1 - BETA2**step)
        self.first.lerp_(slope, self.fresh)
        self.second.mul_(BETA2).addcmul_(slope, slope, value=1 - BETA2)
        direction = torch.div(self.first, torch.sqrt(self.second, out=slope).add_(EPSILON * root), out=slope)
        weights.mul_(self.shrink).addcmul_(direction, self.rates / (1 - self.beta**step), value=-root)


def _hidden(weights: Tensor, block: Block, activation: str) -> tuple[Tensor, Tensor]:
    runs, _, width = weights.shape
    inputs = F.embedding_bag(block.rows, weights.view(-1, width), mode="sum").view(runs, -1, width)
    if activation == "square":
        return inputs, inputs * inputs
    if activation in POWERS:
        return inputs, inputs ** POWERS[activation]
    if activation == "gelu":
        return inputs, F.gelu(inputs)
    return inputs, inputs.relu_() if activation == "relu" else inputs


def _by_convolution(read_out: Tensor, hidden: Tensor) -> bool:
    large = hidden.numel() * read_out.shape[1] >= CONVOLUTION_FROM
    threaded = hidden.is_cpu and torch.get_num_threads() > 1  # on one thread torch does not use oneDNN
    return large and threaded and len(hidden) == 1 and hidden.dtype == torch.float32


def _product(left: Tensor, right: Tensor) -> Tensor:
    return torch.from_numpy(left.numpy() @ right.numpy()) if left.is_cpu else torch.bmm(left, right)


def _logits(read_out: Tensor, hidden: Tensor) -> Tensor:
    """(runs, p, examples): with classes first, batched products run twice as fast at small p."""
    if _by_convolution(read_out, hidden):
        return F.conv2d(_image(hidden), read_out[0, :, :, None, None])[:, :, 0]
    return _product(read_out, hidden.mT)


def _backward(errors: Tensor, read_out: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
    """The gradients at the read-out and at the hidden units."""
    if _by_convolution(read_out, hidden):
        kernel, image = read_out[0, :, :, None, None], _image(errors.mT)
        by_kernel = conv2d_weight(_image(hidden), kernel.shape, image)  # type: ignore[no-untyped-call]
        return by_kernel[None, :, :, 0, 0], F.conv_transpose2d(image, kernel)[:, :, 0].mT
    return _product(errors, hidden), _product(errors.mT, read_out)


def _image(rows: Tensor) -> Tensor:
    """(1, n, channels) as a channels-last image of n pixels, without a copy."""
    return rows.contiguous()[None].permute(0, 3, 1, 2)
