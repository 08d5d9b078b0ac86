"""The neuron g = s(cos A_1 + ... + cos A_n) cos(C) / S, with its derived constants as floats."""

from dataclasses import dataclass
from functools import lru_cache

from grokcheck.errors import InputError, integer
from grokcheck.networks.activations import activation_of
from grokcheck.networks.mlp import MAX_OPERANDS
from grokcheck.neurons.lattice import Lattice, signature, smallest

# The quadratic neuron is the sum of amplitude * cos(alpha A + beta B + gamma C) over these (alpha, beta, gamma).
# symbolic/test_numerics.py holds this and SQUARE to the derivation, so that they need no SymPy.
SIGNAL = (1, 1, -1)
TERMS = {
    SIGNAL: 1.0,
    (0, 0, 1): 2.0,
    (1, 1, 1): 1.0,
    (1, -1, 1): 1.0,
    (1, -1, -1): 1.0,
    (2, 0, 1): 0.5,
    (0, 2, 1): 0.5,
    (2, 0, -1): 0.5,
    (0, 2, -1): 0.5,
}


@dataclass(frozen=True)
class Neuron:
    """The mean of g is cos(t m), and its variance is `variance` + `ripple` cos(2 t m)."""

    activation: str
    operands: int
    signal: float  # S
    variance: float
    ripple: float
    spread: float  # g is never further than this from its mean

    def lattice(self) -> Lattice:
        """The smallest lattice of phases on which g has its mean exactly."""
        forms = TERMS if self == SQUARE else _forms(self.activation, self.operands)
        return smallest(signature(form, (1,) * self.operands) for form in forms)


SQUARE = Neuron("square", 2, signal=0.5, variance=4.0, ripple=0.25, spread=sum(TERMS.values()) - TERMS[SIGNAL])


def chosen_activation(activation: str | None, operands: int) -> str:
    """The default is the lowest power that has a signal."""
    if integer("operands", operands, 2, MAX_OPERANDS) > 2 and activation is None:
        return f"z^{operands}"
    return activation_of("square" if activation is None else activation).name


def neuron_of(activation: str | None = None, operands: int = 2) -> Neuron:
    name = chosen_activation(activation, operands)
    return SQUARE if (name, operands) == ("square", 2) else derived(name, int(operands))


@lru_cache
def derived(activation: str, operands: int) -> Neuron:
    from grokcheck.neurons import balls, formula, moments

    constants = moments.Constants(formula.parse(activation), operands)
    signal = constants.signal.value
    if not signal.is_nonzero:
        found = "has no signal" if signal.is_zero else "has no signal that can be told from zero"
        raise InputError(f"with {operands} operands, {activation} {found}, so it makes no network; derive() says why")
    spread = balls.largest(constants.formula, operands) / abs(float(signal)) + 1
    return Neuron(activation, operands, float(signal), float(constants.variance), float(constants.ripple), spread)


def _forms(activation: str, operands: int) -> list[tuple[int, ...]]:
    from grokcheck.neurons import formula, laurent, moments

    polynomial = moments.Constants(formula.parse(activation), operands).polynomial
    if polynomial is None:
        raise InputError(f"exact=True needs a polynomial of at most {moments.MAX_TERMS:,} terms, not {activation}")
    return list(laurent.neuron_terms(polynomial, operands))
