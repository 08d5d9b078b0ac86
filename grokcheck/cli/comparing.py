"""The command that compares groups of runs."""

import glob
from pathlib import Path
from typing import Annotated

from typer import Argument

import grokcheck
from grokcheck.cli.audits import CURVES, log_keywords
from grokcheck.cli.options import GATE, Table, with_options
from grokcheck.cli.verdict import deliver
from grokcheck.errors import InputError

COMPARE: Table = {
    "faster": (str, "Pass only if this group's lead over every other is significant."),
    "paired": (bool, "Pair the groups' runs by their seeds or names."),
    "alpha": (float, "The chance of a false alarm that is allowed. Default: 0.05."),
    **{name: option for name, option in CURVES.items() if name != "min_rate"},
    "accept": (list[str], "An outcome that counts in the rate. Default: grokked. May be repeated."),
}


@with_options(COMPARE, GATE)
def compare(
    groups: Annotated[list[str], Argument(help="NAME=LOGS for each group: a folder, file or pattern, then any more.")],
    **options: object,
) -> None:
    """Compare groups of runs: which generalises sooner? Without --faster, a pass claims no lead."""
    from grokcheck.readers.logs.groups import expand

    settings = log_keywords(options, COMPARE)
    logs = {name: expand(patterns) for name, patterns in _groups(groups).items()}
    deliver(lambda: grokcheck.compare(logs, **settings), options, [Path(x) for found in logs.values() for x in found])


def _groups(words: list[str]) -> dict[str, list[str]]:
    """A name may hold an equals sign, as in lr=0.1=a.csv, and so may a file's: the part that exists is the file."""
    groups: dict[str, list[str]] = {}
    current = None
    for word in words:
        if "=" in word and not _exists(word):
            cuts = [(word[:at], word[at + 1 :]) for at, sign in enumerate(word) if sign == "="]
            name, word = next((cut for cut in cuts if not cut[1] or _exists(cut[1])), cuts[0])
            current = groups.setdefault(name, [])
        if current is None:
            raise InputError(f"start each group with its name, as in adamw={word}")
        if word:
            current.append(word)
    return groups


def _exists(pattern: str) -> bool:
    return any(next(glob.iglob(form, recursive=True), None) for form in (glob.escape(pattern), pattern))
