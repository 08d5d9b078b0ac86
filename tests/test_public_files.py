"""Every public checkpoint gives its recorded counts and margin from the command line, with no Python written."""

import json
import re
import shlex
from pathlib import Path

import pytest

import grokcheck
from grokcheck.models.loading import load_model
from grokcheck.options import ModelOptions
from tests.helpers import ROOT

PIZZA = "--architecture pizza --activation relu --arg mix="
PRE_NORM = "--architecture transformer --inputs 'a b p' --heads 4 --activation gelu --arg norm_first=true"
FLAGS = {
    "checkpoints/pizza/model-a.pt": PIZZA + "0",
    "checkpoints/pizza/model-b.pt": PIZZA + "1",
    "checkpoints/pizza/embedding-mlp.pt": "--activation relu",
    "checkpoints/y-agent/quadratic.pth": "--activation square",
    "checkpoints/y-agent/relu.pth": "--activation relu",
    "checkpoints/porth-bot/grokked.pt": PRE_NORM,
    "checkpoints/porth-bot/memorising.pt": PRE_NORM,
    "checkpoints/wyklq/rope.pt": "--architecture transformer --inputs 'a p b p+1' --activation silu --arg norm=rms "
    "--arg norm_first=true --arg causal=true --arg positions=rotary",
    "checkpoints/samar-talwar/thin-margin.pt": "--architecture transformer --inputs 'a b p' --activation relu",
    "checkpoints/jackcorner/p3-relu.pt": "--activation relu",
    "models/pizza-two-blocks.pt": PIZZA + "0.6305660693828471",
    "models/pizza-two-relu.pt": "--architecture deep-mlp --activation relu --arg join=sum",
    "models/spare-row.ckpt": "--activation silu --p 37",
    "models/lens.pt": "--architecture lens",
    "models/nanogpt.pt": "--architecture nanogpt --p 97 --inputs '2 a 4 b 103'",
    "models/s5-mlp.pt": "--activation relu",
    "models/a5-lens.pt": "--architecture lens --activation relu",
    "models/d59-mlp.pt": "--activation relu",
}


@pytest.fixture(scope="module")
def entries(public):
    return {
        f"{folder}/{entry['file']}": entry
        for folder in ("checkpoints", "models")
        for entry in json.loads((public / folder / "index.json").read_text())
    }


def test_no_entry_is_left_out(entries):
    assert entries.keys() == FLAGS.keys()


@pytest.mark.parametrize("file", FLAGS)
def test_counts_margin_and_mechanism(public, entries, cli, file):
    entry, folder = entries[file], public / "models"
    task = ["--op", folder / entry["op"] if entry["op"].endswith(".npy") else entry["op"]]
    task += ["--vocabulary", folder / entry["vocabulary"]] if "vocabulary" in entry else []
    done = cli("check", public / file, *shlex.split(FLAGS[file]), *task, "--json", "r.json")
    expected = entry["expected"]
    assert done.status == (expected["correct"] < expected["pairs"]), done.err
    results = {result["id"]: result for result in json.loads(Path("r.json").read_text())["results"]}
    assert results["accuracy.table"]["value"] == expected["correct"] / expected["pairs"]
    rounding = 2e-3 if "nanogpt" in file else 5e-4  # its logits reach 2,956, where float32 steps by 2.4e-4
    assert results["accuracy.margin"]["value"] == pytest.approx(expected["min_margin"], rel=1e-5, abs=rounding)
    assert done.status or entry["p"] == 3 or results["fourier.purity"]["status"] == "pass"


def test_the_nanogpt_margin_in_the_precision_of_its_record(public):
    task = {"p": 97, "op": "a/b", "inputs": "2 a 4 b 103", "vocabulary": public / "models/nanogpt-vocabulary.json"}
    module = load_model(public / "models/nanogpt.pt", ModelOptions(architecture="nanogpt", **task)).model.double()
    report = grokcheck.check(module, **task, select=["accuracy.margin"], metrics=False)
    assert report["accuracy.margin"].value == pytest.approx(-2.1998, abs=5e-5)


@pytest.mark.parametrize(
    ("file", "flags", "message"),
    [
        ("models/lens.pt", "", "--architecture lens"),
        ("models/lens.pt", "--architecture nanda", "--architecture lens"),
        ("models/lens.pt", "--architecture lens --activation gelu", "config says relu"),
        ("models/a5-lens.pt", "--architecture lens", "will not guess"),
        ("models/nanogpt.pt", "", "--architecture nanogpt"),
        ("models/nanogpt.pt", "--architecture nanogpt --p 97", "--inputs"),
        ("models/pizza-two-blocks.pt", "--architecture nanda --activation relu", "--architecture pizza"),
        ("models/pizza-two-blocks.pt", "--architecture pizza --activation relu", "--arg mix="),
        ("models/pizza-two-relu.pt", "--activation relu", "--architecture deep-mlp"),
        ("models/pizza-two-relu.pt", "--activation relu --architecture deep-mlp", "--arg join="),
        ("models/spare-row.ckpt", "--activation silu", "--p 37"),
        ("checkpoints/wyklq/rope.pt", "--architecture nanogpt", "--architecture transformer"),
        ("checkpoints/wyklq/rope.pt", "--architecture transformer --inputs 'a p b p+1'", "--arg positions="),
    ],
)
def test_a_refusal_names_the_flags(public, cli, file, flags, message):
    done = cli("check", public / file, *shlex.split(flags))
    assert done.status == 2
    assert message in done.err


def test_the_readme_shows_what_explain_prints(public, cli):
    command, *shown = re.search(r"```text\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1].splitlines()
    _, _, name, file, *flags = shlex.split(command)
    printed = cli(name, public / "checkpoints/pizza" / file, *flags).out.splitlines()
    assert len(shown) > 10
    assert [line for line in shown if line not in printed] == []
