"""AdamW, or gradient descent with momentum, as in torch.optim but with settings for each run of a stack."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from grokcheck.training.recipe import Recipe

BETA2, EPSILON = 0.98, 1e-8


class _Settings(NamedTuple):
    rate: float
    decay: float
    beta: float


class _Group(NamedTuple):
    """Views of the rows that share their settings."""

    weights: list[Tensor]
    slopes: list[Tensor]
    first_moments: list[Tensor]
    second_moments: list[Tensor]


class Optimiser:
    """Changes `weights` and their two `moments` in place, from the gradient that is written into `slope`.

    It calls the kernels behind torch.optim, whose classes take a second to import and add half to a small step.
    """

    def __init__(self, recipes: Sequence[Recipe], weights: Tensor, moments: Tensor) -> None:
        self.slope = torch.empty_like(weights)
        self._adaptive = recipes[0].optimizer == "adamw"
        self._step = torch.zeros((), dtype=torch.float32, device=weights.device)
        self._groups: dict[_Settings, _Group] = {}
        layers = [
            (_Settings(rate, recipe.decay, recipe.beta), rows)
            for recipe in recipes
            for rate, rows in zip(recipe.rates, (recipe.read_out, recipe.p), strict=True)
        ]
        start = 0
        for settings, neighbours in itertools.groupby(layers, key=lambda layer: layer[0]):
            end = start + sum(rows for _, rows in neighbours)
            group = self._groups.setdefault(settings, _Group([], [], [], []))
            for views, whole in zip(group, (weights, self.slope, *moments), strict=True):
                views.append(whole.view(-1, weights.shape[2])[start:end])
            start = end

    def update(self, step: int) -> None:
        """Take step number `step`, counted from 1."""
        self._step.fill_(step)
        for settings, group in self._groups.items():
            if self._adaptive:
                self._adamw(settings, group)
            else:
                self._descend(settings, group)

    def _adamw(self, settings: _Settings, group: _Group) -> None:
        torch._fused_adamw_(
            *group,
            max_exp_avg_sqs=[],
            state_steps=[self._step] * len(group.weights),
            lr=settings.rate,
            beta1=settings.beta,
            beta2=BETA2,
            weight_decay=settings.decay,
            eps=EPSILON,
            amsgrad=False,
            maximize=False,
        )

    def _descend(self, settings: _Settings, group: _Group) -> None:
        torch._foreach_add_(group.slopes, group.weights, alpha=settings.decay)
        torch._foreach_mul_(group.first_moments, settings.beta)
        torch._foreach_add_(group.first_moments, group.slopes)
        torch._foreach_add_(group.weights, group.first_moments, alpha=-settings.rate)
