"""Every calling convention, and what is recovered from a module."""

import copy
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from benchmarks.zoo import handmade as zoo
from grokcheck import InputError, check, construct
from grokcheck.models.probing import Caller
from tests.helpers import Function, circles, failed, perfect

P = 7


def adder(a, b, classes=P, offset=0):
    return F.one_hot((a + b) % P + offset, classes).float()


def causal(tokens, first, second, shift=0, **options):
    """(n, T, classes), with the answer from the position after the second operand onward."""
    answer = adder(tokens[:, first] - shift, tokens[:, second] - shift, **options)
    return answer[:, None] * (torch.arange(tokens.shape[1]) > second)[:, None]


CONVENTIONS = {
    "a b": ("a b", lambda x: adder(x[:, 0], x[:, 1]), {}),
    "a b =": ("a b p", lambda x: causal(x, 0, 1, classes=P + 1) * (x[:, 2:, None] == P), {}),
    "a op b =": ("a p b p+1", lambda x: causal(x, 0, 2, classes=P + 2), {}),
    "shifted operands": ("a+2 0 b+2 1", lambda x: causal(x, 0, 2, shift=2), {}),
    "shifted operands, spare classes": ("a+2 0 b+2 1", lambda x: causal(x, 0, 2, shift=2, classes=P + 2), {}),
    "wrapped": (
        "0 a+22 6 b+22 1 0 0",
        lambda x: causal(x, 1, 3, shift=22, classes=P + 30, offset=22) * (torch.arange(7) == 4)[:, None],
        {"answer_position": 4, "class_offset": 22},
    ),
    "sequence-first output": ("a b p", lambda x: causal(x, 0, 1).transpose(0, 1), {}),
    "sequence-first": ("a b p", lambda x: causal(x.T, 0, 1).transpose(0, 1), {}),
    "sequence-first, declared": ("a b p", lambda x: adder(x[0], x[1]), {"sequence_first": True}),
    "tuple": ("a b p", lambda x: (causal(x, 0, 1), None), {}),
    "loss first": ("a b p", lambda x: (torch.zeros(()), causal(x, 0, 1)), {}),
    "object": ("a b p", lambda x: SimpleNamespace(logits=causal(x, 0, 1)), {}),
    "mapping": ("a b p", lambda x: {"logits": causal(x, 0, 1)}, {}),
    "bfloat16": ("a b p", lambda x: causal(x, 0, 1).bfloat16(), {}),
    "one-hot": ("one-hot", lambda x: adder(*x.view(len(x), 2, P).argmax(2).T), {}),
    "stacked": ("one-hot", lambda x: adder(x[:, 0, :].argmax(1), x[:, 1, :].argmax(1)), {}),
    "summed": ("one-hot", lambda x: adder((x @ torch.arange(P).float()).long(), 0), {}),
}


@pytest.mark.parametrize("name", CONVENTIONS)
def test_a_calling_convention(name):
    inputs, forward, options = CONVENTIONS[name]
    module = Function(lambda self, x: forward(x))
    assert check(module, p=P, inputs=inputs, **options)["accuracy.margin"].value == 1


def test_a_forward_with_an_argument_for_each_operand():
    class Two(nn.Module):
        def forward(self, a, b):
            return adder(a, -b)

    assert check(Two(), p=P, inputs="a b", op="a-b", select="accuracy")


@pytest.mark.parametrize(
    ("inputs", "forward", "question"),
    [
        (None, lambda x: x, "inputs="),
        ("a b =", lambda x: x, "cannot read inputs"),
        ("a a p", lambda x: x, "cannot read inputs"),
        ("a b __import__('os')", lambda x: x, "cannot read inputs"),
        ("one-hot-sum", lambda x: x, "did you mean 'one-hot-summed'"),
        ("a b p", lambda x: causal(x, 0, 1).flip(1), "position 0"),
        ("a+2 0 b+2 1", lambda x: causal(x, 0, 2, shift=2, classes=P + 2, offset=2), "class_offset"),
        ("a b", lambda x: adder(*x.T, classes=P + 3, offset=3), "class_offset"),
        ("a b", lambda x: F.one_hot(x.sum(1) % 11, 11).float(), "modulo 11"),
        ("a b", lambda x: adder(*x.T)[:, :5], "5 classes"),
        ("a b", lambda x: x.sum(1), "not logits"),
        ("a b", lambda x: F.dropout(adder(x[:, 0], x[:, 1])), "batch to batch"),
        ("one-hot", lambda x: x.flatten(1)[:, -P:], "several forms"),
    ],
)
def test_it_asks_and_does_not_pick(inputs, forward, question):
    with pytest.raises(InputError, match=question):
        check(Function(lambda self, x: forward(x)), p=P, inputs=inputs)


def test_a_real_sequence_first_transformer_gives_the_same_as_batch_first():
    torch.manual_seed(0)
    parts = {"embed": nn.Embedding(P + 1, 16), "layer": nn.TransformerEncoderLayer(16, 2, 32), "out": nn.Linear(16, P)}
    own = Function(lambda m, x: m.out(m.layer(m.embed(x))), **parts)
    turned = Function(lambda m, x: m.out(m.layer(m.embed(x.T)))[-1], **parts)
    first, second = (check(module, p=P, inputs="a b p") for module in (own, turned))
    assert first["accuracy.margin"].value == pytest.approx(second["accuracy.margin"].value, abs=1e-5)
    np.testing.assert_array_equal(first.sources[""].embedding, parts["embed"].weight.detach()[:P])
    assert first.sources[""].network is None


def test_a_function_gets_the_tasks_pairs_in_batches():
    calls = []

    def divide(a, b):
        calls.append((a, b))
        return torch.eye(101)[a * np.array([pow(int(x), -1, 101) for x in b]) % 101]

    assert check(divide, p=101, op="a/b")["accuracy.table"].message.startswith("10100 of 10100")
    assert all(a.dtype == b.dtype == np.int64 and a.ndim == 1 and len(a) <= 1024 for a, b in calls)
    assert sum(len(a) for a, _ in calls) <= 2 * 10100 + 200  # twice, and the probes


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda a, b: perfect(P)[a, b], {}, "give the modulus"),
        (lambda a, b: a + b, {"p": P}, "2 axes"),
        (lambda a, b: perfect(P)[a, b][:1], {"p": P}, "must return"),
        (lambda a, b: 1 / 0, {"p": P}, "ZeroDivisionError"),
    ],
)
def test_a_misused_function(function, options, message):
    with pytest.raises(InputError, match=message):
        check(function, **options)


@pytest.mark.parametrize("crash_at", [None, 1, 5])
def test_a_module_is_left_as_it_was_found(crash_at):
    modes = []

    def forward(m, x):
        modes.append(m.training)
        m.norm.num_batches_tracked += 1
        m.norm.running_mean = m.norm.running_mean + 0
        torch.rand(1)
        if crash_at and len(modes) >= crash_at:
            raise RuntimeError("boom")
        return m.drop(m.norm(m.embed(x).sum(1)))

    module = Function(forward, embed=nn.Embedding(P, P, max_norm=1), norm=nn.BatchNorm1d(P), drop=nn.Dropout())
    module.norm.eval()
    before, buffer, random = copy.deepcopy(module.state_dict()), module.norm.running_mean, torch.get_rng_state()
    if crash_at:
        with pytest.raises(InputError, match="boom"):
            check(module, p=P, inputs="a b")
    else:
        assert not check(module, p=P, inputs="a b")
    assert not any(modes)
    assert [part.training for part in module.modules()] == [True, True, False, True]
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    assert module.norm.running_mean is buffer
    assert module.embed.weight.grad is None
    assert torch.equal(random, torch.get_rng_state())
    assert torch.is_grad_enabled()


def test_autocast_and_tf32_decide_nothing():
    seen = []

    def forward(m, x):
        seen.append((torch.backends.cuda.matmul.fp32_precision, torch.is_autocast_enabled("cpu")))
        return (1 + 1e-4 * adder(*x.T)) @ torch.eye(P)  # a margin that bfloat16 loses

    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast("cpu"):
            assert check(Function(forward), p=P, inputs="a b", select="accuracy")
            assert torch.is_autocast_enabled("cpu")
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")
    assert set(seen) == {("ieee", False)}


TWO_LAYER = {
    "power": ("square", "one-hot", lambda m, x: (x @ m.w.T) ** 2 @ m.u.T),
    "scaled": ("square", "one-hot", lambda m, x: 0.01 * (x @ m.w.T / 3).pow(2) @ m.u.T / 7),
    "product": ("square", "one-hot", lambda m, x: (0.5 * (z := x @ m.w.T) * z) @ m.u.T),
    "columns": ("square", "one-hot", lambda m, x: (m.u @ torch.square(m.w @ x.t())).T),
    "look-up": ("square", "a b+p", lambda m, x: F.linear(F.embedding(x, m.w.T).sum(1) ** 2, m.u)),
    "in place": ("relu", "one-hot", lambda m, x: F.linear(F.relu(F.linear(x, m.w) + 0.1, inplace=True), m.u) + 3),
    "gelu": ("gelu", "one-hot", lambda m, x: F.gelu(x @ m.w.T * 0.7) @ m.u.T),
    "gelu-tanh": ("gelu-tanh", "one-hot", lambda m, x: F.gelu(x @ m.w.T, approximate="tanh") @ m.u.T),
    "silu": ("silu", "one-hot", lambda m, x: F.silu(x @ m.w.T) @ m.u.T),
}


@pytest.mark.parametrize("name", TWO_LAYER)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_two_layer_module_is_recovered(grokked, name, dtype):
    activation, inputs, forward = TWO_LAYER[name]
    module = Function(forward, w=grokked.network.w_in, u=grokked.network.w_out).to(dtype)
    report = check(module, p=23, inputs=inputs)
    assert report.sources[""].network.activation == activation
    assert report["fourier.purity"].value == pytest.approx(check(grokked)["fourier.purity"].value, abs=0.01)
    assert check(report.sources[""].network)["accuracy.margin"].value == pytest.approx(
        report["accuracy.margin"].value, rel=1e-3
    )
    assert report["certificate.margin"].status == ("pass" if activation == "square" else "skip")
    assert report["fourier.embedding"].status == "skip"


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision(grokked, dtype):
    module = Function(TWO_LAYER["power"][2], w=grokked.network.w_in, u=grokked.network.w_out).to(dtype)
    report = check(module, p=23, inputs="one-hot")
    assert (report.passed, report["fourier.purity"].status) == (True, "pass")


@pytest.mark.parametrize("make", [zoo.lookup_table, lambda p: zoo.random_features(p, np.random.default_rng(0), "relu")])
@pytest.mark.parametrize("prepare", [lambda m: m, lambda m: m.half()], ids=["plain", "half"])
def test_a_module_without_fourier_neurons_fails(make, prepare):
    network = make(11)
    module = nn.Sequential(nn.Linear(22, network.width), nn.ReLU(), nn.Linear(network.width, 11))
    module.load_state_dict(
        dict(
            zip(("0.weight", "2.weight", "0.bias", "2.bias"), map(torch.tensor, network.weights.values()), strict=True)
        )
    )
    assert "fourier.purity" in failed(check(prepare(module), p=11, inputs="one-hot"))


@pytest.mark.parametrize(
    "after",
    [lambda y, x: y.tanh(), lambda y, x: y + 0.2 * (x[:, 20] * x[:, 23 + 17])[:, None] * torch.arange(23)],
    ids=["another layer", "one patched pair"],
)
@pytest.mark.parametrize("activation", [torch.square, torch.relu])
def test_weights_that_do_not_reproduce_the_outputs_are_not_accepted(grokked, after, activation):
    network = grokked.network
    module = Function(lambda m, x: after(activation(x @ m.w.T) @ m.u.T, x), w=network.w_in, u=network.w_out)
    report = check(module, p=23, inputs="one-hot")
    assert report["fourier.phase-lock"].status == report["certificate.margin"].status == "skip"


def test_the_embedding_that_is_used_is_found():
    def forward(m, x):
        u, v = (torch.complex(*m.table[x[:, i]].chunk(2, dim=1)) for i in (0, 1))
        return torch.cat([(u * v).real, (u * v).imag], dim=1) @ m.table.T

    module = Function(forward, embedding=np.random.default_rng(0).random((23, 6)), table=circles(23))
    report = check(module, p=23, inputs="a b", strict=True)
    assert report.passed
    assert report["fourier.embedding"].value == pytest.approx(1)
    assert report.metrics["key_frequencies"] == [1, 3, 4]
    assert report.metrics["algorithm"] is None  # its right logits are all alike, so one of the three measures is 0 / 0


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_module_that_cannot_be_looked_into_is_refused():
    with pytest.raises(InputError, match="TorchScript"):
        check(torch.jit.script(nn.Linear(2 * P, P)), p=P, inputs="one-hot")


def test_a_nan_in_a_module_fails():
    network = construct(P, 700).to_mlp()
    module = Function(TWO_LAYER["power"][2], w=network.w_in, u=network.w_out, spare=[np.nan])
    assert failed(check(module, p=P, inputs="one-hot")) == {"weights.finite"}
    module.w.data[0, 0] = np.nan
    assert check(module, p=P, inputs="one-hot").exit_status == 1


LOOK_UPS = {
    "embedding": lambda m, x: nn.functional.embedding(x, m.table).sum(1),
    "embedding_bag": lambda m, x: nn.functional.embedding_bag(x, m.table),
    "rows": lambda m, x: m.table[x].sum(1),
    "columns": lambda m, x: m.table.T[:, x].sum(2).T,
    "index_select": lambda m, x: m.table.index_select(0, x.flatten()).unflatten(0, x.shape).sum(1),
    "one-hots": lambda m, x: torch.zeros(len(x), len(m.table)).scatter_(1, x, 1.0) @ m.table,
}


@pytest.mark.parametrize("name", LOOK_UPS)
def test_off_the_cpu_a_token_past_the_embedding_is_caught_before_it_is_read(name, monkeypatch):
    module = Function(LOOK_UPS[name], table=np.random.default_rng(0).random((7, 7)))
    unguarded = check(module, p=7, inputs="a b")
    monkeypatch.setattr(Caller, "guarded", True)
    assert check(module, p=7, inputs="a b").results == unguarded.results
    with pytest.raises(InputError, match=r"ids \d to 7 index a table of 7 rows"):
        check(module, p=7, inputs="a b p")
