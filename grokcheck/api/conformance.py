"""`check_construction`."""

from collections.abc import Callable
from typing import Any

from grokcheck.checks import conformance
from grokcheck.checks.policy import Policy
from grokcheck.checks.provenance import provenance
from grokcheck.errors import InputError, integer
from grokcheck.results import Report


def check_construction(function: Callable[..., Any], *, examples: int = 100, seed: int = 0, **policy: Any) -> Report:
    """Hold `function(p, frequencies, phases) -> (p, p, p) logits` to the analytic network.

    `frequencies` has shape (N,) and `phases` (2, N). Also takes `select`, `limits`, `waive`, `strict`
    and `extra`, as `check` does.
    """
    if not callable(function):
        raise InputError(f"expected a function of p, frequencies and phases, not {type(function).__name__}")
    rules = Policy(**policy)
    subject = conformance.Implementation(function, integer("examples", examples, 20), integer("seed", seed, 0))
    return rules.report(rules.run(rules.checks(conformance.CHECKS), subject), provenance=provenance(seed=seed))
