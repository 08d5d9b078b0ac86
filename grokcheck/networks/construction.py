"""`construct`, and what the theory predicts of its networks."""

import math
from typing import Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from grokcheck.algebra.operations import LETTERS
from grokcheck.algebra.task import Task
from grokcheck.errors import InputError, integer, one_of
from grokcheck.networks.analytic import Analytic as Analytic
from grokcheck.networks.analytic import Quadratic
from grokcheck.networks.exact import ExactNetwork, exact_network
from grokcheck.networks.neuron import SQUARE, Neuron, neuron_of
from grokcheck.support.backends import Ints, numeric, whole

MAX_P = 2_000_000  # p^3 fits in int64
MAX_WIDTH = 50_000_000
SCHEMES = ("cycle", "half", "random")


@overload
def construct(
    p: int,
    width: int | None = None,
    *,
    activation: str | None = None,
    operands: int = 2,
    exact: bool = False,
    seed: int = 0,
    frequencies: str | ArrayLike = "cycle",
    phases: ArrayLike | None = None,
) -> Analytic: ...
@overload
def construct(p: int | None = None, *, op: object, exact: Literal[True], domain: object = None) -> ExactNetwork: ...
def construct(
    p: int | None = None,
    width: int | None = None,
    *,
    activation: str | None = None,
    operands: int = 2,
    exact: bool = False,
    seed: int = 0,
    frequencies: str | ArrayLike = "cycle",
    phases: ArrayLike | None = None,
    op: object = None,
    domain: object = None,
) -> Analytic | ExactNetwork:
    """The analytic network for the sum of the operands modulo p.

    `activation` is a name or an expression in z, and by default z to the power `operands`.
    `frequencies` is "cycle" (1, 2, ..., width modulo p), "half" (1..(p-1)//2 in turn), "random"
    (uniform on 0..p-1) or an array. `phases`, of shape (operands, width), are drawn uniformly unless given.
    `exact` chooses the width, frequencies and phases itself, so that the loss is zero. With it, `op` may be
    any group's product, as `check` takes it.
    """
    if domain is not None or not (op is None or _is(op, "+".join(LETTERS[:operands]))):
        ordinary = width is None and phases is None and _is(frequencies, "cycle") and operands == 2
        if not (exact and ordinary and neuron_of(activation, 2) == SQUARE):
            raise InputError("op and domain go with exact=True, which chooses the neurons itself, and nothing else")
        return exact_network(Task(p, "a+b" if op is None else op, domain))
    p, neuron = integer("p", p, 2, MAX_P), neuron_of(activation, operands)
    network = Quadratic if neuron == SQUARE else Analytic
    if exact:
        if width is not None or phases is not None or not _is(frequencies, "cycle"):
            raise InputError("exact=True chooses the width, frequencies and phases; leave them out")
        return _on_lattice(network, p, neuron)
    width = integer("width", width, 1, MAX_WIDTH)
    rng = np.random.default_rng(integer("seed", seed, 0))
    angles = 2 * np.pi * rng.random((operands, width)) if phases is None else numeric("phases", phases, 2)
    if angles.shape != (operands, width) or not np.isfinite(angles).all():
        raise InputError(f"phases must be a finite array of shape ({operands}, {width})")
    chosen = rng.integers(p, size=width) if _is(frequencies, "random") else _frequencies(p, width, frequencies)
    return network(p, chosen, angles.astype(np.float64), neuron)


def _on_lattice(network: type[Analytic], p: int, neuron: Neuron) -> Analytic:
    """The whole lattice at each frequency up to p/2, which also stands for its negative where that differs."""
    lattice, k = neuron.lattice(), np.arange(p // 2 + 1)
    integer("the exact network's width", lattice.size * len(k), 1, MAX_WIDTH)
    weights = np.where(2 * k % p == 0, 1, 2) * len(k) / p
    phases = np.tile(2 * np.pi * lattice.points.T / lattice.size, len(k))
    return network(p, k.repeat(lattice.size), phases, neuron, weights.repeat(lattice.size))


def expected_mse(
    p: int, width: int, *, activation: str | None = None, operands: int = 2, frequencies: str | ArrayLike = "cycle"
) -> float:
    """The exact expectation of `construct(...).mse()` over the phases, and over "random" frequencies."""
    p, width = integer("p", p, 2, MAX_P), integer("width", width, 1, MAX_WIDTH)
    k, neuron = np.arange(p), neuron_of(activation, operands)
    if _is(frequencies, "random"):
        share = np.full(p, 1 / p)
        bias = (1 / 2 + (math.gcd(2, p) / 2 - 1) / p) / width  # the variance of cos(t m), averaged over m
    else:
        share = np.bincount(_frequencies(p, width, frequencies), minlength=p) / width
        bias = np.sum(((share + share[-k]) / 2 - 1 / p) ** 2)  # mean (D - delta)^2, by Parseval
    return float(bias + (neuron.variance + neuron.ripple * share[2 * k % p == 0].sum()) / width)


def failure_probability(p: int, width: int, neuron: Neuron = SQUARE) -> float:
    """A bound on the chance that `construct(p, width)` gets any input wrong.

    Bernstein's inequality for each difference of a right and a wrong logit, of which an input has p - 1.
    """
    gap = 1 - min(width % p, -width % p) / width  # whole cycles cancel, so |D| is at most the rest over N
    variance, reach = 4 * (neuron.variance + abs(neuron.ripple)), 2 * neuron.spread
    each = math.exp(-width * gap**2 / (2 * (variance + reach * gap / 3)))
    return min(1.0, float(p**neuron.operands * (p - 1) * each))


def _is(given: object, name: str) -> bool:
    return isinstance(given, str) and given == name


def _frequencies(p: int, width: int, frequencies: str | ArrayLike) -> Ints:
    if not isinstance(frequencies, str):
        given = whole("frequencies", numeric("frequencies", frequencies, 1))
        if len(given) != width:
            raise InputError(f"frequencies must have one entry a neuron, {width}, not {len(given)}")
        return given % p
    if one_of("frequency scheme", frequencies, SCHEMES) == "cycle":
        return np.arange(1, width + 1) % p
    if p == 2:
        raise InputError("'half' has no frequency at p = 2; use 'cycle'")
    return np.arange(width) % ((p - 1) // 2) + 1
