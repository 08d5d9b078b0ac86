"""What a log cannot show, or says only in passing, makes no run look better than it was."""

from pathlib import Path

import numpy as np
import pytest

from grokcheck import InputError, audit_curves
from grokcheck.readers.logs import read_log, read_logs
from tests.logs import BAD, COLLAPSED, HEADER, ROW, M, S, Y, columns, lines, outcomes, records, rows, write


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


PRINTED = "step {s} train_acc={x} test_acc={y}"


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


@pytest.mark.parametrize(("row", "empty"), [("{s},{x},", "test_acc"), ("{s},,{y}", "train_acc")])
def test_an_empty_column_is_named(row, empty):
    with pytest.raises(InputError, match=f"'{empty}' holds no number"):
        read_logs(write("step,train_acc,test_acc\n" + lines(row)))


def test_a_gap_in_the_log_is_not_called_no_delay():
    log = {"step": [0, 500, 10500, 20000], "train_acc": [0, 1, 1, 1], "test_acc": [0, 0.03, 1, 1]}
    result = audit_curves(log)["curve.outcome"]
    assert (result.status, result.value) == ("fail", "unresolved")
    assert "a delay could hide between steps 500 and 10500" in result.message
    assert not audit_curves(log, accept="immediate")
    assert audit_curves(log, accept="immediate", min_rate=0)["curve.rate"].value == 0
    assert audit_curves(log, accept=["grokked", "immediate"])
    assert "no delay is shown" in audit_curves(log | {"step": [0, 500, 600, 700]})["curve.outcome"].message
