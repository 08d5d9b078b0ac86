"""Measures the default verdict's errors on the zoo. The limits were chosen on its first half.

python -m benchmarks.calibration [FOLDER FOR TRAINED MODELS [tuning | held-out]]
"""

import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import grokcheck
from benchmarks import zoo
from benchmarks.zoo import outside
from benchmarks.zoo.specimen import Specimen
from grokcheck.checks import fourier, standards
from grokcheck.statistics.rates import exact_interval
from grokcheck.views.subject import Subject

FALSE_FAILURES = 0.01  # the goal; for false passes it is none
HALVES = ("tuning", "held-out")
HANDED_OVER, LARGEST_HANDED_OVER = 3, 40  # every third model up to this p is judged again, through `hidden`


@dataclass(frozen=True)
class Judged:
    kind: str
    name: str
    good: bool
    right: bool
    passed: bool
    failures: str
    gap: float | None


def judged(specimen: Specimen) -> Judged:
    report = grokcheck.check(specimen.model, metrics=False, **specimen.options)
    failures = ", ".join(f"{x.id} {x.value if x.value is None else round(x.value, 2)}" for x in report.failures)
    subject = report.sources[""]
    with subject.model.in_use():
        found = gap(subject) if specimen.right and not specimen.good else None
    return Judged(specimen.kind, specimen.name, specimen.good, specimen.right, report.passed, failures, found)


def gap(subject: Subject) -> float | None:
    """How far all the limits would have to drop together for this model to pass. None if no drop would do."""
    mechanism = subject.mechanism
    if not mechanism or not mechanism.places or mechanism.noise >= 1:
        return None
    chance = 1 / subject.frame.group.order
    taken_in = fourier.taken_in(mechanism, subject) if mechanism.layers else 1

    def above_chance(trial, share: float) -> float:
        return (trial(chance + share * (1 - chance)).accuracy - chance) / (1 - chance)

    def short_of(standard: standards.Standard) -> float:
        removed, necessary = mechanism.without_waves, fourier.NECESSARY_ABOVE_CHANCE
        return max(
            standard.purity - mechanism.purity_above_noise,
            standard.sufficient - mechanism.only_waves.accuracy(standard.sufficient).accuracy,
            standard.pointing - above_chance(removed.accuracy_of_change, standard.pointing),
            above_chance(removed.accuracy, necessary) - necessary,
            fourier.TAKEN_IN - taken_in,
        )

    lowered = (max(x.shortfall, short_of(x.standard)) for x in standards.grounds(mechanism, subject))
    return min([short_of(standards.usual(mechanism, subject)), *lowered])


def print_kinds(models: list[Judged]) -> None:
    by_kind: dict[str, list[Judged]] = defaultdict(list)
    for model in models:
        by_kind[model.kind].append(model)
    print("| Kind | Models | Passed | Narrowest gap | Within 0.2 |\n|---|---|---|---|---|")
    for kind, members in sorted(by_kind.items()):
        gaps = [x.gap for x in members if x.gap is not None]
        nearness = f"{min(gaps):.3f} | {sum(x < 0.2 for x in gaps)}" if gaps else "|"
        print(f"| {kind} | {len(members)} | {sum(x.passed for x in members)} | {nearness} |")


def error_rate(title: str, models: list[Judged]) -> float:
    wrong = [x for x in models if x.passed != x.good]
    low, high = exact_interval(len(wrong), len(models))
    print(f"\n{title}: {len(wrong)} of {len(models)} (95% interval {low:.1%} to {high:.1%})")
    for model in wrong:
        print(f"  {model.kind}: {' '.join(model.name.split())}: {model.failures}")
    return len(wrong) / len(models)


def meets_goal(title: str, specimens: list[Specimen]) -> bool:
    """A bad model that is wrong on some pair fails on accuracy, so it is not counted as a success."""
    print(f"\n## {title}\n", flush=True)
    models = [judged(x) for x in specimens]
    print_kinds(models)
    false_passes = error_rate("False passes", [x for x in models if not x.good and (x.right or x.passed)])
    good = [x for x in models if x.good]
    error_rate("False failures among those trained on a split", [x for x in good if x.kind.endswith("grokked")])
    false_failures = error_rate("False failures", good)
    return false_passes == 0 and false_failures <= FALSE_FAILURES


def main(cache: Path, halves: list[str]) -> int:
    """The exit status says whether the last half meets the goal."""
    cache.mkdir(parents=True, exist_ok=True)
    for name in halves:
        specimens = [x for family in (zoo.modular, zoo.groups) for x in family(cache, HALVES.index(name))]
        met = meets_goal(f"The {name} half", specimens)
        shown = [outside.behind_a_function(x) for x in specimens[::HANDED_OVER] if x.right and outside.can_be_shown(x)]
        shown = [x for x in shown if x.options["p"] <= LARGEST_HANDED_OVER]
        meets_goal(f"Part of the {name} half, through hidden", shown)
    return 0 if met else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch), sys.argv[2:] or list(HALVES)))
