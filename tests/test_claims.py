"""`nox -s reproduce` runs every claim. These show that a claim can come out each way."""

import itertools
import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from scipy import stats

import grokcheck
from grokcheck.experiments import reproduction, search
from grokcheck.experiments.claims import circles, corruption, reach
from grokcheck.experiments.estimates import Bracketed, estimate
from grokcheck.experiments.kernel import tangent_kernel
from grokcheck.experiments.scaling import LAWS, Scaling
from grokcheck.experiments.study import QUICK, SMALL, Study
from grokcheck.experiments.verdicts import Condition, verdict
from grokcheck.training.recipe import Recipe
from grokcheck.training.run import Run


@pytest.fixture
def scale(monkeypatch):
    return lambda **changes: monkeypatch.setattr(reproduction, "QUICK", replace(QUICK, **changes))


@pytest.fixture
def world(monkeypatch):
    """Replaces training: a run generalises if it has the fraction that a function of its recipe asks."""

    def install(needed):
        def train(study, recipes):
            return [SimpleNamespace(final={"test_acc": float(x.train_fraction >= needed(x))}) for x in recipes]

        monkeypatch.setattr(Study, "_train", train)

    return install


def only(id, **options):
    return grokcheck.reproduce(select=[id], **options)[id]


def test_the_interval_is_students():
    values = [1.0, 2.0, 4.0, 8.0]
    found = estimate(values, resolution=0.5)
    assert (found.low + 0.5, found.high - 0.5) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    assert estimate(values, ratio=True).mean == pytest.approx(8**0.5)


@pytest.mark.parametrize(
    ("values", "status"),
    [
        ([5, 5.1], "pass"),
        ([1, 1.1], "fail"),
        ([9, 9.1], "fail"),
        ([2, 2.1], "undecided"),
        ([5, 5, np.nan], "undecided"),
    ],
)
def test_a_verdict_needs_the_whole_interval_of_every_condition(values, status):
    condition, met = Condition("x", estimate(values), 2, 8), Condition("y", estimate([1, 1]), above=0)
    assert verdict(condition).status == verdict(met, condition).status == verdict(condition, met).status == status


def test_a_claim_is_judged_on_real_runs(scale, cli):
    select = ["claim.delay", "claim.loss-rises", "claim.trained-loss", "claim.kernel", "claim.circles-by-frequency"]
    done = cli("reproduce", "--select", ",".join(select), "--runs", "runs", "--json", "r.json")
    assert (done.status, done.out.count("PASS ")) == (0, len(select))
    assert grokcheck.load_report("r.json")["claim.delay"].witness["interval"][0] > 2
    scale(seeds=3, main=replace(QUICK.main, train_fraction=0.2, steps=200))
    report = grokcheck.reproduce(select=["claim.delay", "claim.loss-rises", "claim.trained-loss"])
    assert [result.status for result in report] == ["undecided", "fail", "fail"]


def test_the_tangent_kernel_is_the_networks():
    recipe = Recipe(p=5, width=200_000, train_fraction=1, steps=0)
    weights = torch.tensor(recipe.initial_weights(), requires_grad=True)
    slopes = [
        torch.autograd.grad((weights[a] + weights[5 + b]) ** 2 @ weights[10], weights)[0]
        for a, b in ((1, 1), (0, 1), (0, 0))
    ]
    measured = [(slope * slopes[-1]).sum().item() for slope in slopes]
    assert measured == pytest.approx(tangent_kernel(np.arange(3), 5, 200_000), rel=0.06)


def test_a_run_that_learnt_nothing_supports_no_claim_of_not_generalising(monkeypatch):
    monkeypatch.setattr(reach, "SMALL", replace(SMALL, steps=0))
    monkeypatch.setattr(reach, "kernel_regression", lambda recipe: (0.0, 0.0))
    ids = ["claim.hard-operation", "claim.unlearnt-operation", "claim.linear", "claim.kernel"]
    assert [result.status for result in grokcheck.reproduce(select=ids)] == ["undecided"] * 4


@pytest.mark.parametrize("p", [5, 13, 97])
def test_the_search_brackets_any_threshold_between_its_ends(p):
    needed = np.linspace(0.1, 0.9, 200)
    found = search.least_fraction(lambda tried: [x >= needed[seed] for seed, x in tried.items()], range(200), p * p)
    low, high = found.middle - found.radius, found.middle + found.radius
    assert ((low <= needed + 1e-12) & (needed <= high + 1e-12)).all()
    assert (high - low <= np.maximum(search.RESOLUTION * low, 1 / p**2) + 1e-12).all()


@pytest.mark.parametrize("needed", [0.01, 0.99])
def test_a_threshold_outside_the_bracket_is_not_put_at_its_end(world, needed):
    world(lambda recipe: needed if recipe.seed == 3 else 0.45)
    result = only("claim.critical-fraction")
    assert (result.status, "not reached by every seed" in result.message) == ("undecided", True)


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize(
    ("exponent", "status"), [(-1.2, "fail"), (-1, "fail"), (-0.65, "pass"), (-0.3, "pass"), (0.2, "fail")]
)
def test_the_search_finds_whatever_exponent_there_is(world, exponent, status, full):
    def needed(p):
        return (0.7 if exponent < 0 else 0.3) * (p / 13) ** exponent

    world(lambda recipe: needed(recipe.p))
    report = grokcheck.reproduce(select="claim.modulus", full=full)
    low, high = report["claim.modulus"].witness["conditions"][1]["interval"]
    assert low < exponent < high < low + 0.07  # the seeds agree, so all of this width is the resolution
    assert report["claim.modulus"].status == status
    for p, fraction in report.sources[""].exhibits.scaling.fractions.items():
        assert fraction.estimate().low <= needed(p) <= fraction.estimate().high


def test_a_fraction_that_does_not_fall_is_no_support_for_either_law(world):
    world(lambda recipe: 0.4)
    assert only("claim.modulus").status == "undecided"


def test_the_resolution_covers_every_corner_of_the_brackets():
    ends = {13: (0.5, 0.6), 17: (0.48, 0.5), 31: (0.3, 0.36)}

    def fits(brackets):
        scaling = Scaling({p: Bracketed.between(*np.array(x)[:, None]) for p, x in zip(ends, brackets, strict=True)})
        return [scaling.exponent(), *map(scaling.misfit, LAWS.values())]

    reported = fits(ends.values())
    corners = [fits([(x, x) for x in corner]) for corner in itertools.product(*ends.values())]
    shifts = np.abs([[a.middle - b.middle for a, b in zip(corner, reported, strict=True)] for corner in corners])
    assert (shifts.max(axis=0) <= [fit.radius + 1e-12 for fit in reported]).all()
    assert shifts.max(axis=0)[0] == pytest.approx(reported[0].radius)


@pytest.mark.parametrize(("wide", "status"), [(0.42, "pass"), (0.52, "undecided"), (0.6, "fail")])
def test_a_difference_carries_the_resolution_of_both_searches(world, wide, status):
    world(lambda recipe: 0.42 if recipe.width == 128 else wide)
    assert only("claim.width").status == status


def test_real_searches_are_kept_and_drawn(scale, typeset):
    scale(seeds=2, moduli=(11, 13), patience=300)
    report = grokcheck.reproduce(select=["claim.modulus", "claim.critical-fraction"], directory="runs")
    study = report.sources[""]
    accuracies = {(run.recipe.seed, len(run.train_pairs)): run.final["test_acc"] for run in study.trials(SMALL)}
    found = study.critical_fraction(SMALL)
    for seed, middle, radius in zip(study.seeds, found.middle * 23**2, found.radius * 23**2, strict=True):
        assert accuracies[seed, round(middle - radius)] < 0.99 <= accuracies[seed, round(middle + radius)]
    assert len(list(Path("runs").glob("*.safetensors"))) == len(study.trained)
    text = " ".join(typeset(grokcheck.save_report(report, "r.tex")).split())
    assert "a line for each seed" in text
    assert "Critical fractions, with intervals" in text


def look_up_table(recipe):
    """A ReLU neuron for each pair, which gives its training label or else its true one."""
    run, p = Run.untrained(recipe), recipe.p
    labels = recipe.task.table.copy()
    labels[tuple(run.train_pairs.T)] = run.train_labels
    a, b = np.divmod(np.arange(p * p), p)
    one_hot = np.eye(p, dtype=np.float32)
    weights = np.vstack([2 * one_hot[:, a] - 1, 2 * one_hot[:, b] - 1, one_hot[:, labels.ravel()]])
    return replace(run, weights=weights, history={"step": np.zeros(1, int)})


@pytest.mark.parametrize(
    ("order", "statuses"),
    [
        (("corrupted", "clean", "choosing", "judging"), ["pass", "pass"]),
        (("corrupted", "clean", "judging", "choosing"), ["pass", "fail"]),  # harm that the choosing pairs cannot see
        (("clean", "choosing", "judging", "corrupted"), ["fail", "pass"]),
    ],
)
def test_pruning_fails_if_it_forgets_too_little_or_too_much(monkeypatch, order, statuses):
    def least_periodic(run, count):
        halves = corruption.held_out_halves(run)
        corrupted, clean = (run.task.mask(run.train_pairs[x]) for x in (run.corrupted, ~run.corrupted))
        pairs = {"corrupted": corrupted, "clean": clean, **vars(halves)}
        return np.concatenate([np.flatnonzero(pairs[name]) for name in order])[:count]

    monkeypatch.setattr(corruption, "ROOMY", replace(corruption.ROOMY, p=13, width=13**2, activation="relu"))
    monkeypatch.setattr(Study, "_train", lambda study, recipes: list(map(look_up_table, recipes)))
    monkeypatch.setattr(Run, "least_periodic", least_periodic)
    result = only("claim.pruning")
    assert [condition["status"] for condition in result.witness["conditions"]] == statuses
    assert result.status == ("fail" if "fail" in statuses else "pass")


def test_the_halves_share_no_pair_and_no_twin():
    run = Run.untrained(corruption.ROOMY)
    halves = corruption.held_out_halves(run)
    assert ((halves.choosing | halves.judging) == ~run.task.mask(run.train_pairs)).all()
    assert not (halves.choosing & (halves.judging | halves.judging.T)).any()
    assert halves.judging.sum() == pytest.approx(halves.choosing.sum(), rel=0.15)


@pytest.mark.parametrize(("change", "words"), [(-0.2, "support it"), (0, "leave it open"), (0.2, "contradict it")])
def test_a_finding_says_what_the_seeds_show_and_decides_nothing(world, change, words):
    world(lambda recipe: 0.45 + change * bool(recipe.momentum))
    report = grokcheck.reproduce(select=["claim.momentum", "claim.critical-fraction"], strict=True)
    result = report["claim.momentum"]
    assert (result.status, report.exit_status, report.summary) == ("finding", 0, "PASSED: 1 pass, 1 finding")
    assert result.message.startswith(f"not established; these seeds {words}")
    assert result.witness["interval"][0] < change < result.witness["interval"][1]
    assert grokcheck.reproduce(select="claim.momentum").summary == "NOTHING CHECKED: 1 finding"


def test_a_waiver_of_a_finding_is_not_unused(world):
    world(lambda recipe: 0.45)
    select, waive = ["claim.momentum", "claim.critical-fraction"], {"claim.momentum": "mixed"}
    assert grokcheck.reproduce(select=select, waive=waive, strict=True).summary == "PASSED: 1 pass, 1 waived"


def test_a_finding_that_crashes_is_an_error(monkeypatch):
    monkeypatch.setattr(Study, "main_runs", lambda study: 1 / 0)
    assert grokcheck.reproduce(select=["claim.circles", "claim.kernel"]).exit_status == 2


def test_a_finding_is_no_pass_in_any_format(monkeypatch, scale, cli, typeset):
    scale(seeds=2, main=replace(QUICK.main, steps=20))
    monkeypatch.setattr(circles, "_out_of_round", lambda rows: 0.0)  # so these seeds support it
    formats = {"json": "r.json", "junit": "r.xml", "markdown": "r.md", "report": "r.tex", "fragment": "values.tex"}
    flags = [part for format, file in formats.items() for part in (f"--{format}", file)]
    done = cli("reproduce", "--select", "claim.circles,claim.kernel", *flags)
    assert (done.status, done.out.split()[:2]) == (0, ["FINDING", "claim.circles"])
    assert json.loads(Path("r.json").read_text())["results"][0]["status"] == "finding"
    assert grokcheck.load_report("r.json").summary == "PASSED: 1 pass, 1 finding"
    skipped = ElementTree.parse("r.xml").find(".//testcase[@name='claim.circles']/skipped")
    assert skipped.get("message").startswith("not established")
    assert "| finding | claim.circles |" in Path("r.md").read_text()
    assert r"\grokset{status}{claim.circles}{finding}" in Path("values.tex").read_text()
    text = " ".join(typeset(Path("r.tex")).split())
    for words in ("It is no pass", "the claim: Principal components", "95% Student", "training fraction of 0.55"):
        assert words in text


def test_a_claim_has_no_limit_to_set(cli):
    assert "there is none here" in cli("reproduce", "--limit", "claim.linear=0.5").err
