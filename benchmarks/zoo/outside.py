"""The zoo's models as a user outside torch would hand them over: a function, and `hidden`."""

from dataclasses import replace

import numpy as np
import torch
from torch import nn

from benchmarks.zoo.handmade import Joining
from benchmarks.zoo.specimen import Specimen
from grokcheck import MLP
from grokcheck.networks.activations import ACTIVATIONS


def can_be_shown(specimen: Specimen) -> bool:
    """`hidden` is taken on trust, so a table that has no pre-activations to hand over cannot be seen."""
    parts = specimen.model.modules() if isinstance(specimen.model, nn.Module) else ()
    return not any(isinstance(part, Joining) and part.way in ("index", "outer product") for part in parts)


def behind_a_function(specimen: Specimen) -> Specimen:
    if isinstance(specimen.model, MLP):
        p, forward = specimen.model.p, _network_forward(specimen.model)
    else:
        p = specimen.options["p"]
        forward = _module_forward(specimen.model.eval(), p, one_hot=specimen.options["inputs"] == "one-hot")
    options = {"p": p, "op": specimen.options["op"], "hidden": lambda a, b: forward(a, b)[1]}
    return replace(specimen, model=lambda a, b: forward(a, b)[0], options=options)


def _network_forward(network: MLP):
    def forward(a, b):
        before = network.w_in.T[a] + network.w_in.T[network.p + b] + network.b_in
        return ACTIVATIONS[network.activation](np, before.copy()) @ network.w_out.T + network.b_out, {"hidden": before}

    return forward


def _module_forward(module: nn.Module, p: int, *, one_hot: bool):
    """Pre-activations are what a layer with a bias gives, at the last position, unless it has the size of the logits
    or of the embedding."""
    sizes = {p} | {x.embedding_dim for x in module.modules() if isinstance(x, nn.Embedding) and not one_hot}
    linear = {layer: name for name, layer in module.named_modules() if isinstance(layer, nn.Linear)}
    shown = {
        layer: name for layer, name in linear.items() if layer.bias is not None and layer.out_features not in sizes
    }

    def forward(a, b):
        pairs, found = torch.tensor(np.c_[a, b]), {}

        def keep(layer, _, output):
            found[shown[layer]] = output.reshape(len(pairs), -1, layer.out_features)[:, -1].numpy().copy()

        hooks = [layer.register_forward_hook(keep) for layer in shown]
        with torch.no_grad():
            logits = module(torch.eye(p)[pairs].flatten(1) if one_hot else pairs).numpy()
        for hook in hooks:
            hook.remove()
        return logits, found

    return forward
