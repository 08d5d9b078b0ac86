"""Is the model right? Always recomputed from its logits."""

from dataclasses import replace

from grokcheck.certificates.certificate import by_budget, by_search
from grokcheck.checks import searching
from grokcheck.checks.catalogue import NOT_NEGATIVE, SHARE, Check, Finding
from grokcheck.checks.injection import on_views
from grokcheck.models.model import TwoLayer
from grokcheck.networks.evaluation import Table
from grokcheck.networks.screening import search
from grokcheck.results import Evidence, Status
from grokcheck.statistics import rates
from grokcheck.support.backends import Mask
from grokcheck.views import misreading
from grokcheck.views.split import Split
from grokcheck.views.subject import Missing, Subject, Weights

CHECKS: list[Check] = []
NAMED, WITNESSED = 8, 100  # wrong pairs in a message, and in a witness


@on_views(CHECKS, "accuracy.table", limit=1.0, bounds=SHARE, slack=0.0)
def whole_table(table: Table, subject: Subject, limit: float) -> Finding:
    """The share of all pairs whose right logit beats every other class that the model outputs.

    Why: most signs of Fourier structure also hold for memorisers, so they count only beside this.
    A tie or NaN is wrong. Where there are too many inputs to try, a sample and a search stand in.

    Failure: the model is wrong on the pairs named. If it fits another common operation, that is named too.
    """
    found = _share(table, table.counted, limit, "")
    if table.listed is not None:
        known = table.inputs(table.counted & ~table.correct)
        if smallest := searching.smallest_wrong_input(subject.model, known):
            message = f"{found.message}\na search found {table.task.name(*smallest)} wrong"
            witness = [list(smallest), *(found.witness or ())]
            found = replace(found, status=found.status and limit < 1, message=message, witness=witness)
    if not found.status and table.accuracy < 1 and (hint := misreading.hint(table, subject.bound.train)):
        return replace(found, message=f"{found.message}\n{hint}")
    return found


@on_views(CHECKS, "accuracy.margin", limit=0.0, slack=0.1)
def margin(table: Table, limit: float) -> Finding:
    """The smallest right logit minus best wrong logit is above the limit.

    Why: it says how close the model is to being wrong.

    Failure: the pair named is wrong, tied, or closer than the limit.
    """
    operands, value = table.worst(table.counted)
    message = f"smallest margin {value:.5g}, at {table.task.name(*operands)} (limit: above {limit:g})"
    return Finding(value > limit + table.rounding, value, message, operands, evidence=_evidence(table))


@on_views(CHECKS, "accuracy.train", limit=1.0, bounds=SHARE, slack=0.0)
def train(split: Split, subject: Subject, limit: float) -> Finding:
    """The share of training pairs that are right, by the true labels.

    Why: it tells a model that never fitted from one that did not generalise.

    Failure: training did not converge, or the model learnt corrupted labels.
    """
    if subject.task.sampled:
        table = subject.on_training_inputs()
        return _share(table, table.counted, limit, "training")
    return _share(subject.table, split.trained, limit, "training")


@on_views(CHECKS, "accuracy.held-out", limit=1.0, bounds=SHARE, slack=0.0)
def held_out(split: Split, subject: Subject, limit: float) -> Finding:
    """The share of the other pairs that are right.

    Why: whole-table accuracy hides a poor held-out score behind the training pairs. Being right shows nothing where
    trained twins (b, a) and one constant guess would give every held-out answer. That counts as no pair held out.

    Failure: the model has not generalised. Or it was trained on every pair, and its mechanism cannot be examined.
    """
    found = _share(subject.table, split.held_out, limit, "held-out")
    if found.status is False or not (untested := _why_untested(split, subject)):
        return found
    if isinstance(mechanism := subject.mechanism, Missing):
        return Finding(False, None, f"{untested}, and nothing else tells it from a look-up table:\n{mechanism.reason}")
    return Finding(Status.SKIP, message=untested) if split.held_out.any() else found


@on_views(CHECKS, "accuracy.twin-free", limit=1.0, bounds=SHARE, slack=0.0)
def without_twins(split: Split, table: Table, subject: Subject, limit: float) -> Finding:
    """The share that are right of the pairs with neither (a, b) nor (b, a) in training.

    Why: a model can score well on held-out pairs just by looking up their twins.

    Failure: beside a high held-out score, it means look-up and not arithmetic.
    """
    found = _share(table, split.twin_free, limit, "twin-free")
    untested = found.status is True and _why_untested(split, subject)
    return Finding(Status.SKIP, message=untested) if untested else found


@on_views(CHECKS, "weights.finite")
def finite(weights: Weights) -> Finding:
    """No weight is NaN or infinite.

    Why: a bad weight that these pairs never reach still means a damaged model.

    Failure: training diverged, or the file is corrupt.
    """
    bad = [name for name, good in weights.finite.items() if not good]
    message = f"NaN or infinity in {', '.join(bad[:NAMED])}" if bad else "every weight is finite"
    return Finding(not bad, len(bad), message, bad or None)


@on_views(CHECKS, "certificate.margin", limit=0.0, bounds=NOT_NEGATIVE, evidence=Evidence.CERTIFIED)
def certificate(two_layer: TwoLayer, subject: Subject, limit: float) -> Finding:
    """A rigorous lower bound on the margin, rounding included, is above the limit.

    Why: it is a proof from the weights. Exhaustive search decides what the Fourier bound leaves open, and
    is the proof for any activation but the square. A module with another is skipped, since a search of its recovered
    weights would only repeat `accuracy.table`.

    Failure: the pair named is wrong, or is closer than the limit. A margin within rounding is undecided.
    """
    network, task, on = two_layer.exact or two_layer.network, subject.task, subject.model.on
    if not two_layer.exact and two_layer.network.activation != "square":
        return Finding(Status.SKIP, message="a module needs the square activation; its weights may have any")
    found = by_budget(subject.fourier_budget)
    if not found.margin > limit:
        if task.sampled:
            return Finding(Status.SKIP, message="there are too many inputs to search")
        found = by_search(network, subject.table if two_layer.exact else search(network, task, on))
    status = found.margin > limit or (Status.UNDECIDED if found.status == "undecided" else Status.FAIL)
    return Finding(status, found.margin, str(found) + f" (limit: above {limit:g})" * (limit > 0), found.witness)


def _why_untested(split: Split, subject: Subject) -> str | None:
    assert subject.bound.train is not None
    noun = subject.task.noun
    if not split.held_out.any():
        return f"it was trained on all the {noun}"
    reasons = {
        0: f"it was trained on all the {noun} or their twins",
        1: f"the held-out {noun} that no trained twin gives away all have one answer",
    }
    return reasons.get(split.new_answers(subject.table, subject.bound.train))


def _share(table: Table, among: Mask, limit: float, which: str) -> Finding:
    """With a sample, a limit under 1 must be met by the bound on the error rate, and not only by the sample."""
    task, among = table.task, among & table.counted
    what = " ".join(filter(None, ["drawn" * (table.listed is not None), which, task.noun]))
    if not (total := int(among.sum())):
        return Finding(Status.SKIP, message=f"there are no {what}")
    wrong = table.inputs(among & ~table.correct)
    share = assured = (total - len(wrong)) / total
    message = f"{total - len(wrong)} of {total} {what} right (limit: {'all' if limit == 1 else f'{100 * limit:g}%'})"
    if table.listed is not None:
        bound = rates.error_bound(len(wrong), total)
        message += f"\nsampled: the error rate is under {bound:.2g} with {rates.CONFIDENCE:.0%} confidence"
        assured = share if limit == 1 else 1 - bound
    if len(wrong):
        names = ", ".join(task.name(*operands) for operands in wrong[:NAMED])
        more = f" and {len(wrong) - NAMED} more" * (len(wrong) > NAMED)
        message += f"\nwrong: {names}{more}; worst margin {table.worst(among)[1]:.3g}"
    return Finding(
        bool(assured >= limit), share, message, wrong[:WITNESSED].tolist() or None, evidence=_evidence(table)
    )


def _evidence(table: Table) -> Evidence:
    return Evidence.EXHAUSTIVE if table.listed is None else Evidence.SAMPLED
