"""Hypothesis strategies for moduli and networks. They shrink toward p = 2, one neuron and zero phases."""

import itertools
import math
from collections.abc import Callable

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from grokcheck.errors import InputError, one_of
from grokcheck.networks.construction import Analytic, construct
from grokcheck.networks.mlp import MLP
from grokcheck.support.backends import Floats, Ints

__all__ = ["activations", "constructions", "frequencies", "groups", "mlps", "moduli", "phases", "seeds", "widths"]
_ANGLES = st.floats(0, 2 * math.pi, exclude_max=True, allow_subnormal=False)


def moduli(*, min_value: int = 2, max_value: int = 31, kind: str = "any") -> st.SearchStrategy[int]:
    """`kind` is "any", "prime", "composite", "even" or "odd"."""

    def prime(p: int) -> bool:
        return all(p % d for d in range(2, math.isqrt(p) + 1))

    tests: dict[str, Callable[[int], bool]] = {
        "any": lambda p: True,
        "prime": prime,
        "composite": lambda p: not prime(p),
        "even": lambda p: p % 2 == 0,
        "odd": lambda p: p % 2 == 1,
    }
    allowed = list(filter(tests[one_of("kind", kind, tests)], range(max(2, min_value), max_value + 1)))
    if not allowed:
        raise InputError(f"no modulus from {min_value} to {max_value} is of the kind {kind!r}")
    return st.sampled_from(allowed)


def groups(*, min_order: int = 2, max_order: int = 24, abelian: bool | None = None) -> st.SearchStrategy[str]:
    """Names that `op` takes: cyclic, dihedral, quaternion, symmetric and alternating groups, and products of two.
    They shrink toward the smallest."""
    orders = {f"Z{n}": n for n in range(2, max_order + 1)}
    orders |= {f"D{n}": 2 * n for n in range(3, max_order)} | {f"Q{n}": n for n in range(8, max_order + 1, 4)}
    orders |= {f"S{n}": math.factorial(n) for n in range(3, 7)} | {f"A{n}": math.factorial(n) // 2 for n in range(4, 8)}
    small = [name for name in orders if 2 * orders[name] <= max_order]
    orders |= {f"{x}x{y}": orders[x] * orders[y] for x, y in itertools.combinations_with_replacement(small, 2)}
    names = [name for name in sorted(orders, key=orders.__getitem__) if min_order <= orders[name] <= max_order]
    names = [name for name in names if abelian in (None, set(name).isdisjoint("DQSA"))]
    if not names:
        raise InputError(f"no such group has from {min_order} to {max_order} elements")
    return st.sampled_from(names)


def widths(*, min_value: int = 1, max_value: int = 64) -> st.SearchStrategy[int]:
    return st.integers(min_value, max_value)


def seeds() -> st.SearchStrategy[int]:
    """For statistical properties, whose phases must be uniform and not adversarial."""
    return st.integers(0, 2**32 - 1)


def frequencies(p: int, width: int) -> st.SearchStrategy[Ints]:
    """Any of 0..p-1, so 0 and p/2 too."""
    return arrays(np.int64, width, elements=st.integers(0, p - 1), fill=st.nothing())


def phases(width: int, *, operands: int = 2) -> st.SearchStrategy[Floats]:
    """Arrays of shape (operands, width) in [0, 2 pi)."""
    return arrays(np.float64, (operands, width), elements=_ANGLES, fill=st.nothing())


def activations(*, operands: int = 2, polynomial: bool = False) -> st.SearchStrategy[str]:
    """Activations that have a signal with this many operands, with and without a bias. They shrink to a power."""
    power = f"z^{operands}"
    polynomials = st.one_of(
        st.just(power),
        st.builds(f"{power} + {{}} * z^{{}}".format, st.integers(1, 2), st.integers(0, operands + 2)),
        st.builds(f"(z + {{}})^{operands + 1}".format, st.sampled_from([1, -1, 0.5])),
    )
    unbiased = ["tanh", "sin"] if operands % 2 else ["relu", "abs", "gelu", "gelu-tanh", "silu"]
    return polynomials if polynomial else polynomials | st.sampled_from([*unbiased, "relu(z - 1/2)", "exp(z + 1)"])


@st.composite
def constructions(
    draw: st.DrawFn,
    *,
    p: st.SearchStrategy[int] | None = None,
    min_width: int = 1,
    max_width: int = 12,
    activation: str | None = None,
    operands: int = 2,
) -> Analytic:
    """Analytic networks with any frequencies and phases. Most are too narrow to be right."""
    modulus = draw(moduli() if p is None else p)
    neuron = st.tuples(st.integers(0, modulus - 1), *[_ANGLES] * operands)  # whole, so that shrinking can drop one
    k, *angles = zip(*draw(st.lists(neuron, min_size=min_width, max_size=max_width)), strict=True)
    return construct(modulus, len(k), frequencies=k, phases=angles, activation=activation, operands=operands)


@st.composite
def mlps(
    draw: st.DrawFn,
    *,
    p: st.SearchStrategy[int] | None = None,
    min_width: int = 1,
    max_width: int = 12,
    activation: str = "square",
) -> MLP:
    """Networks with Gaussian weights, shared between the operands or not, with or without biases."""
    modulus = draw(moduli() if p is None else p)
    count = draw(widths(min_value=min_width, max_value=max_width))
    normal = np.random.default_rng(draw(seeds())).standard_normal
    w_in = normal((count, modulus if draw(st.booleans()) else 2 * modulus))
    b_in, b_out = (normal(size) if draw(st.booleans()) else None for size in (count, modulus))
    return MLP(w_in, normal((modulus, count)), b_in, b_out, activation=activation)
