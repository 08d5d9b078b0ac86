"""Gets at the views behind whatever a figure is asked of."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import TypeVar

import numpy as np

from grokcheck.errors import InputError
from grokcheck.models.binding import bind
from grokcheck.options import ModelOptions
from grokcheck.results import Report
from grokcheck.views.layers import Layer
from grokcheck.views.subject import Missing, Subject

View = TypeVar("View")


@contextlib.contextmanager
def viewing(model: object, options: Mapping[str, object]) -> Iterator[Subject]:
    """From an explanation, the report of a check, or anything that `check` takes with its keywords."""
    model = getattr(model, "report", model)
    if isinstance(model, Report):
        model = next((source for source in model.sources.values() if isinstance(source, Subject)), None)
        if model is None:
            raise InputError("this report holds no model to draw; a stored one never does, so check the model again")
    if not isinstance(model, Subject):
        with bind(model, ModelOptions.of(options)) as bound:
            yield Subject(bound)
    elif options:
        raise InputError(f"{', '.join(options)}: a model that has been checked takes no options")
    else:
        with model.model.in_use(), np.errstate(all="ignore"):
            model.require_unchanged()
            yield model


def present(view: View | Missing) -> View:
    if isinstance(view, Missing):
        raise InputError(f"cannot draw this: {view.reason}")
    return view


def leading_layer(subject: Subject) -> Layer:
    """The one that the verdict is about; failing that, the most important."""
    layers = present(subject.mechanism).layers or present(subject.layers)
    if not any(layer.importance for layer in layers):
        raise InputError("cannot draw this: it has no layer of neurons that combines the operands")
    return max(layers, key=lambda layer: layer.importance)
