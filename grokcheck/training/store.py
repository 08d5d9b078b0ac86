"""A sweep's folder, in which no run is lost or taken for another."""

import hashlib
import itertools
import json
from collections.abc import Iterator
from pathlib import Path

from grokcheck.training.recipe import Recipe
from grokcheck.training.run import Run, load_run


def find(folder: Path, recipe: Recipe) -> tuple[Path, Run | None]:
    """The recipe's file, and its run if that is there. A file that has come to hold another run is passed over."""
    for path in numbered(_file(folder, recipe)):
        run = load_run(path) if path.exists() else None
        if run is None or (run.recipe == recipe and not run.ancestors and not run.pruned.any()):
            break
    return path, run


def numbered(first: Path) -> Iterator[Path]:
    """NAME, NAME-2, NAME-3 and so on."""
    yield first
    for number in itertools.count(2):
        yield first.with_stem(f"{first.stem}-{number}")


def _file(folder: Path, recipe: Recipe) -> Path:
    """Named by the options that differ from their defaults, so that adding an option renames nothing."""
    fields = Recipe.__dataclass_fields__
    chosen = {name: value for name, value in recipe.plain().items() if value != fields[name].default}
    digest = hashlib.sha256(json.dumps(chosen, sort_keys=True).encode()).hexdigest()[:16]
    return folder / f"p{recipe.p}-width{recipe.width}-seed{recipe.seed}-{digest}.safetensors"
