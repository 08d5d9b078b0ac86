"""Slow, plain versions of what the package computes fast. They share no code with it."""

import functools
from fractions import Fraction

import mpmath
import numpy as np
import torch
from hypothesis import settings
from mpmath.ctx_iv import MPIntervalContext

ACTIVATIONS = {
    "square": torch.square,
    "relu": torch.relu,
    "gelu": torch.nn.functional.gelu,
    "gelu-tanh": lambda z: torch.nn.functional.gelu(z, approximate="tanh"),
    "silu": torch.nn.functional.silu,
    "abs": torch.abs,
    "linear": lambda z: z,
}


def fewer(share):
    """Settings for a costly property: a share of the profile's examples."""
    return settings(max_examples=max(3, int(share * settings().max_examples)))


def one_hots(p):
    hot = np.eye(p)
    return np.hstack([np.repeat(hot, p, axis=0), np.tile(hot, (p, 1))])


def targets(p, operands=2):
    return np.eye(p)[np.indices([p] * operands).sum(axis=0) % p]


def dense(network):
    """The (p, p, p) logits of an MLP, from one-hots."""
    p = network.p
    w_in = network.w_in if network.w_in.shape[1] == 2 * p else np.tile(network.w_in, 2)
    hidden = ACTIVATIONS[network.activation](torch.from_numpy(one_hots(p) @ w_in.T + network.b_in)).numpy()
    return (hidden @ network.w_out.T + network.b_out).reshape(p, p, -1)


def dense_analytic(p, frequencies, phases, xp=np):
    """The construction from its definition, in NumPy or torch."""
    angles = xp.asarray(2 * np.pi * np.outer(frequencies, np.arange(p)) / p)
    first, second = xp.asarray(phases[:, :, None])
    w_in = xp.hstack([xp.cos(angles + first), xp.cos(angles + second)])
    hidden = (xp.asarray(one_hots(p)) @ w_in.T) ** 2
    return np.asarray(hidden @ (2 * xp.cos(angles + first + second) / len(frequencies))).reshape(p, p, p)


def margins(logits, sign=1):
    """Each pair's margin, in whatever number type the logits have."""
    p = len(logits)
    pairs = ((a, b, (a + sign * b) % p) for a in range(p) for b in range(p))
    return {(a, b): logits[a, b, s] - max(np.delete(logits[a, b], s)) for a, b, s in pairs}


def exact_margins(network, sign=1):
    """In rationals, for a quadratic MLP."""
    p = network.p
    w_in, w_out, b_in, b_out = (np.vectorize(Fraction, [object])(x) for x in network.weights.values())
    inputs = w_in.T[:p, None] + w_in.T[None, -p:] + b_in
    return margins((inputs * inputs) @ w_out.T + b_out, sign)


def interval_margin(network):
    """An interval around an analytic network's true margin."""
    iv = MPIntervalContext()
    iv.dps = 40
    p, neurons = network.p, list(zip(network.frequencies.tolist(), *network.phases.tolist(), strict=True))

    def waves(phase):
        return [[iv.cos(2 * iv.pi * k * x / p + phase(iv.mpf(u), iv.mpf(v))) for k, u, v in neurons] for x in range(p)]

    first, second, third = waves(lambda u, v: u), waves(lambda u, v: v), waves(lambda u, v: u + v)
    gaps = []
    for a in range(p):
        for b in range(p):
            hidden = [(x + y) ** 2 for x, y in zip(first[a], second[b], strict=True)]
            logits = [2 * sum(h * u for h, u in zip(hidden, row, strict=True)) / len(neurons) for row in third]
            gaps += [logits[(a + b) % p] - logit for c, logit in enumerate(logits) if c != (a + b) % p]
    return min(gap.a for gap in gaps), min(gap.b for gap in gaps)


def activation(text):
    """A built-in, or one of the expressions that `strategies.activations` draws, which Python can read too."""
    names = {**ACTIVATIONS, "tanh": torch.tanh, "sin": torch.sin, "exp": torch.exp}
    return names.get(text) or (lambda z: eval(text.replace("^", "**"), names | {"z": z}))


@functools.cache
def constants(text, operands):
    """S, V and R from their definitions, on a grid of angles."""
    size = {2: 1024, 3: 128}[operands]
    angles = np.meshgrid(*[2 * np.pi * (np.arange(size) + 0.3) / size] * operands, sparse=True)
    hidden = activation(text)(torch.from_numpy(sum(map(np.cos, angles)))).numpy()
    signal = np.mean(hidden * np.cos(sum(angles)))
    on_target, across = (np.var(hidden * np.cos(sum(angles) - shift) / signal) for shift in (0, np.pi / 2))
    return signal, (on_target + across) / 2, (on_target - across) / 2


def dense_design(p, frequencies, phases, text, signal):
    """The construction for any activation and any number of operands, from its definition."""
    angles = 2 * np.pi * np.outer(np.arange(p), frequencies) / p
    inputs = np.indices([p] * len(phases))
    summed = sum(np.cos(angles + phase)[index] for phase, index in zip(phases, inputs, strict=True))
    read_out = np.cos(angles + phases.sum(axis=0)) / (signal * len(frequencies))
    return activation(text)(torch.from_numpy(summed)).numpy() @ read_out.T


def precise_margins(network):
    """To 120 digits, for an MLP with a built-in activation or the expression z / (1 + exp(-z)) + z^3."""
    mp = mpmath.mp.clone()
    mp.dps = 120
    function = {
        "square": lambda z: z * z,
        "relu": lambda z: max(z, 0),
        "gelu": lambda z: z * mp.ncdf(z),
        "gelu-tanh": lambda z: z * (1 + mp.tanh(mp.sqrt(2 / mp.pi) * (z + mp.mpf("0.044715") * z**3))) / 2,
        "silu": lambda z: z * mp.sigmoid(z),
        "abs": abs,
        "linear": lambda z: z,
    }.get(network.activation, lambda z: z * mp.sigmoid(z) + z**3)
    w_in, w_out, b_in, b_out = (np.vectorize(mp.mpf, [object])(x) for x in network.weights.values())
    inputs = w_in.T[: network.p, None] + w_in.T[None, -network.p :] + b_in
    return margins(np.vectorize(function, [object])(inputs) @ w_out.T + b_out)
