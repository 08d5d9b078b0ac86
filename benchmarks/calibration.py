"""Measures the default verdict's errors on the zoo. The limits were chosen on its first half.

python -m benchmarks.calibration [FOLDER FOR TRAINED MODELS]
"""

import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import grokcheck
from benchmarks import zoo
from benchmarks.zoo.specimen import Specimen
from grokcheck.statistics.rates import exact_interval

FALSE_FAILURES = 0.01  # the goal; for false passes it is none


@dataclass(frozen=True)
class Judged:
    kind: str
    name: str
    good: bool
    right: bool
    passed: bool
    failures: str
    purity: float | None  # as a share of the way from noise to 1


def judged(specimen: Specimen) -> Judged:
    report = grokcheck.check(specimen.model, metrics=False, **specimen.options)
    failures = ", ".join(f"{x.id} {x.value if x.value is None else round(x.value, 2)}" for x in report.failures)
    mechanism = report.sources[""].mechanism
    has_scale = mechanism and mechanism.places and mechanism.noise < 1
    purity = (mechanism.purity - mechanism.noise) / (1 - mechanism.noise) if has_scale else None
    return Judged(specimen.kind, specimen.name, specimen.good, specimen.right, report.passed, failures, purity)


def print_kinds(models: list[Judged]) -> None:
    by_kind: dict[str, list[Judged]] = defaultdict(list)
    for model in models:
        by_kind[model.kind].append(model)
    print("| Kind | Models | Passed | Purity above noise |\n|---|---|---|---|")
    for kind, members in sorted(by_kind.items()):
        purities = [x.purity for x in members if x.purity is not None]
        spread = f"{min(purities):.2f} to {max(purities):.2f}" if purities else ""
        print(f"| {kind} | {len(members)} | {sum(x.passed for x in members)} | {spread} |")


def error_rate(title: str, models: list[Judged]) -> float:
    wrong = [x for x in models if x.passed != x.good]
    low, high = exact_interval(len(wrong), len(models))
    print(f"\n{title}: {len(wrong)} of {len(models)} (95% interval {low:.1%} to {high:.1%})")
    for model in wrong:
        print(f"  {model.kind}: {model.name}: {model.failures}")
    return len(wrong) / len(models)


def meets_goal(specimens: Callable[[Path, int], Iterable[Specimen]], cache: Path, half: int) -> bool:
    """A bad model that is wrong on some pair fails on accuracy, so it is not counted as a success."""
    print(f"\n## {specimens.__name__}, {('tuning', 'held-out')[half]} half\n", flush=True)
    models = [judged(x) for x in specimens(cache, half)]
    print_kinds(models)
    false_passes = error_rate("False passes", [x for x in models if not x.good and (x.right or x.passed)])
    false_failures = error_rate("False failures", [x for x in models if x.good])
    return false_passes == 0 and false_failures <= FALSE_FAILURES


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        cache = Path(sys.argv[1] if len(sys.argv) > 1 else scratch)
        cache.mkdir(parents=True, exist_ok=True)
        met = {half: [meets_goal(family, cache, half) for family in (zoo.modular, zoo.groups)] for half in (0, 1)}
    return 0 if all(met[1]) else 1


if __name__ == "__main__":
    sys.exit(main())
