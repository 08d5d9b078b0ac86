"""Chooses a model's figures. One that does not apply to it, or would show nothing, is left out."""

import contextlib
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from grokcheck.errors import InputError
from grokcheck.reports import figures
from grokcheck.views.subject import Subject

if TYPE_CHECKING:
    from grokcheck.reports.explanation import Explanation

Captioned = tuple[Figure, str]
_Planned = tuple[Callable[[object], Figure], str]
_OF_EXPLANATION: tuple[_Planned, ...] = (
    (figures.logits, "Left: each component's share of the logits. Right: the mean logit, and the formula."),
    (figures.layers, "Left: the purity of each layer's neurons, by importance. Right: the spectrum of its read-out."),
    (figures.attention, "Attention from the answer's position to a, over (a, b), for the heads in which it varies."),
)


def of_model(subject: Subject) -> list[Captioned]:
    return _answers(subject) + _inside(subject)


def of_explanation(explanation: "Explanation") -> list[Captioned]:
    (subject,) = (source for source in explanation.report.sources.values() if isinstance(source, Subject))
    return _drawn(_OF_EXPLANATION, explanation) + _inside(subject) + _answers(subject)


def _inside(subject: Subject) -> list[Captioned]:
    analysed = "leading layer's neurons" if subject.layers else "embedding"
    projected = "embedding" if subject.network is None else "output layer"
    planned: tuple[_Planned, ...] = (
        (figures.neurons, "Pre-activations over (a, b) in the leading layer, from important neurons to slight ones."),
        (figures.spectra, f"Spectra of the {analysed}."),
        (figures.phases, "The phase lock. A dot's area is its neuron's importance."),
        (figures.components, f"The tokens on two principal components of the {projected}."),
    )
    return _drawn(planned, subject)


def _answers(subject: Subject) -> list[Captioned]:
    run = subject.bound.run
    found = [(figures.curves(run), "Training.")] if run else []
    if subject.table.accuracy < 1 or (run and run.corrupted.any()):
        found += _drawn([(figures.table, "The operation's table.")], subject)
    return found


def _drawn(planned: Iterable[_Planned], source: object) -> list[Captioned]:
    found = []
    for draw, caption in planned:
        with contextlib.suppress(InputError):  # which is how a figure says that it does not apply
            found.append((draw(source), caption))
    return found
