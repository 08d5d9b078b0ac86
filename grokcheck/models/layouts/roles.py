"""Finds the part that each tensor plays in a transformer, by the names that codebases give them."""

import re
from dataclasses import dataclass

import numpy as np

from grokcheck.errors import InputError
from grokcheck.readers.checkpoints import State, Weights, leftovers

_ATTENTION, _MLP = r"(\w*(attn|attention)\w*|sa|mha)", r"(mlp|ffn?|feed_?forward|ffwd)(\.(net|layers|ffn))?"
_NORM = r"(ln|norm|layer_?norm|rms_?norm)"
# A pattern matches the end of a name in lower case, without its "weight".
MATRICES = {
    "tokens": r"w_e|wte|emb(ed|eddings?)?|(tok(en)?|word|input)_?emb\w*|embed_(tokens|0)",
    "positions": r"w_?pos|w_p|wpe|pos|pos(ition|itional)?_?(emb|enc)\w*|pe|embed_(positions|1)",
    "qkv": r"c_attn|(w_?|to_)?qkv(_proj)?|in_proj",
    "q": r"(_?w_?|to_)?q(uery)?(_proj|_linear)?",
    "k": r"(_?w_?|to_)?k(ey)?(_proj|_linear)?",
    "v": r"(_?w_?|to_)?v(alue)?(_proj|_linear)?",
    "out": rf"w_?o|o_proj|to_out(\.0)?|{_ATTENTION}\.(c_proj|proj|o|out|out_proj|out_linear|output|fc_out|dense)",
    "gate": r"w_gate|gate(_proj)?",
    "up": rf"w_in|c_fc|up(_proj)?|(fc|linear|ff|mlp|w)_?(1|in)|dense_0|{_MLP}\.(0|fc)",
    "down": rf"w_out|down(_proj)?|(linear|ff|mlp|w)_?(2|out)|fc_?2|dense_1|{_MLP}\.([1-3]|c_proj|proj|fc_out)",
    "head": r"w_u|(lm_|output_)?head|unembed\w*|fc(_out)?|out(put)?(_proj|_layer)?|classifier|readout|decoder|linear"
    r"|to_logits|dense_0|\d+",
}
VECTORS = {
    "ln1": rf"{_NORM}_?1|{_ATTENTION}_{_NORM}|{_NORM}_attn|input_layernorm",
    "ln2": rf"{_NORM}_?2|{_MLP}_{_NORM}|{_NORM}_{_MLP}|post_attention_layernorm",
    "final": rf"{_NORM}(_?(f|final|out|0))?|(final|out|output)_?{_NORM}|\d+",
}
VECTORS["ln1"] = f"(?!post_)({VECTORS['ln1']})"
_WEIGHT = re.compile(r"[._]weight$|\.(kernel|embedding|w|gamma|g|scale|w_ln)$")
_BIASES = {"weight": "bias", "kernel": "bias", "scale": "bias", "gamma": "beta", "w": "b", "g": "b", "w_ln": "b_ln"}
_MASK = re.compile(rf"(^|\.)(\w*mask|tril|{_ATTENTION}\.bias)$")


@dataclass(frozen=True, eq=False)
class Found:
    name: str
    weight: Weights
    bias: Weights | None

    def __str__(self) -> str:
        return f"{self.name} {self.weight.shape}"


class Roles:
    """Hands out a state's tensors, each once, and knows which are left."""

    def __init__(self, state: State) -> None:
        self.state, self.taken = state, list[str]()
        queries = [name for name in state if self._plays(name, MATRICES["q"]) or self._plays(name, MATRICES["qkv"])]
        numbered = (re.match(r"(.*?(?:^|[._a-z]))(\d+)\.", name) for name in queries if state[name].ndim > 1)
        order = {(x[1], int(x[2])): x[0] for x in numbered if x}
        if len({stem for stem, _ in order}) > 1:
            raise InputError(f"it has several stacks of blocks, {sorted({stem for stem, _ in order})}")
        # The prefix of each block's names. A lone block may have none.
        self.blocks = [order[key] for key in sorted(order)] or ([""] if queries else [])
        if order and max(order)[1] - min(order)[1] >= len(order):
            raise InputError(f"the blocks {self.blocks} skip a number")

    def take(self, role: str, block: str | None = None) -> Found | None:
        """From within a block, or from outside them all."""
        names = [name for name in self._within(block) if (self.state[name].ndim > 1) == (role in MATRICES)]
        names = [name for name in names if self._plays(name, self._pattern(role, names))]
        if not names:
            return None
        first, *others = names
        if not all(np.array_equal(self.state[first], self.state[name]) for name in others):
            raise InputError(f"{first} and {others[0]} would play the same part")
        bias = self._bias(first)
        self.taken += [*names, *filter(None, [bias])]
        return Found(first, self.state[first], self.state[bias].ravel() if bias else None)

    def need(self, role: str, block: str | None = None) -> Found:
        if (found := self.take(role, block)) is None:
            raise InputError(f"no tensor {f'under {block} ' if block else ''}is named as its {role!r} matrix")
        return found

    def buffer(self, ending: str, block: str) -> Weights | None:
        names = [name for name in (*self._within(block), *self.state) if name.endswith(ending)]
        self.taken += names[:1]
        return self.state[names[0]] if names else None

    def require_all_explained(self) -> None:
        masks = [name for name, x in self.state.items() if _MASK.search(name.lower()) and x.squeeze().ndim == 2]
        if odd := [name for name in masks if not _is_plain_mask(self.state[name].squeeze())]:
            raise InputError(f"{odd[0]} is no causal mask")
        rest = {name: x for name, x in self.state.items() if name not in masks and not name.endswith(".masked_bias")}
        if unexplained := leftovers(rest, self.taken) or [x for x in rest if self._is_shared_layer(x)]:
            raise InputError(f"it has no place for {', '.join(unexplained[:6])}")

    def _is_shared_layer(self, name: str) -> bool:
        """A copy of a matrix is an alias, unless a block holds it."""
        in_block = name.startswith(tuple(filter(None, self.blocks)))
        return in_block and name not in self.taken and self.state[name].ndim > 1 and name.endswith(".weight")

    def _within(self, block: str | None) -> list[str]:
        left = [name for name in self.state if name not in self.taken]
        if block is None:
            return [name for name in left if not name.startswith(tuple(filter(None, self.blocks)))]
        return [name for name in left if name.startswith(block)]

    def _pattern(self, role: str, names: list[str]) -> str:
        if role == "final" and self.blocks == [""]:  # a norm without a name could be anywhere in a lone block
            return rf"{_NORM}_?(f|final)|final_?{_NORM}"
        if role == "ln1" and any(self._plays(name, "layernorm_0") for name in names):  # Flax counts from 0
            return "layernorm_0"
        if role == "ln2" and any(self._plays(name, "layernorm_1") for name in names):
            return "layernorm_1"
        if role == "out" and not any(self._plays(name, MATRICES["out"]) for name in names):
            return "out_proj"  # which is otherwise the head, beside a lone block
        return (MATRICES | VECTORS)[role]

    def _plays(self, name: str, pattern: str) -> bool:
        return bool(re.search(rf"(^|\.)({pattern})$", _WEIGHT.sub("", name.lower())))

    def _bias(self, weight: str) -> str | None:
        """fc.bias for fc.weight, in_proj_bias for in_proj_weight, b_Q for W_Q."""
        named = (re.sub(rf"(?<=[._]){own}$", bias, weight) for own, bias in _BIASES.items())
        options = (*named, re.sub(r"(?<![^._])[Ww](?=[^.]*$)", "b", weight))
        return next((name for name in options if name != weight and name in self.state), None)


def _is_plain_mask(mask: Weights) -> bool:
    """Whether it tells the future from the rest, by any two values, or tells nothing."""
    future = np.triu(np.ones(mask.shape, bool), 1)
    return len(mask) == mask.shape[1] and all(len(np.unique(mask[part])) == 1 for part in (future, ~future))
