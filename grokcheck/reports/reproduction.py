"""Which figures a report of `reproduce` has, and their captions."""

from functools import partial
from typing import TYPE_CHECKING

from grokcheck.experiments.study import SMALL, Study
from grokcheck.reports import figures
from grokcheck.reports.figures.claims import critical_fractions, searches
from grokcheck.training.recipe import Recipe

if TYPE_CHECKING:
    from grokcheck.reports.latex import Drawing


def drawings(study: Study) -> list["Drawing"]:
    found: list[Drawing] = []
    if run := study.exhibits.main:
        found.append((partial(figures.curves, run), f"The first seed's run, with {_settings(run.recipe)}."))
        found.append(
            (partial(figures.components, run), "Its residues on two principal components of its output layer.")
        )
    if trials := study.trials(SMALL):
        caption = f"The fractions that the search tried at $p = {SMALL.p}$, a line for each seed."
        found.append((partial(searches, trials), caption))
    if scaling := study.exhibits.scaling:
        caption = "Critical fractions, with intervals that include the search's resolution, and each law's best fit."
        found.append((partial(critical_fractions, scaling), caption))
    if run := study.exhibits.corrupted:
        caption = f"A run with corrupted labels, judged by the true ones. It has {_settings(run.recipe)}."
        found.append((partial(figures.table, run), caption))
    return found


def _settings(recipe: Recipe) -> str:
    return f"$p = {recipe.p}$, $N = {recipe.width}$ and a training fraction of {recipe.train_fraction:g}"
