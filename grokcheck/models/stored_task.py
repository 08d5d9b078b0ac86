"""The operation that a checkpoint's config names, which must not be checked as addition unasked."""

import re

from grokcheck.errors import InputError
from grokcheck.readers.configs import Config
from grokcheck.readers.tables import normalise

_OPERATION = re.compile(r"((math|binary|mod|modular|task|data)_)?(op|operation|operator)(_(name|type|str))?|fn_name")
_PERHAPS = re.compile(r"(task|dataset|problem|group|func|function|fn|equation|expr|expression)(_(name|type))?")
_NAMES = {
    "a+b": r"add|addition|plus|sum|\+",
    "a-b": "sub|subtract|subtraction|minus|-",
    "a*b": r"mul|mult|multiply|multiplication|times|prod|product|\*",
    "a/b": "div|divide|division|/",
}


def require_no_other_operation(config: Config) -> None:
    """For when no op is given. A key such as `task` may hold anything, so it counts only where it is understood."""
    for key, value in (item for table in config.tables for item in table.items()):
        certain = _OPERATION.fullmatch(normalise(key))
        if not (isinstance(value, str) and value and (certain or _PERHAPS.fullmatch(normalise(key)))):
            continue
        if (likely := _likely(value)) != "a+b" and (likely or certain):
            advice = f'--op "{likely}" if that is what it means' if likely else "--op, as an expression in a and b"
            raise InputError(f"{config.source} has {key} = {value!r}, but the default is a+b; give {advice}")


def _likely(stored: str) -> str | None:
    """'mod_mul', 'multiply' and '(x * y) % p' are all a*b."""
    if re.fullmatch(r"[SADQ]\d+", stored.upper()):
        return stored.upper()
    text = re.sub(r"\(?(%|(?<![a-z])mod(ulo)?)[ _]*(p|n|\d+)\)?$", "", stored.lower()).strip(" _")
    formula = re.sub(r"^\(([^()]*)\)$", r"\1", text.replace(" ", "")).translate(str.maketrans("xyz", "abc"))
    if re.fullmatch(r"[abc\d()^*/+-]+", formula) and {"a", "b"} <= set(formula):
        return formula
    words = re.findall("[a-z]+", re.sub(r"(?<![a-z])mod(ular|ulo)?", "", text)) or [text]
    found = [op for op, pattern in _NAMES.items() if any(re.fullmatch(pattern, word) for word in words)]
    is_plain = all(re.fullmatch("|".join([*_NAMES.values(), "[abpxy]|task|dataset"]), word) for word in words)
    return found[0] if len(found) == 1 and is_plain else None
