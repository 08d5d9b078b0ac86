"""The identities under the certificate for trained networks, and the change of variables for other tasks."""

from functools import cache

import numpy as np
import sympy as sp

from grokcheck.algebra.task import Basis, Task
from grokcheck.theory.laurent import cosines, total
from grokcheck.theory.neuron import RING
from grokcheck.theory.proof import Step, Theorem, finding, identity, words
from grokcheck.theory.symbols import A, B, C, Expr, x, y


@cache
def decomposition() -> Theorem:
    first, second, out, offset = sp.symbols("X Y U mu", real=True)
    wa, wb, wu, ra, rb, ru = sp.symbols("w_X w_Y w_U r_X r_Y r_U", real=True)

    def polynomial(text: str, left: Expr, right: Expr) -> Step:
        return identity(text, left, right, left, "expanded as a polynomial")

    two, three = 2 * sp.cos(x) * sp.cos(y), 2 * sp.cos(A) * sp.cos(B) * sp.cos(C)
    steps = (
        polynomial(
            "A neuron adds a table in $(a, c)$, a table in $(b, c)$ and a triple product to the logits.",
            out * (first + second + offset) ** 2,
            out * (first + offset) ** 2 + out * second * (second + 2 * offset) + 2 * first * second * out,
        ),
        polynomial(
            "Split each factor into a wave $w$ and a residual $r$. Every term has two waves or two residuals.",
            (wa + ra) * (wb + rb) * (wu + ru),
            wa * wb * (wu + ru) + ra * wb * wu + wa * rb * wu + ra * rb * (wu + ru) + ra * wb * ru + wa * rb * ru,
        ),
        identity(
            "Two waves make two waves, so those terms are tables with two indices. "
            "The rest are bounded by their absolute values.",
            two,
            total(cosines(two, (x, y)), (x, y)),
            sp.cos(x + y) + sp.cos(x - y),
            RING,
        ),
        identity(
            "Three waves make four, of which one is the signal.",
            three,
            total(cosines(three, (A, B, C)), (A, B, C)),
            sp.Add(*(sp.cos(A + u * B + v * C) / 2 for u in (1, -1) for v in (1, -1))),
            RING,
        ),
    )
    hypotheses = r"$X(a)$, $Y(b)$ and $U(c)$ are any neuron's centred weights, and $\mu$ is its mean input."
    return Theorem("decomposition", "Decomposition of a trained network", hypotheses, steps)


def substitution(task: Task, basis: Basis) -> Theorem:
    """That the task is addition once its tokens are renamed, checked in integers at its own modulus."""
    index = np.arange(basis.order)
    sums = basis.c[(index[:, None] + index) % basis.order]
    step = finding(
        f"Renamed, the operation is addition modulo {basis.order}. Read $a$, $b$, $c$ as the new names, "
        f"and $p$ as {basis.order}.",
        words("pairs that agree"),
        int((task.labels(basis.a[:, None], basis.b[None, :]) == sums).sum()),
        basis.order**2,
        "tried on every pair, in integers",
    )
    renaming = "by a permutation" if basis.order == task.p else "by discrete logarithms, leaving out zero"
    return Theorem("substitution", "Change of variables", f"Residues modulo {task.p} are renamed {renaming}.", (step,))
