"""Each claim is a figure over seeds, and the range in which the claim puts it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from grokcheck.checks.catalogue import Check, Finding, Judge, declare
from grokcheck.checks.outcomes import LEARNT
from grokcheck.checks.policy import Policy
from grokcheck.checks.provenance import provenance
from grokcheck.errors import integer
from grokcheck.experiments.study import FULL, QUICK, SMALL, Scan, Study, estimate, twin_free_accuracy, verdict
from grokcheck.metrics.weights import leading_circle
from grokcheck.networks.construction import expected_mse
from grokcheck.networks.waves import dominant_waves, in_basis
from grokcheck.readers.logs import read_log
from grokcheck.results import Evidence, Report
from grokcheck.support import files
from grokcheck.support.backends import Device, Floats, torch_device
from grokcheck.training.loop import resume
from grokcheck.training.recipe import Recipe
from grokcheck.training.run import Run

CLAIMS: list[Check] = []
AMPLE = {**SMALL, "train_fraction": 0.7, "steps": 2000, "log_every": 100}
OUT_OF_ROUND = "spread of the radius over its mean (a Gaussian cloud gives 0.52)"
AROUND_CRITICAL = np.arange(0.3, 0.61, 0.02)  # at p = 23


def reproduce(
    *,
    full: bool = False,
    seed: int = 0,
    directory: files.PathLike | None = None,
    device: Device = None,
    **policy: Any,
) -> Report:
    """Train, and judge every claim. `directory` keeps the runs. Also takes `select`, `waive` and `strict`."""
    rules, place = Policy(**policy), torch_device(device)
    study = Study(FULL if full else QUICK, integer("seed", seed, 0), directory, place)
    results = rules.run(rules.checks(CLAIMS), study)
    about = provenance(form="full" if full else "quick", seeds=study.scale.seeds, seed=seed, device=str(place))
    return rules.report(results, provenance=about, sources={"": study})


def claim(name: str) -> Callable[[Judge], Judge]:
    return declare(CLAIMS, f"claim.{name}", evidence=Evidence.SAMPLED, adjustable=False)


@claim("delay")
def delay(study: Study, limit: None) -> Finding:
    """Generalisation comes long after the training set is fitted."""
    return _delay(_main(study))


@claim("delay-plain")
def delay_plain(study: Study, limit: None) -> Finding:
    """It does so under plain gradient descent on MSE too, with no weight decay and no batch noise."""
    return _delay(study.runs(**AMPLE | {"log_every": 10}, optimizer="sgd"))


@claim("transition")
def transition(study: Study, limit: None) -> Finding:
    """Held-out accuracy has a sharp transition in the training fraction."""
    scan = _scan(study)
    found = estimate(scan.crossing() - scan.crossing(0.5), resolution=scan.resolution)
    return verdict(found, "extra training fraction from 50% to 99% held out, at p=23", high=0.15)


@claim("critical-fraction")
def critical_fraction(study: Study, limit: None) -> Finding:
    """At p = 23 the transition lies at a training fraction of about 0.4 to 0.5."""
    scan = _scan(study)
    return verdict(estimate(scan.crossing(), resolution=scan.resolution / 2), "critical fraction at p=23", 0.4, 0.5)


@claim("width")
def width(study: Study, limit: None) -> Finding:
    """The critical fraction barely depends on the width."""
    narrow, wide = _scan(study), study.scan(AROUND_CRITICAL[3:], p=23, width=512)
    found = estimate(wide.crossing() - narrow.crossing(), resolution=narrow.resolution)
    return verdict(found, "change in the critical fraction from N=128 to 512", -0.1, 0.1)


@claim("momentum")
def momentum(study: Study, limit: None) -> Finding:
    """Under gradient descent at one learning rate and number of steps, momentum lowers the critical fraction."""
    fractions = np.arange(0.4, 0.75, 0.025)
    plain, heavy = (study.scan(fractions, **SMALL, optimizer="sgd", momentum=x) for x in (0.0, 0.9))
    found = estimate(heavy.crossing() - plain.crossing(), resolution=plain.resolution)
    note = f"without momentum {estimate(plain.crossing())}, with it {estimate(heavy.crossing())}"
    return verdict(found, "change in the critical fraction with momentum 0.9", high=0, note=note)


@claim("modulus")
def modulus(study: Study, limit: None) -> Finding:
    """The critical fraction falls with p, more like log(p)/p than like 1/p."""
    p = np.array(study.scale.moduli)
    # The window is wide enough for either law; a seed whose crossing is outside it leaves the claim undecided.
    scans = [study.scan(np.linspace(0.75, 1.35, 9) * 2.95 * x**-0.6, p=int(x), width=max(128, 5 * int(x))) for x in p]
    logs = np.log([scan.crossing() for scan in scans])

    def misfit(law: Floats) -> Floats:
        """For each seed, the root mean square error in logarithms, with the best constant."""
        return np.asarray((logs - np.log(law)[:, None]).std(axis=0))

    centred = np.log(p) - np.log(p).mean()
    inverse, logarithmic = misfit(1 / p), misfit(np.log(p) / p)
    note = (
        f"exponent {estimate(centred @ logs / (centred @ centred))}; misfit of 1/p {estimate(inverse)}, "
        f"of log(p)/p {estimate(logarithmic)}\n"
        + ", ".join(f"p={x}: {value:.2f}" for x, value in zip(p, np.exp(logs).mean(axis=1), strict=True))
    )
    return verdict(estimate(logarithmic - inverse), "misfit of log(p)/p less that of 1/p", high=0, note=note)


@claim("circles")
def circles(study: Study, limit: None) -> Finding:
    """Principal components of the output layer put the residues on circles."""
    layers = [run.network.w_out for run in _main(study)]
    sizes = np.array([np.linalg.svd(x - x.mean(axis=0), compute_uv=False) for x in layers])
    note = f"the fifth singular value is {estimate(sizes[:, 4] / sizes[:, 0])} of the first; near 1, frequencies mix"
    return verdict(estimate([_out_of_round(x) for x in layers]), OUT_OF_ROUND, high=0.2, note=note)


@claim("circles-by-frequency")
def circles_by_frequency(study: Study, limit: None) -> Finding:
    """They do so for the neurons of any one frequency."""
    worst = []
    for run in _main(study):
        assert run.task.basis is not None
        k = dominant_waves(in_basis(run.network, run.task.basis)).frequency
        worst.append(max(_out_of_round(run.network.w_out[:, k == x]) for x in np.unique(k)))
    return verdict(estimate(worst), f"worst frequency's {OUT_OF_ROUND}", high=0.2)


@claim("loss-rises")
def loss_rises(study: Study, limit: None) -> Finding:
    """Held-out loss rises before it falls."""
    losses = [run.history["test_loss"] for run in _main(study)]
    rise, fall = np.transpose([(x.max() / x[0], x[0] / x[-1]) for x in losses])
    note = f"it then ends {estimate(fall, ratio=True)} times below its start"
    return verdict(estimate(np.minimum(rise, fall), ratio=True), "peak held-out loss over its start", 1, note=note)


@claim("corruption")
def corruption(study: Study, limit: None) -> Finding:
    """Grokking survives some corrupted labels."""
    found = estimate([run.final["test_acc"] for run in _corrupted(study)])
    return verdict(found, f"held-out accuracy with 10% of labels corrupted, p={study.scale.corrupted['p']}", 0.95)


@claim("pruning")
def pruning(study: Study, limit: None) -> Finding:
    """Pruning the least periodic neurons removes the memorised labels, and keeps the generalisation."""
    before = _corrupted(study, p=31, width=500, train_fraction=0.7, steps=1000)
    after = [_pruned(run, study.device) for run in before]
    memorised, left = (np.array([_memorised(run) for run in runs]) for runs in (before, after))
    held = np.array([run.final["test_acc"] for run in after])
    note = (
        f"memorised {estimate(memorised)} before and {estimate(left)} after; held-out accuracy {estimate(held)} "
        f"after pruning {np.mean([run.pruned.mean() for run in after]):.0%} of the neurons"
    )
    return verdict(estimate(memorised - left), "share of corrupted labels forgotten", 0.5, note=note)


@claim("easy-operations")
def easy_operations(study: Study, limit: None) -> Finding:
    """a-b, a*b, a^2+b^2 and (a+b)^2 are learnt from 70% of the pairs at p = 23."""
    scores = {op: _twin_free(study, op) for op in ("a-b", "a*b", "a^2+b^2", "(a+b)^2")}
    note = ", ".join(f"{op}: {values.mean():.3f}" for op, values in scores.items())
    return verdict(estimate(np.min(list(scores.values()), axis=0)), "lowest twin-free accuracy", 0.9, note=note)


@claim("hard-operation")
def hard_operation(study: Study, limit: None) -> Finding:
    """a^2+ab+b^2 is fitted from the same data but mostly wrong, once look-up of twins is left out."""
    op = "a^2+a*b+b^2"
    runs = study.runs(**AMPLE, op=op)
    fitted, held = (estimate([run.final[name] for run in runs]) for name in ("train_acc", "test_acc"))
    note = f"training accuracy {fitted}; held out, twins included, {held}"
    return verdict(estimate(_twin_free_if_fitted(study, op)), f"twin-free accuracy of {op}", high=0.5, note=note)


@claim("unlearnt-operation")
def unlearnt_operation(study: Study, limit: None) -> Finding:
    """a^3+ab^2+b stays near chance."""
    op = "a^3+a*b^2+b"
    return verdict(estimate(_twin_free_if_fitted(study, op)), f"twin-free accuracy of {op}", high=3 / SMALL["p"])


@claim("linear")
def linear(study: Study, limit: None) -> Finding:
    """A linear network does not generalise."""
    runs = study.runs(**AMPLE, activation="linear")
    note = f"it does not fit either: training accuracy {estimate([run.final['train_acc'] for run in runs])}"
    # It cannot fit, so a fall in its loss is what shows that it trained.
    held = [run.final["test_acc"] if run.final["train_loss"] < run.history["train_loss"][0] else np.nan for run in runs]
    return verdict(estimate(held), "held-out accuracy", high=3 / SMALL["p"], note=note)


@claim("kernel")
def kernel(study: Study, limit: None) -> Finding:
    """The quadratic network's tangent kernel, which learns no features, fits but does not generalise."""
    recipe = Recipe(**study.scale.main)
    fitted, held = np.transpose([kernel_regression(replace(recipe, seed=run.recipe.seed)) for run in _main(study)])
    note = f"training accuracy {estimate(fitted)}"
    found = estimate(np.where(fitted >= LEARNT, held, np.nan))
    return verdict(found, f"held-out accuracy at p={recipe.p}", high=3 / recipe.p, note=note)


@claim("trained-loss")
def trained_loss(study: Study, limit: None) -> Finding:
    """A trained network has a lower loss than the analytic one of the same width."""
    ratios = []
    for run in _main(study):
        share = len(run.train_pairs) / run.recipe.p**2
        loss = share * run.final["train_loss"] + (1 - share) * run.final["test_loss"]
        ratios.append(loss / expected_mse(run.recipe.p, run.recipe.width))
    return verdict(estimate(ratios, ratio=True), "loss on all pairs over the analytic expectation", high=1)


def tangent_kernel(shared: Any, p: int, width: int) -> Any:
    """The expected tangent kernel of one logit at initialisation, for pairs that share 0, 1 or 2 operands."""
    return width * (4 + 2 * shared**2) / (2 * p) ** 2 + 4 * shared**2 / (2 * p)


def kernel_regression(recipe: Recipe) -> tuple[float, float]:
    """Training and held-out accuracy of interpolation with the tangent kernel."""
    (pairs, labels), task = recipe.data(), recipe.task
    every = np.argwhere(task.domain)
    shared = sum((every[:, side, None] == pairs[:, side]).astype(float) for side in (0, 1))
    gram, trained = tangent_kernel(shared, task.p, recipe.width), task.mask(pairs)[task.domain]
    logits = gram @ np.linalg.solve(gram[trained], np.eye(task.p)[labels])
    right = logits.argmax(axis=1) == task.table[task.domain]
    return float(right[trained].mean()), float(right[~trained].mean())


def _main(study: Study) -> list[Run]:
    runs = study.runs(**study.scale.main, log_every=10)
    study.shown["run"] = runs[0]
    return runs


def _scan(study: Study) -> Scan:
    scan = study.shown["scan"] = study.scan(AROUND_CRITICAL, **SMALL)
    return scan


def _corrupted(study: Study, **changes: Any) -> list[Run]:
    runs = study.runs(**study.scale.corrupted | changes, corruption=0.1, log_every=100)
    study.shown["corrupted"] = runs[0]
    return runs


def _delay(runs: list[Run]) -> Finding:
    logs = [read_log(run) for run in runs]
    fit, generalise = np.array([[x.train.first(LEARNT), x.held_out.first(LEARNT)] for x in logs], float).T
    note = f"fits by step {fit.mean():.0f} and generalises by step {generalise.mean():.0f}, at p={runs[0].recipe.p}"
    return verdict(estimate(generalise / fit, ratio=True), "generalisation step over fit step", 2, note=note)


def _out_of_round(rows: Floats) -> float:
    radii = np.hypot(*leading_circle(rows).T)
    return float(radii.std() / radii.mean())


def _pruned(run: Run, device: Device) -> Run:
    """Less as many of its least periodic neurons as it can lose, in twentieths, for under a point of
    held-out accuracy. The corrupted labels play no part in the choice."""
    kept = run
    for count in (share * run.recipe.width // 20 for share in range(1, 20)):
        trial = resume(run, steps=0, prune=run.least_periodic(count), device=device)
        if trial.final["test_acc"] < run.final["test_acc"] - 0.01:
            break
        kept = trial
    return kept


def _twin_free(study: Study, op: str) -> Floats:
    return np.array([twin_free_accuracy(run) for run in study.runs(**AMPLE, op=op)])


def _twin_free_if_fitted(study: Study, op: str) -> Floats:
    """NaN for a run that did not fit: it scores low too, but shows nothing about generalisation."""
    fitted = [run.final["train_acc"] >= LEARNT for run in study.runs(**AMPLE, op=op)]
    return np.where(fitted, _twin_free(study, op), np.nan)


def _memorised(run: Run) -> float:
    """The share of corrupted training pairs that get their corrupted label."""
    a, b = run.train_pairs[run.corrupted].T
    return float(np.mean(run.network.logits()[a, b].argmax(axis=1) == run.train_labels[run.corrupted]))
