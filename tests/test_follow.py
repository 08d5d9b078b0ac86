import copy
import json
import random
import shutil
import subprocess
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import grokcheck
from grokcheck import InputError, Monitor, follow
from grokcheck.following import phases
from tests.helpers import perfect, state_of, waves

P = 11
PAIRS = torch.cartesian_prod(torch.arange(P), torch.arange(P))[
    torch.randperm(P * P, generator=torch.Generator().manual_seed(0))[:100]
]
SOURCE = """
from torch import nn
def build():
    open("built", "a").write("x")
    return nn.Sequential(nn.Embedding(11, 16), nn.Flatten(), nn.Linear(32, 48), nn.BatchNorm1d(48), nn.ReLU(), nn.Dropout(0.1), nn.Linear(48, 11))
"""  # noqa: E501
OWN = {"factory": "net.py:build", "p": P, "inputs": "a b", "train": PAIRS}


def train(watch=lambda step, model: None):
    torch.manual_seed(0), random.seed(0)
    exec(SOURCE, names := {})
    model = names["build"]()
    optimiser = torch.optim.AdamW(model.parameters(), 0.01, weight_decay=1)
    for step in range(41):
        optimiser.zero_grad()
        loss = nn.functional.cross_entropy(model(PAIRS), PAIRS.sum(1) % P) * (1 + random.random())
        if step % 10 == 0:
            watch(step, model)  # between the forward and the backward pass, where it could do most harm
        loss.backward()
        optimiser.step()
    return model


@pytest.fixture
def states():
    Path("net.py").write_text(SOURCE)
    Path("run").mkdir()
    found = {}
    train(lambda step, model: found.update({step: copy.deepcopy(model.state_dict())}))
    for step, state in found.items():
        torch.save({"model": state}, f"run/ckpt_{step}.pt")
    Path("built").unlink()
    return found


def assert_same(first, second):
    assert (first.key_frequencies, first.layers, first.phases) == (second.key_frequencies, second.layers, second.phases)
    for name, column in (first.history | first.shares).items():
        np.testing.assert_array_equal((second.history | second.shares)[name], column, name)


def test_the_public_series(public, cli):
    index = json.loads((public / "series/index.json").read_text())
    flags = [
        "--architecture=transformer",
        "--inputs=a b p",
        "--activation=relu",
        "--arg=causal=false",
        "--arg=norm=none",
    ]
    done = cli("follow", public / "series", *flags, "--train", public / "series/train-pairs.npy", "--json", "t.json")
    assert done.status == 0, done.err
    found = json.loads(Path("t.json").read_text())
    assert found["key_frequencies"] == index["key_frequencies"]
    for name in index["snapshots"][0]:
        assert found["history"][name] == pytest.approx([row[name] for row in index["snapshots"]], abs=6e-5)
    dates = [(x["name"], x["start"], x["end"], x["too_sparse"]) for x in found["phases"]]
    assert dates == [
        ("memorisation", 0, 100, True),
        ("circuit formation", 100, 5000, False),
        ("clean-up", 5000, 8500, True),
    ]


def test_a_monitor_changes_nothing_and_equals_follow(states):
    monitors, logged = [], []

    def watch(step, model):
        monitors.extend([Monitor(model, p=P, inputs="a b", train=PAIRS)] if not monitors else [])
        logged.append(monitors[0](step))

    torch.testing.assert_close(train(watch).state_dict(), train().state_dict(), rtol=0, atol=0)
    assert {type(value) for row in logged for value in row.values()} == {float}
    timeline = monitors[0].timeline()
    assert [row["test_loss"] for row in logged] == timeline.history["test_loss"].tolist()
    assert_same(timeline, follow("run", **OWN))
    monitors[0](20)
    assert monitors[0].timeline().history["step"].tolist() == [0, 10, 20]


def test_the_columns_equal_their_definitions(states):
    timeline, model = follow("run", **OWN), train()
    assert Path("built").read_text() == "xx", "once for follow, and once for train"
    model.load_state_dict(states[10])
    loss = nn.functional.cross_entropy(model.eval()(PAIRS), PAIRS.sum(1) % P).item()
    norm = torch.nn.utils.parameters_to_vector(model.parameters()).norm().item()
    assert [timeline.history[name][1] for name in ("train_loss", "weight_norm")] == pytest.approx(
        [loss, norm], rel=1e-5
    )
    last = grokcheck.check("run/ckpt_40.pt", **OWN)
    assert timeline.key_frequencies == last.metrics["key_frequencies"]
    assert timeline.history["purity"][-1] == pytest.approx(last["fourier.purity"].value)
    assert timeline.history["excluded_loss"][-1] == pytest.approx(last.metrics["excluded_loss"])


def test_every_form_of_snapshots_gives_one_timeline(states):
    torch.save(
        {"checkpoints": list(states.values()), "checkpoint_epochs": list(states), "model": states[40]}, "list.pt"
    )
    torch.save(states, "keyed.pt")
    Path("within").mkdir(), Path("lightning").mkdir()
    for name, (step, state) in zip("edcba", states.items(), strict=True):
        torch.save({"model": state, "step": step}, f"within/{name}.pt")
        torch.save(state, f"lightning/epoch={step // 10}-step={step}-loss={1 / (1 + step):.2f}.ckpt")
    torch.save({"model": states[40], "step": 40}, "run/final.pt")
    expected = follow("run", **OWN)
    assert (expected.history["step"].tolist(), expected.problems) == (list(states), [])
    for snapshots in (
        "run/ckpt_*.pt",
        sorted(Path("run").glob("c*"))[::-1],
        "list.pt",
        "keyed.pt",
        "within",
        "lightning",
        states,
    ):
        assert_same(follow(snapshots, **OWN), expected)
    modules = {step: train() for step in (0, 40)}
    for step, module in modules.items():
        module.load_state_dict(states[step])
    assert_same(follow(modules, p=P, inputs="a b", train=PAIRS), follow({x: states[x] for x in modules}, **OWN))


@pytest.mark.parametrize("pool", [ThreadPoolExecutor, lambda: ProcessPoolExecutor(1, get_context("spawn"))])
def test_an_executor(states, pool):
    with pool() as executor:
        assert_same(follow("run", executor=executor, **OWN), follow("run", **OWN))


@pytest.mark.parametrize("step", [10, 40])
def test_an_unreadable_snapshot_loses_no_other(states, cli, step):
    file = Path(f"run/ckpt_{step}.pt")
    file.write_bytes(file.read_bytes()[:500])
    timeline = follow("run", **OWN)
    assert [(x.step, x.name) for x in timeline.problems] == [(step, str(file))]
    assert_same(timeline, follow({x: state for x, state in states.items() if x != step}, **OWN))
    done = cli("follow", "run", "--model", "net.py:build", "--p", P, "--inputs", "a b", "--csv", "t.csv")
    assert (done.status, str(file) in done.out, len(Path("t.csv").read_text().splitlines())) == (1, True, 5)


def test_what_is_not_one_run_is_refused(states):
    for step in states:
        shutil.copy(f"run/ckpt_{step}.pt", f"seed{step // 20}_step{step}.pt")
        shutil.copy(f"run/ckpt_{step}.pt", f"run/ema_{step}.pt")
    torch.save(list(states.values()), "stepless.pt")
    cases = {
        "run": "several series",
        "seed*.pt": "several runs",
        "stepless.pt": "steps of its 5",
        "run/ckpt_0.pt": "no series",
    }
    for snapshots, message in (cases | {"gone/*.pt": "no file matches"}).items():
        with pytest.raises(InputError, match=message):
            follow(snapshots, **OWN)
    with pytest.raises(InputError, match="say how the module is fed"):
        follow("run/ckpt_*", **OWN | {"inputs": None})


def test_another_runs_snapshot_is_left_out():
    options = {"p": 7, "width": 8, "train_fraction": 0.7}
    runs = {steps: grokcheck.train(**options, steps=steps, seed=(steps == 20 and 1) or 0) for steps in (10, 20, 30)}
    assert [(x.step, x.reason) for x in follow(runs).problems] == [(20, "it is another run than the last snapshot's")]


def test_the_last_snapshots_keys_are_used_at_every_step():
    timeline = follow({0: 5 * waves(13, [2]), 1: 5 * waves(13, [2]) + waves(13, [5]), 2: 5 * waves(13, [5])})
    assert timeline.key_frequencies == [5]
    assert timeline.history["restricted_loss"][0] == pytest.approx(np.log(13))
    assert timeline.shares["frequency 2"] == pytest.approx([1, 25 / 26, 0])
    assert timeline.emerged == {"frequency 5": phases.Moment(1, 2)}


def test_a_group(program):
    runs = {}
    grokcheck.train(
        op="S4", width=256, train_fraction=0.8, steps=600, log_every=60, on_log=lambda x: runs.update({x.step: x})
    )
    timeline = follow(runs)
    assert "standard" in timeline.key_frequencies
    assert timeline.history["purity"][0] < 0.6 < 0.9 < timeline.history["purity"][-1]
    text = subprocess.check_output([program("pdftotext"), timeline.save("t.pdf"), "-"], text=True)
    assert all(part in text for part in ("Phases", "standard x sign", "Figure 1"))


def history(train, test, restricted):
    columns = {"train_acc": train, "test_acc": test, "restricted_loss": restricted}
    return {"step": 10 * np.arange(len(train))} | {name: np.array(column, float) for name, column in columns.items()}


@pytest.mark.parametrize(
    ("columns", "dates", "remark"),
    [
        (
            ([0, 0.5, 1, 1, 1, 1, 1], [0, 0, 0, 0.1, 0.3, 0.8, 1], [4, 4, 4, 2, 1, 0, 0]),
            [(0, 20), (20, 40), (40, 60)],
            None,
        ),
        (([0, 1, 1], [0, 0, 1], [4, 4, 0]), [(0, 10), (20, 20)], "too sparse to show circuit formation"),
        (([0, 1, 1, 1], [0, 0, 0, 0.5], [4, 4, 4, 1]), [(0, 10), (30, None)], "does not fall"),
        (([0, 1, 1], [0, 0.1, 0.1], [4, 3, 1]), [(0, 10)], "has not begun"),
        (([0, 1], [0, 1], [4, 0]), [], "no delay, or"),
        (([0, 0.5], [0, 0.1], [4, 4]), [], "never fits"),
    ],
)
def test_the_rules_of_the_phases(columns, dates, remark):
    found, remarks = phases.dated(history(*columns))
    assert [(phase.start, phase.end) for phase in found] == dates
    assert remark in remarks[0] if remark else not remarks


def test_softmax_collapse_is_named_only_where_the_run_is_stuck():
    seen = np.random.default_rng(0).random((P, P)) < 0.5
    memorised = perfect(P) * seen[..., None]
    stuck = follow({0: memorised, 1: 20 * memorised, 2: 40 * memorised}, train=seen)
    assert stuck.history["zero_losses"].tolist() == [0, 1, 1]
    assert stuck.collapse.startswith("Softmax collapse, between steps 0 and 1")
    assert stuck.collapse in stuck.remarks
    assert follow({0: memorised, 1: 5 * memorised}, train=seen).collapse is None
    assert follow({0: 40 * memorised, 1: 40 * perfect(P)}, train=seen).collapse is None


def test_outputs_replace_only_their_own_kind(grokked, memoriser, cli):
    for step, run in enumerate((memoriser, grokked)):
        torch.save(state_of(run.network), f"w{step}.pt")
    Path("log.csv").write_text("step,train_acc\n0,1\n")
    command = ("follow", "w0.pt", "w1.pt", "--activation", "square")
    assert [cli(*command, "--csv", name).status for name in ("log.csv", "w1.pt", "t.csv", "t.csv")] == [2, 2, 0, 0]
    assert Path("log.csv").read_text() == "step,train_acc\n0,1\n"
