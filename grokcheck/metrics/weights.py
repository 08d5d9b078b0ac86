"""Metrics of an embedding or of a two-layer network's weights."""

import numpy as np

from grokcheck.algebra.group import Group
from grokcheck.algebra.task import Basis
from grokcheck.networks.mlp import MLP
from grokcheck.networks.waves import in_basis, power, wave_norms
from grokcheck.support.backends import Floats, Ints

MAX_ENTRIES = 2**15  # of a Gram matrix that are read; a larger one is sampled


def describe(network: MLP | None, embedding: Floats | None, basis: Basis) -> dict[str, float]:
    """The layers are a two-layer network's three, or else the embedding alone."""
    layers: tuple[Floats, ...]
    if network is not None:
        layers = in_basis(network, basis)
    elif embedding is not None:
        layers = (embedding[basis.a],)
    else:
        return {}
    tokens = layers[0] if embedding is None else embedding[basis.a]
    if not all(np.isfinite(layer).all() for layer in (tokens, *layers)):
        return {}
    by_frequency = power(tokens).sum(axis=1)
    half, full = np.mean([inverse_participation(layer) for layer in layers], axis=0)
    return {
        "ipr": float(half),
        "ipr_full_fft": float(full),
        "gini": gini(np.sqrt(by_frequency)),
        "circularity": circularity(tokens),
    }


def inverse_participation(columns: Floats) -> tuple[float, float]:
    """The mean over non-zero columns of the sum of fourth powers of the unit-norm rfft, and full FFT."""
    order = len(columns)
    squares = power(columns) * wave_norms(order)[:, None]
    constant = columns.sum(axis=0) ** 2
    live = (constant > 0) | squares.any(axis=0)

    def ratio(copies: Floats) -> float:
        ratios = (constant**2 + copies @ (squares * squares)) / (constant + copies @ squares) ** 2
        return float(ratios[live].sum() / live.sum())

    return ratio(np.ones(order // 2)), ratio(order / wave_norms(order))


def gini(values: Floats) -> float:
    count = len(values)
    return float((2 * np.arange(1, count + 1) - count - 1) @ np.sort(values) / (count * values.sum()))


def principal_components(rows: Floats, count: int) -> Floats:
    """The rows' coordinates on their leading principal components, leaving out any that are empty."""
    centred = rows - rows.mean(axis=0)
    centred /= np.abs(centred).max() or 1.0
    sizes, vectors = (x[..., : -count - 1 : -1] for x in np.linalg.eigh(centred @ centred.T))
    real = sizes > 1e-12 * sizes[0]
    return np.asarray(vectors[:, real] * np.sqrt(sizes[real]))


def circularity(rows: Floats) -> float:
    """The mean, over the first four principal components, of the largest share of power at one frequency."""
    spectra = power(principal_components(rows, 4))
    return float((spectra.max(axis=0) / spectra.sum(axis=0)).sum() / np.float64(spectra.shape[1]))


def normalised_margin(network: MLP, margin: float) -> float:
    """The margin over the sum of the cubed 2-norms of the neurons."""
    squares = sum((layer * layer).sum(axis=0) for layer in (*network.operands(), network.w_out))
    return float(margin / np.sum(squares**1.5))


def leading_circle(rows: Floats) -> Floats:
    """The rows on the first principal component and its partner: the one whose spectrum is most like it.

    Frequencies of nearly equal power interleave, so the partner need not be the second component.
    """
    components = principal_components(rows, len(rows))
    if components.shape[1] < 2:
        return np.pad(components, ((0, 0), (0, 2 - components.shape[1])))
    spectra = power(components)
    spectra /= np.linalg.norm(spectra, axis=0)
    return components[:, [0, 1 + int(np.argmax(spectra[:, 0] @ spectra[:, 1:]))]]


def invariant_share(rows: Floats, group: Group, shuffles: int) -> tuple[float, float]:
    """The share of the rows' Gram matrix's off-diagonal variance that depends only on the quotient of two elements,
    which for Z_p is their distance; and the most that it reaches when the rows are shuffled."""
    centred = rows - rows.mean(axis=0)
    centred /= np.abs(centred).max() or 1.0
    gram, size, rng = centred @ centred.T, group.order, np.random.default_rng(0)
    first, second = np.triu_indices(size, 1)
    if len(first) > MAX_ENTRIES:
        first, second = np.array([first, second])[:, rng.choice(len(first), MAX_ENTRIES, replace=False)]
    entries = gram[first, second] - gram[first, second].mean()
    if not entries @ entries > 1e-20 * np.sum(gram * gram):
        return 0.0, 0.0
    elements = np.arange(size)
    inverses = group.invert(elements)
    sides = [group.multiply(inverses[:, None], elements)]
    sides += [] if group.abelian else [group.multiply(elements[:, None], inverses)]
    quotients = [np.minimum(x, inverses[x]).astype(np.int16) for x in sides]
    chosen, total = first * size + second, entries @ entries
    is_whole = 2 * len(chosen) == size * (size - 1)  # then no shuffle changes how many there are of each kind
    counts = [np.maximum(np.bincount(x.take(chosen), minlength=size), 1) for x in quotients]

    def share(places: Ints, side: int) -> float:
        if is_whole:
            kinds, count = quotients[side].take(places, axis=0).take(places, axis=1).take(chosen), counts[side]
        else:
            kinds = quotients[side][places[first], places[second]]
            count = np.maximum(np.bincount(kinds, minlength=size), 1)
        sums = np.bincount(kinds, entries, size)
        return float(sums @ (sums / count) / total)

    value, side = max((share(elements, index), index) for index in range(len(quotients)))
    return value, max((share(rng.permutation(size), side) for _ in range(shuffles)), default=0.0)
