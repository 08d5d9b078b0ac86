"""The analytic network: f(a, b, c) = (1/N) sum_j 2 (cos A_j + cos B_j)^2 cos C_j."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grokcheck.errors import InputError, integer, one_of
from grokcheck.networks.mlp import MAX_LOGITS, MLP, Blocks, row_blocks, whole_table
from grokcheck.support.backends import NUMPY, UNIT_ROUNDOFF, Backend, Device, Floats, Ints, backend, numeric, whole

MAX_P = 2_000_000  # p^3 fits in int64
MAX_WIDTH = 50_000_000
SCHEMES = ("cycle", "half", "random")

# A neuron is the sum of amplitude * cos(alpha A + beta B + gamma C) over these (alpha, beta, gamma).
# symbolic/test_numerics.py holds the table to the derivation, so that numerics need no SymPy.
SIGNAL = (1, 1, -1)
TERMS = {
    SIGNAL: 1.0,
    (0, 0, 1): 2.0,
    (1, 1, 1): 1.0,
    (1, -1, 1): 1.0,
    (1, -1, -1): 1.0,
    (2, 0, 1): 0.5,
    (0, 2, 1): 0.5,
    (2, 0, -1): 0.5,
    (0, 2, -1): 0.5,
}
VARIANCE = (4.0, 0.25)  # Var g = VARIANCE[0] + VARIANCE[1] cos(2 t m)


@dataclass(frozen=True, eq=False, repr=False)
class Analytic:
    """Neuron j has frequency `frequencies[j]` and input phases `phases[:, j]`, whose sum is phi3."""

    p: int
    frequencies: Ints
    phases: Floats

    def __repr__(self) -> str:
        if self.width > 12:
            return f"Analytic(p={self.p}, width={self.width})"
        arrays = f"frequencies={self.frequencies.tolist()}, phases={self.phases.tolist()}"
        return f"construct({self.p}, {self.width}, {arrays})"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Hypothesis and IPython would otherwise print the fields."""
        printer.text(repr(self))

    @property
    def width(self) -> int:
        return len(self.frequencies)

    @property
    def classes(self) -> int:
        return self.p

    @cached_property
    def amplitudes(self) -> dict[tuple[int, int, int], NDArray[np.complex128]]:
        """For each term, the neurons' complex amplitudes summed by frequency."""
        powers = []
        for unit in np.exp(1j * self.phases):
            square = unit * unit
            powers.append({-1: unit.conj(), -2: square.conj(), 0: 1.0, 1: unit, 2: square, 3: square * unit})
        amplitudes = {}
        for (alpha, beta, gamma), amplitude in TERMS.items():
            summed = np.zeros(self.p, np.complex128)
            np.add.at(summed, self.frequencies, powers[0][alpha + gamma] * powers[1][beta + gamma])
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

    def at(self, a: Any, b: Any) -> Floats:
        """The logits of one pair, or of arrays of pairs, in O(p) each."""
        a, b, c = np.asarray(a)[..., None], np.asarray(b)[..., None], np.arange(self.p)
        return np.asarray(sum(table[(u * a + v * b + w * c) % self.p] for (u, v, w), table in self.tables.items()))

    __call__ = at

    def blocks(self, on: Backend = NUMPY) -> Blocks:
        p, xp = self.p, on.xp
        index = np.arange(p)
        # Terms that read a and b alike share one matrix, with a row for each alpha a + beta b.
        merged: dict[tuple[int, int], Any] = {}
        for (alpha, beta, gamma), table in self.tables.items():
            merged[alpha, beta] = merged.get((alpha, beta), 0) + table[(index[:, None] + gamma * index) % p]
        fixed = on.put(np.sum([merged.pop(key)[key[1] * index % p] for key in list(merged) if key[0] == 0], axis=0))
        matrices = {key: on.put(matrix) for key, matrix in merged.items()}
        for rows in row_blocks(p, 4 * p * p):
            logits = fixed
            for (alpha, beta), matrix in matrices.items():
                wanted = (alpha * index[rows, None] + (beta * index if beta else 0)) % p
                taken = xp.take(matrix, on.put(wanted.ravel()), axis=0)
                logits = logits + xp.reshape(taken, (*wanted.shape, p))
            yield rows, logits

    def logits(self, *, device: Device = None) -> Floats:
        """The (p, p, p) logits of every pair."""
        on = backend(device)
        return whole_table(self.blocks(on), self.p, self.p, on)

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

    def to_mlp(self) -> MLP:
        if 3 * self.p * self.width > MAX_LOGITS:
            raise InputError(f"the dense form has over {MAX_LOGITS:,} weights; certify() does not need it")
        angles = 2 * np.pi * (np.outer(self.frequencies, np.arange(self.p)) % self.p) / self.p
        first, second = self.phases[:, :, None]
        w_in = np.hstack([np.cos(angles + first), np.cos(angles + second)])
        return MLP(w_in, 2 / self.width * np.cos(angles + first + second).T, activation="square")


def construct(p: int, width: int, *, seed: int = 0, frequencies: Any = "cycle", phases: Any = None) -> Analytic:
    """The analytic network for a + b mod p.

    `frequencies` is "cycle" (1, 2, ..., width modulo p), "half" (1..(p-1)//2 in turn), "random"
    (uniform on 0..p-1) or an array. `phases`, of shape (2, width), are drawn uniformly unless given.
    """
    p, width = integer("p", p, 2, MAX_P), integer("width", width, 1, MAX_WIDTH)
    rng = np.random.default_rng(integer("seed", seed, 0))
    angles = 2 * np.pi * rng.random((2, width)) if phases is None else numeric("phases", phases, 2)
    if angles.shape != (2, width) or not np.isfinite(angles).all():
        raise InputError(f"phases must be a finite array of shape (2, {width})")
    drawn = isinstance(frequencies, str) and frequencies == "random"
    chosen = rng.integers(p, size=width) if drawn else _frequencies(p, width, frequencies)
    return Analytic(p, chosen, angles.astype(np.float64))


def expected_mse(p: int, width: int, *, frequencies: Any = "cycle") -> float:
    """The exact expectation of `construct(...).mse()` over the phases, and over "random" frequencies."""
    p, width = integer("p", p, 2, MAX_P), integer("width", width, 1, MAX_WIDTH)
    k = np.arange(p)
    if isinstance(frequencies, str) and frequencies == "random":
        share = np.full(p, 1 / p)
        bias = (1 / 2 + (math.gcd(2, p) / 2 - 1) / p) / width  # the variance of cos(t m), averaged over m
    else:
        share = np.bincount(_frequencies(p, width, frequencies), minlength=p) / width
        bias = np.sum(((share + share[-k]) / 2 - 1 / p) ** 2)  # mean (D - delta)^2, by Parseval
    return float(bias + (VARIANCE[0] + VARIANCE[1] * share[2 * k % p == 0].sum()) / width)


def failure_probability(p: int, width: int) -> float:
    """A bound on the chance that `construct(p, width)` gets any pair wrong.

    Bernstein's inequality for each of the p^2 (p - 1) differences of a right and a wrong logit.
    """
    gap = 1 - min(width % p, -width % p) / width  # whole cycles cancel, so |D| is at most the rest over N
    variance = 4 * sum(VARIANCE)
    reach = 2 * (sum(TERMS.values()) - TERMS[SIGNAL])
    return min(1.0, p * p * (p - 1) * math.exp(-width * gap**2 / (2 * (variance + reach * gap / 3))))


def _frequencies(p: int, width: int, frequencies: Any) -> Ints:
    if not isinstance(frequencies, str):
        given = whole("frequencies", numeric("frequencies", frequencies, 1))
        if len(given) != width:
            raise InputError(f"frequencies must have one entry a neuron, {width}, not {len(given)}")
        return given % p
    if one_of("frequency scheme", frequencies, SCHEMES) == "cycle":
        return np.arange(1, width + 1) % p
    if p == 2:
        raise InputError("'half' has no frequency at p = 2; use 'cycle'")
    return np.arange(width) % ((p - 1) // 2) + 1
