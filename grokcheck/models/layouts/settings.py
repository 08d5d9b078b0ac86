"""What weights do not show of a forward pass, as the user and the stored config declare it."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from grokcheck.errors import InputError, integer, one_of, real, unknown
from grokcheck.networks.activations import activation_of
from grokcheck.options import ModelOptions
from grokcheck.readers.configs import Config, Setting

USE_MODEL = "load it into your own class with --model path/to/file.py:Class"
NO_CONFIG = "--arg config=false"


def _truth(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{name} must be true or false, not {value!r}")
    return value


def _choice(*known: str) -> Callable[[str, object], str]:
    return lambda name, value: one_of(name, "none" if value is None else value, known)


def _activation(name: str, value: object) -> str:
    return activation_of("tanh(z)" if value == "tanh" else value).name


@dataclass(frozen=True)
class Key:
    """One setting: how to ask for it, and what configs call it and its values."""

    ask: str
    read: Callable[[str, object], Setting]
    names: str = ""  # in configs, with spaces between
    spellings: Mapping[str, Setting] = field(default_factory=dict)  # patterns of a config's values in lower case
    switches: Mapping[tuple[str, bool], Setting] = field(default_factory=dict)  # what a config's flag implies


_POSITIVE = partial(real, low=1e-30)
KEYS = {
    "activation": Key(
        "--activation (square, relu, gelu, ...; grokcheck will not guess, since a ReLU network with wrong answers "
        "can score 100% when read as quadratic)",
        _activation,
        "act_fn act_type activation activation_function activation_fn hidden_act act nonlinearity",
        {"gelu_(new|fast|pytorch_tanh)|new_?gelu": "gelu-tanh", "quad(ratic)?": "square", "swish|swiglu": "silu"},
    ),
    "heads": Key("--heads N", partial(integer, low=1), "n_head n_heads num_heads nhead heads num_attention_heads"),
    "norm": Key(
        "--arg norm=layer|rms|none",
        _choice("layer", "rms", "none"),
        "normalization_type norm_type",
        {"ln(pre)?|layer_?norm": "layer", "rms(pre|_?norm)": "rms"},
        {(name, False): "none" for name in ("use_ln", "use_layernorm", "use_layer_norm", "layer_norm", "layernorm")}
        | {("use_rmsnorm", True): "rms", ("rmsnorm", True): "rms"},
    ),
    "final_rms": Key("--arg final_rms=true|false", _truth, "final_rms"),
    "norm_first": Key("--arg norm_first=true|false", _truth, "norm_first pre_norm prenorm pre_ln"),
    "eps": Key("--arg eps=NUMBER", _POSITIVE, "eps norm_eps ln_eps layer_norm_eps layer_norm_epsilon rms_norm_eps"),
    "causal": Key(
        "--arg causal=true|false",
        _truth,
        "attention_dir causal is_causal causal_mask use_causal_mask causal_attention",
        {"causal": True, "bidirectional": False},
    ),
    "positions": Key(
        "--arg positions=rotary|rotary-pairs|sinusoidal|none",
        _choice("learned", "rotary", "rotary-pairs", "sinusoidal", "none"),
        "positional_embedding_type pos_encoding pos_emb_type",
        {"standard|absolute|learnable": "learned", "rope": "rotary"},
        {("use_rope", True): "rotary", ("rope", True): "rotary"}
        | {(f"use_{name}", False): "none" for name in ("pos_emb", "pos_embed", "pos_embedding", "positional_encoding")},
    ),
    "rotary_base": Key("--arg rotary_base=NUMBER", _POSITIVE, "rotary_base rope_base rope_theta"),
    "attn_scale": Key(
        "--arg attn_scale=NUMBER",
        _POSITIVE,
        "attn_scale",
        switches={("use_attn_scale", False): 1.0, ("scale_attn_weights", False): 1.0},
    ),
    "mix": Key("--arg mix=NUMBER (the attention rate)", partial(real, low=0, high=1), "attn_coeff attention_rate"),
    "parallel": Key("--arg parallel=true|false", _truth, "parallel_attn_mlp use_parallel_residual"),
    "tied": Key(
        "--arg tied=true (the file has no head)",
        _truth,
        "tied_embedding tied_embeddings tie_word_embeddings tie_weights tie_embeddings",
    ),
    "scale_embedding": Key("--arg scale_embedding=true|false", _truth, "scale_embedding scale_embeddings"),
    "qkv": Key("--arg qkv=stacked|by-head", _choice("stacked", "by-head")),
    "pool": Key("--arg pool=none|mean", _choice("none", "mean"), "pool pooling", {"last": "none"}),
    "join": Key("--arg join=sum|mean|after", _choice("sum", "mean", "after")),
}
# Options that change a transformer's forward pass, leave no weights, and have no counterpart here.
_NOT_IMPLEMENTED = re.compile(
    r"(use_)?(local_attn|qk_norm|alibi|normalization_before_and_after|post_embedding_ln|mup|sliding_window"
    r"|scale_attn_by_inverse_layer_idx|rope_scaling|num_experts|\w*soft_?cap(ping)?|(linear|uniform)_att(n|ention))"
)
_NEUTRAL: dict[str, Setting] = {"rope_type": "default", "rotary_pct": 1, "partial_rotary_factor": 1}
_NEUTRAL |= {"logit_scale": 1, "output_scale": 1, "residual_scale": 1}
_NEUTRAL |= dict.fromkeys(("attn_temperature", "attention_temperature", "attn_temp", "softmax_temperature"), 1)
_NEUTRAL |= dict.fromkeys(("embed_scale", "embedding_multiplier", "residual_multiplier", "logits_scaling"), 1)
_NEUTRAL |= dict.fromkeys(("n_loops", "num_loops", "n_recurrences", "num_recurrences"), 1)
_RESIDUAL = r"(\w+_)?(residuals?|resid|skip(?=_conn))(_(connections?|conn|stream|attn|mlp|ffn))?"
_SWITCH = re.compile(r"(?:(no|disable|without|remove)_|use_|with_|enable_|has_)?(\w+)")
_OF_A_TRANSFORMER = re.compile(rf"(?!\w*parallel)({_RESIDUAL}|skip|softmax|attn|attention)")
_NOT_OF_A_PERCEPTRON = re.compile(rf"{_RESIDUAL}|skip|ln|(layer|batch|rms)_?norm")


class Settings:
    """Answers what a layout asks, and keeps a record of the answers."""

    def __init__(self, options: ModelOptions, config: Config) -> None:
        given = dict(options.arguments or {})
        self.config = config if _truth("config", given.pop("config", True)) else Config()
        if strange := [name for name in given if name not in KEYS]:
            raise unknown("argument of a built-in layout", strange[0], [*KEYS, "config"])
        for name in options.given("activation", "heads"):
            if name in given:
                raise InputError(f"{name} is given twice; leave out --arg {name}")
            given[name] = getattr(options, name)
        self.given = {name: KEYS[name].read(name, value) for name, value in given.items()}
        self.used: dict[str, Setting] = {}
        self.assumed: list[str] = []  # those for which a layout's default stood

    def declared(self, name: str) -> Any:
        """None, where nothing says."""
        stored, value = self._stored(name), self.given.get(name)
        if value is None and len(stored) > 1:
            raise InputError(f"{self.config.source} gives {name} as each of {stored}; choose with {KEYS[name].ask}")
        refines = value == "gelu-tanh" and stored == ["gelu"]
        if value is not None and stored and value not in stored and not refines:
            raise InputError(
                f"{name} = {value} was given, but {self.config.source} says {stored[0]}; "
                f"leave it out, or set the config aside with {NO_CONFIG}"
            )
        if found := (stored if value is None else [value]):
            self.used[name] = found[0]
        return self.used.get(name) if found else None

    def get(self, name: str, default: Setting) -> Any:
        """A default of None means that the setting must be declared."""
        if (value := self.declared(name)) is not None:
            return value
        if default is None:
            self.require(name)
        self.used[name] = default
        self.assumed.append(name)
        return default

    def require(self, *names: str) -> None:
        if missing := [KEYS[name].ask for name in names if self.declared(name) is None]:
            raise InputError(f"the file does not say all of its forward pass; give {' and '.join(missing)}")

    def modulus(self) -> int | None:
        found = {x for key in ("p", "P", "prime", "modulus") for x in self.config.values(key) if type(x) is int}
        return found.pop() if len(found) == 1 and min(found) > 1 else None

    def require_size(self, names: str, size: int) -> None:
        """So that another model's config is not used, nor a block that runs several times read as running once."""
        for name in names.split():
            if (stored := [x for x in self.config.values(name) if type(x) is int]) and size not in stored:
                raise InputError(
                    f"{self.config.source} has {name} = {stored[0]}, but the weights have {size}; "
                    f"if it is another model's config, set it aside with {NO_CONFIG}"
                )

    def require_implemented(self) -> None:
        for table in self.config.tables:
            for key, value in table.items():
                # Only TransformerLens's attn_scale is known to divide the scores, and not to multiply them.
                foreign = key == "attn_scale" and "normalization_type" not in table
                switched_on = (foreign or _NOT_IMPLEMENTED.fullmatch(key)) and value not in (None, False, -1, "none")
                switched_off = _state(_OF_A_TRANSFORMER, key, value) is False
                if switched_on or switched_off or (key in _NEUTRAL and value not in (None, _NEUTRAL[key])):
                    raise self._not_implemented(key, value)

    def require_plain_perceptron(self) -> None:
        for key, value in (item for table in self.config.tables for item in table.items()):
            scaled = key in ("logit_scale", "output_scale") and value not in (None, 1)
            if scaled or _state(_NOT_OF_A_PERCEPTRON, key, value):
                raise InputError(
                    f"{self.config.source} has {key} = {value!r}, which no built-in perceptron has; {USE_MODEL}, "
                    f"or if that is another model's setting, give {NO_CONFIG}"
                )

    def require_all_used(self) -> None:
        if idle := sorted(self.given.keys() - self.used.keys()):
            raise InputError(f"{idle[0]} plays no part in this layout with these weights; leave it out")

    def _stored(self, name: str) -> list[Setting]:
        key, found = KEYS[name], []
        for table in self.config.tables:
            implied = [value for (flag, state), value in key.switches.items() if table.get(flag) is state]
            found += implied or [self._translated(name, x, table[x]) for x in key.names.split() if _counts(x, table)]
        return [value for value in dict.fromkeys(found) if value is not None]

    def _translated(self, name: str, stored_as: str, value: Setting) -> Setting:
        key, meant = KEYS[name], value
        if isinstance(value, str):
            meant = next((x for text, x in key.spellings.items() if re.fullmatch(text, value.lower())), value.lower())
        try:
            return key.read(name, _as_number(meant))
        except InputError as error:
            if name in self.given and name == "activation":  # the user has written out what the config only names
                return None
            raise self._not_implemented(stored_as, value) from error

    def _not_implemented(self, key: str, value: Setting) -> InputError:
        return InputError(f"{self.config.source} has {key} = {value!r}, which no built-in layout has; {USE_MODEL}")


def _state(part: re.Pattern[str], key: str, value: Setting) -> bool | None:
    """Whether a switch such as use_residual or no_residual turns this part on. None, if it is no switch of it."""
    switch = _SWITCH.fullmatch(key)
    if not (switch and part.fullmatch(switch[2]) and isinstance(value, int) and value in (0, 1)):
        return None
    return bool(value) != bool(switch[1])


def _as_number(value: Setting) -> Setting:
    """YAML reads 1e-5 as text, and a table of runs writes 4 as 4.0."""
    if isinstance(value, str) and re.fullmatch(r"\d+(\.\d*)?(e[-+]?\d+)?", value):
        value = float(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _counts(key: str, table: Mapping[str, Setting]) -> bool:
    """Whether a table sets this key of the model's."""
    if key == "eps":  # which is more often Adam's
        return key in table and "d_head" in table and not table.keys() & {"lr", "learning_rate"}
    unset = () if key == "normalization_type" else (None, -1)
    return key in table and table[key] not in unset
