"""Logs that were printed: each line's names and numbers become a row."""

import functools
import re

from grokcheck.readers.logs import names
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


def parse(lines: list[str]) -> Records:
    """A line of results with no step belongs to the last step that was printed."""
    rows = [row for line in lines if (row := _row(line))]
    clocks = {name for row in rows for name in row if _STEP.search(name) or name == "index"}
    stepped = {name for row in rows if clocks & row.keys() for name in row}
    current: dict[str, str] = {}
    for row in rows:
        if own := {name: row[name] for name in clocks & row.keys()}:
            current |= own
        else:  # a closing summary repeats a name, but not at the last step
            for name in [name for name in row if name in stepped and names.words_of(name).quantity]:
                del row[name]
        row |= current
    return Records.of(rows)


def _row(line: str) -> dict[str, str]:
    line = _PROGRESS_BAR.sub(r" | iteration \1 | ", _WRAPPER.sub("", _COLOUR.sub("", line)))
    pairs: list[tuple[str, str]] = []
    heading, position = None, 0
    for found in _NUMBER.finditer(line):
        before = line[position : found.start()]
        name = _name(before) or ("index" if not position and _LEADING_STEP.match(line) else "")
        if _STEP.search(name) or not pairs:
            heading = heading or _heading(before)
        if name or pairs:
            pairs += _pairs(name or pairs[-1][0], _plain(found[1]), found[2])
        position = found.end()
    completed = _completed(tuple(name for name, _ in pairs), heading)
    row = {}
    for name, (said, value) in zip(completed, pairs, strict=True):
        is_share = value.endswith("%") and _is_bare(said) and not names.words_of(name).quantity
        row[f"{said} acc" if is_share else name] = value
    return row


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


def _is_bare(name: str) -> bool:
    words = names.words_of(name)
    return not words.rest and bool(words.split) != bool(words.quantity) and not _STEP.search(name)
