"""The torch modules that layouts are built from. They take their weights as given, and initialise nothing."""

from collections.abc import Callable
from functools import partial
from typing import Any

import array_api_compat.torch
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grokcheck.networks.activations import activation_of
from grokcheck.readers.checkpoints import Weights

Function = Callable[[Tensor], Tensor]
_ACTIVATIONS: dict[str, Function] = {
    "relu": F.relu,
    "gelu": F.gelu,
    "gelu-tanh": partial(F.gelu, approximate="tanh"),
    "silu": F.silu,
    "square": torch.square,
}


def activation(name: str) -> Function:
    return _ACTIVATIONS.get(name) or (lambda z: activation_of(name)(array_api_compat.torch, z))


def parameter(array: Weights) -> nn.Parameter:
    return nn.Parameter(torch.from_numpy(np.array(array, order="C")), requires_grad=False)


def in_one_precision(module: nn.Module) -> nn.Module:
    """float64 if any weight was saved so, and otherwise float32."""
    return module.double() if any(x.dtype == torch.float64 for x in module.parameters()) else module.float()


class Lookup(nn.Embedding):
    def __init__(self, table: Weights) -> None:
        super().__init__(len(table), table.shape[1], _weight=parameter(table), _freeze=True)


class Affine(nn.Module):
    def __init__(self, weight: Weights, bias: Weights | None = None) -> None:
        """`weight` is (outputs, inputs)."""
        super().__init__()
        self.weight, self.bias = parameter(weight), None if bias is None else parameter(bias)

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight, self.bias)


class Norm(nn.Module):
    def __init__(self, rms: bool, eps: float, weight: Weights | None, bias: Weights | None) -> None:
        super().__init__()
        self.rms, self.eps = rms, eps
        self.weight, self.bias = (None if x is None else parameter(x) for x in (weight, bias))

    def forward(self, x: Tensor) -> Tensor:
        if not self.rms:
            return F.layer_norm(x, x.shape[-1:], self.weight, self.bias, self.eps)
        scaled = F.rms_norm(x, x.shape[-1:], self.weight, self.eps)
        return scaled if self.bias is None else scaled + self.bias


class Dense(nn.Module):
    """A layer of neurons."""

    def __init__(self, linear: Affine, name: str) -> None:
        super().__init__()
        self.linear, self.activation = linear, activation(name)

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(self.linear(x))


class Perceptron(nn.Module):
    """A table for each token, whose rows add up to the first layer's pre-activations, and then dense layers."""

    def __init__(self, tables: list[Weights], layers: list[Affine], name: str) -> None:
        super().__init__()
        self.embed, self.activation = nn.ModuleList(map(Lookup, tables)), activation(name)
        self.layers, self.unembed = nn.Sequential(*(Dense(x, name) for x in layers[:-1])), layers[-1]

    def forward(self, tokens: Tensor) -> Any:
        first, *rest = (table(column) for table, column in zip(self.embed, tokens.T, strict=True))
        return self.unembed(self.layers(self.activation(sum(rest, first))))
