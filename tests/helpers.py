import os
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from grokcheck.algebra.task import Task
from grokcheck.models.calls import logits_of
from grokcheck.models.loading import load_model
from grokcheck.options import ModelOptions

ROOT = Path(__file__).resolve().parents[1]
WAVES = {"fourier.purity", "fourier.sufficient", "fourier.necessary"}


def public_folder(checkout):
    """Other people's checkpoints and logs. CI may go without them only where none lie beside the checkout."""
    if named := os.environ.get("GROKCHECK_PUBLIC_DATA"):
        if not Path(named).is_absolute() or not Path(named).is_dir():
            pytest.fail(f"GROKCHECK_PUBLIC_DATA must be the absolute path of a folder, not {named}")
        return Path(named)
    if os.environ.get("CI") and (beside := checkout.parent / "shared").exists():
        pytest.fail(f"{beside} exists, but GROKCHECK_PUBLIC_DATA is not set")
    pytest.skip("GROKCHECK_PUBLIC_DATA does not name the folder of public checkpoints and logs")


def perfect(p, op="a+b", classes=None):
    """A logit table with a margin of 1."""
    return np.eye(classes or p)[Task(p, op).table]


def circles(p, frequencies=(1, 3, 4)):
    angles = 2 * np.pi * np.outer(np.arange(p), frequencies) / p
    return np.hstack([np.cos(angles), np.sin(angles)])


def waves(p, frequencies, op="a+b"):
    """Logits that are a sum of cosines of the answer less the class."""
    return circles(p, frequencies)[Task(p, op).table] @ circles(p, frequencies).T


def failed(report):
    return {result.id for result in report.failures}


def state_of(network, first="fc1.weight", second="fc2.weight"):
    return {first: torch.tensor(network.w_in).float(), second: torch.tensor(network.w_out).float()}


def dataset(p=11, op="a+b", share=0.6):
    """Training and test rows."""
    task = Task(p, op)
    rows = np.random.default_rng(0).permutation(np.c_[np.argwhere(task.domain), task.table[task.domain]])
    return np.split(rows, [int(share * len(rows))])


def log(fit=100, generalise=1000, end=2000, every=50, **columns):
    step = np.arange(0, end + 1, every)
    return {
        "step": step,
        "train_acc": np.where(step >= fit, 1.0, 0.04),
        "test_acc": np.where(step >= generalise, 1.0, 0.03),
    } | columns


class Function(nn.Module):
    """A module from a function, and the modules or tensors that it uses."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part if isinstance(part, nn.Module) else nn.Parameter(torch.tensor(part).float()))

    def forward(self, x):
        return self.function(self, x)


def logits_read(file, tokens, **options):
    """What a file's built-in reading gives for these tokens."""
    with torch.no_grad():
        return logits_of(load_model(file, ModelOptions(**options)).model(tokens))


def shaken(module):
    """With no bias at 0 and no gain at 1, so that each weight's place matters."""
    generator = torch.Generator().manual_seed(0)
    for parameter in module.parameters():
        parameter.data = torch.randn(parameter.shape, generator=generator) / 2
    return module.eval()
