"""The rows that check a two-layer network: by a call, by the command and in pytest."""

import contextlib
import io
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.numpy

import grokcheck
from benchmarks import baselines
from benchmarks.cases import Part, case, cli, script

FILE = "model.safetensors"


def noisy_network(p, width, noise=0.03, activation="square"):
    """A construction, with each weight off by about this share."""
    clean, rng = grokcheck.construct(p, width, activation=activation).to_mlp(), np.random.default_rng(0)
    w_in, w_out = (x * (1 + noise * rng.standard_normal(x.shape)) for x in (clean.w_in, clean.w_out))
    return grokcheck.MLP(w_in, w_out, activation=activation)


def trained_network(p, width):
    """In another process, so that torch is no part of this one's memory."""
    recipe = "--p", p, "--width", width, "--train-fraction", 4.5 / p**0.5, "--steps", 250
    subprocess.run([sys.executable, *cli("train", *recipe, "--out", FILE)], check=True, capture_output=True)
    return grokcheck.load_run(FILE).network


NETWORKS = {  # each with whether the Fourier bound proves it
    "trained": (trained_network, True),
    "3% noise": (noisy_network, True),
    "too noisy for the bound": (partial(noisy_network, noise=0.5), False),
    "ReLU": (partial(noisy_network, activation="relu"), False),
}


def save(p, width):
    network = noisy_network(p, width)
    weights = {"fc1.weight": network.w_in, "fc2.weight": network.w_out}
    safetensors.numpy.save_file({name: x.astype(np.float32, order="C") for name, x in weights.items()}, FILE)


@case(
    "`grokcheck.check`, two layers",
    ("the smallest margin alone, in float64", "in float32"),
    {"p": 97, "N": 512, "kind": "trained"},
    {"p": 211, "N": 1024, "kind": "trained"},
    {"p": 997, "N": 4096, "kind": "3% noise"},
    {"p": 401, "N": 2048, "kind": "too noisy for the bound"},
    {"p": 401, "N": 2048, "kind": "ReLU"},
)
def whole_check(p, N, kind):
    make, is_proved = NETWORKS[kind]
    network = make(p, N)
    assert bool(grokcheck.certify(network, method="fourier")) == is_proved, "the row does not time what it says"
    rows = range(0, p, 10 if p > 500 else 1)
    plain = partial(baselines.smallest_margin, network.w_in, network.w_out, network.activation, rows)
    passes = (Part(partial(plain, dtype), len(rows) / p) for dtype in (np.float64, np.float32))
    return lambda: grokcheck.check(network), *passes


@case("`check` command, safetensors", "NumPy script", {"p": 97, "N": 512, "goal": None}, {"p": 307, "N": 1536}, goal=1)
def command(p, N):
    save(p, N)
    return cli("check", FILE, "--activation", "square"), script(f"check_file({FILE!r})")


@case("The same, start-up aside", "NumPy script", {"p": 97, "N": 512}, goal=1)
def started_command(p, N):
    import typer.main

    from grokcheck.cli import app

    arguments, parser = command(p, N)[0][2:], typer.main.get_command(app)

    def ours():
        with contextlib.redirect_stdout(io.StringIO()):
            assert parser.main(arguments, standalone_mode=False) == 0

    return ours, lambda: baselines.check_file(FILE)


@case("pytest cases", "that script as a test", {"p": 97, "N": 512}, goal=None)
def in_pytest(p, N):
    save(p, N)
    Path("test_ours.py").write_text(
        "from grokcheck.testing import parametrize_with_checks\n"
        f"@parametrize_with_checks({FILE!r}, activation='square')\ndef test_model(check): check()\n"
    )
    Path("test_theirs.py").write_text(
        f"from benchmarks.baselines import check_file\ndef test_model(): assert check_file({FILE!r})\n"
    )
    return [["-m", "pytest", "-q", name] for name in ("test_ours.py", "test_theirs.py")]
