"""Two-layer networks on one-hot operands, evaluated by row look-up."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from grokcheck.errors import InputError, integer, one_of
from grokcheck.networks.activations import ACTIVATIONS
from grokcheck.support.backends import NUMPY, UNIT_ROUNDOFF, Array, Backend, Device, Floats, backend, numeric

BLOCK = 2**19  # numbers in one block of work, so that it stays in cache
MAX_LOGITS = 2**28  # for callers who ask for the whole table
# Added to magnitudes in rounding bounds, so that the bounds also cover underflow.
UNDERFLOW_GUARD = 1e-90

# Each item is a range of a, and the logits of shape (rows, p, classes) for it against every b.
Blocks = Iterator[tuple[slice, Array]]


def row_blocks(rows: int, row_size: int) -> list[slice]:
    step = max(1, BLOCK // row_size)
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]


def whole_table(blocks: Blocks, p: int, classes: int, on: Backend) -> Floats:
    if p * p * classes > MAX_LOGITS:
        raise InputError(f"the table has {p * p * classes:,} logits, over the limit of {MAX_LOGITS:,}")
    table = np.empty((p, p, classes))
    for rows, logits in blocks:
        table[rows] = on.get(logits)
    return table


@dataclass(frozen=True, init=False, eq=False, repr=False)
class MLP:
    """logits = w_out @ activation(w_in @ x + b_in) + b_out, kept as a float64 copy.

    `w_in` is (N, 2p) for concatenated one-hots, or (N, p) where both operands share it.
    `w_out` is (p, N). Give `p` only where `w_out` has rows for more than p classes.
    """

    w_in: Floats
    w_out: Floats
    b_in: Floats
    b_out: Floats
    activation: str
    p: int

    def __init__(
        self,
        w_in: Any,
        w_out: Any,
        b_in: Any = None,
        b_out: Any = None,
        *,
        activation: str,
        p: int | None = None,
    ) -> None:
        first, second = numeric("w_in", w_in, 2), numeric("w_out", w_out, 2)
        classes, width = second.shape
        p = integer("p", classes if p is None else p, 2)
        if not width or classes < p or first.shape not in ((width, p), (width, 2 * p)):
            raise InputError(
                f"w_out {second.shape} reads as {classes} classes and {width} neurons, so for p = {p} "
                f"w_in must be ({width}, {2 * p}) or ({width}, {p}), not {first.shape}"
            )
        arrays = {"w_in": first, "w_out": second}
        for name, bias, size in (("b_in", b_in, width), ("b_out", b_out, classes)):
            arrays[name] = np.zeros(size) if bias is None else numeric(name, bias, 1)
            if len(arrays[name]) != size:
                raise InputError(f"{name} must have {size} entries, not {len(arrays[name])}")
        vars(self).update({name: np.array(array, np.float64) for name, array in arrays.items()})
        vars(self).update(activation=one_of("activation", activation, ACTIVATIONS), p=p)

    def __repr__(self) -> str:
        return f"MLP(p={self.p}, width={self.width}, activation={self.activation!r})"

    @property
    def width(self) -> int:
        return len(self.w_in)

    @property
    def classes(self) -> int:
        return len(self.w_out)

    @property
    def weights(self) -> dict[str, Floats]:
        return {"w_in": self.w_in, "w_out": self.w_out, "b_in": self.b_in, "b_out": self.b_out}

    @property
    def finite(self) -> bool:
        return all(np.isfinite(array).all() for array in self.weights.values())

    def operands(self) -> tuple[Floats, Floats]:
        """Two (p, N) tables whose rows a and b add up to the pre-activations of (a, b)."""
        first = np.add(self.w_in[:, : self.p].T, self.b_in, order="C")
        return first, np.ascontiguousarray(self.w_in[:, -self.p :].T)

    def at(self, *inputs: Any) -> Floats:
        """The logits of one input, or of arrays of them, with one argument for each operand."""
        summed = sum(table[index] for table, index in zip(self.operands(), inputs, strict=True))
        return np.asarray(ACTIVATIONS[self.activation](np, summed) @ self.w_out.T + self.b_out)

    def blocks(self, on: Backend = NUMPY) -> Blocks:
        xp, activation = on.xp, ACTIVATIONS[self.activation]
        first, second = map(on.put, self.operands())
        read_out, bias = on.put(self.w_out).T, on.put(self.b_out)
        for rows in row_blocks(self.p, self.p * max(self.width, self.classes)):
            hidden = activation(xp, first[rows, None, :] + second)
            logits = xp.reshape(hidden, (-1, self.width)) @ read_out
            logits += bias
            yield rows, xp.reshape(logits, (-1, self.p, self.classes))

    def logits(self, *, device: Device = None) -> Floats:
        """The (p, p, classes) logits of every pair."""
        on = backend(device)
        return whole_table(self.blocks(on), self.p, self.classes, on)

    def magnitude(self) -> float:
        """A bound on the sum of the absolute values of everything that is added into one logit."""
        halves = np.abs(self.w_in[:, : self.p]), np.abs(self.w_in[:, -self.p :])
        reach = halves[0].max(axis=1) + halves[1].max(axis=1) + np.abs(self.b_in) + UNDERFLOW_GUARD
        with np.errstate(all="ignore"):
            hidden = ACTIVATIONS[self.activation].reach(reach)
            return float(hidden @ (np.abs(self.w_out).max(axis=0) + UNDERFLOW_GUARD) + np.abs(self.b_out).max())

    def rounding(self) -> float:
        """A bound on the error of a difference of two logits from `blocks`; see docs/certificates.md."""
        return 4 * (self.width + 16) * UNIT_ROUNDOFF * self.magnitude()
