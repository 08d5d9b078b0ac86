"""A user's class is built with its arguments, from flags, the project or the file."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import torch

import grokcheck
from tests.layouts import P, nanogpt

OWN = """
from dataclasses import dataclass
from torch import nn

class Net(nn.Module):
    def __init__(self, p, width, power=1, tag=None):
        super().__init__()
        self.a, self.b = nn.Linear(p, width, bias=False), nn.Linear(p, width, bias=False)
        self.out, self.power = nn.Linear(width, p, bias=False), power
    def forward(self, one_hot_a, one_hot_b):
        return self.out((self.a(one_hot_a) + self.b(one_hot_b)) ** self.power)

@dataclass
class NetConfig:
    p: int = 5
    width: int = 3
    power: int = 1

class Configured(Net):
    def __init__(self, config):
        super().__init__(config.p, config.width, config.power)

def from_dict(cfg: dict):
    return Net(cfg["p"], cfg["width"], cfg["power"])
"""


@pytest.fixture
def own(grokked):
    """The state of a right network, for the classes in own.py."""
    Path("own.py").write_text(OWN)
    arrays = (*np.hsplit(grokked.network.w_in, 2), grokked.network.w_out)
    return {f"{name}.weight": torch.tensor(x) for name, x in zip(("a", "b", "out"), arrays, strict=True)}


@pytest.mark.parametrize("name", ["Net", "Configured", "from_dict"])
def test_a_class_takes_its_arguments_from_flags_or_from_the_file(own, cli, name):
    command = "check", "m.pt", "--model", f"own.py:{name}", "--p", 23, "--inputs", "one-hot"
    torch.save(own, "m.pt")
    assert cli(*command).status == 2
    assert cli(*command, "--arg", "width=128", "--arg", "power=2").status == 0
    torch.save({"model": own, "config": {"width": 128, "power": 2, "device": "cuda", "lr": 0.1}}, "m.pt")
    assert cli(*command).status == 0
    assert cli(*command, "--arg", "power=1").status == 1


def test_arguments_are_typed_and_never_run(own, cli):
    command = "check", "--model", "own.py:Net", "--p", 5, "--inputs", "one-hot", "--arg", "width=4"
    values = {"1e-3": 0.001, "false": False, "None": None, "relu": "relu", "'7'": "7", "(1, 2)": "(1, 2)", "a=b": "a=b"}
    for text, value in (values | {"open('ran','w')": "open('ran','w')"}).items():
        cli(*command, "--arg", f"tag={text}", "--json", "r.json")
        assert grokcheck.load_report("r.json").provenance["arguments"] == {"width": 4, "tag": value}
    assert not Path("ran").exists()
    for text, message in (("tag", "KEY=VALUE"), ("width=5", "twice"), ("powr=2", "did you mean 'power'")):
        assert message in cli(*command, "--arg", text).err


def test_a_project_gives_heads_and_arguments(own, cli):
    torch.save(own, "m.pt")
    torch.save(nanogpt()[0], "gpt.pt")
    entry = "[[tool.grokcheck.models]]\nfile = '{}'\np = {}\ninputs = '{}'\n"
    Path("pyproject.toml").write_text(
        entry.format("m.pt", 23, "one-hot")
        + "model = 'own.py:Net'\narguments = { width = 128, power = 2 }\n"
        + entry.format("gpt.pt", P, "a b p")
        + "architecture = 'nanogpt'\nheads = 2\n"
    )
    assert {result.subject for result in grokcheck.check_project().failures} == {"gpt.pt"}


def test_a_vocabulary_from_the_command_line(grokked, cli):
    order = sorted(range(23), key=str)
    w_in = np.hstack([half[:, order] for half in np.hsplit(grokked.network.w_in, 2)])
    np.savez("m.npz", W1=w_in, W2=grokked.network.w_out[order])
    Path("v.json").write_text(json.dumps(dict(zip(map(str, order), itertools.count()))))
    command = "check", "m.npz", "--activation", "square", "--p", 23
    assert (cli(*command).status, cli(*command, "--vocabulary", "v.json").status) == (1, 0)
