"""The default limits of the mechanism checks, which `benchmarks/calibration.py` measures.

A sound model's neurons can be less pure than a memoriser's. So the usual limits are set above memorisers, and a model
that misses them is held to lower ones if it can show on other grounds that it is none. Held-out pairs are no such
ground: a memoriser that they leaked into, however seldom, looks like a model that generalised to them.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from grokcheck.checks.catalogue import Finding
from grokcheck.metrics.weights import invariant_share
from grokcheck.views.ends import Ends
from grokcheck.views.mechanism import Mechanism
from grokcheck.views.subject import Missing, Subject


@dataclass(frozen=True)
class Standard:
    purity: float  # as a share of the way from that of random weights to 1
    sufficient: float  # the accuracy with only the waves
    pointing: float  # the accuracy of what the waves add, as a share of the way from guessing to 1


NEURONS_ALONE = Standard(purity=0.76, sufficient=0.7, pointing=0.6)
WITH_MIXING = Standard(purity=0.84, sufficient=0.7, pointing=0.5)
FITTED_PAIR_BY_PAIR = Standard(purity=0.92, sufficient=0.7, pointing=0.95)
LOWER = Standard(purity=0.45, sufficient=0.4, pointing=0.5)
LOWER_BEHIND_MIXING = replace(LOWER, pointing=0.1)  # attention hands on waves of its own, beside the neurons'
PERHAPS_PURE = 0.4  # the purity that a circuit of very pure neurons earns

SMALL_TABLE, EVENED = 40, 2.5  # the most elements, and the least `Mechanism.evening`, of a fit pair by pair
EXACT = 0.03  # the `Bench.roughness` of a network that has all but reached one-hot targets
ADDITIVE = 0.98  # where neurons take in less than this as a sum of a term an operand, something has mixed them
ENDS_BEHIND_MIXING, ENDS_OTHERWISE = 0.27, 0.5  # the least `Ends.score`
ALONE = 0.65  # the accuracy that the purest neurons must reach by themselves


@dataclass(frozen=True)
class Ground:
    """A way to earn lower limits, and how this model fares in it."""

    standard: Standard
    shortfall: float  # at most 0 where it is earned
    shown: str
    wanted: str

    @property
    def is_earned(self) -> bool:
        return self.shortfall <= 0

    def __str__(self) -> str:
        if self.is_earned:
            return f"{self.shown}, so the lower limit applies (it takes {self.wanted})"
        return f"{self.shown}, and a lower limit takes {self.wanted}"


def by_default(judge: Callable[[Standard], Finding], mechanism: Mechanism, subject: Subject) -> Finding:
    """The finding under the usual limits; or, if it fails those, under any lower ones that the model earns.

    A failure names the grounds that would have let this check pass.
    """
    found = judge(standard := usual(mechanism, subject))
    if found.status or not mechanism.bench.is_mostly_right:
        return found
    if standard is FITTED_PAIR_BY_PAIR and judge(LOWER).status:
        evenness = f"its margins are {mechanism.evening:.1f} times as even as its waves give"
        return _with_notes(found, f"{evenness}, as if fitted pair by pair, so no lower limit applies")
    missed = []
    for ground in grounds(mechanism, subject):
        lowered = judge(ground.standard)
        if ground.is_earned and lowered.status:
            return _with_notes(lowered, ground)
        if ground.is_earned and ground.standard in (LOWER, LOWER_BEHIND_MIXING):
            found = _with_notes(lowered, ground)
        elif lowered.status:
            missed.append(ground)
    return _with_notes(found, *missed)


def usual(mechanism: Mechanism, subject: Subject) -> Standard:
    if _is_fitted_pair_by_pair(mechanism, subject):
        return FITTED_PAIR_BY_PAIR
    is_additive = mechanism.layers and all(layer.additive >= ADDITIVE for layer in mechanism.layers)
    return NEURONS_ALONE if is_additive and not subject.model.attends else WITH_MIXING


def grounds(mechanism: Mechanism, subject: Subject) -> Iterator[Ground]:
    """Each is measured only when it is reached."""
    if not _is_fitted_pair_by_pair(mechanism, subject):
        yield from _waves_at_both_ends(mechanism, subject)
        yield from _purest_neurons(mechanism, subject)


def ends(mechanism: Mechanism, subject: Subject) -> Ends | None:
    """None where they cannot be measured. Behind mixing, the purity stands in for an embedding."""
    embedding = subject.periodic_embedding
    if not isinstance(embedding, Missing) and np.isfinite(embedding.rows).all():
        periodic = invariant_share(embedding.rows, embedding.frame.group, 0)[0]
    elif _is_behind_mixing(mechanism, subject) and mechanism.layers:
        periodic = mechanism.purity_above_noise
    else:
        return None
    logits = subject.logits
    return None if isinstance(logits, Missing) else Ends.of(periodic, mechanism.purity_above_noise, logits)


def _waves_at_both_ends(mechanism: Mechanism, subject: Subject) -> Iterator[Ground]:
    """Attention multiplies waves together before any neuron sees them. Memorisers without it score higher here."""
    if found := ends(mechanism, subject):
        is_mixed = _is_behind_mixing(mechanism, subject)
        standard, least = (LOWER_BEHIND_MIXING, ENDS_BEHIND_MIXING) if is_mixed else (LOWER, ENDS_OTHERWISE)
        yield Ground(standard, least - found.score, str(found), f"{least:g}")


def _purest_neurons(mechanism: Mechanism, subject: Subject) -> Iterator[Ground]:
    """A network that groks without weight decay keeps its initial noise beside a circuit of very pure neurons.
    Memorisers have such a circuit too, if they have an embedding or have evened out their margins."""
    if mechanism.layers and subject.embedding is None and not _is_evened(mechanism):
        alone, standard = mechanism.pure_neurons_alone(ALONE).accuracy, usual(mechanism, subject)
        shown = f"its purest neurons alone get {alone:.1%} right"
        yield Ground(replace(standard, purity=PERHAPS_PURE), ALONE - alone, shown, f"{ALONE:.0%}")


def _is_fitted_pair_by_pair(mechanism: Mechanism, subject: Subject) -> bool:
    """On a small table, long training makes fairly pure neurons even by a recipe that cannot generalise. What is
    impure in them then serves to even out the margin of every pair. An exact fit has even margins anyway."""
    return not _is_behind_mixing(mechanism, subject) and _is_evened(mechanism) and mechanism.bench.roughness >= EXACT


def _is_evened(mechanism: Mechanism) -> bool:
    bench = mechanism.bench
    return bench.frame.group.order <= SMALL_TABLE and bench.is_mostly_right and mechanism.evening >= EVENED


def _is_behind_mixing(mechanism: Mechanism, subject: Subject) -> bool:
    """Where a model only shows its layers, attention is told by a first layer that takes in more than a sum."""
    if subject.model.attends or not mechanism.layers:
        return True
    return subject.model.editable() is None and bool(subject.layers and subject.layers[0].additive < ADDITIVE)


def _with_notes(found: Finding, *notes: Ground | str) -> Finding:
    return replace(found, message="\n".join([found.message, *map(str, notes)]))
