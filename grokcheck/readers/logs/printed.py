"""Logs that were printed: each line's names and numbers become a row."""

import functools
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from grokcheck.errors import InputError
from grokcheck.readers.cells import number, without_wrappers
from grokcheck.readers.logs import names
from grokcheck.readers.logs.lines import Shape, irregular
from grokcheck.readers.tables import Records

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_PROGRESS_BAR = re.compile(r"\d+%\|[^|]*\|\s*(\d+)/\d+\s*\[")
_VALUE = r"-?(?:[1-9]\d{0,2}(?:,\d{3})+(?![\d.])|\d+(?:\.\d+)?(?:e[-+]?\d+)?|\.\d+|nan|inf)(?: ?%|k)?(?!\w|\.\d)"
_NUMBER = re.compile(rf"(?<![\w.@])(?<![A-Za-z]-)({_VALUE})(?:\s*/\s*({_VALUE}))?", re.IGNORECASE)
_BREAK = re.compile(r"[^\w ./@<>=*%+-]|\s-+>?\s")
_LEADING_STEP = re.compile(r"\s*(\[\s*[\d,]+\s*(/\s*[\d,]+)?\]|\d+(/\d+)?[:,]?\s)")
_WRAPPER = re.compile(r"""["']|\b(tensor|np\.float\d+|array|Array)\(""")
_LOGGER = re.compile(r"\b(INFO|DEBUG|WARNING|info|root|__main__|wandb)\b")
_STEP = re.compile(r"(?:^|[\s/])((?:global[ _])?step|epoch|ep|iter|iteration|itr|it|update|t)$", re.IGNORECASE)
_WORD = re.compile(r"(?<![\w.])[a-z_]{2,}(?!\w)|[<>]")
_DATE = re.compile(r"\b(Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|[AP]M)\b")
_FALL = 0.95  # of the last regular accuracy
_ENDED = re.compile("done|finished|completed?|end|ended")


class _Line(NamedTuple):
    number: int
    row: dict[str, str]
    shape: Shape

    @property
    def is_lost(self) -> bool:
        """Whether it says NaN, which counts however it is worded."""
        return any(self.row[name].lower().lstrip("-") in ("nan", "inf") for name in self.shape.measured)


def parse(lines: list[str]) -> Records:
    """A line of results with no step belongs to the last step that was printed, or the next if steps come last."""
    found = list(_lines(lines))
    odd = irregular([line.shape for line in found])
    prose = {line.number for line in found if line.shape in odd and not line.is_lost}
    _require_no_closing_fall(found, prose)
    found = [line for line in found if line.number not in prose]
    rows = [line.row for line in found]
    clocks = {name for row in rows for name in row if _is_clock(name)}
    stepped = {name for row in rows if clocks & row.keys() for name in row}
    steps_come_last = _steps_come_last(found, clocks)
    current: dict[str, str] = {}
    for row in reversed(rows) if steps_come_last else rows:
        if own := {name: row[name] for name in clocks & row.keys()}:
            current |= own
        else:  # a closing summary repeats a name, but not at the last step
            for name in [name for name in row if name in stepped and names.words_of(name).quantity]:
                del row[name]
        row |= current
    table = Records.of(rows)
    if prose:
        more = f" and {len(prose) - 1} more" if len(prose) > 1 else ""
        table.notes = (f"not read, being worded unlike the log's regular lines: line {min(prose)}{more}",)
    return table


def _require_no_closing_fall(lines: list[_Line], prose: set[int]) -> None:
    """Passing over a line must not hide a collapse: a lower accuracy, at a step beyond the regular lines."""
    if not prose:
        return
    last = {name: x for line in lines if line.number not in prose for name, x in line.row.items()}
    for line in (line for line in lines if line.number in prose):
        steps = {found[1].lower(): x for name, x in line.row.items() if (found := _STEP.search(name))}
        if not any(number(x, thousands=True) > number(last.get(unit, ""), thousands=True) for unit, x in steps.items()):
            continue
        for name in line.shape.measured:
            is_lower = number(line.row[name]) < _FALL * number(last.get(name, ""))
            if is_lower and names.words_of(name).quantity == names.ACCURACY:
                raise InputError(
                    f"line {line.number} gives a lower {name!r} at a later step, but is worded unlike the regular "
                    "lines; word it like them if it is a measurement, and otherwise remove it"
                )


@functools.lru_cache(4096)
def _is_clock(name: str) -> bool:
    return bool(_STEP.search(name)) or name == "index"


def _steps_come_last(lines: list[_Line], clocks: set[str]) -> bool:
    """Whether each step has a line of its own under its results, such as 'Epoch 5 done'."""
    steps = [line for line in lines if clocks & line.row.keys()]
    if len(steps) < 2 or any(line.shape.measured for line in steps):
        return False
    counts = Counter(line.shape for line in lines if line.shape.measured)
    results = [line for line in lines if 2 * counts[line.shape] > max(counts.values(), default=0)]
    if not results or results[0].number > steps[0].number:
        return False
    ends_with_a_step = results[-1].number < steps[-1].number
    says_so = any(map(_ENDED.fullmatch, steps[0].shape.wording | steps[0].shape.closing))
    if ends_with_a_step != says_so:
        raise InputError(
            f"line {results[0].number} has results before any step, so each step may belong to the results above it "
            "or below it; print the step on the same line, or remove the results that have none"
        )
    return says_so


def _lines(texts: list[str]) -> Iterator[_Line]:
    """Those with numbers. A heading such as 'Test:' holds until the next heading or step."""
    heading = ""
    for at, text in enumerate(texts, 1):
        text = without_wrappers(_COLOUR.sub("", text).replace("\xa0", " "))
        text = _PROGRESS_BAR.sub(r" | iteration \1 | ", _WRAPPER.sub("", text))
        line = _line(at, text)
        if not line.row:
            title = text.strip(" \t:=-#*[].")
            heading = title if _is_bare(title) else heading
            continue
        if any(map(_is_clock, line.row)):
            heading = ""
        is_headed = heading and line.shape.measured and all(map(_is_bare, line.shape.measured))
        yield _line(at, f"{heading}: {text}") if is_headed else line


def _line(at: int, text: str) -> _Line:
    pairs: list[tuple[str, str]] = []
    wording: frozenset[str] = frozenset()
    heading, position = None, 0
    for found in _NUMBER.finditer(text):
        before = text[position : found.start()]
        name = _name(before) or ("index" if not position and _LEADING_STEP.match(text) else "")
        if _is_clock(name) or not pairs:
            heading = heading or _heading(before)
        if _is_clock(name) or _is_measured(name):
            wording |= _words(before)
        if name or pairs:
            pairs += _pairs(name or pairs[-1][0], _plain(found[1]), found[2])
        position = found.end()
    completed = _completed(tuple(name for name, _ in pairs), heading)
    row = {}
    for name, (said, value) in zip(completed, pairs, strict=True):
        is_share = value.endswith("%") and _is_bare(said) and not names.words_of(name).quantity
        row[f"{said} acc" if is_share else name] = value
    return _Line(at, row, Shape(tuple(filter(_is_measured, row)), wording, _words(text[position:])))


@functools.lru_cache(4096)
def _is_measured(name: str) -> bool:
    return bool(names.words_of(name).quantity) or _is_bare(name)


@functools.lru_cache(4096)
def _words(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(_DATE.sub("", _LOGGER.sub("", text)).lower()))


def _plain(value: str) -> str:
    return str(float(value[:-1].replace(",", "")) * 1000) if value[-1] in "kK" else value


def _pairs(name: str, value: str, second: str | None) -> list[tuple[str, str]]:
    """What follows a slash is a total, as in 'step 5/90' and 'acc 95/100', or a second value."""
    words = names.words_of(name)
    if second is None or _STEP.search(name) or name == "index":
        return [(name, value)]
    if words.quantity == names.ACCURACY and value.isdigit() and second.isdigit() and int(second):
        return [(name, str(int(value) / int(second)))]
    either = re.fullmatch(r"(.*?)(\w+)/(\w+)(.*)", name)
    if either and words.rest:  # 'train/test acc' or 'test loss/acc'
        return [(either[1] + either[2] + either[4], value), (either[1] + either[3] + either[4], second)]
    return [(name, value), (name, second)]


@functools.lru_cache(4096)
def _parts(before: str) -> list[str]:
    parts = _BREAK.split(_LOGGER.sub(":", before).rstrip(" \t=:[(#"))
    return [part.strip(" *>=-.") for part in parts]


@functools.lru_cache(4096)
def _name(before: str) -> str:
    """The words before a number, with any heading that names their split or quantity, as in 'Test: acc'."""
    *headings, name = _parts(before.replace(")", " ").replace(" (", " ") if "/" in before else before)
    prose, _, last = name.rpartition(" ")
    if step := _STEP.search(name):
        prose = name[: step.start()]
        return name if names.words_of(prose).quantity or names.is_derived(prose) else step[1].lower()
    if "_" in last and names.words_of(prose).rest and not names.is_derived(prose):
        return last
    for heading in reversed([heading for heading in headings if heading]):
        words = names.words_of(heading)
        if not name or words.rest or not (words.split or words.quantity):
            break
        name = f"{heading} {name}"
    return name


@functools.lru_cache(4096)
def _heading(before: str) -> str | None:
    """The split of a whole line, as in '[valid] step 5 loss 2'."""
    parts = (_STEP.sub("", part) for part in _parts(before))
    return next((split for part in parts if _is_bare(part) and (split := names.words_of(part).split)), None)


@functools.lru_cache(4096)
def _completed(line: tuple[str, ...], heading: str | None) -> tuple[str, ...]:
    """In 'train loss 1, acc 2, test loss 3, acc 4', and in 'acc: train 1 test 2', a word is said once for two.
    A name that still repeats is numbered."""
    found: list[str] = []
    said, in_words = None, False
    splits = {names.words_of(name).split for name in line} - {None}
    for name in line:
        words = names.words_of(name)
        if words.split and words.quantity:
            said, in_words = words, "_" not in name
        elif said and _is_bare(name) and words.split and in_words:
            name = f"{name} {said.quantity}"
        elif said and _is_bare(name) and words.quantity and (line.count(name) > 1 or (in_words and len(splits) == 1)):
            name = f"{said.split} {name}"
        elif heading and not splits and _is_bare(name):
            name = f"{heading} {name}"
        found.append(name)
    return tuple(f"{name} #{n}" if (n := found[: at + 1].count(name)) > 1 else name for at, name in enumerate(found))


@functools.lru_cache(4096)
def _is_bare(name: str) -> bool:
    words = names.words_of(name)
    return not words.rest and bool(words.split) != bool(words.quantity) and not _STEP.search(name)
