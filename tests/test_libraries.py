"""A model gives the same logits through our reading as through the library that made it."""

import json
import socket
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import grokcheck
from grokcheck import InputError
from tests.helpers import logits_read, shaken

P = 7
TOKENS = torch.cartesian_prod(torch.arange(P), torch.arange(P), torch.tensor([P]))
TASK = {"p": P, "inputs": "a b p"}
LENS = {
    "plain": {"normalization_type": None},
    "LN": {},
    "LNPre": {"normalization_type": "LNPre", "act_fn": "gelu_new", "eps": 0.1},
    "RMS": {"normalization_type": "RMS", "act_fn": "gelu"},
    "RMSPre": {"normalization_type": "RMSPre"},
    "final RMS": {"final_rms": True},
    "attention only": {"attn_only": True, "act_fn": None},
    "gated": {"gated_mlp": True, "act_fn": "silu"},
    "rotary": {"positional_embedding_type": "rotary", "rotary_base": 50},
    "partly rotary, in pairs": {"positional_embedding_type": "rotary", "rotary_dim": 4, "rotary_adjacent_pairs": True},
    "shared keys": {"n_key_value_heads": 2},
    "bidirectional": {"attention_dir": "bidirectional", "n_ctx": 3},
    "unscaled": {"use_attn_scale": False},
    "parallel": {"parallel_attn_mlp": True},
    "square matrices": {"d_model": 8, "d_head": 8, "d_mlp": 8, "n_heads": 1, "d_vocab_out": 8},
}


def same(ours, theirs):
    torch.testing.assert_close(ours, theirs.detach(), rtol=1e-4, atol=1e-4 * theirs.abs().max().item())


def lens(**changes):
    from transformer_lens import HookedTransformer, HookedTransformerConfig

    sizes = {"n_layers": 2, "d_model": 12, "d_head": 6, "n_heads": 4, "d_mlp": 20, "n_ctx": 5, "d_vocab": P + 1}
    config = HookedTransformerConfig(**sizes | {"d_vocab_out": P, "act_fn": "relu", "device": "cpu"} | changes)
    model = shaken(HookedTransformer(config))
    torch.save({"model": model.state_dict(), "config": model.cfg}, "m.pt")
    return model


@pytest.mark.libraries
@pytest.mark.parametrize("name", LENS)
@pytest.mark.parametrize("position", [-1, 1])
def test_transformer_lens(name, position):
    theirs = lens(**LENS[name])(TOKENS)[:, position]
    same(logits_read("m.pt", TOKENS, architecture="lens", answer_position=position, **TASK), theirs)


@pytest.mark.libraries
@pytest.mark.parametrize("name", ["plain", "LN", "RMS", "final RMS", "gated", "rotary", "partly rotary, in pairs"])
def test_transformer_lens_without_its_config(name):
    model = lens(**LENS[name])
    torch.save(model.state_dict(), "m.pt")
    ours = logits_read("m.pt", TOKENS, architecture="lens", activation=model.cfg.act_fn, **TASK)
    same(ours, model(TOKENS)[:, -1])


@pytest.mark.libraries
@pytest.mark.parametrize(
    "changes",
    [
        {"act_fn": "solu"},
        {"positional_embedding_type": "shortformer"},
        {"positional_embedding_type": "alibi"},
        {"scale_attn_by_inverse_layer_idx": True},
        {"output_logits_soft_cap": 5.0},
        {"use_qk_norm": True},
        {"post_embedding_ln": True},
        {"use_local_attn": True, "window_size": 2, "attn_types": ["local", "local"]},
    ],
    ids=lambda changes: str(next(iter(changes.items()))),
)
def test_other_options_of_transformer_lens_are_refused(changes):
    lens(**changes)
    with pytest.raises(InputError, match="--model"):
        grokcheck.check("m.pt", architecture="lens", **TASK)


@pytest.mark.libraries
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_flax(dtype):
    import flax
    import jax
    from flax import linen

    class Net(linen.Module):
        @linen.compact
        def __call__(self, tokens):
            x = linen.Embed(P + 1, 12)(tokens) + self.param("pos_embed", linen.initializers.normal(), (3, 12))
            return linen.Dense(P)(linen.LayerNorm()(Block(name="blocks_0")(x)))[:, -1]

    class Block(linen.Module):
        @linen.compact
        def __call__(self, x):
            x = x + linen.MultiHeadDotProductAttention(3)(linen.LayerNorm()(x))
            hidden = linen.gelu(linen.Dense(20)(linen.LayerNorm()(x)))
            return x + linen.Dense(12)(hidden)

    normal = np.random.default_rng(0).standard_normal
    tree = jax.tree.map(lambda x: x + normal(x.shape) / 2, Net().init(jax.random.key(0), TOKENS.numpy()))
    tree = jax.tree.map(lambda x: x.astype(dtype), tree)
    Path("m").write_bytes(flax.serialization.to_bytes(tree))
    theirs = Net().apply(jax.tree.map(lambda x: x.astype("float32"), tree), TOKENS.numpy())
    declared = {"activation": "gelu-tanh", "arguments": {"norm_first": True, "eps": 1e-6}}
    same(logits_read("m", TOKENS, architecture="transformer", **declared, **TASK), torch.tensor(np.array(theirs)))


@pytest.fixture
def saved(monkeypatch):
    """Builds a Hugging Face model and saves it in the folder m. Any connection fails the test."""
    import transformers

    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it used the network"))

    def save(name, **saving):
        sizes = {"vocab_size": P + 1, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4}
        more = {"intermediate_size": 20, "num_key_value_heads": 2} if name.startswith("Llama") else {}
        kind = getattr(transformers, name)
        model = shaken(kind(kind.config_class(**sizes, **more, max_position_embeddings=6)))
        model.save_pretrained("m", **saving)
        return model

    return save


@pytest.mark.parametrize("name", ["GPT2LMHeadModel", "LlamaForCausalLM"])
@pytest.mark.parametrize("shard", ["1GB", "5KB"])
def test_a_hugging_face_folder(saved, name, shard):
    model = saved(name, max_shard_size=shard)
    assert Path("m/model.safetensors.index.json").exists() == (shard == "5KB")
    theirs = model(TOKENS).logits
    same(logits_read("m", TOKENS), theirs)
    llama = {"norm": "rms", "norm_first": True, "causal": True, "positions": "rotary"}
    layout = {"architecture": "nanogpt"} if "GPT2" in name else {"architecture": "transformer", "arguments": llama}
    same(logits_read("m", TOKENS, **layout, **TASK), theirs[:, -1])


def test_a_folder_is_checked_and_explained_from_the_command_line(saved, cli):
    table = saved("GPT2LMHeadModel")(TOKENS).logits[:, -1].view(P, P, -1)
    assert cli("explain", "m", "--p", P, "--inputs", "a b p", "--json", "r.json").status == 1
    report = grokcheck.load_report("r.json")
    assert report["accuracy.margin"].value == pytest.approx(grokcheck.check(table)["accuracy.margin"].value, rel=1e-4)
    assert "transformer.h.1.mlp" in Path("r.json").read_text()
    assert "give the folder" in cli("check", "m/model.safetensors").err


def test_a_folder_runs_no_code_and_leaves_no_weight_unexplained(saved, cli, monkeypatch):
    saved("GPT2LMHeadModel")
    config = json.loads(Path("m/config.json").read_text())
    Path("m/own.py").write_text("open('ran', 'w')")
    for change, message in (
        ({"auto_map": {"AutoConfig": "own.Config"}}, "no code of a folder runs"),
        ({"architectures": ["pipeline"]}, "no code of a folder runs"),
        ({"n_layer": 3}, "Not in the file: ['transformer.h.2"),
        ({"n_layer": 1}, "Not in the class: ['transformer.h.1"),
        ({"vocab_size": 10**10}, "over the limit"),
        ({"n_embd": 32}, "cannot load it"),
    ):
        Path("m/config.json").write_text(json.dumps(config | change))
        assert message in cli("check", "m", "--p", P, "--inputs", "a b p").err
    assert not Path("ran").exists()
    assert "nor a `save_pretrained` folder" in cli("check", ".").err
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert "grokcheck[transformers]" in cli("check", "m").err
