"""The one forward pass of every built-in transformer. Its submodules' paths name the sites in reports."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from grokcheck.models.layouts.parts import Affine, Lookup, activation, parameter
from grokcheck.readers.checkpoints import Weights

EVERY = slice(None)


class Rotary(nn.Module):
    def __init__(self, cos: Weights, sin: Weights, pairs: bool) -> None:
        """The tables are (positions, features that turn). A feature's partner is its neighbour, or half-way round."""
        super().__init__()
        self.cos, self.sin, self.pairs = parameter(cos), parameter(sin), pairs

    def forward(self, x: Tensor, at: slice) -> Tensor:
        size = self.cos.shape[1]
        turning = x[..., :size]
        if self.pairs:
            partners = torch.stack([-turning[..., 1::2], turning[..., ::2]], -1).flatten(-2)
        else:
            partners = torch.cat([-turning[..., size // 2 :], turning[..., : size // 2]], -1)
        return torch.cat([turning * self.cos[at] + partners * self.sin[at], x[..., size:]], -1)


@dataclass(frozen=True)
class Pattern:
    """How scores become weights: mix * softmax(scores / scale) + 1 - mix."""

    head_size: int
    scale: float
    causal: bool
    mix: float


class Attention(nn.Module):
    def __init__(self, q: Affine, k: Affine, v: Affine, out: Affine, pattern: Pattern, rotary: Rotary | None) -> None:
        super().__init__()
        self.q, self.k, self.v, self.out, self.pattern, self.rotary = q, k, v, out, pattern, rotary

    def forward(self, x: Tensor, asking: slice) -> Any:
        v = self._heads(self.v(x))
        if self.pattern.mix:  # for a few tokens, this is faster than a product of matrices
            mixed = (self._weights(x, asking)[..., None] * v[:, :, None]).sum(3)
        else:
            mixed = v.sum(2, keepdim=True)
        return self.out(mixed.transpose(1, 2).flatten(2))

    def _weights(self, x: Tensor, asking: slice) -> Tensor:
        """(n, heads, queries, keys)."""
        q, k = self._heads(self.q(x[:, asking].contiguous())), self._heads(self.k(x))
        if self.rotary is not None:
            q, k = self.rotary(q, asking), self.rotary(k, EVERY)
        scores = (q[:, :, :, None] * k[:, :, None]).sum(-1) / self.pattern.scale
        if self.pattern.causal:
            future = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool, device=x.device).triu(1)
            scores = scores.masked_fill(future[asking], -math.inf)
        weights, mix = scores.softmax(-1), self.pattern.mix
        return weights if mix == 1 else mix * weights + (1 - mix)

    def _heads(self, x: Tensor) -> Tensor:
        """(n, heads, tokens, head size). Where keys and values have fewer heads, each serves a run of queries."""
        heads = torch.unflatten(x, -1, (-1, self.pattern.head_size)).transpose(1, 2)
        sharing = len(self.q.weight) // x.shape[-1]
        return heads if sharing == 1 else heads.repeat_interleave(sharing, 1)


class FeedForward(nn.Module):
    def __init__(self, up: Affine, gate: Affine | None, down: Affine, name: str) -> None:
        super().__init__()
        self.up, self.gate, self.down, self.activation = up, gate, down, activation(name)

    def forward(self, x: Tensor) -> Any:
        hidden = self.activation(self.up(x)) if self.gate is None else self.activation(self.gate(x)) * self.up(x)
        return self.down(hidden)


class Block(nn.Module):
    def __init__(
        self, ln1: nn.Module, attn: Attention, ln2: nn.Module, mlp: FeedForward | None, norm_first: bool, parallel: bool
    ) -> None:
        super().__init__()
        self.ln1, self.attn, self.ln2, self.mlp = ln1, attn, ln2, mlp
        self.norm_first, self.parallel = norm_first, parallel

    def forward(self, x: Tensor, asking: slice) -> Any:
        """The residual stream at the positions that are `asking`."""
        before = x[:, asking]
        if not self.norm_first:
            x = self.ln1(before + self.attn(x, asking))
            return x if self.mlp is None else self.ln2(x + self.mlp(x))
        x = before + self.attn(self.ln1(x), asking)
        return x if self.mlp is None else x + self.mlp(self.ln2(before if self.parallel else x))


class Transformer(nn.Module):
    def __init__(
        self,
        embed: Weights,
        positions: Weights | None,
        blocks: list[Block],
        ln_final: nn.Module,
        unembed: Affine,
        answer: int | None,
    ) -> None:
        """The logits are read at the position `answer`, or without one, from the mean over positions."""
        super().__init__()
        self.embed, self.positions = Lookup(embed), None if positions is None else parameter(positions)
        self.blocks, self.ln_final, self.unembed, self.answer = nn.ModuleList(blocks), ln_final, unembed, answer

    def forward(self, tokens: Tensor) -> Any:
        """(n, classes). The last block computes no position but the answer's."""
        x = self.embed(tokens) if self.positions is None else self.embed(tokens) + self.positions
        *earlier, last = self.blocks
        for block in earlier:
            x = block(x, EVERY)
        if self.answer is None:
            return self.unembed(self.ln_final(last(x, EVERY)).mean(1))
        return self.unembed(self.ln_final(last(x, slice(self.answer, self.answer + 1))[:, 0]))
