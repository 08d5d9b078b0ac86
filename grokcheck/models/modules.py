"""A torch module as a `Subject`: evaluated once, with its embedding and any two-layer form recovered."""

import copy
from typing import Any

import numpy as np
import torch

from grokcheck.algebra.task import Task
from grokcheck.errors import InputError
from grokcheck.models.calls import Layout, batched
from grokcheck.models.isolation import borrowed
from grokcheck.models.probing import find_caller
from grokcheck.models.subject import Subject
from grokcheck.models.tracing import Recovered, Trace
from grokcheck.networks.mlp import Blocks
from grokcheck.support.backends import Device, torch_device


def module_subject(
    module: torch.nn.Module, task: Task, layout: Layout, device: Device, given: dict[str, Any]
) -> Subject:
    module = getattr(module, "_orig_mod", module)  # compiled code cannot be watched
    if any(isinstance(part, torch.jit.ScriptModule) for part in module.modules()):
        raise InputError("TorchScript hides a module's layers from the structural checks; give the plain module")
    if device is not None:
        target = torch.empty(0, device=torch_device(device)).device
        if any(tensor.device != target for tensor in (*module.parameters(), *module.buffers())):
            module = copy.deepcopy(module).to(target)
    finite = {name: bool(tensor.isfinite().all()) for name, tensor in module.named_parameters()}
    with borrowed(module), np.errstate(all="ignore"):
        caller = find_caller(module, task, layout)
        trace = Trace(caller)
        recovered = trace.two_layer()
        subject = Subject(task, lambda: batched(caller, task), trace.logits.shape[1], finite=finite or None, **given)
        if recovered:
            subject.network = recovered.network
            subject.blocks = lambda: _compared(batched(caller, task), subject, recovered)
        _ = subject.table  # evaluated here, while the module is in eval mode
        if subject.embedding is None and (found := trace.embedding()) is not None:
            is_first_layer = subject.network is not None and found.shape[1] == subject.network.width
            subject.embedding = None if is_first_layer else found
        if subject.digest:
            subject.symmetricity = trace.symmetricity()
    subject.about |= {"inputs": caller.inputs, "device": str(caller.device)}
    if subject.network:
        subject.about["recovered"] = repr(subject.network)
    return subject


def _compared(blocks: Blocks, subject: Subject, recovered: Recovered) -> Blocks:
    """Pass the module's logits on, and drop the recovered network unless it reproduces every one."""
    own = (row for _, block in recovered.network.blocks() for row in block)
    position = 0
    for rows, block in blocks:
        for a, expected in zip(range(position, rows.stop), own, strict=False):
            if a >= rows.start:
                gap = np.abs(block[a - rows.start] - expected)[subject.task.domain[a]]
                if not gap.max(initial=0) <= recovered.tolerance:
                    subject.network = None
        position = rows.stop
        yield rows, block
