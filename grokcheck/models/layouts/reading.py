"""From a state to a model, by the layout that was declared."""

from dataclasses import replace

import numpy as np

from grokcheck.errors import InputError
from grokcheck.models.calls import Numbering, tokens
from grokcheck.models.layouts.families import FAMILIES
from grokcheck.models.layouts.perceptron import read_perceptron
from grokcheck.models.layouts.prompts import Built
from grokcheck.models.layouts.settings import Settings
from grokcheck.models.tasks import task_of
from grokcheck.networks.mlp import MLP
from grokcheck.options import ModelOptions
from grokcheck.readers.checkpoints import State
from grokcheck.readers.configs import Config, Setting

PERCEPTRONS = ("mlp", "deep-mlp")
ARCHITECTURES = (*PERCEPTRONS, *FAMILIES)
_PROBES = 256
# A default is in doubt where another value that leaves the same weights gets this much more of the probes right.
_DOUBT = 0.15
_RIVALS: dict[str, dict[str, Setting]] = {
    "lens": {"norm": "layer", "causal": False},
    "nanda": {"causal": False},
    "nanogpt": {"activation": "relu", "norm": "rms", "causal": False},
    "transformer": {"pool": "mean", "scale_embedding": True, "qkv": "by-head", "norm": "layer"},
    "mlp": {"join": "mean"},
}


def read_layout(
    state: State, config: Config, options: ModelOptions, doubting: bool
) -> tuple[Built, dict[str, Setting]]:
    """The model, and the settings that it was built with."""
    settings = Settings(options, config)
    built = _build(state, settings, options)
    settings.require_all_used()
    if doubting:
        _require_no_doubt(built, state, settings, options)
    return built, settings.used


def _build(state: State, settings: Settings, options: ModelOptions) -> Built:
    if options.architecture not in FAMILIES:
        return read_perceptron(state, options.architecture == "deep-mlp", settings, options)
    from grokcheck.models.layouts.assembly import read_transformer

    return read_transformer(state, options.architecture, settings, options)


def _require_no_doubt(built: Built, state: State, settings: Settings, options: ModelOptions) -> None:
    """Scores never choose a reading, since that would flatter the model. They can only make us ask."""
    rivals = {
        f"--arg {name}={str(value).lower()}": replace(options, arguments={**(options.arguments or {}), name: value})
        for name, value in _RIVALS.get(options.architecture or "mlp", {}).items()
        if name in settings.assumed and value != settings.used[name]
    }
    if options.p is None and built.embedding is not None:
        rivals |= {f"--p {p}": replace(options, p=p) for p in (built.p - 1, built.p - 2) if p > 4}
    if not rivals or (own := _share_right(built, options)) > 1 - _DOUBT:
        return
    for flag, rival in rivals.items():
        try:
            share = _share_right(_build(state, Settings(rival, settings.config), rival), rival)
        except InputError:
            continue
        if share >= own + _DOUBT:
            raise InputError(
                f"as read, it gets {own:.0%} of a sample right, but with {flag} it gets {share:.0%}; "
                "the file does not say which it is, so give that flag with the true value"
            )


def _share_right(built: Built, options: ModelOptions) -> float:
    task = task_of(replace(options, p=built.p))
    operands = task.draw(_PROBES, np.random.default_rng(0))
    numbering = Numbering.of(built.p, options.vocabulary, options.class_offset)
    if isinstance(built.model, MLP):
        logits = built.model.at(*operands.T) if task.operands == 2 else np.zeros((_PROBES, 1))
    else:
        import torch

        try:
            logits = built.model(torch.from_numpy(tokens(built.inputs or "", built.p, numbering.ids[operands]))).numpy()
        except IndexError as error:
            raise InputError(f"the tokens {built.inputs!r} have an id that its embedding lacks") from error
    return float(np.mean(logits.argmax(1) == numbering.classes[task.labels(*operands.T)]))
