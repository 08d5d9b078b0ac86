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
            return cls(trained, table.counted & ~trained, table.counted & twin_free(trained))
        trained = among(table.listed, train)
        return cls(trained, ~trained, ~among(np.sort(table.listed), np.sort(train)))

    def tests_something(self, table: Table) -> bool:
        """Whether some held-out answer cannot be copied from a trained twin, as a model that is symmetric would."""
        if self.twin_free.any() or table.listed is not None:
            return bool(self.held_out.any())
        return bool((self.held_out & twin_free(self.trained, table.labels)).any())


def among(inputs: Ints, others: Ints) -> Mask:
    """Which rows of `inputs` are rows of `others`."""
    known = set(map(tuple, others.tolist()))
    return np.fromiter(map(known.__contains__, map(tuple, inputs.tolist())), bool, len(inputs))
