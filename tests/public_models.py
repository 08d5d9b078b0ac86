"""Forward passes for the public checkpoints, written from the descriptions in their index."""

import json
import math

import torch
import torch.nn.functional as F
from torch import nn


class FromState(nn.Module):
    """A module with the parameters of a state dict, whatever their names."""

    def __init__(self, state, forward):
        super().__init__()
        self.function = forward
        for name, tensor in state.items():
            if tensor.is_floating_point():
                self.register_parameter(name.replace(".", "/"), nn.Parameter(tensor))

    def forward(self, x):
        return self.function(lambda name: self.get_parameter(name.replace(".", "/")), x)


def pizza(mix, depth=1):
    def forward(w, tokens):
        x = w("embed.W_E")[:, tokens].permute(1, 2, 0) + w("pos_embed.W_pos")
        for block in (f"blocks.{i}" for i in range(depth)):
            q, k, v = (torch.einsum("hed,ntd->nhte", w(f"{block}.attn.W_{name}"), x) for name in "QKV")
            pattern = mix * (q @ k.mT / math.sqrt(32)).softmax(-1) + (1 - mix)
            x = x + (pattern @ v).transpose(1, 2).flatten(2) @ w(f"{block}.attn.W_O").T
            hidden = F.linear(x, w(f"{block}.mlp.W_in"), w(f"{block}.mlp.b_in")).relu()
            x = x + F.linear(hidden, w(f"{block}.mlp.W_out"), w(f"{block}.mlp.b_out"))
        return x @ w("unembed.W_U")

    return forward


def two_relu(w, tokens):
    hidden = F.linear(w("embed.weight")[tokens].sum(1), w("l1.weight"), w("l1.bias")).relu()
    return F.linear(hidden, w("l2.weight"), w("l2.bias")).relu() @ w("unembed.weight").T


def spare_row(w, tokens):
    return F.silu(w("embedding.weight")[tokens].sum(1) @ w("linear1.weight").T) @ w("linear2.weight").T


def two_embeddings(w, tokens):
    return (torch.cat([w("W_x")[tokens[:, 0]], w("W_y")[tokens[:, 1]]], 1) @ w("W")).relu() @ w("W_U")


def lens(w, tokens):
    x, attn = w("embed.W_E")[tokens] + w("pos_embed.W_pos"), "blocks.0.attn"
    q, k, v = (torch.einsum("hde,ntd->nhte", w(f"{attn}.W_{y}"), x) + w(f"{attn}.b_{y}")[:, None] for y in "QKV")
    mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
    x = x + torch.einsum("nhte,hed->ntd", mixed, w(f"{attn}.W_O")) + w(f"{attn}.b_O")
    x = x + (x @ w("blocks.0.mlp.W_in") + w("blocks.0.mlp.b_in")).relu() @ w("blocks.0.mlp.W_out")
    return (x + w("blocks.0.mlp.b_out")) @ w("unembed.W_U") + w("unembed.b_U")


def embedding_mlp(w, tokens):
    hidden = F.linear(w("embed.weight")[tokens].flatten(1), w("l1.weight"), w("l1.bias")).relu()
    return hidden @ w("unembed.weight").T


def summed(activation):
    return lambda w, hot: activation(hot @ w("mlp.W_in").T) @ w("mlp.W_out").T


def heads(x, size):
    return x.unflatten(-1, (-1, size)).transpose(1, 2)


def pre_norm(w, tokens):
    def norm(x, name):
        return F.layer_norm(x, (128,), w(f"{name}.gamma"), w(f"{name}.beta"))

    x = F.embedding(tokens, w("tok_emb.weight")) + w("pos_emb")
    q, k, v = (heads(y, 32) for y in F.linear(norm(x, "blocks.0.ln1"), w("blocks.0.attn.qkv.weight")).chunk(3, -1))
    mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
    x = x + F.linear(mixed, w("blocks.0.attn.proj.weight"))
    hidden = F.gelu(F.linear(norm(x, "blocks.0.ln2"), w("blocks.0.mlp.up.weight"), w("blocks.0.mlp.up.bias")))
    x = x + F.linear(hidden, w("blocks.0.mlp.down.weight"), w("blocks.0.mlp.down.bias"))
    return F.linear(norm(x, "ln_f"), w("unembed.weight"))[:, -1]


def rope(w, tokens):
    angles = (torch.arange(4.0)[:, None] * 1e4 ** (-torch.arange(8) / 8)).repeat(1, 2)

    def turn(x):
        return x * angles.cos() + torch.cat([-x[..., 8:], x[..., :8]], -1) * angles.sin()

    x = F.embedding(tokens, w("embedding.weight"))
    for block in ("blocks.0", "blocks.1"):
        y = F.rms_norm(x, (64,), w(f"{block}.norm1.weight"), 1e-5)
        q, k, v = (heads(F.linear(y, w(f"{block}.attn.{name}_proj.weight")), 16) for name in "qkv")
        mixed = F.scaled_dot_product_attention(turn(q), turn(k), v, is_causal=True, enable_gqa=True)
        x = x + F.linear(mixed.transpose(1, 2).flatten(2), w(f"{block}.attn.o_proj.weight"))
        y = F.rms_norm(x, (64,), w(f"{block}.norm2.weight"), 1e-5)
        gate, up = (F.linear(y, w(f"{block}.ffn.{name}.weight")) for name in ("gate", "up"))
        x = x + F.linear(F.silu(gate) * up, w(f"{block}.ffn.down.weight"))
    return F.rms_norm(x, (64,), w("norm_f.weight"), 1e-5) @ w("embedding.weight").T


def unmasked(w, tokens):
    x = w("embed")[tokens] + w("pos")
    q, k, v = (torch.einsum("hde,ntd->nhte", w(f"W_{name}"), x) for name in "QKV")
    x = x + torch.einsum("nhte,hed->ntd", F.scaled_dot_product_attention(q, k, v), w("W_O"))
    return (x + (x @ w("W_in")).relu() @ w("W_out"))[:, -1] @ w("unembed")


def concatenated(w, hot):
    return F.linear(hot, w("fc1.weight"), w("fc1.bias")).relu() @ w("fc2.weight").T


FORWARD = {
    "pizza/model-a.pt": (pizza(0), "a b"),
    "pizza/model-b.pt": (pizza(1), "a b"),
    "pizza/embedding-mlp.pt": (embedding_mlp, "a b"),
    "y-agent/quadratic.pth": (summed(torch.square), "one-hot"),
    "y-agent/relu.pth": (summed(torch.relu), "one-hot"),
    "porth-bot/grokked.pt": (pre_norm, "a b p"),
    "porth-bot/memorising.pt": (pre_norm, "a b p"),
    "wyklq/rope.pt": (rope, "a p b p+1"),
    "samar-talwar/thin-margin.pt": (unmasked, "a b p"),
    "jackcorner/p3-relu.pt": (concatenated, "one-hot"),
    "pizza-two-blocks.pt": (pizza(0.6305660693828471, depth=2), "a b"),
    "pizza-two-relu.pt": (two_relu, "a b"),
    "spare-row.ckpt": (spare_row, "a b"),
    "lens.pt": (lens, "a b p"),
    "s5-mlp.pt": (two_embeddings, "a b"),
    "d59-mlp.pt": (two_embeddings, "a b"),
    "a5-lens.pt": (lens, "a b p"),
}


def load(public, file):
    """A module, the keywords that describe it, and what its index expects of it."""
    folder = public / ("checkpoints" if "/" in file else "models")
    entry = next(entry for entry in json.loads((folder / "index.json").read_text()) if entry["file"] == file)
    content = torch.load(folder / file, map_location="cpu", weights_only=True)
    state = content.get("model", content.get("model_state_dict", content))
    forward, inputs = FORWARD[file]
    op = folder / entry["op"] if entry["op"].endswith(".npy") else entry["op"]
    return FromState(state, forward), {"p": entry["p"], "op": op, "inputs": inputs}, entry["expected"]
