"""`check_construction`."""

from collections.abc import Callable
from typing import Unpack

from grokcheck.checks import conformance
from grokcheck.checks.policy import Policy, PolicyKeywords
from grokcheck.checks.provenance import provenance
from grokcheck.errors import InputError, integer
from grokcheck.networks.neuron import neuron_of
from grokcheck.results import Report


def check_construction(
    function: Callable[..., object],
    *,
    activation: str | None = None,
    operands: int = 2,
    examples: int = 100,
    seed: int = 0,
    **policy: Unpack[PolicyKeywords],
) -> Report:
    """Hold `function(p, frequencies, phases) -> (p, p, p) logits` to the analytic network.

    `frequencies` has shape (N,) and `phases` (operands, N). `activation` and `operands` are as for `construct`, and
    each further operand adds an axis to the logits. Also takes `select`, `limits`, `waive`, `strict` and `extra`,
    as `check` does.
    """
    if not callable(function):
        raise InputError(f"expected a function of p, frequencies and phases, not {type(function).__name__}")
    rules = Policy(**policy)
    subject = conformance.Implementation(
        function, integer("examples", examples, 20), integer("seed", seed, 0), neuron_of(activation, operands)
    )
    return rules.report(rules.run(rules.checks(conformance.CHECKS), subject), provenance=provenance(seed=seed))
