"""Claims about how far grokking reaches: which operations are learnt, and which models learn none."""

from dataclasses import replace

import numpy as np

from grokcheck.algebra.task import twin_free
from grokcheck.checks.catalogue import Finding
from grokcheck.checks.outcomes import LEARNT
from grokcheck.experiments.estimates import Estimate, estimate
from grokcheck.experiments.kernel import kernel_regression
from grokcheck.experiments.study import SMALL, Study, right_answers
from grokcheck.experiments.verdicts import Condition, claim, verdict
from grokcheck.training.run import Run

NEAR_CHANCE = 3  # times 1/p


@claim("easy-operations")
def easy_operations(study: Study) -> Finding:
    """a-b, a*b, a^2+b^2 and (a+b)^2 are learnt from 70% of the pairs at p = 23."""
    scores = {
        op: [_twin_free_accuracy(run) for run in study.runs(replace(SMALL, op=op))]
        for op in ("a-b", "a*b", "a^2+b^2", "(a+b)^2")
    }
    return verdict(
        Condition("lowest twin-free accuracy", estimate(np.min(list(scores.values()), axis=0)), above=0.9),
        note=", ".join(f"{op}: {np.mean(by_seed):.3f}" for op, by_seed in scores.items()),
    )


@claim("hard-operation")
def hard_operation(study: Study) -> Finding:
    """a^2+ab+b^2 is fitted from the same data but mostly wrong, once look-up of twins is left out."""
    op = "a^2+a*b+b^2"
    runs = study.runs(replace(SMALL, op=op))
    return verdict(
        Condition(f"twin-free accuracy of {op}", _twin_free_if_fitted(runs), below=0.5),
        note=f"training accuracy {_final(runs, 'train_acc')}; held out, twins included, {_final(runs, 'test_acc')}",
    )


@claim("unlearnt-operation")
def unlearnt_operation(study: Study) -> Finding:
    """a^3+ab^2+b stays near chance."""
    op = "a^3+a*b^2+b"
    found = _twin_free_if_fitted(study.runs(replace(SMALL, op=op)))
    return verdict(Condition(f"twin-free accuracy of {op}", found, below=NEAR_CHANCE / SMALL.p))


@claim("linear")
def linear(study: Study) -> Finding:
    """A linear network does not generalise."""
    runs = study.runs(replace(SMALL, activation="linear"))
    # It cannot fit, so a fall in its loss is what shows that it trained.
    held = [run.final["test_acc"] if run.final["train_loss"] < run.history["train_loss"][0] else np.nan for run in runs]
    return verdict(
        Condition("held-out accuracy", estimate(held), below=NEAR_CHANCE / SMALL.p),
        note=f"it does not fit either: training accuracy {_final(runs, 'train_acc')}",
    )


@claim("kernel")
def kernel(study: Study) -> Finding:
    """The quadratic network's tangent kernel, which learns no features, fits but does not generalise."""
    recipe = study.scale.main
    fitted, held = np.transpose([kernel_regression(replace(recipe, seed=seed)) for seed in study.seeds])
    found = estimate(np.where(fitted >= LEARNT, held, np.nan))
    return verdict(
        Condition(f"held-out accuracy at p={recipe.p}", found, below=NEAR_CHANCE / recipe.p),
        note=f"training accuracy {estimate(fitted)}",
    )


def _final(runs: list[Run], column: str) -> Estimate:
    return estimate([run.final[column] for run in runs])


def _twin_free_accuracy(run: Run) -> float:
    unseen = twin_free(run.task.mask(run.train_pairs)) & run.task.domain
    return float(right_answers(run)[unseen].mean())


def _twin_free_if_fitted(runs: list[Run]) -> Estimate:
    """NaN if a run did not fit: it scores low too, but shows nothing about generalisation."""
    return estimate([_twin_free_accuracy(run) if run.final["train_acc"] >= LEARNT else np.nan for run in runs])
