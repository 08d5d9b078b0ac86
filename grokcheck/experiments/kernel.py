"""What the quadratic network would learn if its features never moved."""

import numpy as np

from grokcheck.support.backends import Floats
from grokcheck.training.recipe import Recipe


def tangent_kernel(shared: Floats, p: int, width: int) -> Floats:
    """The expected tangent kernel of one logit at initialisation, for pairs that share 0, 1 or 2 operands."""
    from_read_out = width * (4 + 2 * shared**2) / (2 * p) ** 2
    from_input_layer = 4 * shared**2 / (2 * p)
    return from_read_out + from_input_layer


def kernel_regression(recipe: Recipe) -> tuple[float, float]:
    """Training and held-out accuracy of interpolation with the tangent kernel."""
    task = recipe.task
    pairs, labels = recipe.data()
    every, trained = np.argwhere(task.domain), task.mask(pairs)[task.domain]
    shared = (every[:, None] == pairs).sum(axis=-1, dtype=float)
    gram = tangent_kernel(shared, task.p, recipe.width)
    logits = gram @ np.linalg.solve(gram[trained], np.eye(task.p)[labels])
    right = logits.argmax(axis=1) == task.table[task.domain]
    return float(right[trained].mean()), float(right[~trained].mean())
