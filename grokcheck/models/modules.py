"""A torch module as a `Model`."""

import contextlib
import copy
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from grokcheck.algebra.task import Task
from grokcheck.errors import InputError
from grokcheck.models.calls import are_probabilities, words
from grokcheck.models.isolation import borrowed
from grokcheck.models.model import GPU_FACTOR, Edits, Model, Response, TwoLayer, Values
from grokcheck.models.probing import ONE_HOTS, find_caller
from grokcheck.models.tracing import attention, editing, embedding, recovery
from grokcheck.models.tracing.embedding import Embedded
from grokcheck.models.tracing.graph import Graph
from grokcheck.models.tracing.lookups import has_unseen_lookup
from grokcheck.models.tracing.sites import Traced, find_sites, has_scores
from grokcheck.options import ModelOptions
from grokcheck.support.backends import Device, Floats, Ints, backend_beside, torch_device


class Module(Model):
    """Probed and traced once."""

    most_at_once = 2048  # each change between torch and NumPy has a fixed cost

    def __init__(self, module: torch.nn.Module, task: Task, options: ModelOptions) -> None:
        self.module, self.task = _placed(module, options.device), task
        with self.in_use():
            self.caller = find_caller(self.module, task, options)
            graph = Graph(self.caller, task)
            some = self.logits(graph.batch)
            self.classes, self.epsilon = some.shape[1], self.caller.epsilon
            self.gives_probabilities = are_probabilities(some, self.epsilon)
            self.lookups = graph.lookups or ["the forward pass"] * has_unseen_lookup(graph)
            self._attention = attention.find_attention(graph)
            self._traced = find_sites(graph, self.gives_probabilities)
            self._traced = self._reaching_the_answer(graph.batch)
        self.on = backend_beside(self.caller.device, options.device)
        self.sites = tuple(traced.site for traced in self._traced)
        mixing = {key for site in self._traced if site.exit is None for key in site.entries}
        self.attends = has_scores(graph) or any(layer.key in mixing for layer in self._attention)

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        with borrowed(self.module), np.errstate(all="ignore"):
            yield

    @property
    def batch(self) -> int:
        return super().batch * (1 if self.caller.device.type == "cpu" else GPU_FACTOR)

    def logits(self, inputs: Ints, edits: Edits | None = None) -> Values:
        if edits:
            return self.caller.logits(editing.EditedPass(self._traced, edits).run(self.caller, inputs))
        return self.caller.logits(self.caller.raw(self.caller.arguments(inputs)))

    def respond(self, inputs: Ints, labels: Ints) -> dict[str, Response]:
        weights = np.full((len(inputs), self.task.p), -1 / self.task.p, np.float32)
        weights[np.arange(len(inputs)), labels] += 1
        return editing.respond(self.caller, self._traced, inputs, weights, logarithms=self.gives_probabilities)

    def editable(self) -> "Module":
        return self

    def two_layer(self) -> TwoLayer | None:
        if (
            len(self._traced) != 1
            or self._traced[0].exit is None
            or self._traced[0].competes
            or self.task.operands != 2
        ):
            return None
        try:
            return recovery.recover(self.caller, self._traced[0], self.task)
        except InputError:  # a token outside the domain may not exist
            return None

    def embedding(self) -> Floats | None:
        return self._embedded[0].rows if self._embedded else None

    def symmetricity(self) -> float | None:
        return embedding.symmetricity(self.caller, self.task, *self._embedded) if self._embedded else None

    def attention(self, inputs: Ints) -> dict[str, Values]:
        if not self._attention or self.caller.inputs in ONE_HOTS:
            return {}
        return attention.patterns(self.caller, self._attention, inputs, len(words(self.caller.inputs)))

    def finite(self) -> dict[str, bool] | None:
        return {name: bool(tensor.isfinite().all()) for name, tensor in self.module.named_parameters()} or None

    def weight_norm(self) -> float:
        return math.hypot(*(float(tensor.detach().float().norm()) for tensor in self.module.parameters()))

    def like(self, other: torch.nn.Module, device: Device) -> "Module":
        """Another module of this one's class and shapes, which so needs no probing or tracing."""
        twin, other = copy.copy(self), _placed(other, device)
        if _outline(other) != _outline(self.module):
            raise InputError("its layers or their shapes are not those of the other snapshots")
        vars(twin).pop("_embedded", None)
        twin.module, twin.caller = other, replace(self.caller, module=other)
        return twin

    def about(self) -> dict[str, Any]:
        return {"inputs": self.caller.inputs, "device": str(self.caller.device)}

    @cached_property
    def _embedded(self) -> list[Embedded]:
        return embedding.find_embeddings(self.caller, self.task)

    def _reaching_the_answer(self, batch: Ints) -> list[Traced]:
        """The sites, less the positions that no gradient reaches: in a last block, all but the answer's."""
        if all(site.exit is None or len(site.window.chosen) == 1 for site in self._traced):
            return self._traced
        responses, sites = self.respond(batch, np.arange(len(batch)) % self.task.p), []
        for site in self._traced:
            if site.name in responses:
                reached = responses[site.name].slope.reshape(len(batch), len(site.window.chosen), -1).any(axis=(0, 2))
                if reached.any():
                    site = replace(site, window=replace(site.window, chosen=site.window.chosen[reached]))
            sites.append(site)
        return sites


def _outline(module: torch.nn.Module) -> list[object]:
    layers = [(name, type(layer).__name__) for name, layer in module.named_modules()]
    return [*layers, *((name, x.shape, x.dtype, x.device) for name, x in module.named_parameters())]


def _placed(module: torch.nn.Module, device: Device) -> torch.nn.Module:
    module = getattr(module, "_orig_mod", module)  # compiled code cannot be watched
    if any(isinstance(part, torch.jit.ScriptModule) for part in module.modules()):
        raise InputError("TorchScript hides a module's layers from the structural checks; give the plain module")
    if isinstance(module, torch.fx.GraphModule) and hasattr(module, "range_constraints"):
        raise InputError("torch.export fixes a module's mode and hides its layers; give the plain module")
    if device is None:
        return module
    target = torch.empty(0, device=torch_device(device)).device
    if all(tensor.device == target for tensor in (*module.parameters(), *module.buffers())):
        return module
    return copy.deepcopy(module).to(target)
