"""The runs that a sweep has yet to train, put into stacks, and what a stack costs."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from pathlib import Path

import torch

from grokcheck.training.examples import block_size
from grokcheck.training.recipe import Recipe
from grokcheck.training.run import Run, load_run
from grokcheck.training.stack import stack_key

CPU_MEMORY, GPU_MEMORY = 7 * 2**28, 6 * 2**30  # bytes of the host's, for Python and torch
BYTES_A_WEIGHT, BYTES_AN_INPUT = 200, 300

Outcome = Run | str  # or the error that it raised


@dataclass(frozen=True)
class Job:
    """A run to train, and the file for it. Its interrupted start is in that file or, with no file, in `run`."""

    recipe: Recipe
    file: Path | None = None
    step: int = 0
    run: Run | None = field(default=None, repr=False)

    def latest(self) -> Run | None:
        return load_run(self.file) if self.file and self.file.exists() else self.run


def stacked(jobs: list[Job], device: torch.device, workers: int) -> list[list[Job]]:
    """Stacks that each fit in one block, and that `workers` can share evenly. The longest comes first."""
    groups: dict[Hashable, list[Job]] = {}
    for job in jobs:
        groups.setdefault((stack_key(job.recipe), job.step), []).append(job)
    stacks = []
    for group in groups.values():
        most = max(1, block_size(device) // (group[0].recipe.train_size * group[0].recipe.width))
        count = math.ceil(len(group) / most)
        if len(groups) < 2 * workers:  # too few groups to keep every core busy to the end
            count = min(len(group), workers * math.ceil(count / workers))
        stacks += [group[start::count] for start in range(count)]
    return sorted(stacks, key=work, reverse=True)


def work(jobs: list[Job]) -> int:
    """The multiplications that remain in the forward passes."""
    return sum(x.recipe.multiplications * (x.recipe.steps - x.step) for x in jobs)


def memory(stack: list[Job], device: torch.device) -> int:
    """Bytes that are enough for a process that trains the stack."""
    recipe = stack[0].recipe
    weights, inputs = (recipe.read_out + recipe.p) * recipe.width, recipe.task.table.size
    each = BYTES_A_WEIGHT * weights + BYTES_AN_INPUT * (inputs + recipe.steps // recipe.interval)
    return (CPU_MEMORY if device.type == "cpu" else GPU_MEMORY) + len(stack) * each
