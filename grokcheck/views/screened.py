"""The pass over a two-layer network's pairs, by the cheapest route that gives the float64 verdict."""

from collections.abc import Callable

import numpy as np

from grokcheck.algebra.frame import Frame
from grokcheck.certificates.budget import Budget
from grokcheck.certificates.trained import TrainedBudget
from grokcheck.models.plain import Network
from grokcheck.networks import quadratic
from grokcheck.networks.analytic import Quadratic
from grokcheck.networks.screening import Screen
from grokcheck.networks.waves import in_basis
from grokcheck.support.chance import sampler
from grokcheck.views.logits import Logits, LogitSums, kept_share
from grokcheck.views.passing import Pass

# These decide only the speed.
BOUNDED_FROM = 160  # the least modulus; below it, the metrics keep the logits of most pairs anyway
WIDTH_PER_PAIR = 1 / 8  # the most; the Gram matrices of a wider network cost more than they save
LEAST_CLEARED = 0.35  # the share of the pilot's pairs that the bound must clear
TAIL = 3.5  # standard deviations below the pilot's mean margin, where the smallest of all is expected


def screened_pass(model: Network, budget: Callable[[], Budget | str], *, logits: bool) -> Pass | None:
    """None where only the float64 pass will do, and for a construction, whose nine tables are faster still."""
    if model.on.xp is not np or isinstance(model.exact, Quadratic):
        return None
    network, task = model.network, model.task
    if (screen := Screen.of(network, task, model.tables)) is None:
        return None
    is_large = task.p >= BOUNDED_FROM and network.width <= WIDTH_PER_PAIR * task.p**2 and task.domain.all()
    frame, bound = task.frame, budget() if is_large else None
    with np.errstate(all="ignore"):
        if frame and isinstance(bound, TrainedBudget) and _clears_most(screen, bound, frame):
            found = _by_bound(model, screen, bound, frame, logits=logits)
        else:
            found = _by_float32(screen, frame if logits else None)
    return Pass(screen.table(), found, {}, {})


def _by_float32(screen: Screen, frame: Frame | None) -> Logits | None:
    sums = LogitSums(frame, len(screen.targets)) if frame else None
    for places, logits in screen.everywhere():
        if sums:
            sums.add_inputs(screen.inputs(places), screen.counted[places], logits)
    return sums.logits() if sums else None


def _clears_most(screen: Screen, bound: TrainedBudget, frame: Frame) -> bool:
    """Whether the bound shows most of the pilot's pairs to be right, and better than the worst is likely to be."""
    inputs = screen.inputs(screen.pilot)
    means = screen.exact.at(screen.pilot).mean(axis=1) - screen.network.b_out.mean()
    floors = screen.right[screen.pilot] - means - bound.ceilings[tuple(frame.elements(inputs).T)]
    margins = screen.low[screen.pilot]
    return bool(np.mean(floors > max(0, margins.mean() - TAIL * margins.std())) >= LEAST_CLEARED)


def _by_bound(model: Network, screen: Screen, bound: TrainedBudget, frame: Frame, *, logits: bool) -> Logits | None:
    """Each right logit is computed, and the bound caps the wrong ones. Few pairs are then left to screen."""
    assert frame.basis is not None
    layers = in_basis(model.network, frame.basis, model.tables)
    found = _closed_forms(layers, screen, bound, frame) if logits else None
    by_token = np.ix_(*frame.element_of)
    right = quadratic.right_logits(layers)[by_token] + model.network.b_out[model.task.table]
    ceilings = (bound.ceilings + quadratic.mean_logits(layers))[by_token]
    screen.from_floors((right - ceilings - bound.costs["rounding"] - 4 * screen.rounding).ravel(), right.ravel())
    return found


def _closed_forms(layers: quadratic.Layers, screen: Screen, bound: TrainedBudget, frame: Frame) -> Logits:
    """With the same pairs kept as `LogitSums` keeps."""
    total = len(screen.targets)
    places = np.flatnonzero(sampler().random(total) < kept_share(frame, total))
    kept = np.concatenate([screen.at(part) for part in screen.rough.parts(places)]).take(frame.classes, axis=1)
    kept -= kept.mean(axis=1, keepdims=True)
    inputs = screen.inputs(places)
    answers = frame.word(frame.forms[-1], frame.elements(inputs))
    by_answer = quadratic.by_answer(layers, bound.by_a, bound.by_b)
    return Logits(frame, by_answer, quadratic.mean_square(layers, bound.by_a, bound.by_b), kept, inputs, answers)
