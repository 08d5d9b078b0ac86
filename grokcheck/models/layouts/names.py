"""What the names of a perceptron's tensors say of their order and their parts."""

import re
from collections.abc import Collection

from grokcheck.readers.checkpoints import State, is_stray

_EARLY = {"in", "input", "hidden", "embed", "embedding", "emb", "encoder", "up", "e", "first"}
_LATE = {"out", "output", "unembed", "unembedding", "head", "readout", "decoder", "down", "u", "second"}
_LATE |= {"classifier", "final", "logits"}
_OPERANDS = [("a", "b"), ("x", "y"), ("0", "1"), ("1", "2"), ("l", "r"), ("left", "right"), ("first", "second")]


def matrices_of(state: State) -> State:
    matrices = {
        name: array
        for name, array in state.items()
        if array.ndim == 2 and min(array.shape) > 1 and array.dtype.kind == "f" and not is_stray(name, array, [])
    }
    if len(matrices) <= 2:  # two equal matrices are tied layers
        return matrices
    kept: State = {}
    for name in sorted(matrices, key=lambda name: not name.endswith(".weight")):
        if not is_stray(name, matrices[name], list(kept.values())):
            kept[name] = matrices[name]
    return kept


def embeddings(matrices: State) -> list[str]:
    """The table that the operands share, or one for each in order, or none."""
    named = sorted(x for x in matrices if re.search(r"(?<!un)emb|(^|\.)w_?[exy](\.weight)?$", x.lower()))
    if len(named) == 2 and matrices[named[0]].shape == matrices[named[1]].shape:
        first, second = map(_words, named)
        differences = [pair for pair in zip(first, second, strict=False) if pair[0] != pair[1]]
        if len(first) == len(second) and len(differences) == 1 and differences[0] in _OPERANDS:
            return named
    shared = [name for name in named if not re.search(r"w_?[xy](\.weight)?$", name.lower())]  # an RNN has a W_x too
    return shared if len(shared) == 1 else []


def unnamed_embedding(matrices: State, state: State) -> list[str]:
    """A torch module's first matrix, where it has no bias and the next layer takes its rows and not its outputs."""
    order = in_order(matrices)
    if len(order) < 3 or not all(name.endswith(".weight") for name in order):
        return []
    (ids, width), inputs = matrices[order[0]].shape, matrices[order[1]].shape[1]
    is_first = all(precedes(order[0], other) for other in order[1:])
    return order[:1] if is_first and inputs != ids and not inputs % width and not bias_of(state, order[0], ids) else []


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+|\d+", name.lower())


def in_order(names: Collection[str]) -> list[str]:
    """First layer first, as far as the names say."""
    return sorted(names, key=lambda name: sum(precedes(other, name) for other in names))


def precedes(first: str, second: str) -> bool:
    """Whether the names say that one layer comes before the other."""
    one, other = (set(_words(x)) - set(_words(y)) for x, y in ((first, second), (second, first)))
    rank = [bool(words & _LATE) - bool(words & _EARLY) for words in (one, other)]
    if rank[0] != rank[1]:
        return rank[0] < rank[1]
    numbers = [[int(word) for word in _words(name) if word.isdigit()] for name in (first, second)]
    return all(numbers) and numbers[0] < numbers[1]


def bias_of(state: State, weight: str, size: int) -> str | None:
    """The bias named after a weight: fc1.bias for fc1.weight, b_in for W_in, b1 for W1."""
    wanted = ["bias" if word in ("w", "weight", "weights", "kernel") else word for word in _words(weight)]
    for name, array in state.items():
        words = ["bias" if word == "b" else word for word in _words(name)]
        if name != weight and words == wanted and array.size == max(array.shape, default=0) == size:
            return name
    return None


def shapes(arrays: State) -> str:
    listed = [f"{name} {array.shape}" for name, array in arrays.items()]
    return ", ".join(listed[:6]) + (f" and {len(listed) - 6} more" if len(listed) > 6 else "") or "none"
