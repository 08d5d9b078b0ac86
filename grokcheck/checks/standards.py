"""The default limits of the mechanism checks, which `benchmarks/calibration.py` measures.

Attention multiplies waves together before any neuron sees them. So a sound transformer's neurons can be far less pure
than a memoriser's, and what tells the two apart is whether waves go into the model and come out of it. Memorisers
without attention come nearer to that, so there it takes more.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from grokcheck.checks.catalogue import Finding
from grokcheck.metrics.weights import invariant_share
from grokcheck.support.backends import Floats
from grokcheck.views.handing import share_taken_in
from grokcheck.views.logits import Logits
from grokcheck.views.mechanism import Mechanism
from grokcheck.views.subject import Missing, Subject


@dataclass(frozen=True)
class Standard:
    purity: float  # as a share of the way from that of random weights to 1
    sufficient: float  # the accuracy with only the waves
    pointing: float  # the accuracy of what the waves add, as a share of the way from guessing to 1


NEURONS_ALONE = Standard(purity=0.76, sufficient=0.7, pointing=0.6)
FITTED_PAIR_BY_PAIR = Standard(purity=0.92, sufficient=0.7, pointing=0.95)
WITH_MIXING = Standard(purity=0.84, sufficient=0.7, pointing=0.5)
WAVES_AT_BOTH_ENDS = Standard(purity=0.5, sufficient=0.45, pointing=0.15)
SMALL_TABLE, EVENED = 40, 2.5  # the most elements, and the least `Mechanism.evening`, of such a fit
EXACT = 0.03  # the `Bench.roughness` of a network that has all but reached one-hot targets
ADDITIVE = 0.98  # where neurons take in less than this as a sum of a term an operand, something has mixed them
ENDS_BEHIND_MIXING, ENDS_OTHERWISE = 0.3, 0.65  # the scores that earn the lower limits
TAKEN_IN_BEHIND_MIXING, TAKEN_IN_OTHERWISE = 0.2, 0.9  # of the waves that the leading layer hands on
SWAPPED = 4096  # inputs


@dataclass(frozen=True)
class Ends:
    """How plainly waves go into a model, and come out of it."""

    periodic: float  # the embedding's periodic share; or where none is known, the square of the purity
    explained: float  # the share of the logits' variance in the formula
    steady: float  # the accuracy of each answer's mean logits, with another input's deviation from its own
    unaided: float  # the same for the formula, less what it owes to a table
    least: float  # the score that earns the lower limits

    @property
    def score(self) -> float:
        return self.periodic * self.explained * self.steady * self.unaided

    def __str__(self) -> str:
        out = f"logits {self.explained:.2f} x steady {self.steady:.2f} x without a bump {self.unaided:.2f}"
        return f"waves at both ends score {self.score:.2f} = input {self.periodic:.2f} x {out}"


def by_default(judge: Callable[[Standard], Finding], mechanism: Mechanism, subject: Subject) -> Finding:
    """The finding under the strictest standard; or, if it fails that and has earned them, under the lower limits."""
    found = judge(standard := strictest(mechanism, subject))
    if standard is FITTED_PAIR_BY_PAIR:
        if found.status or not judge(WAVES_AT_BOTH_ENDS).status:
            return found
        note = f"its margins are {mechanism.evening:.1f} times as even as its waves give: it was fitted pair by pair"
        return replace(found, message=f"{found.message}\n{note}, so no lower limit applies")
    if found.status or not mechanism.bench.is_mostly_right or not (shown := ends(mechanism, subject)):
        return found
    if shown.score < shown.least:
        return replace(found, message=f"{found.message}\n{shown}, and a lower limit takes {shown.least:g}")
    found = judge(WAVES_AT_BOTH_ENDS)
    return replace(found, message=f"{found.message}\n{shown}, so the lower limit applies (it takes {shown.least:g})")


def strictest(mechanism: Mechanism, subject: Subject) -> Standard:
    if not _is_behind_mixing(mechanism, subject) and is_fitted_pair_by_pair(mechanism):
        return FITTED_PAIR_BY_PAIR
    is_additive = mechanism.layers and all(layer.additive >= ADDITIVE for layer in mechanism.layers)
    return NEURONS_ALONE if is_additive and not subject.model.attends else WITH_MIXING


def is_fitted_pair_by_pair(mechanism: Mechanism) -> bool:
    """On a small table, long training makes fairly pure neurons even by a recipe that cannot generalise. What is
    impure in them then serves to even out the margin of every pair. An exact fit has even margins anyway."""
    bench = mechanism.bench
    if bench.frame.group.order > SMALL_TABLE or not bench.is_mostly_right or bench.roughness < EXACT:
        return False
    return mechanism.evening >= EVENED


def may_pass_by_purest_neurons(mechanism: Mechanism, subject: Subject) -> bool:
    """Memorisers have such a circuit too, if they have an embedding or were trained for long."""
    return bool(mechanism.layers) and subject.embedding is None and not is_fitted_pair_by_pair(mechanism)


def ends(mechanism: Mechanism, subject: Subject) -> Ends | None:
    """None where they cannot be measured."""
    embedding, is_mixed = subject.periodic_embedding, _is_behind_mixing(mechanism, subject)
    if not isinstance(embedding, Missing) and np.isfinite(embedding.rows).all():
        periodic = invariant_share(embedding.rows, embedding.frame.group, 0)[0]
    elif is_mixed and mechanism.layers:
        periodic = (max(0.0, mechanism.purity - mechanism.noise) / (1 - mechanism.noise)) ** 2
    else:
        return None
    if isinstance(logits := subject.logits, Missing):
        return None
    formula = logits.formula
    steady = _with_swapped_deviations(logits, logits.by_answer, logits.by_answer)
    unaided = _with_swapped_deviations(logits, formula - logits.bump * np.eye(len(formula)), formula)
    least = ENDS_BEHIND_MIXING if is_mixed else ENDS_OTHERWISE
    return Ends(periodic, float(logits.shares.sum()), steady, unaided, least)


def taken_in(mechanism: Mechanism, subject: Subject) -> tuple[float, float]:
    """The share of what the leading neurons hand on that they also take in, and its limit."""
    layers, probabilities = subject.layers or (), subject.model.gives_probabilities
    share = share_taken_in(mechanism.layers, layers, mechanism.bench, probabilities=probabilities)
    return share, TAKEN_IN_BEHIND_MIXING if _is_behind_mixing(mechanism, subject) else TAKEN_IN_OTHERWISE


def _is_behind_mixing(mechanism: Mechanism, subject: Subject) -> bool:
    """Where a model only shows its layers, attention is told by a first layer that takes in more than a sum."""
    if subject.model.attends or not mechanism.layers:
        return True
    return subject.model.editable() is None and bool(subject.layers and subject.layers[0].additive < ADDITIVE)


def _with_swapped_deviations(logits: Logits, by_answer: Floats, centres: Floats) -> float:
    """The accuracy of `by_answer` under noise that was not fitted to it: other inputs' deviations from `centres`."""
    receivers, givers = np.random.default_rng(0).integers(len(logits.kept), size=(2, SWAPPED))
    deviations = logits.kept[givers] - centres[logits.kept_answers[givers]]
    answers = logits.kept_answers[receivers]
    return float(np.mean((by_answer[answers] + deviations).argmax(axis=1) == answers))
