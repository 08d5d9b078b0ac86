"""Analytic networks: f(a, b, c) = (1/N) sum_j s(cos A_j + cos B_j) cos(C_j) / S, also for more operands."""

import math
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from grokcheck.errors import InputError
from grokcheck.networks.mlp import MAX_LOGITS, MLP, Blocks, whole_table
from grokcheck.networks.neuron import SIGNAL, SQUARE, TERMS, Neuron
from grokcheck.support.backends import NUMPY, UNIT_ROUNDOFF, Backend, Complexes, Device, Floats, Ints, backend


@dataclass(frozen=True, eq=False, repr=False)
class Analytic:
    """Neuron j has frequency `frequencies[j]` and input phases `phases[:, j]`, whose sum is the read-out's.

    It counts `weights[j]` times in the mean, where those are given. They are positive, and average 1.
    """

    p: int
    frequencies: Ints
    phases: Floats
    neuron: Neuron = SQUARE
    weights: Floats | None = None

    def __repr__(self) -> str:
        design = f", activation={self.neuron.activation!r}, operands={self.arity}" * (self.neuron != SQUARE)
        if self.width > 12 or self.weights is not None:
            return f"Analytic(p={self.p}, width={self.width}{design})"
        arrays = f"frequencies={self.frequencies.tolist()}, phases={self.phases.tolist()}"
        return f"construct({self.p}, {self.width}, {arrays}{design})"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Hypothesis and IPython would otherwise print the fields."""
        printer.text(repr(self))

    @property
    def width(self) -> int:
        return len(self.frequencies)

    @property
    def classes(self) -> int:
        return self.p

    @property
    def arity(self) -> int:
        return self.neuron.operands

    def to_mlp(self) -> MLP:
        if (self.arity + 1) * self.p * self.width > MAX_LOGITS:
            raise InputError(f"the dense form has over {MAX_LOGITS:,} weights")
        angles = 2 * np.pi * (np.outer(self.frequencies, np.arange(self.p)) % self.p) / self.p
        w_in = np.hstack([np.cos(angles + phase[:, None]) for phase in self.phases])
        scale = (1 if self.weights is None else self.weights) / (self.neuron.signal * self.width)
        w_out = scale * np.cos(angles + self.phases.sum(axis=0)[:, None]).T
        return MLP(w_in, w_out, activation=self.neuron.activation, operands=self.arity)

    @cached_property
    def _dense(self) -> MLP:
        return self.to_mlp()

    def rounding(self) -> float:
        return self._dense.rounding()

    def at(self, *inputs: ArrayLike) -> Floats:
        return self._dense.at(*inputs)

    def __call__(self, *inputs: ArrayLike) -> Floats:
        """The logits of one input, or of arrays of them, with one argument for each operand."""
        if len(inputs) != self.arity:
            raise InputError(f"this network takes {self.arity} operands, not {len(inputs)}")
        return self.at(*(np.asarray(operand) % self.p for operand in inputs))

    def blocks(self, on: Backend = NUMPY) -> Blocks:
        return self._dense.blocks(on)

    def logits(self, *, device: Device = None) -> Floats:
        """The (p, p, p) logits of every pair, with one more axis for each further operand."""
        on = backend(device)
        return whole_table(self.blocks(on), self.p, self.p, on, self.arity)

    def mse(self) -> float:
        """The mean over all logits of the squared error against the one-hot."""
        index, total = np.arange(self.p), 0.0
        for rows, errors in self.blocks():
            labels = reduce(np.add.outer, [index] * (self.arity - 1), index[rows]) % self.p
            errors -= labels[..., None] == index
            total += float(np.vdot(errors, errors))
        return total / float(self.p) ** (self.arity + 1)


@dataclass(frozen=True, eq=False, repr=False)
class Quadratic(Analytic):
    """The square with two operands, whose logits all lie in nine tables of length p."""

    def __post_init__(self) -> None:
        if self.neuron != SQUARE:
            raise InputError("the nine tables hold only the square with two operands")

    @cached_property
    def amplitudes(self) -> dict[tuple[int, int, int], Complexes]:
        """For each term, the neurons' complex amplitudes summed by frequency."""
        powers = []
        for unit in np.exp(1j * self.phases):
            square = unit * unit
            powers.append({-1: unit.conj(), -2: square.conj(), 0: 1.0, 1: unit, 2: square, 3: square * unit})
        amplitudes = {}
        for (alpha, beta, gamma), amplitude in TERMS.items():
            summed = np.zeros(self.p, np.complex128)
            waves = powers[0][alpha + gamma] * powers[1][beta + gamma]
            np.add.at(summed, self.frequencies, waves if self.weights is None else waves * self.weights)
            amplitudes[alpha, beta, gamma] = summed * (amplitude / self.width)
        return amplitudes

    @cached_property
    def tables(self) -> dict[tuple[int, int, int], Floats]:
        """Nine tables of length p. A logit is the sum of table[(alpha a + beta b + gamma c) % p]."""
        return {form: np.fft.ifft(x, norm="forward").real.copy() for form, x in self.amplitudes.items()}

    def rounding(self) -> float:
        """A bound on the error of a difference of two logits from `tables`; see docs/certificates.md."""
        norms = sum(math.sqrt(np.vdot(x, x).real) for x in self.amplitudes.values())
        sums = (self.width + 256) * sum(TERMS.values())
        return 4 * UNIT_ROUNDOFF * (sums + 16 * (self.p + 16) * math.sqrt(self.p) * norms)

    def at(self, *inputs: ArrayLike) -> Floats:
        """The logits of one pair, or of arrays of pairs, in O(p) each."""
        (a, b), c = (np.asarray(x)[..., None] for x in inputs), np.arange(self.p)
        return np.asarray(sum(table[(u * a + v * b + w * c) % self.p] for (u, v, w), table in self.tables.items()))

    def blocks(self, on: Backend = NUMPY) -> Blocks:
        p, xp = self.p, on.xp
        index = np.arange(p)
        # Terms that read a and b alike share one matrix, with a row for each alpha a + beta b.
        merged: dict[tuple[int, int], Floats] = {}
        for (alpha, beta, gamma), table in self.tables.items():
            merged[alpha, beta] = merged.get((alpha, beta), 0.0) + table[(index[:, None] + gamma * index) % p]
        fixed = on.put(np.sum([merged.pop(key)[key[1] * index % p] for key in list(merged) if key[0] == 0], axis=0))
        matrices = {key: on.put(matrix) for key, matrix in merged.items()}
        for rows in on.row_blocks(p, 4 * p * p):
            logits = fixed
            for (alpha, beta), matrix in matrices.items():
                wanted = (alpha * index[rows, None] + (beta * index if beta else 0)) % p
                taken = xp.take(matrix, on.put(wanted.ravel()), axis=0)
                logits = logits + xp.reshape(taken, (*wanted.shape, p))
            yield rows, logits

    def mse(self) -> float:
        """The mean over all p^3 logits of the squared error against the one-hot, by Parseval."""
        p, k = self.p, np.arange(self.p)
        errors = dict(self.amplitudes)
        errors[SIGNAL] = errors[SIGNAL] - 1 / p
        waves, halves = [], []
        for (alpha, beta, gamma), amplitude in errors.items():
            # A real wave is two conjugate characters. Keep the one with the lower code, or both if equal.
            up, down = (((s * alpha * k % p) * p + s * beta * k % p) * p + s * gamma * k % p for s in (1, -1))
            waves.append(np.minimum(up, down))
            turned = np.where(up < down, amplitude, amplitude.conj()) / math.sqrt(2)
            halves.append(np.where(up == down, amplitude.real, turned))
        distinct, which = np.unique(np.concatenate(waves), return_inverse=True)
        summed = np.zeros(len(distinct), np.complex128)
        np.add.at(summed, which, np.concatenate(halves))
        return float(np.vdot(summed, summed).real)
