"""Logs that were printed: each line's names and numbers become a row."""

import functools
import re

from grokcheck.readers.logs import names
from grokcheck.readers.tables import Records

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_PROGRESS_BAR = re.compile(r"\d+%\|[^|]*\|\s*(\d+)/\d+\s*\[")
_NUMBER = re.compile(
    r"(?<![\w.@])(?<![A-Za-z]-)(?<!__)"
    r"(-?(?:[1-9]\d{0,2}(?:,\d{3})+(?![\d.])|\d+\.?\d*(?:e[-+]?\d+)?|\.\d+|nan|inf)(?: ?%|k)?)(?!\w|\.\d)"
    r"(\s*/\s*\d[\d,.]*\d|\s*/\s*\d)?",
    re.IGNORECASE,
)
_WRAPPER = re.compile(r"""["']|\b(tensor|np\.float\d+|array|Array)\(""")
_LOGGER = re.compile(r"\b(INFO|DEBUG|WARNING|info|root|__main__|wandb)\b")
_STEP = re.compile(r"(?:^|[\s/])((?:global[ _])?step|epoch|ep|iter|iteration|itr|it|update|t)$", re.IGNORECASE)


def parse(lines: list[str]) -> Records:
    """A line of results with no step belongs to the last step that was printed."""
    rows = [row for line in lines if (row := _row(line))]
    clocks = {name for row in rows for name in row if _STEP.search(name)}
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
    pairs, position = [], 0
    for found in _NUMBER.finditer(line):
        name, value, out_of = _name(line[position : found.start()]), found[1], found[2]
        if not position and not name and re.match(r"\s*\[\s*[\d,]+\s*(/\s*[\d,]+)?\]", line):
            name = "step"
        position = found.end()
        if value[-1] in "kK":
            value = str(float(value[:-1].replace(",", "")) * 1000)
        if out_of and names.words_of(name).quantity:  # 95/100 right, or two splits' values
            whole = out_of.strip(" /")
            if not (value.isdigit() and whole.isdigit() and int(whole)):
                continue
            value = str(int(value) / int(whole))
        if name:
            pairs.append((name, value))
    return dict(zip(_completed(tuple(name for name, _ in pairs)), (value for _, value in pairs), strict=True))


@functools.lru_cache(4096)
def _name(before: str) -> str:
    """The words before a number, with any heading that names their split or quantity, as in 'Test: acc'."""
    before = _LOGGER.sub(":", before).rstrip(" \t=:[(#")
    *headings, name = (part.strip(" \t*>=-.") for part in re.split(r"[|,;:\[\](){}\t]|\s-+>?\s", before))
    if step := _STEP.search(name):
        known = names.words_of(name[: step.start()])
        return step[1].lower() if not known.quantity and not names.is_derived(name[: step.start()]) else name
    for heading in reversed([heading for heading in headings if heading]):
        words = names.words_of(heading)
        if not name or words.rest or not (words.split or words.quantity):
            break
        name = f"{heading} {name}"
    return name


@functools.lru_cache(4096)
def _completed(line: tuple[str, ...]) -> tuple[str, ...]:
    """In 'train loss 1, acc 2, test loss 3, acc 4', and in 'acc: train 1 test 2', a word is said once for two."""
    found, heading = [], None
    bare = [name for name in line if _is_bare(name)]
    splits = {names.words_of(name).split for name in line} - {None}
    for name in line:
        words = names.words_of(name)
        if words.split and words.quantity:
            heading = words if " " in name or name.count("_") == 0 else None
        elif heading and name in bare and words.split:
            name = f"{name} {heading.quantity}"
        elif heading and name in bare and (bare.count(name) > 1 or len(splits) == 1):
            name = f"{heading.split} {name}"
        found.append(name)
    return tuple(found)


def _is_bare(name: str) -> bool:
    words = names.words_of(name)
    return not words.rest and bool(words.split) != bool(words.quantity) and not _STEP.search(name)
