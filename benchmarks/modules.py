"""The rows that take a torch module. No check can beat the module's own forward pass, so each goal is a cost."""

import itertools

import numpy as np

import grokcheck
from benchmarks import baselines
from benchmarks.cases import case

FORWARD = "one forward pass"
PROMPT = "a b p"


def encoder(p):
    from torch import nn

    layer = nn.TransformerEncoderLayer(128, 4, 512, batch_first=True)
    return nn.Sequential(nn.Embedding(p + 1, 128), layer, nn.Linear(128, p)).eval()


def perceptron(p, width, size=128):
    from torch import nn

    layers = nn.Embedding(p, size), nn.Flatten(), nn.Linear(2 * size, width), nn.ReLU(), nn.Linear(width, p)
    return nn.Sequential(*layers)


def split(p):
    return np.random.default_rng(0).random((p, p)) < 0.3


@case("`grokcheck.check`, transformer", FORWARD, {"p": 113}, {"p": 300}, goal=1 / 2)
def transformer(p):
    module = encoder(p)
    return lambda: grokcheck.check(module, p=p, inputs=PROMPT), lambda: baselines.forward(module, p, p)


@case("`grokcheck.explain`, transformer", FORWARD, {"p": 113}, goal=None)
def explained(p):
    module = encoder(p)
    return lambda: str(grokcheck.explain(module, p=p, inputs=PROMPT)), lambda: baselines.forward(module, p, p)


@case("`grokcheck.follow`, transformer", f"{FORWARD} each", {"p": 113, "snapshots": 20}, goal=1 / 1.5)
def followed(p, snapshots):
    modules, train = {step: encoder(p) for step in range(snapshots)}, split(p)
    return (
        lambda: grokcheck.follow(modules, p=p, inputs=PROMPT, train=train),
        lambda: [baselines.forward(module, p, p) for module in modules.values()],
    )


@case("`Monitor`, one call", FORWARD, {"p": 113}, goal=1 / 1.5)
def monitored(p):
    module, steps = encoder(p), itertools.count()
    monitor = grokcheck.Monitor(module, p=p, inputs=PROMPT, train=split(p))
    return lambda: monitor(next(steps)), lambda: baselines.forward(module, p, p)


@case("`grokcheck.check`, MLP module", FORWARD, {"p": 97, "N": 512}, {"p": 97, "N": 5120}, goal=None)
def mlp_module(p, N):
    module = perceptron(p, N)
    return lambda: grokcheck.check(module, p=p, inputs="a b"), lambda: baselines.forward(module, p)


@case("`grokcheck.check`, MLP module on S6", FORWARD, {"p": 720, "N": 256}, goal=1 / 3)
def large_group(p, N):
    module = perceptron(p, N, 256)
    return lambda: grokcheck.check(module, op="S6", inputs="a b"), lambda: baselines.forward(module, p)
