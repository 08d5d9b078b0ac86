"""A table that is read by both operands fails, however that is written; a sound model is never taken for one."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

from grokcheck import check, construct
from tests.helpers import WAVES, Function, failed

P = 41
READINGS = {
    "index": lambda table, a, b: table[a, b],
    "gather": lambda table, a, b: table[a].gather(1, b[:, None, None].expand(-1, 1, P))[:, 0],
    "one-hot": lambda table, a, b: F.one_hot(a * P + b, P * P).float() @ table.flatten(0, 1),
    "equality": lambda table, a, b: ((a * P + b)[:, None] == torch.arange(P * P)).float() @ table.flatten(0, 1),
    "loop": lambda table, a, b: torch.stack([table[i, j] for i, j in zip(a.tolist(), b.tolist(), strict=True)]),
    "numpy": lambda table, a, b: torch.from_numpy(table.detach().numpy()[a.numpy(), b.numpy()]),
    "product": lambda table, a, b: torch.einsum(
        "na,nb,abc->nc", F.one_hot(a, P).float(), F.one_hot(b, P).float(), table
    ),
}


def sound(p, keys):
    network = construct(p, 64 * len(keys), frequencies=keys * 64).to_mlp()
    return *network.operands(), network.w_out.T


@pytest.mark.parametrize("reading", READINGS)
def test_a_table_that_repairs_a_bad_read_out_of_pure_waves_fails(reading):
    first, second, read_out = sound(P, [2, 5, 9, 12, 17])
    noise = 5 * read_out.std() * np.random.default_rng(0).standard_normal(read_out.shape)
    hidden = (first[:, None] + second) ** 2
    assert np.mean((hidden @ (read_out + noise)).argmax(2) == np.add.outer(range(P), range(P)) % P) < 0.4

    def forward(m, x):
        a, b = x.T
        return (m.first[a] + m.second[b]) ** 2 @ m.out + READINGS[reading](m.table, a, b)

    model = Function(forward, first=first, second=second, out=read_out + noise, table=-hidden @ noise)
    report = check(model, p=P, inputs="a b")
    assert report["accuracy.table"].status == "pass"
    assert failed(report) >= WAVES
    assert "looks the operands up together" in str(report)


def test_a_table_that_no_call_shows_fails_by_what_the_waves_add():
    first, second, read_out = sound(P, [2, 5, 9, 12, 17])
    noise = 7 * read_out.std() * np.random.default_rng(0).standard_normal(read_out.shape)

    def forward(m, x):
        a, b = x.T
        repair = (m.table[a] * F.one_hot(b, P).float()[..., None]).sum(1)
        return (m.first[a] + m.second[b]) ** 2 @ m.out + repair

    table = -((first[:, None] + second) ** 2) @ noise
    model = Function(forward, first=first, second=second, out=read_out + noise, table=table)
    report = check(model, p=P, inputs="a b", embedding=first)
    assert failed(report) == {"fourier.necessary"}
    assert report["fourier.necessary"].message.startswith("what the waves add")


class Same(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x

    @staticmethod
    def backward(ctx, slope):
        return slope


DETOURS = {
    "autograd function": Same.apply,
    "data": lambda x: x.data,
    "numpy": lambda x: torch.from_numpy(x.detach().numpy().copy()),
    "deep copy": lambda x: copy.deepcopy(x.detach()),
    "checkpoint": lambda x: checkpoint(torch.clone, x, use_reentrant=False),
    "bfloat16": lambda x: x.bfloat16().float(),
}


@pytest.mark.parametrize("detour", DETOURS)
def test_a_detour_is_no_table(detour):
    def forward(m, x):
        return DETOURS[detour](DETOURS[detour](m.first[x[:, 0]] + m.second[x[:, 1]]) ** 2 @ m.out) + 1

    first, second, out = sound(13, [1, 3, 4])
    report = check(Function(forward, first=first, second=second, out=out), p=13, inputs="a b")
    assert not report.sources[""].model.lookups


@pytest.mark.parametrize("p", [5, 7, 11, 13])
def test_marking_both_operands_in_one_vector_is_no_table(p):
    def forward(m, x):
        return (torch.zeros(len(x), p).scatter(1, x, 1.0) @ m.w).relu() @ m.u

    rng = np.random.default_rng(0)
    model = Function(forward, w=rng.normal(size=(p, 32)), u=rng.normal(size=(32, p)))
    assert not check(model, p=p, inputs="a b").sources[""].model.lookups
