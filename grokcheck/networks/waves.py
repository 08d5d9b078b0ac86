"""The waves in a two-layer network's weights: spectra, frequencies and phases."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from grokcheck.algebra.frame import Basis, Frame
from grokcheck.networks.mlp import MLP
from grokcheck.support.backends import NUMPY, Array, Backend, Complexes, Floats, Ints


@lru_cache(maxsize=2)
def harmonics(order: int) -> tuple[Floats, Floats]:
    """cos and sin of 2 pi k x / order, with a row for each x and a column for each k = 1..order//2.

    The products are reduced in integers, so no angle is large.
    """
    angles = 2 * np.pi * np.arange(order) / order
    index = np.outer(np.arange(order), np.arange(1, order // 2 + 1)) % order
    return np.cos(angles)[index], np.sin(angles)[index]


def wave_norms(order: int) -> Floats:
    """The squared norm of cos(2 pi k x / order) for k = 1..order//2. It doubles at k = order/2."""
    return np.where(2 * np.arange(1, order // 2 + 1) == order, order, order / 2)


@lru_cache(maxsize=4)
def _transform(order: int) -> Floats:
    (cos, sin), scale = harmonics(order), np.sqrt(wave_norms(order))
    return np.ascontiguousarray(np.hstack([cos / scale, -sin / scale]).T)


def spectrum(columns: Array, on: Backend = NUMPY) -> tuple[Array, Array]:
    """Real and imaginary parts, for k = 1..order//2, of each column of an (order, n) array.

    The basis is orthonormal: squares sum to the column's non-constant power. A matrix product is
    used because it beats an FFT at the prime lengths that this field prefers.
    """
    order = columns.shape[0]
    parts = on.xp.astype(on.put(_transform(order)), columns.dtype, copy=False) @ columns
    return parts[: order // 2, :], parts[order // 2 :, :]


def power(columns: Floats) -> Floats:
    """The (order//2, n) power of each column at k = 1..order//2."""
    real, imaginary = spectrum(columns)
    return np.asarray(real * real + imaginary * imaginary)


def mean_convolution(first: Floats, second: Floats) -> Floats:
    """For each column and each s, the mean over x of first[x] second[s - x], both centred."""
    order = len(first)
    (real_1, imaginary_1), (real_2, imaginary_2) = spectrum(first), spectrum(second)
    product = np.vstack([real_1 * real_2 - imaginary_1 * imaginary_2, real_1 * imaginary_2 + imaginary_1 * real_2])
    cos, sin = harmonics(order)
    return np.asarray(np.hstack([cos, -sin]) / order @ product)


@dataclass(frozen=True)
class Waves:
    """The dominant wave of each neuron. Arrays of shape (3, N) are for a, b and the read-out."""

    frequency: Ints  # (N,), the one with the largest share of power over the three
    own_frequency: Ints  # (3, N)
    coefficient: Complexes  # (3, N): the wave is Re(coefficient e^(2 pi i k x / order))
    norm: Floats  # (3, N), of the non-constant part
    purity: Floats  # (N,), that largest share

    @property
    def matched(self) -> Floats:
        return np.asarray((self.own_frequency == self.frequency).all(axis=0), np.float64)

    @property
    def size(self) -> Floats:
        """The product of each neuron's norms, which for the square is the norm of its joint term."""
        return np.asarray(self.norm.prod(axis=0))

    @property
    def phases(self) -> Floats:
        return np.angle(self.coefficient)

    @property
    def lock(self) -> Floats:
        phases = self.phases
        return np.asarray(np.cos(phases[0] + phases[1] - phases[2]))


def dominant_waves(layers: Sequence[Array], on: Backend = NUMPY) -> Waves:
    """From three (order, N) arrays in the task's basis."""
    xp, order = on.xp, layers[0].shape[0]
    spectra = [spectrum(layer, on) for layer in layers]
    totals, peaks, pooled = [], [], 0
    for real, imaginary in spectra:
        share = real * real
        share += imaginary * imaginary
        total = xp.sum(share, axis=0)
        share /= xp.where(total > 0, total, 1.0)
        pooled = share + pooled
        totals.append(total)
        peaks.append(xp.argmax(share, axis=0))
    best = xp.argmax(pooled, axis=0, keepdims=True)
    *own, index = on.get_together([*peaks, best[0, :]])
    at_best = [xp.take_along_axis(x, best, axis=0)[0, :] for x in (pooled, *itertools.chain(*spectra))]
    *powers, purity, real_a, imaginary_a, real_b, imaginary_b, real_c, imaginary_c = on.get_together(totals + at_best)
    coefficient = np.array([real_a, real_b, real_c]) + 1j * np.array([imaginary_a, imaginary_b, imaginary_c])
    coefficient /= np.sqrt(wave_norms(order))[index]
    return Waves(index + 1, np.array(own) + 1, coefficient, np.sqrt(powers), purity / 3)


def in_basis(network: MLP, basis: Basis, tables: Sequence[Floats] = ()) -> tuple[Floats, Floats, Floats]:
    """The (order, N) weights of a, of b and of the read-out, which must not be written to.

    `tables` are the network's `operands`, if they are at hand.
    """
    first, second = tables or network.operands()
    return _rows(first, basis.a), _rows(second, basis.b), _rows(network.w_out, basis.c)


def _rows(table: Floats, order: Ints) -> Floats:
    return table if np.array_equal(order, np.arange(len(table))) else table[order]


@dataclass(frozen=True)
class Components:
    """What `Waves` says of each neuron, less the phases, for any group and number of operands."""

    purity: Floats
    matched: Floats
    size: Floats


def dominant_components(weights: Array, frame: Frame) -> Components:
    """From p rows of weights for each operand, and then p for the read-out."""
    layers = (weights[i * frame.p + tokens] for i, tokens in enumerate((*frame.tokens, frame.classes)))
    powers = np.array([frame.group.power(layer) for layer in layers])
    totals = powers.sum(axis=1, keepdims=True)
    pooled = np.mean(powers / np.where(totals > 0, totals, 1), axis=0)
    matched = (powers.argmax(axis=1) == pooled.argmax(axis=0)).all(axis=0)
    return Components(pooled.max(axis=0), matched.astype(np.float64), np.sqrt(totals[:, 0]).prod(axis=0))
