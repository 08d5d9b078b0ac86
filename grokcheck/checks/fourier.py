"""Does the model use the task's waves?"""

from dataclasses import replace

import numpy as np

from grokcheck.algebra.frame import Frame
from grokcheck.checks.catalogue import SHARE, Check, Finding
from grokcheck.checks.injection import on_views
from grokcheck.checks.standards import PERHAPS_PURE, Standard, by_default
from grokcheck.metrics.weights import invariant_share
from grokcheck.models.model import TwoLayer
from grokcheck.networks.waves import Waves
from grokcheck.results import Evidence, Status
from grokcheck.views.bench import Trial
from grokcheck.views.handing import share_taken_in
from grokcheck.views.mechanism import MOST_KEYS, Mechanism
from grokcheck.views.subject import Embedding, Missing, Subject

CHECKS: list[Check] = []
TAKEN_IN = 0.9  # of the waves that the leading layer hands on
NECESSARY_ABOVE_CHANCE = 0.8  # of the way from guessing to being right
FREQUENCY_MATCH = 0.55
PHASE_LOCK = 0.55
EMBEDDING_SHARE = 0.3
SHUFFLES = 199


@on_views(CHECKS, "fourier.purity", bounds=SHARE, evidence=Evidence.SAMPLED, slack=0.1)
def purity(mechanism: Mechanism, subject: Subject, limit: float | None) -> Finding:
    """Each neuron of the leading layer takes in one wave: the share of its input's variance at its best frequency.

    Why: lookup tables and memorisers are right on every pair too. Neurons count by their importance, so dead ones and
    decoys do not. The default limit lies 76% of the way from the purity of random weights to 1, 84% behind attention or
    other mixing, and 92% for a small table that was fitted pair by pair. Otherwise it drops to 45% for a model
    whose embedding and logits are plainly waves, and to 40% for one with no embedding whose purest neurons alone get
    65% right. Where attention and no neuron combines the operands, its inputs must lie in the key frequencies.

    Failure: the model does not compute with Fourier neurons.
    """
    if not mechanism.places:
        return _not_shown(mechanism)
    if limit is not None:
        return _purity(mechanism, limit)
    return by_default(lambda standard: _purity(mechanism, mechanism.above_noise(standard.purity)), mechanism, subject)


@on_views(CHECKS, "fourier.sufficient", bounds=SHARE, evidence=Evidence.SAMPLED, slack=0.1)
def sufficient(mechanism: Mechanism, subject: Subject, limit: float | None) -> Finding:
    """The accuracy when each neuron of the leading layer gets only its best frequency's waves.

    Why: a memoriser's answers rest on what is left over. Where nothing is, slight noise is added, since enough neurons
    on one frequency can fit any table, but not steadily. The default limit is 70%, or 40% for a model whose
    embedding and logits are plainly waves.

    Failure: the waves are not enough to give the answers.
    """
    if not mechanism.places:
        return _not_shown(mechanism)

    def against(least: float) -> Finding:
        trial = mechanism.only_waves.accuracy(least)
        found = _trial(trial, trial.accuracy >= least, "only the waves kept", f"at least {least:.0%}", least)
        if found.status or not mechanism.is_shaken or not mechanism.bench.is_mostly_right:
            return found
        return replace(found, message=f"{found.message}\nslight noise was added to what was already pure")

    return by_default(lambda x: against(x.sufficient), mechanism, subject) if limit is None else against(limit)


@on_views(CHECKS, "fourier.necessary", bounds=SHARE, evidence=Evidence.SAMPLED)
def necessary(mechanism: Mechanism, subject: Subject, frame: Frame, limit: float | None) -> Finding:
    """The accuracy when each neuron of the leading layer loses its best frequency's waves.

    Why: waves that the model can do without are decoration. The default limit lies 80% of the way from guessing to 1.
    What they add to the logits must also point to the answer by itself, since a table can cancel a decoy, or finish
    what a coarse wave began. And the waves that the layer hands on must be among those that it takes in, since a
    read-out can make a table of any wide layer.

    Failure: something other than the waves gives the answers.
    """
    if not mechanism.places:
        return _not_shown(mechanism)
    chance = 1 / frame.group.order
    limit = chance + NECESSARY_ABOVE_CHANCE * (1 - chance) if limit is None else limit
    trial = mechanism.without_waves.accuracy(limit)
    found = _trial(trial, trial.accuracy <= limit, "the waves taken out", f"at most {limit:.0%}", limit)
    if not found.status or not mechanism.bench.is_mostly_right:
        return found

    def pointing(standard: Standard) -> Finding:
        least = chance + standard.pointing * (1 - chance)
        own = mechanism.without_waves.accuracy_of_change(least).accuracy
        note = f"what the waves add to the logits is right on {own:.1%} (limit: at least {least:.0%})"
        lines = (found.message, note) if own >= least else (note, found.message)
        return replace(found, status=own >= least, message="\n".join(lines))

    found = by_default(pointing, mechanism, subject)
    if not found.status or not mechanism.layers:
        return found
    if (share := taken_in(mechanism, subject)) >= TAKEN_IN:
        return found
    note = f"{share:.0%} of the waves that it hands on are among those that it takes in (limit: {TAKEN_IN:.0%})"
    advice = "if its output is clipped or squashed, check its raw logits"
    return replace(found, status=False, message=f"{note}\n{advice}\n{found.message}")


@on_views(CHECKS, "fourier.frequency-match", limit=FREQUENCY_MATCH, bounds=SHARE, slack=0.1)
def frequency_match(two_layer: TwoLayer, mechanism: Mechanism, subject: Subject, limit: float) -> Finding:
    """In a two-layer network, the share of neurons whose two inputs and read-out have the same dominant frequency.

    Why: waves of different frequencies multiply to nothing that depends on a + b - c.

    Failure: the layers do not share their waves.
    """
    if isinstance(waves := _waves(subject, mechanism), Missing):
        return Finding(Status.SKIP, message=waves.reason)
    value = mechanism.layers[0].mean(waves.matched)
    return _beside_purity(mechanism, value, limit, f"{value:.1%} of neurons by weight (limit: {limit:.0%})")


@on_views(CHECKS, "fourier.phase-lock", limit=PHASE_LOCK, bounds=(-1, 1), slack=0.1)
def phase_lock(two_layer: TwoLayer, mechanism: Mechanism, subject: Subject, limit: float) -> Finding:
    """In a two-layer network, the mean of cos(phi1 + phi2 - phi3) over the neurons' dominant waves.

    Why: only locked phases interfere constructively at the right class. Memorisers lock too, so
    where purity is low a good value is undecided.

    Failure: the read-out's phases do not match the inputs'.
    """
    if isinstance(waves := _waves(subject, mechanism), Missing):
        return Finding(Status.SKIP, message=waves.reason)
    value = mechanism.layers[0].mean(waves.lock)
    return _beside_purity(mechanism, value, limit, f"mean cos(phi1 + phi2 - phi3) = {value:.3f} (limit: {limit:g})")


@on_views(CHECKS, "fourier.embedding", limit=EMBEDDING_SHARE, bounds=SHARE, evidence=Evidence.SAMPLED, slack=0.1)
def embedding(embedded: Embedding, subject: Subject, limit: float) -> Finding:
    """The share of the embedding Gram matrix's off-diagonal variance that depends only on a - b.

    Why: it shows periodic structure without assuming few frequencies. It must reach the limit and
    beat each of 199 shuffles of the tokens, which chance does once in 200 times.

    Failure: it shows no such structure. Where the model's layers are examined they decide, so at the default limit
    this skips instead: an embedding may hold much that nothing reads.
    """
    rows, group = embedded.rows, embedded.frame.group
    if not np.isfinite(rows).all():
        return Finding(False, None, "the embedding holds NaN or infinity")
    value = invariant_share(rows, group, 0)[0]
    message = f"periodic share {value:.3f} (limit: {limit:g})"
    if value >= limit:
        null = invariant_share(rows, group, SHUFFLES)[1]
        message = f"periodic share {value:.3f} (limit: {limit:g}; shuffled tokens reach {null:.3f})"
        if value > null + 1e-9:
            return Finding(True, value, message)
    if subject.model.sites is not None and limit == EMBEDDING_SHARE:
        return Finding(Status.SKIP, value, f"{message}\nno clear periodic structure; the layers decide")
    return Finding(False, value, f"{message}\nnot shown: there is no clear periodic structure")


def taken_in(mechanism: Mechanism, subject: Subject) -> float:
    layers, probabilities = subject.layers or (), subject.model.gives_probabilities
    return share_taken_in(mechanism.layers, layers, mechanism.bench, probabilities=probabilities)


def _purity(mechanism: Mechanism, limit: float) -> Finding:
    value, what = mechanism.purity, "purity" if mechanism.layers else "share of the key components"
    message = f"{what} {value:.3f} in {mechanism.where} (limit: {limit:.3f}; noise gives {mechanism.noise:.3f})"
    if not mechanism.layers and mechanism.noise > MOST_KEYS:
        message += "\nnot shown: with so many key components, noise would do too"
        return Finding(False, value, message, mechanism.where, limit)
    return Finding(value >= limit, value, message, mechanism.where, limit)


def _not_shown(mechanism: Mechanism) -> Finding:
    return Finding(False, None, f"not shown: {mechanism.obstacle}")


def _trial(trial: Trial, holds: bool, change: str, wanted: str, limit: float) -> Finding:
    inputs = f"{'all ' * trial.exhaustive}{trial.tried}{' drawn' * (not trial.exhaustive)} inputs"
    message = f"{trial.accuracy:.1%} right with {change}, on {inputs} (limit: {wanted})"
    evidence = Evidence.EXHAUSTIVE if trial.exhaustive else Evidence.SAMPLED
    return Finding(holds, trial.accuracy, message, None, limit, evidence)


def _waves(subject: Subject, mechanism: Mechanism) -> Waves | Missing:
    return subject.dominant_waves if mechanism.layers else Missing("no neuron combines the operands")


def _beside_purity(mechanism: Mechanism, value: float, limit: float, message: str) -> Finding:
    if value >= limit and not mechanism.purity >= mechanism.above_noise(PERHAPS_PURE):
        return Finding(Status.UNDECIDED, value, message + ", which says little at such low purity")
    return Finding(value >= limit, value, message)
