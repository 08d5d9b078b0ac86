"""The baselines do the work that they are said to, and the `gpu` session works as far as a CPU can show."""

import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import grokcheck
from benchmarks import baselines, commands, two_layer
from tests.helpers import ROOT


@pytest.mark.parametrize("activation", ["square", "relu"])
def test_the_plain_pass_finds_our_margin(activation):
    network = two_layer.noisy_network(61, 305, activation=activation)
    theirs = baselines.smallest_margin(network.w_in, network.w_out, activation)
    assert theirs == pytest.approx(grokcheck.check(network)["accuracy.margin"].value, abs=1e-12)


def test_the_scripts_measure_what_we_do():
    two_layer.save(23, 460)
    _, (purity, matched, lock, (kept, removed)) = baselines.check_file(two_layer.FILE)
    report = grokcheck.check(two_layer.FILE, activation="square")
    ours = [report[f"fourier.{name}"].value for name in ("purity", "frequency-match", "phase-lock", "sufficient")]
    assert [purity, matched, lock, kept] == pytest.approx(ours, abs=0.06)  # the script weighs all neurons alike
    assert removed < 0.5
    train, test, p = commands.saved_rows(900)
    assert baselines.audit_rows(train, test, p)[:3] == (0, 0, 0)
    assert baselines.audit_rows(train, train, p)[2] == 450
    assert np.ravel(baselines.audit_log(commands.saved_log(101))).tolist() == [1, 1, 50, 500, 1]


def run_gpu_session(*posargs):
    """Gives the arguments of each Python command, and installs nothing."""
    nox, ran = mock.Mock(session=lambda **_: lambda function: function), []
    with mock.patch.dict(sys.modules, nox=nox):  # which is not in the environment that it builds
        gpu = runpy.run_path(ROOT / "noxfile.py")["gpu"]
    actions = {"install": lambda *_: None, "run": lambda _, *arguments, env=None: ran.append(arguments)}
    gpu(SimpleNamespace(posargs=posargs, error=sys.exit, **actions))
    return ran


def test_the_gpu_session_says_that_there_is_no_gpu(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: None)
    with pytest.raises(SystemExit, match="needs an NVIDIA GPU"):
        run_gpu_session()
    command = [sys.executable, "-m", "benchmarks.devices", "cuda:99", Path("speed.md").resolve()]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr.startswith("error: device 'cuda:99' is not available")) == (1, True)
    assert not Path("speed.md").exists()


def test_the_gpu_session_writes_its_figures_with_the_hardware():
    (*timing, file), suites = run_gpu_session("cpu")
    assert {"symbolic", "properties", "tests"} < set(suites)
    assert suites[suites.index("--device") + 1] == "cpu"
    subprocess.run([sys.executable, *timing, Path(file).resolve(), "`certify`", "p=23"], cwd=ROOT, check=True)
    hardware, *_, row = Path(file).read_text().splitlines()
    assert "cores, torch" in hardware
    assert row.startswith("| `certify` | p=23, N=460 | ")
