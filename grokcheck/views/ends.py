"""How plainly waves go into a model, and come out of it."""

from dataclasses import dataclass

import numpy as np

from grokcheck.support.backends import Floats
from grokcheck.views.logits import Logits

SWAPPED = 4096  # inputs


@dataclass(frozen=True)
class Ends:
    periodic: float  # the share of the input that is waves
    pure: float  # the leading layer's purity, from that of random weights to 1
    explained: float  # the share of the logits' variance in the formula
    steady: float  # the accuracy of each answer's mean logits, with another input's deviation from its own
    unaided: float  # the same for the formula, less what it owes to a table

    @classmethod
    def of(cls, periodic: float, pure: float, logits: Logits) -> "Ends":
        formula = logits.formula
        steady = _with_swapped_deviations(logits, logits.by_answer, logits.by_answer)
        unaided = _with_swapped_deviations(logits, formula - logits.bump * np.eye(len(formula)), formula)
        return cls(periodic, pure, float(logits.shares.sum()), steady, unaided)

    @property
    def score(self) -> float:
        return self.periodic * self.pure * self.explained * self.steady * self.unaided

    def __str__(self) -> str:
        into = f"input {self.periodic:.2f} x purity {self.pure:.2f}"
        out = f"logits {self.explained:.2f} x steady {self.steady:.2f} x without a bump {self.unaided:.2f}"
        return f"waves at both ends score {self.score:.2f} = {into} x {out}"


def _with_swapped_deviations(logits: Logits, by_answer: Floats, centres: Floats) -> float:
    """The accuracy of `by_answer` under noise that was not fitted to it: other inputs' deviations from `centres`."""
    receivers, givers = np.random.default_rng(0).integers(len(logits.kept), size=(2, SWAPPED))
    deviations = logits.kept[givers] - centres[logits.kept_answers[givers]]
    answers = logits.kept_answers[receivers]
    return float(np.mean((by_answer[answers] + deviations).argmax(axis=1) == answers))
