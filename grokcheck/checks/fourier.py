"""Does the model use Fourier features? `benchmarks/calibration.py` sets the default limits."""

import numpy as np

from grokcheck.checks.catalogue import Check, Finding, declare
from grokcheck.models.subject import Subject
from grokcheck.networks.waves import circulant_share, noise_purity
from grokcheck.results import Evidence, Status

CHECKS: list[Check] = []
TWO_LAYER = ("network", "spectrum")
PURITY_ABOVE_NOISE = 0.25  # of the way from the purity of fitted random features to 1
FREQUENCY_MATCH = 0.55
PHASE_LOCK = 0.55
EMBEDDING_SHARE = 0.3
SHUFFLES = 199


def purity_limit(order: int) -> float:
    noise = noise_purity(order)
    return noise + PURITY_ABOVE_NOISE * (1 - noise)


@declare(CHECKS, "fourier.purity", needs=TWO_LAYER, slack=0.1)
def purity(subject: Subject, limit: float | None) -> Finding:
    """Each neuron is one wave: the share of its non-constant power at its dominant frequency.

    Why: lookup tables and fitted random features are right on every pair too, and only this tells them
    from a grokked network. Neurons count by the size of what they add to the logits through both
    operands. The default limit depends on p: a quarter of the way from fitted random features to 1.

    Failure: the network does not compute with Fourier neurons.
    """
    found = subject.structure
    limit = purity_limit(found.order) if limit is None else limit
    value = found.purity
    message = f"purity {value:.3f} (limit: {limit:.3f}; fitted noise gives {noise_purity(found.order):.3f})"
    if value >= limit and not found.signal_purity >= limit and _mostly_right(subject):
        value = found.signal_purity
        message += f"\nbut the neurons that give the answer have purity {value:.3f}"
    return Finding(value >= limit, value, message, limit=limit)


@declare(CHECKS, "fourier.frequency-match", limit=FREQUENCY_MATCH, needs=TWO_LAYER, slack=0.1)
def frequency_match(subject: Subject, limit: float) -> Finding:
    """The weighted share of neurons whose two inputs and read-out have the same dominant frequency.

    Why: waves of different frequencies multiply to nothing that depends on a + b - c.

    Failure: the layers do not share their waves.
    """
    value = subject.structure.frequency_match
    return _beside_purity(subject, value, limit, f"{value:.1%} of neurons by weight (limit: {limit:.0%})")


@declare(CHECKS, "fourier.phase-lock", limit=PHASE_LOCK, needs=TWO_LAYER, slack=0.1)
def phase_lock(subject: Subject, limit: float) -> Finding:
    """The weighted mean of cos(phi1 + phi2 - phi3) over the neurons' dominant waves.

    Why: only locked phases interfere constructively at the right class. Memorisers lock too, so
    where purity is under its default limit a good value is undecided.

    Failure: the read-out's phases do not match the inputs'.
    """
    value = subject.structure.phase_lock
    return _beside_purity(subject, value, limit, f"mean cos(phi1 + phi2 - phi3) = {value:.3f} (limit: {limit:g})")


@declare(
    CHECKS,
    "fourier.embedding",
    limit=EMBEDDING_SHARE,
    needs=("embedding", "spectrum"),
    evidence=Evidence.SAMPLED,
    slack=0.1,
)
def embedding(subject: Subject, limit: float) -> Finding:
    """The share of the embedding Gram matrix's off-diagonal variance that depends only on a - b.

    Why: it shows periodic structure without assuming few frequencies. It must reach the limit and
    beat each of 199 shuffles of the tokens, which chance does once in 200 times.

    Failure: the model is wrong and has no such structure. A model that is right is undecided instead,
    since it may use structure that this measure misses.
    """
    assert subject.embedding is not None
    assert subject.task.basis is not None
    rows = subject.embedding[subject.task.basis.a]
    if not np.isfinite(rows).all():
        return Finding(False, None, "the embedding holds NaN or infinity")
    rows = rows - rows.mean(axis=0)
    rows /= np.abs(rows).max() or 1.0
    gram, rng = rows @ rows.T, np.random.default_rng(0)
    shuffles = np.array([rng.permutation(len(rows)) for _ in range(SHUFFLES)])
    value, null = circulant_share(gram, np.arange(len(rows))[None])[0], circulant_share(gram, shuffles).max()
    message = f"periodic share {value:.3f} (limit: {limit:g}; shuffled tokens reach {null:.3f})"
    if value >= limit and value > null + 1e-9:
        return Finding(True, float(value), message)
    right = subject.table.correct[subject.task.domain].all()
    return Finding(Status.UNDECIDED if right else False, float(value), message + "\nno clear periodic structure")


def _mostly_right(subject: Subject) -> bool:
    return bool(subject.table.correct[subject.task.domain].mean() > 0.5)


def _beside_purity(subject: Subject, value: float, limit: float, message: str) -> Finding:
    if value >= limit and not subject.structure.purity >= purity_limit(subject.structure.order):
        return Finding(Status.UNDECIDED, value, message + ", which says little at such low purity")
    return Finding(value >= limit, value, message)
