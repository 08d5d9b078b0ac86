"""Each built-in transformer equals a forward pass that is written another way, and refuses what it cannot know."""

import argparse
import dataclasses
import json
import math
from pathlib import Path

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
from tests.layouts import GPT, TASK, TOKENS, A, B, P, assert_reads_as, nanogpt, weights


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
