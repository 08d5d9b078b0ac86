"""The rows for the commands that need no model: the audits, `compare` and `derive`."""

import numpy as np

from benchmarks.cases import case, cli, script


def saved_rows(rows):
    p = int(rows**0.5)
    a, b = np.divmod(np.random.default_rng(0).permutation(p * p), p)
    for name, part in zip(("train", "test"), np.array_split(np.c_[a, b, (a + b) % p], 2), strict=True):
        np.savetxt(f"{name}.csv", part, "%d", ",", header="a,b,label", comments="")
    return "train.csv", "test.csv", p


def saved_log(rows):
    time = np.linspace(0, 1, rows)
    columns = [10 * np.arange(rows), np.exp(-9 * time), np.minimum(1, 20 * time), np.minimum(1, 8 * time**3)]
    np.savetxt(
        "log.csv",
        np.transpose(columns),
        "%.9g",
        ",",
        header="step,train_loss,train_acc,test_acc",
        comments="",
    )
    return "log.csv"


def saved_groups(runs, rows):
    rng, step = np.random.default_rng(0), 10 * np.arange(rows)
    for name, median in (("quick", 2 * rows), ("slow", 4 * rows)):
        for seed in range(runs):
            held_out = 1 / (1 + np.exp(30 * (1 - step / (median * rng.lognormal(0, 0.2)))))
            table = np.c_[step, step > 0, held_out * rng.uniform(0.995, 1, rows)]
            np.savetxt(f"{name}-{seed}.csv", table, "%.6g", ",", header="step,train_acc,test_acc", comments="")
    return "quick-*.csv", "slow-*.csv"


@case("`audit-data` command", "NumPy script", {"rows": 250_000})
def audit_data(rows):
    train, test, p = saved_rows(rows)
    return cli("audit-data", train, test, "--p", p), script(f"audit_rows({train!r}, {test!r}, {p})")


@case("`audit-curves` command", "NumPy script", {"rows": 100_000})
def audit_curves(rows):
    log = saved_log(rows)
    return cli("audit-curves", log), script(f"audit_log({log!r})")


@case("`compare` command", "SciPy script", {"runs": 20, "rows": 1000})
def compare(runs, rows):
    quick, slow = saved_groups(runs // 2, rows)
    ours = cli("compare", f"quick={quick}", f"slow={slow}", "--faster", "quick")
    return ours, script(f"scipy_comparison({quick!r}, {slow!r})")


@case("`derive` command, every theorem", "SymPy script for four of them", goal=None)
def derive():
    return cli("derive"), script("tr8_derivation()")
