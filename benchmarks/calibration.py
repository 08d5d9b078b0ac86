"""Sets the Fourier limits on one half of the zoo, and measures the verdicts' error rates on the other.

python -m benchmarks.calibration [FOLDER FOR TRAINED RUNS]
"""

import sys
from collections import Counter, defaultdict
from pathlib import Path

import grokcheck
from benchmarks.zoo import Specimen, specimens
from grokcheck.checks import fourier
from grokcheck.checks.curves import exact_interval
from grokcheck.networks.waves import noise_purity

Judged = list[tuple[Specimen, grokcheck.Report]]
# For each check: its default limit, and the kinds of model that it is there to reject.
LIMITS = {
    "fourier.purity": (
        fourier.PURITY_ABOVE_NOISE,
        ("random features", "lookup table", "lookup table with decoys"),
    ),
    "fourier.frequency-match": (fourier.FREQUENCY_MATCH, ("untrained",)),
    "fourier.phase-lock": (fourier.PHASE_LOCK, ("broken phases", "untrained")),
    "fourier.embedding": (fourier.EMBEDDING_SHARE, ("deep, memorising",)),
}


def score(id: str, report: grokcheck.Report) -> float | None:
    value = report[id].value
    if value is None or id != "fourier.purity":
        return value
    noise = noise_purity(report.sources[""].structure.order)
    return (value - noise) / (1 - noise)


def gaps(half: Judged) -> None:
    print("| Check | Worst good model | Best bad model | Midpoint | Default |\n|---|---|---|---|---|")
    for id, (default, kinds) in LIMITS.items():
        scored = [(x, value) for x, report in half if (value := score(id, report)) is not None]
        good = min(value for x, value in scored if x.good)
        bad = max(value for x, value in scored if x.kind in kinds)
        print(f"| `{id}` | {good:.2f} | {bad:.2f} | {(good + bad) / 2:.2f} | {default} |")


def errors(half: Judged) -> bool:
    print("| Kind | Models | Passed |\n|---|---|---|")
    for kind, count in Counter(x.kind for x, _ in half).items():
        print(f"| {kind} | {count} | {sum(report.passed for x, report in half if x.kind == kind)} |")
    rates = []
    for good, name in ((False, "False passes"), (True, "False failures")):
        group = [(x, report) for x, report in half if x.good == good]
        wrong = [(x, report) for x, report in group if report.passed != good]
        low, high = exact_interval(len(wrong), len(group))
        print(f"\n{name}: {len(wrong)} of {len(group)} (95% interval {low:.1%} to {high:.1%})")
        for x, report in wrong:
            print(f"  {x.kind}, {x.model!r}: {[(r.id, r.value) for r in report.failures]}")
        rates.append(len(wrong) / len(group))
    return rates[0] == 0 and rates[1] <= 0.01


def main() -> int:
    halves: tuple[Judged, Judged] = ([], [])
    seen: dict[str, int] = defaultdict(int)
    for specimen in specimens(Path(sys.argv[1]) if len(sys.argv) > 1 else None):
        report = grokcheck.check(specimen.model, metrics=False, **specimen.options)
        halves[seen[specimen.kind] % 2].append((specimen, report))  # each kind is dealt out in turn
        seen[specimen.kind] += 1
    print(f"{sum(seen.values())} models. Limits, from the first {len(halves[0])}:\n")
    gaps(halves[0])
    print(f"\nVerdicts on the other {len(halves[1])}:\n")
    return 0 if errors(halves[1]) else 1


if __name__ == "__main__":
    sys.exit(main())
