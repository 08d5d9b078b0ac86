"""What the tests of layouts share: a small task, and weights to read."""

import numpy as np
import torch
import torch.nn.functional as F

import grokcheck

P = 7
TOKENS = torch.cartesian_prod(torch.arange(P), torch.arange(P), torch.tensor([P]))
A, B = TOKENS[:, 0], TOKENS[:, 1]
TASK = {"p": P, "inputs": "a b p"}


def assert_reads_as(logits, file="m.pt", **options):
    """Every pair has the margin that these logits give it."""
    (ours,) = grokcheck.check(file, **options, metrics=False).sources.values()
    (theirs,) = grokcheck.check(logits.detach().view(P, P, -1), metrics=False).sources.values()
    np.testing.assert_allclose(ours.table.margin, theirs.table.margin, atol=1e-4 * logits.abs().max().item())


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


def weights(**shapes):
    torch.manual_seed(0)
    state = {name.replace("__", "."): torch.randn(shape) for name, shape in shapes.items()}
    torch.save(state, "m.pt")
    return state.values()
