"""`explain`: which waves a model uses, where, and to what formula they add up."""

from collections.abc import Mapping, Sequence

from grokcheck.api.checking import judge
from grokcheck.checks.catalogue import Check
from grokcheck.checks.of_models import MODEL_CHECKS
from grokcheck.checks.policy import Policy
from grokcheck.metrics import description, labels_of
from grokcheck.metrics.formula import formula
from grokcheck.models.binding import bind
from grokcheck.options import ModelOptions, takes
from grokcheck.reports.explanation import Explanation
from grokcheck.views.subject import Missing, Subject


@takes(ModelOptions)
def explain(
    model: object = None,
    *,
    select: Sequence[str] | None = None,
    limits: Mapping[str, float] | None = None,
    waive: Mapping[str, str] | None = None,
    strict: bool = False,
    extra: Sequence[Check] = (),
    **options: object,
) -> Explanation:
    """Analyse any model that `check` takes, with the same keywords. Its `report` is that check."""
    policy = Policy(select, limits or {}, waive or {}, strict, extra)
    policy.checks(MODEL_CHECKS)
    with bind(model, ModelOptions.of(options)) as bound:
        subject = Subject(bound, with_outputs=True)
        report = judge(subject, policy, metrics=True)
        layers, heads, logits = description.layers(subject), description.heads(subject), subject.logits
        lacking = next((view.reason for view in (logits, subject.layers) if isinstance(view, Missing)), "")
        if not isinstance(logits, Missing) and not len(logits.keys):
            lacking = "the logits do not follow the answer"
        if isinstance(logits, Missing):
            found = Explanation(report, [], [], None, layers, heads, lacking)
        else:
            keys, spectrum = labels_of(logits, logits.keys), description.components(logits, layers)
            fitted, scope = formula(logits) if keys else None, description.scope(logits.frame)
            found = Explanation(report, keys, spectrum, fitted, layers, heads, lacking, scope)
    report.details = found.data()
    report.explanation = found
    return found
