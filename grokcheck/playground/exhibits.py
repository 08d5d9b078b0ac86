"""The page's results as HTML: headings, words, and figures with what to look for in each."""

import re
import tempfile
import threading
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from html import escape
from pathlib import Path

from matplotlib.figure import Figure

import grokcheck
from grokcheck import figures
from grokcheck.errors import InputError
from grokcheck.options import parsed_arguments
from grokcheck.playground import lesson
from grokcheck.playground.settings import Value, describe
from grokcheck.reports.explanation import Explanation
from grokcheck.reports.sections import as_image_source
from grokcheck.training.run import Run, is_run

_DRAWING = threading.Lock()  # matplotlib's text layout is not safe across threads
_ENDINGS = {"finished": "Finished", "stopped": "Stopped", "interrupted": "Stopped", "diverged": "Diverged"}


def under_way(run: Run) -> str:
    if run.status == "diverged":
        return ended(run)
    inside = _inside(run, has_waves=run.task.basis is not None)
    return _heading(run, "Still training") + _paragraph(lesson.accuracies(run)) + _curves(run) + inside


def ended(run: Run) -> str:
    words = _heading(run, _ENDINGS[run.status]) + _paragraph(lesson.outcome(run), "outcome")
    if run.status == "diverged":
        return words
    explained = _explained(grokcheck.explain(run), has_waves=run.task.basis is not None)
    return words + _paragraph(lesson.accuracies(run)) + _curves(run) + explained


def opened(name: str, content: bytes, options: Mapping[str, Value]) -> str:
    """An uploaded model, explained with those of `explain`'s keywords that are filled in."""
    given = {keyword: value for keyword, value in options.items() if value not in (None, "")}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, Path(name).name)
        try:
            path.write_bytes(content)
            if is_run(path):  # options left over from another file must not change its verdict
                unused = ", a saved run, for which the options are not used" if given else ""
                return _paragraph(f"From {name}{unused}") + ended(grokcheck.load_run(path))
            arguments = parsed_arguments(str(given.get("arguments", "")).replace(",", " ").split())
            found = grokcheck.explain(path, **given | {"arguments": arguments or None})  # type: ignore[arg-type]
        except (InputError, OSError) as error:
            return notice(_naming_boxes(str(error), options).replace(str(path), name))
    source = ", ".join([f"From {name}", *(f"{key} {value}" for key, value in given.items())])
    return _paragraph(source) + _explained(found)


def _naming_boxes(message: str, boxes: Collection[str]) -> str:
    """A message that was written for the command line, in the terms of the page."""

    def as_box(flag: re.Match[str]) -> str:
        keyword = "arguments" if flag[1] == "arg" else flag[1]
        return f'"{keyword}"' if keyword in boxes else f"the command grokcheck explain {flag[0]}"

    return re.sub(r"(?<!\S)--([a-z][a-z-]*)", as_box, message)


@lru_cache(maxsize=16)  # so that a reload draws nothing again
def interference(alignment: float, width: int) -> str:
    return _figure(lambda: figures.interference(alignment, width), lesson.INTERFERENCE)


@lru_cache(maxsize=16)
def construction(p: int, width: int) -> str:
    verdict = grokcheck.certify(grokcheck.construct(p, width)).status
    network = f"The written-down network, which is always fully aligned, at p = {p}, N = {width}"
    return (
        _paragraph(f"{network}: {verdict}. {lesson.CERTIFICATES[verdict]}", "outcome")
        + _figure(lambda: figures.logit_growth(p, (width // 10, width, 10 * width)), lesson.GROWTH)
        + _figure(lambda: figures.loss_law(p, mark=width), lesson.LOSS_LAW)
    )


def status(activity: str, done: float, message: str, outcome: str) -> str:
    progress = f'<p><progress aria-label="Progress" value="{done:.3f}"></progress> {escape(activity)}</p>'
    parts = [progress if activity else "", notice(message), _paragraph(outcome, "outcome") if outcome else ""]
    return f'<div class="status">{"".join(parts)}</div>'


def notice(text: str) -> str:
    return f'<p class="notice" role="alert">{escape(text)}</p>' if text else ""


def _heading(run: Run, state: str) -> str:
    pruned = f", {run.pruned.sum()} of {run.recipe.width} neurons pruned" if run.pruned.any() else ""
    lead = "Latest settings" if run.ancestors else "Settings"
    return f"<h3>{state} at step {run.step}{pruned}<small>{lead}: {escape(describe(run.recipe))}</small></h3>"


def _curves(run: Run) -> str:
    return _figure(lambda: figures.curves(run), lesson.CURVES)


def _inside(model: Run | Explanation, has_waves: bool) -> str:
    table = _figure(lambda: figures.table(model), lesson.TABLE)
    if not has_waves:
        return table + _paragraph(lesson.NO_WAVES, "hint")
    return table + _figure(lambda: figures.neurons(model), lesson.NEURONS)


def _explained(found: Explanation, has_waves: bool = True) -> str:
    answers = [answer for of_subject in found.report.answers.values() for answer in of_subject]
    items = "".join(
        f"<li><b>{escape(x.question)}</b> {x.state.capitalize()}: {escape(lesson.reason(x))}</li>" for x in answers
    )
    return (
        _inside(found, has_waves)
        + (_figure(lambda: figures.logits(found), lesson.LOGITS) if has_waves else "")
        + f"<h4>What the checks say</h4><ul>{items}</ul>{_paragraph(lesson.TERMS, 'hint')}"
        + f"<details><summary>Its formula, and every check ({found.report.summary})</summary>"
        + f"<pre>{escape(repr(found))}</pre></details>"
    )


def _figure(draw: Callable[[], Figure], caption: lesson.Caption) -> str:
    try:
        with _DRAWING:
            source = as_image_source(draw(), dpi=120)
    except InputError as error:  # which is how a figure says that it does not apply
        return _paragraph(f"A figure is left out, since {str(error).removeprefix('cannot draw this: ')}.", "hint")
    words = f"<figcaption><b>Look for</b> {escape(caption.look_for)}</figcaption>"
    return f'<figure><img src="{source}" alt="{escape(caption.alt)}">{words}</figure>'


def _paragraph(text: str, style: str = "") -> str:
    return f'<p class="{style}">{escape(text)}</p>'
