import contextlib
import csv
import itertools
import json
import multiprocessing
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import submitit
import torch
import torch.nn.functional as F

import grokcheck
from grokcheck import InputError, Run, load_run, resume, sweep, train
from grokcheck.training import examples, products, step, store
from grokcheck.training.dropout import Dropout
from grokcheck.training.recipe import ACTIVATIONS, LOSSES, Recipe
from grokcheck.training.stack import Stack
from properties import referee

SMALL = {"p": 11, "width": 24, "train_fraction": 0.6, "steps": 30}
CPU = torch.device("cpu")


def same(first, second, tolerance=0.0):
    assert (first.recipe, first.status) == (second.recipe, second.status)
    for name in ("weights", "moments", "train_pairs", "train_labels", "pruned"):
        np.testing.assert_allclose(getattr(first, name), getattr(second, name), rtol=0, atol=tolerance)
    for name, column in first.history.items():
        np.testing.assert_allclose(column, second.history[name], rtol=1e-5, atol=tolerance)


def plain_loss(run, w, u, keep=1):
    recipe, (a, b) = run.recipe, run.train_pairs.T
    hot, labels = torch.eye(recipe.p, dtype=w.dtype), torch.tensor(run.train_labels)
    activations = referee.ACTIVATIONS | {f"z^{n}": partial(torch.pow, exponent=n) for n in range(3, 7)}
    logits = (activations[recipe.activation](torch.cat([hot[a], hot[b]], 1) @ w) * keep) @ u.T
    return F.mse_loss(logits, hot[labels]) if recipe.loss == "mse" else F.cross_entropy(logits, labels)


@pytest.mark.parametrize(("activation", "loss", "dropout"), list(itertools.product(ACTIVATIONS, LOSSES, (0, 0.3))))
@pytest.mark.parametrize(("runs", "in_blocks", "by_onednn"), [(3, False, False), (3, True, True), (1, True, True)])
def test_the_gradient_equals_autograd(monkeypatch, activation, loss, dropout, runs, in_blocks, by_onednn):
    if in_blocks:
        monkeypatch.setattr(examples, "CPU_BLOCK", 1)
    if by_onednn:
        monkeypatch.setattr(products, "ONEDNN_FROM", 0)
    options = {"activation": activation, "loss": loss, "dropout": dropout, "corruption": 0.2, "op": "a/b"}
    starts = [
        Run.untrained(Recipe(**SMALL | {"train_fraction": 0.61, "width": 23}, **options, seed=x)) for x in range(runs)
    ]
    stack = Stack(starts, CPU)
    assert [block.size for block in stack.train] == ([34, 33] if in_blocks else [67])
    stack.gradient(Dropout(stack.recipes, 1, stack.weights) if dropout else None)
    kept = Dropout(stack.recipes, 1, stack.weights)(67)  # in one piece, which must make no difference
    losses = step.score([2 * stack.weights, stack.weights], stack.train, stack.recipe)[0, 1]
    for run, ours, keep, our_loss in zip(starts, stack.optimiser.slope, kept, losses, strict=True):
        weights = torch.tensor(run.weights, dtype=torch.float64, requires_grad=True)
        plain_loss(run, weights[:22], weights[22:], keep).backward()
        np.testing.assert_allclose(ours, weights.grad, atol=2e-6 * weights.grad.abs().max().item())
        assert our_loss == pytest.approx(plain_loss(run, weights[:22], weights[22:]).item(), rel=1e-5)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")
def test_large_products_do_reach_onednn(monkeypatch):
    """Its operator is not public, and were it renamed, training would only get slower."""
    monkeypatch.delattr(torch, "bmm")
    assert products.linear(torch.ones(1, 128, 64), torch.ones(1, 128, 64)).unique().tolist() == [64]


@pytest.mark.filterwarnings("ignore:training diverged")
@pytest.mark.parametrize(
    ("options", "status"),
    [({}, "finished"), ({"stop_at": 0.5}, "stopped"), ({"optimizer": "sgd", "lr": 400, "log_every": 1}, "diverged")],
)
def test_a_run_is_the_same_watched_or_not(options, status):
    """Unwatched, it is measured many rows at a time, and may have gone past its end by then."""
    options, seen = {"p": 13, "width": 64, "train_fraction": 0.8, "steps": 333} | options, []
    watched, alone = train(**options, on_log=lambda run: seen.append(run.step)), train(**options)
    assert (alone.status, alone.history["step"].tolist()) == (status, seen)
    assert len(seen) > 2
    same(watched, alone)


def test_a_distant_end_costs_nothing_before_it_is_reached():
    assert train(**SMALL | {"steps": 10**9}, log_every=1, stop_at=0).status == "stopped"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"lr": 0.02, "lr_out": 0.003, "weight_decay": 0.3, "momentum": 0.5},
        {"optimizer": "sgd", "lr": 5},
        {"optimizer": "sgd", "lr": 2, "lr_out": 1, "momentum": 0.9, "weight_decay": 0.01},
    ],
)
def test_a_run_equals_torch_optim(options):
    """In float64, so that the two can be held to each other closely."""
    recipe = Recipe(**SMALL, **options)
    start = Run.untrained(recipe)
    start = replace(start, weights=start.weights.astype(float), moments=start.moments.astype(float))
    run = resume(start, steps=recipe.steps)
    layers = [torch.tensor(x, requires_grad=True) for x in np.split(start.weights, [22])]
    groups = [{"params": [layer], "lr": rate} for layer, rate in zip(layers, recipe.rates, strict=True)]
    if recipe.optimizer == "sgd":
        optimiser = torch.optim.SGD(groups, momentum=recipe.beta, weight_decay=recipe.decay)
    else:
        optimiser = torch.optim.AdamW(groups, betas=(recipe.beta, 0.98), weight_decay=recipe.decay)
    for _ in range(recipe.steps):
        optimiser.zero_grad()
        plain_loss(run, *layers).backward()
        optimiser.step()
    np.testing.assert_allclose(run.weights, torch.cat(layers).detach(), atol=1e-9)


def test_the_history_is_what_a_check_finds(memoriser):
    report, last = grokcheck.check(memoriser), memoriser.final
    assert memoriser.history["step"].tolist() == list(range(0, 201, 10))
    names = {"train_acc": "accuracy.train", "test_acc": "accuracy.held-out"}
    assert [last[name] for name in names] == pytest.approx([report[id].value for id in names.values()], abs=1e-5)
    assert last["phase_lock"] == pytest.approx(report["fourier.phase-lock"].value, abs=0.01)  # weighted alike
    errors = ((memoriser.network.logits() - referee.targets(23)) ** 2).mean(axis=2)
    assert last["test_loss"] == pytest.approx(errors[~memoriser.task.mask(memoriser.train_pairs)].mean(), rel=1e-4)


def test_the_split_the_corruption_and_dropout():
    run = train(**SMALL | {"steps": 0}, corruption=0.25, dropout=0.2)
    assert (len(np.unique(run.train_pairs, axis=0)), run.corrupted.sum()) == (73, 18)
    keep, later = (Dropout([run.recipe], step, torch.ones(1, 33, 24))(73) for step in (1, 2))
    assert not torch.equal(keep, later)
    assert keep.unique().tolist() == [0, 1.25]
    assert abs(keep.mean() - 1) < 0.08  # over six standard errors


def test_the_same_seed_gives_the_same_run_and_nothing_global_changes():
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    same(train(**SMALL, dropout=0.1, seed=3), train(**SMALL, dropout=0.1, seed=3))
    assert not np.array_equal(train(**SMALL, seed=4).train_pairs, train(**SMALL, seed=3).train_pairs)
    sweep(**SMALL, seed=[0, 1])
    assert (torch.equal(state, torch.get_rng_state()), torch.get_num_threads()) == (True, threads)


def test_it_stops_early_only_when_asked(grokked, trained):
    stopped = trained(stop_at=0.99)
    assert (grokked.status, grokked.step, stopped.status) == ("finished", 600, "stopped")
    assert stopped.history["test_acc"][-2] < 0.99 <= stopped.final["test_acc"]


@pytest.mark.filterwarnings("ignore:training diverged")
def test_divergence_is_reported(cli):
    with pytest.warns(RuntimeWarning, match="diverged"):
        run = train(**SMALL, optimizer="sgd", lr=1e6)
    assert (run.status, run.step) == ("diverged", 10)
    assert grokcheck.check(run).exit_status == 1
    done = cli("train", *flags(SMALL), "--optimizer", "sgd", "--lr", 1e6, "--out", "run")
    assert (done.status, "diverged" in done.out) == (1, True)


def test_resuming_from_a_file_equals_one_longer_run():
    train(**SMALL | {"steps": 20}, dropout=0.1).save("run.safetensors")
    same(resume(load_run("run.safetensors"), steps=10), train(**SMALL, dropout=0.1))


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_pruned_neurons_stay_pruned_while_the_rest_train_on(activation):
    before = train(**SMALL, activation=activation)
    after = resume(resume(before, steps=10, prune=[1, 5]), steps=10, prune=[7], lr=0.02)
    assert np.flatnonzero(~after.weights.any(axis=0)).tolist() == np.flatnonzero(after.pruned).tolist() == [1, 5, 7]
    assert not np.allclose(after.weights[:, 0], before.weights[:, 0])
    assert (after.step, before.pruned.any()) == (50, False)
    assert not set(after.least_periodic(5)) & {1, 5, 7}


def flags(options):
    return [x for name, value in options.items() for x in (f"--{name.replace('_', '-')}", value)]


def test_a_saved_run_is_checked_with_no_flags(cli):
    assert (
        cli(
            "train", *flags({"p": 23, "width": 128, "train_fraction": 0.8, "steps": 500, "op": "a-b"}), "--out", "r"
        ).status
        == 0
    )
    done = cli("check", "r")
    assert (done.status, "106 of 106 held-out" in done.out) == (0, True)
    assert cli("check", "r", "--activation", "relu").status == 2
    assert cli("train", "--resume", "r", "--prune", "1,2", "--steps", 10, "--out", "s").status == 0
    assert load_run("s").pruned.sum() == 2


def test_format_1_opens_whole():
    """Written out by hand, so that a change to the format cannot pass unnoticed."""
    columns = [
        "train_loss",
        "test_loss",
        "train_acc",
        "test_acc",
        "purity",
        "frequency_match",
        "phase_lock",
        "weight_norm",
    ]
    arrays = {f"history.{name}": np.array([0.5, 0.25]) for name in columns} | {
        "history.step": np.array([0, 10]),
        "weights": np.arange(6, dtype=np.float32)[:, None],
        "moments": np.zeros((2, 6, 1), np.float32),
        "train_pairs": np.array([[0, 1], [1, 1]]),
        "train_labels": np.array([1, 1]),
        "pruned": np.array([False]),
    }
    recipe = {"p": 2, "width": 1, "train_fraction": 0.5, "steps": 10, "seed": 0, "op": "a+b", "activation": "relu"}
    recipe |= {"loss": "mse", "optimizer": "adamw", "dropout": 0.0, "corruption": 0.5}
    recipe |= dict.fromkeys(["lr", "lr_out", "weight_decay", "momentum", "log_every", "stop_at"])
    for version in (1, 3):
        about = {"format": version, "status": "finished", "recipe": recipe}
        safetensors.numpy.save_file(arrays, f"{version}.safetensors", {"grokcheck": json.dumps(about)})
    run = load_run("1.safetensors")
    assert (run.network.w_in.tolist(), run.network.w_out.tolist()) == ([[0, 1, 2, 3]], [[4], [5]])
    assert (run.network.activation, run.corrupted.tolist(), run.final["purity"]) == ("relu", [False, True], 0.25)
    assert store._file(Path(), run.recipe).name == "p2-width1-seed0-02fc551639c06709.safetensors"
    with pytest.raises(InputError, match="later grokcheck"):
        load_run("3.safetensors")


def test_a_failed_save_keeps_the_old_file(monkeypatch, grokked, memoriser):
    grokked.save("run")

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(InputError, match="No space"):
        memoriser.save("run", force=True)
    same(load_run("run"), grokked)
    assert [path.name for path in Path().iterdir()] == ["run"]


@pytest.mark.parametrize(
    "options",
    [
        *({"train_fraction": x} for x in (0, 1.5, np.nan)),
        *({"steps": -1}, {"width": 0}, {"width": 10**8}, {"dropout": 1}, {"lr": -1}, {"seed": 0.5}),
        *({"activation": "tanh"}, {"optimizer": "adam"}, {"learning_rate": 1}, {"op": "a+"}, {"log_every": 0}),
    ],
    ids=str,
)
def test_misuse(options):
    with pytest.raises(InputError):
        train(**SMALL | options)


def test_misuse_of_resume_and_sweep(grokked):
    for call in (
        lambda: resume(grokked, steps=1, prune=[128]),
        lambda: resume(grokked, steps=1, width=3),
        lambda: sweep(**SMALL, seed=[]),
        lambda: sweep(**SMALL, seed=range(1000), lr=np.linspace(0, 1, 1000)),
        lambda: train(p=5),
    ):
        with pytest.raises(InputError):
            call()


@pytest.mark.filterwarnings("ignore:training diverged")
@pytest.mark.parametrize(
    "axes",
    [
        {"seed": [0, 1], "lr": [0.01, 0.02], "weight_decay": [0, 1], "dropout": [0, 0.1, 0.3]},
        {"optimizer": ["sgd"], "lr": [1, 1e6], "momentum": [0, 0.5], "train_fraction": [0.5, 1.0]},
        {"width": [8, 16], "corruption": [0, 0.1], "stop_at": [None, 0.0]},
    ],
)
def test_a_run_is_the_same_alone_and_in_a_stack(axes):
    runs = sweep(**SMALL | axes)
    combinations = list(itertools.product(*(x if isinstance(x, list) else [x] for x in (SMALL | axes).values())))
    for run, values in zip(runs, combinations, strict=True):
        same(run, train(**dict(zip(SMALL | axes, values, strict=True))), 1e-4)


@pytest.mark.parametrize(
    "make",
    [
        lambda: ThreadPoolExecutor(2),
        lambda: ProcessPoolExecutor(1, multiprocessing.get_context("spawn")),
        lambda: contextlib.nullcontext(submitit.AutoExecutor("logs", cluster="local")),
    ],
    ids=["threads", "processes", "submitit"],
)
def test_any_executor(make):
    with make() as executor:
        runs = sweep(**SMALL, seed=[0, 1], executor=executor, directory="runs")
    same(runs[1], train(**SMALL, seed=1), 1e-4)
    assert len(list(Path("runs").iterdir())) == 2


def test_one_failure_sinks_no_other_run(monkeypatch):
    real = Recipe.initial_weights
    monkeypatch.setattr(Recipe, "initial_weights", lambda self: 1 / 0 if self.seed == 1 else real(self))
    with pytest.warns(RuntimeWarning, match="1 of 4 runs failed"):
        runs = sweep(**SMALL, seed=range(4), op="-a-b")
    assert [run.recipe.seed for run in runs] == [0, 2, 3]
    rows = list(csv.DictReader(runs.to_csv("s.csv").read_text().splitlines()))
    assert [(row["seed"], row["status"], row["step"]) for row in rows[2:]] == [
        ("3", "finished", "30"),
        ("1", "failed", ""),
    ]
    assert (rows[0]["op"], rows[0]["lr"]) == ("(-a-b)", "0.01")
    assert len(runs.rows(history=True)) == 3 * 4 + 1
    with pytest.raises(InputError, match="leave them out"):
        grokcheck.audit_curves(runs)


def test_a_killed_sweep_resumes(cli):
    options = ["sweep", *flags(SMALL | {"steps": 1500, "width": "20,21,22,23,24,25,26,27"}), "--out", "runs"]
    with subprocess.Popen([sys.executable, "-m", "grokcheck", *map(str, options)]) as process:
        while not list(Path().glob("runs/*.safetensors")) and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    kept = {path: path.stat().st_ino for path in Path().glob("runs/*.safetensors")}
    assert kept
    assert cli(*options).status == 0
    assert {path: path.stat().st_ino for path in kept} == kept
    assert len(Path("runs/sweep.csv").read_text().splitlines()) == 1 + 8


def test_an_interrupted_run_still_stops_at_its_goal():
    recipe = {"p": 23, "width": 96, "train_fraction": 0.7, "steps": 400, "stop_at": 0.9}

    def interrupt(run):
        if run.step == 20:
            raise KeyboardInterrupt

    unbroken = grokcheck.train(**recipe)
    with pytest.raises(KeyboardInterrupt) as caught:
        grokcheck.train(**recipe, on_log=interrupt)
    resumed = grokcheck.resume(caught.value.run, steps=380)
    assert (resumed.status, resumed.step) == ("stopped", unbroken.step)
    assert grokcheck.resume(resumed, steps=30).step == unbroken.step + 30


def test_a_tiny_cross_entropy_keeps_its_digits():
    run = grokcheck.train(p=23, width=96, train_fraction=0.7, steps=600, loss="cross-entropy", weight_decay=0, lr=0.1)
    logits = torch.tensor(run.network.at(*np.transpose(run.train_pairs)))
    expected = float(torch.nn.functional.cross_entropy(logits, torch.tensor(run.train_labels)))
    assert expected < 1e-7
    assert run.history["train_loss"][-1] == pytest.approx(expected, rel=1e-2, abs=0)
