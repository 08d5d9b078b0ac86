"""How a row of the benchmark is declared. The rows themselves are in a file for each subject.

A case sets up in the working directory, and gives our job and then each baseline's. A job is a function, a command as
a list of arguments to Python, or a `Part`.
"""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Part:
    """A function that does this share of a long and uniform job. Its time is scaled up."""

    job: Callable[[], object]
    share: float


Job = Callable[[], object] | list[str] | Part


@dataclass(frozen=True)
class Case:
    feature: str
    size: dict[str, int | str]
    set_up: Callable[..., tuple[Job, ...]]
    baselines: tuple[str, ...]
    goal: float | None  # the least speed-up over the first baseline

    @property
    def label(self) -> str:
        return ", ".join(x if isinstance(x, str) else f"{name}={x:,}" for name, x in self.size.items())


CASES: list[Case] = []


def case(feature, baselines, *sizes, goal=2.0):
    """Adds a row for each size, which holds the keywords of the set-up, and perhaps a goal of its own."""
    names = (baselines,) if isinstance(baselines, str) else baselines

    def add(set_up):
        for size in sizes or ({},):
            keywords = {name: value for name, value in size.items() if name != "goal"}
            CASES.append(Case(feature, keywords, set_up, names, size.get("goal", goal)))
        return set_up

    return add


def cli(*arguments):
    return ["-m", "grokcheck", *map(str, arguments)]


def script(call):
    return ["-c", f"from benchmarks.baselines import *; {call}"]
