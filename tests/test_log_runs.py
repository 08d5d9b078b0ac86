"""Each run in some logs is counted once: none is lost, and none is counted twice."""

import numpy as np
import pytest

from grokcheck import InputError, audit_curves
from tests.logs import BAD, BOTH, COLLAPSED, GOOD, HEADER, ROW, S, X, Y, columns, lines, outcomes, records, rows, write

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


def test_a_runs_modulus_is_its_own(grokked):
    assert audit_curves(grokked, p=23)
    with pytest.raises(InputError, match="p = 23, not 7"):
        audit_curves(grokked.save("run.safetensors"), p=7)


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
