"""Reads attention patterns, from a softmax over the tokens, however written, or from one of torch's fused calls."""

import contextlib
import inspect
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from grokcheck.models.calls import words
from grokcheck.models.model import Values
from grokcheck.models.probing import Caller
from grokcheck.models.tracing.graph import Graph, Step
from grokcheck.models.tracing.watching import Call, Finished, Key, Watch
from grokcheck.support.backends import Ints, host

_KINDS = ("softmax", "scaled_dot_product_attention", "multi_head_attention_forward")


@dataclass(frozen=True)
class Attention:
    name: str
    key: Key
    axis: int  # the batch's, in a softmax
    written_out: int | None = None  # the keys' axis, where the weights come from no call of torch's own


def find_attention(graph: Graph) -> list[Attention]:
    axes = {step: _keys_axis(graph, step) for step in graph.steps if not step.linear}
    steps = [step for step, axis in axes.items() if step.name in _KINDS or axis is not None]
    places = [step.where or "attention" for step in steps]
    names = [x if places.count(x) == 1 else f"{x} #{places[:i].count(x) + 1}" for i, x in enumerate(places)]
    return [
        Attention(name, x.key, graph.batching(x.output).axis, axes[x]) for name, x in zip(names, steps, strict=True)
    ]


def _keys_axis(graph: Graph, step: Step) -> int | None:
    """Where a step first gives shares of the tokens, by which something is then multiplied."""
    if step.name in _KINDS or (axis := _axis_of_shares(graph, step.output)) is None or not _is_multiplied(step):
        return None
    return axis if all(_axis_of_shares(graph, x.tensor) is None for x in step.inputs) else None


def _axis_of_shares(graph: Graph, shares: Tensor) -> int | None:
    tokens, tolerance = len(words(graph.caller.inputs)), max(1e-4, 4 * graph.caller.epsilon)
    if tokens < 2 or tokens not in shares.shape or not shares.is_floating_point() or (shares < 0).any():
        return None
    axes = (axis for axis in reversed(range(shares.ndim)) if shares.shape[axis] == tokens)
    return next((axis for axis in axes if (shares.sum(axis) - 1).abs().max() <= tolerance), None)


def _is_multiplied(step: Step) -> bool:
    return any(_is_multiplied(x) if x.linear and x.is_unary else not x.is_unary for x in step.readers)


def patterns(caller: Caller, layers: list[Attention], operands: Ints, tokens: int) -> dict[str, Values]:
    """For each layer, (n, heads, tokens): the weights with which the answer's position reads each token."""
    wanted, found = {layer.key: layer for layer in layers}, {}

    def read(key: Key, call: Call) -> Any:
        output = call.run()
        if key in wanted:
            weights = _weights(call, output, wanted[key])
            if weights.shape[-1] == tokens:
                weights = weights.reshape(len(operands), -1, *weights.shape[1:])
                found[wanted[key].name] = host(_from_answer(weights, caller.position)).copy()
            if key == layers[-1].key:
                raise Finished
        return output

    arguments = caller.arguments(operands)
    with contextlib.suppress(Finished), Watch(read):
        caller.raw(arguments)
    return found


def _weights(call: Call, output: Any, layer: Attention) -> Any:
    """With the batch first and the keys last."""
    if layer.written_out is not None:
        return output.movedim((layer.axis, layer.written_out), (0, -1))
    if call.function is F.multi_head_attention_forward:
        given = inspect.signature(call.function).bind(*call.args, **call.kwargs).arguments
        asking = Call(call.function, (), given | {"need_weights": True, "average_attn_weights": False})
        return asking.run()[1]
    if call.function is F.scaled_dot_product_attention:  # values that are an identity matrix come out as the weights
        given = dict(zip(("query", "key", "value"), call.args, strict=False)) | dict(call.kwargs)
        query, key, value = given.pop("query"), given.pop("key"), given.pop("value")
        identity = torch.eye(value.shape[-2]).to(value).expand(*value.shape[:-1], -1)
        return F.scaled_dot_product_attention(query, key, identity, *call.args[3:], **given)
    keys = call.kwargs.get("dim", call.args[1] if len(call.args) > 1 else None)
    keys = (-1 if keys is None else keys) % output.ndim
    return output.movedim((layer.axis, keys), (0, -1)) if keys != layer.axis else output[..., :0]


def _from_answer(weights: Tensor, position: int) -> Tensor:
    """Of the middle axes, the queries' is the last that is as long as the keys'. All the others are heads."""
    tokens = weights.shape[-1]
    queries = [axis for axis in range(2, weights.ndim - 1) if weights.shape[axis] == tokens]
    if queries and 1 not in weights.shape[2:-1][-1:]:
        weights = weights.select(queries[-1], position)
    return weights.reshape(len(weights), -1, tokens)
