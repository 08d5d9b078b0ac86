"""Published measurements. They describe a model and never decide a verdict; see docs/metrics.md."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from grokcheck.algebra.frame import Basis
from grokcheck.metrics import weights
from grokcheck.support.backends import Floats, Ints, Mask
from grokcheck.views.logits import Logits
from grokcheck.views.split import among
from grokcheck.views.subject import Subject

Metric = float | str | Sequence[int | str] | Mapping[str, float | Sequence[int | str] | None] | None
LEAST_SPREAD = 1e-5  # of the right logits' size
NAMES = (
    *("ipr", "ipr_full_fft", "gini", "key_frequencies", "restricted_loss", "excluded_loss", "ablation"),
    *("distance_irrelevance", "circularity", "gradient_symmetricity", "algorithm", "normalised_margin"),
)


def measure(subject: Subject) -> dict[str, Metric]:
    """Every metric by name, with None for those that this model does not have."""
    with np.errstate(all="ignore"):
        found = _measure(subject)
    return {name: _defined(found.get(name)) for name in NAMES}


def algorithm(circularity: float, symmetricity: float, irrelevance: float) -> str:
    """The reading of Zhong et al. (2023). Mixed signs, like a non-circular embedding, are "neither"."""
    if circularity >= 0.995 and symmetricity > 0.98 and irrelevance < 0.6:
        return "pizza"
    return "clock" if circularity >= 0.995 and symmetricity <= 0.98 and irrelevance >= 0.6 else "neither"


def distance_irrelevance(right: Floats) -> float:
    """The mean over d of the spread over i of the right logit at (i, i + d), over its whole spread.

    NaN where the right logits differ by no more than rounding might.
    """
    if right.std() <= LEAST_SPREAD * np.abs(right).mean():
        return math.nan
    index = np.arange(len(right))
    return float(right[index[:, None], (index[:, None] + index) % len(right)].std(axis=0).mean() / right.std())


def labels_of(logits: Logits, components: Ints) -> list[int | str]:
    """In the group's order: frequencies where it is cyclic, and otherwise names."""
    chosen = (logits.frame.group.components[index] for index in np.sort(components))
    return [component.frequency or component.name for component in chosen]


def kept_in_training(logits: Logits, subject: Subject) -> Mask:
    assert subject.train is not None
    assert subject.bound.train is not None
    if subject.task.sampled:
        return among(logits.kept_inputs, subject.bound.train)
    return np.asarray(subject.train[tuple(logits.kept_inputs.T)])


def _defined(value: Metric) -> Metric:
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _measure(subject: Subject) -> dict[str, Metric]:
    table, network = subject.table, subject.network
    found: dict[str, Metric] = {"gradient_symmetricity": subject.model.symmetricity()}
    if network is not None and network.activation == "square" and not network.b_in.any():
        found["normalised_margin"] = weights.normalised_margin(network, table.worst(table.counted)[1])
    if isinstance(subject.logits, Logits):
        found |= _of_logits(subject.logits, subject)
    if (basis := subject.task.basis) is not None:
        found |= _of_circles(subject, basis)
    signs = [found.get(name) for name in ("circularity", "gradient_symmetricity", "distance_irrelevance")]
    if len(known := [x for x in signs if isinstance(x, float) and math.isfinite(x)]) == len(signs):
        found["algorithm"] = algorithm(*known)
    return found


def _of_logits(logits: Logits, subject: Subject) -> dict[str, Metric]:
    keys = logits.keys
    others = np.setdiff1d(np.arange(len(logits.shares)), keys)
    control = np.random.default_rng(0).permutation(others)[: len(keys)]
    found: dict[str, Metric] = {
        "key_frequencies": labels_of(logits, keys),
        "restricted_loss": logits.restricted_loss(keys),
        "ablation": {
            "without_key": logits.accuracy_without(keys),
            "without_control": logits.accuracy_without(control) if len(control) else None,
            "control_frequencies": labels_of(logits, control),
            "pairs": len(logits.kept),
        },
    }
    if subject.train is not None:
        found["excluded_loss"] = logits.excluded_loss(keys, kept_in_training(logits, subject))
    return found


def _of_circles(subject: Subject, basis: Basis) -> dict[str, Metric]:
    irrelevance = distance_irrelevance(subject.table.right[np.ix_(basis.a, basis.b)])
    return {"distance_irrelevance": irrelevance, **weights.describe(subject.network, subject.embedding, basis)}
