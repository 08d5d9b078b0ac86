"""What a quadratic network's logits come to over all pairs, without computing them.

With each layer centred, f(a, b, c) = P(a, c) + Q(b, c) + 2 sum_j A_j(a) B_j(b) U_j(c), plus a term that is the same for
every class. The last sum has mean zero over a and over b, so it is orthogonal to P and Q.
Each function takes the (p, N) layers of `waves.in_basis`, in which the right class is a + b.
"""

import numpy as np

from grokcheck.networks.waves import mean_convolution
from grokcheck.support.backends import Floats

Layers = tuple[Floats, Floats, Floats]
TILE = 2**15  # numbers in each array of an elementwise step, so that all stay in the nearest large cache
GRAM_ROWS = 256


def right_logits(layers: Layers) -> Floats:
    """(p, p): f(a, b, a + b), less the output bias, in O(p^2 N). Each is the plain pass's own sum of N products."""
    first, second, read_out = layers
    p, width = first.shape
    right, step = np.zeros((p, p)), min(width, 512)
    rows = max(1, TILE // step)
    for neurons in (slice(start, start + step) for start in range(0, width, step)):
        by_a, by_class = first[:, neurons], np.concatenate([read_out[:, neurons]] * 2)
        for start in range(0, p, rows):
            by_b = np.ascontiguousarray(second[start : start + rows, neurons])
            hidden = np.empty_like(by_b)
            for a in range(p):
                np.square(np.add(by_b, by_a[a], out=hidden), out=hidden)
                right[a, start : start + rows] += np.vecdot(hidden, by_class[a + start : a + start + len(by_b)])
    return right


def mean_logits(layers: Layers) -> Floats:
    """(p, p): each pair's mean over the classes, less the output bias."""
    first, second, read_out = layers
    mean = read_out.mean(axis=0)
    return np.asarray((np.square(first) @ mean)[:, None] + np.square(second) @ mean + (first * (2 * mean)) @ second.T)


def by_answer(layers: Layers, by_a: Floats, by_b: Floats) -> Floats:
    """(p, p): each class's mean logit over the pairs with each answer, centred over the classes."""
    first, second, read_out = layers
    means = 2 * mean_convolution(first, second) @ read_out.T + by_a.mean(axis=0) + by_b.mean(axis=0)
    return _centred(means, axis=1)


def mean_square(layers: Layers, by_a: Floats, by_b: Floats) -> float:
    """Of the logits, centred over the classes. The triple sum's is that of three Gram matrices' product."""
    by_a, by_b = _centred(by_a, axis=1), _centred(by_b, axis=1)
    single = np.mean(by_a**2) + np.mean(by_b**2) + 2 * np.mean(by_a.mean(axis=0) * by_b.mean(axis=0))
    centred, triple = [_centred(layer, axis=0) for layer in layers], 0.0
    for start in range(0, layers[0].shape[1], GRAM_ROWS):
        first, second, third = (x[:, start : start + GRAM_ROWS].T @ x[:, start:] for x in centred)
        first *= second
        first *= third
        triple += first.sum() + first[:, GRAM_ROWS:].sum()  # what lies right of the diagonal block lies below it too
    return float(single + 4 * triple / len(by_a) ** 3)


def _centred(values: Floats, axis: int) -> Floats:
    return np.asarray(values - values.mean(axis=axis, keepdims=True))
