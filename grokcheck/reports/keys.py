"""The keys by which a paper asks a fragment for a value. No key ever stands for two things."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from grokcheck.reports.listing import Listing
from grokcheck.results import Report, Result


@dataclass(frozen=True, eq=False)
class Item:
    """A check's result, or a metric."""

    name: str
    result: Result | None = None
    metric: object = None


def keyed(report: Report) -> dict[str, Item | None]:
    """Each item under its name, and with dashes for its signs where no other item could be meant.

    Items of one name are numbered NAME:1, NAME:2 and so on, and the name itself gives None.
    """
    exact: dict[str, list[Item]] = defaultdict(list)
    dashed: dict[str, list[Item]] = defaultdict(list)
    listing = Listing(report)
    for item in _items(report):
        name = listing.shorten(item.name)
        exact[_spelt(name)].append(item)
        dashed[re.sub(r"[^A-Za-z0-9./-]", "-", name)].append(item)
    numbered = {f"{key}:{n}": x for key, items in exact.items() if len(items) > 1 for n, x in enumerate(items, 1)}
    return numbered | {key: items[0] if len(items) == 1 else None for key, items in (dashed | exact).items()}


def _items(report: Report) -> Iterator[Item]:
    several = len(report.by_subject()) > 1
    for result in report:
        yield Item(f"{result.subject}/{result.id}" if several else result.id, result)
    for name, metric in report.metrics.items():
        yield Item(name, metric=metric)
        for part, entry in metric.items() if isinstance(metric, Mapping) else ():
            yield Item(f"{name}/{part}", metric=entry)


def _spelt(name: str) -> str:
    """What TeX would not read as it stands is given by its code point, as in (U+0025)."""
    unsafe = r"[^A-Za-z0-9./_+*=,()@:^ -]|(?<=\^)\^|(?<= ) |^ "
    return re.sub(unsafe, lambda found: f"(U+{ord(found[0]):04X})", name)
