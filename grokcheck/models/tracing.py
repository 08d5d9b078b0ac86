"""Looks inside a module by watching the tensors that it computes, so that names do not matter."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.overrides import TorchFunctionMode

from grokcheck.errors import InputError
from grokcheck.models.probing import Caller
from grokcheck.networks.activations import ACTIVATIONS
from grokcheck.networks.mlp import MLP
from grokcheck.support.backends import Floats, host

DEPTH = 64  # tensors watched; an embedding or a first activation comes well before that
GRADIENT_SAMPLES = 256


class _Watch(TorchFunctionMode):
    """Passes each float tensor with one axis of the batch's length, and its index, through `visit`."""

    def __init__(self, batch: int, visit: Callable[[int, Tensor], Tensor]) -> None:
        super().__init__()
        self.batch, self.visit, self.count = batch, visit, 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        output = func(*args, **(kwargs or {}))
        if isinstance(output, Tensor) and output.is_floating_point() and output.shape.count(self.batch) == 1:
            self.count += 1
            return self.visit(self.count - 1, output)
        return output


@dataclass(frozen=True)
class Recovered:
    network: MLP
    tolerance: float  # how far the module's own rounding may take it from the network


class Trace:
    """One forward pass over the pairs (a, 0), the pairs (0, b) and some random pairs, in that order."""

    def __init__(self, caller: Caller) -> None:
        self.caller, self.p = caller, caller.p
        taken = {size for tensor in caller.module.parameters() for size in tensor.shape}
        self.batch = next(n for n in range(2 * self.p + 33, 2**31, 2) if n not in taken)
        self.rng = np.random.default_rng(0)
        self.a, self.b = self.rng.integers(self.p, size=(2, self.batch))
        self.a[: 2 * self.p] = np.r_[: self.p, np.zeros(self.p, int)]
        self.b[: 2 * self.p] = np.r_[np.zeros(self.p, int), : self.p]
        self.seen: list[NDArray[Any]] = []
        self._first_joint = DEPTH  # the first tensor that is not a sum of a part in a and a part in b

        def keep(index: int, tensor: Tensor) -> Tensor:
            if index < DEPTH and len(self.seen) < self._first_joint + 16:
                self.seen.append(host(self._rows(tensor)).copy())
                if index < self._first_joint and not self._additive(self.seen[-1]):
                    self._first_joint = index
            return tensor

        with np.errstate(all="ignore"), _Watch(self.batch, keep):
            output = caller.sequence(self.a, self.b)
        self.logits = np.roll(host(output[:, caller.position]), -caller.offset, axis=-1)

    @cached_property
    def _operands(self) -> list[tuple[int, NDArray[np.bool_]]]:
        """For a and for b: the first learned tensor that varies with it, and which of its features do."""
        found = []
        for rows in (slice(self.p), slice(self.p, 2 * self.p)):
            for index, values in enumerate(self.seen[: self._first_joint]):
                varies = np.ptp(values[rows], axis=0) != 0
                if varies.sum() > 1 and not np.isin(values[rows][:, varies], (0, 1, 2)).all():
                    found.append((index, varies))
                    break
        return found if len(found) == 2 else []

    def embedding(self) -> Floats | None:
        if not self._operands:
            return None
        index, features = self._operands[0]
        return self.seen[index][: self.p, features].astype(np.float64)

    def symmetricity(self) -> float | None:
        """The mean cosine between a random logit's gradients at the embeddings of a and of b."""
        if not self._operands:
            return None
        (first, of_a), (second, of_b) = self._operands
        if of_a.sum() != of_b.sum() or (first == second and (of_a & of_b).any()):
            return None
        leaves: dict[int, Tensor] = {}

        def tap(index: int, tensor: Tensor) -> Tensor:
            if index not in (first, second):
                return tensor
            leaves[index] = tensor.detach().requires_grad_()
            return leaves[index].clone()

        cosines = []
        for _ in range(-(-GRADIENT_SAMPLES // self.batch)):
            a, b, c = self.rng.integers(self.p, size=(3, self.batch))
            try:
                with torch.enable_grad():
                    with _Watch(self.batch, tap):
                        output = self.caller.sequence(a, b)
                    chosen = output[np.arange(self.batch), self.caller.position, c + self.caller.offset]
                    slopes = torch.autograd.grad(chosen.sum(), [leaves[first], leaves[second]])
            except (RuntimeError, InputError, KeyError):  # the module is not differentiable as called
                return None
            u, v = (host(self._rows(x))[:, of].astype(float) for x, of in zip(slopes, (of_a, of_b), strict=True))
            cosines.append((u * v).sum(1) / np.sqrt((u * u).sum(1) * (v * v).sum(1)))
        return float(np.nanmean(cosines)) if np.isfinite(cosines).any() else None

    def two_layer(self) -> Recovered | None:
        """A network that reproduces the logits of the traced pairs, if the module has that form."""
        for index, inputs, activation, scale in self._activations():
            hidden = self.seen[index]
            read_out, bias = self._read_out(index)
            first, second = inputs[: self.p], inputs[self.p : 2 * self.p] - inputs[0]
            shift = (first.mean(axis=0) - second.mean(axis=0)) / 2  # the split with the least norm
            w_in = np.vstack([first - shift, second + shift]).T
            network = MLP(w_in, scale * read_out, None, bias, activation=activation, p=self.p)
            summed = np.abs(hidden) @ np.abs(read_out).T + np.abs(bias)
            tolerance = min(16 * self.caller.epsilon * summed.max(), 0.05 * np.abs(self.logits).max())
            if np.abs(hidden @ read_out.T + bias - self.logits).max() <= tolerance:
                return Recovered(network, float(tolerance))
        return None

    def _activations(self) -> list[tuple[int, Floats, str, float]]:
        """Each joint tensor that is a multiple of a known activation of one of the last additive ones."""
        joint, found = self._first_joint, []
        for inputs in self.seen[:joint][:-5:-1]:
            later = [i for i in range(joint, len(self.seen)) if self.seen[i].shape == inputs.shape]
            for name, activation in ACTIVATIONS.items() if later else ():
                expected = activation(np, inputs[-32:].astype(np.float64))
                for index in later:
                    actual = self.seen[index][-32:]
                    scale = float(np.vdot(expected, actual) / np.vdot(expected, expected))
                    if self._within(actual - scale * expected, actual):
                        found.append((index, inputs.astype(np.float64), name, scale))
                        break
            if found:
                break
        return found

    def _read_out(self, index: int) -> tuple[Floats, Floats]:
        """What follows a tensor, taken as affine: overwrite it with zero and with unit vectors."""
        width = self.seen[index].shape[1]
        height = 2.0 ** np.ceil(np.log2(np.abs(self.seen[index]).max()))
        outputs = []
        for start in range(-1, width, self.batch):

            def overwrite(current: int, tensor: Tensor, start: int = start) -> Tensor:
                if current == index:
                    units = np.eye(self.batch, width, start, np.float32) * height
                    target = tensor.movedim(tensor.shape.index(self.batch), 0)
                    target.copy_(torch.from_numpy(units).reshape(target.shape))
                return tensor

            with _Watch(self.batch, overwrite):
                outputs.append(self.caller.sequence(self.a, self.b))
        logits = np.concatenate([host(x[:, self.caller.position]) for x in outputs]).astype(np.float64)
        logits = np.roll(logits[: width + 1], -self.caller.offset, axis=1)
        return (logits[1:] - logits[0]).T / height, logits[0]

    def _rows(self, tensor: Tensor) -> Tensor:
        return tensor.movedim(tensor.shape.index(self.batch), 0).reshape(self.batch, -1)

    def _additive(self, values: NDArray[Any]) -> bool:
        rest = slice(2 * self.p, None)
        return self._within(values[self.a[rest]] + values[self.p + self.b[rest]] - values[0] - values[rest], values)

    def _within(self, error: NDArray[Any], values: NDArray[Any]) -> bool:
        tolerance = max(4 * self.caller.epsilon, 1e-5)
        return bool(np.abs(error).max(initial=0) <= tolerance * np.abs(values).max(initial=0))
