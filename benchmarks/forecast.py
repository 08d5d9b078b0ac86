"""Can purity, weight norm or held-out loss tell, before held-out accuracy rises, whether a run will grok?

python -m benchmarks.forecast [FOLDER FOR THE RUNS' CURVES]

Rules are chosen on the runs with even seeds, and judged on those with odd seeds.
"""

import itertools
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.zoo.courses import MOMENTS, Course, Settings, course
from grokcheck.statistics.rates import exact_interval
from grokcheck.support.backends import Floats

RUNS = {"two-layer": 400, "transformer": 210}
SIGNALS = ("purity", "weight_norm", "test_loss")
RISEN = 0.25  # twin-free accuracy, since a transformer gets (b, a) right just by memorising (a, b)
ENOUGH = 10  # runs of each outcome in each family, for a moment to be chosen
ALLOWED = 0.1  # of false yeses, and of false noes
Half = dict[str, list[Course]]  # by family


def undecided(runs: Sequence[Course], moment: float) -> list[Course]:
    """The runs that reach this moment, and whose held-out accuracy has not risen at it or an earlier one."""
    count = MOMENTS.index(moment) + 1
    reached = [x for x in runs if len(x.readings) >= count]
    return [x for x in reached if all(reading["twin_free_acc"] < RISEN for reading in x.readings[:count])]


def by_outcome(runs: Sequence[Course]) -> tuple[list[Course], list[Course]]:
    """Those that grok, and those that do not."""
    return [x for x in runs if x.grok is not None], [x for x in runs if x.grok is None]


@dataclass(frozen=True)
class Rate:
    wrong: int
    total: int

    @property
    def share(self) -> float:
        return self.wrong / self.total

    def __str__(self) -> str:
        low, high = exact_interval(self.wrong, self.total)
        return f"{self.wrong}/{self.total}, {self.share:.0%} [{100 * low:.0f}, {100 * high:.0f}]"


@dataclass(frozen=True)
class Score:
    signal: str
    moment: float
    relative: bool  # whether it is divided by its value at the fit

    def values(self, runs: Sequence[Course]) -> tuple[Floats, Floats]:
        """Of the undecided runs that grok, and of those that do not."""
        grokking, stuck = by_outcome(undecided(runs, self.moment))
        return np.array([self._of(x) for x in grokking]), np.array([self._of(x) for x in stuck])

    def area(self, runs: Sequence[Course]) -> float:
        """Under the ROC curve: the chance that a run that groks scores higher than one that does not."""
        grokking, stuck = self.values(runs)
        return float(np.sign(grokking[:, None] - stuck).mean() + 1) / 2

    def _of(self, run: Course) -> float:
        level = run.readings[MOMENTS.index(self.moment)][self.signal]
        return level / run.readings[0][self.signal] if self.relative else level

    def __str__(self) -> str:
        return f"{self.signal}{' over its value at the fit' if self.relative else ''} at {self.moment:g} x fit"


@dataclass(frozen=True)
class Rule:
    """It says "will grok" on one side of a threshold."""

    score: Score
    above: bool
    threshold: float

    def errors(self, runs: Sequence[Course]) -> tuple[Rate, Rate]:
        """False yeses among the runs that do not grok, and false noes among those that do."""
        grokking, stuck = ((values > self.threshold) == self.above for values in self.score.values(runs))
        return Rate(int(stuck.sum()), len(stuck)), Rate(int((~grokking).sum()), len(grokking))

    def worst(self, half: Half) -> float:
        return max(rate.share for runs in half.values() for rate in self.errors(runs))

    def __str__(self) -> str:
        return f"{self.score} {'>' if self.above else '<'} {self.threshold:.3g}"


def scores(signal: str, half: Half) -> Iterator[Score]:
    """Its level and its change, at each moment that leaves enough runs."""
    for moment in MOMENTS:
        if all(len(group) >= ENOUGH for runs in half.values() for group in by_outcome(undecided(runs, moment))):
            yield Score(signal, moment, relative=False)
            if moment > 1:
                yield Score(signal, moment, relative=True)


def best_rule(signal: str, tuning: Half) -> Rule:
    """The one whose worst error rate, in any family, is least."""
    rules: list[Rule] = []
    for score in scores(signal, tuning):
        seen = np.unique(np.concatenate([values for runs in tuning.values() for values in score.values(runs)]))
        midpoints = (seen[1:] + seen[:-1]) / 2
        rules += [Rule(score, above, float(x)) for above, x in itertools.product((True, False), midpoints)]
    return min(rules, key=lambda rule: rule.worst(tuning))


def earliness(runs: Sequence[Course], moment: float) -> str:
    """The moment as a share of the time to grok: the median over the undecided runs that grok."""
    shares = [x.readings[MOMENTS.index(moment)]["step"] / x.grok for x in undecided(runs, moment) if x.grok]
    return f"{np.median(shares):.0%}" if shares else "-"


def table(heading: str, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print(f"\n{heading}\n")
    for row in (columns, ["---"] * len(columns), *rows):
        print(f"| {' | '.join(map(str, row))} |")


def show_counts(half: Half) -> None:
    rows = []
    for (family, runs), moment in itertools.product(half.items(), MOMENTS):
        grokking, stuck = by_outcome(undecided(runs, moment))
        late = sum(x.grok is None and len(x.readings) <= MOMENTS.index(moment) for x in runs)
        risen = len(runs) - len(grokking) - len(stuck) - late
        rows.append((family, moment, late, risen, len(grokking), len(stuck), earliness(runs, moment)))
    table("Held-out runs", ("Family", "Moment", "Not reached", "Risen", "Will grok", "Will not", "Made at"), rows)


def show_areas(half: Half) -> None:
    rows = [
        (family, score, f"{score.area(runs):.2f}")
        for (family, runs), signal in itertools.product(half.items(), SIGNALS)
        for score in scores(signal, {family: runs})
    ]
    table("Areas under the ROC curve, held out", ("Family", "Score", "Area"), rows)


def show_errors(heading: str, rules: Sequence[Rule], half: Half) -> None:
    rows = [
        (rule, family, *rule.errors(runs), earliness(runs, rule.score.moment))
        for rule, (family, runs) in itertools.product(rules, half.items())
    ]
    table(heading, ("Rule", "Family", "False yes", "False no", "Made at"), rows)


def main(cache: Path) -> None:
    cache.mkdir(parents=True, exist_ok=True)
    runs = {family: [course(Settings.drawn(family, seed), cache) for seed in range(n)] for family, n in RUNS.items()}
    tuning, held_out = ({family: found[parity::2] for family, found in runs.items()} for parity in (0, 1))
    for family, found in runs.items():
        print(f"{family}: {len(by_outcome(found)[0])} of {len(found)} runs grok")
    show_counts(held_out)
    show_areas(held_out)
    for family in RUNS:
        own = [best_rule(signal, {family: tuning[family]}) for signal in SIGNALS]
        show_errors("Rules for one family, held out", own, {family: held_out[family]})
    rules = [best_rule(signal, tuning) for signal in SIGNALS]
    show_errors("Rules for both families, held out", rules, held_out)
    purity, *rivals = (rule.worst(held_out) for rule in rules)
    holds = purity <= ALLOWED and purity < min(rivals)
    print(f"\nPurity's worst rate is {purity:.0%}, the better rival's {min(rivals):.0%}. The forecast holds: {holds}.")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else ".nox/forecast"))
