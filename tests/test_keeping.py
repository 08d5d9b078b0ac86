"""No run is lost, or taken for another."""

import csv
import json
import os
import shutil
import signal
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import safetensors

from grokcheck import InputError, load_run, resume, sweep, train
from grokcheck.training.stack import Stack

SMALL = {"p": 7, "width": 8, "train_fraction": 0.5, "steps": 40}
FLAGS = ["--p", 7, "--width", 8, "--train-fraction", 0.5, "--steps", 40]


@pytest.fixture
def interrupt(monkeypatch):
    """Sends this process a signal, once, just before step 25."""

    def arrange(number=signal.SIGINT):
        step = Stack.take_step

        def take_step(stack):
            if stack.step == 24:
                monkeypatch.setattr(Stack, "take_step", step)
                os.kill(os.getpid(), number)
            step(stack)

        monkeypatch.setattr(Stack, "take_step", take_step)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    hang_up = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # and so does nohup
    yield arrange
    signal.signal(signal.SIGHUP, hang_up)
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def rows(file):
    return list(csv.DictReader(Path(file).read_text().splitlines()))


def test_a_run_replaces_only_its_own_past():
    run = train(**SMALL, on_log=lambda so_far: so_far.save("run"))
    train(**SMALL).save("run")
    pruned = resume(run, steps=0, prune=[0])
    for other in (train(**SMALL, seed=1), train(**SMALL, lr=0.1), train(**SMALL | {"steps": 50})):
        with pytest.raises(InputError, match="will not overwrite"):
            other.save("run")
    resume(pruned, steps=10, lr=0.1).save("run")
    for other in (run, pruned, resume(run, steps=10, lr=0.1)):
        with pytest.raises(InputError, match="will not overwrite"):
            other.save("run")
    resume(load_run("run"), steps=10).save("run")
    assert (load_run("run").step, load_run(run.save("run", force=True)).step) == (60, 40)


def test_the_command_replaces_another_run_only_by_force(cli):
    assert [cli("train", *FLAGS, "--out", "run", *x).status for x in ([], [], ["--seed", 1])] == [0, 0, 2]
    assert load_run("run").recipe.seed == 0
    assert cli("train", *FLAGS, "--out", "run", "--seed", 1, "--force").status == 0
    assert load_run("run").recipe.seed == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_interrupted_training_keeps_its_last_step(cli, interrupt, number):
    interrupt(number)
    assert cli("train", *FLAGS, "--out", "run").status == 130
    assert (load_run("run").status, load_run("run").step) == ("interrupted", 25)
    assert cli("train", "--resume", "run", "--steps", 15, "--out", "run").status == 0
    np.testing.assert_array_equal(load_run("run").weights, train(**SMALL).weights)


def test_training_goes_on_under_nohup(cli, interrupt):
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    interrupt(signal.SIGHUP)
    assert cli("train", *FLAGS, "--out", "run").status == 0


def test_a_path_through_a_missing_folder_loses_no_run_or_row(cli):
    assert cli("train", *FLAGS, "--out", "run").status == 0
    assert cli("train", *FLAGS, "--seed", 1, "--out", "gone/../run").status == 2
    assert load_run("run").recipe.seed == 0
    for seed, folder in enumerate(("runs", "gone/../runs")):
        assert cli("sweep", *FLAGS, "--seed", seed, "--out", folder).status == 0
    assert [row["seed"] for row in rows("runs/sweep.csv")] == ["0", "1"]


def test_a_table_has_a_row_a_run_or_a_row_a_step(cli):
    for seed, more, steps in ((0, [], [40]), (1, ["--history"], range(0, 41, 10)), (2, [], [40])):
        assert cli("sweep", *FLAGS, "--seed", seed, "--op=-a-b", "--out", "runs", *more).status == 0
        found = [(int(row["seed"]), int(row["step"])) for row in rows("runs/sweep.csv")]
        assert found == [(earlier, step) for earlier in range(seed + 1) for step in steps]
    shutil.copyfile("runs/sweep.csv", "alone.csv")
    with pytest.raises(InputError, match="histories"):
        sweep(**SMALL).to_csv("alone.csv", history=True, keep=True)


@pytest.mark.parametrize("note", ["\n# my note", "my best run", ",more", "\nmean" + "," * 28])
def test_a_table_with_a_note_is_the_users(note):
    runs = sweep(**SMALL)
    path = runs.to_csv("s.csv")
    path.write_text(edited := path.read_text().rstrip() + note)
    with pytest.raises(InputError, match="will not overwrite"):
        runs.to_csv(path)
    assert path.read_text() == edited


def test_axes_and_neurons_may_be_generators():
    runs = sweep(**SMALL, seed=iter([3, 4]))
    assert [run.recipe.seed for run in runs] == [3, 4]
    assert np.flatnonzero(resume(runs[0], steps=1, prune=iter([1, 5])).pruned).tolist() == [1, 5]


def test_it_does_not_replace_the_finished_run(cli, interrupt):
    cli("train", *FLAGS, "--out", "run")
    interrupt()
    assert "saved to run-interrupted" in cli("train", *FLAGS, "--out", "run").out
    assert [load_run(name).step for name in ("run", "run-interrupted")] == [40, 25]


def test_in_python_the_interrupt_holds_the_run(interrupt):
    interrupt()
    with pytest.raises(KeyboardInterrupt) as stop:
        train(**SMALL)
    assert stop.value.run.history["step"].tolist() == [0, 10, 20, 25]


def test_an_interrupted_sweep_goes_on_where_it_was(interrupt):
    long = SMALL | {"steps": 4000, "log_every": 1000}
    interrupt()
    with pytest.raises(KeyboardInterrupt):
        sweep(**long, directory="runs")
    (file,) = Path("runs").iterdir()
    assert 25 <= load_run(file).step < 4000
    (run,), unbroken = sweep(**long, directory="runs"), train(**long)
    assert (run.status, load_run(file).step) == ("finished", 4000)
    np.testing.assert_array_equal(run.history["train_loss"], unbroken.history["train_loss"])


@pytest.mark.parametrize("changes", [{"steps": 10}, {"steps": 0, "prune": [1]}])
def test_a_sweep_passes_over_a_run_that_was_changed_in_place(changes):
    (first,) = sweep(**SMALL, directory="runs")
    (file,) = Path("runs").iterdir()
    changed = resume(first, **changes).save(file).read_bytes()
    for _ in range(2):
        np.testing.assert_array_equal(sweep(**SMALL, directory="runs")[0].weights, first.weights)
    assert (file.read_bytes(), len(os.listdir("runs"))) == (changed, 2)


def test_a_second_sweep_keeps_the_first_ones_rows(cli):
    for seeds in ("0,1", "1,2"):
        assert cli("sweep", *FLAGS, "--seed", seeds, "--op=-a-b", "--out", "runs").status == 0
    assert [row["seed"] for row in rows("runs/sweep.csv")] == ["0", "1", "2"]
    Path("mine.csv").write_text("p,width\n")
    with pytest.raises(InputError, match="will not overwrite"):
        sweep(**SMALL).to_csv("mine.csv")


@pytest.mark.parametrize("power", [9, 30])
def test_a_huge_range_is_refused(power):
    with pytest.raises(InputError, match="100,000 runs"):
        sweep(**SMALL, seed=range(10**power))


def test_a_stored_run_opens_whole(public):
    def read(file):
        with safetensors.safe_open(file, "numpy") as stored:
            arrays = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
            return json.loads(stored.metadata()["grokcheck"]), arrays

    shutil.copyfile(public / "stored/run.safetensors", "run")
    (about, arrays), run = read("run"), load_run("run")
    assert (run.status, asdict(run.recipe).items() >= about["recipe"].items()) == (about["status"], True)
    np.testing.assert_equal(read(run.save("run"))[1], arrays)
    assert load_run(resume(run, steps=10).save("run")).step == run.step + 10


def test_a_stored_sweep_is_reused_whole(public, cli, monkeypatch):
    Path("runs").mkdir()
    for file in (public / "stored/sweep").iterdir():
        shutil.copyfile(file, Path("runs", file.name))
    before = rows("runs/sweep.csv")
    monkeypatch.delattr(Stack, "take_step")
    flags = [f"--{name.replace('_', '-')}={before[0][name]}" for name in SMALL]
    assert cli("sweep", *flags, "--seed", "0,1", "--out", "runs").status == 0
    assert (rows("runs/sweep.csv"), len(os.listdir("runs"))) == (before, 3)
