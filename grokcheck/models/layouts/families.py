"""The transformers that have a name, with what that name declares."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from grokcheck.models.layouts.settings import USE_MODEL
from grokcheck.readers.checkpoints import State
from grokcheck.readers.configs import Setting


@dataclass(frozen=True)
class Family:
    defaults: Mapping[str, Setting] = field(default_factory=dict)
    inputs: str | None = None  # its usual tokens
    inputs_first: bool | None = None  # whether a bare matrix is stored as (inputs, outputs)
    norms: bool = True  # whether it may have any


FAMILIES = {
    "nanda": Family({"causal": True}, "a b p", inputs_first=False, norms=False),
    "pizza": Family({"causal": False, "mix": None}, "a b", inputs_first=False, norms=False),
    "lens": Family({"causal": True, "norm_first": True, "eps": 1e-5}, "a b p", inputs_first=True),
    "nanogpt": Family(
        {"causal": True, "norm_first": True, "eps": 1e-5, "norm": "layer", "activation": "gelu", "tied": True}
    ),
    "transformer": Family(),
}
_FLAGS = {
    "nanda": "the transformer of Nanda et al., give --architecture nanda --activation NAME",
    "pizza": "the transformer of Zhong et al., give --architecture pizza --activation NAME --arg mix=RATE",
    "lens": "from TransformerLens, give --architecture lens, and --activation NAME unless it stores its config",
    "nanogpt": "a nanoGPT, give --architecture nanogpt --p P --inputs TOKENS, and --heads N if it has no config",
    "transformer": (
        "a plain transformer, with a residual path around each attention and MLP, "
        "give --architecture transformer --p P --inputs TOKENS, and what it asks for"
    ),
}


def resembled(state: State) -> list[str]:
    """The families whose names and shapes these weights have, the closest first. That shows no forward pass."""

    def shape(ending: str) -> tuple[int, ...]:
        return next((x.shape for name, x in state.items() if f".{name}".endswith(f".{ending}")), ())

    embed, queries, positions = shape("embed.W_E"), shape("blocks.0.attn.W_Q"), shape("pos_embed.W_pos")
    found = []
    if len(embed) == 2 and len(queries) == 3:
        if embed[0] == queries[2] and positions[1:] == embed[:1]:
            found += ["nanda", "pizza"] if positions[0] > 2 else ["pizza"]
        if embed[1] == queries[1]:
            found += ["lens"]
    if shape("attn.c_attn.weight"):
        found += ["nanogpt"]
    attends = any(re.search(r"(?i)attn|attention|qkv|(^|\.)(w_?q|q_proj|query)(\.|$)", name) for name in state)
    return [*found, "transformer"] if attends else found


def advice(state: State, tried: str) -> str:
    """What to try, where a layout does not fit."""
    others = [name for name in resembled(state) if name != tried]
    return f"if it is {_FLAGS[others[0]]}; otherwise {USE_MODEL}" if others else USE_MODEL
