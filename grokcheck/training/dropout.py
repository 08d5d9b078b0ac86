"""Which hidden units a step drops. That depends on the run's seed, the step and the kind of device alone."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from grokcheck.training.recipe import Recipe


class Dropout:
    """For one step of a stack. Each call gives (runs, examples, N) factors, for the next so many examples."""

    def __init__(self, recipes: Sequence[Recipe], step: int, weights: Tensor) -> None:
        self._recipes, self._weights = recipes, weights
        self._bits = [np.random.SFC64([recipe.seed, 2, step]) for recipe in recipes]

    def __call__(self, examples: int) -> Tensor:
        kept = self._weights.new_empty((len(self._recipes), examples, self._weights.shape[2]))
        for factors, recipe, bits in zip(kept, self._recipes, self._bits, strict=True):
            if factors.is_cpu:  # where torch's generator would take longer than the rest of the step
                draws = bits.random_raw((examples, math.ceil(recipe.width / 2))).view(np.uint32)[:, : recipe.width]
                np.greater_equal(draws, int(recipe.dropout * 2**32), out=factors.numpy())
            else:
                generator = torch.Generator(factors.device).manual_seed(int(bits.random_raw()))
                factors.bernoulli_(1 - recipe.dropout, generator=generator)
            factors *= 1 / (1 - recipe.dropout)
        return kept
