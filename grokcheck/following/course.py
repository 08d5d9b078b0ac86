"""A run's readings, as columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from grokcheck.algebra.task import Task
from grokcheck.following.phases import LEARNT, Moment, Phase, collapse, dated, divergence, emergence
from grokcheck.following.readings import Focus, Reading
from grokcheck.following.snapshots import Problem
from grokcheck.support.backends import Floats

COLUMNS = (
    *("step", "train_acc", "test_acc", "train_loss", "test_loss", "purity", "restricted_loss", "excluded_loss"),
    *("weight_norm", "accuracy", "loss", "zero_losses"),
)


@dataclass(frozen=True, eq=False, repr=False)
class Course:
    """Key components and leading layers are those of `key_step`, at every step."""

    task: str
    history: dict[str, Any]  # an array for each of COLUMNS
    shares: dict[str, Floats]  # of the logits' variance, for every component by name
    key_components: list[str]  # strongest first
    key_frequencies: list[Any]  # in rising order; for a group that is not cyclic, names
    layers: list[str]  # whose purity is given
    problems: list[Problem]
    key_step: int  # the last snapshot's, unless its logits are constant or not finite

    @property
    def key_row(self) -> int:
        return int(np.searchsorted(self.history["step"], self.key_step))

    @property
    def phases(self) -> list[Phase]:
        return dated(self.history)[0]

    @property
    def emerged(self) -> dict[str, Moment]:
        """For each key component, from when its share stays above half of its last."""
        rows = slice(self.key_row + 1)
        found = {name: emergence(self.history["step"][rows], self.shares[name][rows]) for name in self.key_components}
        return {name: moment for name, moment in found.items() if moment}

    @property
    def collapse(self) -> str | None:
        return collapse(self.history)

    @property
    def remarks(self) -> list[str]:
        remarks = [divergence(self.history) or "", *dated(self.history)[1], self.collapse or ""]
        if self.key_components and self.key_step != self.history["step"][-1]:
            remarks.append(f"The snapshots after step {self.key_step} have no key components, so that step's are used.")
        if self.key_components and (accuracy := self.history["accuracy"][self.key_row]) < LEARNT:
            remarks.append(
                f"Step {self.key_step} gets only {accuracy:.1%} of all inputs right, so its key components, and the "
                "restricted and excluded loss, say little."
            )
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
            focus.step,
        )
