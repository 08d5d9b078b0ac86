"""The modulus and the tokens that go with a table of embeddings."""

from dataclasses import dataclass
from typing import Any

from grokcheck.errors import InputError
from grokcheck.models.calls import words
from grokcheck.options import ModelOptions
from grokcheck.support.backends import Floats


@dataclass(frozen=True, eq=False)
class Built:
    """What a layout makes of a state."""

    model: Any
    p: int
    inputs: str | None = None  # for a module
    embedding: Floats | None = None


def prompt(options: ModelOptions, p: int | None, rows: int, usual: str | None) -> tuple[int, str]:
    """A layout's usual tokens stand only where they use every row of the embedding."""
    inputs = options.inputs or usual
    if not isinstance(inputs, str) or "one-hot" in inputs or not words(inputs):
        raise InputError(f"give its tokens with --inputs, such as 'a b p' or 'a p b p+1'; it has ids 0 to {rows - 1}")
    others = set(words(inputs)) - set("abc")
    shown = rows - len(others) if others in (set(), {"p"}) and options.vocabulary is None else None
    if p is not None and options.inputs is None and p != shown:
        raise InputError(
            f"p = {p} was given, but the shapes say p = {rows - len(others)} for the tokens {inputs!r}; "
            "correct --p, or give the tokens with --inputs"
        )
    if (p := p or shown) is None:
        raise InputError("give the modulus with --p; with these tokens the shapes do not show it")
    return p, inputs
