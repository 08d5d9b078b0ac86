"""Recovers the weights of a module that is one activation between two affine maps."""

import numpy as np

from grokcheck.algebra.task import Task
from grokcheck.models.model import Response, TwoLayer
from grokcheck.models.probing import Caller
from grokcheck.models.tracing.editing import respond
from grokcheck.models.tracing.sites import Traced
from grokcheck.networks.activations import ACTIVATIONS
from grokcheck.networks.mlp import MLP
from grokcheck.support.backends import Floats

DRAWN = 32  # pairs, beside those that the weights are read from


def recover(caller: Caller, site: Traced, task: Task) -> TwoLayer | None:
    """A network that reproduces the logits of some pairs. Whoever uses it must compare it on all the others.

    Rows (a, 0) and (0, b) give the first layer, and the gradients of each logit the second.
    """
    p, zeros = task.p, np.zeros(task.p, np.int64)
    drawn = np.random.default_rng(0).integers(p, size=(DRAWN, 2))
    pairs = np.concatenate([np.c_[np.arange(p), zeros], np.c_[zeros, np.arange(p)], drawn])
    logits = caller.logits(caller.raw(caller.arguments(pairs))).astype(np.float64)
    if (classes := logits.shape[1]) > len(pairs):
        return None
    one_class_a_row = np.eye(len(pairs), classes, dtype=np.float32)
    response = respond(caller, [site], pairs, one_class_a_row, logarithms=False)[site.name]
    read_out, hidden = response.slope[:classes].astype(np.float64), response.output.astype(np.float64)
    if not np.isfinite(read_out).all() or not (found := _activation(response, max(4 * caller.epsilon, 1e-5))):
        return None
    before, activation, scale = found
    first, second = before[:p], before[p : 2 * p] - before[0]
    shift = (first.mean(axis=0) - second.mean(axis=0)) / 2  # the split with the least norm
    bias = np.mean(logits - hidden @ read_out.T, axis=0)
    w_in = np.vstack([first - shift, second + shift]).T
    network = MLP(w_in, scale * read_out, None, bias, activation=activation, p=p)
    summed = np.abs(hidden) @ np.abs(read_out).T + np.abs(bias)
    tolerance = min(16 * caller.epsilon * summed.max(), 0.05 * np.abs(logits[:, :p]).max())
    own = scale * ACTIVATIONS[activation](np, first[drawn[:, 0]] + second[drawn[:, 1]]) @ read_out.T + bias
    return TwoLayer(network, None, float(tolerance)) if np.abs(own - logits[-DRAWN:]).max() <= tolerance else None


def _activation(response: Response, tolerance: float) -> tuple[Floats, str, float] | None:
    """An input of the site, and the known activation of which the output is a multiple."""
    actual = response.output[-DRAWN:]
    for before in response.inputs:
        for name, activation in ACTIVATIONS.items():
            expected = activation(np, before[-DRAWN:].astype(np.float64))
            scale = float(np.vdot(expected, actual) / np.vdot(expected, expected))
            if np.abs(actual - scale * expected).max() <= tolerance * np.abs(actual).max():
                return before.astype(np.float64), name, scale
    return None
