"""`check`: is a model right, did it generalise, and does it use the task's waves?"""

from collections.abc import Mapping, Sequence

from grokcheck.checks.catalogue import Check
from grokcheck.checks.of_models import MODEL_CHECKS
from grokcheck.checks.policy import Policy
from grokcheck.checks.provenance import provenance
from grokcheck.metrics import measure
from grokcheck.models.binding import bind
from grokcheck.options import ModelOptions, takes
from grokcheck.results import Report, Status
from grokcheck.support import files
from grokcheck.views.subject import Subject


@takes(ModelOptions)
def check(
    model: object = None,
    *,
    select: Sequence[str] | None = None,
    limits: Mapping[str, float] | None = None,
    waive: Mapping[str, str] | None = None,
    strict: bool = False,
    extra: Sequence[Check] = (),
    metrics: bool = True,
    **options: object,
) -> Report:
    """Check a logit table, function, torch module, `MLP`, construction, run or checkpoint file.

    `op` is a run's own operation, and otherwise "a+b". docs/models.md describes every keyword.
    """
    policy = Policy(select, limits or {}, waive or {}, strict, extra)
    policy.checks(MODEL_CHECKS)  # so that a misspelt id costs no time
    with bind(model, ModelOptions.of(options)) as bound:
        return judge(Subject(bound, with_logits=metrics), policy, metrics=metrics)


def judge(subject: Subject, policy: Policy, *, metrics: bool) -> Report:
    """While the model is in use."""
    name = files.name_of(subject.bound.name)
    results = policy.run(policy.checks(MODEL_CHECKS), subject, name)
    crashed = any(result.status == Status.ERROR for result in results)
    measured = measure(subject) if metrics and not crashed else {}
    about = subject.task.about | subject.bound.about | subject.model.about()
    if not crashed and (recovered := subject.recovered):
        about["recovered"] = repr(recovered)
    return policy.report(results, metrics=measured, provenance=provenance(**about), sources={name: subject})
