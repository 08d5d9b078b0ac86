"""What the names of a dataset's columns, arrays and files say that they hold. All are compared once normalised."""

import itertools
import re
from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

import numpy as np

from grokcheck.errors import InputError
from grokcheck.readers.cells import normalise
from grokcheck.readers.examples import Grid
from grokcheck.readers.logs.names import words_of
from grokcheck.support.backends import Mask

Role = Literal["training", "held-out"]
# In each of these, the first name that is there is the one read.
LABELS = (
    *("label", "labels", "target", "targets", "answer", "answers"),
    *("result", "output", "outputs", "completion", "sum", "y", "ys"),
)
PACKED = (  # one field with all of an example's operands, or with the whole example
    *("inputs", "input", "pairs", "x", "xs", "tokens", "input_ids", "rows", "data", "dataset", "all_data", "set"),
    *("tensors", "examples", "equations", "equation", "text", "prompt", "question", ""),
)
CHOICES = ("indices", "idx", "idxs", "index", "inds", "ids", "mask")
_NUMBERED = itertools.product(("x", "x_", "a", "operand", "operand_"), (0, 1))
_OPERANDS = (
    *(tuple("abcdef"), tuple("xyzw"), ("left", "right"), ("lhs", "rhs")),
    *(tuple(f"{stem}{at}" for at in range(first, 7)) for stem, first in _NUMBERED),
)
_SPLIT_COLUMN = re.compile("split|set|subset|partition|phase|((is|in)_)?(train|training|test|val)(_mask)?")
_TRUTH = {"true": True, "1": True, "1_0": True, "yes": True, "false": False, "0": False, "0_0": False, "no": False}


class Fields(NamedTuple):
    inputs: tuple[str, ...]  # one for each operand, or one that packs them, or none
    label: str | None

    @property
    def names(self) -> tuple[str, ...]:
        return self.inputs if self.label is None else (*self.inputs, self.label)


def find_fields(names: Collection[str], grid: Grid, *, packed_x: bool) -> Fields:
    """With `packed_x`, x holds all the operands and y is the label."""

    def first_of(wanted: Iterable[str], taken: Collection[str] = ()) -> str | None:
        return next((name for name in wanted if name in names and name not in taken), None)

    inputs = () if packed_x else operand_names(names, grid.operands)
    if not inputs and (packed := first_of(PACKED)) is not None:
        inputs = (packed,)
    label = first_of(LABELS, inputs)
    operands = len(inputs) if label else len(inputs) - 1  # with no other label, the c of a, b, c is one
    if operands > grid.operands:
        raise grid.too_many(operands)
    if not label and len(inputs) <= grid.operands:
        label = first_of(("c", "z"), inputs)
    return Fields(inputs, label)


def operand_names(names: Collection[str], operands: int) -> tuple[str, ...]:
    """Every column in the first naming scheme that has enough, such as a, b and c."""
    found = (tuple(itertools.takewhile(names.__contains__, scheme)) for scheme in _OPERANDS)
    return next((present for present in found if len(present) >= operands), ())


def role_of_file(name: str) -> Role | None:
    """'test_idx.npy' and 'valset2.csv' are held out. 'train_test.npz' and 'latest.pt' do not say."""
    words = (re.sub("(set|data|idx|indices|pairs|mask)$", "", word) for word in re.split(r"[_\d]", normalise(name)))
    text = "_".join(words).replace("held_out", "heldout").replace("hold_out", "holdout")
    splits = {words_of(word).split for word in text.split("_") if len(word) > 2} - {None}
    if splits == {"train"}:
        return "training"
    return "held-out" if splits and "train" not in splits else None


def is_split_column(name: str) -> bool:
    return bool(_SPLIT_COLUMN.fullmatch(name))


def names_a_split(cell: object) -> bool:
    if not isinstance(cell, str) or not cell.strip()[:1].isalpha():
        return False
    words = words_of(cell)
    return bool(words.split) and not words.rest


def is_training(column: str, cells: list[str]) -> Mask:
    """From cells such as train and test, or from true and false under a name such as is_train."""
    flagged_split, meaning = words_of(column).split, {}
    for cell in set(cells):
        if flagged_split and normalise(cell) in _TRUTH:
            meaning[cell] = _TRUTH[normalise(cell)] == (flagged_split == "train")
        elif names_a_split(cell):
            meaning[cell] = words_of(cell).split == "train"
        else:
            raise InputError(f"{cell!r} in column {column!r} is not train, test or val")
    return np.array([meaning[cell] for cell in cells], bool)
