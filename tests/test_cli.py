import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import grokcheck
from grokcheck.cli import main
from grokcheck.support import progress
from tests.helpers import dataset, log, perfect

HEAVY = {"torch", "sympy", "hypothesis", "matplotlib"}


def imported(*arguments):
    done = subprocess.run([sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    return {line.split("|")[-1].strip().split(".")[0] for line in done.stderr.splitlines()}


def test_importing_and_asking_for_help_load_nothing_heavy():
    assert not imported("-c", "import grokcheck") & {*HEAVY, "numpy"}
    assert not imported("-m", "grokcheck", "--help") & {*HEAVY, "numpy"}
    assert all(getattr(grokcheck, name) for name in grokcheck.__all__)


def test_commands_that_need_no_torch_do_not_import_it(grokked):
    grokked.save("run.safetensors")
    np.save("table.npy", perfect(7))
    safetensors.numpy.save_file({"W1": grokked.network.w_in.copy(), "W2": grokked.network.w_out}, "w.safetensors")
    np.savetxt("d.csv", dataset()[0], "%d", ",")
    np.savetxt("l.csv", np.transpose(list(log().values())), header=" ".join(log()))
    for command in (
        "check run.safetensors --json r.json",
        "check table.npy",
        "check w.safetensors --activation square",
        "audit-data d.csv --p 11",
        "audit-curves l.csv",
    ):
        assert not imported("-m", "grokcheck", *command.split()) & HEAVY
    assert "scipy" not in imported("-m", "grokcheck", "check", "w.safetensors", "--activation", "square", "--metrics")


def test_judging_logs_waits_for_no_scipy_and_no_networks():
    for step in (500, 1500):
        np.savez(f"{step}.npz", **log(generalise=step))
    script = "import grokcheck, sys; grokcheck.audit_curves('500.npz', '1500.npz'); "
    script += "grokcheck.compare({'a': '500.npz', 'b': '1500.npz'}); assert 'grokcheck.networks' not in sys.modules"
    assert "scipy" not in imported("-c", script)


def test_the_demo_groks_and_ends_with_a_verdict(cli):
    done = cli("demo", "--json", "r.json")
    assert (done.status, done.out.splitlines()[-1].split(":")[0]) == (0, "PASSED")
    assert " 1000  100.0%    100.0%" in done.out
    content = json.loads(Path("r.json").read_text())
    assert (content["schema"], content["passed"]) == (1, True)
    assert content["results"][0].keys() >= {"id", "status", "value", "limit", "witness", "evidence", "message"}


@pytest.mark.parametrize(
    "arguments",
    [
        "check",
        "check --p 7",
        "check t.npy --bogus",
        "check t.npy --limit accuracy.table",
        "check t.npy --json t.npy",
        "check t.npy --json r --junit r",
        "check t.npy --json t.npy/r.json",
        "check t.npy --config pyproject.toml",
        "derive --op a^2+a*b",
        "derive --power 99",
        "train --p 7 --out r",
        "sweep --p 7,x --out r",
        "sweep --out r --slurm partition",
    ],
)
def test_misuse_exits_2_and_loses_nothing(cli, arguments):
    np.save("t.npy", perfect(7))
    assert cli(*arguments.split()).status == 2
    assert np.load("t.npy").shape == (7, 7, 7)


def test_a_crash_exits_2(monkeypatch, capsys):
    monkeypatch.setattr("grokcheck.api.checking.bind", lambda *_: 1 / 0)
    monkeypatch.setattr(sys, "argv", ["grokcheck", "check", "t.npy"])
    np.save("t.npy", perfect(7))
    with pytest.raises(SystemExit, match="2"):
        main()
    assert "ZeroDivisionError" in capsys.readouterr().err


def test_a_long_job_shows_progress_and_drops_no_item(monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert list(progress.track(range(5), 5, "Counting")) == list(range(5))
    monkeypatch.setattr(progress, "PATIENCE", -1)
    assert list(progress.track(range(5), 5, "Counting")) == list(range(5))
    assert grokcheck.certify(grokcheck.construct(7, 700), method="exhaustive")
    assert "Trying every pair" in capsys.readouterr().err
