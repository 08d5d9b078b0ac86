"""Does someone's own code compute the analytic network? Hypothesis searches, and shrinks what it finds."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from grokcheck.checks.catalogue import SHARE, Check, Finding, declare
from grokcheck.checks.searching import hunt
from grokcheck.errors import InputError
from grokcheck.networks.construction import Analytic, construct, failure_probability
from grokcheck.networks.neuron import SQUARE, Neuron
from grokcheck.results import Evidence, Status
from grokcheck.support.backends import Floats, host

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

CHECKS: list[Check] = []
MAX_WIDTH = 100_000  # of a network that must be right
FAINT = 0.1  # logits below this leave too little to fit a scale to
TOLERANCE = 1e-3  # on logits up to 8, and in proportion above; float32 with unreduced angles stays within it


@dataclass(frozen=True)
class Implementation:
    function: Callable[..., object]
    examples: int
    seed: int
    neuron: Neuron = SQUARE

    def __call__(self, network: Analytic) -> Floats:
        logits = host(self.function(network.p, network.frequencies.copy(), network.phases.copy()))
        if logits.shape != (shape := (network.p,) * (network.arity + 1)):
            raise ValueError(f"it returns shape {logits.shape}, not {shape}")
        return logits.astype(np.float64)

    def moduli(self, largest: int) -> "SearchStrategy[int]":
        """Those with no more inputs than two operands have at `largest`, and always 2 and 3."""
        from grokcheck import strategies

        return strategies.moduli(max_value=max(3, round(largest ** (2 / self.neuron.operands))))

    def networks(self) -> "SearchStrategy[Analytic]":
        from grokcheck import strategies

        activation, operands = self.neuron.activation, self.neuron.operands
        return strategies.constructions(p=self.moduli(16), max_width=6, activation=activation, operands=operands)

    def search(self, networks: "SearchStrategy[Analytic]", fault: Callable[[Analytic], str | None]) -> Finding:
        """Look for a network for which `fault` has something to say."""
        said: dict[Analytic, str] = {}

        def faulty(network: Analytic) -> bool:
            try:
                message = fault(network)
            except SystemExit as error:
                raise InputError(f"the function called sys.exit({error.code!r})") from error
            except Exception as error:
                message = f"{type(error).__name__}: {error}"
            if message:
                said[network] = message
            return bool(message)

        hunt(networks, faulty, self.examples, self.seed)
        if not said:
            return Finding(Status.PASS, 0, f"no counterexample in up to {self.examples} drawn networks")
        network, message = said.popitem()  # the last one tried is the smallest
        witness = {
            "p": network.p,
            "frequencies": network.frequencies.tolist(),
            "phases": network.phases.tolist(),
        }
        return Finding(Status.FAIL, 1, f"{message}\nfor {network!r}", witness)


def _allowed(limit: float, logits: Floats) -> float:
    return limit * max(1, float(np.abs(logits).max()) / 8)


@declare(CHECKS, "construction.read-out", limit=TOLERANCE, bounds=SHARE, evidence=Evidence.SAMPLED)
def read_out(implementation: Implementation, limit: float) -> Finding:
    """With all phases zero, where no lock matters, the logits have the scale of the derived read-out.

    Why: the square needs 2 cos(C)/N. Leaving out the 2 keeps the argmax and halves every logit.

    Failure: the message gives the factor.
    """

    def fault(network: Analytic) -> str | None:
        ours, neuron = network.logits(), network.neuron
        at = np.argmax(np.abs(ours))
        ratio = implementation(network).flat[at] / ours.flat[at] if abs(ours.flat[at]) >= FAINT else 1
        wanted = f"{1 / neuron.signal:.4g} cos(C)/N"
        return None if abs(ratio - 1) <= limit else f"logits are {ratio:.4g} times those of the read-out {wanted}"

    return implementation.search(implementation.networks().map(lambda x: replace(x, phases=0 * x.phases)), fault)


@declare(CHECKS, "construction.phase-lock", limit=TOLERANCE, bounds=SHARE, evidence=Evidence.SAMPLED)
def phase_lock(implementation: Implementation, limit: float) -> Finding:
    """The logits are proportional to those of phi3 = phi1 + phi2, whatever their scale.

    Why: under any other lock the signal averages away.

    Failure: the read-out's phase is wrong, or the waves themselves are.
    """

    def fault(network: Analytic) -> str | None:
        theirs, ours = implementation(network), network.logits()
        if np.abs(ours).max() < FAINT:
            return None
        scale = np.vdot(theirs, ours) / np.vdot(ours, ours)
        lock = f"phi{network.arity + 1} = " + " + ".join(f"phi{n + 1}" for n in range(network.arity))
        fits = scale > 0 and np.abs(theirs / scale - ours).max() <= _allowed(limit, ours)
        return None if fits else f"the logits are no positive multiple of those with {lock}"

    return implementation.search(implementation.networks(), fault)


@declare(CHECKS, "construction.logits", limit=TOLERANCE, bounds=SHARE, evidence=Evidence.SAMPLED)
def logits(implementation: Implementation, limit: float) -> Finding:
    """Every logit equals the derived network's, for prime, composite and even p and any frequency.

    Why: it catches whatever the other checks do not name.

    Failure: the message gives the worst logit of the smallest network found.
    """

    def fault(network: Analytic) -> str | None:
        theirs, ours = implementation(network), network.logits()
        at = tuple(map(int, np.unravel_index(np.argmax(np.abs(theirs - ours)), ours.shape)))
        close = abs(theirs[at] - ours[at]) <= _allowed(limit, ours)
        return None if close else f"logit {at} is {theirs[at]:.6g}, not {ours[at]:.6g}"

    return implementation.search(implementation.networks(), fault)


@declare(CHECKS, "construction.argmax", evidence=Evidence.SAMPLED, adjustable=False)
def argmax(implementation: Implementation, limit: None) -> Finding:
    """A wide network with uniform phases is right on every pair.

    Why: it is the theory's conclusion. A tail bound sets the width, so that correct code fails on one
    network with probability under 1e-10.

    Failure: the code does not add modulo p.
    """
    from hypothesis.strategies import builds

    from grokcheck import strategies

    neuron = implementation.neuron

    def width(p: int) -> int | None:
        return next((n for n in range(p, MAX_WIDTH, p) if failure_probability(p, n, neuron) < 1e-10), None)

    def wide(p: int, seed: int) -> Analytic:
        return construct(p, width(p), seed=seed, activation=neuron.activation, operands=neuron.operands)

    def fault(network: Analytic) -> str | None:
        sums = np.indices((network.p,) * network.arity).sum(axis=0) % network.p
        wrong = np.argwhere(implementation(network).argmax(axis=-1) != sums)
        kind = "pairs" if network.arity == 2 else "inputs"
        return f"{len(wrong)} {kind} are wrong, such as {wrong[0].tolist()}" if len(wrong) else None

    if width(7) is None:
        return Finding(Status.SKIP, message=f"this neuron is surely right only with over {MAX_WIDTH:,} neurons")
    return implementation.search(builds(wide, implementation.moduli(7), strategies.seeds()), fault)
