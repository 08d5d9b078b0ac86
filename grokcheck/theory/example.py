"""A numerical confirmation: one finite network, from the derived terms and from its definition."""

from dataclasses import dataclass

import numpy as np
import sympy as sp

from grokcheck.certificates.certificate import Certificate, certify
from grokcheck.networks.construction import construct
from grokcheck.theory.ansatz import Ansatz
from grokcheck.theory.loss import BIAS, loss_law
from grokcheck.theory.neuron import mean
from grokcheck.theory.symbols import N, m, q

TOLERANCE = 1e-9


@dataclass(frozen=True)
class Example:
    p: int
    width: int
    seed: int
    term_sizes: dict[tuple[int, ...], float]  # the largest absolute value of each term, over the network
    discrepancy: float  # between the sum of all terms and the forward pass
    correct: int
    margin: float
    mse: float
    expected_mse: float | None  # None where the loss law did not come out as a number
    certificate: Certificate | None  # for the square only

    @property
    def holds(self) -> bool:
        return self.discrepancy < TOLERANCE


def example(ansatz: Ansatz, p: int, width: int, seed: int) -> Example:
    network = construct(p, width, seed=seed)
    k, (first, second) = network.frequencies, network.phases
    index = np.arange(p)
    angles = 2 * np.pi * (index[:, None] * k % p) / p
    u, v = ansatz.signature((0, 0, 1))
    left, right = np.cos(angles + first), np.cos(angles + second)
    read_out = float(ansatz.scale) / width * np.cos(angles + u * first + v * second)
    logits = np.array([(row + right) ** ansatz.power @ read_out.T for row in left])

    a, b, c = np.ix_(index, index, index)
    remainder, sizes = logits.copy(), {}
    for form, amplitude in ansatz.terms.items():
        u, v = ansatz.signature(form)
        table = float(amplitude) * np.cos(angles + u * first + v * second).mean(axis=1)
        remainder -= table[(form[0] * a + form[1] * b + form[2] * c) % p]
        sizes[form] = float(np.abs(table).max())

    target = (a + ansatz.sign * b) % p == c
    margins = logits[target].reshape(p, p) - np.where(target, -np.inf, logits).max(axis=2)
    height = mean(ansatz).result.subs(m, 0)
    expected = None
    if height.is_number and (law := loss_law(ansatz)).holds:
        bias = np.mean((float(height) * np.cos(angles).mean(axis=1) - (index == 0)) ** 2)
        expected = float(law.result.subs({BIAS: bias, q: sp.Rational(int((2 * k % p == 0).sum()), width), N: width}))
    certificate = None
    if ansatz == Ansatz(sign=ansatz.sign):  # a - b is a + b with b renamed, which turns phi2 round
        phases = np.stack([first, ansatz.sign * second])
        certificate = certify(construct(p, width, phases=phases), method="fourier")
    return Example(
        p,
        width,
        seed,
        sizes,
        float(np.abs(remainder).max()),
        int((margins > TOLERANCE).sum()),
        float(margins.min()),
        float(np.mean((logits - target) ** 2)),
        expected,
        certificate,
    )
