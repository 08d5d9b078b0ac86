"""Reads a state dict as a two-layer network, where shapes and names leave only one reading."""

import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from grokcheck.errors import InputError
from grokcheck.networks.mlp import MLP
from grokcheck.readers.checkpoints import State, is_stray, leftovers
from grokcheck.support.backends import Floats

EXTRA_CLASSES = 4  # at most, for tokens such as = and +
USE_MODEL = "load it into your own class with --model pkg.mod:factory"
_EARLY = {"in", "input", "hidden", "embed", "embedding", "emb", "encoder", "up", "e", "first"}
_LATE = {"out", "output", "unembed", "unembedding", "head", "readout", "decoder", "down", "u", "second"}


@dataclass(frozen=True)
class _Reading:
    first: str
    second: str
    flipped: tuple[bool, bool]  # stored as (inputs, outputs), the transpose of nn.Linear
    p: int
    width: int


def read_two_layer(state: State, activation: str | None, p: int | None) -> tuple[MLP, Floats | None]:
    """The network, and the embedding if one was folded into its first layer."""
    matrices = _without_aliases(
        {
            name: array
            for name, array in state.items()
            if array.ndim == 2 and min(array.shape) > 1 and array.dtype.kind == "f" and not is_stray(name, array, [])
        }
    )
    tables = [name for name in matrices if re.search("(?<!un)emb", name.lower())] if len(matrices) == 3 else []
    embedding = matrices.pop(tables[0]).astype(np.float64) if len(tables) == 1 else None
    if len(matrices) != 2:
        hint = "if it is the nanda transformer, give --architecture nanda; otherwise " * ("embed.W_E" in state)
        raise InputError(
            f"a two-layer network has two weight matrices, but this file has {_shapes(matrices)}; {hint}{USE_MODEL}"
        )
    reading = _choose(list(_readings(matrices, embedding)), matrices, p)
    w_in, w_out = (
        matrices[name].T if flip else matrices[name]
        for name, flip in zip((reading.first, reading.second), reading.flipped, strict=True)
    )
    if embedding is not None:
        w_in = np.hstack([half @ embedding.T for half in np.hsplit(w_in, w_in.shape[1] // embedding.shape[1])])
    biases = [_bias(state, name, size) for name, size in ((reading.first, len(w_in)), (reading.second, len(w_out)))]
    used = [reading.first, reading.second, *tables, *filter(None, biases)]
    if unexplained := leftovers(state, used):
        extra = _shapes({name: state[name] for name in unexplained})
        raise InputError(f"a two-layer reading leaves {extra} unexplained, and they may be layers; {USE_MODEL}")
    b_in, b_out = (state[name].ravel() if name else None for name in biases)
    return MLP(w_in, w_out, b_in, b_out, activation=declared(activation), p=reading.p), embedding


def declared(activation: str | None) -> str:
    if activation is None:
        raise InputError(
            "give the activation with --activation (square, relu, gelu, ...). Checkpoints do not store it, and "
            "grokcheck will not guess: a ReLU network with wrong answers can score 100% when read as quadratic"
        )
    return activation


def _without_aliases(matrices: dict[str, Any]) -> dict[str, Any]:
    if len(matrices) <= 2:  # two equal matrices are tied layers
        return matrices
    kept: dict[str, Any] = {}
    for name in sorted(matrices, key=lambda name: not name.endswith(".weight")):
        if not is_stray(name, matrices[name], list(kept.values())):
            kept[name] = matrices[name]
    return kept


def _readings(matrices: dict[str, Any], embedding: Floats | None) -> Iterator[_Reading]:
    for (first, second), flipped in itertools.product(
        itertools.permutations(matrices), itertools.product((False, True), (False, True))
    ):
        width, inputs = matrices[first].shape[:: -1 if flipped[0] else 1]
        classes, hidden = matrices[second].shape[:: -1 if flipped[1] else 1]
        if embedding is None:
            moduli = [inputs] if inputs == classes else [] if inputs % 2 else [inputs // 2]
        else:
            moduli = [len(embedding)] if inputs in (embedding.shape[1], 2 * embedding.shape[1]) else []
        for p in moduli:
            if hidden == width and 2 <= p <= classes <= p + EXTRA_CLASSES and not _precedes(second, first):
                yield _Reading(first, second, flipped, p, width)


def _choose(readings: list[_Reading], matrices: dict[str, Any], p: int | None) -> _Reading:
    if not readings:
        raise InputError(f"{_shapes(matrices)} are not (N, 2p) or (N, p), and (p, N); {USE_MODEL}")
    conventions: tuple[Callable[[_Reading], bool], ...] = (
        lambda r: r.p == p,
        lambda r: not (r.second.endswith(".weight") and r.flipped[1]),
        lambda r: r.flipped[0] or not re.search(r"emb.*\.weight$", r.first),  # nn.Embedding is (tokens, N)
        lambda r: len(matrices[r.second].T if r.flipped[1] else matrices[r.second]) == r.p,
        lambda r: r.flipped[0] == r.flipped[1],
        lambda r: r.width > r.p,  # where the shapes allow both, as for (512, 23) and (23, 512)
    )
    for convention in conventions:
        readings = list(filter(convention, readings)) or readings
    if p is not None and readings[0].p != p:
        raise InputError(f"p = {p} was given, but the shapes say p = {readings[0].p}; correct --p or leave it out")
    if len(readings) > 1:
        raise InputError(f"the order or orientation of {_shapes(matrices)} is ambiguous; give --p, or {USE_MODEL}")
    return readings[0]


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+|\d+", name.lower())


def _precedes(first: str, second: str) -> bool:
    """Whether the names say that one layer comes before the other."""
    one, other = (set(_words(x)) - set(_words(y)) for x, y in ((first, second), (second, first)))
    rank = [bool(words & _LATE) - bool(words & _EARLY) for words in (one, other)]
    if rank[0] != rank[1]:
        return rank[0] < rank[1]
    numbers = [[int(word) for word in _words(name) if word.isdigit()] for name in (first, second)]
    return all(numbers) and numbers[0] < numbers[1]


def _bias(state: State, weight: str, size: int) -> str | None:
    """The bias named after a weight: fc1.bias for fc1.weight, b_in for W_in, b1 for W1."""
    wanted = ["bias" if word in ("w", "weight", "weights", "kernel") else word for word in _words(weight)]
    for name, array in state.items():
        words = ["bias" if word == "b" else word for word in _words(name)]
        if name != weight and words == wanted and array.size == max(array.shape, default=0) == size:
            return name
    return None


def _shapes(arrays: dict[str, Any]) -> str:
    listed = [f"{name} {array.shape}" for name, array in arrays.items()]
    return ", ".join(listed[:6]) + (f" and {len(listed) - 6} more" if len(listed) > 6 else "") or "none"
