"""Reads a state dict as a perceptron, where shapes and names leave only one reading."""

import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from grokcheck.errors import InputError
from grokcheck.models.calls import words
from grokcheck.models.layouts.families import advice
from grokcheck.models.layouts.names import (
    bias_of,
    embeddings,
    in_order,
    matrices_of,
    precedes,
    shapes,
    unnamed_embedding,
)
from grokcheck.models.layouts.prompts import Built, prompt
from grokcheck.models.layouts.settings import USE_MODEL, Settings
from grokcheck.networks.mlp import MLP
from grokcheck.options import ModelOptions
from grokcheck.readers.checkpoints import State, leftovers
from grokcheck.support.backends import Floats

EXTRA_CLASSES = 4  # at most, for tokens such as = and +


@dataclass(frozen=True)
class _Reading:
    layers: tuple[str, ...]
    flipped: tuple[bool, ...]  # stored as (inputs, outputs), the transpose of nn.Linear
    ids: int  # how many tokens there are
    width: int  # of the first layer
    classes: int


@dataclass(frozen=True)
class _Feed:
    """What the user says of the tokens that it reads."""

    named: bool  # by `inputs`; otherwise they are a and b
    count: int
    spare: bool  # whether its ids and classes may be other than the residues

    @classmethod
    def of(cls, options: ModelOptions) -> Self:
        if options.inputs is not None and "one-hot" not in options.inputs:
            return cls(named=True, count=len(words(options.inputs)), spare=True)
        return cls(named=False, count=2, spare=options.vocabulary is not None)


def read_perceptron(state: State, deep: bool, settings: Settings, options: ModelOptions) -> Built:
    """An `MLP` where there are two layers and the tokens are the operands, and otherwise a module."""
    embedded, matrices = _tables_and_layers(state, deep)
    tables, feed = [table.astype(np.float64) for table in embedded.values()], _Feed.of(options)
    p = options.p or (settings.modulus() if tables or feed.named else None)
    reading = _only_reading(state, matrices, tables, feed, p)
    weights, biases = _layers(state, reading, list(embedded))
    settings.require_plain_perceptron()
    settings.require("activation")
    columns = _columns(weights[0], tables, reading.ids, feed.count)
    if tables and weights[0].shape[1] == tables[0].shape[1]:  # so the embeddings are not concatenated
        join = settings.get("join", None if deep else "sum")
        if join == "mean":
            columns = [column / feed.count for column in columns]
        elif join == "after":
            biases[0] = biases[0] * feed.count
    activation = settings.get("activation", None)
    if feed.spare or len(weights) > 2:
        p, inputs = prompt(options if feed.named else replace(options, inputs="a b"), p, reading.ids, None)
        return Built(_module(columns, weights, biases, activation), p, inputs, None if feed.spare else _rows(tables, p))
    p = p or min(reading.ids, reading.classes)
    is_shared = columns[0] is columns[1]
    w_in = np.hstack([column[:, :p] for column in (columns[:1] if is_shared else columns)])
    return Built(MLP(w_in, weights[1], *biases, activation=activation, p=p), p, embedding=_rows(tables, p))


def _tables_and_layers(state: State, deep: bool) -> tuple[State, State]:
    """Its tables of embeddings, and its other matrices. A table is a layer where only one other would be left."""
    matrices = matrices_of(state)
    names = embeddings(matrices) or unnamed_embedding(matrices, state)
    tables = {name: matrices.pop(name) for name in names} if len(matrices) - len(names) >= 2 else {}
    if len(matrices) == 2 or (deep and len(matrices) > 2):
        return tables, matrices
    instead = advice(state, "mlp")
    if instead == USE_MODEL and len(matrices) > 2:
        instead = f"if it is a deeper perceptron, give --architecture deep-mlp; otherwise {instead}"
    raise InputError(f"a two-layer network has two weight matrices, but this file has {shapes(matrices)}; {instead}")


def _only_reading(state: State, matrices: State, tables: list[Floats], feed: _Feed, p: int | None) -> _Reading:
    if not (readings := list(_readings(matrices, tables, feed))):
        hint = "" if feed.named else "if it reads other tokens than a and b, give them with --inputs; otherwise "
        raise InputError(f"{shapes(matrices)} are not (N, 2p) or (N, p), and (p, N); {hint}{advice(state, 'mlp')}")
    reading = _choose(readings, matrices, p)
    spare_rows = EXTRA_CLASSES if tables else 0
    if p is not None and not feed.spare and not p <= reading.ids <= p + spare_rows:
        raise InputError(
            f"p = {p} was given, but the shapes say p = {reading.ids}; correct --p, or if some tokens are "
            "no residues, give --inputs 'a b'"
        )
    return reading


def _layers(state: State, reading: _Reading, tables: list[str]) -> tuple[list[Floats], list[Floats]]:
    """The weights as (outputs, inputs), and the biases. With the `tables`, they must be all that the state holds."""
    weights = [state[x].T if flip else state[x] for x, flip in zip(reading.layers, reading.flipped, strict=True)]
    bias_names = [bias_of(state, name, len(x)) for name, x in zip(reading.layers, weights, strict=True)]
    if unexplained := leftovers(state, [*reading.layers, *tables, *filter(None, bias_names)]):
        extra = shapes({name: state[name] for name in unexplained})
        raise InputError(f"this reading leaves {extra} unexplained, and they may be layers; {advice(state, 'mlp')}")
    biases = [state[x].ravel() if x else np.zeros(len(w), w.dtype) for x, w in zip(bias_names, weights, strict=True)]
    return weights, biases


def _rows(tables: list[Floats], p: int) -> Floats | None:
    return tables[0][:p] if tables else None


def _columns(first: Floats, tables: list[Floats], ids: int, count: int) -> list[Floats]:
    """For each token, (N, ids): what each id adds to the first layer's pre-activations."""
    parts = np.hsplit(first, first.shape[1] // (tables[0].shape[1] if tables else ids))
    if tables:
        slots = range(max(len(parts), len(tables)))
        parts = [parts[i % len(parts)] @ tables[i % len(tables)].T for i in slots]
    return parts * (count // len(parts))


def _module(columns: list[Floats], weights: list[Floats], biases: list[Floats], activation: str) -> object:
    from grokcheck.models.layouts.parts import Affine, Perceptron, in_one_precision

    first, *rest = (x.T for x in columns)
    tables = [x.astype(np.promote_types(weights[0].dtype, np.float32)) for x in (first + biases[0], *rest)]
    return in_one_precision(Perceptron(tables, list(map(Affine, weights[1:], biases[1:])), activation))


def _arrangements(names: list[str]) -> Iterator[tuple[tuple[str, ...], tuple[bool, ...]]]:
    """Orders and orientations. Of more than two layers, the names must give the order, and all lie one way."""
    if len(names) == 2:
        orders = [order for order in itertools.permutations(names) if not precedes(order[1], order[0])]
        yield from itertools.product(orders, itertools.product((False, True), repeat=2))
        return
    order = tuple(in_order(names))
    if not all(precedes(x, y) for x, y in itertools.combinations(order, 2)):
        raise InputError(f"the names {', '.join(order[:6])} do not give the layers' order; {USE_MODEL}")
    yield from ((order, (flipped,) * len(order)) for flipped in (False, True))


def _readings(matrices: State, tables: list[Floats], feed: _Feed) -> Iterator[_Reading]:
    """Each arrangement in which the layers fit one another, and the classes fit the tokens."""
    for layers, flipped in _arrangements(list(matrices)):
        sizes = [matrices[name].shape[:: -1 if flip else 1] for name, flip in zip(layers, flipped, strict=True)]
        (width, inputs), classes = sizes[0], sizes[-1][0]
        if any(one[0] != other[1] for one, other in itertools.pairwise(sizes)):
            continue
        ids = _ids(inputs, classes, tables, feed.count)
        fewest = ids - EXTRA_CLASSES if feed.spare or tables else ids
        if ids >= 2 and (fewest <= classes <= ids + EXTRA_CLASSES or (feed.spare and tables)):
            yield _Reading(layers, flipped, ids, width, classes)


def _ids(inputs: int, classes: int, tables: list[Floats], count: int) -> int:
    """How many ids a first layer with so many inputs reads, for `count` tokens, summed or concatenated. 0 if none."""
    if tables:
        rows, size = tables[0].shape
        return rows if len(tables) in (1, count) and inputs in (size, count * size) else 0
    if inputs == classes:
        return inputs
    return inputs // count if inputs % count == 0 else 0


def _choose(readings: list[_Reading], matrices: State, p: int | None) -> _Reading:
    conventions: tuple[Callable[[_Reading], bool], ...] = (
        lambda r: r.ids == p,
        lambda r: not (r.layers[-1].endswith(".weight") and r.flipped[-1]),
        lambda r: all(flip for name, flip in zip(r.layers, r.flipped, strict=True) if name.endswith("kernel")),
        lambda r: r.flipped[0] or not re.search(r"(?i)emb.*\.(weight|embedding)$", r.layers[0]),  # (tokens, N)
        lambda r: r.classes == r.ids,
        lambda r: len(set(r.flipped)) == 1,
        lambda r: r.width > r.ids,  # where the shapes allow both, as for (512, 23) and (23, 512)
    )
    for convention in conventions:
        readings = list(filter(convention, readings)) or readings
    if len(readings) > 1:
        raise InputError(f"the order or orientation of {shapes(matrices)} is ambiguous; give --p, or {USE_MODEL}")
    return readings[0]
