"""Each form of log gives the result of the clean one, or a refusal that names the cause."""

import gzip
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from grokcheck import InputError, audit_curves, check_project
from grokcheck.readers.logs import read_log, read_logs

STEPS = np.arange(0, 3001, 50)


def curves(seed=0, generalise=1500):
    """Steps, two accuracies and two losses, with noise of their own."""
    noise = np.random.default_rng(seed).uniform(0.01, 0.05, (2, len(STEPS)))
    train, test = np.where([STEPS >= 200, generalise <= STEPS], 1.0, noise).round(4)
    return STEPS, train, test, (4.6 * (1.0001 - train)).round(6), (4.6 * (1.0001 - test)).round(6)


def rows(**options):
    return list(zip(*(column.tolist() for column in curves(**options)), strict=True))


def columns(**options):
    names = ("step", "train_acc", "test_acc", "train_loss", "test_loss")
    return {name: column.tolist() for name, column in zip(names, curves(**options), strict=True)}


def records(**options):
    return [dict(zip(columns(), row, strict=True)) for row in rows(**options)]


def lines(form, of=None):
    fields = (dict(zip("sxylm", row, strict=True)) for row in (rows() if of is None else of))
    return "".join(form.format(**row, X=100 * row["x"], Y=100 * row["y"]) + "\n" for row in fields)


def write(content, name="log"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content))
    return name


def assert_clean(log, steps=STEPS):
    _, train, test, *_ = curves()
    for series, values in ((log.train, train), (log.held_out, test)):
        np.testing.assert_array_equal(series.steps, steps)
        np.testing.assert_allclose(series.values, values, rtol=1e-6)
    assert log.diverged_at is None


def outcomes(*logs, **options):
    return {x.subject: x.value for x in audit_curves(*logs, **options) if x.id == "curve.outcome"}


HEADER, ROW = "step,train_acc,test_acc,train_loss,test_loss\n", "{s},{x},{y},{l},{m}"
S, X, Y, L, M = columns().values()
TEXTS = {
    "keras": "epoch,accuracy,loss,val_accuracy,val_loss\n" + lines("{s},{x},{l},{y},{m}"),
    "lightning": "epoch,step,train_acc_step,train_acc_epoch,val_acc\n" + lines("0,{s},0.5,,\n0,{s},,,{y}\n0,{s},,{x},"),
    "full before batch": "step,train_accuracy,full_train_acc,val_accuracy\n" + lines("{s},1,{x},{y}"),
    "wandb export": '"Step","run-1 - _step","run-1 - train/acc","run-1 - train/acc__MIN","run-1 - test/acc"\n'
    + lines('"{s}","7","{x}","0","{y}"'),
    "wandb history": "_step,epoch,train/acc,val/acc\n" + lines("{s}1,{s},{x},{y}"),
    "statistics beside": "step,train_acc,test_acc,best_test_acc,log_train_loss\n" + lines("{s},{x},{y},1,-3"),
    "tags": "wall_time,step,tag,value\n" + lines("1,{s},acc/train,{x}\n1,{s},lr,0.1\n1,{s},acc/test,{y}"),
    "split and metric": "step,split,metric,value\n" + lines("{s},train,acc,{x}\n{s},val,acc,{y}\n{s},val,loss,{m}"),
    "one split then the other": "step,train_acc,val_acc\n" + lines("{s},{x},") + lines("{s},,{y}"),
    "a suffix on both": "t,train_token_acc,test_token_acc,train_loss,test_loss\n" + lines(ROW),
    "step within epoch": "epoch,step,train_acc,test_acc\n"
    + "".join(f"{s},{s % 3},{x},{y}\n" for s, x, y, *_ in rows()),
    "a schedule and a phase": "step,lr,phase,train_acc,test_acc\n" + lines("{s},{x},p{y:.0f},{x},{y}"),
    "sorted as text": HEADER + lines(ROW, sorted(rows(), key=lambda row: str(row[0]))),
    "shuffled": HEADER + lines(ROW, [rows()[at] for at in np.random.default_rng(0).permutation(len(S))]),
    "resumed": HEADER + lines(ROW, rows()[:10] + rows(seed=5)[10:20]) + HEADER + lines(ROW, rows()[10:]),
    "written twice": HEADER + lines(ROW) * 2,
    "restarted": HEADER + lines(ROW, rows()[:20]) + lines(ROW),
    "aligned": "Device: cuda\nEpoch   Train Acc   Val Acc\n-----\n"
    + lines("{s:>6} {X:.2f}%   {Y:.2f}%")
    + "Done in 3 s",
    "markdown": "| step | train acc | test acc |\n|---|---|---|\n" + lines("| {s} | {x} | {y} |"),
    "key=value": "[setup] p=97 seed=0 train=12 test=9\n" + lines("[log] step={s:,} train_acc={x} test_acc={y} T=9,000"),
    "a logger's prefix": lines("2024-05-01 10:00:01,123 - __main__ - INFO - step {s} | train/acc {x} | val/acc {y}"),
    "prose": lines("Epoch [{s}/3000], Train Loss: {l}, Train Acc: {X:.2f}%, Val Loss: {m}, Val Acc: {Y:.2f}%"),
    "said once": lines("epoch {s}: train loss {l}, acc {x} | test loss {m}, acc {y}"),
    "headings": lines("Iter {s} | Train: loss={l} acc={x} | Test: loss={m} acc={y}"),
    "quantity first": lines("\x1b[32mstep {s}\x1b[0m loss: train {l} test {m}  acc: train {x} test {y}"),
    "several lines": lines("Epoch {s}/3000\n  Train accuracy: {x}\n  Test accuracy: {y}") + "Best test accuracy: 0.3\n",
    "headings above": lines("Epoch {s}\nTrain:\n  loss: {l}\n  acc: {x}\nTest:\n  loss: {m}\n  acc: {y}"),
    "a quantity above": lines("Epoch {s}\n== Accuracy ==\n  train: {x}\n  test: {y}"),
    "hard spaces": lines("step\xa0{s} train_acc={x} test_acc={y}"),
    "steps below": lines("train_acc={x} test_acc={y}\nEpoch {s} done"),
    "tensors in cells": "step,train_acc,test_acc\n" + lines("{s},\"tensor({x}, device='cuda:0')\",np.float64({y})"),
    "bare tensors": "step,train_acc,test_acc\n" + lines("{s},tensor({x}, device='cuda:0'),tensor([{y}], grad_fn=<M0>)"),
    "no last newline": HEADER + lines(ROW).rstrip(),
    "a remark": lines("step {s} train_acc={x} test_acc={y}").replace("\nstep 1550", " <- grokked\nstep 1550"),
    "two phases": lines("[warmup] step {s} train_acc={x} test_acc={y}", rows()[:4])
    + lines("[main] step {s} train_acc={x} test_acc={y}", rows()[4:]),
    "keras printed": lines("Epoch {s}/3000\n9/9 - 0s - 4ms/step - accuracy: {x} - loss: {l} - val_accuracy: {y}"),
    "dicts": lines("{{'step': {s}, 'train_acc': tensor({x}), 'eval_acc': np.float64({y})}}"),
    "progress bar": lines(" 10%|#   | {s}/3000 [00:01<00:09, 99.1it/s, train_acc={x}, val_acc={y}]"),
    "bracketed step": lines("[{s:>5}] tr_acc {x} te_acc {y}") + "test_acc=0.1\n",
    "a split for the line": lines("train | epoch {s} | loss {l} | acc {x}\n[valid] epoch {s} loss {m} acc {y}"),
    "in brackets": lines("epoch {s} train_loss {l} (acc {x}) test_loss {m} (acc {y})"),
    "two in one": lines("step {s} | loss (train/test) {l}/{m} | train/test acc: {x} / {y}"),
    "percent alone": lines("step {s} \u2502 train {X:.2f}% \u2502 test {Y:.2f}%"),
    "loss then percent": lines("Step {s}/3000 - Train: {l} ({X:.2f}%) - Val: {m} ({Y:.2f}%)"),
    "leading step": lines("{s}\tfinished train_acc={x}\ttest_acc={y}"),
    "metrics by row": "epoch,input_type,metric_name,value,layer\n"
    + lines("{s},train,accuracy,{x},\n{s},test,accuracy,{y},\n{s},all,norm,3,fc1\n{s},all,norm,3,fc2"),
    "a final test": "step,train_acc,val_acc,test_acc,loss\n" + lines("{s},{x},{y},,mse") + "3001,,,1,mse\n",
    "fenced json": f"Run 3\n```json\n{json.dumps(records())}\n```\n",
    "config then table": '{"p": 97}\n' + HEADER + lines(ROW),
    "a time in brackets": lines("[2024-05-01 10:00:01,123] step={s} train_acc={x} test_acc={y}"),
    "config then lines": '{\n "p": 97\n}\n' + lines("step={s} train_acc={x} test_acc={y}"),
    "json in a log": lines('INFO {{"step": {s}, "train_acc": {x}, "test_acc": {y}}}'),
}
TREES = {
    "rows under a key": {"config": {"epochs": 9, "freqs": [1, 2]}, "history": records(), "test_acc": 1.0},
    "columns under a key": {"result": {"log_steps": S, "train_accs": X, "val_accuracies": Y}, "checkpoint_epochs": [1]},
    "by split": {"epochs": S, "train": {"acc": X, "loss": L}, "test": {"acc": Y, "loss": M}},
    "by quantity": {"steps": S, "accuracy": {"train": X, "test": Y}},
    "own steps": {"train_steps": S, "train_acc": X, "eval_steps": S, "eval_acc": Y, "lr_steps": [1, 2]},
    "nested rows": [{"step": s, "train": {"acc": x}, "val": {"acc": y}, "w": [1, 2]} for s, x, y, *_ in rows()],
    "keyed by step": {str(s): {"train_acc": x, "test_acc": y} for s, x, y, *_ in rows()},
    "pairs": {"train_acc": list(zip(S, X, strict=True)), "test_acc": list(zip(S, Y, strict=True))},
    "values by step": {"train_acc": dict(zip(S, X, strict=True)), "test_acc": dict(zip(S, Y, strict=True))},
    "steps and values": {"train_acc": {"steps": S, "values": X}, "test_acc": {"steps": S, "values": Y}},
    "pandas": {name: dict(enumerate(column)) for name, column in columns().items()},
    "pandas split": {"columns": list(columns()), "data": rows()},
    "header row": [list(columns()), *rows()],
    "hugging face": {
        "log_history": [
            *(x for s, x, y, *_ in rows() for x in ({"step": s, "train_accuracy": x}, {"step": s, "eval_accuracy": y})),
            {"step": 3000, "train_loss": 0.2, "train_runtime": 9},
        ]
    },
    "settings and summary": [
        {"meta": {"seed": 0, "steps": 3000}},
        *records(),
        {"summary": {"seed": 0, "train_acc": 1, "test_acc": 1}},
    ],
    "snapshots beside": {"history": records(), "snapshots": records()[::2]},
}


@pytest.mark.parametrize("name", [*TEXTS, *TREES])
def test_forms(name):
    assert_clean(read_log(write((TEXTS | TREES)[name])))


def test_binary_files():
    import openpyxl
    import pyarrow.parquet

    tensors = {"model": {"w": torch.ones(3, 3)}, "epochs": S, "train_accs": list(torch.tensor(X)), "test_accs": Y}
    torch.save(tensors, "a.pt")
    Path("b.pkl").write_bytes(pickle.dumps(tensors))
    np.savez("c.npz", **columns())
    np.save("d.npy", columns())
    np.save("e.npy", np.array(rows(), [(name, float) for name in columns()]))
    Path("f.csv.gz").write_bytes(gzip.compress(TEXTS["keras"].encode()))
    Path("g.json.gz").write_bytes(gzip.compress(json.dumps(records()).encode()))
    pyarrow.parquet.write_table(pyarrow.table(columns()), "h.parquet")
    index = json.dumps({"index_columns": [{"kind": "range", "name": "step", "start": 0, "stop": 3001, "step": 50}]})
    pyarrow.parquet.write_table(pyarrow.table({"train_acc": X, "val_acc": Y}, metadata={"pandas": index}), "h2.parquet")
    book = openpyxl.Workbook()
    book.active.append(["notes"])
    sheet = book.create_sheet("log")
    for row in (["Run 3"], [], list(columns()), *rows()):
        sheet.append(row)
    book.save("i.xlsx")
    for file in sorted(Path().iterdir()):
        assert_clean(read_log(file))


def test_a_missing_extra_is_named(monkeypatch):
    Path("l.parquet").write_bytes(b"PAR1")
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(InputError, match=r"grokcheck\[tables\]"):
        read_log("l.parquet")


def test_tensorboard():
    from torch.utils.tensorboard import SummaryWriter

    for part, suffix in ((rows()[:30], ".0"), (rows()[20:], ".1")):
        with SummaryWriter("resumed", filename_suffix=suffix) as writer:
            for step, train, test, *_ in part:
                writer.add_scalar("Accuracy/train", train, step)
                writer.add_scalar("Accuracy/test", test, step, new_style=True)
                writer.add_text("note", "text", step)
    assert_clean(read_log("resumed"))
    for seed in (0, 1):
        with SummaryWriter(f"runs/seed{seed}") as writer:
            for step, train, test, *_ in rows(seed=seed, generalise=1500 + 9000 * seed):
                writer.add_scalars("acc", {"train": train, "val": test}, step)
    assert outcomes("runs") == {"runs:seed0": "grokked", "runs:seed1": "memorised"}
    file = min(Path("resumed").iterdir())
    assert read_log(file).last_step == S[29]
    file.write_bytes(file.read_bytes()[:-7])
    with pytest.raises(InputError, match="truncated"):
        read_log("resumed")


def test_an_offline_wandb_run(tmp_path):
    script = (
        "import json, wandb\n"
        "quiet = wandb.Settings(silent=True, console='off', x_disable_stats=True, x_disable_meta=True)\n"
        "with wandb.init(mode='offline', settings=quiet) as run:\n"
        "    for s, x, y, *_ in json.load(open('rows')):\n"
        "        run.log({'train/acc': x, 'val': {'acc': y}, 'note': 'long' * 500}, step=s)\n"
    )
    write(rows(), "rows")
    folders = {f"WANDB_{name}DIR": str(tmp_path) for name in ("", "CACHE_", "CONFIG_", "DATA_")}
    offline = os.environ | folders | {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    subprocess.run([sys.executable, "-c", script], env=offline, check=True)
    (file,) = Path("wandb").glob("offline-run-*/*.wandb")
    for source in (file, file.parent, "wandb"):
        assert_clean(read_log(source))
    file.write_bytes(file.read_bytes()[:50_000])
    with pytest.raises(InputError, match="truncated"):
        read_log(file)


def test_a_saved_run(grokked):
    saved, live = read_log(grokked.save("run.safetensors")), read_log(grokked)
    np.testing.assert_array_equal(saved.held_out.values, live.held_out.values)


def test_files_of_one_curve_each_are_joined():
    for seed in (0, 1):
        Path(f"seed{seed}").mkdir()
        for name in ("train_acc", "test_acc", "step"):
            np.save(f"seed{seed}/{name}.npy", columns(seed=seed, generalise=1500 + 9000 * seed)[name])
    assert_clean(read_log("seed0"))
    assert_clean(*read_logs("seed0/train_acc.npy", "seed0/test_acc.npy"), steps=np.arange(len(S)))
    assert list(outcomes(*sorted(Path().glob("seed*/*"))).values()) == ["grokked", "memorised"]
    pairs = {
        ("run1-tag-acc_train.csv", "run1-tag-acc_val.csv"): ("Wall time,Step,Value\n", "", "1.5,{s},"),
        ("train.csv", "test.csv"): ("step,acc\n", "", "{s},"),
        ("export_1.csv", "export_2.csv"): ("Step,sun-3 - train_acc\n", "Step,sun-3 - val_acc\n", "{s},"),
        ("train_acc.txt", "val_acc.txt"): ("", "", "{s} "),
    }
    for (first, second), (header, other, start) in pairs.items():
        given = write(header + lines(start + "{x}"), first), write((other or header) + lines(start + "{y}"), second)
        assert_clean(*read_logs(*given))
        with pytest.raises(InputError, match="notes"):
            read_logs(*given, write("step,lr\n1,2\n3,4\n", "notes.csv"))


def test_training_logged_at_every_step():
    log = read_log({"train_acc": np.arange(3001) >= 170, "eval_steps": S, "test_acc": Y})
    assert (log.train.first(0.99), log.held_out.first(0.99)) == (170, 1500)


GOOD, BAD = {"seed": 1}, {"seed": 2, "generalise": 9000}
BOTH = [row for pair in zip(rows(**GOOD), rows(**BAD), strict=True) for row in pair]
SEVERAL = {
    "seed=1 seed=2": "seed," + HEADER + lines("1," + ROW, rows(**GOOD)) + lines("2," + ROW, rows(**BAD)),
    "wd=1 wd=0": "wd," + HEADER + "".join(f"{1 - at % 2}," + lines(ROW, [row]) for at, row in enumerate(BOTH)),
    "run=a run=b": "run," + HEADER + lines("a," + ROW, rows(**GOOD)[::2]) + lines("b," + ROW, rows(**BAD)[1::2]),
    "1 2": HEADER + lines(ROW, rows(**GOOD)[::2] + rows(**BAD)[1::2]),
    "seed=3 seed=4": "".join(
        f"=== Seed {seed} ===\n" + lines("step {s} train_acc {x} test_acc {y}", rows(**run))
        for seed, run in ((3, GOOD), (4, BAD))
    ),
    "sun-1 sky-2": "Step,sun-1 - train_acc,sun-1 - test_acc,sky-2 - train_acc,sky-2 - test_acc\n"
    + "".join(f"{a[0]},{a[1]},{a[2]},{b[1]},{b[2]}\n" for a, b in zip(rows(**GOOD), rows(**BAD), strict=True)),
    "adam sgd": {"runs": {"adam": columns(**GOOD), "sgd": {"history": records(**BAD)}}},
    "seed=7 seed=8": [{"seed": 7, "test_acc": 1, "train_acc": 1, "log": records(**GOOD)}, {"seed": 8} | columns(**BAD)],
    "0 1": {"steps": S} | {name: [columns(**run)[name] for run in (GOOD, BAD)] for name in ("train_acc", "test_acc")},
    "muon lion": {"step": S}
    | {
        f"{name}_{key}": columns(**run)[key]
        for name, run in (("muon", GOOD), ("lion", BAD))
        for key in list(columns())[1:]
    },
}


@pytest.mark.parametrize("names", SEVERAL)
def test_each_of_several_runs_has_its_own_verdict(names):
    good, bad = names.split()
    file = write(SEVERAL[names])
    assert outcomes(file) == {f"log:{good}": "grokked", f"log:{bad}": "memorised"}
    assert audit_curves(file)["curve.rate"].value == 0.5
    assert audit_curves(file, run=good.split("=")[-1])
    assert not audit_curves(file, run=bad)
    with pytest.raises(InputError, match=f"no run 'other'; it holds {good}, {bad}"):
        audit_curves(file, run="other")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + lines(ROW, BOTH), "two values"),
        (HEADER + lines(ROW, rows(**GOOD) + rows(**BAD)[40:]), "does not resume"),
        ({"seed0": columns(), "seed1": {"step": S, "train_acc": X, "test_acc": []}}, "'seed1' lacks a curve"),
        ([{"seed": 0, "trace": records()}, {"seed": 1, "trace": []}], "'seed=1/trace' lacks a curve"),
        ("seed,step,train_acc,test_acc\n0,100,1,0.1\n1,200,1,0.2\n2,900,1,1\n", "a summary"),
        ("step,fit,score\n" + lines("{s},{x},{y}"), "among 'step', 'fit', 'score'; choose with --columns"),
        (lines("{s} {x} {y}"), "no header.*--columns 1,2,3"),
        ("samples,train_acc,test_acc\n" + lines("{s},{x},{y}"), "unless it is 'samples'"),
        ("step,train_acc,test_id_acc,train_loss,test_loss\n" + lines(ROW), "'test_id_acc'.*--columns"),
        ("step,train_acc_mean,test_acc_mean\n" + lines("{s},{x},{y}"), "--columns"),
        ("step,train_acc,test_acc,test_accuracy\n" + lines("{s},{x},{y},{x}"), "same quantity"),
        ({"train_acc": X, "test_acc": Y[::2]}, "no steps to line them up"),
        (HEADER + lines(ROW) + "3050,1.0,1.0,0.00046,0.", "line 63.*cut short"),
        (HEADER + lines(ROW) + "3050,1.0,1.0,0.00046,", "cut short"),
        (lines("step {s} train_acc={x:.4f} test_acc={y:.4f}") + "step 3050 train_acc=1.0000 test_acc=0.9", "cut short"),
        (HEADER + lines(ROW, rows() + rows()[10:31:10]), "too far apart for a resume"),
        (lines("step {s} train_acc={x} test_acc={y}") + "Final step 3050 test_acc=0.1\n", "line 62 gives a lower"),
        (lines("train_acc={x} test_acc={y}\nEpoch {s}"), "above it or below it"),
        (json.dumps(records())[:-40], "cut short"),
        ("step,train_acc,acc,train_loss,test_loss\n" + lines(ROW), "no held-out accuracy"),
        ({"train_loss": np.log(L).tolist(), "test_loss": np.log(M).tolist()}, "logarithm"),
        ("Traceback: out of memory\n", "not a training log"),
    ],
)
def test_refusals_say_what_to_do(content, message):
    with pytest.raises(InputError, match=message):
        audit_curves(write(content))


@pytest.mark.parametrize(
    ("content", "given"),
    [
        (lines("{y} {s} {x}"), "2,3,1"),
        ("0,1,2\n" + lines("{s},{x},{y}"), [1, 2, 3]),
        ("n,fit,score\n" + lines("{s},{x},{y}"), "n,fit,score"),
        ("步,训练,测试\n" + lines("{s},{x},{y}"), "步,训练,测试"),
        ("n,fit,score\n" + lines("{s},{x},{y}"), "1,2,3"),
        (lines("step {s} train {x} test {y}"), "step,train,test"),
        (lines("step {s} acc {x}/{y}"), "step,acc,acc #2"),
        ({"a": {"x": S, "y": X}, "b": {"y": Y}}, "a.x,a.y,b/y"),
        ({"out": [{"n": s, "in": {"top": x}, "ood": y} for s, x, y, *_ in rows()]}, "out.n,in.top,ood"),
        ([S, X, Y], "1,2,3"),
        (rows(), "1,2,3,4,5"),
    ],
)
def test_columns_settle_anything_else(content, given):
    assert_clean(read_log(write(content), columns=given))
    with pytest.raises(InputError, match="no column 'other'; it holds"):
        read_log("log", columns="1,other,2")


def test_options_are_flags_and_project_keys(cli):
    write("n,seed,fit,score\n" + lines("{s},1,{x},{Y:.0f}e-3") + lines("{s},2,{x},{y}").replace("1.0\n", "0.8\n"))
    options = "--columns", "n,fit,score", "--run", 2
    assert [cli("audit-curves", "log", *options, *more).status for more in ((), ("--threshold", 0.8))] == [1, 0]
    entry = '[[tool.grokcheck.curves]]\nfiles = ["log"]\ncolumns = ["n", 3, "score"]\nrun = 2\nthreshold = 0.8\n'
    assert check_project(write(entry, "pyproject.toml"))


@pytest.mark.parametrize(
    ("tail", "outcome"),
    [
        (["nan,nan,nan,nan"] * 90, "diverged"),
        (["nan,nan,nan,nan"], "diverged"),
        ([",,,"], "diverged"),
        (["1,1,nan,0.1"], "diverged"),
        (["1,1,inf,inf"], "diverged"),
        (["0.01,0.01,,"] * 3, "diverged"),
        (["1,nan,0.1,0.1"] * 3, "diverged"),
        (["1,,0.1,"], "grokked"),
        ([",1,,0.1"], "grokked"),
        (["1,1,nan,nan", "1,1,0.1,0.1"], "grokked"),
    ],
)
def test_a_log_that_goes_nan_has_diverged(tail, outcome):
    text = HEADER + lines(ROW) + "".join(f"{3001 + at},{cells}\n" for at, cells in enumerate(tail))
    report = audit_curves(write(text))
    assert (report["curve.outcome"].value, report.passed) == (outcome, outcome == "grokked")


def test_nan_in_other_forms_and_as_a_filler():
    printed = lines("step {s} loss {l} train_acc {x} test_acc {y}") + "step 3001 loss nan train_acc 1 test_acc 1\n"
    assert outcomes(write(printed)) == {"log": "diverged"}
    assert outcomes(write([*records(), {"step": 3001, "train_loss": float("nan")}])) == {"log": "diverged"}
    sparse = columns() | {"test_acc": np.where(np.arange(len(S)) % 7, np.nan, Y)}
    assert outcomes(sparse) == {"run 1": "grokked"}


def test_one_run_is_never_counted_twice():
    original = write(HEADER + lines(ROW), "a.csv")
    np.savez("no-steps.npz", train_acc=np.float32(X), test_acc=np.float32(Y))
    same = [
        write(HEADER + lines(ROW), "copy.csv"),
        write(records(), "rows.json"),
        write(HEADER + lines(ROW, rows()[:3]), "start.csv"),
        write(HEADER + lines(ROW, rows()[20:]), "end.csv"),
        write(HEADER + lines(ROW, rows()[::3]), "thinned.csv"),
        write(lines("step {s} train_acc {X:.1f}% test_acc {Y:.1f}%"), "rounded.log"),
        write("seed," + HEADER + lines("5," + ROW), "labelled.csv"),
        "no-steps.npz",
        columns(),
    ]
    for copy in same:
        with pytest.raises(InputError, match=r"a\.csv and .* would count one run twice"):
            audit_curves(original, columns(seed=9), copy)
    for twice in ([same[-1]] * 2, [write({"seed0": columns(), "seed1": columns()})]):
        with pytest.raises(InputError, match="twice"):
            audit_curves(*twice)


def test_coarse_repeats_in_one_file_do_not_make_a_rate():
    coarse = {"step": [0, 10, 100, 1000], "train_acc": [0, 1, 1, 1], "test_acc": [0, 0, 0.1, 1]}
    assert outcomes(write([coarse] * 6)) == {"log": "grokked"}
    with pytest.raises(InputError, match="twice"):
        audit_curves(write([coarse, {name: column[:3] for name, column in coarse.items()}]))


def test_runs_that_only_look_alike_are_kept():
    coarse = {"step": [0, 10, 100, 1000], "train_acc": [0, 1, 1, 1], "test_acc": [0, 0, 0.1, 1]}
    forked = [*records()[:25], *records(seed=1)[25:]]
    for alike in (
        [columns(seed=seed) for seed in range(40)],
        [records(), forked],
        [coarse, coarse | {"step": [0, 10, 100, 2000]}, coarse | {"test_acc": [0, 0, 0.1001, 1]}],
        [coarse | {"train_loss": [4, 1, 0.1, x]} for x in (0.01, 0.011)],
        [coarse | {"seed": [seed] * 4} for seed in range(3)],
    ):
        assert audit_curves(*alike)["curve.rate"].witness["runs"] == len(alike)


def test_losses_alone_are_labelled_as_that():
    only = {name: columns()[name] for name in ("step", "train_loss", "test_loss")}
    report = audit_curves(only)
    assert [report[f"curve.{x}"].value for x in ("outcome", "fit-step", "generalise-step")] == ["grokked", 200, 1500]
    assert "losses alone" in report["curve.outcome"].message
    assert outcomes(only | {"test_loss": columns(**BAD)["test_loss"]}) == {"run 1": "memorised"}
    assert outcomes(only | {"train_loss": np.full(len(S), 1 / 97), "test_loss": np.full(len(S), 1 / 97)}) == {
        "run 1": "unfitted"
    }
    near_zero_output = only | {"test_loss": np.maximum(M, 1 / 97)}
    unshown = audit_curves(near_zero_output, p=97)
    assert (unshown.exit_status, unshown["curve.outcome"].message[:23]) == (1, "not shown to be grokked")
    assert "judged on training loss" in audit_curves(only | {"eval_accuracy": Y})["curve.outcome"].message


def test_public_logs_from_the_command_line(public, cli):
    for entry in json.loads((public / "logs/index.json").read_text())["logs"]:
        flags = ("--columns", "1,2,3") if "--columns" in entry["form"] else ()
        done = cli("audit-curves", public / "logs" / entry["file"], *flags, "--json", "r.json")
        assert done.status == (entry["outcome"] != "grokked"), done.err
        found = {result["id"]: result["value"] for result in json.loads(Path("r.json").read_text())["results"]}
        expected = [entry[key] for key in ("outcome", "fit_step", "generalise_step")]
        assert [found[f"curve.{name}"] for name in ("outcome", "fit-step", "generalise-step")] == expected, entry[
            "file"
        ]


def test_a_report_draws_each_run_of_losses_alone(cli):
    only = ("step", "train_loss", "test_loss")
    write({f"seed{seed}": {name: columns(seed=seed)[name] for name in only} for seed in (0, 1)})
    assert cli("audit-curves", "log", "--report", "r.tex").status == 0
    assert Path("r.tex").read_text().count("The logged curves") == 2


SHORT = "step,train_acc,test_acc\n0,0,0\n100,1,.1\n200,1,.3\n300,1,1\n"


@pytest.mark.parametrize(
    ("tail", "outcome"),
    [
        ("400,1,nan\n", "diverged"),
        ("400,1,\n", "diverged"),
        ("400,nan,1\n", "diverged"),
        ("nan,nan,nan\n", "diverged"),
        ("nan,nan,nan\n" * 2, "diverged"),
        ("350,1,nan\n", "grokked"),
        (",,\n" * 2, "grokked"),
    ],
)
def test_an_evaluation_that_was_due_is_missed(tail, outcome):
    assert outcomes(write(SHORT + tail)) == {"log": outcome}


@pytest.mark.parametrize("header", ["train_acc,test_acc\n", "# train_acc,test_acc\n"])
def test_two_logs_with_no_steps_are_not_read_as_one(header):
    with pytest.raises(InputError, match="line 6 repeats the header"):
        audit_curves(write(header + "0,0\n1,.1\n1,.1\n1,.1\n" + header + "0,0\n1,1\n"))
    assert audit_curves(write(header * 2 + "0,0\n1,.1\n1,.1\n1,1\n" + header))


@pytest.mark.parametrize("form", ["%.6g", "%.4g", "%.3g", "%.2e", "%.4f", "%.18e"])
@pytest.mark.parametrize("width", [3, 5])
def test_an_export_of_a_run_is_that_run(grokked, form, width):
    names = ["step", "train_acc", "test_acc", "train_loss", "test_loss"][:width]
    table = np.transpose([grokked.history[name] for name in names])
    moved = [np.c_[steps, table[:, 1:]] for steps in (table[:, 0] + 1, table[:, 0] // 10)]
    thinned = [x[start::3] for x in (table, *moved) for start in (0, 2)] if width == 5 or form == "%.6g" else []
    for copy in (table, *moved, *thinned):
        np.savetxt("copy.csv", copy, form, ",", header=",".join(names))
        with pytest.raises(InputError, match="one run twice"):
            audit_curves(grokked, "copy.csv")


def test_seeds_logged_at_other_intervals_are_other_runs():
    logs = [records(seed=seed)[:: 1 + seed % 3] for seed in range(30)]
    assert audit_curves(*logs)["curve.rate"].witness["runs"] == 30


def test_logs_and_columns_may_be_generators():
    for seed in (0, 1):
        write(columns(seed=seed), f"{seed}.json")
    report = audit_curves(Path().glob("*.json"), accept=iter(["grokked"]))
    assert report["curve.rate"].witness["accepted"] == 2
    assert outcomes(columns() | {"train_loss": iter([*L[:-3], *[np.nan] * 3])}) == {"run 1": "diverged"}


def test_a_runs_modulus_is_its_own(grokked):
    assert audit_curves(grokked, p=23)
    with pytest.raises(InputError, match="p = 23, not 7"):
        audit_curves(grokked.save("run.safetensors"), p=7)


PRINTED = "step {s} train_acc={x} test_acc={y}"
COLLAPSED = rows()[:50] + [(s, x, 0.1, *losses) for s, x, _, *losses in rows()[50:]]


@pytest.mark.parametrize(
    ("logged", "closing", "outcome"),
    [
        (COLLAPSED, "Grokked at step 1500 (train_acc=1.000, test_acc=1.000)", "collapsed"),
        (rows(), "Memorized at step 200 (train_acc=1.000, test_acc=0.020)", "grokked"),
        (rows(), "Grokking at step 1500 (test_acc=1.000)\nMemorization at step 200 (train_acc=1.000)", "grokked"),
        (rows(**BAD), "Stopped at step 3001: did not reach test_acc 0.99", "memorised"),
        (rows(**BAD), "step 3001: test_acc 0.99 was not reached", "memorised"),
        (rows(**BAD), "step 3001: test_acc >= 0.99", "memorised"),
    ],
)
def test_prose_is_no_measurement(logged, closing, outcome):
    result = audit_curves(write(lines(PRINTED, logged) + closing + "\n"))["curve.outcome"]
    assert result.value == outcome
    assert "regular lines: line 62" in result.message
    assert [series.steps.tolist() for series in read_log("log").curves[:2]] == [S, S]


def test_nan_counts_in_any_wording():
    assert outcomes(write(lines(PRINTED) + "Gave up at step 3050: train_acc=nan test_acc=nan\n")) == {"log": "diverged"}


@pytest.mark.parametrize(
    ("again", "outcome", "note"),
    [
        (rows()[30:31], "collapsed", "a lone row for step 1500, after step 3000"),
        (rows()[30:40], "grokked", "resumed at step 1500: the earlier rows from there to step 3000 are dropped"),
    ],
)
def test_rows_that_do_not_count_are_reported(again, outcome, note):
    result = audit_curves(write(HEADER + lines(ROW, COLLAPSED + again)))["curve.outcome"]
    assert result.value == outcome
    assert note in result.message


@pytest.mark.parametrize(
    "content",
    [
        "epoch,train_loss,val_loss,accuracy\n" + lines("{s},{l},{m},{y}"),
        lines("Epoch {s}, Train Loss: {l}, Val Loss: {m}, Accuracy: {Y:.2f}%"),
    ],
)
def test_an_accuracy_of_no_split_is_asked_about(content, cli):
    assert "may be training or held-out accuracy; choose with --columns" in cli("audit-curves", write(content)).err
    done = cli("audit-curves", "log", "--columns", "epoch,train_loss,accuracy")
    assert done.status == 0
    assert done.out.lower().replace("_", " ").startswith("columns accuracy, train loss")


def test_one_final_accuracy_is_no_training_curve():
    with pytest.raises(InputError, match="no held-out accuracy"):
        read_logs(write("step,accuracy,test_loss\n0,,3\n10,,1\n20,0.9,0.01\n"))


def test_a_gap_in_the_log_is_not_called_no_delay():
    log = {"step": [0, 500, 10500, 20000], "train_acc": [0, 1, 1, 1], "test_acc": [0, 0.03, 1, 1]}
    result = audit_curves(log)["curve.outcome"]
    assert (result.status, result.value) == ("fail", "unresolved")
    assert "a delay could hide between steps 500 and 10500" in result.message
    assert not audit_curves(log, accept="immediate")
    assert audit_curves(log, accept="immediate", min_rate=0)["curve.rate"].value == 0
    assert audit_curves(log, accept=["grokked", "immediate"])
    assert "no delay is shown" in audit_curves(log | {"step": [0, 500, 600, 700]})["curve.outcome"].message
