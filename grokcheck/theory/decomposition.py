"""The identities under the certificate for trained networks, and the change of variables for other tasks."""

import math
from functools import cache

import numpy as np
import sympy as sp

from grokcheck.algebra.task import Basis, Task
from grokcheck.certificates import trained
from grokcheck.networks.waves import dominant_waves
from grokcheck.neurons.laurent import cosines, total
from grokcheck.support.backends import NUMPY, Floats
from grokcheck.theory.expansion import RING
from grokcheck.theory.printing import inline
from grokcheck.theory.proof import Step, Theorem, finding, identity
from grokcheck.theory.symbols import A, B, Expr, a, b, c, named, p

X, Y, U, mu = sp.symbols("X Y U mu", real=True)
wx, wy, wu, rx, ry, ru = sp.symbols("w_X w_Y w_U r_X r_Y r_U", real=True)
# The parts of one neuron's output, by the tables that `certificates.trained` holds them in.
SINGLE = {"P": U * (X + mu) ** 2, "Q": U * Y * (Y + 2 * mu)}
TWO_WAVES = {
    ("sum", "difference"): wx * wy * U,
    ("a minus", "a plus"): rx * wy * wu,
    ("b minus", "b plus"): wx * ry * wu,
}
TWO_RESIDUALS = {"slack a": rx * wy * ru, "slack b": wx * ry * ru, "slack ab": rx * ry * U}


@cache
def decomposition() -> Theorem:
    def expanded(text: str, left: Expr, right: Expr) -> Step:
        return identity(text, left, left, right, "expansion of polynomials", stated=True)

    split = {X: named("X", wx + rx), Y: named("Y", wy + ry), U: named("U", wu + ru)}
    parts = sp.Add(*TWO_WAVES.values(), *TWO_RESIDUALS.values())
    product = 2 * sp.cos(A) * sp.cos(B)
    steps = (
        expanded("Multiply out.", U * (X + Y + mu) ** 2, sp.Add(*SINGLE.values(), 2 * X * Y * U)),
        expanded("", (X * Y * U).xreplace(split), parts.xreplace(split)),
        identity(
            "Every term of the second identity has two waves or two residuals. Two waves make two waves:",
            product,
            total(cosines(product, (A, B)), (A, B)),
            sp.cos(A + B) + sp.cos(A - B),
            RING,
        ),
        finding(
            "So the terms with two waves are tables with two indices, and the rest are bounded by products of "
            "absolute values. These are the tables that the certificate for trained networks computes.",
            all(_matches_certificate(modulus) for modulus in (6, 7)),
            "a comparison with the certificate's tables on drawn weights",
        ),
    )
    setting = (
        f"Let {inline(X)}, {inline(Y)} and {inline(U)} be the centred weights of any quadratic neuron for {inline(a)}, "
        f"{inline(b)} and {inline(c)}, and {inline(mu)} its mean input. Split each into a wave $w$ and a residual "
        "$r$. Then"
    )
    return Theorem("decomposition", "Decomposition of a trained neuron", setting, steps, lemma=True)


def _matches_certificate(modulus: int) -> bool:
    """Each part, evaluated at every (a, b, c), is what the certificate's code puts in the tables of that name."""
    layers = np.random.default_rng(modulus).standard_normal((3, modulus, 1))
    tables = trained.tables(*layers, on=NUMPY)
    means = layers.mean(axis=1, keepdims=True)
    found = dominant_waves(list(layers - means))
    first, second, out = axes = np.ix_(*[np.arange(modulus)] * 3)
    values = {mu: means[0, 0, 0] + means[1, 0, 0]}
    names = (X, wx, rx), (Y, wy, ry), (U, wu, ru)
    for (whole, wave, rest), layer, amplitude, index in zip(
        names, layers - means, found.coefficient, axes, strict=True
    ):
        values[whole] = layer[index, 0]
        values[wave] = (amplitude * np.exp(2j * np.pi * found.frequency * index / modulus)).real
        values[rest] = values[whole] - values[wave]

    def at(part: Expr) -> Floats:
        terms = sp.Poly(part, *values).terms()
        return np.asarray(sum(float(size) * math.prod(map(pow, values.values(), powers)) for powers, size in terms))

    indices = {
        "P": (first, out),
        "Q": (second, out),
        "sum": (first + second, out),
        "difference": (first - second, out),
        "a minus": (first, second - out),
        "a plus": (first, second + out),
        "b minus": (second, first - out),
        "b plus": (second, first + out),
        "slack a": (first, out),
        "slack b": (second, out),
        "slack ab": (first, second),
        "slack of one logit": (first, second),
    }
    read = {name: tables[name][row % modulus, column % modulus] for name, (row, column) in indices.items()}
    sizes = {name: np.abs(at(2 * part)) for name, part in TWO_RESIDUALS.items()}
    sizes["slack of one logit"] = sizes["slack ab"]
    sizes["slack ab"] = np.ptp(at(2 * TWO_RESIDUALS["slack ab"]), axis=2, keepdims=True)  # it bounds a whole margin
    return (
        all(np.allclose(at(part), read[name]) for name, part in SINGLE.items())
        and all(np.allclose(at(2 * part), read[one] + read[other]) for (one, other), part in TWO_WAVES.items())
        and all((size <= read[name] + 1e-12).all() for name, size in sizes.items())
    )


def substitution(task: Task, basis: Basis) -> Theorem:
    """That the task is addition once its tokens are renamed, checked in integers at its own modulus."""
    index = np.arange(basis.order)
    sums = basis.c[(index[:, None] + index) % basis.order]
    agrees = bool((task.labels(basis.a[:, None], basis.b[None, :]) == sums).all())
    left_out = "zero" if basis.order == task.p - 1 else "those that have no inverse"
    renaming = "by a permutation" if basis.order == task.p else f"by discrete logarithms, leaving out {left_out}"
    method = "a trial of every pair"
    steps = (
        finding(f"The two sides were compared on all {basis.order**2:,} pairs, in integers.", agrees, method),
        finding(
            f"Renamed {renaming}, the residues modulo {task.p} combine by addition modulo {basis.order}. From here "
            f"on, {inline(a)}, {inline(b)} and {inline(c)} are the new names, and {inline(p)} is the new modulus.",
            agrees,
            method,
            stated=True,
        ),
    )
    return Theorem("substitution", "Change of variables", "", steps, lemma=True)
