"""Finds a module's embedding: the first learned tensor that varies with an operand."""

import contextlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from grokcheck.algebra.task import Task
from grokcheck.errors import InputError
from grokcheck.models.probing import Caller
from grokcheck.models.tracing.graph import batch_size
from grokcheck.models.tracing.watching import Batching, Call, Finished, Key, Watch
from grokcheck.support.backends import Floats, Mask, host

GRADIENT_SAMPLES = 128


@dataclass(frozen=True, eq=False)
class Embedded:
    """Where one operand's embedding is computed."""

    key: Key
    batching: Batching
    features: Mask
    rows: Floats  # (p, d)


def find_embeddings(caller: Caller, task: Task) -> list[Embedded]:
    """For a and for b; or none, where the operands are combined before anything is learnt of each.

    The batch holds every a, then every b, with the other operands fixed, and then some drawn pairs.
    """
    p, size, rng = task.p, batch_size(caller, 2 * task.p + 9), np.random.default_rng(0)
    batch = task.draw(1, rng).repeat(size, axis=0)
    fixed, drawn = batch[0].copy(), task.draw(size - 2 * p, rng)[:, :2]
    batch[:p, 0], batch[p : 2 * p, 1], batch[2 * p :, :2] = np.arange(p), np.arange(p), drawn
    found: dict[int, Embedded] = {}

    def look(key: Key, call: Call) -> Any:
        output = call.run()
        if not (isinstance(output, Tensor) and output.is_floating_point() and output.shape.count(size) == 1):
            return output
        batching = Batching(output.shape.index(size), 1, True)
        values = host(batching.rows(output).flatten(1))
        joint = values[drawn[:, 0]] + values[p + drawn[:, 1]] - values[fixed[0]] - values[2 * p :]
        if not np.abs(joint).max() <= max(4 * caller.epsilon, 1e-5) * np.abs(values).max():
            raise Finished
        for operand in {0, 1} - found.keys():
            rows = values[operand * p : (operand + 1) * p]
            varies = np.ptp(rows, axis=0) != 0
            if varies.sum() > 1 and not np.isin(rows[:, varies], (0, 1, 2)).all():
                found[operand] = Embedded(key, batching, varies, rows[:, varies].astype(np.float64))
        if len(found) == 2:
            raise Finished
        return output

    arguments = caller.arguments(batch)
    with contextlib.suppress(Finished, InputError), Watch(look):  # a token outside the domain may not exist
        caller.raw(arguments)
    return [found[0], found[1]] if len(found) == 2 else []


def symmetricity(caller: Caller, task: Task, first: Embedded, second: Embedded) -> float | None:
    """The mean cosine between a drawn logit's gradients at the embeddings of a and of b."""
    overlap = first.key == second.key and (first.features & second.features).any()
    if overlap or first.rows.shape != second.rows.shape:
        return None
    leaves: dict[Key, Tensor] = {}

    def tap(key: Key, call: Call) -> Any:
        if key not in (first.key, second.key):
            return call.run()
        leaves[key] = call.run().detach().requires_grad_()
        return leaves[key].clone()

    rng = np.random.default_rng(0)
    arguments = caller.arguments(task.draw(GRADIENT_SAMPLES, rng))
    classes = rng.choice(caller.numbering.classes, GRADIENT_SAMPLES)
    try:
        with torch.enable_grad():
            with Watch(tap):
                output = caller.raw(arguments)
            chosen = caller.answer(output)[np.arange(GRADIENT_SAMPLES), classes]
            slopes = torch.autograd.grad(chosen.sum(), [leaves[first.key], leaves[second.key]])
    except (RuntimeError, InputError, KeyError):  # the module is not differentiable as called
        return None
    u, v = (
        host(at.batching.rows(slope).flatten(1))[:, at.features].astype(float)
        for slope, at in zip(slopes, (first, second), strict=True)
    )
    cosines = (u * v).sum(1) / np.sqrt((u * u).sum(1) * (v * v).sum(1))
    return float(np.nanmean(cosines)) if np.isfinite(cosines).any() else None
