"""The operation that a checkpoint's config names, which the one that it is checked on must not contradict."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from grokcheck.algebra import families
from grokcheck.algebra.operations import LETTERS, UNDEFINED, Expression, Operation, Tabulated, operation
from grokcheck.algebra.task import Task
from grokcheck.errors import InputError
from grokcheck.readers.cells import normalise
from grokcheck.readers.configs import Config

_OPERATION = re.compile(r"((math|binary|mod|modular|task|data)_)?(op|operation|operator)(_(name|type|str))?|fn_name")
_PERHAPS = re.compile(r"(task|dataset|problem|group|func|function|fn|equation|expr|expression)(_(name|type))?")
_NAMES = {
    "a+b": r"add|addition|plus|sum|\+",
    "a-b": "sub|subtract|subtraction|minus|-",
    "a*b": r"mul|mult|multiply|multiplication|times|prod|product|\*",
    "a/b": "div|divide|division|/",
}
_PRIME, _DRAWS = 97, 1024  # where two expressions are compared, if p is not given


class _Stored(NamedTuple):
    key: str
    value: str
    likely: str | None  # as an op


def require_no_other_operation(config: Config, op: Any = None, p: int | None = None) -> None:
    """The config must not name an operation other than `op`, or than addition where that is None."""
    named = list(_operations(config))
    if op is None:
        for key, value, likely in named:
            if likely != "a+b":
                advice = f'--op "{likely}" if that is what it means' if likely else "--op, as an expression in a and b"
                raise InputError(f"{config.source} has {key} = {value!r}, but the default is a+b; give {advice}")
    elif named and all(_contradicts(stored, operation(op), p) for stored in named):
        key, value, likely = named[0]
        raise InputError(
            f"{config.source} has {key} = {value!r}, but op is {operation(op).name}; "
            f'give --op "{likely}", or --arg config=false if the config is wrong'
        )


def _operations(config: Config) -> Iterator[_Stored]:
    """A key such as `task` may hold anything, so it counts only where it is understood."""
    for key, value in (item for table in config.tables for item in table.items()):
        certain = _OPERATION.fullmatch(normalise(key))
        if not (isinstance(value, str) and value and (certain or _PERHAPS.fullmatch(normalise(key)))):
            continue
        if (likely := _likely(value)) or certain:
            yield _Stored(key, value, likely)


def _contradicts(stored: _Stored, given: Operation, p: int | None) -> bool:
    """By their answers. A word such as 'sub' gives neither the operands' order nor their number, nor the group."""
    if stored.likely is None:
        return False
    readings = [stored.likely]
    if stored.likely in _NAMES and not re.search(r"\w\s*[-+*/]\s*\w", stored.value):
        if not isinstance(given, Expression):
            return False
        letters = LETTERS[: given.operands]
        readings = [stored.likely[1].join(order) for order in (letters, letters[::-1])]
    if p is None and not isinstance(given, Expression | Tabulated):
        return False  # a function may work at its own modulus alone
    task = Task(p or (None if isinstance(given, Tabulated) else _PRIME), given)
    return not any(_may_mean(reading, task) for reading in readings)


def _may_mean(reading: str, task: Task) -> bool:
    try:
        other = Task(None if families.is_name(reading) else task.p, reading)
    except InputError:
        return True  # nothing is known of it
    if other.shape != task.shape:
        return False
    if families.is_name(reading) and not (isinstance(task.operation, Expression) or families.is_name(task.op)):
        return True  # the user's own table of that group may number its elements otherwise
    inputs = np.random.default_rng(0).integers(task.p, size=(task.operands, _DRAWS))
    ours, theirs = task.answers(*inputs), other.answers(*inputs)
    return bool(((ours == theirs) | (ours == UNDEFINED) | (theirs == UNDEFINED)).all())


def _likely(stored: str) -> str | None:
    """'mod_mul', 'multiply' and '(x * y) % p' are all a*b."""
    if re.fullmatch(r"[SADQ]\d+", stored.upper()):
        return stored.upper()
    text = re.sub(r"\(?(%|(?<![a-z])mod(ulo)?)[ _]*(p|n|\d+)\)?$", "", stored.lower()).strip(" _")
    formula = re.sub(r"^\(([^()]*)\)$", r"\1", text.replace(" ", "")).translate(str.maketrans("xyz", "abc"))
    if re.fullmatch(r"[abc\d()^*/+-]+", formula) and {"a", "b"} <= set(formula):
        return formula
    words = re.findall("[a-z]+", re.sub(r"(?<![a-z])mod(ular|ulo)?", "", text)) or [text]
    found = [op for op, pattern in _NAMES.items() if any(re.fullmatch(pattern, word) for word in words)]
    is_plain = all(re.fullmatch("|".join([*_NAMES.values(), "[abpxy]|task|dataset"]), word) for word in words)
    return found[0] if len(found) == 1 and is_plain else None
