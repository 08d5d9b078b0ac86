"""Declares a check of a model by the views that it takes."""

import functools
import typing
from collections.abc import Callable
from typing import Any

from grokcheck.checks.catalogue import Check, Finding
from grokcheck.results import Status
from grokcheck.views.subject import Missing, Subject

Injected = Callable[..., Finding]


def on_views(family: list[Check], id: str, **details: Any) -> Callable[[Injected], Injected]:
    """Each parameter gets the view of its type, and `limit` the limit. If a view is missing, the check skips."""

    def add(function: Injected) -> Injected:
        kinds = {name: kind for name, kind in typing.get_type_hints(function).items() if name != "return"}
        adjustable = kinds.pop("limit", None) is not None

        @functools.wraps(function)
        def judge(subject: Subject, limit: float | None) -> Finding:
            arguments = {"limit": limit} if adjustable else {}
            for name, kind in kinds.items():
                arguments[name] = view = subject.view(kind)
                if isinstance(view, Missing):
                    return Finding(Status.SKIP, message=view.reason)
            return function(**arguments)

        family.append(Check(id, judge, adjustable=adjustable, **details))
        return function

    return add
