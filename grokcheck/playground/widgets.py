"""The page's controls, and the thread that keeps a cell showing the bench.

Controls stand in plain dictionaries. Of the changes to an `mo.ui.dictionary` that queue while a cell runs, marimo
keeps only the last, so a slider would show one value and the run get another.
"""

import threading
import time
from collections.abc import Callable, Iterable, Mapping
from typing import cast

import marimo as mo

from grokcheck.models.layouts.reading import ARCHITECTURES
from grokcheck.networks.activations import ACTIVATIONS
from grokcheck.playground import exhibits
from grokcheck.playground.bench import BENCH, Place, State
from grokcheck.playground.settings import SETTINGS, TASKS, Choices, Setting, Value

Control = mo.ui.slider | mo.ui.dropdown | mo.ui.number | mo.ui.text
REFRESH = 0.2  # the least time between two updates of a cell, in seconds


def training_controls() -> dict[str, Control]:
    return {name: _control(setting, BENCH.choices[name]) for name, setting in SETTINGS.items()}


def opening_controls() -> dict[str, Control]:
    """By keyword of `explain`. None of them can name a file or code to run."""
    return {
        "architecture": mo.ui.dropdown(ARCHITECTURES, label="architecture", full_width=True),
        "activation": mo.ui.dropdown(list(ACTIVATIONS), label="activation", full_width=True),
        "op": mo.ui.dropdown(TASKS, label="op, the task", full_width=True),
        "p": mo.ui.number(label="p, the modulus", full_width=True),
        "heads": mo.ui.number(label="heads", full_width=True),
        "inputs": mo.ui.text(placeholder="a b p", label="inputs", debounce=False, full_width=True),
        "arguments": mo.ui.text(placeholder="mix=1 causal=true", label="arguments", debounce=False, full_width=True),
    }


def values(controls: Mapping[str, Control]) -> Choices:
    return {name: cast(Value, control.value) for name, control in controls.items()}


def grid(items: Iterable[object]) -> mo.Html:
    """As many columns as the window has room for."""
    return mo.Html(f'<div class="play controls">{"".join(f"<div>{item}</div>" for item in items)}</div>')


def hinted(controls: Mapping[str, Control]) -> mo.Html:
    return grid(f'{control}<p class="hint">{SETTINGS[name].hint}</p>' for name, control in controls.items())


def panel(html: str) -> mo.Html:
    return mo.Html(f'<div class="play">{html}</div>')


def show_status(place: Place) -> None:
    """The results lie between the two places, so each answers the buttons that stand by it."""

    def status(state: State) -> str:
        notice = state.notice if state.pressed_at == place else ""
        return exhibits.status(state.activity, state.done, notice, state.pruning if place == "pruning" else "")

    _keep_showing(status)


def show_results() -> None:
    _keep_showing(lambda state: state.results)


def _keep_showing(part: Callable[[State], str]) -> None:
    """Make a part of the bench's state the calling cell's output, for as long as the page is open."""
    session, first = threading.current_thread(), BENCH.state

    def watch() -> None:
        seen = first
        while session.is_alive() and not mo.current_thread().should_exit:
            time.sleep(REFRESH)
            earlier, seen = seen, BENCH.after(seen, timeout=5)
            if part(seen) != part(earlier):
                mo.output.replace(panel(part(seen)))

    mo.output.replace(panel(part(first)))
    mo.Thread(target=watch, daemon=True).start()


def _control(setting: Setting, value: Value) -> Control:
    if isinstance(value, str):
        return mo.ui.dropdown(setting.options, value, allow_select_none=False, label=setting.label, full_width=True)
    return mo.ui.slider(*setting.span, value, show_value=True, label=setting.label, full_width=True)
