"""Claims about the course of a run that groks."""

from dataclasses import replace

import numpy as np

from grokcheck.checks.catalogue import Finding
from grokcheck.checks.outcomes import LEARNT
from grokcheck.experiments.estimates import estimate
from grokcheck.experiments.study import SMALL, Study
from grokcheck.experiments.verdicts import Condition, claim, verdict
from grokcheck.networks.construction import expected_mse
from grokcheck.readers.logs import read_log
from grokcheck.training.run import Run


@claim("delay")
def delay(study: Study) -> Finding:
    """Generalisation comes long after the training set is fitted."""
    return _delay(study.main_runs())


@claim("delay-plain")
def delay_plain(study: Study) -> Finding:
    """The delay is there under plain gradient descent on MSE too, with no weight decay and no batch noise."""
    return _delay(study.runs(replace(SMALL, optimizer="sgd", log_every=10)))


@claim("loss-rises")
def loss_rises(study: Study) -> Finding:
    """Held-out loss rises before it falls."""
    losses = [run.history["test_loss"] for run in study.main_runs()]
    rise = estimate([loss.max() / loss[0] for loss in losses], ratio=True)
    fall = estimate([loss[-1] / loss[0] for loss in losses], ratio=True)
    return verdict(
        Condition("peak held-out loss over its start", rise, above=1),
        Condition("its end over its start", fall, below=1),
    )


@claim("trained-loss")
def trained_loss(study: Study) -> Finding:
    """A trained network has a lower loss than the analytic one of the same width."""
    analytic = expected_mse(study.scale.main.p, study.scale.main.width)
    ratio = estimate([_loss_on_all_pairs(run) / analytic for run in study.main_runs()], ratio=True)
    return verdict(Condition("loss on all pairs over the analytic expectation", ratio, below=1))


def _delay(runs: list[Run]) -> Finding:
    logs = [read_log(run) for run in runs]
    fit = np.array([log.train.first(LEARNT) for log in logs], float)  # NaN where it never came
    generalise = np.array([log.held_out.first(LEARNT) for log in logs], float)
    return verdict(
        Condition("generalisation step over fit step", estimate(generalise / fit, ratio=True), above=2),
        note=f"fits by step {fit.mean():.0f} and generalises by step {generalise.mean():.0f}, at p={runs[0].recipe.p}",
    )


def _loss_on_all_pairs(run: Run) -> float:
    share = len(run.train_pairs) / run.recipe.p**2
    return float(share * run.final["train_loss"] + (1 - share) * run.final["test_loss"])
