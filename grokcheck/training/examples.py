"""The examples of a stack of runs, cut into blocks that suit the device and indexed for row look-ups."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from grokcheck.support.backends import CPU_BLOCK, GPU_BLOCK, Ints
from grokcheck.training.recipe import Recipe


class Bags(NamedTuple):
    """Groups of row numbers, laid end to end."""

    rows: Tensor
    starts: Tensor

    def sums(self, table: Tensor) -> Tensor:
        """For each group, the sum of its rows of a (runs, rows, N) table. Rows are numbered across the runs."""
        runs, _, width = table.shape
        return torch.embedding_bag(table.view(-1, width), self.rows, self.starts)[0].view(runs, -1, width)


@dataclass(frozen=True)
class Block:
    """`size` examples of each run."""

    size: int
    operands: Bags  # for each example, the rows of the weights that it reads
    readers: Bags  # for each row of the input weights, the examples that read it
    labels: Tensor  # (runs, 1, size)

    @classmethod
    def of(cls, inputs: Ints, labels: Ints, p: int, device: torch.device) -> "Block":
        runs, size, operands = inputs.shape
        run, row = np.arange(runs)[:, None, None], inputs + p * np.arange(operands)
        in_weights = (run * (operands + 1) * p + row).ravel()  # each run's read-out follows its input rows
        in_gradient = (run * operands * p + row).ravel()
        order = np.argsort(in_gradient, kind="stable")
        starts = np.searchsorted(in_gradient[order], np.arange(runs * operands * p))

        def bags(rows: Ints, starts: Ints) -> Bags:
            return Bags(*(torch.tensor(x, dtype=torch.int32, device=device) for x in (rows, starts)))

        return cls(
            size,
            operands=bags(in_weights, np.arange(0, inputs.size, operands)),
            readers=bags(order // operands, starts),
            labels=torch.tensor(labels[:, None, :], device=device),
        )


def block_size(device: torch.device, threads: int = 1) -> int:
    """How many hidden activations to work on at once. Past eight threads' worth, each would be fresh memory."""
    return CPU_BLOCK * min(threads, 8) if device.type == "cpu" else GPU_BLOCK


def blocks(inputs: Ints, labels: Ints, recipe: Recipe, device: torch.device) -> list[Block]:
    """From (runs, n, operands) inputs and (runs, n) labels. The cuts do not depend on the number of runs."""
    size = labels.shape[1]
    activations = block_size(device, torch.get_num_threads())
    # Each block adds to the whole gradient, so it must have several times its rows, whatever the cache holds.
    most = max(activations // max(recipe.width, recipe.p), 2 * recipe.read_out)
    parts = np.array_split(np.arange(size), math.ceil(size / most)) if size else []
    return [Block.of(inputs[:, part], labels[:, part], recipe.p, device) for part in parts]
