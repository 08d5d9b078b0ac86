"""A Hugging Face `save_pretrained` folder, through `transformers`, with no remote code and no network."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from grokcheck.errors import InputError
from grokcheck.models.layouts.settings import USE_MODEL
from grokcheck.readers.containers import MAX_BYTES, within_limit
from grokcheck.support import files

_WEIGHTS = ("model.safetensors", "model-*-of-*.safetensors", "pytorch_model.bin", "pytorch_model-*-of-*.bin")


def weight_files(folder: Path) -> list[Path]:
    """In the form that `transformers` prefers."""
    found = next(filter(None, (sorted(folder.glob(pattern)) for pattern in _WEIGHTS)), None)
    if not found or not (folder / "config.json").is_file():
        raise InputError(
            f"{folder}: is not a file, nor a `save_pretrained` folder with config.json and weights; give one file"
        )
    return [files.readable(path, MAX_BYTES) for path in found]


def is_part_of_a_folder(path: Path) -> bool:
    return any(map(path.match, _WEIGHTS)) and path.with_name("config.json").is_file() and _names_a_class(path.parent)


def _names_a_class(folder: Path) -> bool:
    return b'"transformers_version"' in (folder / "config.json").read_bytes()


def read_pretrained(folder: Path) -> object:
    try:
        import torch
        import transformers
    except ImportError as error:
        raise InputError("a Hugging Face folder needs `pip install 'grokcheck[transformers]'`") from error
    try:
        stored = json.loads(files.read_text(folder / "config.json", 2**24))
        name = (stored.get("architectures") or [""])[0]
        kind = getattr(transformers, name, None)
        if "auto_map" in stored or not (isinstance(kind, type) and issubclass(kind, transformers.PreTrainedModel)):
            raise InputError(
                f"its class {name!r} is not one of transformers', and no code of a folder runs; {USE_MODEL}"
            )
        if stored.get("quantization_config") or (folder / "adapter_config.json").exists():
            raise InputError("holds quantised weights or an adapter; save the whole float model")
        with _quietly(transformers.logging), torch.random.fork_rng([]):
            return _load(kind, stored, folder)
    except InputError:
        raise
    except Exception as error:  # each architecture has errors of its own
        raise InputError(f"transformers cannot load it: {type(error).__name__}: {str(error)[:200]}") from error


def _load(kind: Any, stored: dict[str, Any], folder: Path) -> object:
    import torch

    # A config can name kernels, which would be fetched and run.
    own = {key: value for key, value in stored.items() if "_implementation" not in key}
    config = kind.config_class.from_dict(own, attn_implementation="eager")
    config.use_cache = False
    with torch.device("meta"):
        within_limit(list(kind(config).parameters()))
    wide = "float64" in (stored.get("dtype"), stored.get("torch_dtype"))
    model, loading = kind.from_pretrained(
        folder,
        config=config,
        dtype=torch.float64 if wide else torch.float32,
        attn_implementation="eager",
        local_files_only=True,
        trust_remote_code=False,
        weights_only=True,
        output_loading_info=True,
    )
    missing, unexplained = (sorted(loading[f"{which}_keys"])[:6] for which in ("missing", "unexpected"))
    if missing or unexplained:
        raise InputError(
            f"{kind.__name__} does not match it. Not in the file: {missing}. Not in the class: {unexplained}"
        )
    return model


@contextlib.contextmanager
def _quietly(logging: ModuleType) -> Iterator[None]:
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
