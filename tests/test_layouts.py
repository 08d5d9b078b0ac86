"""Each built-in layout equals a forward pass that is written another way, and refuses what it cannot know."""

import argparse
import dataclasses
import itertools
import json
import math
from pathlib import Path

import msgpack
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import grokcheck
from grokcheck import InputError
from grokcheck.models.loading import from_checkpoint
from grokcheck.options import ModelOptions
from grokcheck.readers.checkpoints import read_checkpoint
from tests.helpers import logits_read, shaken

P = 7
TOKENS = torch.cartesian_prod(torch.arange(P), torch.arange(P), torch.tensor([P]))
A, B = TOKENS[:, 0], TOKENS[:, 1]
TASK = {"p": P, "inputs": "a b p"}


def assert_reads_as(logits, file="m.pt", **options):
    """Every pair has the margin that these logits give it."""
    (ours,) = grokcheck.check(file, **options, metrics=False).sources.values()
    (theirs,) = grokcheck.check(logits.detach().view(P, P, -1), metrics=False).sources.values()
    np.testing.assert_allclose(ours.table.margin, theirs.table.margin, atol=1e-4 * logits.abs().max().item())


class Encoder(nn.Module):
    def __init__(self, norm_first=True, causal=True, pool="none", scale_embedding=False, positions="learned"):
        super().__init__()
        self.causal, self.pooled, self.scale = causal, pool == "mean", 12**0.5 if scale_embedding else 1
        self.embedding, self.fc = nn.Embedding(P + 1, 12), nn.Linear(12, P)
        waves = [[(math.cos if i % 2 else math.sin)(t / 1e4 ** (i // 2 / 6)) for i in range(12)] for t in range(5)]
        self.pos_embedding = nn.Parameter(torch.zeros(1, 5, 12)) if positions == "learned" else torch.tensor([waves])
        layer = nn.TransformerEncoderLayer(12, 3, 20, batch_first=True, norm_first=norm_first)
        self.encoder = nn.TransformerEncoder(layer, 2, nn.LayerNorm(12) if norm_first else None, False)

    def forward(self, tokens):
        mask = nn.Transformer.generate_square_subsequent_mask(3) if self.causal else None
        x = self.encoder(self.embedding(tokens) * self.scale + self.pos_embedding[:, :3], mask)
        return self.fc(x.mean(1) if self.pooled else x[:, -1])


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"norm_first": False},
        {"causal": False},
        {"pool": "mean"},
        {"scale_embedding": True, "positions": "sinusoidal"},
    ],
    ids=str,
)
def test_torchs_own_encoder(changes):
    model, arguments = shaken(Encoder(**changes)), {"norm_first": True, "causal": True} | changes
    torch.save(model.state_dict(), "m.pt")
    assert_reads_as(model(TOKENS), architecture="transformer", activation="relu", heads=3, arguments=arguments, **TASK)


def test_all_that_is_undeclared_is_asked_for_at_once():
    torch.save(Encoder(positions="sinusoidal").state_dict(), "m.pt")
    with pytest.raises(InputError, match=r"--heads.*positions=.*causal=.*--activation.*norm_first="):
        grokcheck.check("m.pt", architecture="transformer", **TASK)
    with pytest.raises(InputError, match="--arg pool="):
        grokcheck.check("m.pt", architecture="transformer", inputs="a b")


def nanogpt(bias=True, by_head=False):
    """A state dict, and its logits at every position."""
    torch.manual_seed(0)
    state = {"transformer.wte.weight": torch.randn(P + 1, 12), "transformer.wpe.weight": torch.randn(6, 12)}

    def layer(name, *shape):
        weight = state[f"transformer.{name}.weight"] = torch.randn(shape) / 2
        return weight, state.setdefault(f"transformer.{name}.bias", torch.randn(shape[0])) if bias else None

    x = state["transformer.wte.weight"][TOKENS] + state["transformer.wpe.weight"][:3]
    for block in ("h.0", "h.1"):
        state[f"transformer.{block}.attn.bias"] = torch.ones(1, 1, 6, 6).tril()
        qkv = F.linear(F.layer_norm(x, [12], *layer(f"{block}.ln_1", 12)), *layer(f"{block}.attn.c_attn", 36, 12))
        qkv = (
            qkv.view(-1, 3, 2, 3, 6).permute(3, 0, 2, 1, 4)
            if by_head
            else qkv.view(-1, 3, 3, 2, 6).permute(2, 0, 3, 1, 4)
        )
        mixed = F.scaled_dot_product_attention(*qkv, is_causal=True).transpose(1, 2).flatten(2)
        x = x + F.linear(mixed, *layer(f"{block}.attn.c_proj", 12, 12))
        hidden = F.linear(F.layer_norm(x, [12], *layer(f"{block}.ln_2", 12)), *layer(f"{block}.mlp.c_fc", 48, 12))
        x = x + F.linear(F.gelu(hidden), *layer(f"{block}.mlp.c_proj", 12, 48))
    return state, F.layer_norm(x, [12], *layer("ln_f", 12)) @ state["transformer.wte.weight"].T


GPT = {"architecture": "nanogpt", **TASK}


@pytest.mark.parametrize(
    ("bias", "qkv", "position"), [(True, "stacked", None), (False, "by-head", 1), (True, None, -2)]
)
def test_nanogpt(bias, qkv, position):
    state, logits = nanogpt(bias, qkv == "by-head")
    torch.save(state, "m.pt")
    declared = {"heads": 2, "answer_position": position, "arguments": {"qkv": qkv} if qkv else None}
    assert_reads_as(logits[:, position or -1], **GPT, **declared)


@dataclasses.dataclass
class GPTConfig:
    n_head: int = 2
    n_layer: int = 2


@dataclasses.dataclass(slots=True)
class Slotted:
    n_head: int = 2


@pytest.mark.parametrize(
    "beside",
    [
        {"model_args": {"n_head": 2}, "config": {"eps": 0.5, "lr": 0.1, "use_alibi": False}},
        {"args": argparse.Namespace(n_head=2)},
        {"config": GPTConfig()},
        {"cfg": {"model": Slotted()}},
        {"n_heads": 2},
        {"cfg": {"n_head": 2.0, "ln_eps": "1e-5"}},
        "config.json",
        "m.json",
    ],
    ids=str,
)
def test_a_stored_config_is_used(beside):
    state, logits = nanogpt()
    if isinstance(beside, str):
        Path(beside).write_text(json.dumps({"model": {"n_head": 2}}), encoding="utf-8-sig")
    torch.save({"model": state, "epoch": 3} | ({} if isinstance(beside, str) else beside), "m.pt")
    torch.testing.assert_close(logits_read("m.pt", TOKENS, **GPT), logits[:, -1], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("config", "extra", "options", "message"),
    [
        ({}, {}, {"heads": None}, "--heads"),
        ({}, {}, {"heads": 5}, "does not hold 5 heads"),
        ({"n_head": 4}, {}, {}, "config says 4"),
        ({"n_head": 4, "model": {"n_head": 2}}, {}, {"heads": None}, "each of"),
        ({"n_layer": 4}, {}, {}, "n_layer = 4"),
        ({"qk_norm": True}, {}, {}, "qk_norm = True, which no built-in"),
        ({"activation": "solu"}, {}, {}, "'solu', which no built-in"),
        ({"attn_scale": 0.125}, {}, {}, "attn_scale = 0.125, which no built-in"),
        ({"rope": {"rope_type": "yarn"}}, {}, {}, "which no built-in"),
        ({"use_residual": False}, {}, {}, "use_residual = False, which no built-in"),
        ({"no_skip_connections": True}, {}, {}, "which no built-in"),
        ({"attn_temperature": 4.0}, {}, {}, "which no built-in"),
        ({"use_pos_emb": False}, {}, {}, "positions are none"),
        ({"use_rope": True}, {}, {}, "positions are rotary"),
        ({"use_ln": False}, {}, {}, "if it is unused"),
        ({}, {"transformer.h.0.attn.temperature": torch.ones(2)}, {}, "no place for"),
        ({}, {"transformer.h.0.attn.bias": torch.eye(6)}, {}, "no causal mask"),
        ({}, {"transformer.h.1.mlp.c_fc.bias": torch.ones(5)}, {}, "its bias"),
        ({}, {}, {"arguments": {"casual": True}}, "did you mean 'causal'"),
        ({}, {}, {"arguments": {"causal": "no"}}, "true or false"),
        ({}, {}, {"arguments": {"join": "sum"}}, "plays no part"),
        ({}, {}, {"inputs": "a b p p p p p"}, "only 6 positions"),
        ({}, {}, {"inputs": "a b p+5"}, "embedding lacks"),
        ({}, {}, {"answer_position": 3}, "from -3 to 2"),
    ],
)
def test_refusals(config, extra, options, message):
    torch.save({"model": nanogpt()[0] | extra, "config": config}, "m.pt")
    with pytest.raises(InputError, match=message):
        grokcheck.check("m.pt", **GPT | {"heads": 2} | options)


def test_stored_rotary_frequencies_are_used():
    state = {name: x for name, x in nanogpt()[0].items() if "wpe" not in name}
    torch.save(state, "m.pt")
    torch.save(state | {"rope.inv_freq": 7.0 ** -(torch.arange(3) / 3)}, "stored.pt")

    def logits(file, **more):
        return logits_read(file, TOKENS, **GPT, heads=2, arguments={"positions": "rotary"} | more)

    torch.testing.assert_close(logits("stored.pt"), logits("m.pt", rotary_base=7), atol=1e-4, rtol=1e-4)
    assert not torch.allclose(logits("stored.pt"), logits("m.pt"), atol=0.01)


def test_a_lone_block_needs_no_prefix():
    names = ("q_proj", "k_proj", "v_proj", "out_proj")
    shapes = {f"{name}__weight": (4, 4) for name in names}
    table, at, q, k, v, out, u = weights(
        token_embedding__weight=(P + 1, 4), pos=(3, 4), **shapes, output__weight=(P, 4)
    )
    x = table[TOKENS] + at
    x = x + F.scaled_dot_product_attention(x @ q.T, x @ k.T, x @ v.T) @ out.T
    assert_reads_as(x[:, -1] @ u.T, architecture="transformer", heads=1, inputs="a b p")


def test_a_nanogpt_without_norm_weights_must_say_whether_it_has_norms():
    torch.save({name: x for name, x in nanogpt()[0].items() if ".ln_" not in name}, "m.pt")
    with pytest.raises(InputError, match="--arg norm="):
        grokcheck.check("m.pt", **GPT, heads=2)


def test_a_config_can_be_set_aside():
    state, logits = nanogpt()
    torch.save({"model": state, "config": {"n_head": 4, "n_layer": 9}}, "m.pt")
    assert_reads_as(logits[:, -1], **GPT, heads=2, arguments={"config": False})


def test_a_default_that_the_answers_contradict_is_asked_about():
    torch.manual_seed(0)
    model = Encoder(scale_embedding=True, causal=False).eval()
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(300):
        optimiser.zero_grad()
        F.cross_entropy(model(TOKENS), (A + B) % P).backward()
        optimiser.step()
    torch.save({"model": model.state_dict(), "config": {"nhead": 3, "norm_first": True, "causal": False}}, "m.pt")
    with pytest.raises(InputError, match="with --arg scale_embedding=true it gets 100%"):
        grokcheck.check("m.pt", architecture="transformer", activation="relu", **TASK)


def test_sites_and_attention_are_named_and_shown():
    torch.save(nanogpt()[0], "m.pt")
    found = grokcheck.explain("m.pt", **GPT, heads=2)
    assert {"blocks.0.mlp (gelu)", "blocks.1.mlp (gelu)"} <= {layer.name for layer in found.layers}
    assert all(f"blocks.{i}.attn" in str(found.heads) for i in (0, 1))
    assert len(found.heads) == 4


def test_a_checkpoint_that_was_read_becomes_a_model_without_its_file():
    state, logits = nanogpt()
    torch.save({"states": [state, state], "config": GPTConfig()}, "m.pt")
    checkpoint = read_checkpoint("m.pt", "0")
    Path("m.pt").unlink()
    module = from_checkpoint(checkpoint, ModelOptions(**GPT)).model
    torch.testing.assert_close(module(TOKENS), logits[:, -1], atol=1e-4, rtol=1e-4)


def weights(**shapes):
    torch.manual_seed(0)
    state = {name.replace("__", "."): torch.randn(shape) for name, shape in shapes.items()}
    torch.save(state, "m.pt")
    return state.values()


@pytest.mark.parametrize("names", [("W_x", "W_y"), ("embed1__weight", "embed2__weight"), ("emb_a", "emb_b")])
@pytest.mark.parametrize("joined", [5, 10])
def test_an_embedding_for_each_operand(names, joined):
    y, x, w, u = weights(**dict.fromkeys(reversed(names), (P, 5)), W=(joined, 20), W_U=(20, P))
    assert_reads_as(
        (x[A] + y[B] if joined == 5 else torch.cat([x[A], y[B]], 1)).matmul(w).relu() @ u, activation="relu"
    )


@pytest.mark.parametrize("tables", [("tok_emb", "pos_emb"), ("W_x",)], ids=["positions", "recurrent"])
def test_other_tables_are_not_the_operands_embeddings(tables):
    weights(**dict.fromkeys(tables, (P, 5)), W_h=(5, 5), W_out=(5, P))
    with pytest.raises(InputError, match="two weight matrices"):
        grokcheck.check("m.pt", activation="relu")


@pytest.mark.parametrize("classes", [P, P + 1])
def test_a_spare_token(classes):
    table, w, u = weights(embed__weight=(P + 1, 5), fc1__weight=(20, 10), fc2__weight=(classes, 20))
    assert_reads_as(
        F.silu(table[TOKENS[:, :2]].flatten(1) @ w.T) @ u.T, activation="silu", p=P if classes > P else None
    )
    table, w, b, u = weights(embed__weight=(P + 1, 5), fc1__weight=(20, 15), fc1__bias=20, fc2__weight=(classes, 20))
    assert_reads_as((table[TOKENS].flatten(1) @ w.T + b).relu() @ u.T, activation="relu", inputs="a b p")
    w, u = weights(fc1__weight=(20, 2 * P + 2), fc2__weight=(classes, 20))
    assert_reads_as(
        (F.one_hot(TOKENS[:, :2], P + 1).flatten(1).float() @ w.T) ** 2 @ u.T, activation="square", p=P, inputs="a b"
    )


@pytest.mark.parametrize(("join", "scale", "biases"), [("sum", 1, 1), ("mean", 0.5, 1), ("after", 1, 2)])
def test_a_deep_perceptron(join, scale, biases):
    table, u, w2, w1, b1 = weights(embed=(P, 5), out__weight=(P, 9), l10__weight=(9, 9), l9__weight=(9, 5), l9__bias=9)
    logits = ((scale * (table[A] + table[B]) @ w1.T + biases * b1).tanh() @ w2.T).tanh() @ u.T
    assert_reads_as(logits, architecture="deep-mlp", activation="tanh", arguments={"join": join})


def test_flaxs_msgpack():
    table, w, b, u = (x.numpy() for x in weights(table=(P, 5), w=(10, 10), b=10, u=(10, P)))
    tree = {"Embed_0": {"embedding": table}, "Dense_0": {"kernel": w, "bias": b}, "Dense_1": {"kernel": u}}
    packed = msgpack.packb(
        {"step": 5, "params": tree, "opt_state": {"0": {"mu": tree}}},
        default=lambda x: msgpack.ExtType(1, msgpack.packb((x.shape, x.dtype.name, x.tobytes()))),
    )
    Path("checkpoint_5").write_bytes(packed)
    logits = np.maximum(np.c_[table[A], table[B]] @ w + b, 0) @ u
    assert_reads_as(torch.tensor(logits), "checkpoint_5", activation="relu")
    Path("checkpoint_5").write_bytes(packed[:-9])
    with pytest.raises(InputError, match="truncated"):
        grokcheck.check("checkpoint_5", activation="relu")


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


def sequential():
    return shaken(nn.Sequential(nn.Embedding(P, 5), nn.Flatten(), nn.Linear(10, 16), nn.ReLU(), nn.Linear(16, P)))


def test_an_embedding_is_known_by_its_shape():
    torch.save(sequential().state_dict(), "m.pt")
    assert_reads_as(sequential()(TOKENS[:, :2]), activation="relu")


@pytest.mark.parametrize("config", [{"use_residual": True}, {"layer_norm": True}, {"output_scale": 0.1}])
def test_a_perceptron_with_a_stored_switch_is_refused(config):
    torch.save({"model": sequential().state_dict(), "config": config}, "m.pt")
    with pytest.raises(InputError, match="no built-in perceptron"):
        grokcheck.check("m.pt", activation="relu")


def test_switches_that_change_nothing_are_passed_over():
    state, logits = nanogpt()[0], []
    for config in ({}, {"use_residual": True, "use_parallel_residual": False, "resid_pdrop": 0, "flash_attn": False}):
        torch.save({"model": state, "config": config}, "m.pt")
        logits.append(logits_read("m.pt", TOKENS, **GPT | {"heads": 2}))
    assert torch.equal(*logits)


@pytest.mark.parametrize(
    ("config", "advice"),
    [
        ({"op": "a*b"}, '--op "a*b"'),
        ({"operation": "multiply"}, '--op "a*b"'),
        ({"task": "modular_division"}, '--op "a/b"'),
        ({"math_operator": "-"}, '--op "a-b"'),
        ({"operation": "(x^2 + y) mod 97"}, '--op "a^2+b"'),
        ({"group": "s5"}, '--op "S5"'),
        ({"fn_name": "add_squares"}, "--op, as an expression"),
        *(({"op": name}, None) for name in ("+", "add", "mod_add", "x + y", "(a+b) % p", "Modular addition")),
        ({"task": "grokking", "optimizer": "adamw"}, None),
    ],
)
def test_a_stored_operation_is_not_checked_as_addition(config, advice, cli):
    torch.save({"model": sequential().state_dict(), "config": config}, "m.pt")
    done = cli("check", "m.pt", "--activation", "relu", "--select", "accuracy")
    assert done.status == (2 if advice else 1)
    assert (advice or "op a+b") in done.err + done.out
    given = {"op": "a*b", "select": "accuracy", "arguments": {"config": False}}
    assert grokcheck.check("m.pt", activation="relu", **given).provenance["op"] == "a*b"


@pytest.mark.parametrize(
    ("config", "op", "refused"),
    [
        ({"op": "a*b"}, "a+b", True),
        ({"task": "modular_addition"}, "a-b", True),
        ({"op": "x - y"}, "b-a", True),
        ({"group": "S5"}, "a+b", True),
        ({"op": "a+b+c"}, "a+b", True),
        ({"op": "(x + y)^2"}, "a^2 + 2*a*b + b^2", False),
        ({"operation": "multiply"}, "b*a", False),
        ({"operation": "subtract"}, "b-a", False),
        ({"op": "add", "task": "mod_div"}, "a/b", False),
        ({"fn_name": "add_squares"}, "a^2+b^2", False),
    ],
    ids=str,
)
def test_a_given_operation_is_held_to_the_stored_one(config, op, refused, cli):
    torch.save({"model": sequential().state_dict(), "config": config}, "m.pt")
    done = cli("check", "m.pt", "--activation", "relu", "--select", "accuracy", "--op", op)
    assert (done.status, f"but op is {op}" in done.err) == (2 if refused else 1, refused)
