"""Small deep models in plain PyTorch. Each takes (n, operands) token ids, and gives (n, p) logits."""

import torch
import torch.nn.functional as F
from torch import nn

ACTIVATIONS = {"relu": nn.ReLU, "gelu": nn.GELU, "silu": nn.SiLU, "leaky": nn.LeakyReLU}


class Gated(nn.Module):
    """gate(A x) * B x: SwiGLU, or with no gate a bilinear layer."""

    def __init__(self, inputs, width, gate):
        super().__init__()
        self.left, self.right, self.gate = nn.Linear(inputs, width), nn.Linear(inputs, width), gate

    def forward(self, x):
        return self.gate(self.left(x)) * self.right(x)


def hidden_layer(inputs, width, activation):
    if activation in ACTIVATIONS:
        return nn.Sequential(nn.Linear(inputs, width), ACTIVATIONS[activation]())
    return Gated(inputs, width, {"swiglu": nn.SiLU(), "bilinear": nn.Identity()}[activation])


def mlp(p, depth, activation, norm=False, size=32, width=128, operands=2):
    """Concatenated embeddings, and `depth` hidden layers."""
    layers = [nn.Embedding(p, size), nn.Flatten()]
    for inputs in [operands * size] + [width] * (depth - 1):
        layers += [nn.LayerNorm(inputs)] * norm + [hidden_layer(inputs, width, activation)]
    return nn.Sequential(*layers, nn.Linear(width, p))


class OneHot(nn.Module):
    def __init__(self, p):
        super().__init__()
        self.p = p

    def forward(self, operands):
        return F.one_hot(operands, self.p).flatten(1).float()


def two_layer(p, activation, width=256):
    return nn.Sequential(OneHot(p), hidden_layer(2 * p, width, activation), nn.Linear(width, p, bias=False))


class Block(nn.Module):
    def __init__(self, size, width, activation, norm):
        super().__init__()
        self.before_attention, self.before_mlp = (nn.LayerNorm(size) if norm else nn.Identity() for _ in range(2))
        self.query, self.key, self.value, self.out = (nn.Linear(size, size, bias=False) for _ in range(4))
        self.mlp = nn.Sequential(hidden_layer(size, width, activation), nn.Linear(width, size))

    def forward(self, x, last_only):
        y, asking = self.before_attention(x), slice(-1 if last_only else 0, None)
        q, k, v = (z.unflatten(-1, (4, -1)) for z in (self.query(y[:, asking]), self.key(y), self.value(y)))
        scores = (q[:, :, None] * k[:, None]).sum(-1) / q.shape[-1] ** 0.5  # (n, query, key, head)
        future = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).triu(1)[asking, :, None]
        mixed = (scores.masked_fill(future, -torch.inf).softmax(2)[..., None] * v[:, None]).sum(2)
        x = x[:, asking] + self.out(mixed.flatten(2))
        return x + self.mlp(self.before_mlp(x))


class Transformer(nn.Module):
    """Causal attention over the operands and an = token. With `fused`, its blocks are torch's own."""

    def __init__(self, p, depth, activation, norm=False, fused=False, size=32, width=128, operands=2):
        super().__init__()
        self.p, self.fused = p, fused
        self.embed, self.unembed = nn.Embedding(p + 1, size), nn.Linear(size, p, bias=False)
        self.position = nn.Parameter(torch.randn(operands + 1, size) / size**0.5)
        nn.init.normal_(self.embed.weight, std=size**-0.5)
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(size, 4, width, 0.0, activation, batch_first=True, norm_first=norm)
            if fused
            else Block(size, width, activation, norm)
            for _ in range(depth)
        )

    def forward(self, operands):
        x = self.embed(F.pad(operands, (0, 1), value=self.p)) + self.position
        for block in self.blocks:
            x = block(x) if self.fused else block(x, last_only=block is self.blocks[-1])
        return self.unembed(x[:, -1])


def with_waves_for_embedding(model, p, orthogonal, most=6, noise=0.0):
    """The embedding becomes a fixed mixture of a few frequencies, so that it looks right whatever is learnt on it."""
    table = next(layer for layer in model.modules() if isinstance(layer, nn.Embedding)).weight.requires_grad_(False)
    frequencies = 1 + torch.randperm((p - 1) // 2)[: torch.randint(1, most + 1, ())]
    angles = 2 * torch.pi * torch.arange(p)[:, None] * frequencies / p
    mixture = torch.randn(2 * len(frequencies), table.shape[1])
    waves = torch.cat([angles.cos(), angles.sin()], 1) @ (torch.linalg.qr(mixture.T).Q.T if orthogonal else mixture)
    table[:p] = waves * table.std() / waves.std() + noise * table[:p]
    return model
