import json
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats

from grokcheck import InputError, audit_curves, audit_data, check
from grokcheck.readers import sheets
from grokcheck.statistics.rates import error_bound, exact_interval
from tests.helpers import dataset, failed, log, perfect


def values(report):
    return [(result.id, result.status, result.value) for result in report]


def as_text(header, rows, delimiter=","):
    return "\n".join(delimiter.join(map(str, row)) for row in [*([header] if header else []), *rows]) + "\n"


SAVED_AS = {
    "plain": lambda text: text,
    "semicolons": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", "  "),
    "padded": lambda text: text.replace(",", " , "),
    "upper case": str.upper,
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n,,\n\n"),
    "title": lambda text: "Experiment 3, seed 1\n\n" + text,
    "quoted": lambda text: '"' + text.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "index column": lambda text: "".join(f"{i or ''},{line}\n" for i, line in enumerate(text.splitlines())),
    "trailing delimiter": lambda text: text.replace("\n", ",\n"),
    "comments": lambda text: "# " + text + "# done\n",
}


def test_clean_data_passes_and_twins_are_only_reported():
    train, test = dataset()
    report = audit_data(train, test, p=11)
    assert {result.status for result in report} == {"pass"}
    seen = {(a, b) for a, b, _ in train}
    assert report["data.twins"].value == np.mean([(b, a) in seen for a, b, _ in test]) > 0.3
    assert failed(audit_data(train, test, p=11, limits={"data.twins": 0.3})) == {"data.twins"}
    assert audit_data(train, p=11)["data.overlap"].status == "skip"


@pytest.mark.parametrize("name", SAVED_AS)
def test_data_as_people_save_it(name):
    train, test = dataset()
    train[3, 2] = (train[3, 2] + 1) % 11
    Path("d.csv").write_text(SAVED_AS[name](as_text(["label", "a", "b"], train[:, [2, 0, 1]])), newline="")
    assert values(audit_data("d.csv", test, p=11)) == values(audit_data(train, test, p=11))


def test_data_in_other_containers(cli):
    train, test = dataset()
    tensor = torch.tensor(train)
    Path("bare.tsv").write_text(as_text(None, train, "\t"))
    Path("xyz.csv").write_text(as_text("xyz", train * 1.0))
    Path("d.json").write_text(json.dumps(train.tolist()))
    np.save("d.npy", train.astype(np.uint8))
    np.savez("d.npz", b=train[:, 1], a=train[:, 0], labels=train[:, 2])
    for index, content in enumerate(
        [tensor, train.tolist(), (tensor[:, :2], tensor[:, 2]), {"x": tensor[:, :2], "y": tensor[:, 2]}]
    ):
        torch.save(content, f"{index}.pt")
    for file in list(Path().iterdir()):
        assert values(audit_data(file, test, p=11)) == values(audit_data(train, test, p=11)), file
    assert audit_data(list(train[:3]), p=11)
    assert cli("audit-data", "d.npy", "0.pt", "--p", 11).status == 1
    assert cli("audit-data", "d.npy", "--p", 11).status == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,label\n", "no rows"),
        ("a,b\n1,2\n", "three columns"),
        ("u,v,w\n1,2,3\n", "no columns a, b and label"),
        ("a,b,label\n1,2,3\n1,x,3\n", "line 3: 'x'"),
        ("a,b,label\n1,2,3\n#DIV/0!,2,3\n", "line 3: '#DIV"),
        ("a,b,label\n1,2,3\n1,2\n", "line 3 has 2 cells"),
        ("a,b,label\n1,2,3,4\n", "line 2 has 4 cells"),
        ("a,b,label\n1,2,\n", "row 1 has an empty"),
        ("a,b,label\n1,2,2.5\n", "fractional"),
        ("a,b,a,label\n1,2,3,3\n", "two columns"),
        ("1,x,3\n1,2,3\n", "no columns"),
        ("a,b,label\n1,2,3\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_unreadable_data(text, message):
    Path("d.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    with pytest.raises(InputError, match=message):
        audit_data("d.csv", p=11)


def test_size_limits(monkeypatch):
    torch.save(torch.zeros(1, 3, dtype=torch.int64).expand(10**11, 3), "d.pt")
    Path("d.csv").write_text(as_text("abc", dataset()[0]))
    monkeypatch.setattr(sheets, "MAX_ROWS", 10)
    for call in (lambda: audit_data("d.pt", p=11), lambda: audit_data("d.csv", p=11), lambda: audit_curves("d.csv")):
        with pytest.raises(InputError, match="over the limit"):
            call()


@pytest.mark.parametrize(
    ("actual", "declared", "failures"),
    [
        (0.1, 0.1, set()),
        (0.1, 0, {"labels", "corruption"}),
        (0.2, 0.1, {"labels", "corruption"}),
        (0.05, 0.1, {"corruption"}),
    ],
)
def test_corruption_against_a_declared_share(actual, declared, failures):
    train, test = dataset(53)
    count = round(actual * len(train))
    train[:count, 2] = (train[:count, 2] + 1) % 53
    report = audit_data(train, test, p=53, corruption=declared)
    assert failed(report) == {f"data.{name}" for name in failures}
    assert (report["data.corruption"].value, report["data.labels"].value) == (count / len(train), 1 - count / 53**2)


def test_declared_corruption_does_not_excuse_a_test_label():
    train, test = dataset(53)
    train[:168, 2], test[0, 2] = (train[:168, 2] + 1) % 53, (test[0, 2] + 1) % 53
    assert failed(audit_data(train, test, p=53, corruption=0.1)) == {"data.labels"}


@pytest.mark.parametrize(
    ("row", "op", "failures"),
    [
        ([3, 0, 0], "a/b", {"domain"}),
        ([-11, 0, 0], "a+b", {"range"}),
        ([0, 11, 0], "a+b", {"range"}),
        ([5, 6, 11], "a+b", {"range", "labels", "corruption"}),
    ],
)
def test_one_bad_row(row, op, failures):
    report = audit_data([[1, 1, 1 if "/" in op else 2], row], p=11, op=op)
    assert failed(report) == {f"data.{name}" for name in failures}
    assert report.failures[-1].witness == [{"split": "train", "row": row}]


@pytest.mark.parametrize(
    ("curve", "outcome"),
    [
        (log(), "grokked"),
        (log(fit=100, generalise=200), "grokked"),
        (log(fit=100, generalise=200, every=100), "unresolved"),
        (log(fit=100, generalise=9000, end=20000, every=10000), "unresolved"),
        (log(fit=9900, generalise=9900, end=20000, every=2000), "immediate"),
        (log(fit=100, generalise=100, end=20000, every=1000), "immediate"),
        (log(test_acc=np.r_[np.full(20, np.nan), np.ones(21)]), "unresolved"),
        (log(fit=1000, generalise=1450), "immediate"),
        (log(fit=1000, generalise=1500), "grokked"),
        (log(fit=6400, generalise=12780, end=13000, every=20), "grokked"),
        (log(fit=100, generalise=100), "immediate"),
        (log(fit=10**9), "immediate"),
        (log(test_acc=np.linspace(0.95, 1, 41)), "immediate"),
        (log(generalise=10**9), "memorised"),
        (log(test_acc=np.linspace(0, 0.989, 41)), "partial"),
        (log(test_acc=np.linspace(0, 0.9, 41)), "partial"),
        (log(test_acc=np.linspace(0, 0.899, 41)), "memorised"),
        (log(fit=10**9, generalise=10**9), "unfitted"),
        (log(test_acc=np.r_[log()["test_acc"][:-1], 0.89]), "collapsed"),
        (log(test_acc=np.r_[log()["test_acc"][:-1], 0.9]), "grokked"),
    ],
)
def test_outcomes(curve, outcome):
    report = audit_curves(curve)
    assert (report["curve.outcome"].value, report.passed) == (outcome, outcome == "grokked")
    assert audit_curves(curve, accept=[outcome])


def test_a_threshold_for_noisy_labels():
    noisy = log(train_acc=0.82 * log()["train_acc"], test_acc=0.81 * log()["test_acc"])
    outcomes = [audit_curves(noisy, threshold=x)["curve.outcome"].value for x in (0.99, 0.82, 0.8)]
    assert outcomes == ["unfitted", "memorised", "grokked"]
    with pytest.raises(InputError, match="threshold must be"):
        audit_curves(noisy, threshold=80)


def test_steps_delay_and_their_limits(grokked):
    report = audit_curves(log())
    assert [report[f"curve.{x}"].value for x in ("fit-step", "generalise-step", "delay")] == [100, 1000, 900]
    assert report["curve.generalise-step"].witness == {"interval": 50}
    met = {"curve.fit-step": 100, "curve.generalise-step": 1000, "curve.delay": 900}
    assert audit_curves(log(), limits=met)
    missed = {"curve.fit-step": 99, "curve.generalise-step": 999, "curve.delay": 901}
    assert failed(audit_curves(log(), limits=missed)) == set(missed)
    assert "curve.generalise-step" in failed(audit_curves(log(end=500), limits=met))
    assert audit_curves(grokked)


def test_a_log_that_ends_in_nan_does_not_pass():
    report = audit_curves(log(test_acc=np.r_[log()["test_acc"][:-2], np.nan, np.nan]))
    assert (report["curve.outcome"].value, failed(report)) == ("diverged", {"curve.outcome", "curve.complete"})
    assert not audit_curves(log(test_acc=np.r_[log()["test_acc"][:-1], np.nan]))


@pytest.mark.parametrize("name", SAVED_AS)
def test_logs_as_people_save_them(name):
    curve = log(train_loss=np.linspace(2, 0, 41))
    Path("l.csv").write_text(SAVED_AS[name](as_text(curve, zip(*curve.values(), strict=True))), newline="")
    assert values(audit_curves("l.csv")) == values(audit_curves(curve))


def test_other_forms_of_log():
    rows = [(int(s), float(x), float(y)) for s, x, y in zip(*log().values(), strict=True)]
    long = [(s, split, x) for s, *both in rows for split, x in zip(("train", "valid"), both, strict=True)]
    forms = [
        as_text(["epoch", "Train Accuracy (%)", "val/acc"], [(s, 100 * x, 100 * y) for s, x, y in rows]),
        as_text(["Step", "acc_train", "testAcc", "note"], [(s, f"{x:.0%}", f"{y:.1%}", "ok") for s, x, y in rows]),
        as_text(["step", "train_acc", "test_acc"], [(f'"{s:,}"', x, y) for s, x, y in reversed(rows)]),
        as_text(["step", "train_acc", "test_acc"], [(f"{s:,}".replace(",", "."), x, y) for s, x, y in rows], ";"),
        as_text(["step", "train_acc", "test_acc"], [r for s, x, y in rows for r in ((s, x, ""), (s, "NaN", y))]),
        as_text(["step", "split", "accuracy"], long),
        '# run 3\n{"config": {"p": 7}}\n'
        + "\n\n".join(json.dumps({"step": s, "split": w, "acc": x}) for s, w, x in long),
        json.dumps([{"step": s, "train_acc": x, "test_acc": y} for s, x, y in rows], indent=1),
        json.dumps({name: column.tolist() for name, column in log().items()}),
    ]
    for text in forms:
        Path("log").write_text(text)
        assert values(audit_curves("log")) == values(audit_curves(log())), text[:200]


@pytest.mark.parametrize(
    ("curve", "message"),
    [
        (log(val_acc=log()["train_acc"]), "--held-out"),
        (log(train_acc=100 * log()["train_acc"]), "percent"),
        (log(test_acc=1000 * log()["test_acc"], train_acc=np.full(41, 50)), "from 0 to 100"),
        (log(step=np.arange(41) // 3), "two values"),
        (log(test_acc=np.full(41, np.nan)), "no held-out accuracy"),
        (log(test_acc=[1.0]), "has 1 values"),
        (3, "a log is"),
    ],
)
def test_an_ambiguous_log_is_refused(curve, message):
    with pytest.raises(InputError, match=message):
        audit_curves(curve)


def test_the_user_settles_an_ambiguity():
    both = log(val_acc=log()["train_acc"])
    assert [audit_curves(both, held_out=x)["curve.outcome"].value for x in ("test", "val")] == ["grokked", "immediate"]
    assert audit_curves(log(), percent=True)["curve.outcome"].value == "unfitted"


@pytest.mark.parametrize("trials", [1, 2, 5, 8, 40, 2000, 131_072])
def test_the_bounds_on_a_share_are_scipys(trials):
    for count in {0, 1, trials // 3, trials // 2, trials - 1, trials}:
        low = stats.beta.ppf(0.025, count, trials - count + 1) if count else 0
        high, one_sided = stats.beta.ppf([0.975, 0.95], count + 1, trials - count) if count < trials else (1, 1)
        found = (*exact_interval(count, trials), error_bound(count, trials))
        assert found == pytest.approx((low, high, one_sided), rel=1e-8)


def test_a_log_counts_once(cli):
    Path("l.csv").write_text(as_text(log(), zip(*log().values(), strict=True)))
    assert cli("audit-curves", "l.csv").status == 0
    assert cli("audit-curves", "l.csv", "--accept", "immediate,memorised").status == 1
    assert cli("audit-curves", "l.csv", "--min-rate", 0.5).status == 1
    assert "twice" in cli("audit-curves", "l.csv", "./l.csv").err


def test_pairs_are_compared_whole_and_modulo_p():
    train = [(1, 2, 3), (2, 1, 3), (0, 5, 5), (4, 4, 8)]
    report = audit_data(
        train, [(1, 13, 3), (5, 0, 5), (4, 4, 8), (1, 3, 4), (3, 3, 6)], p=11, limits={"data.twins": 0.4}
    )
    assert [report[f"data.{name}"].value for name in ("overlap", "duplicates", "twins")] == [2, 0, 0.4]
    assert report["data.twins"].status == "pass"
    assert report["data.overlap"].witness[0] == {"split": "test", "row": [1, 13, 3]}


def test_the_range_of_declared_corruption_is_binomial():
    rows = np.tile([1, 1, 2], (2000, 1))
    low, high = stats.binom.interval(0.999, 2000, 0.2 * 4 / 5)[0], stats.binom.interval(0.999, 2000, 0.2)[1]
    for count, status in ((low - 1, "fail"), (low, "pass"), (high, "pass"), (high + 1, "fail")):
        rows[:, 2] = np.where(np.arange(2000) < count, 3, 2)
        assert audit_data(rows, p=5, corruption=0.2)["data.corruption"].status == status


def test_data_that_is_nowhere_defined_fails_and_does_not_crash():
    report = audit_data([(1, 0, 0)], p=5, op="a/b")
    assert (failed(report), report.exit_status) == ({"data.labels", "data.domain"}, 1)


def test_overlap_is_not_also_counted_as_a_duplicate():
    assert failed(audit_data([(0, 0, 0)], [(0, 0, 0)], p=5)) == {"data.overlap"}


def test_ninety_percent_is_neither_waiting_nor_a_dip():
    assert audit_curves(log(test_acc=np.r_[np.full(20, 0.9), np.ones(21)]))["curve.outcome"].value == "immediate"
    for tail, dips in (([0.9, 1], 0), ([0.5, 0.9], 1), ([1, 1], 0)):
        assert audit_curves(log(test_acc=np.r_[log()["test_acc"][:-2], tail]))["curve.dips"].value == dips


@pytest.mark.parametrize(
    ("loss", "accuracy", "p", "stuck"),
    [
        ([9, 8, 7, 1 / 97, 1 / 97], 0.01, None, True),
        ([1 / 97] * 2, 0.08, 97, True),
        ([1 / 97] * 2, 0.085, 97, False),
        ([1 / 97] * 2, 0.01, 23, False),
        ([1.05 / 97] * 2, 0.01, 97, False),
        ([1.02 / 97, 1 / 97], 0.01, 97, False),
        ([1 / 97], 0.01, 97, False),
        ([0.5, 0.5], 0.75, 2, True),
        ([0.5, 0.5], 1, 2, False),
        ([0, 0], 1, None, False),
        ([1e9, 1e9], 0, None, False),
    ],
)
def test_what_counts_as_a_zero_output(loss, accuracy, p, stuck):
    accuracies = np.r_[np.ones(len(loss) - 1) - accuracy, accuracy]
    curve = {"step": range(len(loss)), "train_loss": loss, "train_acc": accuracies, "test_acc": accuracies}
    result = audit_curves(curve, p=p)["curve.zero-output"]
    assert (result.status, result.value) == ("fail" if stuck else "pass", stuck)


def test_two_runs_have_a_rate_and_its_limit_is_met_exactly():
    low = audit_curves(log(), log(fit=200))["curve.rate"].witness["interval"][0]
    assert audit_curves(log(), log(fit=200), min_rate=low, accept="grokked")


def test_a_log_that_starts_fitted_or_has_one_held_out_value():
    curve = {"step": [0.5, 1], "train_acc": [1, 1], "test_acc": [1, np.nan]}
    report = audit_curves(curve, accept=["immediate"])
    assert (report["curve.fit-step"].value, report["curve.fit-step"].witness) == (0.5, {"interval": None})
    assert failed(report) == {"curve.complete"}


def test_one_dip_is_singular():
    dipped = log(test_acc=np.r_[log()["test_acc"][:-2], 0.5, 1])
    assert audit_curves(dipped)["curve.dips"].message == "1 dip with recovery, to 50.0% at step 1950"


@pytest.mark.parametrize(
    ("name", "held_out"),
    [
        *((name, True) for name in ("test_idx", "valIndices", "testset2", "held-out", "p7.validation")),
        *((name, False) for name in ("train_idx", "train_test", "latest", "interval", "values", "pairs")),
    ],
)
def test_a_file_named_as_held_out_is_not_training_data(name, held_out):
    np.save(f"{name}.npy", np.arange(30))
    np.save("rest.npy", np.arange(30, 49))
    for call in (
        lambda: audit_data(f"{name}.npy", "rest.npy", p=7),
        lambda: check(perfect(7), train=f"{name}.npy", select="accuracy.train"),
    ):
        with pytest.raises(InputError, match="its name says that it holds held-out") if held_out else nullcontext():
            assert call()


def test_a_name_yields_to_what_the_file_says_and_binds_only_the_splits():
    np.savez("test_run.npz", train_idx=np.arange(30), test_idx=np.arange(30, 49))
    assert audit_data("test_run.npz", p=7)
    np.savetxt("test.csv", [[1, 2], [3, 4]], "%d", ",", header="a,b", comments="")
    assert check(perfect(7), domain="test.csv", select="accuracy.table")
    np.save("train.npy", np.arange(30))
    with pytest.raises(InputError, match="holds training rows, but it is given as the held-out"):
        audit_data(np.arange(30, 49), "train.npy", p=7)
