"""Reads a state dict as a perceptron, where shapes and names leave only one reading."""

import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from grokcheck.errors import InputError
from grokcheck.models.calls import words
from grokcheck.models.layouts.families import advice
from grokcheck.models.layouts.names import bias_of, embeddings, matrices_of, precedes, shapes, unnamed_embedding
from grokcheck.models.layouts.prompts import Built, prompt
from grokcheck.models.layouts.settings import USE_MODEL, Settings
from grokcheck.networks.mlp import MLP
from grokcheck.options import ModelOptions
from grokcheck.readers.checkpoints import State, leftovers
from grokcheck.support.backends import Floats

EXTRA_CLASSES = 4  # at most, for tokens such as = and +
_DEEP = "if it is a deeper perceptron, give --architecture deep-mlp; otherwise "


@dataclass(frozen=True)
class _Reading:
    layers: tuple[str, ...]
    flipped: tuple[bool, ...]  # stored as (inputs, outputs), the transpose of nn.Linear
    ids: int  # how many tokens there are
    width: int  # of the first layer
    classes: int


def read_perceptron(state: State, deep: bool, settings: Settings, options: ModelOptions) -> Built:
    """An `MLP` where there are two layers and the tokens are the operands, and otherwise a module."""
    matrices = matrices_of(state)
    table_names = embeddings(matrices) or unnamed_embedding(matrices, state)
    table_names = table_names if len(matrices) - len(table_names) >= 2 else []
    tables = [matrices.pop(name).astype(np.float64) for name in table_names]
    if len(matrices) < 2 or (len(matrices) > 2 and not deep):
        instead = advice(state, "mlp")
        raise InputError(
            f"a two-layer network has two weight matrices, but this file has {shapes(matrices)}; "
            + _DEEP * (instead == USE_MODEL and len(matrices) > 2)
            + instead
        )
    fed_tokens = options.inputs is not None and "one-hot" not in options.inputs
    count = len(words(options.inputs or "")) if fed_tokens else 2
    p = options.p or (settings.modulus() if tables or fed_tokens else None)
    spare = options.vocabulary is not None or fed_tokens
    if not (readings := list(_readings(matrices, tables, count, spare))):
        hint = "if it reads other tokens than a and b, give them with --inputs; otherwise " * (not fed_tokens)
        raise InputError(f"{shapes(matrices)} are not (N, 2p) or (N, p), and (p, N); {hint}{advice(state, 'mlp')}")
    reading = _choose(readings, matrices, p)
    if p is not None and not spare and not 0 <= reading.ids - p <= EXTRA_CLASSES * bool(tables):
        raise InputError(
            f"p = {p} was given, but the shapes say p = {reading.ids}; correct --p, or if some tokens are "
            "no residues, give --inputs 'a b'"
        )
    weights = [matrices[x].T if flip else matrices[x] for x, flip in zip(reading.layers, reading.flipped, strict=True)]
    bias_names = [bias_of(state, name, len(x)) for name, x in zip(reading.layers, weights, strict=True)]
    if unexplained := leftovers(state, [*reading.layers, *table_names, *filter(None, bias_names)]):
        extra = shapes({name: state[name] for name in unexplained})
        raise InputError(f"this reading leaves {extra} unexplained, and they may be layers; {advice(state, 'mlp')}")
    biases = [state[x].ravel() if x else np.zeros(len(w), w.dtype) for x, w in zip(bias_names, weights, strict=True)]
    settings.require_plain_perceptron()
    settings.require("activation")
    columns = _columns(weights[0], tables, reading.ids, count)
    if tables and weights[0].shape[1] == tables[0].shape[1]:
        join = settings.get("join", None if deep else "sum")
        columns = [x / count for x in columns] if join == "mean" else columns
        biases[0] = biases[0] * (count if join == "after" else 1)
    activation = settings.get("activation", None)
    if spare or len(weights) > 2:
        fed = options if fed_tokens else replace(options, inputs="a b")
        p, inputs = prompt(fed, p, reading.ids, None)
        return Built(_module(columns, weights, biases, activation), p, inputs, None if spare else _rows(tables, p))
    p = p or min(reading.ids, reading.classes)
    w_in = np.hstack([x[:, :p] for x in (columns[:1] if columns[0] is columns[1] else columns)])
    return Built(MLP(w_in, weights[1], *biases, activation=activation, p=p), p, embedding=_rows(tables, p))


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
    order = tuple(sorted(names, key=lambda name: sum(precedes(other, name) for other in names)))
    if not all(precedes(x, y) for x, y in itertools.combinations(order, 2)):
        raise InputError(f"the names {', '.join(order[:6])} do not give the layers' order; {USE_MODEL}")
    yield from ((order, (flipped,) * len(order)) for flipped in (False, True))


def _readings(matrices: State, tables: list[Floats], count: int, spare: bool) -> Iterator[_Reading]:
    """For `count` tokens. With `spare`, the ids and the classes need not be the residues."""
    for layers, flipped in _arrangements(list(matrices)):
        sizes = [matrices[name].shape[:: -1 if flip else 1] for name, flip in zip(layers, flipped, strict=True)]
        (width, inputs), classes = sizes[0], sizes[-1][0]
        if any(one[0] != other[1] for one, other in itertools.pairwise(sizes)) or len(tables) not in (0, 1, count):
            continue
        if tables:
            ids = len(tables[0]) * (inputs in (tables[0].shape[1], count * tables[0].shape[1]))
        else:
            ids = inputs if inputs == classes else inputs // count * (inputs % count == 0)
        fewest = ids - EXTRA_CLASSES * (spare or bool(tables))
        if ids >= 2 and (fewest <= classes <= ids + EXTRA_CLASSES or (spare and tables)):
            yield _Reading(layers, flipped, ids, width, classes)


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
