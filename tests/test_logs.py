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
from tests.logs import (
    BAD,
    BOTH,
    GOOD,
    HEADER,
    ROW,
    STEPS,
    L,
    M,
    S,
    X,
    Y,
    columns,
    curves,
    lines,
    outcomes,
    records,
    rows,
    write,
)


def assert_clean(log, steps=STEPS):
    _, train, test, *_ = curves()
    for series, values in ((log.train, train), (log.held_out, test)):
        np.testing.assert_array_equal(series.steps, steps)
        np.testing.assert_allclose(series.values, values, rtol=1e-6)
    assert log.diverged_at is None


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


def test_logs_and_columns_may_be_generators():
    for seed in (0, 1):
        write(columns(seed=seed), f"{seed}.json")
    report = audit_curves(Path().glob("*.json"), accept=iter(["grokked"]))
    assert report["curve.rate"].witness["accepted"] == 2
    assert outcomes(columns() | {"train_loss": iter([*L[:-3], *[np.nan] * 3])}) == {"run 1": "diverged"}
