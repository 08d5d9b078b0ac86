"""A transformer's weights by role, with every matrix as (outputs, inputs) and every shape checked."""

from dataclasses import dataclass

from grokcheck.errors import InputError
from grokcheck.models.layouts.families import Family
from grokcheck.models.layouts.roles import Found, Roles
from grokcheck.readers.checkpoints import Weights


@dataclass(frozen=True, eq=False)
class Layers:
    """One block."""

    qkv: list[Found]  # three, or one that holds them all
    out: Found
    heads: int | None  # where shapes show it
    turns: tuple[Weights, Weights] | None  # stored cosines and sines of rotary positions
    frequencies: Weights | None  # or their stored angles for each step
    up: Found | None
    gate: Found | None
    down: Found | None
    ln1: Found | None
    ln2: Found | None


@dataclass(frozen=True, eq=False)
class Stack:
    tokens: Weights  # (ids, width)
    positions: Weights | None
    blocks: list[Layers]
    final: Found | None
    head: Found | None

    @property
    def width(self) -> int:
        return int(self.tokens.shape[1])

    @property
    def norms(self) -> list[Found]:
        return [x for block in self.blocks for x in (block.ln1, block.ln2) if x] + [x for x in [self.final] if x]


def read_stack(roles: Roles, family: Family) -> Stack:
    tokens, stored = roles.need("tokens"), roles.take("positions")
    width = (stored or tokens).weight.shape[-1]
    if tokens.weight.ndim != 2 or width not in tokens.weight.shape or tokens.bias is not None or not roles.blocks:
        raise InputError(f"{tokens} is no table of embeddings for a stack of blocks")
    if stored and (stored.weight.size != width * max(stored.weight.shape[:-1]) or stored.bias is not None):
        raise InputError(f"{stored} is no table of positions")
    by_column = tokens.weight.shape[1] != width or family.inputs_first is False
    reader = _Reader(roles, width, family.inputs_first)
    blocks = [reader.block(prefix) for prefix in roles.blocks]
    final, head = reader.norm("final", None), roles.take("head")
    if head and family.inputs_first is not None:  # both kinds store W_U so
        reader.inputs_first = True
    stack = Stack(
        tokens.weight.T if by_column else tokens.weight,
        stored.weight.reshape(-1, width) if stored else None,
        blocks,
        final,
        reader.matrix(head, inputs=width) if head else None,
    )
    if stack.norms and not family.norms:
        raise InputError(f"it has no place for {stack.norms[0]}")
    roles.require_all_explained()
    return stack


def _heads_shown(queries: Found) -> int | None:
    """Flax's kernel is (width, heads, head size). Any other matrix for each head has the heads first."""
    if queries.weight.ndim == 2:
        return None
    return int(queries.weight.shape[1 if queries.name.endswith("kernel") else 0])


class _Reader:
    def __init__(self, roles: Roles, width: int, inputs_first: bool | None) -> None:
        self.roles, self.width, self.inputs_first = roles, width, inputs_first
        self.transposed = False  # whether a `weight` is (inputs, outputs), as GPT-2's are

    def block(self, prefix: str) -> Layers:
        roles, width = self.roles, self.width
        fused = roles.take("qkv", prefix)
        stored = [fused] if fused else [roles.need(role, prefix) for role in "qkv"]
        self.transposed = bool(fused and "c_attn" in fused.name and fused.weight.shape == (width, 3 * width))
        qkv = [self.matrix(self._joined_heads(found), inputs=width) for found in stored]
        sizes = [len(found.weight) for found in qkv]
        if fused:
            fits = sizes[0] % 3 == 0 and fused.weight.ndim == 2
        else:  # several queries may share a key and a value
            fits = sizes[1] == sizes[2] and sizes[0] % sizes[1] == 0
        if not fits:
            raise InputError(f"{', '.join(map(str, stored))} are not queries, keys and values")
        heads = _heads_shown(stored[0])
        out = self._output(roles.need("out", prefix), sizes[0] // (3 if fused else 1), heads)
        cos, sin = roles.buffer("rotary_cos", prefix), roles.buffer("rotary_sin", prefix)
        turns = (cos, sin) if cos is not None and sin is not None and cos.ndim == 2 == sin.ndim else None
        up, gate, down = self._mlp(prefix)
        first, second = self.norm("ln1", prefix), self.norm("ln2", prefix) if up else None
        return Layers(qkv, out, heads, turns, roles.buffer("inv_freq", prefix), up, gate, down, first, second)

    def norm(self, role: str, prefix: str | None) -> Found | None:
        found = self.roles.take(role, prefix)
        if found and any(x is not None and x.shape != (self.width,) for x in (found.weight, found.bias)):
            raise InputError(f"{found} is no norm of width {self.width}")
        return found

    def matrix(self, found: Found, inputs: int, outputs: int | None = None) -> Found:
        """Its name gives its orientation, or else its shape, or else its family."""
        named = self._is_flipped_by_name(found.name)
        fitting = {
            flipped: weight
            for flipped, weight in ((False, found.weight), (True, found.weight.T))
            if weight.shape == (outputs or len(weight), inputs) and named in (None, flipped)
        }
        if len(fitting) == 2 and self.inputs_first is None:
            raise InputError(f"{found} is square, and nothing shows which way it is applied")
        weight = fitting[bool(self.inputs_first)] if len(fitting) == 2 else next(iter(fitting.values()), None)
        if weight is None or not weight.size or (found.bias is not None and len(found.bias) != len(weight)):
            raise InputError(f"{found} and its bias do not map {inputs} features to {outputs or 'others'}")
        return Found(found.name, weight, found.bias)

    def _is_flipped_by_name(self, name: str) -> bool | None:
        """Whether it is stored as (inputs, outputs). None, where the name does not say."""
        if name.endswith("weight"):
            return self.transposed and ".c_" in name
        return True if name.endswith("kernel") else None

    def _joined_heads(self, found: Found) -> Found:
        """A matrix for each head, as one matrix that is stored the same way round."""
        weight = found.weight
        if weight.ndim != 3:
            return found
        if not found.name.endswith("kernel"):
            if self.inputs_first is None and weight.shape[1] != weight.shape[2]:
                self.inputs_first = weight.shape[1] == self.width
            if not self.inputs_first:
                return Found(found.name, weight.reshape(-1, weight.shape[2]), found.bias)
            weight = weight.swapaxes(0, 1)
        return Found(found.name, weight.reshape(len(weight), -1), found.bias)

    def _output(self, found: Found, features: int, heads: int | None) -> Found:
        weight = found.weight
        if weight.ndim != 3 or heads is None:
            return self.matrix(found, features, self.width)
        if self.inputs_first is False and weight.shape[1] == self.width:
            weight = weight.swapaxes(1, 2)
        if weight.shape != (heads, features // heads, self.width):
            raise InputError(f"{found} does not join {heads} heads")
        as_kernel = Found(f"{found.name} as a kernel", weight.reshape(features, self.width), found.bias)
        return self.matrix(as_kernel, features, self.width)

    def _mlp(self, prefix: str) -> tuple[Found | None, Found | None, Found | None]:
        if (stored := self.roles.take("up", prefix)) is None:
            return None, None, None
        up, gate = self.matrix(stored, inputs=self.width), self.roles.take("gate", prefix)
        down = self.matrix(self.roles.need("down", prefix), len(up.weight), self.width)
        return up, self.matrix(gate, self.width, len(up.weight)) if gate else None, down
