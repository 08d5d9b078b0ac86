"""A run's readings, as columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from grokcheck.algebra.task import Task
from grokcheck.following.phases import LEARNT, Moment, Phase, collapse, dated, emergence
from grokcheck.following.readings import Focus, Reading
from grokcheck.following.snapshots import Problem
from grokcheck.support.backends import Floats

COLUMNS = (
    *("step", "train_acc", "test_acc", "train_loss", "test_loss", "purity", "restricted_loss", "excluded_loss"),
    *("weight_norm", "accuracy", "loss", "zero_losses"),
)


@dataclass(frozen=True, eq=False, repr=False)
class Course:
    """Key components and leading layers are the last snapshot's, at every step."""

    task: str
    history: dict[str, Any]  # an array for each of COLUMNS
    shares: dict[str, Floats]  # of the logits' variance, for every component by name
    key_components: list[str]  # strongest first
    key_frequencies: list[Any]  # in rising order; for a group that is not cyclic, names
    layers: list[str]  # whose purity is given
    problems: list[Problem]

    @property
    def phases(self) -> list[Phase]:
        return dated(self.history)[0]

    @property
    def emerged(self) -> dict[str, Moment]:
        """For each key component, from when its share stays above half of its last."""
        found = {name: emergence(self.history["step"], self.shares[name]) for name in self.key_components}
        return {name: moment for name, moment in found.items() if moment}

    @property
    def collapse(self) -> str | None:
        return collapse(self.history)

    @property
    def remarks(self) -> list[str]:
        remarks = dated(self.history)[1] + [self.collapse or ""]
        if self.key_components and self.history["accuracy"][-1] < LEARNT:
            remarks.append("The last snapshot is not yet right, so its key components, and the two losses, say little.")
        return list(filter(None, remarks))

    @classmethod
    def of(cls, task: Task, readings: Sequence[Reading], focus: Focus, problems: list[Problem]) -> Self:
        rows = [
            x.scalars
            | {"purity": x.purity(focus.layers), "restricted_loss": x.restricted_loss, "excluded_loss": x.excluded_loss}
            for x in readings
        ]
        history: dict[str, Any] = {"step": np.array([x.step for x in readings])}
        history |= {name: np.array([row[name] for row in rows]) for name in COLUMNS[1:]}
        components = task.frame.group.components if task.frame else ()
        shares = np.array([np.full(len(components), np.nan) if x.shares is None else x.shares for x in readings])
        return cls(
            repr(task),
            history,
            {component.name: column for component, column in zip(components, shares.T, strict=True)},
            [components[k].name for k in focus.keys],
            [components[k].frequency or components[k].name for k in sorted(focus.keys)],
            list(focus.layers),
            problems,
        )
