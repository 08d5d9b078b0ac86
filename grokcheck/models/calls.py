"""Calling conventions: token templates, vocabularies, output wrappers, and the test that a model is a function."""

import ast
import contextlib
import functools
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grokcheck.algebra.operations import LETTERS
from grokcheck.errors import InputError, integer
from grokcheck.support import files
from grokcheck.support.backends import Ints, numeric, whole

PROBE = 37  # inputs
# A batch of another size may be summed in another order, so its rounding is allowed to differ this much more.
OTHER_SIZE = 100.0
LONG_SUM = 2.0**-18  # of a logit: what rounding a long float32 sum in another order may change


@dataclass(frozen=True, eq=False)
class Numbering:
    """The token id and the class of each residue."""

    ids: Ints
    classes: Ints

    @classmethod
    def of(cls, p: int, vocabulary: Any, class_offset: int | None) -> "Numbering":
        if vocabulary is None:
            return cls(np.arange(p), np.arange(p) + integer("class_offset", class_offset or 0, 0, 2**31))
        if class_offset is not None:
            raise InputError("a vocabulary gives each residue's class; leave out class_offset")
        ids = _read_vocabulary(vocabulary, p)
        return cls(ids, ids)

    def residues_first(self, logits: NDArray[Any]) -> NDArray[Any]:
        """Floats whose first p classes are the residues'."""
        count, needed = logits.shape[-1], self.classes.max() + 1
        if count < needed:
            raise InputError(f"the model gives {count} classes, but {needed} are needed; is p right?")
        wide = logits.astype(np.promote_types(logits.dtype, np.float32), copy=False)
        if np.array_equal(self.classes, np.arange(len(self.classes))):
            return wide
        return wide.take(self.order(count), axis=-1)

    def order(self, count: int) -> Ints:
        """The residues' classes, and then the others."""
        return np.asarray(np.r_[self.classes, np.setdiff1d(np.arange(count), self.classes)])


def _read_vocabulary(given: Any, p: int) -> Ints:
    if files.is_path(given):
        try:
            given = json.loads(files.read_text(given, 2**24))
        except json.JSONDecodeError as error:
            raise InputError(f"{given}: a vocabulary must be JSON: {error}") from error
    if isinstance(given, list | tuple) and given and all(isinstance(word, str) for word in given):
        given = {word: id for id, word in enumerate(given)}  # the words in the order of their ids
    if isinstance(given, Mapping):
        words = {str(word): id for word, id in given.items()}
        if missing := [x for x in map(str, range(p)) if x not in words]:
            raise InputError(f"the vocabulary has no entry {missing[0]!r}; it must map '0' to '{p - 1}' to their ids")
        given = [words[str(residue)] for residue in range(p)]
    ids = whole("vocabulary", numeric("vocabulary", given, 1))
    if len(ids) != p or len(np.unique(ids)) != p or not 0 <= ids.min() <= ids.max() < 2**24:
        raise InputError(f"the vocabulary must give each of the {p} residues an id of its own, from 0 up")
    return ids


def words(template: str) -> list[str]:
    return template.replace(",", " ").split() if len(template) <= 500 else []


def tokens(template: str, p: int, operands: Ints) -> Ints:
    """The (n, T) tokens of a template such as "a p b p+1". Nothing is reduced modulo p."""
    letters = LETTERS[: operands.shape[1]]
    names = dict(zip(letters, operands.T, strict=True)) | {"p": p}
    try:
        columns = [np.zeros(len(operands), np.int64) + _token(tree, names) for tree in _parsed(template, letters)]
    except (SyntaxError, ValueError, OverflowError) as error:
        raise InputError(
            f"cannot read inputs {template!r}: give 'one-hot', or the token ids with spaces between them, "
            f"made of {', '.join(letters)}, p and integers, such as '{' '.join(letters)} p' or 'a+2 0 b+2 1'"
        ) from error
    return np.stack(columns, axis=1)


@functools.lru_cache
def _parsed(template: str, letters: str) -> tuple[ast.expr, ...]:
    trees = tuple(ast.parse(word, mode="eval").body for word in words(template))
    if not set(letters) <= {node.id for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name)}:
        raise SyntaxError
    return trees


def _token(node: ast.expr, names: Mapping[str, Ints | int]) -> Ints | int:
    match node:
        case ast.Name(name) if name in names:
            return names[name]
        case ast.Constant(int(constant)):
            return constant
        case ast.BinOp(left, ast.Add(), right):
            return _token(left, names) + _token(right, names)
        case ast.BinOp(left, ast.Sub(), right):
            return _token(left, names) - _token(right, names)
        case ast.BinOp(left, ast.Mult(), right):
            return _token(left, names) * _token(right, names)
    raise SyntaxError


def logits_of(output: Any) -> Any:
    """Unwrap an object or mapping with `logits`, or a tuple whose first array of two or more axes is them."""
    if isinstance(output, Mapping) and "logits" in output:
        return output["logits"]
    if hasattr(output, "logits"):
        return output.logits
    if isinstance(output, tuple):
        return next((item for item in output if getattr(item, "ndim", 0) >= 2), output)
    return output


def are_probabilities(outputs: NDArray[Any], epsilon: float) -> bool:
    """However the softmax was written. Rows of only zeros and a one are left as they are, having no logarithm."""
    sum_to_one = np.allclose(outputs.sum(axis=1), 1, rtol=0, atol=max(1e-4, 4 * epsilon))
    return bool(sum_to_one and (outputs >= 0).all() and ((outputs > 0).sum(axis=1) > 1).any())


def same_logits(first: NDArray[Any], second: NDArray[Any], epsilon: float, slack: float = OTHER_SIZE) -> bool:
    """Whether two calls agree to within rounding. Each class is held to its own scale, so that neither a masked
    class nor a large common offset hides a change in the others."""
    if first.shape != second.shape:
        return False
    with np.errstate(all="ignore"):
        finite = np.where(np.isfinite(first), first, 0).astype(np.float64)
        is_double = not np.array_equal(finite, finite.astype(np.float32))  # so a large offset costs it no precision
        spread, size = finite.std(axis=0), np.abs(finite)
        spread = np.maximum(spread, np.median(spread, axis=-1, keepdims=True))
        size = np.maximum(size, np.median(size, axis=-1, keepdims=True))
        rounding = 2.0**-50 if is_double else max(4 * epsilon, LONG_SUM)
        tolerance = min(0.25, slack * max(1e-4, 2 * epsilon)) * spread + rounding * size
        equal = (first == second) | (np.isnan(first) & np.isnan(second))
        return bool((equal | (np.abs(first - second) <= tolerance)).all())


def require_same(first: NDArray[Any], second: NDArray[Any], epsilon: float, slack: float = OTHER_SIZE) -> None:
    if not same_logits(first, second, epsilon, slack):
        raise InputError(
            "one input's logits change from batch to batch, so no verdict on them would hold "
            "(dropout or noise that stays on in eval mode? batch statistics?)"
        )


def require_function(forward: Callable[[Ints], NDArray[Any]], inputs: Ints, full: NDArray[Any], epsilon: float) -> None:
    """Refuse a model whose logits, `full` for these inputs, change with their companions, places or number."""
    half = len(inputs) // 2
    with_other_companions = np.concatenate([inputs[:half], inputs[[0] * (len(inputs) - half)]])
    require_same(full[:half], forward(with_other_companions)[:half], epsilon, slack=1)
    require_same(full[:7:-1], forward(inputs[:7:-1].copy()), epsilon)
    apart = full.copy()  # as when the modulus is taken from the batch's largest token
    for row in range(3):
        apart[row] = forward(inputs[[row, row]])[0]
    with contextlib.suppress(InputError, ValueError, IndexError):  # a model may squeeze a batch of one
        apart[3:4] = forward(inputs[3:4]).reshape(full[3:4].shape)
    require_same(full, apart, epsilon)
