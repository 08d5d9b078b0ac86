"""Activations for every array backend: the built-in ones, and any expression in z."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from types import ModuleType

import numpy as np

from grokcheck.support.backends import UNIT_ROUNDOFF, Array, Floats

Kernel = Callable[[ModuleType, Array], Array]  # of an array namespace and the pre-activations
ROUNDINGS = 12
_CUBIC = 0.044715  # in the tanh form of GELU
_ROOT = math.sqrt(2 / math.pi)


@dataclass(frozen=True)
class Activation:
    """`activation(xp, z)` may overwrite z. `slope(xp, z)` is its derivative, 0 at a kink, and leaves z alone.

    `reach(m)` bounds the absolute value on [-m, m], and `ROUNDINGS` unit roundoffs of it bound the error there,
    that of two additions into z included. docs/certificates.md has the count.
    """

    name: str
    value: Kernel = field(repr=False)
    slope: Kernel = field(repr=False)
    reach: Callable[[Floats], Floats] = field(default=np.abs, repr=False)

    def __call__(self, xp: ModuleType, z: Array) -> Array:
        return self.value(xp, z)


def _square(xp: ModuleType, z: Array) -> Array:
    z *= z
    return z


def _relu(xp: ModuleType, z: Array) -> Array:
    zeros = xp.zeros(z.shape[-1:], dtype=z.dtype, device=z.device)  # NumPy is slower against a scalar
    return xp.maximum(z, zeros)


def _normal_cdf(xp: ModuleType, z: Array) -> Array:
    if xp is np:
        from scipy.special import ndtr

        return ndtr(z)
    return (1 + (z / math.sqrt(2)).erf()) / 2


def _gelu_slope(xp: ModuleType, z: Array) -> Array:
    return _normal_cdf(xp, z) + z * xp.exp(-z * z / 2) / math.sqrt(2 * math.pi)


def _cubic_gate(xp: ModuleType, z: Array) -> Array:
    return (1 + xp.tanh(_ROOT * z * (1 + _CUBIC * z * z))) / 2


def _gelu_tanh_slope(xp: ModuleType, z: Array) -> Array:
    gate = _cubic_gate(xp, z)
    return gate * (1 + 2 * _ROOT * z * (1 - gate) * (1 + 3 * _CUBIC * z * z))


def _sigmoid(xp: ModuleType, z: Array) -> Array:
    return (1 + xp.tanh(z / 2)) / 2


def _silu_slope(xp: ModuleType, z: Array) -> Array:
    gate = _sigmoid(xp, z)
    return gate * (1 + z * (1 - gate))


ACTIVATIONS = {
    activation.name: activation
    for activation in (
        Activation("square", _square, lambda xp, z: 2 * z, np.square),
        Activation("relu", _relu, lambda xp, z: xp.astype(z > 0, z.dtype)),
        Activation("gelu", lambda xp, z: z * _normal_cdf(xp, z), _gelu_slope),
        Activation("gelu-tanh", lambda xp, z: z * _cubic_gate(xp, z), _gelu_tanh_slope),
        Activation("silu", lambda xp, z: z * _sigmoid(xp, z), _silu_slope),
        Activation("abs", lambda xp, z: xp.abs(z), lambda xp, z: xp.sign(z)),
        Activation("linear", lambda xp, z: z, lambda xp, z: xp.ones_like(z)),
    )
}


def activation_of(text: object) -> Activation:
    """A built-in by its name or its formula, or any other expression in z. Only a name needs no SymPy."""
    if isinstance(text, str) and text in ACTIVATIONS:
        return ACTIVATIONS[text]
    from grokcheck.neurons.formula import parse

    formula = parse(text)
    return next((x for name, x in ACTIVATIONS.items() if parse(name) == formula), None) or _written(str(text).strip())


@lru_cache
def _written(text: str) -> Activation:
    import sympy as sp

    from grokcheck.neurons import balls, formula

    def kernel(expr: formula.Expr) -> Kernel:
        def run(xp: ModuleType, z: Array) -> Array:
            rules = {getattr(sp, name): getattr(xp, name) for name in ("exp", "log", "tanh", "sin", "cos", "sign")}
            rules |= {sp.Abs: xp.abs, sp.erf: lambda x: _erf(xp, x), sp.Pow: lambda x, power: x ** float(power)}
            return formula.evaluate(expr, z, rules, float) + xp.zeros_like(z)

        return run

    def reach(inputs: Floats) -> Floats:
        size = float(inputs.max())
        error = balls.rounding_error(parsed, size, 2 * UNIT_ROUNDOFF * size)
        return np.full_like(inputs, max(balls.largest(parsed, size), error / (ROUNDINGS * UNIT_ROUNDOFF)))

    parsed = formula.parse(text)
    return Activation(text, kernel(parsed), kernel(parsed.diff(formula.z)), reach)


def _erf(xp: ModuleType, z: Array) -> Array:
    if xp is np:
        from scipy.special import erf

        return erf(z)
    return z.erf()
