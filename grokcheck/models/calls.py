"""Calling conventions: token templates, output wrappers, shifted classes and batches."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grokcheck.algebra.task import Task
from grokcheck.errors import InputError, integer
from grokcheck.networks.mlp import Blocks
from grokcheck.support.backends import Ints

BATCH = 1024  # pairs, rounded to whole values of a


@dataclass(frozen=True)
class Layout:
    """How to call a model and read its output. None asks for the default, or for a probe."""

    inputs: str | None = None
    answer_position: int | None = None
    class_offset: int | None = None
    sequence_first: bool | None = None


def tokens(template: str, p: int, a: Ints, b: Ints) -> Ints:
    """The (n, T) tokens of a template such as "a p b p+1". Nothing is reduced modulo p."""
    names = {"a": a, "b": b, "p": p}
    seen = set()

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Name(name) if name in names:
                seen.add(name)
                return names[name]
            case ast.Constant(int(constant)):
                return constant
            case ast.BinOp(left, ast.Add(), right):
                return value(left) + value(right)
            case ast.BinOp(left, ast.Sub(), right):
                return value(left) - value(right)
            case ast.BinOp(left, ast.Mult(), right):
                return value(left) * value(right)
        raise SyntaxError

    try:
        words = template.replace(",", " ").split() if len(template) <= 500 else []
        columns = [np.zeros_like(a) + value(ast.parse(word, mode="eval").body) for word in words]
        if not {"a", "b"} <= seen:
            raise SyntaxError
    except (SyntaxError, ValueError, OverflowError) as error:
        raise InputError(
            f"cannot read inputs {template!r}: give 'one-hot', or the token ids with spaces between them, "
            "made of a, b, p and integers, such as 'a b p' or 'a+2 0 b+2 1'"
        ) from error
    return np.stack(columns, axis=1)


def logits_of(output: Any) -> Any:
    """Unwrap an object or mapping with `logits`, or a tuple whose first array of two or more axes is them."""
    if isinstance(output, Mapping) and "logits" in output:
        return output["logits"]
    if hasattr(output, "logits"):
        return output.logits
    if isinstance(output, tuple):
        return next((item for item in output if getattr(item, "ndim", 0) >= 2), output)
    return output


def shift_classes(logits: NDArray[Any], p: int, offset: int | None) -> NDArray[Any]:
    """Floats with the residues first. The other classes stay, since they compete for the argmax."""
    offset = integer("class_offset", offset or 0, 0)
    if logits.shape[-1] < p + offset:
        raise InputError(f"the model gives {logits.shape[-1]} classes, but {p + offset} are needed; is p right?")
    wide = logits.astype(np.promote_types(logits.dtype, np.float32), copy=False)
    return np.roll(wide, -offset, axis=-1) if offset else wide


def batched(forward: Callable[[Ints, Ints], NDArray[Any]], task: Task) -> Blocks:
    """Feed a model the task's pairs, and no others."""
    step = max(1, BATCH // task.p)
    for start in range(0, task.p, step):
        rows = slice(start, min(start + step, task.p))
        defined = task.domain[rows]
        a, b = np.nonzero(defined)
        if len(a):
            logits = forward(a + start, b.copy())
            block = np.zeros((*defined.shape, logits.shape[1]), logits.dtype)
            block[defined] = logits
            yield rows, block
