"""Two-layer networks on one-hot operands, evaluated by row look-up."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from grokcheck.errors import InputError, integer
from grokcheck.networks.activations import activation_of
from grokcheck.support.backends import NUMPY, UNIT_ROUNDOFF, Array, Backend, Device, Floats, backend, numeric

MAX_OPERANDS = 6
MAX_INPUTS = 2**24  # of more than two operands, for work on every one
MAX_LOGITS = 2**28  # for callers who ask for the whole table
# Added to magnitudes in rounding bounds, so that the bounds also cover underflow.
UNDERFLOW_GUARD = 1e-90

# Each item is a range of a, and the logits of shape (rows, p, classes) for it against every b.
# Each further operand adds an axis of length p before the classes.
Blocks = Iterator[tuple[slice, Array]]


def whole_table(blocks: Blocks, p: int, classes: int, on: Backend, arity: int = 2) -> Floats:
    if p**arity * classes > MAX_LOGITS:
        raise InputError(f"the table has {p**arity * classes:,} logits, over the limit of {MAX_LOGITS:,}")
    table = np.empty((*[p] * arity, classes))
    for rows, logits in blocks:
        table[rows] = on.get(logits)
    return table


@dataclass(frozen=True, init=False, eq=False, repr=False)
class MLP:
    """logits = w_out @ activation(w_in @ x + b_in) + b_out, kept as a float64 copy.

    `w_in` is (N, 2p) for concatenated one-hots, or (N, p) where both operands share it.
    With more `operands` it is (N, operands * p). `activation` is a name, or an expression in z.
    `w_out` is (p, N). Give `p` only where `w_out` has rows for more than p classes.
    """

    w_in: Floats
    w_out: Floats
    b_in: Floats
    b_out: Floats
    activation: str
    p: int
    arity: int  # the number of operands

    def __init__(
        self,
        w_in: ArrayLike,
        w_out: ArrayLike,
        b_in: ArrayLike | None = None,
        b_out: ArrayLike | None = None,
        *,
        activation: str,
        p: int | None = None,
        operands: int = 2,
    ) -> None:
        first, second = numeric("w_in", w_in, 2), numeric("w_out", w_out, 2)
        classes, width = second.shape
        p = integer("p", classes if p is None else p, 2)
        arity = integer("operands", operands, 2, MAX_OPERANDS)
        if not width or classes < p or first.shape not in ((width, p), (width, arity * p)):
            raise InputError(
                f"w_out {second.shape} reads as {classes} classes and {width} neurons, so for p = {p} "
                f"w_in must be ({width}, {arity * p}) or ({width}, {p}), not {first.shape}"
            )
        arrays = {"w_in": first, "w_out": second}
        for name, bias, size in (("b_in", b_in, width), ("b_out", b_out, classes)):
            arrays[name] = np.zeros(size) if bias is None else numeric(name, bias, 1)
            if len(arrays[name]) != size:
                raise InputError(f"{name} must have {size} entries, not {len(arrays[name])}")
        vars(self).update({name: np.array(array, np.float64) for name, array in arrays.items()})
        vars(self).update(activation=activation_of(activation).name, p=p, arity=arity)

    def __repr__(self) -> str:
        more = f", operands={self.arity}" * (self.arity > 2)
        return f"MLP(p={self.p}, width={self.width}, activation={self.activation!r}{more})"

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

    def operands(self) -> tuple[Floats, ...]:
        """A (p, N) table for each operand. The rows of an input's operands add up to its pre-activations."""
        first, *rest = self._columns()
        return np.add(first.T, self.b_in, order="C"), *(np.ascontiguousarray(columns.T) for columns in rest)

    def _columns(self) -> list[Floats]:
        return [self.w_in] * self.arity if self.w_in.shape[1] == self.p else np.hsplit(self.w_in, self.arity)

    def at(self, *inputs: ArrayLike) -> Floats:
        """The logits of one input, or of arrays of them, with one argument for each operand."""
        summed = sum((table.T[np.asarray(x)] for table, x in zip(self._columns(), inputs, strict=True)), self.b_in)
        return np.asarray(activation_of(self.activation)(np, summed) @ self.w_out.T + self.b_out)

    def blocks(self, on: Backend = NUMPY) -> Blocks:
        xp, activation, p = on.xp, activation_of(self.activation), self.p
        if self.arity > 2 and p**self.arity > MAX_INPUTS:
            raise InputError(f"there are {p**self.arity:,} inputs, over the limit of {MAX_INPUTS:,}")
        first, *middle, last = map(on.put, self.operands())
        read_out, bias = on.put(self.w_out).T, on.put(self.b_out)
        size = max(self.width, self.classes)

        def leading(summed: Array) -> Iterator[Array]:
            """Each row of `summed` plus each choice of the middle operands, a block at a time."""
            for row, *choice in itertools.product(range(summed.shape[0]), *[range(p)] * (len(middle) - 1)):
                start = sum((table[x, :] for table, x in zip(middle, choice, strict=False)), summed[row, :])
                yield from (start + middle[-1][part, :] for part in on.row_blocks(p, p * size))

        def finish(summed: Array) -> Array:
            """The logits of each row of `summed` against every last operand."""
            logits = xp.reshape(activation(xp, summed[:, None, :] + last), (-1, self.width)) @ read_out
            logits += bias
            return logits

        for rows in on.row_blocks(p, p ** (self.arity - 1) * size):
            logits = xp.concat([finish(x) for x in leading(first[rows, :])]) if middle else finish(first[rows, :])
            yield rows, xp.reshape(logits, (-1, *[p] * (self.arity - 1), self.classes))

    def logits(self, *, device: Device = None) -> Floats:
        """The (p, p, classes) logits of every pair, with one more axis for each further operand."""
        on = backend(device)
        return whole_table(self.blocks(on), self.p, self.classes, on, self.arity)

    def largest_inputs(self) -> Floats:
        """(N,): a bound on the absolute value of each neuron's input."""
        return sum((_largest(columns, axis=1) for columns in self._columns()), np.abs(self.b_in))

    def magnitude(self, guard: float = UNDERFLOW_GUARD) -> float:
        """A bound on the sum of the absolute values of everything that is added into one logit."""
        with np.errstate(all="ignore"):
            hidden = activation_of(self.activation).reach(self.largest_inputs() + guard)
            return float(hidden @ (_largest(self.w_out, axis=0) + guard) + np.abs(self.b_out).max())

    def rounding(self, unit: float = UNIT_ROUNDOFF, guard: float = UNDERFLOW_GUARD) -> float:
        """A bound on the error of a difference of two logits, by default in float64; see docs/certificates.md."""
        return 4 * (self.width + 8 * self.arity) * unit * self.magnitude(guard)


def _largest(values: Floats, axis: int) -> Floats:
    """Absolute values, without a copy of the array."""
    return np.asarray(np.maximum(values.max(axis), -values.min(axis)))
