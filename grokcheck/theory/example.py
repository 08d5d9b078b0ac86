"""A numerical confirmation: one finite network, from its definition and from what was derived."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import sympy as sp

from grokcheck.certificates.certificate import Certificate, certify
from grokcheck.networks.activations import activation_of
from grokcheck.networks.analytic import Analytic
from grokcheck.networks.construction import construct
from grokcheck.networks.neuron import neuron_of
from grokcheck.support.backends import NUMPY, Floats, Ints
from grokcheck.theory.ansatz import Ansatz
from grokcheck.theory.loss import loss_law
from grokcheck.theory.proof import bare
from grokcheck.theory.symbols import BIAS, RESONANT, N

TOLERANCE = 1e-11  # of the largest value that one neuron can take
EXACT_INPUTS = 2048  # at which the network on the lattice is tried
WORK = 2**23  # numbers; past it, inputs are sampled


@dataclass(frozen=True)
class Example:
    p: int
    width: int
    seed: int
    inputs: int  # how many were tried
    sampled: bool
    term_sizes: dict[tuple[int, ...], float]  # the largest absolute value of each term, over the network
    discrepancy: float  # between the forward pass and the sum of all terms, or else `construct`
    correct: int
    margin: float
    mse: float
    expected_mse: float | None  # None where the loss law fails
    exact_error: float | None  # of the network on the lattice, against the one-hot
    exact_width: int | None
    certificate: Certificate | None  # for the square only
    limit: float  # on both errors

    @property
    def error(self) -> float:
        return float(np.max([self.discrepancy, self.exact_error or 0]))

    @property
    def holds(self) -> bool:
        return self.error < self.limit


def example(ansatz: Ansatz, p: int, width: int, seed: int, *, on_lattice: bool) -> Example:
    rng = np.random.default_rng(seed)
    phases, k = 2 * np.pi * rng.random((ansatz.arity, width)), np.arange(1, width + 1) % p
    angles = 2 * np.pi * (np.arange(p)[:, None] * k % p) / p
    budget = max(16, WORK // max(width, p * len(ansatz.terms)))
    sampled = p**ansatz.arity > budget
    inputs = (
        rng.integers(p, size=(ansatz.arity, budget))
        if sampled
        else np.indices([p] * ansatz.arity).reshape(ansatz.arity, -1)
    )
    target = (ansatz.signs @ inputs % p)[:, None] == np.arange(p)
    logits = _forward(ansatz, angles, phases, inputs)

    # A minus sign is a renaming of that operand, which turns its phase round.
    signs = np.array(ansatz.signs)[:, None]
    build = partial(construct, p, activation=ansatz.activation, operands=ansatz.arity)
    sizes: dict[tuple[int, ...], float] = {}
    if ansatz.terms:
        other, sizes = _from_terms(ansatz, angles, phases, inputs)
    else:
        other = _blockwise(build(width, phases=signs * phases), signs * inputs)
    exact = build(exact=True) if on_lattice else None
    few = slice(None, None, len(logits) // EXACT_INPUTS + 1)
    square = ansatz.is_square and ansatz.is_faithful
    margins = logits[target] - np.where(target, -np.inf, logits).max(axis=1)
    limit = TOLERANCE * neuron_of(ansatz.activation, ansatz.arity).spread
    return Example(
        limit=limit,
        p=p,
        width=width,
        seed=seed,
        inputs=len(logits),
        sampled=sampled,
        term_sizes=sizes,
        discrepancy=float(np.abs(logits - other).max()),
        correct=int((margins > limit).sum()),
        margin=float(margins.min()),
        mse=float(np.mean((logits - target) ** 2)),
        expected_mse=_expected(ansatz, angles, k),
        exact_error=float(np.abs(_blockwise(exact, signs * inputs[:, few]) - target[few]).max()) if exact else None,
        exact_width=exact.width if exact else None,
        certificate=certify(build(width, phases=signs * phases), method="fourier") if square else None,
    )


def _forward(ansatz: Ansatz, angles: Floats, phases: Floats, inputs: Ints) -> Floats:
    width, activation = angles.shape[1], activation_of(ansatz.activation)
    waves = np.cos(angles + phases[:, None])
    read_out = float(bare(ansatz.scale)) / width * np.cos(angles + ansatz.turns @ phases)
    parts = (
        sum(wave[rows] for wave, rows in zip(waves, inputs[:, part], strict=True))
        for part in NUMPY.row_blocks(inputs.shape[1], width)
    )
    return np.concatenate([activation(np, summed) @ read_out.T for summed in parts])


def _from_terms(
    ansatz: Ansatz, angles: Floats, phases: Floats, inputs: Ints
) -> tuple[Floats, dict[tuple[int, ...], float]]:
    """Each term is a table of length p, read at one linear form of the operands and the class."""
    p, width = angles.shape
    turned, logits, sizes = np.exp(1j * angles) / width, np.zeros((inputs.shape[1], p)), {}
    for form, amplitude in ansatz.terms.items():
        table = float(amplitude) * (turned @ np.exp(1j * (ansatz.signature(form) @ phases))).real
        by_row = table[(np.arange(p)[:, None] + form[-1] * np.arange(p)) % p]
        logits += by_row[form[:-1] @ inputs % p]
        sizes[form] = float(np.abs(table).max())
    return logits, sizes


def _blockwise(network: Analytic, inputs: Ints) -> Floats:
    return np.concatenate(
        [network(*inputs[:, part]) for part in NUMPY.row_blocks(inputs.shape[1], network.width // 8 + 1)]
    )


def _expected(ansatz: Ansatz, angles: Floats, k: Ints) -> float | None:
    if not (law := loss_law(ansatz)):
        return None
    p, width = angles.shape
    bias = np.mean((np.cos(angles).mean(axis=1) - (np.arange(p) == 0)) ** 2)
    share = sp.Rational(int((2 * k % p == 0).sum()), width)
    return float(law.result.subs({BIAS.symbol: bias, RESONANT.symbol: share, N: width}))
