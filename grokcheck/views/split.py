"""The training inputs, and the others."""

from dataclasses import dataclass

import numpy as np

from grokcheck.algebra.task import twin_free
from grokcheck.networks.evaluation import Table
from grokcheck.support.backends import Ints, Mask


@dataclass(frozen=True, eq=False)
class Split:
    """Masks over a `Table`."""

    trained: Mask
    held_out: Mask
    twin_free: Mask

    @classmethod
    def of(cls, table: Table, train: Ints) -> "Split":
        if table.listed is None:
            trained = np.zeros(table.labels.shape, bool)
            trained[tuple(train.T)] = True
            return cls(*(table.counted & x for x in (trained, ~trained, twin_free(trained))))
        trained = among(table.listed, train)
        return cls(trained, ~trained, ~among(np.sort(table.listed), np.sort(train)))

    def new_answers(self, table: Table, train: Ints) -> int:
        """How many different answers, up to two, the held-out inputs have that no trained twin gives away."""
        answers = table.labels[self.twin_free]
        if not _differ(answers):
            held_out = np.c_[np.sort(table.inputs(self.held_out)), table.labels[self.held_out]]
            answers = held_out[~among(held_out, np.c_[np.sort(train), table.task.answers(*train.T)]), -1]
        return 2 if _differ(answers) else min(len(answers), 1)


def _differ(values: Ints) -> bool:
    return bool((values != values[:1]).any())


def among(inputs: Ints, others: Ints) -> Mask:
    """Which rows of `inputs` are rows of `others`."""
    known = set(map(tuple, others.tolist()))
    return np.fromiter(map(known.__contains__, map(tuple, inputs.tolist())), bool, len(inputs))
