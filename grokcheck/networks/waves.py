"""The waves in a two-layer network's weights, for a cyclic group: spectra, frequencies and phases."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from grokcheck.algebra.task import Basis
from grokcheck.networks.mlp import MLP
from grokcheck.support.backends import NUMPY, Array, Backend, Floats, Ints


def circle(order: int) -> tuple[Floats, Floats]:
    """cos and sin of 2 pi x / order. Index them with products reduced in integers, so no angle is large."""
    angles = 2 * np.pi * np.arange(order) / order
    return np.cos(angles), np.sin(angles)


def wave_norms(order: int) -> Floats:
    """The squared norm of cos(2 pi k x / order) for k = 1..order//2. It doubles at k = order/2."""
    return np.where(2 * np.arange(1, order // 2 + 1) == order, order, order / 2)


@lru_cache(maxsize=4)
def _transform(order: int) -> Floats:
    cos, sin = circle(order)
    index = np.outer(np.arange(1, order // 2 + 1), np.arange(order)) % order
    scale = np.sqrt(wave_norms(order))[:, None]
    return np.concatenate([cos[index] / scale, -sin[index] / scale])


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


@dataclass(frozen=True)
class Waves:
    """The dominant wave of each neuron. Arrays of shape (3, N) are for a, b and the read-out."""

    frequency: Ints  # (N,), the one with the largest share of power over the three
    own_frequency: Ints  # (3, N)
    coefficient: np.typing.NDArray[np.complex128]  # (3, N): the wave is Re(coefficient e^(2 pi i k x / order))
    norm: Floats  # (3, N), of the non-constant part
    purity: Floats  # (N,), that largest share
    spectra: list[tuple[Array, Array]]  # of each layer, on the backend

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
        totals.append(on.get(total))
        peaks.append(on.get(xp.argmax(share, axis=0)))
    best = xp.argmax(pooled, axis=0, keepdims=True)

    def at_best(values: Array) -> Floats:
        return on.get(xp.take_along_axis(values, best, axis=0))[0, :]

    index = on.get(best)[0]
    coefficient = np.array([at_best(real) + 1j * at_best(imaginary) for real, imaginary in spectra])
    coefficient /= np.sqrt(wave_norms(order))[index]
    return Waves(index + 1, np.array(peaks) + 1, coefficient, np.sqrt(totals), at_best(pooled) / 3, spectra)


def in_basis(network: MLP, basis: Basis) -> tuple[Floats, Floats, Floats]:
    first, second = network.operands()
    return first[basis.a], second[basis.b], network.w_out[basis.c]
<<<<<<< HEAD


def weighted_mean(values: Floats, weights: Floats) -> float:
    """Zero where nothing has weight."""
    total = weights.sum()
    return float(values @ weights / total) if total else 0.0


@dataclass(frozen=True)
class Structure:
    """A two-layer network's waves, and how much each neuron matters."""

    order: int
    waves: Waves
    size: Floats  # the norm of what the neuron adds to the logits through both operands jointly
    signal: Floats  # what that adds to the mean right logit

    @property
    def purity(self) -> float:
        return weighted_mean(self.waves.purity, self.size)

    @property
    def signal_purity(self) -> float:
        """Purity weighted by signal. Large pure neurons that cancel each other add nothing to it."""
        return weighted_mean(self.waves.purity, self.signal)

    @property
    def frequency_match(self) -> float:
        return weighted_mean(self.waves.matched, self.size)

    @property
    def phase_lock(self) -> float:
        return weighted_mean(self.waves.lock, self.size)

    @property
    def coverage(self) -> Floats:
        """The share of the network's size at each of k = 1..order//2."""
        sizes = np.bincount(self.waves.frequency - 1, self.size, self.order // 2)
        return np.asarray(sizes / (sizes.sum() or 1.0))


def structure(network: MLP, basis: Basis) -> Structure:
    """Unchanged by anything that leaves each neuron's function alone. Dead neurons have size 0."""
    layers = in_basis(network, basis)
    first, second, read_out = (layer - layer.mean(axis=0) for layer in layers)
    waves = dominant_waves((first, second, read_out))
    if network.activation == "square":  # the joint part is 2 A(a) B(b)
        (ar, ai), (br, bi), (ur, ui) = waves.spectra
        products = (ar * br - ai * bi) * ur + (ar * bi + ai * br) * ui
        joint, signal = 2 * waves.norm[0] * waves.norm[1], 2 * np.sqrt(wave_norms(basis.order)) @ products
    else:
        joint, signal = _joint_part(network.activation, layers[0], layers[1], read_out)
    return Structure(basis.order, waves, joint * waves.norm[2], signal / basis.order**2)


def _joint_part(activation: str, first: Floats, second: Floats, read_out: Floats) -> tuple[Floats, Floats]:
    """For each neuron: the norm of its activations less row and column means, and their sum times the
    right class's centred read-out."""
    order, width = first.shape
    act = activation_of(activation)
    wrapped = np.concatenate([read_out, read_out])
    base = act(np, first[0] + second)  # taking one row out keeps linear neurons near 0 before squaring
    squares, signal, columns = np.zeros(width), np.zeros(width), np.zeros((order, width))
    for part in row_blocks(width, 8 * order):
        for a in range(1, order):
            hidden = act(np, first[a, part] + second[:, part])
            hidden -= base[:, part]
            hidden -= hidden.mean(axis=0)
            columns[:, part] += hidden
            squares[part] += np.einsum("bj,bj->j", hidden, hidden)
            signal[part] += np.einsum("bj,bj->j", hidden, wrapped[a : a + order, part])
    joint = np.sqrt(np.maximum(squares - np.einsum("bj,bj->j", columns, columns) / order, 0))
    return np.where(joint > 1e-9 * np.linalg.norm(base, axis=0), joint, 0), signal


@lru_cache
def noise_purity(order: int) -> float:
    """The purity of a wide network with Gaussian input weights and a read-out fitted to the table.

    Fitting makes each neuron's read-out the convolution of its two inputs, which is purer than they are.
    Estimated from a fixed sample.
    """
    freedom = np.where(wave_norms(order) == order, 1, 2)
    first, second = np.random.default_rng(0).chisquare(freedom, (2, max(128, 32768 // order), len(freedom)))
    powers = np.stack([first, second, first * second * wave_norms(order)])
    totals = powers.sum(axis=-1, keepdims=True)
    return weighted_mean((powers / totals).mean(axis=0).max(axis=-1), np.sqrt(totals.prod(axis=0))[:, 0])


def circulant_share(gram: Floats, orders: Ints) -> Floats:
    """For each order of the tokens, the share of a Gram matrix's off-diagonal variance that depends only
    on the distance between two tokens in that order."""
    size = len(gram)
    first, second = np.triu_indices(size, 1)
    entries = gram[first, second] - gram[first, second].mean()
    if not entries @ entries > 1e-20 * np.sum(gram * gram):
        return np.zeros(len(orders))
    counts = np.where(2 * np.arange(size // 2 + 1) == size, size // 2, size)
    shares = []
    for places in orders:
        sums = np.bincount(np.abs(places[first] - places[second]), entries, size + 1)
        folded = sums[: len(counts)] + np.where(counts == size, sums[: -len(counts) - 1 : -1], 0)
        shares.append(folded @ (folded / counts))
    return np.asarray(np.array(shares) / (entries @ entries))
=======
>>>>>>> 319be93 (Reshape the core, and judge the mechanism of any model)
