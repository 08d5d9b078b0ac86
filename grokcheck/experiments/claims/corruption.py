"""Claims about training on some wrong labels, and about pruning them away."""

from dataclasses import dataclass

import numpy as np

from grokcheck.checks.catalogue import Finding
from grokcheck.experiments.estimates import estimate
from grokcheck.experiments.study import Study, right_answers
from grokcheck.experiments.verdicts import Condition, claim, verdict
from grokcheck.support.backends import Mask
from grokcheck.training.loop import continued
from grokcheck.training.recipe import Recipe
from grokcheck.training.run import Run

GENERALISES = 0.95  # an accuracy
# Wide enough to memorise the wrong labels as well.
ROOMY = Recipe(p=31, width=500, train_fraction=0.7, steps=1000, corruption=0.1, log_every=100)
CUTS = 20  # a cut removes a whole number of these parts of the neurons
AFFORDABLE = 0.01  # the accuracy that a cut may cost on the pairs that choose it


@claim("corruption")
def corruption(study: Study) -> Finding:
    """Grokking survives some corrupted labels."""
    recipe = study.scale.corrupted
    runs = study.runs(recipe)
    study.exhibits.corrupted = runs[0]
    what = f"held-out accuracy with {recipe.corruption:.0%} of labels corrupted, p={recipe.p}"
    return verdict(Condition(what, estimate([run.final["test_acc"] for run in runs]), above=GENERALISES))


@claim("pruning")
def pruning(study: Study) -> Finding:
    """Pruning the least periodic neurons removes the memorised labels, and keeps the generalisation.
    Half of the held-out pairs choose how many to prune, and the other half judge."""
    before = study.runs(ROOMY)
    study.exhibits.corrupted = before[0]
    halves = [held_out_halves(run) for run in before]
    after = [deepest_cut(run, half.choosing) for run, half in zip(before, halves, strict=True)]
    memorised, left = (np.array([_memorised(run) for run in runs]) for runs in (before, after))
    unpruned, kept = (
        estimate([_accuracy(run, half.judging) for run, half in zip(runs, halves, strict=True)])
        for runs in (before, after)
    )
    return verdict(
        Condition("share of corrupted labels forgotten", estimate(memorised - left), above=0.5),
        Condition("accuracy on held-out pairs that did not choose the cut", kept, above=GENERALISES),
        note=f"the cut took {np.mean([run.pruned.mean() for run in after]):.0%} of the neurons; "
        f"before it, memorised {estimate(memorised)} and accuracy {unpruned}",
    )


@dataclass(frozen=True)
class Halves:
    choosing: Mask
    judging: Mask


def held_out_halves(run: Run) -> Halves:
    """Drawn from the run's seed. A network answers (a, b) and (b, a) much alike, so those stay together."""
    held_out = run.task.domain & ~run.task.mask(run.train_pairs)
    unordered = np.argwhere(np.triu(held_out | held_out.T))
    drawn = run.task.mask(np.random.default_rng([run.recipe.seed, 3]).permutation(unordered)[::2])
    choosing = held_out & (drawn | drawn.T)
    return Halves(choosing, held_out & ~choosing)


def deepest_cut(run: Run, choosing: Mask) -> Run:
    """The run less its least periodic neurons, cut by cut, for as long as the choosing pairs can afford it."""
    kept, least = run, _accuracy(run, choosing) - AFFORDABLE
    for parts in range(1, CUTS):
        trial = continued(run, steps=0, prune=run.least_periodic(parts * run.recipe.width // CUTS))
        if _accuracy(trial, choosing) < least:
            break
        kept = trial
    return kept


def _accuracy(run: Run, pairs: Mask) -> float:
    return float(right_answers(run)[pairs].mean())


def _memorised(run: Run) -> float:
    """The share of corrupted training pairs that get their corrupted label."""
    a, b = run.train_pairs[run.corrupted].T
    return float(np.mean(run.network.logits()[a, b].argmax(axis=1) == run.train_labels[run.corrupted]))
