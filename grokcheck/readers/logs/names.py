"""What the name of a column, or its path in a tree, says that it holds."""

import functools
import re
from dataclasses import dataclass

from grokcheck.readers.cells import normalise

Path = tuple[str, ...]
ACCURACY, LOSS = "accuracy", "loss"
_SPLITS = {
    "train": "train|training|tr|trn",
    "test": "test|testing|te|tst|heldout|holdout",
    "val": "val|valid|validation|eval|evaluation|dev|va",
}
_QUANTITIES = {ACCURACY: "accs?|accuracy|accuracies", LOSS: "loss|losses"}
_UNITS = {  # the first is preferred
    "step": "steps?",
    "iteration": "iterations?|iters?|itr|its?|updates?",
    "epoch": "epochs?|ep",
    "t": "t",
    "entry": "index|idx|unnamed_0|index_level_0|",
}
UNITS = tuple(_UNITS)
_RANKS = {"full": 0, "epoch": 1, "avg": 3, "average": 3, "step": 4, "batch": 4}  # of rival columns
_PLAIN_RANK = 2  # of a name with none of those words
_FILLER = re.compile(
    "pct|percent|percentage|hist|history|histories|list|arr|array|values?|curves?|metrics?|scalars?|stats|results?"
    "|data|set|top1|categorical|sparse|per|logs|events"
)
_STEP_FILLER = re.compile("global|log|logged|logging|recorded|trainer|num|number|optimizer|opt|optimization|current")
_DERIVED = re.compile(
    r"best|max|min|mean|median|std|sem|var|ci|lower|upper|final|top\d*|log\d*|smooth(ed)?|ema|gap|diff|delta|ratio"
    "|restricted|excluded|trig|ablated|probe|time|wall|threshold|steps?|epochs?"
)
_JOINED = re.compile(r"(train|training|test|val|valid|eval)(?=acc|loss)|(acc|loss)(?=train|test|val(?!u))")  # valacc
_RUN = re.compile(r"(?<![a-z0-9])(?:seed|run|trial|fold|rep)_?\d+")


class Label(str):
    """A part of a path that is known to name a run."""


@dataclass(frozen=True)
class Words:
    """One part of a path, taken apart."""

    split: str | None
    quantity: str | None
    rank: int
    rest: tuple[str, ...]  # the words that are not understood


@dataclass(frozen=True)
class Role:
    split: str | None
    quantity: str
    rank: int  # among rival columns, the lowest is read
    run: Path


@dataclass(frozen=True)
class Clock:
    """A column of steps."""

    unit: str
    split: str | None


def _meaning(word: str, patterns: dict[str, str]) -> str | None:
    return next((meaning for meaning, pattern in patterns.items() if re.fullmatch(pattern, word)), None)


@functools.lru_cache(4096)
def words_of(part: str) -> Words:
    name = re.sub(r"(held|hold)_out", r"\1out", normalise(part)).replace("top_1", "top1")
    name = _JOINED.sub(r"\g<0>_", name)
    splits, quantities, ranks, rest = set(), set(), [], []
    for word in filter(None, name.split("_")):
        if split := _meaning(word, _SPLITS):
            splits.add(split)
        elif quantity := _meaning(word, _QUANTITIES):
            quantities.add(quantity)
        elif word in _RANKS:
            ranks.append(_RANKS[word])
        elif not _FILLER.fullmatch(word):
            rest.append(word)
    if len(splits) > 1 and "eval" in name:  # evaluated on the training set
        splits.discard("val")
    if len(splits) > 1 or len(quantities) > 1 or not name or not part.isascii():
        return Words(None, None, _PLAIN_RANK, (name or part,))
    if not quantities and rest == ["log"]:
        rest = []
    return Words(min(splits, default=None), min(quantities, default=None), max(ranks, default=_PLAIN_RANK), tuple(rest))


@functools.lru_cache(4096)
def clock_of(name: str) -> Clock | None:
    """`_step` counts calls of wandb.log, so any other column of steps comes first."""
    leaf = parts_of(name)[-1]
    if leaf == "_step":
        return Clock("entry", None)
    words = [
        word for word in normalise(leaf).split("_") if not (_FILLER.fullmatch(word) or _STEP_FILLER.fullmatch(word))
    ]
    unit = _meaning("_".join(word for word in words if not _meaning(word, _SPLITS)), _UNITS)
    if unit == "entry" and leaf.strip() and not re.search("index|idx|unnamed", leaf.lower()):
        return None
    return Clock(unit, words_of(leaf).split) if unit else None


@functools.lru_cache(4096, typed=True)
def parts_of(name: str) -> Path:
    """'run-1 - train/acc', as W&B exports it, has three parts, and the first names a run."""
    if isinstance(name, Label):
        return (name,)
    run, _, metric = name.rpartition(" - ")
    if run and words_of(run).rest:
        return (Label(run), *metric.split("/"))
    if (found := _RUN.search(plain := normalise(name))) and words_of(rest := plain.replace(found[0], "")).quantity:
        return (Label(found[0]), rest)
    return tuple(name.split("/"))


def run_of(path: Path) -> Path:
    """The parts of a path that may tell one run from another."""
    return tuple(part for part in path if isinstance(part, Label) or words_of(part).rest)


def role_of(path: Path, *, loosely: bool = False) -> Role | None:
    """The innermost split and quantity in a path. Read `loosely`, 'adam_train_acc' is the run 'adam'."""
    split = quantity = None
    rank = _PLAIN_RANK
    run: list[str] = []
    for depth, part in enumerate(reversed(path)):
        words = words_of(part)
        named = words.split or words.quantity
        if isinstance(part, Label) or (words.rest and quantity and not (loosely and named and not split)):
            run.append(part)
            continue
        if words.rest:
            if not loosely and not depth and not _RUN.fullmatch(normalise(part)):
                return None
            if is_derived(part):
                return None
            run.append("_".join(words.rest) if loosely and named else part)
            if not loosely:
                continue
        if words.quantity and not quantity:
            quantity, rank = words.quantity, words.rank
        split = split or words.split
    return Role(split, quantity, rank, tuple(reversed(run))) if quantity else None


def is_quantity(path: Path) -> bool:
    """Whether a path ends in an accuracy or a loss, as train/acc and acc/train do."""
    return any(words_of(part).quantity for part in path[-2:])


def is_derived(name: str) -> bool:
    """Whether it is a statistic of a curve, such as best_acc, and not the curve."""
    return any(map(_DERIVED.fullmatch, words_of(name).rest))


def is_labelled(run: Path) -> bool:
    return any(isinstance(part, Label) or re.search(r"\d", part) for part in run)
