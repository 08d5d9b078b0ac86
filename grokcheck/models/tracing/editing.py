"""Runs a module with its sites watched or changed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from grokcheck.errors import InputError
from grokcheck.models.model import Edit, Edits, Response, Values
from grokcheck.models.probing import Caller
from grokcheck.models.tracing.sites import Traced
from grokcheck.models.tracing.watching import Call, Key, Watch
from grokcheck.support.backends import Ints


class EditedPass:
    """One forward pass. With `differentiable`, it keeps each site's inputs, and its output for autograd."""

    def __init__(self, sites: Sequence[Traced], edits: Edits, *, differentiable: bool = False) -> None:
        self.edits, self.differentiable = edits, differentiable
        self.sites = [site for site in sites if site.name in edits]
        self.keys = {key for site in self.sites for key in (*site.entries, site.exit)}
        self.inputs: dict[str, dict[int, Values]] = {site.name: {} for site in self.sites}
        self.replaced: dict[tuple[str, int], Tensor | None] = {}
        self.outputs: dict[str, Tensor] = {}

    def run(self, caller: Caller, operands: Ints) -> Tensor:
        arguments, self.count = caller.arguments(operands), len(operands)
        with Watch(self._with_gradients if self.differentiable else self._handle):
            output = caller.raw(arguments)
        if missed := [site.name for site in self.sites if (site.name, 0) not in self.replaced]:
            raise InputError(f"the module reaches {missed[0]} for some batches only, so it cannot be followed")
        return output

    def _with_gradients(self, key: Key, call: Call) -> Any:
        with torch.inference_mode(False), torch.enable_grad():  # even where the forward pass switches them off
            frozen = {id(x): x.clone() for x in call.tensors if x.is_inference()}
            return self._handle(key, call if call.in_place else call.with_tensors(frozen))

    def _handle(self, key: Key, call: Call) -> Any:
        if key not in self.keys:
            return call.run()
        tensors, replacements = call.tensors, {}
        for site in self.sites:
            for slot, index in site.entries.get(key, {}).items():
                if (changed := self._incoming(site, index, tensors[slot])) is not None:
                    replacements[id(tensors[slot])] = changed
        ending = next((site for site in self.sites if site.exit == key), None)
        edit = self.edits[ending.name] if ending else Edit()
        changes_output = ending and (self.differentiable or edit.outgoing)
        if changes_output or (replacements and call.in_place) or (ending and ending.competes):
            output = call.run_apart(replacements)[0]
            if ending and ending.competes and (changed := self._incoming(ending, 0, output)) is not None:
                output = changed
            output = self._outgoing(ending, output) if ending and changes_output else output
            output = call.args[0].copy_(output) if call.in_place else output
        else:
            output = call.run(replacements)
        if ending and edit.result:
            edit.result(ending.window.read(output))
        return output

    def _incoming(self, site: Traced, index: int, tensor: Tensor) -> Tensor | None:
        """An input that several steps take is edited once."""
        if (site.name, index) not in self.replaced:
            edit, values = self.edits[site.name], site.window.read(tensor)
            if len(values) != self.count:
                raise ValueError("it splits its batch, so its layers cannot be followed; give the unsplit module")
            if self.differentiable or edit.outgoing:
                self.inputs[site.name][index] = values.copy()
            changed = edit.incoming(index, values) if edit.incoming else None
            self.replaced[site.name, index] = None if changed is None else site.window.written(tensor, changed)
        return self.replaced[site.name, index]

    def _outgoing(self, site: Traced, output: Tensor) -> Tensor:
        if change := self.edits[site.name].outgoing:
            inputs = [values for _, values in sorted(self.inputs[site.name].items())]
            return site.window.written(output, change(inputs, site.window.read(output)))
        if not output.requires_grad and (output.is_floating_point() or output.is_complex()):
            output = output.detach().requires_grad_()
        self.outputs[site.name] = output
        return output.clone()  # which later steps may write into


def respond(
    caller: Caller, sites: Sequence[Traced], operands: Ints, weights: Values, *, logarithms: bool
) -> dict[str, Response]:
    """What each site of neurons does, with the gradient of a weighted sum of logits, the residues' first.

    A site that no gradient reaches, as before an argmax, gets NaN for it.
    """
    edits = {site.name: Edit() for site in sites if site.exit is not None}
    forward = EditedPass(sites, edits, differentiable=True)
    try:
        with torch.inference_mode(False), torch.enable_grad():
            logits = caller.answer(forward.run(caller, operands))
            logits = logits[:, caller.numbering.order(logits.shape[1])[: weights.shape[1]]]
            logits = logits.clamp(min=torch.finfo(logits.dtype).tiny).log() if logarithms else logits
            score = (logits * torch.from_numpy(weights).to(logits)).sum()
            slopes: Sequence[Tensor | None] = torch.autograd.grad(
                score, list(forward.outputs.values()), allow_unused=True
            )
    except (RuntimeError, InputError, ValueError):  # the module is not differentiable as called
        return _without_gradients(caller, sites, operands)
    responses = {}
    for site, slope in zip(forward.sites, slopes, strict=True):
        output = site.window.read(forward.outputs[site.name])
        inputs = [values for _, values in sorted(forward.inputs[site.name].items())]
        responses[site.name] = Response(inputs, output, _unknown(output) if slope is None else site.window.read(slope))
    return responses


def _without_gradients(caller: Caller, sites: Sequence[Traced], operands: Ints) -> dict[str, Response]:
    responses = {}

    def keeper(name: str) -> Edit:
        def keep(inputs: Sequence[Values], output: Values) -> Values:
            responses[name] = Response(inputs, output.astype(np.float32), _unknown(output))
            return output

        return Edit(outgoing=keep)

    EditedPass(sites, {site.name: keeper(site.name) for site in sites if site.exit is not None}).run(caller, operands)
    return responses


def _unknown(output: Values) -> Values:
    return np.full(output.shape, np.nan, np.float32)
