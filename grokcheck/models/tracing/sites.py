"""Finds a module's nonlinear sites in its graph."""

import functools
from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from grokcheck.models.model import Site, Values
from grokcheck.models.tracing.contests import find_contests
from grokcheck.models.tracing.graph import Graph, Step, Value
from grokcheck.models.tracing.watching import Batching, Key
from grokcheck.support.backends import Ints, host


@dataclass(frozen=True, eq=False)
class Window:
    """The features of a tensor that belong to a site: whole slices, such as a position's, or single ones."""

    batching: Batching
    layout: tuple[int, int]  # slices, and features in each
    chosen: Ints  # slices; or if `single`, features
    single: bool = False

    @property
    def width(self) -> int:
        return len(self.chosen) * (1 if self.single else self.layout[1])

    def read(self, tensor: Tensor) -> Values:
        """(n, width), perhaps sharing the tensor's memory."""
        return host(self._rows(tensor)[:, self._index].flatten(1))

    def written(self, tensor: Tensor, values: Values) -> Tensor:
        """A copy of the tensor, with these values in the window."""
        rows = self._rows(tensor).clone()
        rows[:, self._index] = torch.from_numpy(values).to(rows).reshape(len(rows), len(self.chosen), -1)
        return self.batching.restored(rows, tensor)

    @functools.cached_property
    def _index(self) -> slice | Ints:
        first, last = self.chosen[0], self.chosen[-1]
        return slice(int(first), int(last) + 1) if last - first + 1 == len(self.chosen) else self.chosen

    def _rows(self, tensor: Tensor) -> Tensor:
        rows = self.batching.rows(tensor)
        if rows.shape[1:] != self.layout:
            raise ValueError("its layers change with the batch, so they cannot be followed")
        return rows.reshape(len(rows), -1, 1) if self.single else rows


@dataclass(frozen=True, eq=False)
class Traced:
    """Where a site lies among a module's calls."""

    name: str
    window: Window
    entries: dict[Key, dict[int, int]]  # for each call that takes an input of the site: its slot -> which input
    exit: Key | None  # the call that gives the neurons' output
    depth: int = 0

    @property
    def competes(self) -> bool:
        """Such neurons have no output each, so the call that gives their inputs is the exit, and there is no entry."""
        return not self.entries

    @property
    def site(self) -> Site:
        kind: Literal["neurons", "mixing"] = "mixing" if self.exit is None else "neurons"
        return Site(self.name, self.window.width, kind, self.depth, self.competes)


def find_sites(graph: Graph, ends_in_softmax: bool) -> list[Traced]:
    """In the order of computing. Whatever depends on one operand alone is part of the embedding, and no site."""
    reaches = _reaching_weights(graph.steps, or_answer=not ends_in_softmax)
    regions, contests = _regions(graph.steps, reaches), find_contests(graph.steps, reaches)
    inside = {step for region in regions.values() for step in region}
    found: list[Traced] = []
    depths: dict[Step | None, int] = {None: 0}
    outputs: set[Step | None] = set()  # of neurons, also once pooled or normalised; these mix no operands
    for step in graph.steps:
        depths[step] = max(depths[value.source] for value in step.inputs)
        if step.is_unary and not step.is_matrix and any(value.source in outputs for value in step.inputs):
            outputs.add(step)
        if step in regions or step in contests:
            layers = _competing(graph, step, contests[step]) if step in contests else _neurons(graph, regions[step])
            layers = [replace(layer, depth=depths[step]) for layer in layers]
            found, depths[step] = found + layers, depths[step] + len(layers)
            outputs |= {step} if layers and step in regions else set()
        elif not step.linear and step not in inside and step not in outputs:
            found += _mixing(graph, step)
    totals, seen = Counter(x.name for x in found), Counter[str]()
    for index, traced in enumerate(found):
        seen[traced.name] += 1
        if totals[traced.name] > 1:
            found[index] = replace(traced, name=f"{traced.name} #{seen[traced.name]}")
    return found


def has_scores(graph: Graph) -> bool:
    """Whether an exponential weighs other features on their way to a weight matrix, as in attention written out."""
    are_features, before_matrix = _reaching_weights(graph.steps, or_answer=False), set[Step]()
    for step in reversed(graph.steps):
        if any(x.is_matrix or x in before_matrix for x in step.readers):
            before_matrix.add(step)
    return any(step.name in ("exp", "exp_") and step not in are_features for step in before_matrix)


def _regions(steps: list[Step], reaches: set[Step]) -> dict[Step, list[Step]]:
    """Each activation as the steps that it is written with, under the last of them.

    These are nonlinear steps that act on each feature alone, and whatever elementwise steps lie between two such.
    """
    upstream: dict[Step, set[Step]] = {}  # the steps of an activation that has begun before, or at, each step
    regions: list[set[Step]] = []
    for step in steps:
        if step.elementwise:
            earlier = {x for value in step.inputs if value.source for x in upstream.get(value.source, ())}
            is_unit = not step.linear and step in reaches
            upstream[step] = earlier | {step} if earlier or is_unit else set()
            if is_unit:
                joined = upstream[step].union(*(region for region in regions if region & upstream[step]))
                regions = [region for region in regions if not region & joined] + [joined]
    ordered = ([step for step in steps if step in region] for region in regions)
    return {region[-1]: region for region in ordered}


def _reaching_weights(steps: list[Step], *, or_answer: bool) -> set[Step]:
    """The steps whose features are read by a weight matrix, or are the answer. A normalisation's statistics and
    attention's scores are not: they only rescale or mix other features."""
    reaches: set[Step] = set()
    for step in reversed(steps):
        passed_on = (x for x in step.readers if x.linear or x.is_unary or x.output.shape == step.output.shape)
        if (or_answer and step.is_answer) or any(x in reaches or x.is_matrix for x in passed_on):
            reaches.add(step)
    return reaches


def _neurons(graph: Graph, region: list[Step]) -> list[Traced]:
    inputs: list[Value] = []
    entries: dict[Key, dict[int, int]] = {}
    for step in region:
        for value in step.inputs:
            if value.source not in region and (value.tensor.is_floating_point() or value.tensor.is_complex()):
                same = [i for i, x in enumerate(inputs) if x.source is value.source and x.tensor.equal(value.tensor)]
                inputs += [] if same else [value]
                entries.setdefault(step.key, {})[value.slot] = same[0] if same else len(inputs) - 1
    window = _joint_window(graph, [value.tensor for value in inputs]) if inputs else None
    return [Traced(_name(region), window, entries, region[-1].key)] if window else []


def _competing(graph: Graph, entrants: Step, choice: Step) -> list[Traced]:
    window = _joint_window(graph, [entrants.output])
    return [Traced(_name([choice]), window, {}, entrants.key)] if window else []


def _joint_window(graph: Graph, tensors: list[Tensor]) -> Window | None:
    """The slices that vary with several operands."""
    depends = np.any([graph.dependence(tensor) for tensor in tensors], axis=0)
    joint = np.flatnonzero((depends.sum(axis=0) > 1).any(axis=1))
    return Window(graph.batching(tensors[0]), depends.shape[1:], joint) if len(joint) else None


def _mixing(graph: Graph, step: Step) -> list[Traced]:
    if not (graph.dependence(step.output).sum(axis=0) > 1).any():
        return []
    found = []
    for value in step.inputs:
        depends = graph.dependence(value.tensor)
        alone = np.flatnonzero(depends.sum(axis=0) == 1)
        if len(alone) and (value.tensor.is_floating_point() or value.tensor.is_complex()):
            window = Window(graph.batching(value.tensor), depends.shape[1:], alone, single=True)
            found.append(Traced(_name([step]), window, {step.key: {value.slot: 0}}, None))
    return found


def _name(region: list[Step]) -> str:
    """Such as "blocks.0.mlp (gelu)", or "ffn (silu, product)"."""
    spoken = {"mul": "product", "pow": "power", "multi_head_attention_forward": "attention"}
    spoken |= {"scaled_dot_product_attention": "attention"}
    functions = dict.fromkeys(spoken.get(step.name, step.name) for step in region if not step.linear)
    return f"{region[-1].where} ({', '.join(functions)})" if region[-1].where else ", ".join(functions)
