"""Metrics of the logits. Arrays are in the task's basis, where the right class is x + y."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from grokcheck.metrics.weights import key_frequencies
from grokcheck.models.digest import Digest
from grokcheck.networks.waves import power
from grokcheck.support.backends import Floats, Mask


def distance_irrelevance(right: Floats) -> float:
    """The mean over d of the spread over i of the right logit at (i, i + d), over its whole spread."""
    index = np.arange(len(right))
    return float(right[index[:, None], (index[:, None] + index) % len(right)].std(axis=0).mean() / right.std())


def describe(digest: Digest, keys: list[int] | None, train: Mask | None) -> dict[str, Any]:
    by_sum, basis = digest.by_sum, digest.basis
    if not np.isfinite(by_sum).all():
        return {}
    order, classes = basis.order, np.arange(basis.order)
    keys = key_frequencies(power(by_sum).sum(axis=1)) if keys is None else keys
    others = np.setdiff1d(np.arange(1, order // 2 + 1), keys)
    control = sorted(np.random.default_rng(0).permutation(others)[: len(keys)].tolist())
    spectrum = np.fft.rfft(by_sum, axis=0)

    def part(frequencies: list[int]) -> NDArray[Any]:
        """The cos and sin of w (a + b) at these frequencies."""
        chosen = np.isin(np.arange(len(spectrum)), frequencies)[:, None]
        return np.fft.irfft(spectrum * chosen, order, axis=0).astype(digest.kept[0].dtype)

    def accuracy(removed: NDArray[Any]) -> float:
        return float(np.mean([(logits - removed).argmax(axis=1) == classes for logits in digest.kept.values()]))

    key_part = part(keys)
    found = {
        "key_frequencies": keys,
        "restricted_loss": float(_cross_entropy(part([0, *keys]).astype(float), classes).mean()),
        "ablation": {
            "without_key": accuracy(key_part),
            "without_control": accuracy(part(control)) if control else None,
            "control_frequencies": control,
            "pairs": len(digest.kept) * order,
        },
    }
    if train is not None:
        losses = []
        for x, logits in digest.kept.items():
            trained = np.flatnonzero(train[basis.a[x], basis.b[(classes - x) % order]])
            losses.append(_cross_entropy(logits[trained] - key_part[trained], trained))
        every = np.concatenate(losses)
        found["excluded_loss"] = float(every.sum(dtype=float) / np.float64(len(every)))
    return found


def _cross_entropy(logits: NDArray[Any], labels: NDArray[Any]) -> NDArray[Any]:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return np.asarray(np.log(np.exp(shifted).sum(axis=1, dtype=float)) - shifted[np.arange(len(labels)), labels])
