"""A model of the zoo, and the rule that labels a trained one. Nothing here calls a check."""

from dataclasses import dataclass, field
from typing import Any

LABELLING_FRACTION = 0.9


@dataclass(frozen=True)
class Specimen:
    kind: str
    good: bool
    right: bool  # on every input, by a plain forward pass
    name: str
    model: Any
    options: dict[str, Any] = field(default_factory=dict)  # for `check`


def whole_table_label(held_out: float) -> bool | None:
    """A model fitted to the whole table is judged by what its recipe scores held out when given 90% of it.

    Under a half it is bad, and at 100% good. Between the two nobody could say, so it stays out of the zoo.
    """
    return False if held_out < 0.5 else True if held_out == 1 else None


def whole_table_kind(good: bool) -> str:
    return "fitted by a recipe that generalises" if good else "fitted to the table"
