"""The corner of the table that pictures show."""

import math

import numpy as np

from grokcheck.algebra.frame import Frame
from grokcheck.models.model import Edit, Model, Values
from grokcheck.support.backends import Floats, Ints

SIDE = 128  # values of an operand, at most


def corner_of(frame: Frame) -> Ints:
    """The first values of a against the first of b, row by row. Further operands stand at the identity."""
    side, operands = min(frame.group.order, SIDE), len(frame.tokens)
    elements = np.full((side, side, operands), frame.group.identity)
    elements[..., 0], elements[..., 1] = np.indices((side, side))
    return frame.inputs(elements.reshape(-1, operands))


def tiles_of(model: Model, frame: Frame, layer: str, neurons: Ints) -> Floats:
    """(neurons, a, b): their first inputs on the corner."""
    rows: list[Values] = []

    def keep(index: int, values: Values) -> None:
        if index == 0:
            rows.append(values[:, neurons])

    inputs = corner_of(frame)
    for block in model.batches(inputs):
        model.logits(block, {layer: Edit(incoming=keep)})
    return np.concatenate(rows).T.reshape(len(neurons), math.isqrt(len(inputs)), -1).astype(np.float64)
