"""The runs behind the claims: their recipes at each scale, and a study that trains each once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from grokcheck.checks.outcomes import LEARNT
from grokcheck.experiments.estimates import Bracketed
from grokcheck.experiments.scaling import Scaling
from grokcheck.experiments.search import least_fraction
from grokcheck.networks.evaluation import evaluate
from grokcheck.support import files
from grokcheck.support.backends import Device, Mask
from grokcheck.training.recipe import Recipe
from grokcheck.training.run import Run
from grokcheck.training.sweeps import run_all

SMALL = Recipe(p=23, width=128, train_fraction=0.7, steps=2000, log_every=100)  # with ample data


@dataclass(frozen=True)
class Scale:
    seeds: int
    main: Recipe  # which groks
    corrupted: Recipe
    moduli: tuple[int, ...]
    patience: int  # steps in which a run must generalise to count as above the critical fraction


QUICK = Scale(
    seeds=5,
    main=replace(SMALL, train_fraction=0.55, log_every=10),
    corrupted=Recipe(p=47, width=256, train_fraction=0.6, steps=1000, corruption=0.1, log_every=100),
    moduli=(13, 17, 23, 31),
    patience=2000,
)
FULL = Scale(
    seeds=8,
    main=replace(QUICK.main, p=97, width=512, train_fraction=0.25),
    corrupted=replace(QUICK.corrupted, p=97, width=512, train_fraction=0.5),
    moduli=(13, 23, 31, 47, 71, 97),
    patience=3000,
)


@dataclass
class Exhibits:
    """What the claims that ran have left for a report to draw."""

    main: Run | None = None
    corrupted: Run | None = None
    scaling: Scaling | None = None


@dataclass
class Study:
    scale: Scale
    seed: int = 0
    directory: files.PathLike | None = None
    device: Device = None
    trained: dict[Recipe, Run] = field(default_factory=dict)
    exhibits: Exhibits = field(default_factory=Exhibits)

    @property
    def seeds(self) -> range:
        return range(self.seed, self.seed + self.scale.seeds)

    def runs(self, recipe: Recipe) -> list[Run]:
        """One for each seed."""
        return self._train([replace(recipe, seed=seed) for seed in self.seeds])

    def main_runs(self) -> list[Run]:
        runs = self.runs(self.scale.main)
        self.exhibits.main = runs[0]
        return runs

    def critical_fraction(self, recipe: Recipe, level: float = LEARNT) -> Bracketed:
        """The training fraction from which the recipe reaches a held-out accuracy within the scale's patience."""

        def is_enough(fractions: Mapping[int, float]) -> list[bool]:
            trials = [replace(self._trial(recipe), seed=seed, train_fraction=x) for seed, x in fractions.items()]
            return [run.final["test_acc"] >= level for run in self._train(trials)]

        return least_fraction(is_enough, self.seeds, int(recipe.task.domain.sum()))

    def trials(self, recipe: Recipe) -> list[Run]:
        """The runs that the searches of a recipe have made so far."""
        trial = self._trial(recipe)
        return [
            run
            for tried, run in self.trained.items()
            if replace(tried, seed=trial.seed, train_fraction=trial.train_fraction) == trial
        ]

    def _trial(self, recipe: Recipe) -> Recipe:
        return replace(recipe, steps=self.scale.patience, stop_at=LEARNT)

    def _train(self, recipes: Sequence[Recipe]) -> list[Run]:
        done = run_all([x for x in recipes if x not in self.trained], None, self.directory, self.device)
        if done.failures:
            raise RuntimeError(done.failures[0][1])
        self.trained |= {run.recipe: run for run in done}
        return [self.trained[recipe] for recipe in recipes]


def right_answers(run: Run) -> Mask:
    """For every pair, whether the network gives the true label."""
    network = run.network
    return evaluate(network.blocks(), run.task, rounding=network.rounding()).correct
