"""What a run's history says of its weights."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from grokcheck.algebra.frame import Frame
from grokcheck.networks.waves import dominant_components, dominant_waves
from grokcheck.support.backends import NUMPY, Floats, backend
from grokcheck.training.examples import Block
from grokcheck.training.recipe import Recipe
from grokcheck.training.step import score


def measure(
    snapshots: Sequence[Tensor], train: list[Block], held_out: list[Block], recipe: Recipe
) -> dict[str, Floats]:
    """Every column but the step, each as (snapshots, runs), from a stack's weights at several steps."""
    weights = torch.stack(list(snapshots))
    norm = torch.linalg.vector_norm(weights, dim=(2, 3))
    scores = torch.cat([score(snapshots, train, recipe), score(snapshots, held_out, recipe), norm[None]])
    fourier = _fourier(weights.flatten(0, 1), recipe.task.frame).reshape(-1, *norm.shape)
    names = "train_loss", "train_acc", "test_loss", "test_acc", "weight_norm", "purity", "frequency_match", "phase_lock"
    return dict(zip(names, [*scores.numpy(force=True), *fourier], strict=True))


def _fourier(weights: Tensor, frame: Frame | None) -> Floats:
    """Purity, frequency match and phase lock, with neurons weighted by the product of their norms."""
    runs = len(weights)
    if frame is None:
        return np.full((3, runs), np.nan)
    on = NUMPY if weights.is_cpu else backend(weights.device)
    rows = on.xp.asarray(weights.transpose(0, 1).flatten(1))  # every run's neurons side by side
    if basis := frame.basis:
        layers = basis.a, basis.b + frame.p, basis.c + 2 * frame.p
        waves = dominant_waves([rows[on.put(layer)] for layer in layers], on)
        size, values = waves.size, [waves.purity, waves.matched, waves.lock]
    else:  # which has no phases
        found = dominant_components(on.get(rows), frame)
        size, values = found.size, [found.purity, found.matched, np.nan * found.size]
    sizes = size.reshape(runs, -1)
    return np.asarray((np.reshape(values, (3, runs, -1)) * sizes).sum(axis=-1) / sizes.sum(axis=-1))
