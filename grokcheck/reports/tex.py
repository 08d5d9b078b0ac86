"""Text and numbers as LaTeX that needs only the standard fonts."""

import math
import re
import unicodedata

_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)
_BREAK = r"\allowbreak{}"


def text(value: object) -> str:
    """Any text, printed as it is. Signs come from the typewriter font, which has every ASCII one in its
    place, and a character that the fonts lack is shown by its code point. Long words may break anywhere."""
    parts = re.split(r"([ \n])", unicodedata.normalize("NFC", str(value)))
    return "".join(
        {" ": " ", "\n": r"\newline{}"}.get(part) or (_BREAK if _is_long(part) else "").join(map(_character, part))
        for part in parts
    )


def _is_long(word: str) -> bool:
    return len(word) > 24 or (len(word) > 3 and not word.isascii()) or sum(map(str.isupper, word)) > 12


def _character(character: str) -> str:
    base, *marks = list(unicodedata.normalize("NFD", character))
    if character.isascii() and (character.isalnum() or character in ".,:;()/+=@"):
        return character
    if character in "-[]*!?'%":  # braced against ligatures, and against being read as an optional argument
        return r"\%" if character == "%" else rf"{{{character}\kern0pt}}"
    if character.isascii() and character.isprintable():
        return rf"\texttt{{\char{ord(character)}}}"
    if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return rf"\{_ACCENTS[marks[0]]}{{{base}}}"
    return rf"\texttt{{<U+{ord(character):04X}>}}"


def value(item: object) -> str:
    """A result's value or a metric, for text mode."""
    if isinstance(item, dict):
        return "; ".join(f"{text(key)}: {value(entry)}" for key, entry in item.items())
    if isinstance(item, list | tuple):
        return ", ".join(map(value, item)) or "none"
    if isinstance(item, float) and math.isfinite(item):
        digits, _, exponent = f"{item:.4g}".partition("e")
        return rf"\ensuremath{{{digits}" + (rf"\times 10^{{{int(exponent)}}}}}" if exponent else "}")
    return "none" if item is None else text(item)
