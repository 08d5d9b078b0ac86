"""Faults seen in published work, each planted and each named."""

import math

import numpy as np
import pytest

from benchmarks.zoo import handmade as zoo
from grokcheck import audit_curves, audit_data, check
from grokcheck.networks.waves import power
from tests.helpers import circles, dataset, failed, log, perfect, waves


@pytest.mark.parametrize(("said", "computed"), [("a/b", "a*b"), ("a^3+a*b^2+a", "a^3+a*b^2+b")])
def test_a_dataset_that_computes_another_operation(said, computed):
    result = audit_data(*dataset(23, computed), p=23, op=said)["data.labels"]
    assert result.status == "fail"
    assert f"fit {computed} on 100.0%" in result.message


def test_pairs_drawn_with_replacement_and_then_split():
    rows = np.random.default_rng(0).choice(np.vstack(dataset()), 121)
    train, test = (list(map(tuple, part)) for part in (rows[:80], rows[80:]))
    report = audit_data(train, test, p=11)
    assert failed(report) == {"data.duplicates", "data.overlap"}
    assert report["data.overlap"].value == sum(row in train for row in test)
    assert report["data.duplicates"].value == 121 - len(set(train)) - len(set(test))


def test_an_operand_equal_to_p():
    assert failed(audit_data([(0, 3, 3)], [(11, 3, 3)], p=11)) == {"data.range", "data.overlap"}


def test_grokking_to_80_percent_that_is_all_look_up_of_twins():
    seen = np.random.default_rng(0).random((23, 23)) < 0.8
    report = check(zoo.lookup_table(23, seen | seen.T), train=seen)
    assert report["accuracy.held-out"].value == seen.T[~seen].mean() > 0.5
    assert (report["accuracy.twin-free"].status, report["accuracy.twin-free"].value) == ("fail", 0)


def test_held_out_accuracy_inferred_from_the_whole_table():
    seen = np.random.default_rng(0).random((23, 23)) < 0.9
    report = check(perfect(23) * seen[..., None], train=seen)
    assert (report["accuracy.table"].value, report["accuracy.held-out"].value) == (seen.mean(), 0)


@pytest.mark.parametrize("p", [23, 24])
def test_the_highest_frequency_and_even_moduli(p):
    embedding = circles(p, [p // 2])
    assert check(waves(p, [p // 2])).metrics["key_frequencies"] == [p // 2]
    assert power(embedding).sum() == pytest.approx(p)


def test_more_than_eight_key_frequencies():
    assert len(check(waves(53, range(1, 14))).metrics["key_frequencies"]) == 13


def test_generalising_at_once():
    assert str(audit_curves(log(generalise=100))["curve.outcome"]).startswith(
        "FAIL      curve.outcome            immediate"
    )


def test_a_late_collapse_and_a_dip():
    dipped, collapsed = log(), log()
    dipped["test_acc"][[25, 30, 31]] = 0.8, 0.5, 0.7
    collapsed["test_acc"][30:] = 0.2
    report = audit_curves(dipped)
    assert (report.passed, report["curve.dips"].value, report["curve.dips"].witness) == (True, 2, 1500)
    assert audit_curves(dipped, limits={"curve.dips": 2})
    assert failed(audit_curves(dipped, limits={"curve.dips": 1})) == {"curve.dips"}
    assert audit_curves(collapsed)["curve.outcome"].value == "collapsed"


@pytest.mark.parametrize("p", [None, 23])
def test_a_network_that_outputs_zero(trained, p):
    stuck = {"fit": 10**9, "generalise": 10**9}
    for curve in (trained(weight_decay=50.0), log(**stuck, train_loss=np.full(41, math.log(23)))):
        result = audit_curves(curve, p=p)["curve.zero-output"]
        assert (result.status, "outputs zero" in result.message) == ("fail", True)
    for curve in (log(train_loss=np.full(41, 1 / 23)), log(**stuck, train_loss=np.linspace(1, 1 / 23, 41))):
        assert audit_curves(curve, p=p)["curve.zero-output"].status == "pass"


def test_a_failed_seed_is_counted_and_not_dropped():
    runs = [log(generalise=1000 + 50 * seed) for seed in range(5)] + [log(fit=200, end=500)]
    rate = audit_curves(runs)["curve.rate"]
    assert (rate.status, rate.value, rate.witness["unfinished"]) == ("fail", 5 / 6, 1)
    assert audit_curves(runs, min_rate=0.35)
    assert failed(audit_curves(runs, min_rate=0.36)) == {"curve.rate"}
    assert audit_curves(runs[:5])
