"""Maps a state's weights onto the one transformer, as its family and its settings declare."""

import math
from typing import Any

import numpy as np
from torch import nn

from grokcheck.errors import InputError, integer
from grokcheck.models.calls import words
from grokcheck.models.layouts.families import FAMILIES, advice, resembled
from grokcheck.models.layouts.parts import Affine, Norm, in_one_precision
from grokcheck.models.layouts.prompts import Built, prompt
from grokcheck.models.layouts.roles import Found, Roles
from grokcheck.models.layouts.settings import Settings
from grokcheck.models.layouts.stacks import Layers, Stack, read_stack
from grokcheck.models.layouts.transformer import Attention, Block, FeedForward, Pattern, Rotary, Transformer
from grokcheck.options import ModelOptions
from grokcheck.readers.checkpoints import State, Weights
from grokcheck.readers.configs import Setting


def read_transformer(state: State, name: str, settings: Settings, options: ModelOptions) -> Built:
    family = FAMILIES[name]
    try:
        if name not in resembled(state):
            raise InputError("its tensors have other names or shapes")
        stack = read_stack(Roles(state), family)
    except InputError as error:
        raise InputError(f"not the {name} layout: {error}; {advice(state, name)}") from error
    settings.require_implemented()
    settings.require_size("n_layers n_layer num_layers num_hidden_layers", len(stack.blocks))
    settings.require_size("d_model n_embd", stack.width)
    context = None if stack.positions is None else len(stack.positions)
    usual = family.inputs if context == len(words(family.inputs or "")) else None
    p, inputs = prompt(options, options.p or settings.modulus(), len(stack.tokens), usual)
    length = len(words(inputs))
    if context is not None and length > context:
        raise InputError(f"inputs has {length} tokens, but the model has only {context} positions")
    position = -1 if options.answer_position is None else options.answer_position
    answer = integer("answer_position", position, -length, length - 1) % length
    assembly = _Assembly(stack, name, settings, length)
    if name == "transformer" and options.answer_position is None and set(words(inputs)[-1]) & set("abc"):
        assembly.defaults["pool"] = None  # with no token to answer at, the mean is as usual as the last
    return Built(in_one_precision(assembly.transformer(answer)), p, inputs)


class _Assembly:
    def __init__(self, stack: Stack, name: str, settings: Settings, length: int) -> None:
        self.stack, self.name, self.settings, self.length = stack, name, settings, length
        self.defaults: dict[str, Setting] = {"mix": 1.0, "parallel": False, "final_rms": False, "rotary_base": 1e4}
        self.defaults |= {"scale_embedding": False, "qkv": "stacked", "pool": "none"}
        self.defaults |= self._shown_by_weights() | dict(FAMILIES[name].defaults)
        if name == "nanogpt" and not stack.norms:  # a fork may have dropped the norms, or only their weights
            self.defaults["norm"] = None

    def transformer(self, answer: int) -> Transformer:
        stack, pooled = self.stack, self.settings.declared("pool") == "mean"
        if len(stack.blocks) == 1 and answer == self.length - 1 and not pooled:
            self.defaults.setdefault("causal", True)  # the last token of a lone block sees all the others anyway
        needed = ["heads", "positions", "norm", "causal", "mix", "pool"]
        if stack.head is None:
            needed.append("tied")
        if any(block.up for block in stack.blocks):
            needed.append("activation")
        needed += ["norm_first", "eps"]
        self.settings.require(*(name for name in needed if self.defaults.get(name) is None))
        if stack.head is None and not self._get("tied"):
            raise InputError("the file has no head, and its embedding is not tied")
        return Transformer(
            stack.tokens * (math.sqrt(stack.width) if self._get("scale_embedding") else 1),
            self._positions(),
            [self._block(block) for block in stack.blocks],
            self._norm(stack.final, rms=self._get("final_rms")),
            _affine(stack.head) if stack.head else Affine(stack.tokens),
            None if self._get("pool") == "mean" else answer,
        )

    def _get(self, name: str) -> Any:
        return self.settings.get(name, self.defaults.get(name))

    def _shown_by_weights(self) -> dict[str, Setting]:
        stack, first = self.stack, self.stack.blocks[0]
        shown: dict[str, Setting] = {"heads": first.heads}
        if stack.positions is not None or first.turns is not None:
            shown["positions"] = "learned" if stack.positions is not None else "rotary"
        if not stack.norms and self.settings.declared("norm") in (None, "none"):
            shown |= {"norm": "none", "norm_first": True, "eps": 1e-5}
        elif any(norm.bias is not None for norm in stack.norms):
            shown |= {"norm": "layer", "eps": None if stack.norms[0].name.endswith(".scale") else 1e-5}
        elif self.name == "lens":  # whose LayerNorm always has a bias
            shown["norm"] = "rms"
        if self.name == "lens" and stack.final and stack.final.bias is None:
            shown["final_rms"] = True
        return shown

    def _positions(self) -> Weights | None:
        kind, table = self._get("positions"), self.stack.positions
        if (kind == "learned") != (table is not None) and not (kind == "sinusoidal" and table is not None):
            raise InputError(f"positions are {kind}, but the file has {'no' if table is None else 'a'} table of them")
        if table is not None:
            return table[: self.length]
        if kind != "sinusoidal":
            return None
        angles = self._angles(self.stack.width, 1e4)
        waves = np.stack([np.sin(angles), np.cos(angles)], -1).reshape(self.length, -1)
        return waves[:, : self.stack.width].astype(np.promote_types(self.stack.tokens.dtype, "f4"))

    def _angles(self, size: int, base: float) -> Weights:
        return np.outer(np.arange(self.length), base ** (-np.arange(0, size, 2) / size))

    def _block(self, block: Layers) -> Block:
        norm_first, parallel = self._get("norm_first"), self._get("parallel")
        if parallel and not norm_first:
            raise InputError("parallel attention and MLP go with norm_first=true")
        second = self._norm(block.ln2) if block.up else nn.Identity()
        return Block(self._norm(block.ln1), self._attention(block), second, self._mlp(block), norm_first, parallel)

    def _norm(self, found: Found | None, rms: bool = False) -> nn.Module:
        """A model that stores no norm's weights has a bare one in every place, or none at all."""
        kind = self._get("norm")
        if kind == "none" and found and "norm" not in self.settings.given:
            raise InputError(f"the config has no norm, but there is {found}; if it is unused, give --arg norm=none")
        if kind == "none" or (found is None and self.stack.norms):
            return nn.Identity()
        return Norm(rms or kind == "rms", self._get("eps"), *((found.weight, found.bias) if found else (None, None)))

    def _attention(self, block: Layers) -> Attention:
        heads, features = self._get("heads"), block.out.weight.shape[1]
        size = features // heads
        if block.heads not in (None, heads) or features % heads or len(block.qkv[-1].weight) % size:
            raise InputError(f"{block.qkv[0].name} does not hold {heads} heads; correct --heads")
        q, k, v = map(_affine, block.qkv) if len(block.qkv) == 3 else self._split(block.qkv[0], heads)
        pattern = Pattern(size, self.settings.get("attn_scale", math.sqrt(size)), self._get("causal"), self._get("mix"))
        return Attention(q, k, v, _affine(block.out), pattern, self._rotary(block, size))

    def _split(self, fused: Found, heads: int) -> list[Affine]:
        groups = heads if self._get("qkv") == "by-head" else 1
        thirds = np.arange(len(fused.weight)).reshape(groups, 3, -1).swapaxes(0, 1).reshape(3, -1)
        return [Affine(fused.weight[rows], None if fused.bias is None else fused.bias[rows]) for rows in thirds]

    def _rotary(self, block: Layers, size: int) -> Rotary | None:
        kind = self._get("positions")
        if block.turns is not None:
            cos, sin = (table[: self.length] for table in block.turns)
            if not kind.startswith("rotary") or len(cos) < self.length or cos.shape[1] > size:
                raise InputError(f"its rotary tables {block.turns[0].shape} do not fit these tokens and positions")
            return Rotary(cos, sin, pairs=np.array_equal(sin[:, ::2], sin[:, 1::2]))
        if not kind.startswith("rotary"):
            if block.frequencies is not None:
                raise InputError(f"positions are {kind}, but the file has the frequencies of rotary ones")
            return None
        if size % 2:
            raise InputError(f"rotary positions need heads of even size, not {size}")
        self.settings.require_size("rotary_dim", size)
        angles, pairs = self._angles(size, self._get("rotary_base")), kind == "rotary-pairs"
        if block.frequencies is not None:
            angles = np.outer(np.arange(self.length), block.frequencies)
        angles = angles.repeat(2, axis=1) if pairs else np.tile(angles, 2)
        cos, sin = (wave(angles).astype(np.promote_types(self.stack.tokens.dtype, "f4")) for wave in (np.cos, np.sin))
        return Rotary(cos, sin, pairs)

    def _mlp(self, block: Layers) -> FeedForward | None:
        if block.up is None or block.down is None:
            self.settings.declared("activation")  # which may be given, as a config has one regardless
            return None
        up, down = _affine(block.up), _affine(block.down)
        if block.gate and self.name == "lens" and block.up.bias is not None:  # which it adds after the gate's product
            bias = block.down.weight @ block.up.bias + (0 if block.down.bias is None else block.down.bias)
            up, down = Affine(block.up.weight), Affine(block.down.weight, bias)
        return FeedForward(up, _affine(block.gate) if block.gate else None, down, self._get("activation"))


def _affine(found: Found) -> Affine:
    return Affine(found.weight, found.bias)
