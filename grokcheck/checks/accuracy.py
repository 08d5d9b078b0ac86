"""Is the model right? Always recomputed from its logits."""

import numpy as np

from grokcheck.algebra.task import twin_free
from grokcheck.checks.catalogue import Check, Finding, declare
from grokcheck.models.subject import Subject
from grokcheck.results import Evidence, Status
from grokcheck.support.backends import Mask

CHECKS: list[Check] = []
NAMED, WITNESSED = 8, 100  # wrong pairs in a message, and in a witness


@declare(CHECKS, "accuracy.table", limit=1.0, slack=0.0)
def table(subject: Subject, limit: float) -> Finding:
    """The share of all pairs whose right logit beats every other class that the model outputs.

    Why: most signs of Fourier structure also hold for memorisers, so they count only beside this.
    A tie or NaN is wrong.

    Failure: the model is wrong on the pairs named. If it fits another common operation, that is named too.
    """
    task = subject.task
    found = _share(subject, task.domain, limit, "pairs")
    if not found.status:
        a, b = np.nonzero(task.domain)
        if other := task.other_fit(a, b, subject.table.answers[a, b]):
            hint = f"\nit fits {other[0]} on {other[1]:.1%} of pairs; is op = {task.op} right?"
            return Finding(False, found.value, found.message + hint, found.witness)
    return found


@declare(CHECKS, "accuracy.margin", limit=0.0, slack=0.1)
def margin(subject: Subject, limit: float) -> Finding:
    """The smallest right logit minus best wrong logit is above the limit.

    Why: it says how close the model is to being wrong.

    Failure: the pair named is wrong, tied, or closer than the limit.
    """
    pair, value = subject.table.worst(subject.task.domain)
    message = f"smallest margin {value:.5g}, at {subject.task.name(*pair)} (limit: above {limit:g})"
    return Finding(value > limit + subject.table.rounding, value, message, pair)


@declare(CHECKS, "accuracy.train", limit=1.0, needs=("train",), slack=0.0)
def train(subject: Subject, limit: float) -> Finding:
    """The share of training pairs that are right, by the true labels.

    Why: it tells a model that never fitted from one that did not generalise.

    Failure: training did not converge, or the model learnt corrupted labels.
    """
    assert subject.train is not None
    return _share(subject, subject.train, limit, "training pairs")


@declare(CHECKS, "accuracy.held-out", limit=1.0, needs=("train",), slack=0.0)
def held_out(subject: Subject, limit: float) -> Finding:
    """The share of the other pairs that are right.

    Why: whole-table accuracy hides a poor held-out score behind the training pairs.

    Failure: the model has not generalised.
    """
    assert subject.train is not None
    return _share(subject, ~subject.train, limit, "held-out pairs")


@declare(CHECKS, "accuracy.twin-free", limit=1.0, needs=("train",), slack=0.0)
def without_twins(subject: Subject, limit: float) -> Finding:
    """The share that are right of the pairs with neither (a, b) nor (b, a) in training.

    Why: a model can score well on held-out pairs just by looking up their twins.

    Failure: beside a high held-out score, it means look-up and not arithmetic.
    """
    assert subject.train is not None
    return _share(subject, twin_free(subject.train), limit, "twin-free pairs")


@declare(CHECKS, "weights.finite", needs=("weights",), adjustable=False)
def finite(subject: Subject, limit: None) -> Finding:
    """No weight is NaN or infinite.

    Why: a bad weight that these pairs never reach still means a damaged model.

    Failure: training diverged, or the file is corrupt.
    """
    assert subject.finite is not None
    bad = [name for name, good in subject.finite.items() if not good]
    message = f"NaN or infinity in {', '.join(bad[:NAMED])}" if bad else "every weight is finite"
    return Finding(not bad, len(bad), message, bad or None)


@declare(CHECKS, "certificate.margin", limit=0.0, needs=("quadratic",), evidence=Evidence.CERTIFIED)
def certificate(subject: Subject, limit: float) -> Finding:
    """A rigorous lower bound on the margin, rounding included, is above the limit.

    Why: it is a proof from the weights. Exhaustive search decides what the Fourier bound leaves open.

    Failure: the pair named is wrong, or is closer than the limit. A margin within rounding is undecided.
    """
    found = subject.certificate(limit)
    if found.margin > max(limit, 0):
        status = Status.PASS
    else:
        status = Status.UNDECIDED if found.status == "undecided" else Status.FAIL
    return Finding(status, found.margin, str(found) + f" (limit: above {limit:g})" * (limit > 0), found.witness)


def _share(subject: Subject, among: Mask, limit: float, what: str) -> Finding:
    among = among & subject.task.domain
    total = int(among.sum())
    if not total:
        return Finding(Status.SKIP, message=f"there are no {what}")
    wrong = np.argwhere(among & ~subject.table.correct)
    right = total - len(wrong)
    message = f"{right} of {total} {what} right (limit: {'all' if limit == 1 else f'{100 * limit:g}%'})"
    if len(wrong):
        names = ", ".join(subject.task.name(a, b) for a, b in wrong[:NAMED])
        more = f" and {len(wrong) - NAMED} more" * (len(wrong) > NAMED)
        message += f"\nwrong: {names}{more}; worst margin {subject.table.worst(among)[1]:.3g}"
    return Finding(right / total >= limit, right / total, message, wrong[:WITNESSED].tolist() or None)
