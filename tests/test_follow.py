import copy
import gc
import json
import pickle
import random
import shutil
import subprocess
import tracemalloc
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
from grokcheck.following.snapshots import find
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
    assert [x.name for x in monitors[0].timeline().problems] == ["steps 30 to 40"]
    twin = pickle.loads(pickle.dumps(monitors[0]))
    assert twin(30) == monitors[0](30)
    assert_same(twin.timeline(), monitors[0].timeline())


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


@pytest.mark.parametrize(
    ("names", "inside", "expected"),
    [
        ("m_1e2.pt m_1e3.pt m_1e4.pt", None, [100, 1000, 10000]),
        ("m_500.pt m_1,000.pt m_1.5K.pt m_2M.pt", None, [500, 1000, 1500, 2_000_000]),
        ("m_100ep.pt m_250ep.pt", None, [100, 250]),
        ("epoch1step100.pt epoch2step200.pt", None, [100, 200]),
        ("100.pt 200.pt", None, [100, 200]),
        ("step_5/model.pt step_10/model.pt", None, [5, 10]),
        ("checkpoints/m_5.pt checkpoints/m_10.pt", None, [5, 10]),
        ("step_5.pt best_step_7.pt step_10.pt", None, [5, 7, 10]),
        ("20260101-120000_5.pt 20260101-120100_10.pt", None, [5, 10]),
        ("m_20260101_120000.pt m_20260101_121000.pt", [5, 10], [5, 10]),
        ("m_0.pt m_1.pt m_2.pt", [0, 50, 100], [0, 50, 100]),
        ("m_2.pt m_0.pt m_1.pt", [50, 100, 150], [50, 100, 150]),  # slots that are reused
        ("m_100.pt m_200.pt", [1, 2], [100, 200]),  # epochs inside
        ("epoch_1.pt best.pt epoch_3.pt", [50, 100, 150], [50, 100, 150]),
    ],
)
def test_steps_as_people_write_them(names, inside, expected):
    for index, name in enumerate(names.split()):
        (path := Path("run", name)).parent.mkdir(parents=True, exist_ok=True)
        torch.save({"model": {"w": torch.ones(2, 2)}} | ({"step": inside[index]} if inside else {}), path)
    found, unplaced = find("run")
    assert [(x.step, x.source) for x in found] == [
        (s, Path("run", x)) for s, x in zip(expected, names.split(), strict=True)
    ]
    assert not unplaced


def test_a_file_with_no_step_is_a_problem_only_if_something_is_lost(states):
    torch.save(states[20], "run/best.pt"), torch.save(PAIRS, "run/pairs.pt")
    assert follow("run", **OWN).problems == []
    torch.save(train().state_dict(), "run/final.pt"), Path("run/last.pt").touch()
    problems = follow("run", **OWN).problems
    assert [Path(x.name).name for x in problems] == ["final.pt", "last.pt"]
    assert "give a step" in problems[0].reason
    assert "empty" in problems[1].reason


def test_weights_that_were_not_copied_are_refused(states):
    model = train()
    for snapshots, options in (
        ({0: model, 9: model}, {"factory": None}),
        ({x: model.state_dict() for x in (0, 9)}, {}),
    ):
        with pytest.raises(InputError, match="steps 0 and 9 hold the very same tensors"):
            follow(snapshots, **OWN | options)


@pytest.mark.parametrize("factor", [np.nan, 0])
def test_a_dead_end_spoils_nothing_before_it(states, factor):
    dead = {name: x * factor if x.is_floating_point() else x for name, x in states[40].items()}
    every, model = states | {50: dead, 60: copy.deepcopy(dead)}, train()
    monitor = Monitor(model, p=P, inputs="a b", train=PAIRS)
    for step, state in every.items():
        model.load_state_dict(state)
        monitor(step)
    sound, timeline = follow(states, **OWN), follow(every, **OWN)
    assert_same(timeline, monitor.timeline())
    assert (timeline.key_step, timeline.key_frequencies, timeline.emerged) == (40, sound.key_frequencies, sound.emerged)
    for name, column in sound.history.items():
        np.testing.assert_array_equal(timeline.history[name][:-2], column, name)
    assert ("It diverges between steps 40 and 50" in str(timeline)) == np.isnan(factor)
    assert np.isnan(follow({0: dead}, **OWN).history["restricted_loss"]).all()


def test_memory_does_not_wait_for_a_collection(states):
    def peak(count):
        gc.collect(), gc.disable(), tracemalloc.start()
        try:
            follow(dict.fromkeys(range(count), "run/ckpt_40.pt"), progress=False, **OWN)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop(), gc.enable()

    peak(2)  # for the imports
    assert peak(24) - peak(4) < 20 * 10_000


def test_a_figure_of_late_snapshots_fills_its_axis():
    assert follow({step: perfect(P) for step in (900, 1000)}).figure().axes[0].get_xlim() == (895, 1005)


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
        (([1, 1], [1, 1], [0, 0]), [], "generalised already"),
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
